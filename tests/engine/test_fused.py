"""The fused shader: when it is chosen, and each of its arrangements of stages."""

import os
import subprocess
import sys

import pytest

from harness import REPOSITORY, reference, signals
from harness.library import ALWAYS_VKFFT, Context, Stft


@pytest.fixture(scope="module")
def vulkan():
    with Context("vulkan") as context:
        yield context


def check_fused(context, size):
    # 37 rows never fill the last workgroup. An odd hop defeats the loads of two samples at once.
    for hop, unit in [(size // 4, "complex"), (size // 4, "dbfs"), (size // 4 + 1, "psd")]:
        samples = signals.noise(size + 36 * hop, seed=size)
        options = {"window": "hamming", "window_size": size, "hop": hop, "unit": unit}
        with Stft(context, **options) as stft:
            values = stft.run(samples.tobytes(), len(samples))
            assert stft.info.transform == b"fused"
        reference.analyse(samples, 48000, **options).assert_equals(values)


@pytest.mark.parametrize("size", [2**bits for bits in range(4, 15)])
def test_every_power_of_two_equals_scipy(vulkan, size):
    check_fused(vulkan, size)


def test_32768_equals_scipy(vulkan, faults):
    """It needs 33 KiB of shared memory. Software Vulkan reports 32 KiB but has no such limit, so
    there a second process is told a higher one, without the validation layers, which would object.
    """
    if not vulkan.device.software:
        check_fused(vulkan, 32768)
        return
    faults.shared_memory = 48 * 1024
    environment = {**os.environ, **faults.env, "PYTHONPATH": REPOSITORY / "tests" / "system"}
    # ctypes would load Vulkan privately, where the preloaded library could not find it.
    environment["LD_PRELOAD"] += " libvulkan.so.1 " + os.environ.get("LD_PRELOAD", "")
    environment.pop("VK_INSTANCE_LAYERS", None)
    subprocess.run([sys.executable, __file__], env=environment, check=True)


def test_other_sizes_take_vkfft(vulkan):
    for size in (4, 400, 2**17):
        with Stft(vulkan, window_size=size) as stft:
            assert stft.info.transform == b"vkfft"


def test_vkfft_can_be_forced():
    with Context("vulkan", flags=ALWAYS_VKFFT) as context:
        assert Stft(context, window_size=256).info.transform == b"vkfft"


if __name__ == "__main__":
    with Context("vulkan") as software:
        check_fused(software, 32768)

"""The fused shader: when it is chosen, and each of its arrangements of stages."""

import os
import subprocess
import sys

import pytest

from harness import REPOSITORY, reference, signals
from harness.library import ALWAYS_VKFFT, Context, Stft
from test_stft_stages import check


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


@pytest.mark.parametrize("size", [2**bits for bits in range(4, 13)])
def test_every_power_of_two_equals_scipy(vulkan, size):
    check_fused(vulkan, size)


def check_long_windows(context):
    """With 48 KiB of shared memory, these sizes pass through it in one, four and two turns."""
    check_fused(context, 8192)
    check_fused(context, 32768)
    bands = [(0, 1, 1, 1), (5, 4000, 0.5, 1), (4005, 4188, 1, 0.5)]
    check(context, signals.noise(16384 + 5 * 4096, channels=3), window_size=16384, hop=4096,
          bands=bands, band_rule="total", group=3, merge="mean")


def test_long_windows_equal_scipy(vulkan, faults):
    """Software Vulkan reports 32 KiB but has no such limit. So there a second process is told of a
    GPU with more, without the validation layers, which would object.
    """
    if not vulkan.device.software:
        check_long_windows(vulkan)
        return
    faults.shared_memory, faults.hides_software = 48 * 1024, True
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
        check_long_windows(software)

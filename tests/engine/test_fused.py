"""The fused shader: when it is chosen, and each of its arrangements of stages."""

import pytest

from harness import reference, signals
from harness.library import ALWAYS_VKFFT, Context, Stft


@pytest.fixture(scope="module")
def vulkan():
    with Context("vulkan") as context:
        yield context


@pytest.mark.parametrize("size", [2**bits for bits in range(4, 14)])
def test_every_power_of_two_equals_scipy(vulkan, size):
    # 37 rows never fill the last workgroup. An odd hop defeats the loads of two samples at once.
    for hop, unit in [(size // 4, "complex"), (size // 4, "dbfs"), (size // 4 + 1, "psd")]:
        samples = signals.noise(size + 36 * hop, seed=size)
        options = {"window": "hamming", "window_size": size, "hop": hop, "unit": unit}
        with Stft(vulkan, **options) as stft:
            values = stft.run(samples.tobytes(), len(samples))
            # Larger sizes need more than the least that Vulkan promises a workgroup.
            assert stft.info.transform == b"fused" or size > 2048
        reference.analyse(samples, 48000, **options).assert_equals(values)


def test_other_sizes_take_vkfft(vulkan):
    for size in (4, 400, 2**17):
        with Stft(vulkan, window_size=size) as stft:
            assert stft.info.transform == b"vkfft"


def test_vkfft_can_be_forced():
    with Context("vulkan", flags=ALWAYS_VKFFT) as context:
        assert Stft(context, window_size=256).info.transform == b"vkfft"

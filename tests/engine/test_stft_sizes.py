"""Sizes of every kind that VkFFT treats differently, against SciPy."""

import random

import numpy as np
import pytest

from harness import reference, signals
from harness.library import Stft

pytestmark = pytest.mark.not_on("fused")  # test_fused.py has all the sizes that it takes.

KINDS = {
    "tiny": [2, 3, 4, 5, 6],
    "power of two": [16, 256, 2048, 8192],
    "radices up to 13": [400, 1001, 4800],
    "Rader by multiplication": [17, 62],
    "Rader by transform": [101, 2 * 257],
    "Bluestein": [83, 166, 1019],
    "several passes": [65536, 3**10, 48000],
    "several passes of Bluestein": [2 * 20011],
    "largest": [1048576, 1048573],
    "random": [int(2 ** random.Random(seed).uniform(3, 17)) for seed in range(2)],
}
SIZES = [pytest.param(size, id=f"{size} {kind}") for kind in KINDS for size in KINDS[kind]]


@pytest.mark.parametrize("size", SIZES)
def test_a_size_equals_scipy(context, size):
    hop = size // 3 + 1
    length = size + hop * (4 if size <= 30000 else 1 if size < 10**6 else 0)
    # A tone makes one bin dominate; in noise, every bin is near the largest.
    samples = signals.channels(signals.noise(length, seed=size)[:, 0],
                               signals.sine(0.1237, 1, length), np.zeros(length, np.float32))
    for unit in ("complex", "dbfs"):
        options = {"window": "hamming", "window_size": size, "hop": hop, "unit": unit}
        values = Stft(context, channels=3, **options).run(samples.tobytes(), length)
        reference.analyse(samples, 48000, **options).assert_equals(values)
    assert (values[:, 2] == -200).all()

"""Sizes of every kind that VkFFT treats differently, against SciPy."""

import random

import numpy as np
import pytest

from harness import reference, signals
from harness.library import Batch, Budget, Buffer, Stft

pytestmark = pytest.mark.not_on("fused")  # test_fused.py has all the sizes that it takes.

KINDS = {
    "tiny": [2, 3, 4, 5, 6],
    "power of two": [16, 256, 2048, 8192],
    "radices up to 13": [400, 1001, 4800],
    "Rader by multiplication": [17, 62],
    "Rader by transform": [101, 2 * 257],
    "Bluestein": [83, 166, 1019],
    "split by the window's pass": [65536, 48000, 4 * 55**2],
    "several passes": [3**10, 44100],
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


@pytest.fixture(scope="module")
def tight_context(open_context):
    """On any device, this budget ends a run of VkFFT at 2^18 samples."""
    with Budget(24 << 20) as budget, open_context(budget=budget) as context:
        yield context


def run_at_once(context, samples, frames, **options):
    """All frames in one batch, which must write nothing after them."""
    with Stft(context, channels=samples.shape[1], **options) as stft, Batch(context) as batch:
        length = frames * stft.info.frame_bytes
        with Buffer.holding(context, samples.tobytes()) as source, \
                Buffer.holding(context, b"\xff" * (length + 64)) as target:
            batch.add(stft, source, target, frames)
            batch.run()
            assert (target.read(length) == 0xFF).all()
            return stft.decode(target.read(0, length))


@pytest.mark.not_on("cpu")
@pytest.mark.parametrize("window_size, fft_size, frames", [
    (400, 400, 701), (400, 400, 1), (44100, 44100, 6), (40001, 65536, 5),
], ids=["one pass", "few rows of a large plan", "several passes", "split and padded"])
def test_overlapping_runs_keep_their_rows_apart(tight_context, window_size, fft_size, frames):
    """More runs than slots, each beginning within a frame, and the last one short."""
    options = {"window_size": window_size, "fft_size": fft_size, "hop": 37, "unit": "complex"}
    samples = signals.noise(window_size + 37 * (frames - 1), channels=3) * np.float32([1, 1e-9, 1])
    values = run_at_once(tight_context, samples, frames, expected_frames=1000, **options)
    reference.analyse(samples, 48000, **options).assert_equals(values)


@pytest.mark.not_on("cpu")
@pytest.mark.parametrize("size, frames, prepared", [(400, 701, 1000), (1001, 11, 1), (4800, 2, 1)])
def test_bands_are_made_from_each_run(tight_context, size, frames, prepared):
    """Several rows to a workgroup, an odd size, and a row that takes its lanes several turns."""
    bins = size // 2 + 1
    bands = [(first, min(9, bins - first), 1, 1) for first in range(0, bins, 5)]
    weights = np.random.default_rng(size).uniform(0, 3, (len(bands), bins)).astype(np.float32)
    inside = np.array([[first <= bin < first + count for bin in range(bins)]
                       for first, count, *_ in bands])
    gains = np.float32([1, 100, 0.25])
    samples = signals.noise(size + 37 * (frames - 1), channels=3)
    values = run_at_once(tight_context, samples, frames, window_size=size, hop=37, bands=bands,
                         band_rule="weighted", band_weights=weights[inside], channel_gains=gains,
                         expected_frames=prepared)
    exact = reference.analyse(samples, 1, window_size=size, hop=37, unit="amplitude")
    levels = [reference.to_db(amplitude**2 @ (weights * inside).T * gains[:, None],
                              side * reference.DB_TOLERANCE)
              for amplitude, side in [(exact.values, 0), (exact.lowest, -1), (exact.highest, 1)]]
    reference.Expected(levels[0], 0, *levels[1:]).assert_equals(values)

"""Gains, averages, bands and ranges of bins, in every combination, against NumPy and SciPy."""

import ctypes
import itertools

import numpy as np
import pytest
import scipy.signal

from harness import library, reference, signals
from harness.library import RESTART, Batch, Buffer, LibraryError, Stft

SIZE, HOP, BINS = 256, 64, 129
BANDS = [(0, 1, 0.25, 1), (0, 1, 1, 1), (1, 2, 0.5, 0.75), (3, 120, 0, 1), (100, 29, 1, 0.125)]
GAINS = np.random.default_rng(0).uniform(0, 30, BINS).astype(np.float32) * (np.arange(BINS) != 1)


def weighted(bands):
    count = sum(band[1] for band in bands)
    weights = np.random.default_rng(1).uniform(0, 3, count).astype(np.float32)
    return {"bands": bands, "band_rule": "weighted", "band_weights": weights}


def later_stages(power, window_size, power_gains=1, average_frames=0, bands=None, band_rule="max",
                 first_bin=0, bin_count=None, group=1, merge="max", channel_gains=1,
                 band_weights=None):
    power = power * power_gains * np.reshape(channel_gains, (-1, 1))
    if average_frames:
        keeps = np.exp(-1 / average_frames)
        power = scipy.signal.lfilter([1 - keeps], [1, -keeps], power, 0, keeps * power[:1])[0]
    if not bands:
        return reference.merge_frames(power[..., first_bin:][..., :bin_count], group, merge)
    if band_rule == "weighted":
        tables = np.split(band_weights, np.cumsum([band[1] for band in bands[:-1]]))
        columns = [power[..., band[0]:][..., :band[1]] @ table
                   for band, table in zip(bands, tables)]
        return reference.merge_frames(np.stack(columns, 2), group, merge)
    weights = scipy.signal.get_window("hann", window_size)
    bandwidth = window_size * np.sum(weights**2) / weights.sum() ** 2
    columns = []
    for first, count, first_share, last_share in bands:
        shares = np.ones(count)
        shares[-1], shares[0] = last_share, first_share
        run = power[..., first:first + count]
        rules = {"max": run.max(2), "mean": run.mean(2), "total": run @ shares / bandwidth}
        columns.append(rules[band_rule])
    return reference.merge_frames(np.stack(columns, 2), group, merge)


def expected(samples, window_size=SIZE, hop=HOP, select="all", encoding="f32", **stages):
    """Every stage is monotonic, so the bounds on amplitudes carry through them."""
    exact = reference.analyse(samples, 1, window_size=window_size, hop=hop, select=select,
                              unit="amplitude")
    levels = [reference.to_db(later_stages(amplitude**2, window_size, **stages),
                              side * reference.DB_TOLERANCE)
              for amplitude, side in [(exact.values, 0), (exact.lowest, -1), (exact.highest, 1)]]
    if encoding == "u8":
        levels = [reference.to_u8(level, -120, 0) for level in levels]
    return reference.Expected(levels[0], 0, *levels[1:])


def check(context, samples, **options):
    options = {"window_size": SIZE, "hop": HOP, **options}
    with Stft(context, channels=samples.shape[1], **options) as stft:
        expected(samples, **options).assert_equals(stft.run(samples.tobytes(), len(samples)))


def test_each_channel_has_its_own_gain(context):
    samples = signals.noise(SIZE + 20 * HOP, channels=40)
    for stages in ({}, {"power_gains": GAINS, "bands": BANDS, "group": 3},
                   {**weighted(BANDS), "group": 3},
                   {"average_frames": 4.5, "group": 3, "merge": "mean", "first_bin": 3}):
        check(context, samples, channel_gains=np.geomspace(1e-3, 1e12, 40, dtype="f4"), **stages)
    check(context, samples, select="7,2", channel_gains=[4, 0.25], encoding="u8")


def test_every_combination_of_stages(context):
    samples = signals.noise(SIZE + 20 * HOP, channels=2)
    for choice in itertools.product(
        [{}, {"select": "mix"}], [{}, {"power_gains": GAINS}], [{}, {"average_frames": 4.5}],
        [{}, {"first_bin": 3, "bin_count": 50}, {"first_bin": 128}, {"bands": BANDS},
         {"bands": BANDS * 40, "band_rule": "mean"}, {"bands": BANDS, "band_rule": "total"},
         weighted(BANDS[2:])],
        [{}, {"group": 3, "merge": "mean"}], [{}, {"encoding": "u8"}],
    ):
        check(context, samples, **{name: value for part in choice for name, value in part.items()})


@pytest.mark.not_on("vkfft")
@pytest.mark.parametrize("size", [16, 1024])
def test_bands_and_merging_at_each_arrangement_of_the_fused_shader(context, size):
    """With many rows in a workgroup, and with one."""
    bins = size // 2 + 1
    edges = np.unique(np.geomspace(1, bins, max(size // 16, 4)).round().astype(int))
    bands = [(first - 1, end - first + 1, 0.5, 0.25) for first, end in zip(edges, edges[1:])]
    gains = np.random.default_rng(size).uniform(0, 30, bins).astype(np.float32)
    samples = signals.noise(size + 37 * size // 4, channels=3)
    for stages in [
        {"bands": bands, "group": 2, "power_gains": gains, "channel_gains": [1, 4, 0.5]},
        {"bands": bands}, weighted(bands), {"group": 19}, {"group": 19, "merge": "mean"},
        {"bands": bands, "band_rule": "total", "group": 19, "merge": "mean"},
        {"bands": bands, "band_rule": "total", "group": 19},  # Bands must come first,
        {"bands": bands, "group": 19, "merge": "mean"},  # and here too.
        {"bands": [(bin, 1, 1, 1) for bin in range(bins)] * 2, "group": 2},  # Too many to fit.
        {"power_gains": gains, "first_bin": 2, "group": 38, "merge": "mean"},
    ]:
        check(context, samples, window_size=size, hop=size // 4, **stages)


@pytest.mark.parametrize("merge", ["max", "mean"])
def test_groups_do_not_depend_on_where_the_work_is_cut(context, merge):
    samples = signals.noise(SIZE + 94 * HOP, channels=3)
    stages = {"bands": BANDS, "band_rule": merge, "group": 19, "merge": merge}
    stft = Stft(context, channels=3, window_size=SIZE, hop=HOP, **stages)
    source = Buffer.holding(context, samples.tobytes())
    target, batch, written = Buffer(context, 5 * stft.info.frame_bytes), Batch(context), 0
    cuts = [0, 1, 9, 18, 19, 45, 46, 93, 95]
    for first, end in zip(cuts, cuts[1:]):
        written += batch.add(stft, source, target, end - first, input_offset=12 * HOP * first,
                             output_offset=written * stft.info.frame_bytes)
    batch.run()
    expected(samples, **stages).assert_equals(stft.decode(target.read()))


def test_state_survives_the_splitting_of_long_work(small_context):
    check(small_context, signals.noise(SIZE + 20999 * HOP, channels=2), power_gains=GAINS,
          average_frames=3000, bands=BANDS, band_rule="total", group=7)


@pytest.mark.sanitize
@pytest.mark.not_on("vkfft")
@pytest.mark.parametrize("group, merge", [(1, "max"), (7, "mean"), (2100, "max")])
def test_a_long_average_of_one_channel(context, group, merge):
    check(context, signals.noise(SIZE + 10499 * HOP), power_gains=GAINS, average_frames=40,
          bands=BANDS[2:], band_rule="mean", group=group, merge=merge)


@pytest.mark.not_on("fused")
@pytest.mark.parametrize("rule", ["max", "mean", "total", "weighted"])
def test_very_wide_bands(context, rule):
    bands = [(0, 131073, 0.5, 0.5), (7, 513, 0.25, 0.5), (9, 1, 0.5, 1), (10, 1024, 1, 0)]
    stage = weighted(bands) if rule == "weighted" else {"bands": bands, "band_rule": rule}
    check(context, signals.noise(2**18 + 1), window_size=2**18, hop=1, **stage,
          power_gains=np.linspace(0, 4, 131073, dtype="f4"))


@pytest.mark.parametrize("frames", [0.01, 0.3, 1.5, 20])
def test_an_average_falls_as_far_as_it_should(context, frames):
    samples = signals.noise(SIZE * 400)
    samples[SIZE * 3:] *= np.float32(1e-5)
    check(context, samples, hop=SIZE, average_frames=frames)


@pytest.mark.not_on("vkfft")
def test_a_slow_average_does_not_stall(context):
    samples = np.full(16 * 200000, 1.001, np.float32)
    samples[:16] = 1
    stft = Stft(context, window_size=16, hop=16, unit="amplitude", average_frames=1e5, bin_count=1)
    level = float(samples[-1]) ** 2
    right = np.sqrt(level + (1 - level) * np.exp(-199999 / 1e5))
    assert stft.run(samples.tobytes(), len(samples))[-1, 0, 0] == pytest.approx(right, rel=1e-6)


def test_an_average_goes_on_between_batches_until_a_restart(context):
    samples = signals.noise(SIZE + 5 * HOP)
    stft = Stft(context, window_size=SIZE, hop=HOP, average_frames=10)
    source, target = Buffer.holding(context, samples.tobytes()), Buffer(context, 6 * 4 * BINS)
    batch = Batch(context)
    for first, count, flags in [(3, 3, 0), (0, 0, RESTART), (0, 2, 0), (2, 4, 0)]:
        batch.add(stft, source, target, count, input_offset=4 * HOP * first,
                  output_offset=4 * BINS * first, flags=flags)
        batch.run()
    expected(samples, average_frames=10).assert_equals(stft.decode(target.read()))


@pytest.mark.parametrize("stages", [{}, {"group": 2, "merge": "mean"}, {"average_frames": 2},
                                    weighted(BANDS)], ids=["bins", "merged", "averaged", "bands"])
def test_power_is_the_square_of_the_transform_in_every_bin(context, stages):
    samples = signals.noise(SIZE + 5 * HOP, channels=2) + np.float32(0.01)
    frames = np.lib.stride_tricks.sliding_window_view(samples, SIZE, 0)[::HOP]
    power = np.abs(np.fft.rfft(frames * scipy.signal.get_window("hann", SIZE))) ** 2
    right = later_stages(power, SIZE, **stages)
    with Stft(context, channels=2, window_size=SIZE, unit="power", **stages) as stft:
        values = stft.run(samples.tobytes(), len(samples))
    assert values == pytest.approx(right, abs=2e-6 * right.max())


def test_a_range_of_complex_bins(context):
    samples = signals.noise(SIZE + 5 * HOP, channels=3)
    whole, part = (Stft(context, channels=3, window_size=SIZE, unit="complex", **bins)
                   .run(samples.tobytes(), len(samples))
                   for bins in ({}, {"first_bin": 5, "bin_count": 9}))
    assert (part == whole[..., 5:14]).all()


@pytest.mark.parametrize("options, words", [
    ({"first_bin": 129}, "within the 129 bins"),
    ({"first_bin": 100, "bin_count": 30}, "within the 129 bins"),
    ({"bands": [(0, 1), (128, 2)]}, "band 1"),
    ({"bands": [(5, 0)]}, "band 0"),
    ({"bands": [(5, 2, 2, 0)], "band_rule": "total"}, "shares"),
    ({"bands": [(5, 2)], "band_rule": "weighted"}, "need band_weights"),
    ({"bands": [(5, 2)], "band_weights": [1, 1]}, "needs the rule"),
    ({"bands": [(5, 2)], "band_rule": "weighted", "band_weights": [1, -1]}, "entry 1"),
    ({"bands": [(0, 129)] * 2**17, "band_rule": "weighted", "band_weights": [1]}, "16777216"),
    ({"unit": "power", "encoding": "u8"}, "unit in dB"),
    ({"power_gains": -GAINS}, "gain of bin 0"),
    ({"channel_gains": [np.inf]}, "gain of channel 0"),
    ({"average_frames": np.nan}, "average_frames"),
    ({"unit": "complex", "average_frames": 1}, "complex"),
])
def test_bad_parameters_are_named(context, options, words):
    with pytest.raises(LibraryError, match=words):
        Stft(context, window_size=SIZE, **options)


def test_a_windows_weights_are_public():
    weights = np.empty(9)
    library.call("window_weights", library.WINDOWS.index("kaiser"), ctypes.c_double(5), 9,
                 library.address(weights))
    assert weights == pytest.approx(scipy.signal.get_window(("kaiser", 5), 9), abs=1e-14)

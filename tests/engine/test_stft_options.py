"""Each option of an analysis, against SciPy."""

import itertools

import numpy as np
import pytest

from harness import reference, signals
from harness.library import FORMATS, UNITS, Stft

RATE = 48000
WINDOWS = ["hann", "hamming", "blackman", "blackmanharris", "nuttall", "flattop", "rect",
           "kaiser:0", "kaiser:8.6", "kaiser:700", "tukey:0", "tukey:0.3", "tukey:1"]


def check(context, samples, sample_format="f32", group=1, **options):
    options = {"window_size": 256, "hop": 100, **options}
    stft = Stft(context, rate=RATE, channels=samples.shape[1], sample_format=sample_format,
                group=group, **options)
    values = stft.run(signals.to_bytes(samples, sample_format), len(samples))
    fps = f"{RATE}/{options['hop'] * group}"
    stored = signals.quantize(samples, sample_format)
    reference.analyse(stored, RATE, fps=fps, **options).assert_equals(values)
    return values


@pytest.mark.parametrize("window", WINDOWS)
def test_every_window_at_even_and_odd_sizes(context, window):
    for size, unit in itertools.product((256, 255, 7, 2), ("dbfs", "psd")):
        check(context, signals.noise(700), window=window, window_size=size, fft_size=256, unit=unit)


@pytest.mark.parametrize("sample_format", FORMATS)
@pytest.mark.parametrize("select", ["all", "mix", "side", "3,1"])
def test_every_format_and_selection(context, sample_format, select):
    samples = signals.noise(1001, channels=3, deviation=0.5)
    check(context, samples, sample_format, select=select, hop=33, unit="complex")


@pytest.mark.parametrize("sample_format", FORMATS)
@pytest.mark.parametrize("hop", [1, 64, 33, 1000])
def test_one_channel_at_any_hop(context, sample_format, hop):
    check(context, signals.noise(256 + 9 * hop), sample_format, hop=hop)


@pytest.mark.parametrize("sample_format", ["s16", "s24"])
@pytest.mark.parametrize("channels, select", [(2, "2,1"), (9, "all"), (131, "all"), (131, "mix")])
def test_many_channels_whether_windows_overlap_or_not(context, sample_format, channels, select):
    for hop in (33, 256, 301):
        samples = signals.noise(256 + 8 * hop, channels)
        check(context, samples, sample_format, select=select, hop=hop)


@pytest.mark.parametrize("unit", UNITS[:3])
@pytest.mark.parametrize("merge", ["max", "mean"])
def test_merging(context, unit, merge):
    check(context, signals.noise(256 + 34 * 100, channels=2), unit=unit, merge=merge, group=7)


@pytest.mark.parametrize("group", [1, 3])
def test_bytes(context, group):
    values = check(context, signals.noise(256 + 8 * 100, channels=3), encoding="u8", floor=-45,
                   ceiling=-32.5, group=group)
    assert values.min() == 0 and values.max() == 255


def test_a_mean_of_many_frames_keeps_its_digits(context):
    frames = 60000
    samples = np.full((256 + frames - 1, 1), 0.1, np.float32)
    stft = Stft(context, window_size=16, hop=1, unit="amplitude", merge="mean", group=10**12)
    assert stft.run(samples.tobytes(), len(samples))[0, 0, 0] == pytest.approx(0.1, rel=1e-6)


def test_a_mix_of_many_channels(context):
    check(context, signals.noise(300, channels=4096) + np.float32(0.3), select="mix")


def test_the_last_group_may_be_short(context):
    samples = signals.noise(256 + 9 * 100)
    options = {"window_size": 256, "hop": 100, "merge": "mean"}
    values = Stft(context, group=4, **options).run(samples.tobytes(), len(samples))
    reference.analyse(samples, 400, fps=1, **options).assert_equals(values[:2])
    reference.analyse(samples[800:], 200, fps=1, **options).assert_equals(values[2:])


@pytest.mark.parametrize("select", ["all", "mix"])
def test_nan_and_infinity_count_as_zero(context, select):
    samples = signals.noise(900, channels=2)
    samples[[5, 300, 301], [0, 0, 1]] = [np.nan, np.inf, -np.inf]
    check(context, samples, select=select)
    check(context, samples[:, :1].copy(), select=select)


@pytest.mark.parametrize("unit", UNITS[:5])
def test_the_largest_floats_give_no_nan_and_spare_other_channels(context, unit):
    samples = signals.noise(900, channels=2)
    samples[:, 0] = np.sign(samples[:, 0]) * np.finfo(np.float32).max
    options = {"window_size": 256, "hop": 100, "unit": unit}
    values = Stft(context, channels=2, **options).run(samples.tobytes(), len(samples))
    assert np.isfinite(values).all()
    reference.analyse(samples[:, 1], RATE, **options).assert_equals(values[:, 1:])


@pytest.mark.parametrize("rule", ["max", "mean"])
def test_the_largest_floats_saturate_merged_bands(context, rule):
    samples = np.sign(signals.noise(256 + 18 * 100)) * np.float32(1e30)
    stft = Stft(context, window_size=256, hop=100, group=19, merge=rule, band_rule=rule,
                bands=[(1, 1), (2, 126)])
    assert stft.run(samples.tobytes(), len(samples)) == pytest.approx(300, abs=1e-3)


def test_a_signal_shorter_than_the_window_has_no_frames(context):
    assert len(Stft(context, window_size=256).run(bytes(4 * 255), 255)) == 0

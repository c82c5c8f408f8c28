"""The analysis options in float64 on SciPy, and the accuracy that the docs promise.

An amplitude is right to 1e-6 of its frame's largest, and its dB value to a further 1e-4 dB. Every
stage after the transform is monotonic, so the lowest and highest amplitudes allowed go through
the same stages as the exact ones, and bound the result with no further slack.
"""

import math
import re
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import scipy.fft
import scipy.signal

AMPLITUDE_TOLERANCE = 1e-6
DB_TOLERANCE = 1e-4
LOWEST_DB = -200.0
SECONDS = {"us": Fraction(1, 10**6), "ms": Fraction(1, 1000), "s": 1, "min": 60, "h": 3600}


def window_of(name, size):
    kind, _, parameter = name.lower().partition(":")
    kind = "boxcar" if kind == "rect" else kind
    return scipy.signal.get_window((kind, float(parameter)) if parameter else kind, size)


def count_of(value, rate, window_size=0):
    """Samples in a count, a duration or a share of the window."""
    number, suffix = re.fullmatch(r"([\d.]+) *(\D*)", str(value)).groups()
    factor = {"": 1, "%": Fraction(window_size, 100)}.get(suffix)
    if factor is None:
        factor = SECONDS[suffix] * Fraction(rate)
    return math.floor(Fraction(number) * factor + Fraction(1, 2))


def select_channels(samples, select):
    if select == "all":
        return samples
    if select == "mix":
        return samples.mean(axis=1, keepdims=True)
    if select == "side":
        return (samples[:, :1] - samples[:, 1:2]) / 2
    spans = [[int(end) for end in part.split("-")] for part in str(select).split(",")]
    return samples[:, [index for span in spans for index in range(span[0] - 1, span[-1])]]


def transform(samples, window, hop, fft_size):
    """X, shaped (frames, channels, bins)."""
    if len(samples) < len(window):
        return np.zeros((0, samples.shape[1], fft_size // 2 + 1), complex)
    frames = np.lib.stride_tricks.sliding_window_view(samples, len(window), axis=0)[::hop]
    return scipy.fft.rfft(frames * window, fft_size)


def one_sided_factors(fft_size):
    bins = np.arange(fft_size // 2 + 1)
    return np.where((bins == 0) | (2 * bins == fft_size), 1.0, 2.0)


def merge_frames(power, group, merge):
    groups = power[:len(power) // group * group].reshape(-1, group, *power.shape[1:])
    return {"max": np.max, "mean": np.mean}[merge](groups, axis=1)


def to_db(power, shift_db=0.0):
    with np.errstate(divide="ignore"):
        return np.maximum(10 * np.log10(power) + shift_db, LOWEST_DB)


def to_u8(db, floor, ceiling):
    return np.clip(np.floor(255 * (db - floor) / (ceiling - floor) + 0.5), 0, 255)


@dataclass
class Expected:
    """Arrays are shaped (frames, channels, bins)."""

    values: np.ndarray
    step: int
    lowest: np.ndarray = None
    highest: np.ndarray = None
    radius: np.ndarray = None  # In place of the bounds, for complex values.

    def __len__(self):
        return len(self.values)

    def assert_equals(self, frames):
        """`frames`, from a client or as a bare array, are all the frames."""
        assert len(frames) == len(self), f"{len(frames)} frames instead of {len(self)}"
        self.assert_contains(frames)

    def assert_contains(self, frames):
        """`frames` are right for the sample at which they say they start; a bare array at 0."""
        actual, first = frames, 0
        if not isinstance(frames, np.ndarray):
            assert frames.step == self.step and frames.sample % self.step == 0
            actual, first = frames.values, frames.sample // self.step
        span = slice(first, first + len(actual))
        exact = self.values[span]
        assert actual.size and actual.shape == exact.shape, f"{actual.shape} for {exact.shape}"
        if self.radius is None:
            right = (self.lowest[span] <= actual) & (actual <= self.highest[span])
        else:
            right = np.abs(actual - exact) <= self.radius[span]
        if not right.all():
            raise AssertionError(self._describe(actual, first, np.argwhere(~right)))

    def _describe(self, actual, first, wrong):
        lines = [f"{len(wrong)} of {actual.size} values are wrong"]
        for frame, channel, bin_index in wrong[:8].tolist():
            at = (first + frame, channel, bin_index)
            allowed = (f"{self.lowest[at]:.9g} to {self.highest[at]:.9g}"
                       if self.radius is None else f"within {self.radius[at]:.3g}")
            lines.append(f"(frame, channel, bin) {at}: {actual[frame, channel, bin_index]:.9g}, "
                         f"not {self.values[at]:.9g} ({allowed})")
        return "\n".join(lines)


def analyse(samples, rate, *, window="hann", window_size=2048, hop="25%", fft_size=None,
            select="all", unit="dbfs", fps=0, merge=None, encoding="f32", floor=-120, ceiling=0,
            backlog=None, source=None):
    """What a stream with these options makes of the samples, which have full scale 1.

    `backlog` and `source` change nothing; with them, one dict serves the client and the reference.
    """
    samples = np.nan_to_num(np.asarray(samples, np.float64), nan=0, posinf=0, neginf=0)
    samples = select_channels(samples.reshape(len(samples), -1), select)
    window_size = count_of(window_size, rate)
    hop = max(1, count_of(hop, rate, window_size))
    fft_size = int(fft_size or window_size)
    weights = window_of(window, window_size)
    sides = one_sided_factors(fft_size)

    spectra = transform(samples, weights, hop, fft_size)
    gain = sides / abs(weights.sum())
    amplitude = gain * np.abs(spectra)
    error = AMPLITUDE_TOLERANCE * amplitude.max(axis=2, keepdims=True)
    if unit == "complex":
        return Expected(spectra, hop, radius=error / gain)

    fps = Fraction(str(fps))
    group = math.ceil(Fraction(rate) / (hop * fps)) if fps else 1
    merge = merge or ("mean" if unit == "psd" else "max")
    scale = sides / (gain**2 * rate * np.sum(weights**2)) if unit == "psd" else 1

    def finish(direction):
        power = scale * np.maximum(amplitude + direction * error, 0) ** 2
        power = merge_frames(power, group, merge)
        if unit == "amplitude":
            return np.sqrt(power)
        db = to_db(power, direction * DB_TOLERANCE)
        return to_u8(db, float(floor), float(ceiling)) if encoding == "u8" else db

    return Expected(finish(0), group * hop, lowest=finish(-1), highest=finish(1))

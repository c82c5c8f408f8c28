"""Test signals: float32, full scale 1, shaped (samples,) or (samples, channels)."""

import struct
from pathlib import Path

import numpy as np

BITS = {"s16": 16, "s24": 24, "s32": 32, "f32": 32}


def sine(hz, rate, length, amplitude=1.0, phase=0.0):
    angles = 2 * np.pi * hz / rate * np.arange(length) + phase
    return (amplitude * np.sin(angles)).astype(np.float32)


def noise(length, channels=1, deviation=0.1, seed=0):
    values = np.random.default_rng(seed).normal(0, deviation, (length, channels))
    return values.astype(np.float32)


def channels(*signals):
    return np.column_stack(signals)


def quantize(samples, sample_format):
    """The samples as they are once stored in that format: give these to the reference."""
    if sample_format == "f32":
        return np.asarray(samples, np.float32)
    scale = 2 ** (BITS[sample_format] - 1)
    return np.clip(np.round(np.asarray(samples, np.float64) * scale), -scale, scale - 1) / scale


def to_bytes(samples, sample_format="f32"):
    """Interleaved and little-endian."""
    samples = quantize(samples, sample_format)
    if sample_format == "f32":
        return samples.astype("<f4").tobytes()
    bits = BITS[sample_format]
    words = (samples.ravel() * 2 ** (bits - 1)).astype("<i4")
    return words.view(np.uint8).reshape(-1, 4)[:, :bits // 8].tobytes()


def write_wav(path, samples, rate, sample_format="f32"):
    """Returns the path."""
    data = to_bytes(samples, sample_format)
    count = 1 if np.ndim(samples) == 1 else np.shape(samples)[1]
    bits = BITS[sample_format]
    block = count * bits // 8
    tag = 3 if sample_format == "f32" else 1
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, tag, count, rate, rate * block, block, bits)
    body = b"WAVE" + layout + struct.pack("<4sI", b"data", len(data)) + data + bytes(len(data) % 2)
    Path(path).write_bytes(struct.pack("<4sI", b"RIFF", len(body)) + body)
    return path

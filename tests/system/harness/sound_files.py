"""Writes and reads audio files of every kind, with the libsndfile that the build needs anyway."""

import ctypes

import numpy as np

CONTAINERS = {
    "wav": 0x01, "aiff": 0x02, "au": 0x03, "paf": 0x05, "svx": 0x06, "nist": 0x07, "voc": 0x08,
    "ircam": 0x0A, "w64": 0x0B, "mat4": 0x0C, "mat5": 0x0D, "pvf": 0x0E, "htk": 0x10, "sds": 0x11,
    "avr": 0x12, "wavex": 0x13, "flac": 0x17, "caf": 0x18, "ogg": 0x20, "mpc2k": 0x21,
    "rf64": 0x22, "mp3": 0x23,
}
ENCODINGS = {
    "s16": 0x02, "s24": 0x03, "s32": 0x04, "f32": 0x06, "f64": 0x07, "alaw": 0x11, "adpcm": 0x12,
    "vorbis": 0x60, "opus": 0x64, "layer3": 0x82,
}
READ, WRITE = 0x10, 0x20


class Info(ctypes.Structure):
    _fields_ = [("frames", ctypes.c_int64)] + [
        (name, ctypes.c_int) for name in ("rate", "channels", "format", "sections", "seekable")
    ]


def load_library():
    library = ctypes.CDLL("libsndfile.so.1")
    library.sf_open.restype = ctypes.c_void_p
    return library


def read(path):
    """Returns (samples, rate), also for encodings that SciPy does not know."""
    library, info = load_library(), Info()
    file = ctypes.c_void_p(library.sf_open(bytes(path), READ, ctypes.byref(info)))
    assert file, f"libsndfile does not read {path}"
    data = np.zeros((info.frames, info.channels), np.float32)
    pointer = data.ctypes.data_as(ctypes.c_void_p)
    count = library.sf_readf_float(file, pointer, ctypes.c_int64(len(data)))
    library.sf_close(file)
    return data[:count], info.rate


def write(path, samples, rate, container, encoding):
    """Stores the samples as 16-bit values, which lossless encodings keep exactly."""
    library = load_library()
    samples = np.reshape(samples, (len(samples), -1))
    info = Info(0, rate, samples.shape[1], CONTAINERS[container] << 16 | ENCODINGS[encoding])
    file = ctypes.c_void_p(library.sf_open(bytes(path), WRITE, ctypes.byref(info)))
    assert file, f"libsndfile does not write {encoding} in {container}"
    words = np.round(samples * 32768)
    if encoding in ("f32", "f64"):
        store, data = library.sf_writef_double, (words / 32768).astype(np.float64)
    else:
        store, data = library.sf_writef_short, words.astype(np.int16)
    written = store(file, data.ctypes.data_as(ctypes.c_void_p), ctypes.c_int64(len(data)))
    library.sf_close(file)
    assert written == len(data)
    return path

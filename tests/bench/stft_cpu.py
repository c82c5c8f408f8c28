#!/usr/bin/python3
"""The whole daemon on its CPU back end, beside SciPy's bare transform of the same frames.

The daemon reads 64 interleaved 16-bit channels from a pipe, and a WebSocket client takes their
spectra in dB at fps=1. The pipe's writer and the client run on the same processors. SciPy gets its
samples as rows of float32, and only windows, transforms and takes magnitudes, in blocks of the size
that suits it best. Both are checked first, and then take turns.
"""

import argparse
import ctypes
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import scipy.fft

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
from harness import Sandbox, reference, signals  # noqa: E402

RATE, CHANNELS, SIZE, HOP = 48000, 64, 2048, 512
GROUP = -(-RATE // HOP)  # The frames that fps=1 merges.
LOOP_GROUPS = 4  # The signal repeats after so many.
LOOP_FRAMES = LOOP_GROUPS * GROUP
LIBC = ctypes.CDLL(None, use_errno=True)
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


class Peer:
    def __init__(self, samples):
        # rfft allocates its result, and must not pay for fresh pages each time.
        LIBC.mallopt(M_TRIM_THRESHOLD, 1 << 30)
        LIBC.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        rows = np.ascontiguousarray(samples.T, np.float32)
        self.frames = np.lib.stride_tricks.sliding_window_view(rows, SIZE, axis=1)[:, ::HOP]
        self.window = reference.window_of("hann", SIZE).astype(np.float32)

    def magnitudes(self, channels, block, workers=1):
        """Yields each block's, in an array that the next one overwrites."""
        windowed = np.empty((block, SIZE), np.float32)
        result = np.empty((block, SIZE // 2 + 1), np.float32)
        for channel in channels:
            for first in range(0, LOOP_FRAMES, block):
                frames = self.frames[channel, first:first + block]
                rows = np.multiply(frames, self.window, out=windowed[:len(frames)])
                spectra = scipy.fft.rfft(rows, overwrite_x=True, workers=workers)
                yield np.abs(spectra, out=result[:len(frames)])

    def check(self):
        found = np.concatenate([block.copy() for block in self.magnitudes([CHANNELS - 1], 32)])
        right = np.abs(np.fft.rfft(self.frames[-1].astype(float) * self.window))
        assert found.shape == right.shape and np.abs(found - right).max() < 1e-6 * right.max()

    def speed(self, block, workers, threads):
        def transform(first):
            return sum(map(len, self.magnitudes(range(first, CHANNELS, threads), block, workers)))

        start = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            frames = sum(pool.map(transform, range(threads)))
        return frames / (time.perf_counter() - start)

    def at_its_best(self, workers=1, threads=1):
        block = max((16, 32, 64, 128, LOOP_FRAMES), key=lambda n: self.speed(n, workers, threads))
        return lambda: self.speed(block, workers, threads)


def copy_to_pipe(pipe, data):
    return os.write(pipe, data)


def lend_to_pipe(pipe, data):
    """vmsplice: the pipe refers to the writer's pages, so the writer costs next to nothing."""
    vector = (ctypes.c_size_t * 2)(data.ctypes.data, data.nbytes)
    lent = LIBC.vmsplice(pipe, vector, ctypes.c_size_t(1), 0)
    if lent < 0:
        raise OSError(ctypes.get_errno(), "vmsplice")
    return lent


class Product:
    def __init__(self, sandbox, samples):
        path = sandbox.fifo().path
        source = {"input": f"pipe:{path}", "rate": RATE, "channels": CHANNELS}
        settings = {f"source.main.{key}": value for key, value in source.items()}
        self.writer = sandbox.enter_context(ThreadPoolExecutor(1))
        self.daemon = sandbox.serve(settings={"compute.backend": "cpu", **settings})
        self.pipe = sandbox.enter_context(open(path, "wb", buffering=0)).fileno()
        self.client = self.daemon.stream(window_size=SIZE, hop=HOP, fps=1, backlog="1h")
        self.expected = reference.analyse(samples, RATE, window_size=SIZE, hop=HOP, fps=1)
        lead_in, self.loop = (np.frombuffer(signals.to_bytes(part, "s16"), np.uint8)
                              for part in np.split(samples, [SIZE - HOP]))
        self.send(copy_to_pipe, lead_in)

    def send(self, way, data):
        while len(data):
            data = data[way(self.pipe, data):]

    def speed(self, way, loops=20):
        start = time.perf_counter()
        sent = [self.writer.submit(self.send, way, self.loop) for _ in range(loops)]
        frames = self.client.read_frames(loops * LOOP_GROUPS)
        seconds = time.perf_counter() - start
        assert frames.dropped == 0 and not any(each.exception() for each in sent)
        self.expected.assert_equals(frames.values[-LOOP_GROUPS:])
        return len(frames) * GROUP * CHANNELS / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="the median of so many is reported")
    rounds = parser.parse_args().rounds

    loop = signals.quantize(signals.noise(LOOP_FRAMES * HOP, channels=CHANNELS), "s16")
    samples = np.concatenate([loop, loop[:SIZE - HOP]])
    peer, processors = Peer(samples), len(os.sched_getaffinity(0))
    peer.check()
    with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder)) as sandbox:
        product = Product(sandbox, samples)
        product.speed(copy_to_pipe, loops=4)
        print(f"{product.daemon.status()['compute']['device']}, SciPy {scipy.__version__}")
        runners = {
            "spectrad, fed by write": lambda: product.speed(copy_to_pipe),
            "spectrad, fed by vmsplice": lambda: product.speed(lend_to_pipe),
            "SciPy, one thread": peer.at_its_best(),
            f"SciPy, workers={processors}": peer.at_its_best(workers=processors),
            f"SciPy, {processors} Python threads": peer.at_its_best(threads=processors),
        }
        speeds = zip(*([run() for run in runners.values()] for _ in range(rounds)))

    medians = [statistics.median(each) for each in speeds]
    print(f"{'':28} {'frames/s':>10} {'× one thread':>13}")
    for name, median in zip(runners, medians):
        print(f"{name:28} {median:10,.0f} {median / medians[2]:13.2f}")


if __name__ == "__main__":
    main()

#!/usr/bin/python3
"""Plans on the CPU back end, beside SciPy and Pillow's float mode, on one 12-megapixel array.

Every result is checked against double precision, or against Pillow, before it is timed. All take
turns, and each one's best time counts. SciPy runs on one thread and on all, and may overwrite its
input where that is faster; the copy that restores the input is not timed. No one pays for fresh
pages.
"""

import argparse
import ctypes
import functools
import os
import sys
import time
from pathlib import Path

import numpy as np
import PIL
import scipy.fft
import scipy.signal
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
from harness.library import Batch, Buffer, Context, Plan, u32  # noqa: E402

HEIGHT, WIDTH = SHAPE = 3000, 4000
PROCESSORS = len(os.sched_getaffinity(0))
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def seconds_of(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def check(found, right):
    assert np.abs(found.reshape(right.shape) - right).max() <= 2e-6 * np.abs(right).max()


def timer_of_plan(plan, array, right, operand=None):
    context = plan.context
    source, target = Buffer.holding(context, array.tobytes()), Buffer(context,
                                                                      plan.info.output_bytes)
    kernel = None if operand is None else Buffer.holding(context, operand.tobytes())
    batch = Batch(context)

    def run():
        batch.add_plan(plan, source, target, kernel)
        batch.run()

    run()
    check(target.read().view(np.complex64 if np.iscomplexobj(right) else np.float32), right)
    return lambda: seconds_of(run)


def beside_scipy(plan, array, function, operand=None):
    right = function(array.astype(np.result_type(array, np.float64)), overwrite_x=False)
    check(function(array, overwrite_x=False), right)

    def best_way(workers):
        with scipy.fft.set_workers(workers):
            return min(seconds_of(function, array, overwrite_x=False),
                       seconds_of(function, array.copy(), overwrite_x=True))

    return [timer_of_plan(plan, array, right, operand), lambda: best_way(1),
            lambda: best_way(PROCESSORS)]


def fft_case(context, picture, kind):
    array = {"rfft": lambda: picture, "irfft": lambda: scipy.fft.rfft2(picture),
             "fft": lambda: picture + 1j * picture[::-1]}[kind]()
    plan = Plan(context, "fft", dimensions=2, lengths=(u32 * 3)(*SHAPE), kind=kind)
    return beside_scipy(plan, array, getattr(scipy.fft, kind + "2"))


def dct_case(context, picture, block=0, inverse=False):
    plan = Plan(context, "dct", (1, *SHAPE), block=block, flags=inverse)
    function = functools.partial(scipy.fft.idctn if inverse else scipy.fft.dctn, norm="ortho")
    if block:
        picture = picture.reshape(HEIGHT // block, block, WIDTH // block, block)
        function = functools.partial(function, axes=(1, 3))
    return beside_scipy(plan, picture, function)


def convolve_case(context, picture, side):
    kernel = picture[:side, :side] / side ** 2
    plan = Plan(context, "convolve", (1, *SHAPE), kernel_width=side, kernel_height=side,
                edge="zero")

    def convolve(array, overwrite_x):
        return scipy.signal.fftconvolve(array, kernel.astype(array.dtype), "same")

    return beside_scipy(plan, picture, convolve, kernel)


def resample_case(context, picture, name, width, height):
    plan = Plan(context, "resample", (1, *SHAPE), output_width=width, output_height=height,
                filter=name)
    resize = functools.partial(Image.fromarray(picture).resize, (width, height),
                               Image.Resampling[name.upper()])
    return [timer_of_plan(plan, picture, np.asarray(resize())), lambda: seconds_of(resize)]


CASES = {
    "complex FFT": (fft_case, "fft"),
    "real FFT": (fft_case, "rfft"),
    "its inverse": (fft_case, "irfft"),
    "DCT": (dct_case,),
    "inverse DCT": (dct_case, 0, True),
    "DCT in 8×8 blocks": (dct_case, 8),
    "convolution, 65×65": (convolve_case, 65),
    "Lanczos to 2000×1500": (resample_case, "lanczos", 2000, 1500),
    "bicubic to 800×600": (resample_case, "bicubic", 800, 600),
    "Lanczos to 6000×4500": (resample_case, "lanczos", 6000, 4500),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="the best of so many is reported")
    rounds = parser.parse_args().rounds

    libc = ctypes.CDLL(None)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(M_MMAP_MAX, 0)
    picture = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
    with Context("cpu") as context:
        print(f"{context.device.name.decode()}, {context.device.driver.decode()}, "
              f"SciPy {scipy.__version__}, Pillow {PIL.__version__}")
    print(f"{'milliseconds':22}{'spectrad':>10}{'peer':>10}{f'workers={PROCESSORS}':>11}"
          f"{'× the best':>12}")
    for name, (case, *arguments) in CASES.items():
        with Context("cpu") as context:
            timers = case(context, picture, *arguments)
            ours, *theirs = 1e3 * np.min([[run() for run in timers] for _ in range(rounds)], axis=0)
        peers = "".join(f"{each:10.1f} " for each in theirs)
        print(f"{name:22}{ours:10.1f}{peers:21.21}{min(theirs) / ours:12.1f}", flush=True)


if __name__ == "__main__":
    main()

#!/usr/bin/python3
"""A JPEG of 12 megapixels to a JPEG 1,000 wide, beside OpenCV and Pillow.

A request is timed to its last byte, and a command from its start to its end. OpenCV and Pillow are
already loaded, and work from memory to memory. All take turns, and each one's median counts. Every
result is checked against Pillow's Lanczos on floats first. For fewer cores, run it under taskset.
Exits with 1 if `cpu` or `auto` is slower than OpenCV.
"""

import argparse
import io
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import PIL
from PIL import Image, ImageOps

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from harness.jobs import Jobs, decode  # noqa: E402
from harness.sandbox import Sandbox  # noqa: E402

SIZE, NEW_WIDTH, QUALITY = (4000, 3000), 1000, 90
ORIENTATION_TAG = 0x0112


def jpeg_of(picture: Image.Image, orientation: int = 1) -> bytes:
    file, exif = io.BytesIO(), Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    picture.save(file, "JPEG", quality=QUALITY, exif=exif)
    return file.getvalue()


def photograph() -> Image.Image:
    """Colour at every scale, sharp edges and grain, so that it packs as a camera's picture does."""
    random = np.random.default_rng(0)
    smooth, sharp = Image.Resampling.BICUBIC, Image.Resampling.NEAREST
    picture = Image.new("RGB", (1, 1), "gray")
    for cell, strength, method in [(500, 35, smooth), (125, 15, smooth), (25, 10, sharp),
                                   (5, 5, smooth), (1, 4, smooth)]:
        size = (SIZE[0] // cell, SIZE[1] // cell)
        grain = random.standard_normal((size[1], size[0], 3 if cell > 1 else 1), np.float32)
        pixels = np.asarray(picture.resize(size, method)) + strength * grain
        picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    return picture


def new_size(width: int, height: int) -> tuple[int, int]:
    return NEW_WIDTH, round(height * NEW_WIDTH / width)


def upright(data: bytes) -> Image.Image:
    picture = Image.open(io.BytesIO(data))
    return picture if picture.getexif()[ORIENTATION_TAG] == 1 else ImageOps.exif_transpose(picture)


def with_opencv(data: bytes) -> bytes:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    small = cv2.resize(pixels, new_size(*pixels.shape[1::-1]), interpolation=cv2.INTER_AREA)
    return bytes(cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])[1])


def with_pillow(data: bytes) -> bytes:
    picture = upright(data)
    return jpeg_of(picture.resize(new_size(*picture.size), Image.Resampling.LANCZOS))


def with_command(sandbox: Sandbox, backend: str) -> bytes:
    done = sandbox.run("image", "resample", "in.jpg", "-o", "out.jpg", f"width={NEW_WIDTH}",
                       settings={"compute.backend": backend})
    assert done.returncode == 0, done.stderr
    return bytes((sandbox.directory / "out.jpg").read_bytes())


def exact_result(data: bytes) -> np.ndarray:
    picture = upright(data)
    return np.dstack([np.asarray(plane.convert("F").resize(new_size(*picture.size),
                                                           Image.Resampling.LANCZOS))
                      for plane in picture.split()])


def milliseconds_of(run: Callable[[], bytes]) -> float:
    start = time.perf_counter()
    run()
    return 1000 * (time.perf_counter() - start)


def measure(sandbox: Sandbox, data: bytes, backends: list[str], rounds: int) -> bool:
    (sandbox.directory / "in.jpg").write_bytes(data)
    exact = exact_result(data)
    expected = decode(jpeg_of(Image.fromarray(exact.round().clip(0, 255).astype(np.uint8))))
    ways = {"OpenCV": partial(with_opencv, data), "Pillow": partial(with_pillow, data)}
    for backend in backends:
        jobs = Jobs(sandbox.serve(settings={"compute.backend": backend}), "image")
        assert np.abs(jobs("resample", data, width=NEW_WIDTH, format="npy") - exact).max() < 1e-3
        ways[f"request, {backend}"] = partial(jobs.file, "resample", data, width=NEW_WIDTH,
                                              format="jpeg")
        ways[f"command, {backend}"] = partial(with_command, sandbox, backend)
    for name, run in ways.items():
        # The peers filter or round in their own ways.
        allowed = 3 if name in ("OpenCV", "Pillow") else 0.1
        assert np.abs(decode(run()) - expected.astype(float)).mean() < allowed, name

    times = np.array([[milliseconds_of(run) for run in ways.values()] for _ in range(rounds)])
    medians = dict(zip(ways, np.median(times, axis=0)))
    print(f"{'milliseconds':18}{'median':>8}{'best':>8}{'× OpenCV':>10}")
    for (name, median), best in zip(medians.items(), times.min(axis=0)):
        print(f"{name:18}{median:8.1f}{best:8.1f}{median / medians['OpenCV']:10.2f}", flush=True)
    return all(median <= medians["OpenCV"] for name, median in medians.items()
               if name.endswith(("cpu", "auto")))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backends", nargs="+", default=["cpu", "auto", "vulkan"])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--orientation", type=int, default=1, help="EXIF's; a portrait has 6")
    arguments = parser.parse_args()
    data = jpeg_of(photograph(), arguments.orientation)
    print(f"{len(data) / 1e6:.1f} MB, {len(os.sched_getaffinity(0))} cores, "
          f"OpenCV {cv2.__version__}, Pillow {PIL.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder)) as sandbox:
        return int(not measure(sandbox, data, arguments.backends, arguments.rounds))


if __name__ == "__main__":
    sys.exit(main())

"""Pictures so large that threads share their decoding, resampling and compressing."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from harness.jobs import Jobs, assert_close, magick, png

pytestmark = pytest.mark.no_spectra

HEIGHT, WIDTH = 1099, 1501  # Four strips, and in colour more bands than the decoder's ring holds.
ORIENTATION_TAG = 274


@pytest.fixture(scope="module")
def image(module_spectrad):
    return Jobs(module_spectrad.serve(), "image")


def noise(*channels, dtype="u1"):
    """No picture is sharper."""
    random = np.random.default_rng(0)
    return random.integers(0, np.iinfo(dtype).max, (HEIGHT, WIDTH, *channels), dtype, endpoint=True)


def saved(pixels, kind="jpeg", orientation=1, **options):
    file, exif = io.BytesIO(), Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    Image.fromarray(pixels).save(file, kind, exif=exif, **options)
    return file.getvalue()


def pixels_of(content):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))


def resized(pixels, size, name="lanczos"):
    planes = np.atleast_3d(pixels).transpose(2, 0, 1).astype("f4")
    method = Image.Resampling[name.upper()]
    return np.dstack([Image.fromarray(plane).resize(size, method) for plane in planes])


def resample(image, content, size, **options):
    result = image("resample", content, width=size[0], height=size[1], format="npy", **options)
    return np.atleast_3d(result)


def assert_equals_pillow(image, content, size, name="lanczos"):
    expected = resized(pixels_of(content), size, name)
    assert np.abs(resample(image, content, size, filter=name) - expected).max() < 1e-3


@pytest.mark.sanitize
@pytest.mark.not_on("vkfft")
def test_a_colour_photograph(spectrad, backend):
    image = Jobs(spectrad.serve(settings=backend), "image")
    assert_equals_pillow(image, saved(noise(3), orientation=6), (150, 200))


@pytest.mark.parametrize("name", ["lanczos", "bicubic", "bilinear", "box", "nearest"])
@pytest.mark.parametrize("orientation", [1, 3])
def test_every_filter_from_either_end(image, name, orientation):
    content = saved(noise(), orientation=orientation)
    # The last strip of the first is one row, and the second has ties for `box` and `nearest`.
    for size in [(40, 33), (158, 314)]:
        assert_equals_pillow(image, content, size, name)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation(image, orientation):
    content = saved(noise(), orientation=orientation)
    assert_equals_pillow(image, content, (314, 158), "box")
    assert np.array_equal(image("resample", content, scale=1, format="npy"), pixels_of(content))


@pytest.mark.parametrize("make", [
    pytest.param(lambda: saved(noise(), progressive=True), id="progressive"),
    pytest.param(lambda: magick(png(noise() & 0xF0), "-interlace", "PNG", "-quality", "10",
                                "-define", "png:bit-depth=8", "png:-"), id="interlaced"),
    pytest.param(lambda: saved(noise(), "tiff"), id="TIFF"),
])
def test_other_ways_of_storing(image, make):
    assert_equals_pillow(image, make(), (300, 200))


def test_sixteen_bits(image):
    pixels = noise(dtype="u2")
    assert_close(resample(image, png(pixels), (300, 200)), resized(pixels, (300, 200)))


def test_gray(image):
    content = saved(noise(3), orientation=2)
    expected = resized(pixels_of(content) @ [0.299, 0.587, 0.114], (300, 200))
    assert np.abs(resample(image, content, (300, 200), gray=True) - expected).max() < 1e-3


def test_linear_light_and_alpha(image):
    pixels, size = noise(2), (300, 200)
    level, alpha = pixels.transpose(2, 0, 1) / 255
    light = np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
    light, alpha = resized(light * alpha, size) / resized(alpha, size), resized(alpha, size)
    assert light.min() > 0.0031308
    expected = 255 * np.dstack([1.055 * light ** (1 / 2.4) - 0.055, alpha])
    assert np.abs(resample(image, png(pixels), size, linear=True) - expected).max() < 1e-3


@pytest.mark.sanitize
@pytest.mark.parametrize("shape", [(HEIGHT, WIDTH), (256, 511), (512, 511), (3, 131072)], ids=str)
def test_the_pieces_of_a_png_join_to_one_stream(image, shape):
    """Rows of 511 and their filter bytes fill whole pieces. Noise cannot be shortened."""
    pixels = np.resize(noise(), shape)
    pixels[-1] = 0
    content = image.file("resample", pixels, scale=1, format="png")
    assert np.array_equal(pixels_of(content), pixels)
    Image.open(io.BytesIO(content)).verify()  # each chunk's CRC
    stream, place = b"", 8
    while place < len(content):
        length, name = struct.unpack_from(">I4s", content, place)
        stream += content[place + 8:place + 8 + length] if name == b"IDAT" else b""
        place += length + 12
    assert len(zlib.decompress(stream)) == shape[0] * (1 + shape[1])  # and the stream's checksum


@pytest.mark.sanitize
@pytest.mark.parametrize("operation, options", [("resample", {"width": 99}), ("dct", {"block": 8})])
def test_damage_far_into_a_file_is_refused(image, operation, options):
    jpeg, lossless = saved(noise()), png(noise())
    for content, cause in [
        (jpeg[:-2000], "JPEG file is truncated"),
        (jpeg[:len(jpeg) // 2] + jpeg[-2:], "premature end"),
        (lossless[:-2000], "PNG file is truncated"),
        (lossless[:-2000] + bytes(1000) + lossless[-1000:], "PNG file is damaged"),
    ]:
        assert cause in image.refusal(400, operation, content, **options)

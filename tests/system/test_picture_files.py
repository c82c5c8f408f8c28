"""PNG and JPEG files in and out, against Pillow and ImageMagick."""

import io
import shutil
import struct
import subprocess
import zlib

import numpy as np
import pytest
import scipy.fft
from PIL import Image, ImageOps

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
ORIENTATION_TAG = 274
UNCHANGED = ("resample", "scale=1", "filter=nearest")


def run(spectrad, content, output, operation, *options):
    """The input has no extension, as only its content may count."""
    (spectrad.directory / "input").write_bytes(content)
    return spectrad.run(
        "image", operation, "input", "-o", output, *options, settings={"compute.backend": "cpu"}
    )


def result_of(spectrad, content, output, *arguments):
    result = run(spectrad, content, output, *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return (spectrad.directory / output).read_bytes()


def refusal_of(spectrad, content, output="out.npy"):
    result = run(spectrad, content, output, *UNCHANGED)
    assert result.returncode != 0
    return result.stderr


def assert_read_as(spectrad, content, expected, *options, name=""):
    """Looks through a 2×2 DCT, because resampling would clear the colour of transparent pixels."""
    result = result_of(spectrad, content, "out.npy", "dct", "block=2", *options)
    blocks = np.load(io.BytesIO(result))
    height, width = expected.shape[:2]
    assert blocks.shape == (height + height % 2, width + width % 2, *expected.shape[2:]), name
    split = blocks.astype(float).reshape(len(blocks) // 2, 2, blocks.shape[1] // 2, 2, -1)
    pixels = scipy.fft.idctn(split, axes=(1, 3), norm="ortho").reshape(blocks.shape)
    assert np.abs(pixels[:height, :width] - expected).max() < 0.05, name


def pillow_pixels(content):
    image = Image.open(io.BytesIO(content))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if "A" in image.mode or "transparency" in image.info:
        mode += "A"
    return np.asarray(ImageOps.exif_transpose(image).convert(mode))


def imagemagick_pixels(png):
    program = shutil.which("magick") or shutil.which("convert")
    if not program:
        pytest.skip("no ImageMagick")
    raw = subprocess.run(
        [program, "png:-", "-set", "colorspace", "sRGB", "-depth", "16", "-endian", "MSB",
         "rgba:-"],
        input=png, capture_output=True, check=True,
    ).stdout
    width, height, depth, colour_type = struct.unpack(">IIBB", png[16:26])
    channels = [0, 1, 2] if colour_type & 2 else [0]
    if colour_type & 4 or b"tRNS" in png:
        channels.append(3)
    pixels = np.frombuffer(raw, ">u2").reshape(height, width, 4)[..., channels]
    return (pixels if len(channels) > 1 else pixels[..., 0]) // (1 if depth == 16 else 257)


def noise(height, width, channels, top=255):
    shape = (height, width, channels) if channels > 1 else (height, width)
    return np.random.default_rng(channels).integers(0, top + 1, shape, np.min_scalar_type(top))


def encoded(pixels, kind, mode=None, **options):
    file = io.BytesIO()
    if kind == "npy":
        np.save(file, pixels)
    else:
        mode = mode or MODES[np.atleast_3d(pixels).shape[2]]
        Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes()).save(file, kind, **options)
    return file.getvalue()


def chunk(kind, content):
    checked = kind + content
    return struct.pack(">I", len(content)) + checked + struct.pack(">I", zlib.crc32(checked))


def with_chunk(png, kind, content, before):
    place = png.index(before) - 4
    return png[:place] + chunk(kind, content) + png[place:]


def exif_of(orientation, order=">"):
    fields = struct.pack(order + "HIHHHIHHI", 42, 8, 1, ORIENTATION_TAG, 3, 1, orientation, 0, 0)
    return (b"MM" if order == ">" else b"II") + fields


def is_beyond_pillow(png):
    """Pillow drops the low byte of 16-bit colour, and misses transparent grey under 8 bits."""
    depth, colour_type = png[24:26]
    return depth == 16 or (depth < 8 and colour_type == 0 and b"tRNS" in png)


@pytest.mark.parametrize("reference", [pillow_pixels, imagemagick_pixels])
def test_the_corpus_of_pngs(spectrad, corpus, reference):
    files = {path.name: path.read_bytes() for path in sorted(corpus.glob("*/*.png"))}
    names = [name for name, png in files.items()
             if is_beyond_pillow(png) == (reference is imagemagick_pixels)]
    assert len(names) > 20
    for name in names:
        assert_read_as(spectrad, files[name], reference(files[name]), name=name)


def test_the_corpus_of_jpegs(spectrad, corpus):
    paths = sorted(corpus.glob("jpeg/*/*.jpg")) + sorted(corpus.glob("photos/*.jpg"))
    assert len(paths) > 50
    for path in paths:
        content = path.read_bytes()
        if "dnl" in path.name:  # the height follows the pixels, which Pillow cannot read either
            assert "DNL not supported" in refusal_of(spectrad, content)
        else:
            assert_read_as(spectrad, content, pillow_pixels(content), name=path)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_turned_photographs_stand_upright(spectrad, corpus, orientation):
    content = (corpus / "jpeg-exif" / f"Landscape_{orientation}.jpg").read_bytes()
    pixels = np.load(io.BytesIO(result_of(spectrad, content, "out.npy", *UNCHANGED)))
    assert pixels.shape == (1200, 1800, 3)
    assert np.array_equal(pixels, pillow_pixels(content))


@pytest.mark.parametrize("orientation", range(10))
def test_orientation_in_a_png_before_or_after_its_pixels(spectrad, orientation):
    png = encoded(noise(70, 5, 4), "png")
    early = with_chunk(png, b"eXIf", exif_of(orientation), before=b"IDAT")
    late = with_chunk(png, b"eXIf", exif_of(orientation, "<"), before=b"IEND")
    assert_read_as(spectrad, early, pillow_pixels(early))
    assert_read_as(spectrad, late, pillow_pixels(early))


def test_orientation_of_an_interlaced_png(spectrad, corpus):
    png = with_chunk((corpus / "png/s37i3p04.png").read_bytes(), b"eXIf", exif_of(7), b"IDAT")
    assert_read_as(spectrad, png, pillow_pixels(png))


def test_damaged_exif_leaves_the_picture_as_stored(spectrad):
    pixels = noise(4, 6, 3)
    jpeg = encoded(pixels, "jpeg", exif=b"Exif\0\0" + exif_of(6)[:13])
    assert_read_as(spectrad, jpeg, pillow_pixels(encoded(pixels, "jpeg")))


def test_cmyk_and_ycck(spectrad):
    cmyk = encoded(noise(40, 50, 4), "jpeg", "CMYK")
    transform = cmyk.index(b"Adobe") + 11
    for jpeg in (cmyk, cmyk[:transform] + b"\2" + cmyk[transform + 1:]):
        assert_read_as(spectrad, jpeg, pillow_pixels(jpeg))


@pytest.mark.parametrize("channels", MODES)
def test_gray_drops_colour_and_alpha(spectrad, channels):
    pixels = np.atleast_3d(noise(5, 7, channels))
    expected = pixels[..., :3] @ [0.299, 0.587, 0.114] if channels > 2 else pixels[..., 0]
    assert_read_as(spectrad, encoded(pixels, "png"), expected, "gray=true")


def test_text_and_profiles_are_never_inflated(spectrad):
    pixels = noise(3, 3, 3)
    png = with_chunk(encoded(pixels, "png"), b"iCCP", b"name\0\0not deflated", b"IDAT")
    png = with_chunk(png, b"zTXt", b"name\0\0" + zlib.compress(bytes(20_000_000), 1), b"IDAT")
    png = with_chunk(png, b"tEXt", b"name\0" + b"x" * 9_000_000, b"IEND")
    assert_read_as(spectrad, png, pixels)


@pytest.mark.parametrize("shape", [(1, 1_000_001), (1_000_001, 1)])
def test_a_png_may_be_longer_than_a_jpeg(spectrad, shape):
    png = encoded(noise(*shape, 1), "png", compress_level=0)
    assert np.array_equal(pillow_pixels(result_of(spectrad, png, "out.png", *UNCHANGED)),
                          noise(*shape, 1))
    assert "at most 65500 pixels" in refusal_of(spectrad, png, "out.jpg")


@pytest.mark.parametrize("channels", MODES)
@pytest.mark.parametrize("depth", [8, 16])
def test_png_output(spectrad, channels, depth):
    pixels = noise(9, 1030, channels, 2**depth - 1)
    png = result_of(spectrad, encoded(pixels, "npy"), "out.png", *UNCHANGED, f"depth={depth}")
    assert png[24] == depth
    assert np.array_equal(pillow_pixels(png) if depth == 8 else imagemagick_pixels(png), pixels)


@pytest.mark.parametrize("channels, quality", [(1, None), (2, 100), (3, 1), (4, None)])
def test_jpeg_output_is_pillows_and_drops_alpha(spectrad, channels, quality):
    pixels = np.atleast_3d(noise(21, 35, channels))
    options = [f"quality={quality}"] if quality else []
    jpeg = result_of(spectrad, encoded(pixels, "npy"), "out.jpg", *UNCHANGED, *options)
    expected = encoded(pixels[..., :3 if channels > 2 else 1], "jpeg", quality=quality or 90)
    assert np.array_equal(pillow_pixels(jpeg), pillow_pixels(expected))


def with_repeated_scan(jpeg, times):
    """A scan may come again if it leaves no bits for later, which its tenth byte says."""
    start = jpeg.index(b"\xff\xda")
    end = jpeg.index(b"\xff\xc4", start)
    scan = jpeg[start:start + 9] + b"\0" + jpeg[start + 10:end]
    return jpeg[:start] + scan * times + jpeg[end:]


PNG = encoded(noise(64, 64, 3), "png")
JPEG = encoded(noise(64, 64, 3), "jpeg")
PROGRESSIVE = encoded(noise(64, 64, 1), "jpeg", progressive=True)
FRAME = JPEG.index(b"\xff\xc0")
REFUSALS = {
    "half a PNG": (PNG[:len(PNG) // 2], "PNG file is truncated"),
    "a changed checksum": (PNG[:-16] + bytes(4) + PNG[-12:], "CRC error"),
    "a PNG sent as text": (PNG.replace(b"\r\n", b"\n"), "ASCII conversion"),
    "too few rows": (PNG[:8] + chunk(b"IHDR", struct.pack(">II", 64, 65) + PNG[24:29]) + PNG[33:],
                     "Not enough image data"),
    "a huge header": (PNG[:8] + chunk(b"IHDR", b"\x3f\xff\xff\xff" * 2 + PNG[24:29]) + PNG[33:],
                      "too many"),
    "half a JPEG": (JPEG[:len(JPEG) // 2], "JPEG file is truncated"),
    "half a JPEG and its end": (JPEG[:len(JPEG) // 2] + JPEG[-2:], "premature end"),
    "half the scans": (PROGRESSIVE[:len(PROGRESSIVE) // 2], "JPEG file is truncated"),
    "endless scans": (with_repeated_scan(PROGRESSIVE, 600), "more than 500 scans"),
    "twelve bits": (JPEG[:FRAME + 4] + b"\x0c" + JPEG[FRAME + 5:], "precision 12"),
    "a GIF": (encoded(noise(4, 4, 1), "gif"), "a GIF: give a PNG, JPEG or NumPy .npy file"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusals_name_the_cause_in_one_line(spectrad, case):
    content, cause = REFUSALS[case]
    message = refusal_of(spectrad, content)
    assert cause in message
    assert len(message.splitlines()) == 1
    assert not (spectrad.directory / "out.npy").exists()

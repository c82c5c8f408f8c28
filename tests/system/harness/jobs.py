"""Image and array jobs, as a client sends them and reads their results."""

import io
import shutil
import struct
import subprocess
import zlib
from urllib.parse import urlencode

import numpy as np
import pytest
from PIL import Image

BOUNDARY = b"a-boundary-that-no-test-file-holds"


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def png(pixels):
    """Of uint8 or uint16, with 1 to 4 channels. Pillow cannot write 16-bit colour."""
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, channels = np.atleast_3d(pixels).shape
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, colour_type)
    stored = pixels.astype(pixels.dtype.newbyteorder(">"))
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in stored), 1)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


def magick(data, *arguments):
    if not shutil.which("convert"):
        pytest.skip("ImageMagick is not installed")
    return subprocess.run(
        ["convert", "-", *arguments], input=data, capture_output=True, check=True
    ).stdout


def decode(data):
    """An npy, PNG or JPEG file as an array."""
    if data.startswith(b"\x93NUMPY"):
        return np.load(io.BytesIO(data))
    picture = Image.open(io.BytesIO(data))
    if picture.format != "PNG" or data[24] != 16:
        return np.asarray(picture)
    if data[25] == 0:
        return np.asarray(picture).astype(np.uint16)
    # Pillow reads only the high byte of 16-bit colour.
    rgba = np.frombuffer(magick(data, "-depth", "16", "-endian", "MSB", "rgba:-"), ">u2")
    channels = {2: [0, 1, 2], 4: [0, 3], 6: [0, 1, 2, 3]}[data[25]]
    return rgba.reshape(picture.height, picture.width, 4)[..., channels].astype(np.uint16)


def assert_close(actual, expected, tolerance=2e-6):
    """`tolerance` is a share of the largest expected value."""
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


class Jobs:
    """The routes under /v1/`kind` of a daemon. An array stands for its npy file."""

    def __init__(self, daemon, kind):
        self.daemon, self.kind = daemon, kind

    def post(self, operation, file, parts=None, **options):
        files = {"file": file, **(parts or {})}
        files = {name: each if isinstance(each, bytes) else npy(each)
                 for name, each in files.items()}
        headers, body = {}, files["file"]
        if parts:
            headers["Content-Type"] = f"multipart/form-data; boundary={BOUNDARY.decode()}"
            head = b'--%s\r\nContent-Disposition: form-data; name="%s"; filename="f"\r\n\r\n'
            body = b"".join(
                head % (BOUNDARY, name.encode()) + data + b"\r\n" for name, data in files.items()
            ) + b"--%s--\r\n" % BOUNDARY
        path = f"/v1/{self.kind}/{operation}?{urlencode(options)}".rstrip("?")
        return self.daemon.request("POST", path, headers, body)

    def file(self, *arguments, **options):
        response = self.post(*arguments, **options)
        assert response.status == 200, response.text
        return response.body

    def __call__(self, *arguments, **options):
        return decode(self.file(*arguments, **options))

    def refusal(self, status, *arguments, **options):
        response = self.post(*arguments, **options)
        assert response.status == status, response.body[:300]
        return response.json()["error"]

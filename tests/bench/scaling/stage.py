"""What the runs share. Everything listens on loopback, on ports of its own."""

import contextlib
import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from harness import Sandbox, signals, wait_until
from harness.broker import accepts, find_program, reserve_port

HOST = "127.0.0.1"
RATE = 48000


def quietly():
    """The harness prints a daemon's log when it stops it."""
    return contextlib.redirect_stdout(io.StringIO())


class Stage(Sandbox):
    """A sandbox in a temporary folder, which also runs other servers."""

    def __init__(self):
        folder = tempfile.TemporaryDirectory()
        super().__init__(Path(folder.name))
        self.enter_context(folder)

    def __exit__(self, *exception):
        with quietly():
            return super().__exit__(*exception)

    def port(self):
        return self.enter_context(reserve_port()).getsockname()[1]

    def start_server(self, program, name, config, port, *arguments):
        """Returns the process once it listens on `port`."""
        path = self.directory / f"{name}.conf"
        path.write_text(config)
        command = [find_program(program) or sys.exit(f"{program} is missing"), "-c", path]
        with open(path.with_suffix(".log"), "wb") as log:
            process = subprocess.Popen([*command, *arguments], stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.terminate)
        wait_until(lambda: process.poll() is not None or accepts(HOST, port), program)
        assert process.poll() is None, path.with_suffix(".log").read_text()
        return process


def processor_s(daemon):
    """Linux has a clock for every process, which is finer than the ticks in /proc."""
    return time.clock_gettime(~daemon.process.pid << 3 | 2)


def jobs(directory):
    """By name, the path and the body of a request."""
    rng = np.random.default_rng(0)
    coarse = Image.fromarray(rng.integers(0, 256, (300, 400, 3), np.uint8))
    photo, picture = io.BytesIO(), io.BytesIO()
    coarse.resize((4000, 3000), Image.BICUBIC).save(photo, "JPEG", quality=90)
    coarse.resize((1024, 1024), Image.BICUBIC).save(picture, "PNG")
    sound = signals.write_wav(directory / "minute.wav", signals.noise(60 * RATE, 2), RATE, "s16")
    return {
        "resample": ("/v1/image/resample?width=1000&format=jpeg", photo.getvalue()),
        "fft": ("/v1/image/fft", picture.getvalue()),
        "spectrogram": ("/v1/spectrogram", sound.read_bytes()),
    }

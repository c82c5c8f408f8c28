"""The programs in examples/ build against the header and the shared library alone, and run."""

import shutil
import subprocess

import pytest

from harness import REPOSITORY
from harness.library import LIBRARY


def output_of(name, folder):
    compiler = shutil.which("cc") or pytest.skip("no C compiler")
    subprocess.run([compiler, REPOSITORY / "examples" / f"{name}.c", "-Wall", "-Wextra", "-Werror",
                    f"-I{REPOSITORY / 'include'}", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-lm",
                    "-o", folder / name], check=True)
    return subprocess.check_output([folder / name], text=True)


def test_loudest_frequency(tmp_path):
    lines = output_of("loudest_frequency", tmp_path).splitlines()
    assert lines == ["440 Hz at -6.02 dBFS", "1000 Hz at -6.02 dBFS"]


def test_thumbnail_spectrum(tmp_path):
    lines = output_of("thumbnail_spectrum", tmp_path).splitlines()
    assert lines == [f"{3 * n} cycles across and {n} down, of amplitude 1.0" for n in (1, 2, 3)]

"""From a clone of what is committed to a running daemon, in both ways that the README gives.

Each compiles everything, so these are not among tools/test's default parts.
"""

import shutil

import pytest

from harness import REPOSITORY
from harness.installation import (EDITED, Installation, PackageRoot, need, output_of,
                                  public_folder)

pytestmark = pytest.mark.timeout(3600)


@pytest.fixture
def clone(tmp_path):
    output_of("git", "clone", REPOSITORY.as_uri(), tmp_path / "spectrad")
    return tmp_path / "spectrad"


def test_meson_install(clone):
    output_of("tools/run", "--version", cwd=clone)
    with public_folder() as root:
        installed = Installation(root, "/usr/local")
        output_of("meson", "install", "-C", "build", "--destdir", root, cwd=clone)
        installed.configuration.write_text(EDITED)
        output_of("meson", "install", "-C", "build", "--destdir", root, cwd=clone)
        shutil.rmtree(clone)
        installed.assert_serves_as_edited()
        installed.assert_library_links()


def test_debian_package(clone):
    need("dpkg", "fakeroot")
    output_of("tools/package", cwd=clone)
    assert output_of("git", "status", "--porcelain", cwd=clone) == ""
    with public_folder() as folder:
        machine = PackageRoot(folder)
        machine.dpkg("--install", *clone.glob("build-package/*.deb"))
        shutil.rmtree(clone)
        machine.configuration.write_text(EDITED)
        machine.assert_serves_as_edited()
        machine.assert_library_links()

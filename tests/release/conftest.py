"""Two private roots: one with the previous release's packages, and one upgraded from them."""

import fcntl
import shutil

import pytest

import previous
from harness import BINARY, REPOSITORY, Sandbox
from harness.installation import EDITED, PackageRoot, need, output_of, public_folder

QUICK = {"DEB_BUILD_OPTIONS": "noautodbgsym", "DPKG_DEB_COMPRESSOR_TYPE": "none"}


def build_previous_packages():
    shutil.rmtree(previous.TREE, ignore_errors=True)
    previous.TREE.mkdir()
    output_of("bash", "-o", "pipefail", "-c", 'git archive "$0" | tar -xC "$1"',
              previous.COMMIT, previous.TREE, cwd=REPOSITORY)
    if (REPOSITORY / ".deps").is_dir():
        (previous.TREE / ".deps").symlink_to(REPOSITORY / ".deps")
    output_of(previous.TREE / "tools/package", env=QUICK)


@pytest.fixture(scope="session")
def previous_packages():
    need("dh", "dpkg-buildpackage", "fakeroot", "systemd-sysusers")
    folder = previous.TREE / "build-package"
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Each of pytest's workers comes here.
        if len(list(folder.glob("*.deb"))) != 3:
            build_previous_packages()
    return list(folder.glob("*.deb"))


@pytest.fixture(scope="session")
def old_root(previous_packages):
    with public_folder() as folder:
        root = PackageRoot(folder)
        root.dpkg("--install", *previous_packages)
        yield root


@pytest.fixture(scope="session")
def new_root(previous_packages, tmp_path_factory):
    """Its owner had appended EDITED to the configuration."""
    packages = tmp_path_factory.mktemp("packages")
    output_of(REPOSITORY / "tools/package", "--prebuilt", BINARY.parent, packages, env=QUICK)
    with public_folder() as folder:
        root = PackageRoot(folder)
        root.dpkg("--install", *previous_packages)
        root.configuration.write_text(root.configuration.read_text() + EDITED)
        # --force-confdef gives dpkg's own answer where it would ask.
        root.dpkg("--force-confdef", "--install", *packages.iterdir())
        yield root


@pytest.fixture
def releases(old_root, new_root, tmp_path):
    """A sandbox for the previous program, and one for the upgraded."""
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    with (Sandbox(tmp_path / "old", old_root.program) as old,
          Sandbox(tmp_path / "new", new_root.program) as new):
        yield old, new

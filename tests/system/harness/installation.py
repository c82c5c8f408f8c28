"""spectrad as it is shipped, and installed under a folder that stands for a machine's root."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from . import reference, signals
from .broker import find_program
from .daemon import Daemon
from .sandbox import REPOSITORY, Sandbox

NOBODY = 65534
EDITED = "[analysis]\nwindow = hamming\nwindow_size = 256\n"


def example(name, changes=None):
    """The text of a file in config/examples, with a user's own names in place of its."""
    text = (REPOSITORY / "config/examples" / name).read_text()
    for old, new in (changes or {}).items():
        assert old in text
        text = text.replace(old, str(new))
    return text


def need(*programs):
    for program in programs:
        if not find_program(program):
            pytest.skip(f"no {program}")


def with_sbin():
    return f"{os.environ['PATH']}:/usr/sbin:/sbin"


def output_of(*command, env=None, **others):
    """Standard output and standard error of a command that must succeed."""
    environment = {**os.environ, "PATH": with_sbin(), **(env or {})}
    result = subprocess.run(command, env={name: str(value) for name, value in environment.items()},
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True, **others)
    assert result.returncode == 0, result.stdout[-4000:]
    return result.stdout


@contextlib.contextmanager
def public_folder():
    """Another user may not enter pytest's own folders."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


class Installation:
    def __init__(self, root, prefix):
        self.root = root
        self.prefix = root / prefix.lstrip("/")
        self.program = self.prefix / "bin/spectrad"
        self.configuration = root / "etc/spectrad/spectrad.conf"

    def find(self, name):
        [path] = self.root.rglob(name)
        return path

    def assert_serves_as_edited(self):
        """Streams spectra and serves the viewer as an ordinary user, with EDITED in force."""
        source = {"input": "pipe:-", "rate": 8000, "channels": 1, "sample_format": "f32"}
        command = [self.program, "-c", self.configuration, "--set=server.listen=127.0.0.1:0",
                   *(f"--set=source.main.{key}={value}" for key, value in source.items())]
        samples = signals.noise(2000)
        with public_folder() as home, Sandbox(home) as sandbox:
            if os.geteuid() == 0:
                os.chown(home, NOBODY, NOBODY)
                command[:0] = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}",
                               "--clear-groups"]
            environment = sandbox.environment(dict.fromkeys(["MESA_SHADER_CACHE_DIR",
                                                             "CACHE_DIRECTORY"]))
            daemon = Daemon(command, home, environment, home / "log", self.configuration)
            sandbox.callback(daemon.stop)
            daemon.wait_until_listening()
            assert "\nUid:\t0\t" not in Path(f"/proc/{daemon.process.pid}/status").read_text()
            assert "<canvas" in daemon.get("/").text
            client = daemon.stream()
            daemon.stdin.write(samples)
            daemon.stdin.close()
            expected = reference.analyse(samples, 8000, window="hamming", window_size=256)
            expected.assert_equals(client.read_to_end())

    def assert_library_links(self):
        """Builds and runs the installed example, with nothing but what pkg-config says."""
        folder = self.find("spectrad.pc").parent
        search = {"PKG_CONFIG_LIBDIR": folder, "PKG_CONFIG_SYSROOT_DIR": self.root}
        flags = output_of("pkg-config", "--cflags", "--libs", "spectrad", env=search).split()
        with tempfile.TemporaryDirectory() as work:
            output_of("cc", self.find("loudest_frequency.c"), *flags, "-lm", cwd=work)
            printed = output_of("./a.out", cwd=work, env={"LD_LIBRARY_PATH": folder.parent})
        assert "440 Hz at -6.02 dBFS" in printed


class PackageRoot(Installation):
    """A dpkg database of its own, in which the packages' scripts run too."""

    def __init__(self, folder):
        super().__init__(folder / "root", "/usr")
        for name in ("var/lib/dpkg/info", "var/lib/dpkg/updates", "etc"):
            (self.root / name).mkdir(parents=True)
        (self.root / "var/lib/dpkg/status").touch()
        # The scripts would otherwise reach this machine's own systemd, whatever the root.
        self._stand_ins = folder / "bin"
        self._stand_ins.mkdir()
        for name in ("systemctl", "deb-systemd-invoke"):
            (self._stand_ins / name).write_text("#!/bin/sh\n")
            (self._stand_ins / name).chmod(0o755)

    def dpkg(self, *arguments):
        return output_of(
            "fakeroot", "dpkg", f"--root={self.root}", f"--log={self.root}/dpkg.log",
            "--force-script-chrootless", "--force-depends", "--path-include=*", *arguments,
            env={"PATH": f"{self._stand_ins}:{with_sbin()}", "LC_ALL": "C"},
        )

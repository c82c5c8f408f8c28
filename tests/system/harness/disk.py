"""A small disk that a test can fill, make read-only and unmount: a tmpfs in a mount namespace of
its own, which only the daemons that are started on it can see."""

import subprocess
from pathlib import Path

import pytest


class Disk:
    def __init__(self, sandbox, size):
        self.mount_point = sandbox.directory / "disk"
        self._aside = sandbox.directory / "unplugged"
        self.mount_point.mkdir()
        self._aside.mkdir()
        script = f'mount -t tmpfs -o size={size} disk "$0" && echo mounted && exec cat'
        self._holder = sandbox.enter_context(subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", "sh", "-c", script, self.mount_point],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        if not self._holder.stdout.readline():
            pytest.skip("user namespaces are not allowed here")
        sandbox.launcher = self._enter = [
            "nsenter", f"--target={self._holder.pid}", "--user", "--mount",
            "--preserve-credentials"]

    def seen(self, path):
        """The way to one of the daemon's paths for the test."""
        return Path(f"/proc/{self._holder.pid}/root{path}")

    def _mount(self, *arguments):
        subprocess.run([*self._enter, "mount", "--no-mtab", *arguments], check=True)

    def unmount(self):
        self._mount("--move", self.mount_point, self._aside)

    def mount(self):
        self._mount("--move", self._aside, self.mount_point)

    def remount(self, option):
        # Else mount repeats the present options, with a user id from outside the namespace.
        self._mount("--options-mode=ignore", "-o", f"remount,{option}", self.mount_point)

"""What the private sound servers share: a home, their processes, and where their files are."""

import os
import subprocess
import tempfile
from pathlib import Path

from .sandbox import REPOSITORY


class Files:
    """A server's files: where tools/test has unpacked them, or else in the system."""

    def __init__(self, name):
        self._tree = REPOSITORY / ".deps" / name / "usr"

    def find(self, pattern):
        """The first match below usr/, or "". `LIB` stands for any folder of libraries."""
        found = (path for usr in (self._tree, Path("/usr"))
                 for libraries in ("lib/*-linux-*", "lib64", "lib")
                 for path in usr.glob(pattern.replace("LIB", libraries)))
        return str(next(found, ""))

    def library_path(self, *others):
        return os.pathsep.join(map(str, [*self._tree.glob("lib/*-linux-*"), *others]))


class PrivateServer:
    """`env` leads a daemon to this server, and to no other."""

    files: Files

    def __init__(self):
        # Not under the test's folder, whose path may be too long for a socket.
        self._folder = tempfile.TemporaryDirectory()
        self._home = Path(self._folder.name)
        self._processes = []
        self._own_env = {"HOME": str(self._home), "XDG_RUNTIME_DIR": str(self._home)}
        self.env = {"DBUS_SESSION_BUS_ADDRESS": "disabled:", "DBUS_SYSTEM_BUS_ADDRESS": "disabled:"}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self._folder.cleanup()

    def kill(self):
        """Ends the server as a crash would, and then what plays through it."""
        for process in self._processes:
            process.kill()
            process.wait()
        self._processes = []

    def _write(self, name, text):
        (self._home / name).write_text(text)
        return str(self._home / name)

    def _start(self, program, *arguments):
        self._processes.append(self._spawn(program, *arguments))

    def _succeeds(self, program, *arguments):
        return self._spawn(program, *arguments).wait() == 0

    def _spawn(self, program, *arguments):
        path = program if os.path.isabs(program) else self.files.find(f"bin/{program}")
        return subprocess.Popen(
            [path, *map(str, arguments)], env={**self.env, **self._own_env},
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
        )

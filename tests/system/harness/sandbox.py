"""A private folder and environment in which to run spectrad."""

import contextlib
import itertools
import os
import subprocess
from pathlib import Path

from .daemon import Daemon
from .feeder import Feeder
from .reports import assert_no_reports
from .waiting import PATIENCE_S

REPOSITORY = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("SPECTRAD", REPOSITORY / "build" / "spectrad")).resolve()


def private_environment(home):
    """Hides the user's configuration and microphone, but shares the drivers' shader caches."""
    cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    return {
        "MESA_SHADER_CACHE_DIR": cache,
        "__GL_SHADER_DISK_CACHE_PATH": cache,
        **os.environ,
        "HOME": str(home),
        "XDG_CONFIG_HOME": str(home / ".config"),
        "XDG_CACHE_HOME": str(home / ".cache"),
        "XDG_STATE_HOME": str(home / ".local" / "state"),
        "STATE_DIRECTORY": "",
        "XDG_RUNTIME_DIR": str(home),
        "ALSA_CONFIG_PATH": str(home / "no-sound-card.conf"),
        "JACK_NO_START_SERVER": "1",
    }


class Sandbox(contextlib.ExitStack):
    """In each method, `config` is the text or bytes of the file given with -c (None: no -c),
    `settings` are given with --set, and `env` adds variables (None: removes one).
    """

    def __init__(self, directory, program=BINARY):
        super().__init__()
        self.directory = directory
        self.program = program
        self.launcher = []  # A command through which the program is started.
        self._numbers = itertools.count(1)
        # PortAudio needs a PCM named "default", usable or not. The file cannot be in the
        # repository, whose path may hold a space, at which ALSA would split it.
        (directory / "no-sound-card.conf").write_text("pcm.default { type absent }\n")

    def run(self, *args, config="", settings=None, env=None, stdin=b"", timeout=PATIENCE_S):
        """Runs a command to its end. Returns a CompletedProcess with its output as text."""
        result = subprocess.run(
            self._command(args, self._write_config(config), settings),
            cwd=self.directory, env=self.environment(env), input=stdin, capture_output=True,
            timeout=timeout,
        )
        result.stdout = result.stdout.decode(errors="replace")
        result.stderr = result.stderr.decode(errors="replace")
        assert_no_reports(result.stdout + result.stderr)
        assert result.returncode >= 0, f"ended by signal {-result.returncode}:\n{result.stderr}"
        return result

    def serve(self, *args, config="", settings=None, env=None):
        """Starts a daemon on a free port and waits until it listens.

        It computes on the CPU back end unless `settings` names another (None: names none).
        """
        config_path = self._write_config(config)
        settings = {"server.listen": "127.0.0.1:0", "compute.backend": "cpu", **(settings or {})}
        settings = {key: value for key, value in settings.items() if value is not None}
        daemon = Daemon(
            self._command(args, config_path, settings), self.directory, self.environment(env),
            self.directory / f"daemon-{next(self._numbers)}.log", config_path,
        )
        self.callback(daemon.stop)
        daemon.wait_until_listening()
        return daemon

    def serve_pipe(self, rate, channels=1, sample_format="f32", settings=None, **others):
        """A daemon whose source `main` is its standard input: write to `daemon.stdin`."""
        source = {
            "input": "pipe:-", "rate": rate, "channels": channels, "sample_format": sample_format,
        }
        source = {f"source.main.{key}": value for key, value in source.items()}
        daemon = self.serve(settings={**source, **(settings or {})}, **others)
        daemon.stdin.sample_format = sample_format
        return daemon

    def fifo(self, name="fifo", sample_format="f32"):
        """Makes a FIFO and returns its Feeder: the input is f"pipe:{feeder.path}"."""
        feeder = Feeder(path=self.directory / name, sample_format=sample_format)
        os.mkfifo(feeder.path)
        self.callback(feeder.abandon)
        return feeder

    def environment(self, changes=None):
        variables = {**private_environment(self.directory), **(changes or {})}
        return {name: str(value) for name, value in variables.items() if value is not None}

    def _write_config(self, config):
        if config is None:
            return None
        path = self.directory / f"spectrad-{next(self._numbers)}.conf"
        path.write_bytes(config if isinstance(config, bytes) else config.encode())
        return path

    def _command(self, args, config_path, settings):
        command = [*self.launcher, self.program, *args]
        if config_path and "-c" not in args:
            command += ["-c", config_path]
        for key, value in (settings or {}).items():
            command += ["--set", f"{key}={value}"]
        return command

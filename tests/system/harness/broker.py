"""A private Mosquitto, and the stock mosquitto_sub to read from it."""

import contextlib
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import time
from typing import NamedTuple

from .sandbox import REPOSITORY
from .waiting import PATIENCE_S, wait_until


def find_program(name):
    """Servers lie outside a user's PATH, or where the set-up has unpacked them."""
    return shutil.which(name, path=f"{REPOSITORY / '.deps'}:{os.environ['PATH']}:/usr/sbin")


def reserve_port(host="127.0.0.1", port=0):
    """A socket that keeps a port from other tests. It refuses connections, and lets a server in."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((host, port))
    return holder


def accepts(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def end(process):
    process.kill()
    process.wait()


class Message(NamedTuple):
    time: float
    topic: str
    is_retained: bool  # It was stored before the reader came.
    payload: bytes

    @property
    def subtopic(self):
        return self.topic.rsplit("/", 1)[-1]


class Reader(contextlib.ExitStack):
    """Every message under a filter, in the order of arrival."""

    def __init__(self, path, host, port, *arguments):
        super().__init__()
        self._messages = []
        with open(path, "wb") as output:
            self.process = subprocess.Popen(
                ["mosquitto_sub", "-h", host, "-p", str(port), "-F", "%U %r %x %t", *arguments],
                stdout=output, env={"PATH": os.environ["PATH"], "HOME": str(path.parent)},
            )
        self.callback(end, self.process)
        self._file = self.enter_context(open(path, "rb"))

    def messages(self, subtopic=None):
        while (line := self._file.readline()).endswith(b"\n"):
            arrival, retained, payload, topic = line[:-1].decode().split(" ", 3)
            self._messages.append(
                Message(float(arrival), topic, retained == "1", bytes.fromhex(payload)))
        self._file.seek(-len(line), os.SEEK_CUR)
        return [each for each in self._messages if subtopic in (None, each.subtopic)]

    def wait_for(self, subtopic, count=1):
        """All messages of that subtopic, once there are so many."""
        wait_until(lambda: len(self.messages(subtopic)) >= count, f"{count} of {subtopic}")
        return self.messages(subtopic)

    def states(self):
        return [each.payload.decode() for each in self.messages("state")]

    def wait_for_state(self, state):
        wait_until(lambda: self.states()[-1:] == [state], f"the state {state}")


class Broker(contextlib.ExitStack):
    """It has two listeners. The daemon's, at `url`, takes the lines given to start(); the readers'
    asks for nothing. Both refuse connections while it does not run.
    """

    _numbers = itertools.count(1)

    def __init__(self, directory, host="127.0.0.1"):
        super().__init__()
        self._stem = directory / f"broker-{next(self._numbers)}"
        self._process = None
        self.host = host
        self.port = self.enter_context(reserve_port(host)).getsockname()[1]
        self._reading_port = self.enter_context(reserve_port(host)).getsockname()[1]
        self.url = f"mqtt://{host}:{self.port}"
        self.callback(self.kill)

    @property
    def log(self):
        return self._stem.with_suffix(".log").read_text()

    def start(self, lines="allow_anonymous true"):
        config = self._stem.with_suffix(".conf")
        config.write_text(
            f"user {pwd.getpwuid(os.getuid()).pw_name}\nper_listener_settings true\n"
            f"listener {self.port} {self.host}\n{lines}\n"
            f"listener {self._reading_port} {self.host}\nallow_anonymous true\n"
        )
        with open(self._stem.with_suffix(".log"), "ab") as log:
            self._process = subprocess.Popen([find_program("mosquitto"), "-c", config], stderr=log)
        wait_until(lambda: self._process.poll() is not None
                   or accepts(self.host, self._reading_port), "Mosquitto")
        assert self._process.poll() is None, self.log
        return self

    def passwords(self, username, password):
        """The line for start() that lets in this user alone."""
        path = self._stem.with_suffix(".passwords")
        subprocess.run([find_program("mosquitto_passwd"), "-c", "-b", path, username, password],
                       check=True, timeout=PATIENCE_S)
        return f"password_file {path}"

    def read(self, topics="#"):
        """Returns once it has subscribed."""
        path = self._stem.with_suffix(f".read-{time.monotonic_ns()}")
        reader = self.enter_context(Reader(
            path, self.host, self._reading_port, "-t", topics, "-t", "$SYS/broker/version"))
        reader.wait_for("version")
        return reader

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def kill(self):
        if self._process:
            end(self._process)
        self._process = None

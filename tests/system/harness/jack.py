"""A private JACK server with the dummy driver."""

import subprocess
from pathlib import Path

from .private_server import Files, PrivateServer
from .waiting import wait_until

FILES = Files("jack")


def is_installed():
    return FILES.find("bin/jackd") and FILES.find("include/jack/jack.h")


class Jack(PrivateServer):
    files = FILES

    def __init__(self):
        super().__init__()
        self._name = f"spectrad-{self._home.name}"
        self._rate = None
        self._player = str(self._home / "jack_tones")
        subprocess.run(["cc", "-o", self._player, Path(__file__).with_name("jack_tones.c"),
                        "-ljack", "-lm"], check=True)
        self.env |= {"JACK_DEFAULT_SERVER": self._name, "LD_LIBRARY_PATH": FILES.library_path()}
        self._own_env["JACK_DRIVER_DIR"] = str(Path(FILES.find("LIB/jack/jack_dummy.so")).parent)

    def __exit__(self, *exception):
        # A machine has room for eight servers, and only one that ends in order frees its place.
        if self._rate and not self._processes:
            self.start(self._rate)
        self.stop()
        for leftover in Path("/dev/shm").glob(f"jack*{self._name}*"):
            leftover.unlink()
        super().__exit__(*exception)

    def start(self, rate):
        self._rate = rate
        self._start("jackd", "--no-realtime", "--name", self._name,
                    "-d", "dummy", "--rate", rate, "--period", 2048)
        wait_until(lambda: self.has_client("system"), "JACK")

    def play(self, client, tones):
        """Starts a client with a port for each (frequency, amplitude)."""
        self._start(self._player, client, *(number for tone in tones for number in tone))

    def has_client(self, name):
        return self._succeeds(self._player, name)

    def stop(self):
        for server in self._processes[:1]:
            server.terminate()
            server.wait()
        self.kill()

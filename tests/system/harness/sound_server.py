"""A private PulseAudio, so that real capture can be tested on a machine with no sound card."""

import signal
import time
from pathlib import Path

import numpy as np

from .private_server import Files, PrivateServer
from .signals import write_wav
from .waiting import wait_until

FILES = Files("pulseaudio")
# Two ALSA devices: one hears the left and right of the room, the other hears them swapped.
ALSA_CONFIG = """
pcm.default { type pulse device room.monitor }
pcm.Swapped_Microphone { type pulse device swapped }
"""


def is_installed():
    return all(map(FILES.find, ["bin/pulseaudio", "bin/pactl", "bin/pacat",
                                "LIB/alsa-lib/libasound_module_pcm_pulse.so"]))


class SoundServer(PrivateServer):
    """Give `env` to a daemon, and its default device hears what is played."""

    files = FILES

    def __init__(self):
        super().__init__()
        self._modules = Path(FILES.find("LIB/pulse*/modules/module-null-sink.so")).parent
        core = Path(FILES.find("LIB/pulseaudio/libpulsecore-*.so")).parent
        self._own_env["LD_LIBRARY_PATH"] = FILES.library_path(core, self._modules)
        self.env |= {
            "PULSE_SERVER": f"unix:{self._home}/socket",
            "PULSE_CLIENTCONFIG": self._write("client.conf", "autospawn = no\n"),
            "ALSA_CONFIG_PATH": self._write("asound.conf", ALSA_CONFIG),
        }

    def add_device(self, name, other):
        """Names a device that hears another server, and so can fail by itself."""
        with open(self.env["ALSA_CONFIG_PATH"], "a") as config:
            server = other.env["PULSE_SERVER"]
            config.write(f'pcm.{name} {{ type pulse server "{server}" device room.monitor }}\n')

    def start(self, tone_hz=None):
        """A tone is at -6.02 dB on both channels, from the moment that the server answers."""
        modules = [
            f"module-native-protocol-unix socket={self._home}/socket auth-anonymous=1",
            # With rewinds, the first samples would come two seconds late.
            "module-null-sink sink_name=room rate=48000 format=float32le norewinds=1",
            "module-remap-source source_name=swapped master=room.monitor remix=no "
            "master_channel_map=front-left,front-right channel_map=front-right,front-left",
        ] + [f"module-sine sink=room frequency={tone_hz}"] * bool(tone_hz)
        self._start(
            "pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no",
            "--disable-shm", f"--dl-search-path={self._modules}",
            *(f"--load={module}" for module in modules),
        )
        wait_until(lambda: self._succeeds("pactl", "info"), "PulseAudio")

    def play(self, samples):
        """Starts to play stereo float32 samples at 48 kHz."""
        path = self._home / "sound.raw"
        samples.astype("<f4").tofile(path)
        self._start(
            "pacat", "--raw", "--device=room", "--format=float32le", "--rate=48000",
            "--channels=2", path,
        )

    def click(self):
        """Sounds one sample on the right. Returns Unix times just before and after it."""
        sound = np.zeros((48, 2))
        sound[24, 1] = 0.4
        self._command("upload-sample", write_wav(self._home / "click.wav", sound, 48000), "click")
        before = time.time()
        self._command("play-sample", "click", "room")
        return before, time.time()

    def suspend(self):
        """The room then delivers nothing, and tells nobody."""
        self._command("suspend-sink", "room", "1")

    def resume(self):
        self._command("suspend-sink", "room", "0")

    def freeze(self):
        self._processes[0].send_signal(signal.SIGSTOP)

    def thaw(self):
        self._processes[0].send_signal(signal.SIGCONT)

    def _command(self, *arguments):
        assert self._succeeds("pactl", *arguments)

"""A private PipeWire, with WirePlumber's policy and none of its monitors of hardware."""

import numpy as np

from .private_server import Files, PrivateServer
from .signals import write_wav
from .waiting import wait_until

FILES = Files("pipewire")
ALSA_PLUGIN = FILES.find("LIB/alsa-lib/libasound_module_pcm_pipewire.so")
MODULES = ["protocol-native", "metadata", "spa-node-factory", "client-node", "access", "adapter",
           "link-factory", "session-manager"]
# The sources and their channels. The first is the default.
SOURCES = {"microphone": ["FL", "FR"], "interface": ["AUX0", "AUX1", "AUX2", "AUX3"]}


def is_installed():
    return ALSA_PLUGIN and all(FILES.find(f"bin/{each}") for each in ("pipewire", "wireplumber"))


def configuration(rate):
    modules = " ".join(f"{{ name = libpipewire-module-{name} }}" for name in MODULES)
    sources = "\n".join(
        f"""{{ factory = adapter, args = {{
            factory.name = support.null-audio-sink, media.class = Audio/Source/Virtual
            node.name = {name}, audio.position = [ {" ".join(channels)} ]
            priority.session = {2000 - rank} }} }}"""
        for rank, (name, channels) in enumerate(SOURCES.items()))
    return f"""
        context.properties = {{
            core.daemon = true, core.name = pipewire-0, support.dbus = false
            default.clock.rate = {rate}, default.clock.min-quantum = 1024 }}
        context.spa-libs = {{
            audio.convert.* = audioconvert/libspa-audioconvert
            support.* = support/libspa-support }}
        context.modules = [ {modules} {{ name = libpipewire-module-protocol-pulse
            args = {{ server.address = [ "unix:native" ] }} }} ]
        context.objects = [
            {{ factory = metadata, args = {{ metadata.name = default }} }} {sources} ]
    """


class PipeWire(PrivateServer):
    files = FILES

    def __init__(self):
        super().__init__()
        self.env |= {
            "PIPEWIRE_RUNTIME_DIR": str(self._home),
            "PIPEWIRE_CONFIG_DIR": FILES.find("share/pipewire"),
            "PIPEWIRE_MODULE_DIR": FILES.find("LIB/pipewire-0.3"),
            "SPA_PLUGIN_DIR": FILES.find("LIB/spa-0.2"),
            "LD_LIBRARY_PATH": FILES.library_path(),
            "PULSE_SERVER": f"unix:{self._home}/pulse/native",
            "PULSE_CLIENTCONFIG": self._write("client.conf", "autospawn = no\n"),
        }
        self._own_env |= {
            "WIREPLUMBER_CONFIG_DIR": FILES.find("share/wireplumber"),
            "WIREPLUMBER_DATA_DIR": FILES.find("share/wireplumber"),
            "WIREPLUMBER_MODULE_DIR": FILES.find("LIB/wireplumber-0.*"),
        }

    def configure_alsa(self, text):
        plugin = f'pcm_type.pipewire.lib "{ALSA_PLUGIN}"\n'
        self.env["ALSA_CONFIG_PATH"] = self._write("asound.conf", plugin + text)

    def start(self, rate):
        self._rate = rate
        self._start("pipewire", "-c", self._write("pipewire.conf", configuration(rate)))
        wait_until(lambda: self._succeeds("pw-cli", "info", "0"), "PipeWire")
        assert self._succeeds("pw-metadata", 0, "default.audio.source", '{"name": "microphone"}',
                              "Spa:String:JSON")
        has_profiles = not FILES.find("share/wireplumber/policy.conf")  # from WirePlumber 0.5
        self._start("wireplumber", *(["-p", "policy"] if has_profiles else ["-c", "policy.conf"]))

    def play(self, source, samples):
        """Starts to play a second of sound into a source, at the server's rate, for a while."""
        channels = SOURCES[source]
        path = write_wav(self._home / f"{source}.wav", np.tile(samples, (90, 1)), self._rate)
        self._start("pw-cat", "--playback", "--target=0", f"--channel-map={','.join(channels)}",
                    f"--properties={{ node.name = {source}-player }}", path)
        for channel in channels:
            ports = f"{source}-player:output_{channel}", f"{source}:input_{channel}"
            wait_until(lambda: self._succeeds("pw-link", *ports), "the player's ports")

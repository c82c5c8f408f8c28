"""device: inputs from a real PipeWire and a real JACK server, set up as the manual says."""

import json

import numpy as np
import pytest

from harness import jack, pipewire, signals, wait_until

# A frequency and an amplitude for each channel
MICROPHONE = [(1000, 0.5), (2000, 0.1)]
INTERFACE = [(1500, 0.5), (2500, 0.25), (3500, 0.05), (4500, 0.01)]


@pytest.fixture
def desktop():
    if not pipewire.is_installed():
        pytest.skip("needs PipeWire, its ALSA plugin and WirePlumber")
    with pipewire.PipeWire() as server:
        yield server


@pytest.fixture
def studio():
    if not jack.is_installed():
        pytest.skip("needs JACK 2 and its header")
    with jack.Jack() as server:
        yield server


def hear(daemon, source, rate, tones):
    """Waits until each channel holds its own tone at its level, and nothing else."""
    heard = None

    def is_right():
        nonlocal heard
        heard = daemon.get(f"/v1/spectrum?source={source}&from=-0.1s&peaks=2").json()
        peaks = [[(peak["hz"], peak["db"]) for peak in channel if peak["db"] > -90]
                 for channel in heard.get("peaks", [])]
        heard = peaks or heard
        return peaks == [[pytest.approx((hz, 20 * np.log10(amplitude)), abs=0.02)]
                         for hz, amplitude in tones]

    try:
        wait_until(is_right, f"the tones of {source}", timeout=100)
    finally:
        print(source, "heard", heard)
    status = daemon.source(source)
    assert (status["rate"], status["channels"]) == (rate, len(tones))


def wait_for_loss(daemon):
    """Returns once no source has sound as new as that which `hear` asks for."""
    wait_until(lambda: all(
        daemon.get(f"/v1/spectrum?source={source['name']}&from=-0.1s").status == 416
        and source["state"] == "waiting" for source in daemon.status()["sources"]), "the loss")


def test_pipewire_gives_every_channel_as_it_is_and_again_after_a_crash(spectrad, desktop):
    def start():
        desktop.start(48000)
        for source, tones in {"microphone": MICROPHONE, "interface": INTERFACE}.items():
            desktop.play(source, signals.channels(
                *(signals.sine(hz, 48000, 48000, amplitude) for hz, amplitude in tones)))

    def hear_all():
        hear(daemon, "default", 48000, MICROPHONE)
        hear(daemon, "mono", 96000, MICROPHONE[:1])
        hear(daemon, "interface", 48000, INTERFACE)
        hear(daemon, "as-pulseaudio", 48000, INTERFACE)

    desktop.configure_alsa("""
        pcm.default { type pipewire }
        pcm.desk { type pipewire capture_node "interface" }
        pcm.pulse_desk { type pulse device "interface" }
    """)
    start()
    daemon = spectrad.serve(env=desktop.env, config="""
        [source.default]
        input = device:default
        [source.mono]
        input = device:default
        channels = 1
        rate = 96000
        [source.interface]
        input = device:desk
        channels = 4
        [source.as-pulseaudio]
        input = device:pulse_desk
        channels = 4
    """)
    hear_all()
    desktop.kill()
    wait_for_loss(daemon)
    start()
    hear_all()


def test_jack_gives_its_own_rate_and_again_after_a_crash(spectrad, studio):
    def start(rate):
        studio.start(rate)
        studio.play("synth", INTERFACE)

    daemon = spectrad.serve(env=studio.env, config="""
        [source.main]
        input = device:synth
        channels = 4
    """)
    daemon.wait_for_log("no capture device")
    start(44100)
    hear(daemon, "main", 44100, INTERFACE)
    assert studio.has_client("spectrad")
    inputs = json.loads(spectrad.run("devices", "--json", env=studio.env).stdout)["inputs"]
    assert [(each["name"], each["channels"], each["rate"], each["default"]) for each in inputs] == [
        ("system", 2, 44100, True), ("synth", 4, 44100, False)]

    studio.kill()
    wait_for_loss(daemon)
    start(96000)
    daemon.wait_for_log("JACK runs at 96000 Hz and cannot give 44100 Hz")
    studio.stop()
    start(44100)
    hear(daemon, "main", 44100, INTERFACE)

"""device: inputs, through PortAudio and ALSA from a private PulseAudio."""

import os
import time

import numpy as np
import pytest

from harness import PATIENCE_S, signals, sound_server, wait_until

RATE = 48000
SIZE = 2048
LEFT_BIN, RIGHT_BIN = 64, 128
SETTINGS = {"source.main.input": "device:default", "source.main.rate": RATE}


@pytest.fixture
def room():
    if not sound_server.is_installed():
        pytest.skip("needs pulseaudio, pulseaudio-utils and libasound2-plugins")
    with sound_server.SoundServer() as server:
        yield server


def start_tones(room):
    room.start()
    second = signals.channels(
        signals.sine(LEFT_BIN * RATE / SIZE, RATE, RATE, 0.5),
        signals.sine(RIGHT_BIN * RATE / SIZE, RATE, RATE, 0.1),
    )
    room.play(np.tile(second, (90, 1)))


def hear_tones(client, left=0, right=1):
    """Reads until a frame holds both tones at their levels, and returns every message so far."""
    deadline = time.monotonic() + PATIENCE_S
    messages = []
    while True:
        messages.append(client.expect("frames"))
        frame = messages[-1].values[-1][[left, right]]
        if (frame.argmax(axis=1).tolist() == [LEFT_BIN, RIGHT_BIN]
                and frame.max(axis=1) == pytest.approx([-6.02, -20], abs=0.01)
                and frame[0, RIGHT_BIN] < -100):
            return messages
        assert time.monotonic() < deadline, f"{frame.max(axis=1)} dB at {frame.argmax(axis=1)}"


@pytest.mark.sanitize
def test_two_devices_hear_the_tones_and_keep_the_time(spectrad, room):
    start_tones(room)
    settings = {**SETTINGS, "source.other.input": "device:PPED_micro", "source.other.rate": RATE}
    daemon = spectrad.serve(config="[source.main]\n[source.other]", settings=settings, env=room.env)
    before = time.time()
    frames = hear_tones(daemon.stream())[-1]
    assert before - 1 < frames.time < time.time() + 1
    hear_tones(daemon.stream(source="other"), left=1, right=0)
    source = daemon.source()
    assert (source["input"], source["rate"], source["channels"]) == ("device:default", RATE, 2)
    assert not any(noise in daemon.log for noise in ("ALSA lib", "Jack", "jack", "Expression"))


@pytest.mark.parametrize("fault", ["vanishes", "freezes"])
def test_capture_resumes_after_a_reported_gap(spectrad, room, fault):
    start_tones(room)
    daemon = spectrad.serve(settings=SETTINGS, env=room.env)
    client = daemon.stream()
    messages = hear_tones(client)

    room.kill() if fault == "vanishes" else room.freeze()
    away_from = wait_until(lambda: (s := daemon.source())["state"] == "waiting" and s, "the loss")
    wait_until(lambda: daemon.source()["samples"] > away_from["samples"] + RATE, "the clock")
    back_time, back_at = time.time(), daemon.source()["samples"]
    start_tones(room) if fault == "vanishes" else room.thaw()
    while messages[-1].sample < back_at:
        messages += hear_tones(client)

    states = [text["state"] for text in client.texts if text["type"] == "source"]
    assert states[-2:] == ["waiting", "running"]
    for before, after in zip(messages, messages[1:]):
        assert after.sample == before.end_sample + after.dropped * after.step
    assert sum(each.dropped for each in messages) * client.format["step"] > RATE
    skipped = daemon.metrics()("spectrad_skipped_frames_total", reason="input_gap")
    assert skipped * client.format["step"] > RATE
    first, last = messages[0], messages[-1]
    assert last.time - first.time == pytest.approx((last.sample - first.sample) / RATE, rel=2e-3)
    assert back_time - 1 < last.time < time.time() + 1


@pytest.mark.parametrize("how", ["set", pytest.param("reload", marks=pytest.mark.sanitize)])
def test_a_new_hop_keeps_the_device_open_and_loses_no_sample(spectrad, room, how):
    start_tones(room)
    daemon = spectrad.serve(settings=SETTINGS, env=room.env)
    client = daemon.stream(backlog="1h")
    last = hear_tones(client)[-1]
    if how == "set":
        client.send({"type": "set", "hop": 300})
    else:
        daemon.reload("[source.main]\nhop = 300\nhistory = 2min\nchannels = 2")
    while (first := client.expect("frames")).id == last.id:
        last = first
    assert first.step == 300 and first.sample <= last.end_sample < first.sample + 10 * RATE
    assert daemon.source()["history"]["oldest_sample"] == 0
    hear_tones(client)
    states = [text["state"] for text in client.texts if text["type"] == "source"]
    assert states[states.index("running"):] == ["running"]


def test_sigterm_does_not_wait_for_a_frozen_device(spectrad, room):
    room.start()
    daemon = spectrad.serve(settings=SETTINGS, env=room.env)
    wait_until(lambda: daemon.source()["samples"] > 0, "samples")
    room.freeze()
    daemon.wait_for_log("has frozen")
    daemon.stop(timeout=2)
    # Nor does a start, although PortAudio now hangs before it has a list of devices.
    daemon = spectrad.serve(settings=SETTINGS, env=room.env)
    assert daemon.source()["state"] == "waiting"
    daemon.stop(timeout=2)


def test_a_device_that_comes_late_is_found(spectrad, room):
    daemon = spectrad.serve(settings=SETTINGS, env=room.env)
    daemon.wait_for_log("no capture device")
    client = daemon.connect()
    client.wait_for_state("waiting")
    start_tones(room)
    hear_tones(client)
    assert daemon.source()["input"] == "device:default"


def test_bad_devices_wait_and_say_why(spectrad, room):
    room.start()
    daemon = spectrad.serve(env=room.env, config="""
        [source.unknown]
        input = device:theremin
        [source.wide]
        input = device:default
        channels = 999
    """)
    daemon.wait_for_log(r'unknown.*"theremin".*"Swapped_Microphone"')
    daemon.wait_for_log(r"wide.*999 channels.*offers up to \d+")
    assert [source["state"] for source in daemon.status()["sources"]] == ["waiting"] * 2


def test_the_demo_stands_in_only_where_there_is_no_device(spectrad, room):
    daemon = spectrad.serve(env=room.env)
    daemon.wait_for_log("no capture device.*demo")
    assert daemon.source()["input"] == "demo"
    daemon.stop()

    room.start()
    daemon = spectrad.serve(env=room.env)
    wait_until(lambda: daemon.source()["samples"] > 0, "samples")
    assert daemon.source()["input"] == "device:default"
    assert "Swapped_Microphone" in spectrad.run("devices", env=room.env).stdout


def test_an_alsa_configuration_with_no_default_does_not_end_the_daemon(spectrad):
    daemon = spectrad.serve(settings=SETTINGS, env={"ALSA_CONFIG_PATH": os.devnull})
    daemon.wait_for_log("no pcm.default")
    assert daemon.source()["state"] == "waiting"

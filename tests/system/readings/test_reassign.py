"""reassign=true in streams, in the past and offline, on sounds whose answers have a closed form."""

import os
import re
import shutil
import subprocess
from urllib.parse import urlencode

import numpy as np
import pytest
from PIL import Image

from harness import BINARY, PATIENCE_S, REPOSITORY, reference, signals, wait_until

RATE, SIZE = 48000, 2048
OCTAVES = {"reassign": "true", "scale": "octave:24", "window_size": SIZE}


def band_hz(band):
    """The centre of one of 24 bands an octave, counted from 1 kHz."""
    return 1000 * 10 ** (0.3 * (band + 0.5) / 24)


def hear(spectrad, samples, *analyses, **arguments):
    """A daemon that has heard the samples, and each analysis's format and frames."""
    daemon = spectrad.serve_pipe(RATE, channels=np.size(samples[0]), **arguments)
    clients = [daemon.stream(**options) for options in analyses]
    daemon.stdin.write(samples)
    daemon.stdin.close()
    return daemon, [(client.format, client.read_to_end().values) for client in clients]


@pytest.mark.not_on("vkfft")
def test_a_low_tone_is_a_line_live_and_in_the_past(spectrad, backend):
    hz = band_hz(-78)  # 4.6 bins
    samples = np.column_stack([signals.sine(hz, RATE, 4 * SIZE, 0.1), np.zeros(4 * SIZE, "f4")])
    daemon, [(form, live), (plain, _)] = hear(
        spectrad, samples, OCTAVES, {"scale": "octave:24", "window_size": SIZE}, settings=backend)
    assert (form["reassign"], plain["reassign"], form["window_size"]) == (True, False, SIZE)
    assert form["resolved_from"] == form["frequencies"][0] < plain["resolved_from"]

    wait_until(lambda: daemon.source()["state"] == "ended", "the end of the sound")
    spectrum = daemon.get(f"/v1/spectrum?distortion=true&{urlencode(OCTAVES)}").json()
    rows = daemon.get(f"/v1/spectrum?format=csv&{urlencode(OCTAVES)}").text.splitlines()[1:]
    table = np.array([row.split(",")[1:] for row in rows], float).T
    band = np.argmin(np.abs(np.array(form["frequencies"]) - hz))
    for values in (live, np.array([spectrum["values"], table], float)):
        assert np.abs(values[:, 0, band] + 20).max() < 0.01
        assert np.delete(values[:, 0], band, 1).max() < -70
        assert np.all(values[:, 1] == -200)
    assert spectrum["peaks"][0][0] == pytest.approx({"hz": hz, "db": -20}, abs=0.05)
    assert spectrum["distortion"] == daemon.get("/v1/spectrum?distortion=true").json()["distortion"]


def test_the_window_grows_for_octave_bands_as_it_does_without(spectrad):
    """In the default window, a tone at 20 Hz meets its own mirror image and reads 0.6 dB low."""
    options = {"reassign": "true", "scale": "octave:3", "fmin": 20}
    daemon = spectrad.serve_pipe(RATE)
    assert daemon.stream(**options).format["window_size"] == 65536
    daemon.feed(signals.sine(20, RATE, 2 * RATE, 0.1))
    spectrum = daemon.get(f"/v1/spectrum?{urlencode(options)}").json()
    assert spectrum["window_size"] == 65536
    assert spectrum["values"][0][0] == pytest.approx(-20, abs=0.01)


def test_each_scale_puts_a_tone_in_its_band_and_keeps_the_total_of_noise(spectrad):
    hz = 251.3
    samples = np.column_stack([signals.sine(hz, RATE, 4 * SIZE, 1), signals.noise(4 * SIZE)[:, 0]])
    scales = [
        ({"fmin": 100}, round(hz * SIZE / RATE) - 5),
        ({"scale": "linear", "bands": 16384}, int(hz / 24000 * 16384)),
        ({"scale": "log", "fmin": 20}, int(512 * np.log(hz / 20) / np.log(1200))),
        ({"scale": "mel", "bands": 3000}, int(3000 * np.log1p(hz / 700) / np.log1p(24000 / 700))),
    ]
    _, [(_, plain), *streams] = hear(spectrad, samples, {"unit": "amplitude"}, *(
        {"reassign": "true", "unit": "amplitude", **options} for options, _ in scales))
    for (_, band), (_, values) in zip(scales, streams):
        assert values[:, 0, band] == pytest.approx(1, 1e-3)
        assert np.sum(values[:, 1] ** 2) == pytest.approx(np.sum(plain[:, 1] ** 2) / 1.5, 0.01)


def test_gains_are_those_of_the_frequency_where_the_power_lands(spectrad):
    (spectrad.directory / "microphone.txt").write_text("50 -12\n200 12\n")
    options = {"reassign": "true", "scale": "octave:1", "weighting": "a", "offset": 3, "fps": 20,
               "average": "50ms", "window_size": SIZE}
    _, [(form, values), (_, coded)] = hear(
        spectrad, signals.sine(100, RATE, 4 * SIZE, 0.1), options, {**options, "encoding": "u8"},
        config="[analysis]\ncorrection = microphone.txt\ncalibration = 94\n")
    band = form["nominal"].index(125)
    assert values[:, 0, band] == pytest.approx(-20 + 94 + 3 - 19.145, abs=0.02)  # A at 100 Hz
    assert np.abs(coded - reference.to_u8(values, form["floor"], form["ceiling"])).max() <= 1


def test_set_switches_it_and_a_configured_one_gives_way_to_another_unit(spectrad):
    daemon = spectrad.serve_pipe(RATE, settings={"analysis.reassign": "true"})
    client = daemon.stream()
    assert client.format["reassign"] is True
    assert client.set(reassign=False)["reassign"] is False
    assert client.set(reassign=True)["reassign"] is True
    for options in ({"unit": "psd"}, {"scale": "mel:htk"}):
        assert daemon.stream(**options).format["reassign"] is False


def test_what_it_does_not_suit_is_refused(spectrad):
    daemon = spectrad.serve_pipe(RATE, settings={"limits.work": 2})
    for options, words in [
        ({"unit": "psd"}, "needs unit=dbfs or amplitude"),
        ({"unit": "complex"}, "needs unit=dbfs or amplitude"),
        ({"scale": "mel:slaney"}, "use scale=mel"),
        ({"window_size": 16, "fft_size": 8192}, "at most 256 times"),
        ({}, "limits.work"),
    ]:
        with daemon.connect(urlencode({"reassign": "true", **options})) as client:
            assert words in client.expect("error")["error"]


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_see_a_bass_line(spectrad):
    page = (REPOSITORY / "docs" / "analyses.md").read_text(encoding="utf-8")
    section = re.search(r"^## See a bass line\n(.*?)(?=^## |\Z)", page, re.S | re.M)[1]
    draw, measure, shown = re.findall(r"^```\w+\n(.*?)^```", section, re.S | re.M)
    notes = np.repeat([110, 123.47, 138.59], RATE // 2)
    signals.write_wav(spectrad.directory / "bass.wav",
                      0.1 * np.sin(2 * np.pi * np.cumsum(notes) / RATE), RATE)

    def run(script):
        environment = spectrad.environment({"PATH": f"{BINARY.parent}:{os.environ['PATH']}"})
        return subprocess.check_output(["bash", "-e", "-c", script], cwd=spectrad.directory,
                                       env=environment, timeout=PATIENCE_S, text=True)

    assert run(measure) == shown
    run(draw.strip() + " axes=false colormap=gray floor=-60")
    pixels = np.asarray(Image.open(spectrad.directory / "bass.png").convert("L"))[::-1]
    for note, column in zip(np.unique(notes), pixels.shape[1] * np.array([1, 3, 5]) // 6):
        lit_hz = 40 * 25 ** ((np.flatnonzero(pixels[:, column]) + 0.5) / len(pixels))
        assert list(lit_hz) and lit_hz == pytest.approx(note, 0.01)

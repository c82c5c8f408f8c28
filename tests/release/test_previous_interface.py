"""The previous program and the upgraded one get the same sound and the same requests. The second
must answer all that the first does: each route, option, header, JSON member, topic and metric.
"""

import io
import json
import re

import numpy as np
import pytest
import scipy.io.wavfile

import previous
from harness import publishing, signals, wait_until
from harness.jobs import assert_close, decode, npy

pytestmark = pytest.mark.timeout(3600)

RATE = 8000
SOUND = signals.noise(3 * RATE, channels=2, deviation=0.01) + signals.channels(
    *(signals.sine(hz, RATE, 3 * RATE, 0.4) for hz in (440, 1500)))

ANALYSES = [
    *(f"window={name}" for name in ("hann", "hamming", "blackman", "blackmanharris", "nuttall",
                                    "flattop", "rect", "kaiser:9", "tukey:0.5")),
    *(f"unit={name}" for name in ("dbfs", "psd", "amplitude")),
    *(f"select={which}" for which in ("all", "mix", "side", "2,1", "1-2")),
    *(f"scale={name}&bands=40" for name in ("bins", "linear", "log", "mel")),
    "scale=octave:3&fmin=100&fmax=3k", "window_size=50ms&hop=10ms&fft_size=512",
    "hop=50%25&weighting=a", "weighting=c&offset=10&floor=-90&ceiling=20", "average=1s&backlog=9s",
    "fps=2&merge=mean", "fps=2&merge=max", "source=main",
]
STREAMS = [*ANALYSES, "unit=complex", "encoding=u8", "encoding=json"]
OF_SOUND = [
    *(f"/v1/spectrum?from=0&{query}" for query in ANALYSES),
    "/v1/spectrum?from=-2s&to=now&peaks=1", "/v1/spectrum?format=csv", "/v1/spectrogram",
    "/v1/spectrogram?format=csv&from=1s&to=20000", "/v1/spectrogram?format=npy&width=5",
    "/v1/spectrogram?format=npy&unit=complex", "/v1/spectrogram?width=500&height=400",
    *(f"/v1/spectrogram?axes=false&colormap={name}" for name in ("inferno", "viridis", "gray")),
]
OF_PICTURES = [
    "fft?view=phase&gray=true&shift=false", "fft?half=true&format=npy&norm=ortho", "dct?block=4",
    "idct?width=9&height=7&format=npy", "resample?scale=2&linear=true&depth=16",
    "resample?height=9&format=jpeg&quality=100",
    *(f"resample?width=11&filter={name}"
      for name in ("lanczos", "bicubic", "bilinear", "box", "mitchell", "nearest")),
    *(f"convolve?kernel=box:3&mode={name}" for name in ("full", "same", "valid")),
    *(f"convolve?kernel=gaussian:1&edge={name}" for name in ("reflect", "zero", "wrap")),
    "filter?lowpass=0.3&highpass=0.01&order=3",
]
OF_ARRAYS = ["fft?ndim=2&norm=forward", "ifft?norm=ortho", "rfft?ndim=3", "irfft?n=5"]
REFUSED = ["/v1/status?pretty", "/v1/nothing", "/v1/spectrum?source=attic", "/v1/audio?from=1h",
           "/v1/stream", "/v1/image/fft"]

CLOCKS = ("time", "oldest_time", "now")


def fed(sandbox, **others):
    daemon = sandbox.serve_pipe(RATE, channels=2, **others)
    daemon.stdin.write(SOUND)
    daemon.stdin.close()
    wait_until(lambda: daemon.source()["state"] == "ended", "the end of the sound")
    return daemon


def assert_same_values(old, new, where):
    """Bytes may round either way, and the weakest bins hold the error of the strongest."""
    assert (new.shape, new.dtype) == (old.shape, old.dtype), where
    step = 1 if old.dtype.kind == "u" else 1e-3 * np.abs(old).max()
    assert np.abs(new.astype(complex) - old).max() <= step, where


def assert_same_answer(old, new, path):
    assert new.status == old.status, path
    names = ["Content-Type", "Allow", "Spectrad-Sample", "Spectrad-Step"]
    assert [new.headers[name] for name in names if name in old.headers] == [
        old.headers[name] for name in names if name in old.headers], path
    assert "Spectrad-Time" in new.headers or "Spectrad-Time" not in old.headers
    kind = old.headers.get_content_type()
    if kind == "application/json":
        previous.assert_keeps(old.json(), new.json(), ("error", *CLOCKS), path)
    elif kind == "text/csv":
        assert new.text.splitlines()[0] == old.text.splitlines()[0], path
        assert_same_values(*(np.loadtxt(io.StringIO(each.text), delimiter=",", skiprows=1)
                             for each in (old, new)), path)
    elif kind == "audio/wav":
        (old_rate, old_sound), (new_rate, new_sound) = (
            scipy.io.wavfile.read(io.BytesIO(each.body)) for each in (old, new))
        assert new_rate == old_rate
        assert_close(new_sound, old_sound, 0)
    elif "colormap" in path:  # One step of a colour map is several of a colour.
        assert np.mean(decode(new.body) != decode(old.body)) < 0.01, path
    elif "spectrogram" in path and kind == "image/png":  # A figure shows the time of day.
        assert decode(new.body).shape == decode(old.body).shape, path
    else:
        assert_same_values(decode(old.body), decode(new.body), path)


def test_routes(releases, tmp_path):
    daemons = [fed(sandbox) for sandbox in releases]
    sound = signals.write_wav(tmp_path / "sound.wav", SOUND, RATE).read_bytes()
    picture = (previous.TREE / "docs/images/small.png").read_bytes()
    array = npy(signals.noise(60).reshape(3, 4, 5))
    spectrum = npy(np.fft.rfft2(signals.noise(5, channels=7)))
    requests = [
        *(("GET", path, None) for path in [*OF_SOUND, "/v1/audio?from=1s", "/healthz", *REFUSED]),
        *(("POST", path, sound) for path in OF_SOUND if "source=" not in path),
        *(("POST", f"/v1/image/{each}", picture) for each in OF_PICTURES),
        ("POST", "/v1/image/ifft?half=true&width=7", spectrum),
        *(("POST", f"/v1/array/{each}", array) for each in OF_ARRAYS),
    ]
    for method, path, body in requests:
        old, new = (daemon.request(method, path, body=body) for daemon in daemons)
        assert (old.status == 200) == (path not in REFUSED), (path, old.body[:200])
        assert_same_answer(old, new, path)
    for method in ("HEAD", "OPTIONS"):
        for path in ("/", "/metrics", "/v1/status", "/v1/spectrum", "/v1/audio"):
            old, new = (daemon.request(method, path).status for daemon in daemons)
            assert new == old < 300, (method, path)

    asked = " ".join([path for _, path, _ in requests] + STREAMS)
    for name, start in [("protocol", "### Spectrogram"), ("images", "## Files"),
                        ("configuration", "## Analysis options")]:
        tables = re.findall(r"(?ms)^\| [Oo]ption \|.*?\n\n",
                            previous.page(f"docs/{name}.md").split(f"\n{start}\n")[1])
        options = re.findall(r"(?m)^\| `(\w+)`", "".join(tables))
        assert options and [each for each in options if f"{each}=" not in asked] == []


def test_streams(releases):
    heard = []
    for sandbox in releases:
        daemon = sandbox.serve_pipe(RATE, channels=2, settings={"analysis.backlog": "1h"})
        clients = [daemon.connect(query) for query in STREAMS]
        for client in clients:
            client.expect("format")
        daemon.stdin.write(SOUND)
        daemon.stdin.close()
        heard.append([(client.read_to_end(), client) for client in clients])
    for query, (old, old_client), (new, new_client) in zip(STREAMS, *heard):
        assert (new.id, new.sample, new.dropped) == (old.id, old.sample, old.dropped), query
        assert_same_values(old.values, new.values, query)
        previous.assert_keeps(old_client.format, new_client.format, where=query)
        previous.assert_keeps(old_client.texts[-1], new_client.texts[-1], where=query)

    shown = [each for each in map(json.loads, previous.blocks("json")) if each.get("type") == "set"]
    assert shown
    for message in [*shown, {"source": "attic"}]:
        previous.assert_keeps(*(pairs[0][1].set(**message) for pairs in heard))


def test_topics_the_status_and_metrics(broker, releases):
    reader = broker.start().read("spectrad/#")
    said = []
    for number, sandbox in enumerate(releases, 1):
        before = len(reader.messages())
        daemon = sandbox.serve_pipe(RATE, channels=2, settings={
            **publishing.section(broker, encoding="json", scale="log", bands=8),
            "analysis.backlog": "1h"})
        publishing.wait_until_connected(daemon)
        reader.wait_for("format", number)
        daemon.stdin.write(SOUND)
        daemon.stdin.close()
        reader.wait_for_state("ended")
        reader.wait_for("summary", 3 * number)
        first = {each.subtopic: each.payload for each in reversed(reader.messages()[before:])}
        topics = {name: json.loads(first[name]) for name in ("format", "summary", "frames")}
        topics["frames"].update(frames=1, values=topics["frames"]["values"][0])
        said.append((topics, daemon.status(), daemon.metrics()))
        daemon.stop()
        reader.wait_for_state("offline")
    (old_topics, old_status, old_metrics), (new_topics, new_status, new_metrics) = said
    previous.assert_keeps(old_topics, new_topics, CLOCKS)
    previous.assert_keeps(old_status, new_status, ("version", "submissions", *CLOCKS))

    documented = re.findall(r"(?m)^\| `((?:spectrad|process)_\w+)[^|]*\| (\w+) \|",
                            previous.page("docs/monitoring.md"))
    assert len(documented) > 30
    assert set(documented) - set(re.findall(r"(?m)^# TYPE (\w+) (\w+)$", new_metrics.text)) == set()
    old_series, new_series = (
        {(each.name, *sorted(each.labels.items())) for each in metrics.samples}
        for metrics in (old_metrics, new_metrics))
    assert old_series - new_series == {("spectrad_build_info", ("version", previous.VERSION))}


def test_commands_and_flags(releases):
    old, new = (sandbox.run("--help").stdout for sandbox in releases)
    names = r"(?<![\w-])--?[a-z]+\b|spectrad \[?[a-z]+"
    assert {"--set", "spectrad analyze"} < set(re.findall(names, old))
    assert set(re.findall(names, old)) - set(re.findall(names, new)) == set()


def test_the_json_of_devices(releases):
    listed = []
    for sandbox in releases:
        (sandbox.directory / "no-sound-card.conf").write_text("pcm.default { type null }\n")
        listed.append(json.loads(sandbox.run("devices", "--json").stdout))
    assert listed[0]["inputs"] and listed[0]["compute"]
    previous.assert_is_listed_break("The default rate")
    previous.assert_keeps(*listed, varying=["rate"])


def test_the_json_of_bench(releases):
    old, new = (json.loads(sandbox.run("bench", "--json", settings={"compute.backend": "cpu"},
                                       timeout=1800).stdout) for sandbox in releases)
    for name, key in [("stft", "window_size"), ("pictures", "operation")]:
        new[name] = [next(row for row in new[name] if row[key] == each[key]) for each in old[name]]
    previous.assert_keeps(old, new, ("seconds", "frames_per_second", "frames", "shape"))

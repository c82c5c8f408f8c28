"""pipe:, file: and demo inputs."""

import os
import shutil
import subprocess
import time

import numpy as np
import pytest
import scipy.io.wavfile

from harness import BINARY, reference, signals, sound_files, wait_until

RATE = 8000
OPTIONS = {"window_size": 256, "hop": 128}


def sources(**sections):
    """A configuration with OPTIONS and a section for each dict; a path stands for a file."""
    sections = {
        f"source.{name}": keys if isinstance(keys, dict) else {"input": f"file:{keys}"}
        for name, keys in sections.items()
    }
    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())
        for name, keys in {"analysis": OPTIONS, **sections}.items()
    )


def pipe(path, rate=RATE, channels=1, sample_format="f32"):
    return {
        "input": f"pipe:{path}", "rate": rate, "channels": channels, "sample_format": sample_format,
    }


def assert_loops(daemon, name, samples, rate, count=4, **options):
    """The stream is that of the samples repeated without a seam."""
    options = {**OPTIONS, **options}
    with daemon.stream(source=name, **options) as client:
        assert client.format["rate"] == rate, name
        frames = client.read_frames(count)
    length = (len(frames) - 1) * frames.step + options["window_size"]
    played = samples[(frames.sample + np.arange(length)) % len(samples)]
    try:
        reference.analyse(played, rate, **options).assert_equals(frames.values)
    except AssertionError as error:
        raise AssertionError(f"{name}: {error}") from None


def wait_for_source(daemon, name=None, **members):
    wait_until(lambda: members.items() <= daemon.source(name).items(), f"a source with {members}")


# ---- pipe: ----

@pytest.mark.sanitize
def test_every_sample_format_arrives_however_the_writes_are_cut(spectrad):
    fifos = {name: spectrad.fifo(name) for name in signals.BITS}
    daemon = spectrad.serve(config=sources(
        **{name: pipe(fifo.path, RATE, 3, name) for name, fifo in fifos.items()}
    ))
    samples = signals.noise(1024, channels=3, deviation=0.5)
    for name, fifo in fifos.items():
        client = daemon.stream(source=name)
        data = signals.to_bytes(samples, name)
        sample_bytes = len(data) // len(samples)
        for start in range(0, len(data), 1001):
            fifo.write(data[start:start + 1001])
            wait_for_source(daemon, name, samples=min(start + 1001, len(data)) // sample_bytes)
        expected = reference.analyse(signals.quantize(samples, name), RATE, **OPTIONS)
        expected.assert_equals(client.read_frames(len(expected)))


@pytest.mark.sanitize
def test_clipped_samples_are_counted_for_each_channel(spectrad):
    fifos = {name: spectrad.fifo(name) for name in signals.BITS}
    daemon = spectrad.serve(config=sources(
        **{name: pipe(fifo.path, RATE, 3, name) for name, fifo in fifos.items()}
    ))
    samples = signals.noise(2000, channels=3)
    samples[100] = [0.9988, -0.9988, 0]  # 0.0104 dB below full scale
    samples[[1100, 1400, 1999], 0] = [0.9989, -0.9989, 1]
    samples[1700, 2] = -1
    for name, fifo in fifos.items():
        fifo.write(signals.to_bytes(samples[:1000], name))
        wait_for_source(daemon, name, samples=1000)
        assert "clipped" not in daemon.source(name)
        fifo.write(signals.to_bytes(samples[1000:], name))
        wait_for_source(daemon, name, samples=2000)
        assert daemon.source(name)["clipped"] == [3, 0, 1], name


@pytest.mark.sanitize
def test_a_fifo_is_awaited_reopened_and_followed_when_replaced(spectrad):
    daemon = spectrad.serve(config=sources(main=pipe(spectrad.directory / "fifo", channels=2)))
    daemon.wait_for_log("no FIFO.*mkfifo")
    client = daemon.stream()
    samples = signals.noise(3000, channels=2)
    fifo = spectrad.fifo()
    for writer in range(3):
        if writer == 2:
            os.mkfifo(spectrad.directory / "new")
            os.replace(spectrad.directory / "new", fifo.path)
        assert daemon.source()["state"] == "waiting"
        # Each writer leaves in the middle of a sample, which must not shift the next one's.
        fifo.write(signals.to_bytes(samples[1000 * writer:1000 * (writer + 1)]) + b"\x7f" * 5)
        wait_for_source(daemon, state="running", samples=1000 * (writer + 1))
        fifo.close()
        wait_for_source(daemon, state="waiting")
    expected = reference.analyse(samples, RATE, **OPTIONS)
    expected.assert_equals(client.read_frames(len(expected)))
    assert "5 of a sample's 8 bytes" in daemon.log


def test_a_fast_writer_loses_nothing_and_time_runs_at_the_nominal_rate(spectrad):
    daemon = spectrad.serve_pipe(RATE, sample_format="s16")
    options = {"window_size": 256, "hop": 4001}
    client = daemon.stream(backlog="60s", **options)
    assert daemon.source()["state"] == "waiting"
    samples = signals.quantize(signals.noise(7_000_000), "s16")  # More than twice the ring.
    before = time.time()
    daemon.stdin.write(samples)
    daemon.stdin.close()
    first = client.read_frames(1)
    assert first.sample == 0 and before <= first.time <= time.time()
    rest = client.read_to_end()
    assert rest.time - first.time == pytest.approx(rest.sample / RATE, abs=1e-5)
    expected = reference.analyse(samples, RATE, **options)
    expected.assert_equals(np.concatenate([first.values, rest.values]))
    assert daemon.source()["samples"] == len(samples)


def test_pipes_at_the_limits_of_rate_and_channels(spectrad):
    shapes = {"slow": (1, 1), "fast": (100_000_000, 2), "wide": (48000, 16384)}
    fifos = {name: spectrad.fifo(name, "s16") for name in shapes}
    daemon = spectrad.serve(config=sources(
        **{name: pipe(fifos[name].path, *shape, "s16") for name, shape in shapes.items()}
    ))
    for name, (rate, channels) in shapes.items():
        options = {**OPTIONS, "select": channels, "unit": "psd"}
        client = daemon.stream(source=name, **options)
        samples = signals.quantize(signals.noise(384, channels), "s16")
        fifos[name].write(samples)
        reference.analyse(samples, rate, **options).assert_equals(client.read_frames(2))


def test_standard_input_may_be_a_regular_file(spectrad):
    raw, config = spectrad.directory / "raw", spectrad.directory / "stdin.conf"
    raw.write_bytes(bytes(40_000_002))
    config.write_text(sources(main=pipe("-")) + "[server]\nlisten = 127.0.0.1:0\n")
    log = spectrad.directory / "log"
    with open(raw, "rb") as stdin, open(log, "wb") as stderr:
        process = subprocess.Popen(
            [BINARY, "-c", config], stdin=stdin, stderr=stderr, env=spectrad.environment(),
        )
        try:
            for words in ("has ended", "listening on"):
                wait_until(lambda: words in log.read_text() or process.poll() is not None, words)
            assert process.poll() is None, log.read_text()
            assert os.lseek(stdin.fileno(), 0, os.SEEK_CUR) == raw.stat().st_size
        finally:
            process.terminate()
        assert process.wait(20) == 0


def test_standard_input_that_is_closed_is_refused(spectrad):
    config = spectrad.directory / "stdin.conf"
    config.write_text(sources(main=pipe("-")) + "[server]\nlisten = 127.0.0.1:0\n")
    result = subprocess.run(["sh", "-c", 'exec "$@" <&-', "sh", BINARY, "-c", config], timeout=60,
                            env=spectrad.environment(), capture_output=True, text=True)
    assert result.returncode == 2 and "standard input, which is closed" in result.stderr


# ---- file: ----

LOSSLESS = [(container, "s16") for container in sound_files.CONTAINERS
            if container not in ("ogg", "mp3")]
LOSSLESS += [("wav", encoding) for encoding in ("s24", "s32", "f32", "f64")] + [("flac", "s24")]
LOSSY = [("ogg", "vorbis"), ("ogg", "opus"), ("mp3", "layer3"), ("wav", "alaw"), ("wav", "adpcm")]


def write_each(directory, kinds, samples, rate):
    return {
        "_".join(kind): sound_files.write(directory / ".".join(kind[::-1]), samples, rate, *kind)
        for kind in kinds
    }


def test_lossless_files_of_every_kind_play_exactly(spectrad):
    samples = signals.quantize(signals.noise(1000), "s16")
    files = write_each(spectrad.directory, LOSSLESS, samples, RATE)
    daemon = spectrad.serve(config=sources(**files))
    for name in files:
        assert_loops(daemon, name, samples, RATE)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_lossy_files_play_as_they_decode(spectrad):
    files = write_each(spectrad.directory, LOSSY, signals.sine(1500, 48000, 9600, 0.5), 48000)
    daemon = spectrad.serve(config=sources(**files))
    for name, path in files.items():
        decoded = sound_files.read(path)[0]
        # FFmpeg trims a Vorbis file of one page otherwise than libsndfile does, and its Opus
        # decoder may differ from libopus.
        if name.startswith("ogg_"):
            command = ["ffmpeg", "-v", "error", "-i", path, "-f", "f32le", "-"]
            decoded = np.frombuffer(subprocess.check_output(command), "<f4").reshape(-1, 1)
        assert reference.analyse(decoded, 48000, **OPTIONS).values[30].argmax() == 8
        assert_loops(daemon, name, decoded, 48000, count=100)


def read_with_scipy(path):
    rate, data = scipy.io.wavfile.read(path)
    if data.dtype.kind == "f":
        return rate, data.astype(np.float32)
    half = 2.0 ** (8 * data.dtype.itemsize - 1)
    return rate, (data / half - (data.dtype.kind == "u")).astype(np.float32)


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
def test_unusual_wav_files_play_exactly_or_are_refused(spectrad, corpus):
    paths = sorted((corpus / "wav").glob("*.wav"))
    too_deep = [path for path in paths if path.stem[-5:] in ("36bit", "45bit", "53bit")]
    for path in too_deep:
        result = spectrad.run(path, settings={"server.listen": "127.0.0.1:0"})
        assert result.returncode and path.name in result.stderr and "32 bits" in result.stderr

    files = {f"f{index}": path for index, path in enumerate(paths) if path not in too_deep}
    daemon = spectrad.serve(config=sources(**files))
    for name, path in files.items():
        if "ulaw" in path.name:  # SciPy does not read it.
            assert_loops(daemon, name, sound_files.read(path)[0], 8000)
        else:  # Nor does every SciPy read RF64, but each has a twin.
            rate, samples = read_with_scipy(path.with_name(path.name.replace("-rf64", "")))
            assert_loops(daemon, name, samples, rate)


@pytest.mark.sanitize
def test_files_keep_their_own_pace_and_loop_or_end(spectrad):
    shapes = {  # rate, length, channels
        "slow": (1, 5, 1), "fast": (100_000_000, 3, 1), "single": (RATE, 1, 1),
        "wide": (RATE, 300, 1024), "once": (RATE, 2000, 2), "empty": (RATE, 0, 1),
    }
    samples, files = {}, {}
    for name, (rate, length, channels) in shapes.items():
        samples[name] = signals.quantize(signals.noise(length, channels), "s16")
        files[name] = signals.write_wav(spectrad.directory / name, samples[name], rate, "s16")
    files["once"] = {"input": f"file:{files['once']}", "loop": "false"}
    before = time.monotonic()
    daemon = spectrad.serve(config=sources(**files))

    for name in ("single", "wide"):
        assert_loops(daemon, name, samples[name], shapes[name][0], select=shapes[name][2])
    wait_for_source(daemon, "once", state="ended", samples=2000)
    wait_for_source(daemon, "empty", state="ended", samples=0)
    assert "holds no samples" in daemon.log
    for name in ("slow", "fast"):
        rate = shapes[name][0]
        wait_until(lambda: daemon.source(name)["samples"] >= 2 * rate, "two seconds of sound")
        assert daemon.source(name)["samples"] <= (time.monotonic() - before) * rate


def test_a_missing_file_is_awaited_and_a_cut_one_plays_what_it_has(spectrad):
    path = spectrad.directory / "late.wav"
    daemon = spectrad.serve(config=sources(main=path))
    daemon.wait_for_log("late.wav: No such file")
    assert daemon.source()["state"] == "waiting"
    samples = signals.noise(1000)
    draft = signals.write_wav(spectrad.directory / "draft", samples, RATE)
    os.truncate(draft, draft.stat().st_size - 4 * 300)
    shutil.move(draft, path)
    assert_loops(daemon, "main", samples[:700], RATE)


@pytest.mark.parametrize("keys, words", [
    ({"input": "file:song.m4a"}, ["song.m4a", "lacks its index"]),
    ({"input": "file:nothing"}, ["nothing", "empty"]),
    ({"input": "file:header.wav"}, ["header.wav", "damaged"]),
    ({"input": "file:."}, ["folder"]),
    ({"input": "file:fifo"}, ["pipe:"]),
    ({"input": "file:good.wav", "channels": 2}, ["channels", "select"]),
    ({"input": "file:good.wav", "select": 2}, ["select"]),
    ({"input": "file:gigahertz.wav"}, ["100 MHz"]),
    (pipe("good.wav"), ["not a FIFO", "mkfifo"]),
    ({"input": "pipe:fifo"}, ["rate", "channels"]),
    ({**pipe("fifo", channels=16384), "window_size": 1048576}, ["window_size", "channels"]),
])
def test_what_waiting_cannot_mend_is_refused_at_the_start(spectrad, keys, words):
    folder = spectrad.directory
    good = signals.write_wav(folder / "good.wav", signals.noise(100), RATE)
    signals.write_wav(folder / "gigahertz.wav", signals.noise(100), 10**9, "s16")
    (folder / "header.wav").write_bytes(good.read_bytes()[:30])
    (folder / "song.m4a").write_bytes(b"\0\0\0\x18ftypM4A " + bytes(200))
    (folder / "nothing").touch()
    spectrad.fifo()
    result = spectrad.run(config=sources(main=keys), settings={"server.listen": "127.0.0.1:0"})
    assert result.returncode in (1, 2)
    assert all(word in result.stderr for word in words), result.stderr


# ---- demo ----

def test_the_demo_is_stereo_sound_over_a_quiet_floor(spectrad):
    daemon = spectrad.serve("demo")
    client = daemon.stream()
    assert (client.format["rate"], client.format["channels"]) == (48000, 2)
    values = client.read_frames(50).values
    assert -20 < values.max() < 0
    assert -115 < np.median(values) < -95
    assert np.abs(values[:, 0] - values[:, 1]).max() > 40  # The sweeps go opposite ways.

"""The archive's sound files: their names, formats and ends, and the sound of events."""

import datetime
import shutil
import time

import numpy as np
import pytest

from harness import signals, wait_until
from harness.feeder import play_live
from harness.mock_cards import MockCards
from harness.recordings import decode, random_s16, stated_samples, tags

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")

RATE = 1000
DAY_S = 86400


def record(daemon, data):
    """Gives a daemon all of its input, and stops it as soon as it has read that."""
    daemon.stdin.write(data)
    daemon.stdin.close()
    wait_until(lambda: daemon.source()["state"] == "ended", "the input's end")
    daemon.stop()


def time_in_name(path):
    moment = datetime.datetime.strptime(path.stem, "%Y%m%dT%H%M%S.%f%z")
    assert path.parent.name == moment.date().isoformat()
    return moment.timestamp()


def test_each_format_is_kept_exactly(spectrad, archive):
    cases = {  # sample format, rate, channels: the kind of file
        ("s16", 8000, 1): ".flac", ("s24", 96000, 8): ".flac", ("s16", 11111, 2): ".flac",
        ("s24", 8000, 9): ".wav", ("s24", 700000, 1): ".wav", ("s16", 70001, 1): ".wav",
        ("s16", 7999.5, 1): ".wav", ("s16", 20, 1): ".wav",
        ("s32", 8000, 2): ".wav", ("f32", 8000, 2): ".wav",
    }
    config, feeders, inputs = f"[archive]\nfolder = {archive.folder}\n", [], []
    for index, (sample_format, rate, channels) in enumerate(cases):
        feeders.append(spectrad.fifo(f"fifo{index}"))
        config += (f"[source.s{index}]\ninput = pipe:{feeders[-1].path}\nrate = {rate}\n"
                   f"channels = {channels}\nsample_format = {sample_format}\nkeep_sound = 1d\n")
        inputs.append(signals.to_bytes(signals.noise(5001, channels, 0.5, index), sample_format))
    daemon = spectrad.serve(config=config)
    for feeder, data in zip(feeders, inputs):
        feeder.write(data)
    wait_until(lambda: all(each["samples"] == 5001 for each in daemon.status()["sources"]))
    daemon.stop()

    files = [archive.sound_files(f"s{index}") for index in range(len(cases))]
    assert [[path.suffix for path in each] for each in files] == [[kind] for kind in cases.values()]
    assert [tags(path)["RATE"] for path, in files] == [rate for _, rate, _ in cases]
    assert all(stated_samples(path) == 5001 and tags(path)["closed"] for path, in files)
    for sample_format in signals.BITS:
        chosen = [index for index, case in enumerate(cases) if case[0] == sample_format]
        assert decode([files[i][0] for i in chosen], sample_format) == [inputs[i] for i in chosen]


def test_more_channels_than_other_programs_take_are_read_back(archive):
    data, options = random_s16(100, 1100), {"rate": 999.5, "channels": 1100, "sample_format": "s16"}
    record(archive.serve("keep_sound = 1d\nmeter = false", **options), data)
    daemon = archive.serve("keep_sound = 1d\nmeter = false", **options)
    wait_until(lambda: time.time() > tags(archive.sound_files()[0])["END"], "the sound's end")
    answer = daemon.get("/v1/audio?from=-1h&select=1100")
    assert answer.status == 200, answer.text
    expected = np.frombuffer(data, "<i2")[1099::1100] / 32768
    assert expected.astype("<f4").tobytes() in answer.body


@pytest.mark.sanitize
def test_a_fast_pipe_loses_nothing_and_is_cut_every_ten_minutes(archive):
    data = random_s16(2500 * RATE)
    began = time.time()
    daemon = archive.serve("keep_sound = 1d\nhistory = 0", rate=RATE, sample_format="s16")
    daemon.stdin.write(data[:100 * RATE])
    wait_until(archive.sound_files, "a file")
    daemon.reload(archive.config("keep_sound = 2d\nhistory = 0", rate=RATE, sample_format="s16"))
    record(daemon, data[100 * RATE:])

    files = archive.sound_files()
    assert [stated_samples(path) for path in files] == [600 * RATE] * 4 + [100 * RATE]
    assert b"".join(decode(files)) == data
    starts = np.array([time_in_name(path) for path in files])
    assert began <= starts[0] <= time.time()
    assert np.diff(starts) == pytest.approx(600, abs=0.0011)
    assert [tags(path)["START"] for path in files] == pytest.approx(starts, abs=0.00051, rel=0)


def test_a_gap_ends_a_file(spectrad, archive):
    fifo, sound = spectrad.fifo(sample_format="s16"), signals.noise(8000)
    config = archive.config("keep_sound = 1d", sample_format="s16")
    daemon = spectrad.serve(config=config.replace("pipe:-", f"pipe:{fifo.path}"))
    first = play_live([fifo], sound, 8000)
    time.sleep(1)
    second = play_live([fifo], sound, 8000)
    wait_until(lambda: daemon.source()["samples"] == 16000, "the samples")
    daemon.stop()

    files = archive.sound_files()
    assert b"".join(decode(files)) == 2 * signals.to_bytes(sound, "s16")
    after_gap = next(tags(path) for path in files if tags(path)["SAMPLE"] == 8000)
    assert after_gap["START"] - tags(files[0])["START"] == pytest.approx(
        after_gap["POSITION"] / 8000, abs=0.1)
    assert after_gap["START"] > first[1] + 0.5 and after_gap["START"] < second[1] + 0.5


def test_a_device_is_kept_at_24_bits(spectrad, archive, tmp_path):
    cards = MockCards.create(tmp_path)
    cards.plug(0, "Microphone", "USB Microphone", 1000)
    daemon = spectrad.serve(env=cards.env, config=(
        f"[archive]\nfolder = {archive.folder}\n"
        "[source.main]\ninput = device:default\nkeep_sound = 1d\n"))
    wait_until(archive.sound_files, "a file")
    daemon.stop()
    path = archive.sound_files()[0]
    samples = np.frombuffer(decode([path], "s32")[0], "<i4").reshape(-1, 2)
    bits = (int.from_bytes(path.read_bytes()[20:22], "big") >> 4 & 31) + 1
    assert (path.suffix, bits) == (".flac", 24)
    assert abs(samples[:, 0]).max() / 2 ** 31 == pytest.approx(0.5, abs=0.001)


def test_a_demo_that_stands_in_is_not_recorded(spectrad, archive):
    daemon = spectrad.serve(
        config=f"[archive]\nfolder = {archive.folder}\n[source.main]\nkeep_sound = 1d\n")
    wait_until(lambda: daemon.source()["demo"] and daemon.source()["samples"], "the demo")
    daemon.stop()
    assert archive.sound_files() == []


def bursts(length_s, spans):
    """Faint noise, with a loud tone in each span of seconds."""
    sound = signals.noise(length_s * RATE, deviation=0.001)[:, 0]
    for start, end in spans:
        sound[start * RATE:end * RATE] += signals.sine(100, RATE, (end - start) * RATE, 0.5)
    return signals.to_bytes(sound, "s16")


def rule(name="loud", keep="30d", margin="5s", more=""):
    return (f"[rule.{name}]\nsource = main\nabove = -30\nwindow_size = 64\nkeep = {keep}\n"
            f"margin = {margin}\n{more}\n")


def clips(archive, data):
    """The start and end of each file in seconds, once its sound is found to be the input's."""
    files = archive.sound_files()
    spans = []
    for path, samples in zip(files, decode(files)):
        first = int(tags(path)["SAMPLE"])
        assert samples == data[2 * first:2 * first + len(samples)]
        spans.append((first / RATE, (first + len(samples) / 2) / RATE))
    return np.array(spans)


@pytest.mark.sanitize
def test_only_the_sound_of_events_is_written(archive):
    """`for` outlasts the ring's usual length, and `hold` the margin. Two events share a file, and
    one is too short to be an event."""
    data = bursts(9000, [(3000, 5500), (5512, 5530), (5570, 5580), (8000, 8100)])
    record(archive.serve("history = 0", rate=RATE, sample_format="s16",
                         rest=rule(margin="7s", more="for = 15s\nhold = 10s")
                         + rule("long", "60d", "20s", "for = 2400s")), data)
    spans = clips(archive, data)
    joined = [spans[0]]
    for start, end in spans[1:]:
        if start == joined[-1][1]:
            joined[-1] = (joined[-1][0], end)
        else:
            joined.append((start, end))
    assert np.array(joined) == pytest.approx(np.array([(2980, 5537), (7993, 8107)]), abs=0.1)
    assert spans[-1] == pytest.approx((7993, 8107), abs=0.1)

    files = archive.sound_files()
    zero_s = tags(files[0])["START"] - spans[0][0]
    kept_s = [tags(path)["KEEP_UNTIL"] - zero_s for path in files]
    # A file may happen to begin after the long event's margin, and then holds only the short one.
    joined_s = [5500 + 60 * DAY_S if start < 5520 else 5530 + 30 * DAY_S for start, _ in spans[:-1]]
    assert kept_s == pytest.approx([*joined_s, 8100 + 30 * DAY_S], abs=0.1, rel=0)
    assert all(tags(path)["CLIP"] for path in files)


def test_events_mark_the_files_of_continuous_sound_even_if_the_daemon_dies(archive):
    data = bursts(1900, [(602, 610), (1850, 1900)])
    daemon = archive.serve(rate=RATE, sample_format="s16", rest=rule())
    daemon.stdin.write(data)
    wait_until(lambda: [bool(tags(path).get("KEEP_UNTIL")) for path in archive.sound_files()]
               == [True, True, False, True], "the marks")
    daemon.kill()
    archive.serve(rate=RATE, sample_format="s16")
    wait_until(lambda: all(tags(path)["closed"] for path in archive.sound_files()), "the repair")
    found = [tags(path) for path in archive.sound_files()]
    assert [(each["KEEP_UNTIL"] > each["END"] + 29 * DAY_S, each["CLIP"]) for each in found] == [
        (True, 0), (True, 0), (False, 0), (True, 0)]


def test_a_reload_starts_and_stops_the_recording(archive):
    data, options = random_s16(30 * RATE), {"rate": RATE, "sample_format": "s16"}
    daemon = archive.serve("", **options)
    for part, keys in enumerate(["keep_sound = 1d", "", ""]):
        daemon.stdin.write(data[part * 20 * RATE:(part + 1) * 20 * RATE])
        wait_until(lambda end=(part + 1) * 10 * RATE: daemon.source()["samples"] == end)
        daemon.reload(archive.config(keys, **options))
    daemon.stop()
    assert clips(archive, data).tolist() == [[10, 20]]

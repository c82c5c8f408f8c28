"""Rules: their levels against NumPy, and how they fare with reloads, outages and clients."""

import re
import time

import numpy as np
import pytest

from harness import REPOSITORY, reference, signals, wait_until
from harness.events import QUICK_RULE, RATE, beeps, get_events, silence, tone, wait_for_ended
from harness.faults import ALWAYS, LOST, NO_DEVICE
from harness.feeder import play_live


def rule_of(daemon, name):
    return next(rule for rule in daemon.status()["rules"] if rule["name"] == name)


def levels_of(daemon, name):
    return [channel["level"] for channel in rule_of(daemon, name)["channels"]]


def wait_for_state(daemon, name, state):
    wait_until(lambda: rule_of(daemon, name)["state"] == state, f"rule {name} to be {state}")


def expected_levels(samples, size, fmin=0, fmax=RATE / 2, weighting="z", average_s=0):
    """By frame and channel. Each bin counts by its share of the band, and the first two never."""
    window, hop = reference.window_of("hann", size), size // 4
    frames = np.lib.stride_tricks.sliding_window_view(samples.astype(float), size, axis=0)[::hop]
    bins = np.arange(size // 2 + 1)
    power = np.abs(np.fft.rfft(frames * window) * reference.one_sided_factors(size)) ** 2
    low, high = max(fmin * size / RATE, 1.5), fmax * size / RATE
    shares = np.clip(np.minimum(high, bins + 0.5) - np.maximum(low, bins - 0.5), 0, 1)
    gains = 10 ** (reference.weighting_db(weighting, bins * RATE / size) / 10)
    total = power @ (shares * gains) / (size * np.sum(window ** 2))
    if average_s:
        total = reference.run_average(total, 1 - np.exp(-hop / RATE / average_s))
    return 10 * np.log10(total)


def test_levels_and_events_equal_numpy(spectrad, backend):
    config = """
        [analysis]
        window = rect
        weighting = c
        fps = 2
        calibration = 100, 110
        offset = 3
        [rule.whole]
        window_size = 256
        [rule.weighted]
        window_size = 256
        weighting = a
        average = 100ms
        select = 2
        [rule.band]
        window_size = 256
        fmin = 910
        fmax = 1.13k
        above = 80
        hold = 0
    """
    samples = signals.noise(RATE, 2, deviation=0.01) + 0.3
    samples[2000:4000, 0] += tone(0.25)
    samples[5000:6000, 1] += tone(0.125, -20)
    daemon = spectrad.serve_pipe(RATE, channels=2, config=config, settings=backend)
    daemon.feed(samples)

    gain = np.array([103, 113])
    band = expected_levels(samples, 256, 910, 1130) + gain
    last = {
        "whole": expected_levels(samples, 256)[-1] + gain,
        "weighted": (expected_levels(samples, 256, weighting="a", average_s=0.1)[-1] + gain)[1:],
        "band": band[-1],
    }
    for name, levels in last.items():
        wait_until(lambda: levels_of(daemon, name) == pytest.approx(list(levels), abs=0.002), name)
    assert [channel["channel"] for channel in rule_of(daemon, "weighted")["channels"]] == [2]

    began = daemon.source()["history"]["oldest_time"]
    events = wait_for_ended(daemon, 2)
    assert [event["channel"] for event in events] == [1, 2]
    for event, levels in zip(events, band.T):
        middles = began + (64 * np.flatnonzero(levels > 80) + 128) / RATE
        assert (event["start"], event["end"]) == pytest.approx(middles[[0, -1]], abs=0.001, rel=0)
        assert event["level"] == pytest.approx(levels.max(), abs=0.01)
    assert [event["level"] for event in events] == pytest.approx([93, 93], abs=0.2)


def test_the_status_says_what_each_rule_measures(spectrad):
    config = """
        [rule.all]
        [rule.bark]
        fmin = 300
        fmax = 900
        select = mix
        weighting = a
    """
    daemon = spectrad.serve_pipe(RATE, 2, config=config, settings={"analysis.calibration": 94})
    assert [[rule[key] for key in ("select", "weighting", "fmin", "fmax", "unit")]
            for rule in daemon.status()["rules"]] == [
        ["all", "z", 1.5 * RATE / 2048, RATE / 2, "dB SPL"],  # without the two bins of DC
        ["mix", "a", 300, 900, "dB SPL"]]


def test_an_offset_alone_leaves_the_unit_at_dbfs(spectrad):
    daemon = spectrad.serve_pipe(RATE, config="[rule.all]", settings={"analysis.offset": 6})
    daemon.stdin.write(signals.noise(RATE))
    wait_until(lambda: daemon.source("main")["samples"] == RATE)
    assert daemon.status()["rules"][0]["unit"] == "dBFS"
    assert daemon.get("/v1/levels?from=0").json()["unit"] == "dBFS"


def test_the_window_grows_for_a_narrow_band_and_dc_is_left_out(spectrad):
    config = """
        [rule.all]
        [rule.hum]
        fmin = 47
        fmax = 53
        [rule.pilot]
        fmin = 47
        fmax = 53
        below = -60
        [rule.rumble]
        fmax = 5
    """
    daemon = spectrad.serve_pipe(RATE, config=config)
    sizes = [(rule["window_size"], rule["hop"]) for rule in daemon.status()["rules"]]
    assert sizes == [(2048, 512), (8192, 2048), (8192, 512), (16384, 4096)]
    daemon.feed(0.5 + signals.sine(50.2, RATE, 16384, 0.001))
    for name in "all", "hum", "pilot":
        wait_until(lambda: levels_of(daemon, name) == pytest.approx([-60], abs=0.02), name)
    assert wait_until(lambda: levels_of(daemon, "rumble")[0], "a level") < -130


@pytest.mark.sanitize
def test_a_fast_pipe_waits_and_equal_rules_share_an_analysis(spectrad):
    config = f"[rule.a]\n{QUICK_RULE}[rule.b]\n{QUICK_RULE}for = 1s\n"
    daemon = spectrad.serve_pipe(RATE, config=config, settings={"source.main.history": 0})
    daemon.stdin.write(np.concatenate([beeps(4000), tone(2)]))  # More than the buffer holds.
    daemon.stdin.close()
    for name, count in ("a", 4001), ("b", 1):
        wait_for_state(daemon, name, "ended")
        rule = rule_of(daemon, name)
        assert rule["missed_frames"] == 0
        assert rule["channels"] == [{"channel": 1, "level": None, "active": False, "events": count}]
    assert daemon.status()["analyses"] == 1


@pytest.mark.sanitize
def test_a_reload_keeps_the_event_and_the_median_unless_the_level_changes(spectrad):
    def rules(rise, fmax, extra=""):
        return (f"[rule.changed]\n{QUICK_RULE}fmax = {fmax}\n[rule.rise]\nrise = {rise}\n"
                f"window_size = 256\nhold = 0\n[rule.kept]\n{QUICK_RULE}{extra}")

    def story():
        return sorted((event["rule"], event["end"] is None) for event in get_events(daemon))

    daemon = spectrad.serve_pipe(RATE, config=rules(60, 3000, f"[rule.gone]\n{QUICK_RULE}"))
    daemon.feed(np.concatenate([tone(11, -50), tone(1)]))
    wait_until(lambda: story() == [("changed", True), ("gone", True), ("kept", True)], "events")

    daemon.reload(rules(20, 2000, "hold = 50ms\n"))
    daemon.feed(tone(1))
    after = [("changed", False), ("changed", True), ("gone", False), ("kept", True), ("rise", True)]
    wait_until(lambda: story() == after, "the rules to follow")
    assert rule_of(daemon, "changed")["channels"][0]["events"] == 2

    daemon.feed(silence(1))
    wait_for_ended(daemon, 5)
    kept, = get_events(daemon, "rule=kept")
    assert kept["end"] - kept["start"] == pytest.approx(2, abs=0.02)


def test_an_input_that_is_away_meets_below_and_nothing_else(spectrad):
    feeder, fast = spectrad.fifo(), spectrad.fifo("fast")
    config = f"""
        [source.feed]
        input = pipe:{feeder.path}
        rate = {RATE}
        channels = 1
        sample_format = f32
        [source.recording]
        input = pipe:{fast.path}
        rate = {RATE}
        channels = 1
        sample_format = f32
        [rule.not_live]
        source = recording
        below = -60
        [source.absent]
        input = device:nowhere
        [rule.loud]
        above = -30
        [rule.silent]
        below = -60
        hold = 0
        [rule.never]
        source = absent
        below = -60
    """
    daemon = spectrad.serve(config=config)
    daemon.feed(tone(30), fast, "recording")
    fast.close()
    before = time.time()
    daemon.feed(tone(1), feeder)
    feeder.close()
    wait_until(lambda: len(get_events(daemon)) >= 3, "the inputs to be missed")
    events = {event["rule"]: event for event in wait_for_ended(daemon, 1)}
    assert events["loud"]["end"] is not None
    assert [(events[name]["end"], events[name]["level"]) for name in ("silent", "never")] == [
        (None, -200)] * 2
    assert events["silent"]["start"] >= before + 5
    assert (rule_of(daemon, "silent")["state"], levels_of(daemon, "silent")) == ("away", [-200])

    daemon.feed(tone(1), feeder)
    wait_for_ended(daemon, 1, "rule=silent")
    assert get_events(daemon, "rule=not_live") == []


def test_the_demo_is_not_judged_in_place_of_a_microphone(spectrad):
    daemon = spectrad.serve(config="[rule.any]\nabove = -190\n")
    wait_for_state(daemon, "any", "demo")
    daemon.stream().read_frames(10)
    assert (get_events(daemon), levels_of(daemon, "any")) == ([], [None, None])


@pytest.mark.parametrize("keys, message", [
    ("above = 0\nbelow = -9", ':7: rule "r": a rule has one condition'),
    ("fmin = 5k", "fmin (5000 Hz) must be below half the rate (4000 Hz)"),
    ("fmin = 50\nfmax = 50.001", "too narrow for the longest window"),
    ("fmax = 100\nwindow_size = 64", "cannot tell anything below 187.5 Hz from DC"),
    ("source = mian", 'there is no source "mian"; the nearest is "main"'),
    ("select = 2", "select=2 needs 2 channels"),
    ("scale = log", ':6: rule "r": scale is not for a rule'),
    ("command = true", "there is no condition"),
    ("above = 0\ncommand = echo > file", "no shell runs it"),
])
def test_check_refuses_a_bad_rule(spectrad, keys, message):
    source = f"[source.main]\ninput = pipe:-\nrate = {RATE}\nchannels = 1\n"
    result = spectrad.run("check", config=f"{source}[rule.r]\n{keys}\n")
    assert result.returncode == 2 and message in result.stderr, result.stderr


def test_check_prints_rules_that_load_again(spectrad):
    config = "[rule.Bark]\nabove = 0dB\nfmin = 1k\ncommand = 'my bell' --ring \"a # b\"\n"
    printed = spectrad.run("check", config=config).stdout
    assert "[rule.bark]" in printed and "above = 0\n" in printed and "'my bell' --ring" in printed
    assert spectrad.run("check", config=printed).stdout == printed


def test_the_keys_are_in_the_manual_the_help_and_the_shipped_file(spectrad):
    printed = spectrad.run("check", config="[rule.bark]").stdout
    keys = re.findall(r"^(\w+) =", printed.split("[rule.bark]")[1], re.M)
    manual = (REPOSITORY / "docs" / "configuration.md").read_text().split("`[rule.NAME]`")[1]
    help_text = spectrad.run("--help").stdout.split("[rule.NAME]")[1]
    assert all(f"\n| `{key}` | " in manual and f"\n  {key} " in help_text for key in keys)
    shipped = (REPOSITORY / "config" / "spectrad.conf").read_text().split("# [rule.bark]")[1]
    lines = re.findall(r"^# (\w+ =.*)$", shipped, re.M)
    assert [line.split()[0] for line in lines] == keys
    assert spectrad.run("check", config="\n".join(["[rule.bark]", *lines])).stdout == printed


def test_a_rule_that_does_not_suit_its_file_says_why_and_harms_no_other(spectrad):
    path = signals.write_wav(spectrad.directory / "tone.wav", tone(1), RATE)
    daemon = spectrad.serve(path, config=f"[rule.bats]\nfmin = 20k\n[rule.tone]\n{QUICK_RULE}")
    daemon.wait_for_log("rule bats does not work: fmin .* half the rate")
    rule = rule_of(daemon, "bats")
    assert rule["state"] == "failed" and "half the rate" in rule["reason"]
    wait_until(lambda: get_events(daemon), "the other rule's event")


@pytest.mark.sanitize
def test_clients_that_fill_every_limit_make_way_for_a_rule(spectrad):
    # The client needs 9.2 MiB, and the plan of rule b 1.8 more.
    settings = {"compute.memory": "10M", "limits.analyses": 1, "limits.clients": 1}
    daemon = spectrad.serve_pipe(RATE, config=f"[rule.a]\n{QUICK_RULE}", settings=settings)
    client = daemon.stream(fft_size=1 << 19, fmax=1, hop=10**9)  # Rule a takes up no limit.
    daemon.feed(tone(0.3))
    client.read_frames(1)

    daemon.reload(f"[rule.a]\n{QUICK_RULE}[rule.b]\nabove = -30\nwindow_size = {1 << 17}\n")
    daemon.feed(tone(22))
    wait_until(lambda: get_events(daemon, "rule=b"), "the new rule's event")
    assert "for its rules" in client.expect("error")["error"]
    assert "does not work" not in daemon.log


def test_a_rule_misses_nothing_when_the_gpu_fails(spectrad, faults):
    faults.hides_software = True
    daemon = spectrad.serve_pipe(
        RATE, config="[rule.a]\nabove = -30\nwindow_size = 256\nhold = 0\n",
        settings={"compute.backend": "auto"}, env=faults.env)
    daemon.feed(tone(1))
    wait_until(lambda: get_events(daemon), "the event to begin")
    faults.inject("vkCreateDevice", NO_DEVICE, ALWAYS)
    faults.inject("vkQueueSubmit", LOST)
    daemon.feed(np.concatenate([tone(1), silence(1)]))
    event, = wait_for_ended(daemon, 1)
    assert event["end"] - event["start"] == pytest.approx(2, abs=0.02)
    assert daemon.status()["compute"]["backend"] == "cpu"
    assert rule_of(daemon, "a")["missed_frames"] == 0


@pytest.mark.parametrize("kind", ["command:cat {}", "pipe:{}"])
def test_a_short_gap_is_neither_silence_nor_a_click(spectrad, kind):
    feeder = spectrad.fifo()
    config = f"""
        [source.main]
        input = {kind.format(feeder.path)}
        rate = {RATE}
        channels = 1
        sample_format = f32
        [rule.tone]
        {QUICK_RULE}
        [rule.silence]
        window_size = 64
        below = -30
        [rule.click]
        window_size = 256
        fmin = 2k
        above = -70
    """
    daemon = spectrad.serve(config=config)
    play_live([feeder], tone(2.501), RATE)  # It ends in mid-cycle, and within a frame.
    time.sleep(1.2)
    play_live([feeder], -tone(1.2), RATE)
    wait_until(lambda: daemon.source()["history"]["elapsed"] > 4.8, "the second take")
    assert float(daemon.get("/v1/audio?from=0s").headers["Spectrad-Missing"]) > 0.5
    assert [(event["rule"], event["end"]) for event in get_events(daemon)] == [("tone", None)]
    assert [rule["missed_frames"] for rule in daemon.status()["rules"]] == [0, 0, 0]

"""Slow clients, fast writers and costly analyses: who waits, and who loses what."""

import numpy as np
import pytest

from harness import Frames, reference, signals, wait_until
from harness.stream_client import assert_gaps_are_told

RATE = 48000
MIB = 1 << 20
SMALL = {"analysis.window_size": 256}

# The network between the daemon and a client that does not read holds some frames too.
SOCKET_BYTES = 12 * MIB


def read_with_gaps(client):
    """Every message with frames until the source has ended. `dropped` must explain each gap."""
    messages = []
    while client.state != "ended":
        if isinstance(message := client.expect("frames", "source"), Frames):
            messages.append(message)
    assert_gaps_are_told(messages)
    return messages


def frames_since_the_last_gap(messages):
    last_gap = max(index for index, message in enumerate(messages) if message.dropped)
    return sum(len(message) for message in messages[last_gap:])


def wait_for_frames(daemon, count):
    wait_until(lambda: daemon.status()["compute"]["frames"] >= count, f"{count} frames")


def test_a_pipe_longer_than_its_ring_loses_nothing(spectrad, backend):
    rate = 1000
    daemon = spectrad.serve_pipe(rate, sample_format="s16", settings={**SMALL, **backend})
    choices = [{"hop": 512, "fps": 0.01}, {"hop": 5000}, {"hop": 3000000}]
    clients = [daemon.stream(backlog="1h", **options) for options in choices]
    samples = signals.quantize(signals.noise(6500000), "s16")
    daemon.stdin.write(samples)
    daemon.stdin.close()
    for client, options in zip(clients, choices):
        expected = reference.analyse(samples, rate, window_size=256, **options)
        expected.assert_equals(client.read_to_end())


@pytest.mark.not_on("vkfft")
def test_a_stalled_client_keeps_16_mib_and_costs_nobody_else(spectrad, backend):
    frame_bytes, frames_a_round, rounds = 129 * 8, 4096, 20
    options = {"unit": "complex", "hop": 16, "backlog": "1h"}
    daemon = spectrad.serve_pipe(RATE, settings={**SMALL, **backend, "source.main.history": 0})
    stalled, prompt = daemon.stream(**options), daemon.stream(**options)
    sound = signals.noise(16 * frames_a_round)
    daemon.stdin.write(sound[-240:])

    resident = []
    for round_number in range(rounds):
        daemon.stdin.write(sound)
        frames = prompt.read_frames(frames_a_round)
        assert (frames.sample, frames.dropped) == (round_number * len(sound), 0)
        resident.append(daemon.resident_bytes())
    # A larger plan may be compiled at any time, but a leak would show in every round.
    assert np.median(np.diff(resident[rounds // 2:])) < frame_bytes * frames_a_round / 8

    daemon.stdin.close()
    messages = read_with_gaps(stalled)
    assert messages[-1].end_sample == rounds * len(sound)
    assert frames_since_the_last_gap(messages) == 16 * MIB // frame_bytes + 1
    assert np.array_equal(messages[-1].values, frames.values[-len(messages[-1]):])
    assert max(message.values.nbytes for message in messages) < MIB // 4


@pytest.mark.not_on("vkfft")
def test_backlog_is_each_clients_own(spectrad, backend):
    frame_count = (SOCKET_BYTES + 2 * MIB) // (129 * 8)
    daemon = spectrad.serve_pipe(RATE, settings={**SMALL, **backend})
    hasty, patient = (daemon.stream(unit="complex", hop=16, backlog=backlog)
                      for backlog in ("1ms", "1h"))
    daemon.stdin.write(signals.noise(240 + 16 * frame_count))
    daemon.stdin.close()

    everything = patient.read_to_end()
    assert len(everything) == frame_count
    messages = read_with_gaps(hasty)
    assert sum(message.dropped for message in messages) > 0
    assert messages[-1].end_sample == everything.end_sample
    metrics = daemon.metrics()
    assert metrics("spectrad_dropped_frames_total") == sum(each.dropped for each in messages)
    assert metrics("spectrad_skipped_frames_total") == 0
    for message in messages:
        assert np.array_equal(message.values,
                              everything.values[message.sample // 16:message.end_sample // 16])


@pytest.mark.sanitize
@pytest.mark.parametrize("encoding", ["f32", "json"])
@pytest.mark.not_on("vkfft")
def test_a_long_message_survives_the_loss_of_the_frames_behind_it(spectrad, backend, encoding):
    options = {"unit": "complex", "hop": 8, "encoding": encoding}
    channels, frame_count = 200, 70
    daemon = spectrad.serve_pipe(RATE, channels, settings={**SMALL, **backend})
    client = daemon.stream(backlog=0, **options)
    samples = signals.noise(248 + 8 * frame_count, channels)
    daemon.stdin.write(samples)
    daemon.stdin.close()
    wait_for_frames(daemon, channels * frame_count)

    messages = read_with_gaps(client)
    assert sum(message.dropped for message in messages) > 0
    assert messages[-1].end_sample == 8 * frame_count
    expected = reference.analyse(samples, RATE, window_size=256, **options)
    for message in messages:
        expected.assert_contains(message)


@pytest.mark.sanitize
@pytest.mark.not_on("vkfft")
def test_a_flood_of_sets_is_answered_in_order(spectrad, backend):
    daemon = spectrad.serve("demo", settings={**SMALL, **backend})
    bystander, client = daemon.stream(hop=1024, backlog="1h"), daemon.stream(hop=1024)
    first = bystander.read_frames(1)
    hops = [2000 + number if number % 7 else 0 for number in range(1, 400)] + [1000]
    for hop in hops:
        client.send({"type": "set", "hop": hop})
    assert [client.expect("format", "error").get("hop", 0) for _ in hops] == hops
    assert client.read_frames(1).step == 1000
    assert daemon.status()["analyses"] == 2
    assert bystander.read_frames(20).sample == first.end_sample


def test_the_costliest_analysis_skips_and_a_cheap_one_loses_nothing(spectrad, backend):
    rate = 2000000
    path = signals.write_wav(spectrad.directory / "wide.wav", signals.noise(rate // 4), rate)
    settings = {"source.main.input": f"file:{path}", "limits.work": 1e9, **SMALL, **backend}
    daemon = spectrad.serve(settings=settings)
    compute = daemon.status()["compute"]
    if compute["backend"] == "vulkan" and not compute["software"]:
        pytest.skip("a GPU keeps up with this")
    cheap = daemon.stream(hop="20ms", backlog="1h")
    first = cheap.read_frames(1)
    # The CPU back end would keep up at the small size.
    harder = {"fft_size": 32768} if compute["backend"] == "cpu" else {}
    costly = daemon.stream(hop=1, fps=2000, **harder, encoding="u8", backlog="1h")

    messages = [costly.expect("frames")]
    while sum(message.dropped > 0 for message in messages) < 3:
        messages.append(costly.expect("frames"))
    assert_gaps_are_told(messages)
    # It has skipped to the present, and not merely to the oldest samples of the ring.
    assert daemon.source()["samples"] - messages[-1].sample < 10 * rate

    frames = cheap.read_frames((messages[-1].sample - first.end_sample) // first.step)
    assert (frames.sample, frames.dropped) == (first.end_sample, 0)


def test_the_memory_of_a_burst_goes_back_while_its_analysis_runs_on(spectrad):
    daemon = spectrad.serve_pipe(RATE, settings={**SMALL, "source.main.history": 0})
    if daemon.is_sanitized():
        pytest.skip("a sanitizer takes memory of its own")
    options = {"unit": "complex", "hop": 1, "backlog": "1h"}
    prompt, stalled = daemon.stream(**options), daemon.stream(**options)

    def resident_after(frames):
        daemon.stdin.write(signals.noise(frames))
        prompt.read_frames(frames)
        return daemon.resident_bytes()

    daemon.stdin.write(signals.noise(255))
    usual = resident_after(16)
    assert max(resident_after(4096) for _ in range(8)) > usual + 12 * MIB
    stalled.close()
    wait_until(lambda: resident_after(16) < usual + 3 * MIB, "the memory to go back")

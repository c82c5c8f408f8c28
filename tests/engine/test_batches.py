"""Submit and collect: shared samples, carried groups, and work that the device has to split."""

import threading

import numpy as np
import pytest

from harness import reference, signals
from harness.library import FLUSH, RESTART, Batch, Buffer, Stft

FRAMES = {"window_size": 256, "hop": 64}


@pytest.fixture(params=["own limits", "small discrete GPU"])
def any_context(request, backend):
    return request.getfixturevalue("context" if request.param == "own limits" else "small_context")


def poisoned(context, length, on_device=False):
    return Buffer.holding(context, b"\xff" * length, on_device)


def frames_of(stft, buffer, count, offset=0):
    return stft.decode(buffer.read(offset, count * stft.info.frame_bytes))


@pytest.mark.parametrize("on_device", [False, True])
def test_many_analyses_share_a_batch_and_its_samples(any_context, on_device):
    samples = signals.noise(256 + 64 * 1199, channels=3)
    source = Buffer.holding(any_context, bytes(12) + samples.tobytes(), on_device)
    target = poisoned(any_context, 12 << 20, on_device)
    batch, offset, placed = Batch(any_context), 4, []
    for group, options in [(1, {}), (1, {"encoding": "u8"}), (1, {"unit": "complex"}),
                           (5, {"select": "mix", "merge": "mean"}),
                           (400, {"encoding": "u8", "merge": "max"})]:
        stft = Stft(any_context, channels=3, group=group, expected_frames=1200, **FRAMES, **options)
        count = batch.add(stft, source, target, 1200 // (1 + (options == {"unit": "complex"})),
                          input_offset=12, output_offset=offset)
        placed.append((stft, count, offset, {"fps": f"750/{group}", **options}))
        offset += -(-count * stft.info.frame_bytes // 4) * 4
    batch.run()

    for stft, count, start, options in placed:
        expected = reference.analyse(samples, 48000, **FRAMES, **options)
        expected.assert_contains(frames_of(stft, target, count, start))
    assert [count for _, count, _, _ in placed] == [1200, 1200, 600, 240, 3]
    assert (target.read(0, 4) == 255).all() and (target.read(offset) == 255).all()


@pytest.mark.parametrize("merge", ["max", "mean"])
def test_groups_carry_over_between_batches_in_flight(any_context, merge):
    counts = np.random.default_rng(1).choice([0, 1, 2, 7, 30, 700], 40).tolist()
    samples = signals.noise(256 + 64 * (sum(counts) - 1), channels=2)
    stft = Stft(any_context, channels=2, group=7, merge=merge, expected_frames=60, **FRAMES)
    source = Buffer.holding(any_context, samples.tobytes())
    slots = [(Batch(any_context), poisoned(any_context, 1 << 20)) for _ in range(2)]
    pending, results, done = [], [], 0

    def collect():
        batch, target, count = pending.pop(0)
        batch.collect()
        results.append(frames_of(stft, target, count))

    for index, count in enumerate(counts):
        if len(pending) == 2:
            collect()
        batch, target = slots[index % 2]
        pending.append((batch, target, batch.add(stft, source, target, count,
                                                 input_offset=done * 64 * 8)))
        batch.submit()
        done += count
    while pending:
        collect()
    expected = reference.analyse(samples, 48000, fps="750/7", merge=merge, **FRAMES)
    expected.assert_equals(np.concatenate(results))


@pytest.mark.sanitize
@pytest.mark.parametrize("merge, right", [("max", 1), ("mean", (1 / 200000) ** 0.5)])
def test_the_last_frame_of_a_very_long_group_counts(context, merge, right):
    samples = np.zeros(16 * 200000, np.float32)
    samples[-16:] = 1
    stft = Stft(context, window_size=16, hop=16, unit="amplitude", group=200000, merge=merge,
                expected_frames=200000)
    target, batch = poisoned(context, 64), Batch(context)
    batch.add(stft, Buffer.holding(context, samples.tobytes()), target, 200000)
    batch.run()
    assert frames_of(stft, target, 1)[0, 0, 0] == pytest.approx(right, rel=1e-6)


def test_restart_forgets_a_group_and_flush_ends_one(context):
    samples = signals.noise(256 + 64 * 2)
    stft = Stft(context, group=5, merge="mean", **FRAMES)
    loud = Buffer.holding(context, (samples * 9).tobytes())
    source, target = Buffer.holding(context, samples.tobytes()), poisoned(context, 4096)
    batch = Batch(context)
    assert batch.add(stft, loud, target, 3) == 0
    assert batch.add(stft, source, target, 3, flags=RESTART) == 0
    batch.run()
    assert batch.add(stft, source, target, 0, flags=FLUSH) == 1
    assert batch.add(stft, source, target, 0, flags=FLUSH) == 0
    batch.run()
    expected = reference.analyse(samples, 64 * 3, fps=1, merge="mean", **FRAMES)
    expected.assert_equals(frames_of(stft, target, 1))


@pytest.mark.parametrize("sample_format", ["s16", "s24", "f32"])
@pytest.mark.parametrize("channels", [1, 2])
def test_a_stride_steps_over_other_data(context, sample_format, channels):
    samples = signals.quantize(signals.noise(256 + 64 * 4, channels=5), sample_format)
    width = signals.BITS[sample_format] // 8
    stft = Stft(context, channels=channels, sample_format=sample_format, **FRAMES)
    source = Buffer.holding(context, signals.to_bytes(samples, sample_format))
    target, batch = poisoned(context, 8192), Batch(context)
    batch.add(stft, source, target, 5, input_offset=3 * width, input_stride=5 * width)
    batch.run()
    expected = reference.analyse(samples[:, 3:3 + channels], 48000, **FRAMES)
    expected.assert_equals(frames_of(stft, target, 5))


@pytest.mark.sanitize
def test_threads_plan_and_analyse_on_one_context(context):
    results = {}

    def analyse(seed):
        samples = signals.noise(256 + 64 * 50, seed=seed)
        stft = Stft(context, **FRAMES)
        results[seed] = samples, [stft.run(samples.tobytes(), len(samples)) for _ in range(10)]

    threads = [threading.Thread(target=analyse, args=(seed,)) for seed in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 3
    for samples, runs in results.values():
        for values in runs:
            reference.analyse(samples, 48000, **FRAMES).assert_equals(values)

"""A Vulkan device that is lost, full or hung, under streams and under jobs."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from harness import reference, signals, wait_until
from harness.faults import (
    ALWAYS, DELAY, HANG, LOST, NO_DEVICE, NO_HOST_MEMORY, NO_MEMORY, UNKNOWN, Faults,
)
from harness.jobs import Jobs, assert_close, decode
from harness.library import Context

RATE = 1000
SETTINGS = {"analysis.window_size": 256, "analysis.hop": 64}
SAMPLES = signals.quantize(signals.noise(192 + 64 * 400), "s16")
NAMED = {"compute.device": 0}  # Under auto too, every job then begins on that device.
GROUPED = {"fps": 2.5, "merge": "mean"}  # Seven windows, so that a fault finds some unfinished.
ARRAY = signals.noise(64, 3).T.astype(np.float32)


def serve(spectrad, faults, backend="vulkan", **settings):
    faults.hides_software = backend == "auto"
    settings = {**SETTINGS, "compute.backend": backend, **settings}
    return spectrad.serve_pipe(RATE, sample_format="s16", settings=settings, env=faults.env)


class Listener:
    """Two clients of a pipe, which must get every frame, whatever happens between the rounds."""

    def __init__(self, daemon):
        self.daemon, self.windows = daemon, 0
        self.streams = [
            (daemon.stream(**options),
             reference.analyse(SAMPLES, RATE, window_size=256, hop=64, **options), [0])
            for options in ({}, GROUPED)]
        daemon.stdin.write(SAMPLES[:192])

    def feed(self):
        self.daemon.stdin.write(SAMPLES[192 + 64 * self.windows:][:64 * 10])
        self.windows += 10

    def hear(self):
        for client, expected, heard in self.streams:
            frames = client.read_frames(64 * self.windows // expected.step - heard[0])
            assert (frames.id, frames.sample, frames.dropped) == (1, heard[0] * expected.step, 0)
            expected.assert_contains(frames)
            heard[0] += len(frames)

    def round(self):
        self.feed()
        self.hear()


def health(daemon):
    response = daemon.get("/healthz")
    return response.status, response.json().get("compute")


def wait_for_health(daemon, status, state=None):
    wait_until(lambda: health(daemon) == (status, state), f"/healthz to say {status}, {state}")


def compute(daemon):
    described = daemon.status()["compute"]
    return described["backend"], described["state"]


def story(daemon, user="streams"):
    """The counts of faults by cause and of recoveries by back end, where they are not 0."""
    names = ("spectrad_compute_faults_total", "spectrad_compute_recoveries_total")
    return {each.labels.get("cause") or each.labels["backend"]: each.value
            for each in daemon.metrics().samples
            if each.name in names and each.labels["user"] == user and each.value}


def run_job(daemon):
    assert_close(Jobs(daemon, "array")("fft", ARRAY), np.fft.fft(ARRAY))


def take_device_away(faults):
    """Returns the rule that keeps it away."""
    absence = faults.inject("vkCreateDevice", NO_DEVICE, ALWAYS)
    faults.inject("vkQueueSubmit", LOST)
    return absence


@pytest.mark.parametrize("call, result, cause", [
    ("vkQueueSubmit", LOST, "lost"),
    pytest.param("vkWaitForFences", LOST, "lost", marks=pytest.mark.sanitize),
    ("vkQueueSubmit", NO_MEMORY, "memory"),
    ("vkWaitForFences", UNKNOWN, "driver"),
])
def test_a_failed_batch_is_computed_again_in_a_new_context(spectrad, faults, call, result, cause):
    daemon = serve(spectrad, faults)
    listener = Listener(daemon)
    listener.round()

    faults.inject(call, result)
    listener.round()
    listener.round()
    assert story(daemon) == {cause: 1, "vulkan": 1}
    assert (health(daemon), compute(daemon)) == ((200, "ready"), ("vulkan", "ready"))
    assert faults.devices == 1
    assert f"({call}); rebuilding the context" in daemon.log
    daemon.wait_for_log("streams: computing with vulkan on .* again")


@pytest.mark.parametrize("transform, call, result, cause", [
    ("auto", "vkAllocateMemory", NO_MEMORY, "memory"),
    ("auto", "vkCreateComputePipelines", NO_HOST_MEMORY, "driver"),
    ("vkfft", "vkWaitForFences", LOST, "lost"),
])
def test_a_failed_plan_is_made_again(spectrad, faults, transform, call, result, cause):
    daemon = serve(spectrad, faults, **{"compute.transform": transform})
    faults.inject(call, result)
    client = daemon.stream()
    daemon.stdin.write(SAMPLES[:1000])
    daemon.stdin.close()
    expected = reference.analyse(SAMPLES[:1000], RATE, window_size=256, hop=64)
    expected.assert_equals(client.read_to_end())
    assert story(daemon) == {cause: 1, "vulkan": 1}


@pytest.mark.sanitize
def test_clients_outlast_a_device_that_stays_away(spectrad, faults):
    daemon = serve(spectrad, faults)
    listener = Listener(daemon)
    changing = daemon.stream()
    listener.round()

    absence = take_device_away(faults)
    began = time.monotonic()
    listener.feed()
    wait_until(lambda: absence.strikes >= 4, "four attempts")
    assert time.monotonic() - began >= 0.25 + 0.5 + 1
    refusal = daemon.get("/healthz")
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "5")
    assert "device has failed" in refusal.json()["error"]
    assert compute(daemon) == ("vulkan", "recovering")
    metrics = daemon.metrics()
    assert metrics("spectrad_compute_state", user="streams", state="recovering") == 1
    assert metrics("spectrad_healthy") == metrics("spectrad_compute_memory_bytes") == 0
    assert faults.devices == faults.allocations == 0
    assert daemon.log.count("cannot open") == 2

    assert changing.set(unit="psd")["type"] == "format"
    late = daemon.stream(unit="amplitude")
    listener.feed()
    absence.lift()
    listener.hear()
    for client, unit in ((changing, "psd"), (late, "amplitude")):
        expected = reference.analyse(SAMPLES, RATE, window_size=256, hop=64, unit=unit)
        expected.assert_contains(client.read_frames(10))
    assert health(daemon) == (200, "ready")


def test_a_frame_whose_samples_have_gone_is_counted_as_dropped(spectrad, faults):
    options = {"hop": 50000, "fps": 0.0004}  # A frame is longer than the ring.
    step = 2500000
    samples = signals.quantize(signals.noise(3 * step), "s16")
    daemon = serve(spectrad, faults)
    client = daemon.stream(**options)
    daemon.stdin.write(samples[:2 * step - 100000])
    first = client.read_frames(1)
    wait_until(lambda: daemon.status()["compute"]["frames"] == 98, "all but two windows")

    faults.inject("vkQueueSubmit", LOST)
    daemon.stdin.write(samples[2 * step - 100000:])
    third = client.read_frames(1)
    assert (first.sample, third.sample, third.dropped) == (0, 2 * step, 1)
    reference.analyse(samples, RATE, window_size=256, **options).assert_contains(third)
    metrics = daemon.metrics()
    assert metrics("spectrad_skipped_frames_total") == metrics("spectrad_dropped_frames_total") == 1


def test_a_live_input_loses_nothing_to_repeated_losses(spectrad, faults):
    rate, sound = 8000, signals.noise(6400)
    path = signals.write_wav(spectrad.directory / "loop.wav", sound, rate)
    settings = {**SETTINGS, "compute.backend": "vulkan", "compute.batch_wait": "50ms"}
    daemon = spectrad.serve(path, settings=settings, env=faults.env)
    client = daemon.stream()
    heard = [client.read_frames(1)]
    began = time.monotonic()
    losses = faults.inject("vkWaitForFences", LOST, times=4)
    wait_until(lambda: story(daemon) == {"lost": 4, "vulkan": 4}, "four recoveries")
    assert time.monotonic() - began >= 0.25 + 0.5 + 1
    assert (losses.strikes, faults.devices) == (4, 1)

    heard.append(client.read_frames((daemon.source()["samples"] - heard[0].sample) // 64))
    assert (heard[1].sample, heard[1].dropped) == (heard[0].end_sample, 0)
    looped = np.resize(sound, (heard[1].end_sample + 256, 1))
    reference.analyse(looped, rate, window_size=256, hop=64).assert_contains(heard[1])


@pytest.mark.sanitize
def test_auto_goes_on_with_the_cpu_and_returns_to_the_gpu(spectrad, faults):
    daemon = serve(spectrad, faults, "auto", **NAMED)
    listener = Listener(daemon)
    listener.round()
    assert compute(daemon) == ("vulkan", "ready")

    absence = take_device_away(faults)
    listener.round()
    run_job(daemon)
    assert (health(daemon), compute(daemon)) == ((200, "fallback"), ("cpu", "fallback"))
    assert daemon.metrics()("spectrad_compute_info", backend="cpu") == 1
    assert story(daemon) == {"lost": 1, "cpu": 1}
    assert "streams: going on with the CPU back end" in daemon.log

    absence.lift()
    wait_for_health(daemon, 200, "ready")
    listener.round()
    assert compute(daemon) == ("vulkan", "ready")
    assert story(daemon) == {"lost": 1, "cpu": 1, "vulkan": 1}
    assert story(daemon, "uploads") == {"driver": 1, "cpu": 1, "vulkan": 1}


def test_auto_leaves_a_device_that_is_full(spectrad, faults):
    daemon = serve(spectrad, faults, "auto")
    faults.inject("vkAllocateMemory", NO_MEMORY, ALWAYS)
    Listener(daemon).round()
    assert compute(daemon) == ("cpu", "fallback")
    assert story(daemon) == {"memory": 1, "cpu": 1}


BROKEN = pytest.mark.parametrize("call, result, words", [
    ("vkCreateComputePipelines", NO_HOST_MEMORY, "vkCreateComputePipelines"),
    ("vkCmdDispatch", UNKNOWN, "self-check"),
], ids=["cannot plan", "computes wrongly"])


@BROKEN
def test_auto_leaves_a_device_that_opens_but_does_not_work(spectrad, faults, call, result, words):
    daemon = serve(spectrad, faults, "auto", **NAMED)
    faults.inject(call, result, ALWAYS)
    Listener(daemon).round()
    run_job(daemon)
    past = decode(daemon.get("/v1/spectrogram?from=0&format=npy").body)
    reference.analyse(SAMPLES[:832], RATE, window_size=256, hop=64).assert_equals(past)
    assert (health(daemon), compute(daemon)) == ((200, "fallback"), ("cpu", "fallback"))
    for user in ("streams", "uploads", "history"):
        assert story(daemon, user) == {"driver": 2, "vulkan": 1, "cpu": 1}
        assert re.search(f"{user}: .*{words}", daemon.log)
        assert f"{user}: going on with the CPU back end" in daemon.log


def test_a_device_that_still_computes_wrongly_is_not_taken_back(spectrad, faults):
    daemon = serve(spectrad, faults, "auto", **NAMED)
    faults.inject("vkCmdDispatch", UNKNOWN, ALWAYS)
    listener = Listener(daemon)
    listener.round()
    run_job(daemon)
    for user in ("streams", "uploads"):
        daemon.wait_for_log(f"{user}: .* still does not work.*self-check")
        assert story(daemon, user) == {"driver": 2, "vulkan": 1, "cpu": 1}
    listener.round()
    assert (health(daemon), compute(daemon)) == ((200, "fallback"), ("cpu", "fallback"))


@BROKEN
def test_a_command_leaves_such_a_device_only_under_auto(spectrad, faults, call, result, words):
    faults.hides_software = True
    faults.inject(call, result, ALWAYS)
    np.save(spectrad.directory / "in.npy", ARRAY)
    for backend_name, status in (("vulkan", 1), ("auto", 0)):
        done = spectrad.run("array", "fft", "in.npy", "-o", "out.npy", env=faults.env,
                            settings={"compute.backend": backend_name, **NAMED})
        assert (done.returncode, words in done.stderr) == (status, True), done.stderr
    assert_close(np.load(spectrad.directory / "out.npy"), np.fft.fft(ARRAY))


def test_a_command_that_had_begun_its_output_starts_afresh(spectrad, faults):
    signals.write_wav(spectrad.directory / "in.wav", SAMPLES, RATE)
    settings = {**SETTINGS, "compute.backend": "vulkan", "compute.memory": "8M"}

    def analyze():
        done = spectrad.run("analyze", "in.wav", "-o", "out.npy", env=faults.env, settings=settings)
        assert done.returncode == 0, done.stderr
        return (spectrad.directory / "out.npy").read_bytes()

    waits = faults.inject("vkWaitForFences", DELAY, ALWAYS)
    whole = analyze()
    waits.lift()
    failure = faults.inject("vkWaitForFences", UNKNOWN, spare=waits.strikes - 1)
    assert (analyze(), failure.strikes) == (whole, 1)


def test_auto_gives_the_cpu_what_passes_the_limits_of_the_device(spectrad, faults):
    faults.buffer_range = 1 << 17
    settings = {**NAMED, "compute.memory": "8M", "limits.work": 1e6}
    daemon = serve(spectrad, faults, "auto", **settings)
    listener = Listener(daemon)
    listener.round()
    fits_nowhere = daemon.stream(fft_size=1 << 20, hop=256, scale="log", bands=8)
    assert "does not fit" in fits_nowhere.expect("error")["error"]
    assert (compute(daemon), story(daemon)) == (("vulkan", "ready"), {})

    options = {"window_size": 256, "fft_size": 65536, "hop": 256}
    large = daemon.stream(**options)
    listener.round()
    reference.analyse(SAMPLES, RATE, **options).assert_contains(large.read_frames(1))
    assert (compute(daemon), story(daemon)) == (("cpu", "fallback"), {"cpu": 1})
    assert re.search("streams: .* cannot take the work", daemon.log)

    long = signals.noise(65536)[:, 0].astype(np.float32)
    assert_close(Jobs(daemon, "array")("fft", long), np.fft.fft(long))
    assert "uploads: a job goes to the CPU back end" in daemon.log


@pytest.mark.sanitize
def test_jobs_that_share_a_failed_device_all_start_afresh(spectrad, faults):
    daemon = serve(spectrad, faults, **{"compute.memory": "8M"})
    daemon.feed(SAMPLES)
    path = "/v1/spectrogram?from=0&format=npy"
    whole = daemon.get(path).body
    faults.inject("vkWaitForFences", LOST, spare=8)
    faults.inject("vkWaitForFences", DELAY, ALWAYS, delay_s=0.01)
    with ThreadPoolExecutor(6) as pool:
        assert all(each.body == whole for each in pool.map(daemon.get, [path] * 6))
    assert story(daemon, "history") == {"lost": 1, "vulkan": 1}
    assert faults.devices == 2


def test_jobs_that_fit_the_budget_only_one_at_a_time_all_succeed(spectrad, faults):
    with Context("vulkan") as context:  # A discrete GPU has each buffer twice.
        budget = "8M" if context.device.software else "16M"
    daemon = serve(spectrad, faults, **{"compute.memory": budget})
    large, small = np.tile(ARRAY, (2560, 1)), np.tile(ARRAY, (160, 1))  # They need 7.5 and 0.5M.
    faults.inject("vkWaitForFences", DELAY, ALWAYS, delay_s=0.05)
    with ThreadPoolExecutor(4) as pool:
        arrays = [large, small, small, large]
        for array, result in zip(arrays, pool.map(partial(Jobs(daemon, "array"), "fft"), arrays)):
            assert_close(result, np.fft.fft(array))


def test_a_driver_stays_loaded_after_its_last_context(spectrad, faults):
    """Threads that have used NVIDIA's call into it as they end."""
    def libraries():
        return set(re.findall(r"/\S+\.so\S*", Path(f"/proc/{daemon.process.pid}/maps").read_text()))

    daemon = serve(spectrad, faults, "auto")
    loaded = libraries()
    faults.inject("vkAllocateMemory", NO_MEMORY, ALWAYS)
    Listener(daemon).round()
    assert compute(daemon) == ("cpu", "fallback")
    assert loaded <= libraries()


def test_vulkan_waits_for_a_full_device_and_refuses_only_what_never_fits(spectrad, faults):
    daemon = serve(spectrad, faults)
    listener = Listener(daemon)
    listener.round()
    shortage = faults.inject("vkAllocateMemory", NO_MEMORY, ALWAYS)
    newcomer = daemon.stream(window="flattop")
    daemon.wait_for_log("cannot open .*: the device is out of memory")
    assert health(daemon) == (503, None)
    shortage.lift()
    listener.round()
    assert len(newcomer.read_frames(10)) == 10

    faults.largest_allocation = 1 << 17
    before = story(daemon)
    greedy = daemon.stream(fft_size=65536, hop=256)
    assert "out of memory" in greedy.expect("error")["error"]
    assert greedy.expect("closed").code == 1013
    listener.round()
    assert story(daemon) == {**before, "memory": before["memory"] + 1}


def test_batches_shrink_to_the_memory_that_is_left(spectrad, faults):
    daemon = serve(spectrad, faults)
    faults.largest_allocation = 1 << 16
    client = daemon.stream(hop=8, unit="complex")
    daemon.stdin.write(SAMPLES[:8000])
    daemon.stdin.close()
    expected = reference.analyse(SAMPLES[:8000], RATE, window_size=256, hop=8, unit="complex")
    expected.assert_equals(client.read_to_end())
    assert list(story(daemon)) == ["memory"]
    assert daemon.log.count("trying smaller batches") == 1


def lose_for_good(spectrad, faults, reopening):
    """A daemon and its client, after the first attempt to reopen the device."""
    daemon = serve(spectrad, faults)
    absence = faults.inject("vkCreateDevice", reopening, ALWAYS)
    faults.inject("vkQueueSubmit", LOST)
    client = daemon.stream()
    wait_until(lambda: absence.strikes, "an attempt to reopen")
    return daemon, client


@pytest.mark.parametrize("reopening", [NO_DEVICE, HANG], ids=["fails", "hangs"])
def test_sigterm_does_not_wait_for_the_device(spectrad, faults, reopening):
    daemon, client = lose_for_good(spectrad, faults, reopening)
    daemon.stdin.write(SAMPLES[:100])
    client.wait_for_state("running")
    assert health(daemon) == (503, None)
    daemon.stop(timeout=2)


def test_a_hung_driver_is_told_from_an_idle_or_absent_device(spectrad, faults, tmp_path_factory):
    idle = spectrad.serve_pipe(RATE)
    idle.stream()
    absent, _ = lose_for_good(spectrad, Faults.create(tmp_path_factory.mktemp("a")), NO_DEVICE)
    stuck, _ = lose_for_good(spectrad, Faults.create(tmp_path_factory.mktemp("b")), HANG)
    daemon = serve(spectrad, faults)
    listener = Listener(daemon)
    listener.round()
    job_faults = Faults.create(tmp_path_factory.mktemp("c"))
    working = serve(spectrad, job_faults, **{"limits.job_time": "5s"})
    run_job(working)

    job_hang = job_faults.inject("vkWaitForFences", HANG, ALWAYS)
    hang = faults.inject("vkWaitForFences", HANG, ALWAYS)
    listener.feed()
    assert "job_time" in Jobs(working, "array").refusal(503, "fft", ARRAY)
    assert health(working) == (200, "ready")
    time.sleep(4.5)  # Only spares the asking.
    wait_for_health(daemon, 503)
    assert "hangs" in daemon.get("/healthz").json()["error"]
    assert compute(daemon) == compute(stuck) == ("vulkan", "stalled")
    assert compute(absent) == ("vulkan", "recovering")
    assert health(idle) == (200, "ready")
    wait_for_health(working, 503)
    assert "a job" in working.get("/healthz").json()["error"]
    assert working.metrics()("spectrad_compute_state", user="uploads", state="stalled") == 1
    working.wait_for_log("uploads: a job hangs")

    job_hang.lift()
    wait_for_health(working, 200, "ready")
    hang.lift()
    listener.hear()
    wait_for_health(daemon, 200, "ready")


@pytest.mark.parametrize("call, spare, result, cause", [
    pytest.param("vkWaitForFences", 0, LOST, "lost", marks=pytest.mark.sanitize),
    ("vkAllocateMemory", 2, NO_MEMORY, "memory"),
    ("vkCreateComputePipelines", 0, NO_MEMORY, "memory"),
])
def test_a_job_is_run_again_in_a_new_context(spectrad, faults, call, spare, result, cause):
    """The faults strike inside VkFFT. The validation layers report what it leaves behind."""
    daemon = serve(spectrad, faults)
    faults.inject(call, result, spare=spare)
    run_job(daemon)
    assert (story(daemon, "uploads"), story(daemon)) == ({cause: 1, "vulkan": 1}, {})
    assert faults.devices == 2
    assert f"({call}); rebuilding the context" in daemon.log


def test_a_job_that_had_begun_its_answer_starts_afresh(spectrad, faults):
    daemon = serve(spectrad, faults, **{"compute.memory": "8M"})
    daemon.stdin.write(SAMPLES)
    wait_until(lambda: daemon.source()["samples"] == len(SAMPLES), "the samples")
    path = "/v1/spectrogram?from=0&format=npy"
    daemon.get(path)
    waits = faults.inject("vkWaitForFences", DELAY, ALWAYS)
    whole = daemon.get(path).body
    waits.lift()
    assert waits.strikes > 2

    faults.inject("vkWaitForFences", LOST, spare=waits.strikes - 1)
    again = daemon.get(path)
    assert (again.status, again.body) == (200, whole)
    reference.analyse(SAMPLES, RATE, window_size=256, hop=64).assert_equals(decode(whole))
    assert story(daemon, "history") == {"lost": 1, "vulkan": 1}


def test_jobs_are_put_off_while_the_device_is_away(spectrad, faults):
    daemon = serve(spectrad, faults)
    run_job(daemon)
    absence = take_device_away(faults)
    refusal = Jobs(daemon, "array").post("fft", ARRAY)
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")
    assert "device has failed" in refusal.json()["error"]
    assert health(daemon) == (503, None)

    absence.lift()
    wait_for_health(daemon, 200, "ready")
    run_job(daemon)
    assert story(daemon, "uploads") == {"lost": 1, "vulkan": 1}


@pytest.mark.parametrize("backend_name", ["vulkan", "auto"])
def test_a_job_too_large_for_the_device_costs_one_rebuild(spectrad, faults, backend_name):
    daemon = serve(spectrad, faults, backend_name, **NAMED)
    faults.largest_allocation = 1 << 17
    large = np.tile(ARRAY, (400, 1))
    for _ in range(2):
        if backend_name == "auto":
            assert_close(Jobs(daemon, "array")("fft", large), np.fft.fft(large))
        else:
            assert "out of memory" in Jobs(daemon, "array").refusal(503, "fft", large)
    assert story(daemon, "uploads") == {"memory": 3, "vulkan": 1}
    assert health(daemon) == (200, "ready")

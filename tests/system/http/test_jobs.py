"""The worker: its queue, its time limit, cancelling, and what a job costs the daemon."""

import contextlib
import os
import select
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import PATIENCE_S, reference, signals, wait_until
from harness.faults import SystemFaults
from harness.jobs import assert_close, decode, npy
from harness.wire import Wire, head

pytestmark = pytest.mark.no_spectra

QUEUE_LENGTH, PLACES = 32, 3
NOISE = npy(np.random.default_rng(0).uniform(0, 65535, (64, 64)).astype(np.float32))
QUICK = "/v1/image/resample?width=8"
SLOW = "/v1/image/resample?width=5000&format=png&depth=16"  # Nearly all of it is compression.


def post(daemon, path, body=NOISE):
    response = daemon.request("POST", path, body=body)
    assert response.status == 200, response.text
    return response.body


def assert_busy(response, cause):
    assert response.status == 503
    assert cause in response.json()["error"] and int(response.headers["Retry-After"]) > 0


def start_slow_job(daemon, wire):
    before = daemon.processor_s()
    wire.post(SLOW, NOISE)
    wait_until(lambda: daemon.processor_s() > before + 0.03, "the job to run")


def square(side):
    return np.random.default_rng(side).standard_normal((side, side), np.float32)


@pytest.mark.sanitize
def test_a_full_queue_refuses_and_a_hang_up_frees_its_place(spectrad):
    daemon = spectrad.serve_pipe(8000)
    with contextlib.ExitStack() as stack:
        start_slow_job(daemon, stack.enter_context(Wire(daemon)))
        wires = [stack.enter_context(Wire(daemon)) for _ in range(QUEUE_LENGTH + 8)]
        # All pass the check of their heads, so it is the queue itself that refuses.
        for wire in wires:
            expect = {"Content-Length": len(NOISE), "Expect": "100-continue"}
            assert wire.ask("POST", SLOW, expect).status == 100
        for wire in wires:
            wire.send(NOISE)
        assert_busy(wires[-1].response(), "queue")
        assert_busy(wires[-1].ask("POST", QUICK, expect), "queue")
        assert not select.select([wire.socket for wire in wires[:QUEUE_LENGTH]], [], [], 0)[0]
        metrics = daemon.metrics()
        assert metrics("spectrad_jobs", lane="uploads") == QUEUE_LENGTH + 1
        assert 1 <= metrics("spectrad_jobs", lane="uploads", state="running") <= PLACES
        assert metrics("spectrad_spool_bytes", contents="uploads") >= QUEUE_LENGTH * len(NOISE)
        wires[5].close()
        assert daemon.get("/healthz").status == 200
        assert wires[-2].response().status == 503
        assert wires[-2].ask("POST", QUICK, expect).status == 100
    post(daemon, QUICK)


@pytest.mark.sanitize
def test_a_hang_up_cancels_a_running_job_and_those_that_wait(spectrad):
    daemon = spectrad.serve_pipe(8000)
    post(daemon, SLOW)
    whole_s = daemon.processor_s()
    with Wire(daemon) as running, Wire(daemon) as waiting:
        start_slow_job(daemon, running)
        waiting.post(SLOW, NOISE)
        waiting.send(head("GET", "/healthz"))  # Unread input must not hide the hang-up.
        wait_until(lambda: daemon.metrics()("spectrad_jobs", lane="uploads") == 2)
    wait_until(lambda: daemon.metrics()("spectrad_jobs", lane="uploads") == 0)
    # A sanitizer slows our resampling and not zlib, so that compression is no longer most of a job.
    each_s = (daemon.processor_s() - whole_s) / 2
    assert daemon.is_sanitized() or each_s < whole_s / 2
    assert daemon.metrics()("spectrad_finished_jobs_total", outcome="abandoned") == 2


def jobs_in(daemon, lane):
    return daemon.metrics()("spectrad_jobs", lane=lane)


@pytest.mark.sanitize
def test_short_jobs_on_the_past_overtake_costly_ones(spectrad):
    daemon = spectrad.serve_pipe(48000)
    samples = signals.noise(60 * 48000)
    daemon.feed(samples)
    with contextlib.ExitStack() as stack:
        for _ in range(4 * PLACES):  # Each would take an hour.
            stack.enter_context(Wire(daemon)).send(
                head("GET", "/v1/spectrum?from=0&window_size=65536&hop=1"))
        wait_until(lambda: jobs_in(daemon, "history") == 4 * PLACES)
        assert len(daemon.get("/v1/audio?from=-1s").body) // 4 in range(48000, 48100)
        picture = decode(daemon.get("/v1/spectrogram?from=0&to=9600&format=npy").body)
        reference.analyse(samples[:9600], 48000).assert_equals(picture)
        assert jobs_in(daemon, "history") == 4 * PLACES


def test_short_uploads_overtake_costly_ones_which_wait_for_memory(spectrad):
    daemon = spectrad.serve_pipe(8000)
    before = daemon.resident_bytes()
    with contextlib.ExitStack() as stack:
        for _ in range(4 * PLACES):  # Each holds 256 MB while it compresses.
            stack.enter_context(Wire(daemon)).post(SLOW.replace("5000", "8000"), NOISE)
        wait_until(lambda: daemon.resident_bytes() > before + 2e8)
        values = square(512)
        assert_close(decode(post(daemon, "/v1/array/fft", npy(values))), np.fft.fft(values))
        assert decode(post(daemon, QUICK)).shape == (8, 8)
        assert jobs_in(daemon, "uploads") == 4 * PLACES
    assert daemon.is_sanitized() or daemon.peak_resident_bytes() - before < 4e8


@pytest.mark.sanitize
def test_jobs_that_run_at_once_give_what_each_gives_alone(spectrad, backend):
    daemon = spectrad.serve_pipe(8000, settings=backend)
    sound = signals.write_wav(spectrad.directory / "a.wav", signals.noise(200000), 8000)
    requests = [("/v1/array/fft?ndim=2", npy(square(512))), ("/v1/image/fft", npy(square(512))),
                ("/v1/spectrogram?format=npy&hop=64&window_size=256", sound.read_bytes())]
    alone = [post(daemon, *each) for each in requests]
    with ThreadPoolExecutor(9) as pool:
        assert list(pool.map(lambda each: post(daemon, *each), requests * 3)) == alone * 3


def test_memory_follows_the_picture_and_not_the_reach_of_a_kernel(spectrad):
    daemon = spectrad.serve_pipe(8000)
    before, pixels = daemon.resident_bytes(), square(8)
    for query in ("kernel=gaussian:1200", "kernel=box:10000&edge=wrap"):
        blurred = decode(post(daemon, f"/v1/image/convolve?{query}", npy(pixels)))
        np.testing.assert_allclose(blurred, pixels.mean(), atol=1e-5)
    assert daemon.is_sanitized() or daemon.peak_resident_bytes() - before < 2e7


def test_the_plans_of_long_lines_do_not_pile_up(spectrad):
    # Without the threshold, glibc would keep what the plans have freed.
    daemon = spectrad.serve_pipe(8000, env={"MALLOC_MMAP_THRESHOLD_": 1 << 17})
    if daemon.is_sanitized():
        pytest.skip("a sanitizer takes memory of its own")
    post(daemon, "/v1/array/fft", npy(np.zeros(1000003)))
    after_one = daemon.resident_bytes()
    post(daemon, "/v1/array/fft", npy(np.zeros(1000033)))  # Each plan holds about 50 MB.
    assert daemon.resident_bytes() - after_one < 2e7


def test_an_idle_daemon_gives_back_what_its_jobs_have_freed(spectrad):
    daemon = spectrad.serve_pipe(8000)
    if daemon.is_sanitized():
        pytest.skip("a sanitizer takes memory of its own")
    daemon.stdin.write(np.zeros(400000, np.float32))
    wait_until(lambda: daemon.source()["samples"] == 400000)
    figure = "/v1/spectrogram?width=2400&height=1600"
    assert daemon.get(figure).status == 200
    after_one = daemon.resident_bytes()
    for _ in range(2):  # From the second on, glibc takes the figure from the thread's arena.
        assert daemon.get(figure).status == 200
    assert daemon.get("/v1/spectrogram?hop=64&scale=bins&format=npy").status == 200  # Many batches.
    wait_until(lambda: daemon.resident_bytes() - after_one < 3e6, "the memory to go back")


def test_a_job_may_outlast_the_timeouts_of_libwebsockets(spectrad):
    faults = SystemFaults.create(spectrad.directory)
    daemon = spectrad.serve_pipe(8000, settings={"limits.job_time": "1h"}, env=faults.env)
    with Wire(daemon) as running, Wire(daemon) as waiting:
        start_slow_job(daemon, running)
        waiting.post(SLOW, NOISE)
        wait_until(lambda: daemon.metrics()("spectrad_jobs", lane="uploads") == 2)
        faults.skipped_s += 600
        daemon.status()  # Wakes the network thread, to find the time gone.
        assert not select.select([running.socket, waiting.socket], [], [], 0)[0]
        for wire in (running, waiting):
            assert wire.response().status == 200
            assert wire.ask("GET", "/healthz").status == 200


@pytest.mark.sanitize
def test_job_time_is_answered_while_the_worker_is_inside_the_shader_compiler(spectrad):
    settings = {"compute.backend": "vulkan", "limits.job_time": "1s", "compute.cache": "none"}
    uncached = {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0"}
    daemon = spectrad.serve_pipe(8000, settings=settings, env=uncached)
    began = time.monotonic()
    response = daemon.request("POST", "/v1/image/fft", body=npy(square(1019)))
    if response.status == 200:
        pytest.skip("this device plans within the limit")
    assert_busy(response, "limits.job_time")
    assert 1 <= time.monotonic() - began < 2
    daemon.stop(timeout=2)


@pytest.mark.sanitize
def test_sigterm_ends_it_in_the_middle_of_jobs(spectrad):
    daemon = spectrad.serve_pipe(8000)
    with Wire(daemon) as running, Wire(daemon) as waiting, Wire(daemon) as uploading:
        start_slow_job(daemon, running)
        waiting.post(SLOW, NOISE)
        uploading.send(head("POST", QUICK, {"Content-Length": 10**7}) + bytes(5 * 10**6))
        daemon.stop(timeout=2)
        assert waiting.rest() == b""


def test_every_thread_of_a_job_yields_to_streams(spectrad, backend):
    def niceness():
        threads = os.listdir(f"/proc/{daemon.process.pid}/task")
        return {thread: os.getpriority(os.PRIO_PROCESS, int(thread)) for thread in threads}

    daemon = spectrad.serve_pipe(8000, settings=backend)
    own, before = os.getpriority(os.PRIO_PROCESS, 0), niceness()
    post(daemon, QUICK)
    started = [value for thread, value in niceness().items() if thread not in before]
    assert started and min(started) >= min(own + 10, 19)
    assert os.getpriority(os.PRIO_PROCESS, daemon.process.pid) == own


def test_a_live_stream_beside_a_large_job_loses_no_frame(spectrad, backend):
    daemon = spectrad.serve("demo", settings=backend)
    if daemon.status()["compute"]["software"]:
        pytest.skip("on a busy machine, software Vulkan does not keep up with a live source")
    client = daemon.stream()
    frames = client.read_frames(1)
    values = square(4096)
    with ThreadPoolExecutor() as pool:
        job = pool.submit(post, daemon, "/v1/image/fft?half=true", npy(values))
        caught_up = None
        while caught_up is None or frames.end_sample < caught_up:
            previous, frames = frames, client.read_frames(1)
            assert (frames.dropped, frames.sample) == (0, previous.end_sample)
            if caught_up is None and job.done():
                caught_up = daemon.source()["samples"]
    spectrum = decode(job.result(PATIENCE_S))
    np.testing.assert_allclose(spectrum[0], np.fft.rfft(values.sum(0, dtype=float)), atol=0.1)


def test_a_size_seen_before_is_not_planned_again(spectrad):
    """Planning on Vulkan leaves a file in the plan cache."""
    cache = spectrad.directory / "plans"
    settings = {"compute.backend": "vulkan", "compute.cache": cache}
    daemon = spectrad.serve_pipe(8000, settings=settings)

    def plans(side):
        shutil.rmtree(cache, ignore_errors=True)
        post(daemon, "/v1/image/fft", npy(square(side)))
        return bool(list(cache.glob("*.spectrad-plan")))

    assert [plans(side) for side in (16, 16, 32, 16, 32)] == [True, False, True, False, False]


@pytest.mark.parametrize("path", [
    "image/fft", "image/fft?format=png", "image/dct", "image/resample?scale=0.5",
    "array/fft?ndim=2", "image/convolve?kernel=gaussian:3", "image/filter?lowpass=0.1",
])
def test_memory_is_at_most_three_times_input_and_output_as_floats(spectrad, path):
    daemon = spectrad.serve_pipe(8000)
    if daemon.is_sanitized():
        pytest.skip("a sanitizer takes memory of its own")
    before, values = daemon.resident_bytes(), square(2048)
    for _ in range(2):
        body = post(daemon, f"/v1/{path}", npy(values))
    output = decode(body)
    output_bytes = output.size * max(output.itemsize, 4)
    ratio = (daemon.peak_resident_bytes() - before) / (values.nbytes + output_bytes)
    print(f"{path}: {ratio:.2f} times")
    assert ratio <= 3

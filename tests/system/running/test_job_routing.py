"""Where jobs compute under `auto`. Lavapipe passes for a GPU, and the CPU back end is held up."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest

from harness import reference, signals, wait_until
from harness.faults import ALWAYS, DELAY, HANG, LOST, NO_HOST_MEMORY
from harness.jobs import Jobs, assert_close, decode
from harness.sandbox import BINARY
from harness.waiting import PATIENCE_S

CPU = "fftwf_execute_dft"
RATE, CHANNELS = 8000, 64
ARRAY = signals.noise(64, 3).T.astype(np.float32)

# Only the first channel is analysed. The others fill the batches, so that few frames make many.
ANALYSIS = {"window_size": 256, "hop": 64, "select": 1}
BATCH_FRAMES = 253
SAMPLES = signals.noise(64 * 11 * BATCH_FRAMES).astype(np.float32)
SAMPLES *= np.linspace(1, 0.1, len(SAMPLES), dtype=np.float32)[:, None]  # So that weights matter.


@pytest.fixture
def faults(faults):
    faults.hides_software = True
    return faults


def serve(spectrad, faults):
    settings = {"compute.backend": "auto", "compute.memory": "256M", "source.main.history": "30s"}
    return spectrad.serve_pipe(RATE, CHANNELS, settings=settings, env=faults.env)


def widened(samples):
    return np.pad(samples, ((0, 0), (0, CHANNELS - 1)))


def counts(daemon):
    """Of computations on the CPU, of those on Vulkan, and of trials."""
    metrics = daemon.metrics()
    return (*(metrics("spectrad_job_computations_total", backend=each)
              for each in ("cpu", "vulkan")), metrics("spectrad_job_trials_total"))


def wait_for_trials(daemon, count):
    wait_until(lambda: counts(daemon)[2] == count, "the trial to end")


def run_slowly(daemon, faults, array=ARRAY, delay_s=0.02):
    slowness = faults.inject(CPU, DELAY, times=2, delay_s=delay_s)  # A self-check may take one.
    assert_close(Jobs(daemon, "array")("fft", array), np.fft.fft(array))
    slowness.lift()


def hold_fourth_batch(faults):
    """Returns the rule. Held until the trial is over, the CPU is sure to seem the slower."""
    hold = faults.inject(CPU, HANG, ALWAYS, spare=3 * BATCH_FRAMES + 50)
    faults.inject(CPU, DELAY, spare=10, delay_s=0.1)  # So that the job looks long.
    return hold


@pytest.mark.sanitize
@pytest.mark.parametrize("call", ["vkCreateDevice", "vkCreateComputePipelines"])
def test_neither_jobs_nor_the_stop_wait_for_a_trial_and_trials_do_not_pile_up(
        spectrad, faults, call):
    daemon = serve(spectrad, faults)
    hang = faults.inject(call, DELAY, ALWAYS, delay_s=1000)
    for length in range(60, 64):
        run_slowly(daemon, faults, ARRAY[:, :length])
    wait_until(lambda: hang.strikes, "the trial to begin")
    assert (counts(daemon), hang.strikes) == ((4, 0, 0), 1)
    assert daemon.status()["compute"]["backend"] == "vulkan"
    daemon.stop()


@pytest.mark.parametrize("kind", ["array", "image"])
def test_later_jobs_of_a_shape_go_to_the_faster_gpu_and_compile_nothing(spectrad, faults, kind):
    daemon = serve(spectrad, faults)
    expected = np.fft.fft(ARRAY) if kind == "array" else np.fft.fft2(ARRAY)
    delay_s = 0.05
    while counts(daemon)[1] == 0:
        assert delay_s < PATIENCE_S
        slowness = faults.inject(CPU, DELAY, ALWAYS, delay_s=delay_s)
        assert_close(Jobs(daemon, kind)("fft", ARRAY), expected)
        slowness.lift()
        wait_for_trials(daemon, 1)
        delay_s *= 2
    on_cpu = counts(daemon)[0]
    hang = faults.inject("vkCreateComputePipelines", HANG, ALWAYS)
    assert_close(Jobs(daemon, kind)("fft", ARRAY), expected)
    assert (counts(daemon), hang.strikes) == ((on_cpu, 2, 1), 0)
    hang.lift()

    faults.inject("vkQueueSubmit", LOST)
    assert_close(Jobs(daemon, kind)("fft", ARRAY), expected)
    assert counts(daemon)[:2] == (on_cpu + 1, 3)


def test_a_trial_that_cannot_compile_ends_in_the_fallback(spectrad, faults):
    daemon = serve(spectrad, faults)
    faults.inject("vkCreateComputePipelines", NO_HOST_MEMORY, ALWAYS)
    run_slowly(daemon, faults)
    wait_for_trials(daemon, 1)
    run_slowly(daemon, faults)
    assert counts(daemon) == (2, 0, 1)
    assert daemon.get("/healthz").json()["compute"] == "fallback"


@pytest.mark.parametrize("options", [
    {},
    pytest.param({"width": 9, "merge": "mean", "scale": "log", "bands": 16, "weighting": "a"},
                 marks=pytest.mark.sanitize),
    {"width": 9, "merge": "max"},
    {"width": 1, "merge": "mean", "unit": "amplitude"},
], ids=["frames", "mean", "max", "one group"])
def test_a_long_job_moves_to_the_gpu_midway_and_the_next_begins_there(spectrad, faults, options):
    daemon = serve(spectrad, faults)
    daemon.feed(widened(SAMPLES))
    path = "/v1/spectrogram?" + urlencode({"from": 0, "format": "npy", **ANALYSIS, **options})
    expected = reference.analyse(SAMPLES, RATE, **ANALYSIS, **options)
    hold = hold_fourth_batch(faults)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(daemon.get, path)
        try:
            wait_for_trials(daemon, 1)
        finally:
            hold.lift()
    expected.assert_equals(decode(answer.result().body))
    assert counts(daemon) == (1, 1, 1)
    expected.assert_equals(decode(daemon.get(path).body))
    assert counts(daemon) == (1, 2, 1)


def test_a_job_whose_gpu_is_lost_as_it_moves_goes_on_from_there(spectrad, faults):
    daemon = serve(spectrad, faults)
    daemon.feed(widened(SAMPLES))
    options = {"width": 9, "merge": "mean", **ANALYSIS}
    hold = hold_fourth_batch(faults)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(daemon.get, "/v1/spectrogram?from=0&format=npy&" + urlencode(options))
        try:
            wait_for_trials(daemon, 1)
            loss = faults.inject("vkQueueSubmit", LOST)
        finally:
            hold.lift()
    reference.analyse(SAMPLES, RATE, **options).assert_equals(decode(answer.result().body))
    assert (loss.strikes, counts(daemon)[0]) == (1, 2)


# ---- Commands

OPTIONS = [f"{key}={value}" for key, value in ANALYSIS.items()]


def trial_thread(process):
    """The driver's threads begin later, and inherit its name."""
    threads = sorted(Path(f"/proc/{process.pid}/task").iterdir(), key=lambda each: int(each.name))
    return next(each for each in threads if (each / "comm").read_text() == "trial\n")


def test_a_command_opens_no_device_for_a_picture(spectrad, faults):
    opening = faults.inject("vkCreateDevice", HANG, ALWAYS)
    faults.inject(CPU, DELAY, times=2, delay_s=0.02)
    np.save(spectrad.directory / "in.npy", ARRAY)
    assert spectrad.run("image", "fft", "in.npy", "-o", "out.npy", env=faults.env).returncode == 0
    assert_close(np.load(spectrad.directory / "out.npy"), np.fft.fft2(ARRAY))
    assert opening.strikes == 0


def analyze_beside_trial(spectrad, faults, path, *options, opens=True):
    """Checks that the command's last batches go to the GPU, if that opens."""
    hold = hold_fourth_batch(faults)
    opening = faults.inject("vkCreateDevice", HANG, ALWAYS)
    submissions = faults.inject("vkQueueSubmit", DELAY, ALWAYS)
    process = subprocess.Popen([BINARY, "analyze", path, "-o", "out.npy", *OPTIONS, *options],
                               cwd=spectrad.directory, env=spectrad.environment(faults.env))
    spectrad.callback(process.kill)
    wait_until(lambda: opening.strikes, "the trial to begin")
    if opens:
        thread = trial_thread(process)
        opening.lift()
        wait_until(lambda: not thread.exists(), "the trial to end")
    in_trial = submissions.strikes
    hold.lift()
    assert process.wait(PATIENCE_S) == 0
    assert (submissions.strikes > in_trial) == opens
    return np.load(spectrad.directory / "out.npy")


@pytest.mark.parametrize("opens", [True, False], ids=["opens", "hangs"])
def test_a_long_command_moves_if_the_device_opens_and_else_ends_without_it(spectrad, faults, opens):
    signals.write_wav(spectrad.directory / "in.wav", widened(SAMPLES), RATE)
    values = analyze_beside_trial(spectrad, faults, "in.wav", "width=9", "merge=mean", opens=opens)
    reference.analyse(SAMPLES, RATE, width=9, merge="mean", **ANALYSIS).assert_equals(values)


def test_a_group_that_moves_counts_no_frames_of_its_gaps(spectrad, faults):
    folder = spectrad.directory / "folder"
    folder.mkdir()
    takes = np.split(SAMPLES, [5 * RATE, 18 * RATE])
    for second, take in zip((0, 10, 30), takes):
        signals.write_wav(folder / f"20260101_0000{second:02}.wav", widened(take), RATE)
    values = analyze_beside_trial(spectrad, faults, folder, "width=1", "merge=mean", "unit=power")
    spectra = [reference.transform(take, reference.window_of("hann", 256), 64, 256)
               for take in takes]
    assert_close(values[0], np.mean(np.abs(np.concatenate(spectra)) ** 2, axis=0), 1e-5)


# ---- Folders

def test_a_folder_keeps_its_trial_from_one_file_to_the_next(spectrad, faults):
    folder, draft = spectrad.directory / "folder", spectrad.directory / "draft"
    folder.mkdir()
    daemon = spectrad.serve(
        config=f"[archive]\nfolder = {folder}-archive\n[source.cards]\ninput = folder:{folder}\n",
        settings={"compute.backend": "auto", "compute.memory": "16M"}, env=faults.env)

    def add_file(minute):
        signals.write_wav(draft, SAMPLES[:1500], 500)
        draft.replace(folder / f"20260101_00{minute:02}00.wav")

    transforms = faults.inject(CPU, DELAY, ALWAYS, delay_s=0.1)
    opening = faults.inject("vkCreateDevice", HANG, ALWAYS)
    add_file(0)
    wait_until(lambda: opening.strikes, "the trial to begin")
    wait_until(lambda: daemon.source()["state"] == "ended", "the file to be read")
    thread = trial_thread(daemon.process)
    opening.lift()
    wait_until(lambda: not thread.exists(), "the trial to end")

    on_cpu, submissions = transforms.strikes, faults.inject("vkQueueSubmit", DELAY, ALWAYS)
    add_file(1)
    wait_until(lambda: submissions.strikes, "the GPU to compute")
    assert transforms.strikes == on_cpu

"""Whole jobs under backend = vulkan, cpu and auto, as commands and in the daemon.

"First" has an empty plan cache and an empty cache of the driver. "Later" is the median of the same
job repeated, once the daemon has come to rest. Requests are timed to their last byte, and commands
to their exit. Every result is checked. Prints a Markdown table, and exits with 1 if `auto` is ever
more than 15% and 10 ms behind the better of the other two.
"""

import argparse
import io
import json
import os
import statistics
import sys
import tempfile
import time
import wave
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from history_gpu import PERIOD, RATE, check, check_levels, fetch, fill, periods
from harness import reference, signals, wait_until
from harness.jobs import Jobs, decode
from harness.sandbox import Sandbox

BACKENDS = ("vulkan", "cpu", "auto")
MOST_RATIO, MOST_MORE_MS = 1.15, 10
SONG_S, LIVE_S = 200, 2
LIVE = {"scale": "log", "bands": 128, "fps": 10}


@dataclass
class Job:
    name: str
    run: Callable[[], bytes]
    check: Callable[[bytes], None]


def encode(picture: Image.Image, kind: str) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, quality=90)
    return file.getvalue()


def brightness(picture: Image.Image) -> np.ndarray:
    return np.asarray(picture.convert("L"), float)


class Inputs:
    """The jobs' files, and the checks of their results."""

    def __init__(self, folder: Path, seconds: int) -> None:
        self.folder, self.seconds = folder, seconds
        self.stereo = signals.quantize(signals.noise(PERIOD, channels=2), "s16")
        self.figures: dict[str, np.ndarray] = {}
        for name, length_s in (("song.wav", min(SONG_S, seconds)), ("hour.wav", seconds)):
            with wave.open(str(folder / name), "wb") as file:
                file.setparams((2, 2, RATE, 0, "NONE", ""))
                for data in periods(self.stereo, "s16", length_s * RATE):
                    file.writeframesraw(data)

        seed = Image.fromarray(np.random.default_rng(0).integers(0, 256, (300, 400, 3), "u1"))
        small = seed.resize((1152, 870), Image.BICUBIC).convert("L")
        (folder / "small.png").write_bytes(encode(small, "PNG"))
        magnitudes = np.log1p(np.abs(np.fft.fftshift(np.fft.fft2(np.asarray(small)))))
        self.magnitudes = 255 * magnitudes / magnitudes.max()
        (folder / "large.jpg").write_bytes(encode(seed.resize((4000, 3000), Image.BICUBIC), "JPEG"))
        self.thumbnail = brightness(
            Image.open(folder / "large.jpg").resize((1000, 750), Image.LANCZOS))

    def check_figure(self, name: str, body: bytes) -> None:
        """A figure has no reference, so the back ends must agree on it."""
        figure = decode(body).astype(float)
        assert figure.std() > 1
        assert np.abs(figure - self.figures.setdefault(name, figure)).mean() < 0.01

    def check_spectrum(self, weighting: str, body: bytes) -> None:
        check_levels(json.loads(body), self.stereo, weighting)

    def check_history(self, body: bytes) -> None:
        check(decode(body), self.stereo[:, :1], self.seconds * RATE)

    def check_fft(self, body: bytes) -> None:
        assert np.abs(decode(body) - self.magnitudes).max() < 1

    def check_thumbnail(self, body: bytes) -> None:
        picture = Image.open(io.BytesIO(body))
        assert np.abs(brightness(picture) - self.thumbnail).mean() < 4  # JPEG's own loss


def empty_caches(folder: Path) -> dict[str, str]:
    cache = tempfile.mkdtemp(dir=folder)
    return dict.fromkeys(
        ("XDG_CACHE_HOME", "MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH"), cache)


def commands(inputs: Inputs, sandbox: Sandbox, backend: str) -> Iterator[Job]:
    def command(output: str, *words: str) -> Callable[[], bytes]:
        env = empty_caches(inputs.folder)

        def run() -> bytes:
            done = sandbox.run(*words, "-o", output, settings={"compute.backend": backend}, env=env,
                               timeout=None)
            assert done.returncode == 0, done.stderr
            return (inputs.folder / output).read_bytes()

        return run

    for name, file in ((f"{SONG_S} s", "song.wav"), ("an hour", "hour.wav")):
        yield Job(f"`analyze`, {name} of stereo to PNG", command("out.png", "analyze", file),
                  partial(inputs.check_figure, file))
    yield Job("`analyze`, an hour to JSON", command("out.json", "analyze", "hour.wav"),
              partial(inputs.check_spectrum, "z"))
    yield Job("`image fft`, 1 MP", command("out.png", "image", "fft", "small.png"),
              inputs.check_fft)
    yield Job("`image resample`, 12 MP JPEG to 1000 wide",
              command("out.jpg", "image", "resample", "large.jpg", "width=1000"),
              inputs.check_thumbnail)


def serve(sandbox: Sandbox, backend: str, channels: int, history_s: int) -> Any:
    settings = {"compute.backend": backend, "source.main.history": f"{history_s}s"}
    return sandbox.serve_pipe(RATE, channels, "s16", settings=settings,
                              env=empty_caches(sandbox.directory))


def ask(daemon: Any, path: str, upload: bytes | None = None) -> bytes:
    response = daemon.request("POST" if upload else "GET", path, body=upload)
    assert response.status == 200, response.text
    return bytes(response.body)


def requests(inputs: Inputs, sandbox: Sandbox, backend: str) -> Iterator[tuple[Job, Any]]:
    """Each job with the daemon that it asks."""
    daemon = serve(sandbox, backend, 1, inputs.seconds)
    fill(daemon, inputs.stereo[:, :1], "s16", inputs.seconds * RATE)
    yield Job("an hour of history to 1,920 columns", lambda: fetch(daemon)[1],
              inputs.check_history), daemon
    daemon.stop()

    daemon = serve(sandbox, backend, 2, inputs.seconds)
    fill(daemon, inputs.stereo, "s16", inputs.seconds * RATE)
    for weighting in "za":
        yield Job(f"`/v1/spectrum` of an hour, `weighting={weighting}`",
                  partial(ask, daemon, f"/v1/spectrum?from=0&weighting={weighting}"),
                  partial(inputs.check_spectrum, weighting)), daemon

    song, small, large = (
        (inputs.folder / name).read_bytes() for name in ("song.wav", "small.png", "large.jpg"))
    pictures = Jobs(daemon, "image")
    yield Job("`/v1/image/fft`, 1 MP", partial(pictures.file, "fft", small),
              inputs.check_fft), daemon
    yield Job("`/v1/image/resample`, 12 MP JPEG to 1000 wide",
              partial(pictures.file, "resample", large, width=1000, format="jpeg"),
              inputs.check_thumbnail), daemon
    yield Job(f"`/v1/spectrogram`, {SONG_S} s of stereo to PNG",
              partial(ask, daemon, "/v1/spectrogram?format=png", song),
              partial(inputs.check_figure, "upload")), daemon
    daemon.stop()


def time_job(job: Job, daemon: Any, repeats: int) -> dict[str, float]:
    times, results = [], set()
    for turn in range(1 + repeats):
        if daemon and turn == 1:
            wait_until(lambda: daemon.busy_share(0.2) < 0.05, "the daemon to rest")
        start = time.perf_counter()
        result = job.run()
        times.append(1000 * (time.perf_counter() - start))
        results.add(result)
    for result in results:
        job.check(result)
    return {"first": times[0], "later": statistics.median(times[1:])}


def live_cores(sandbox: Sandbox, backend: str, channels: int) -> float:
    """Processor seconds for each second of sound, which is written in real time."""
    tenth = signals.quantize(signals.noise(RATE // 10, channels=2), "s16")
    data = signals.to_bytes(np.tile(tenth, channels // 2), "s16")
    daemon = serve(sandbox, backend, channels, 0)
    assert daemon.status()["compute"]["backend"] == ("cpu" if backend == "cpu" else "vulkan")
    client = daemon.stream(**LIVE)
    expected = reference.analyse(np.tile(tenth, (10 * LIVE_S, 1)), RATE, **LIVE)
    with ThreadPoolExecutor() as pool:
        frames = pool.submit(client.read_frames, len(expected))
        start_s, start_cpu_s = time.perf_counter(), daemon.processor_s()
        for turn in range(1, 10 * LIVE_S + 1):
            daemon.stdin.write(data)
            time.sleep(max(0, start_s + turn / 10 - time.perf_counter()))
        cores = (daemon.processor_s() - start_cpu_s) / LIVE_S
    expected.assert_equals(frames.result().values[:, -2:])
    daemon.stop()
    return float(cores)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["commands", "daemon", "live"], action="append")
    parser.add_argument("--rounds", type=int, default=1, help="takes the median of so many")
    parser.add_argument("--repeats", type=int, default=3, help="of each job, after its first time")
    parser.add_argument("--cores", type=int, help="uses only so many")
    parser.add_argument("--seconds", type=int, default=3600, help="in place of the hour")
    parser.add_argument("--channels", type=int, default=4096, help="of the live source")
    arguments = parser.parse_args()
    parts = arguments.only or ["commands", "daemon", "live"]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:arguments.cores])

    rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder)) as sandbox:
        inputs = Inputs(Path(folder), arguments.seconds)
        for backend in BACKENDS * arguments.rounds:
            def measure(job: Job, daemon: Any = None) -> None:
                for when, ms in time_job(job, daemon, arguments.repeats).items():
                    rows[f"{job.name}: {when}"][backend].append(ms)
                    print(f"{backend}: {job.name}: {when}: {ms:.0f} ms", file=sys.stderr)

            for job in commands(inputs, sandbox, backend) if "commands" in parts else ():
                measure(job)
            for job, daemon in requests(inputs, sandbox, backend) if "daemon" in parts else ():
                measure(job, daemon)
        cores = [live_cores(sandbox, each, arguments.channels)
                 for each in BACKENDS if "live" in parts]

    print("| job, in milliseconds | `vulkan` | `cpu` | `auto` | |\n|---|---|---|---|---|")
    misses = 0
    for name, times in rows.items():
        vulkan, cpu, auto = (statistics.median(times[backend]) for backend in BACKENDS)
        is_missed = auto > MOST_RATIO * min(vulkan, cpu) + MOST_MORE_MS
        misses += is_missed
        print(f"| {name} | {vulkan:.0f} | {cpu:.0f} | {auto:.0f} | {'missed' * is_missed} |")
    if cores:
        print(f"| {arguments.channels:,} live channels, 128 bands at `fps=10`, in cores |",
              *(f"{each:.2f} |" for each in cores), "|")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())

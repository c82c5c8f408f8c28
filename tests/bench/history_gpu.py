"""How long /v1/spectrogram takes for an hour of a source's past, from request to last byte.

48 kHz mono goes to 1,920 columns of 512 log bands, at 2048/512, with every frame counted.
Exits with 1 if the median for npy is not under 100 ms.
"""

import argparse
import io
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from harness import reference, signals, wait_until  # noqa: E402
from harness.sandbox import Sandbox  # noqa: E402

RATE, WINDOW, HOP, WIDTH = 48000, 2048, 512, 1920
BANDS: dict[str, Any] = {"scale": "log", "bands": 512}
PERIOD = 1_000_003  # Prime, so that no two columns see the noise alike.
TARGET_MS = 100


def fill(daemon: Any, noise: np.ndarray, sample_format: str, length: int) -> None:
    data = signals.to_bytes(noise, sample_format)
    for first in range(0, length, PERIOD):
        daemon.stdin.write(data[:min(PERIOD, length - first) * (len(data) // PERIOD)])
    wait_until(lambda: daemon.source("main")["samples"] == length)


def fetch(daemon: Any, **options: Any) -> tuple[float, bytes]:
    query = urlencode({"from": 0, "width": WIDTH, "format": "npy", **BANDS, **options})
    start = time.perf_counter()
    response = daemon.get(f"/v1/spectrogram?{query}")
    elapsed_ms = 1000 * (time.perf_counter() - start)
    assert response.status == 200, response.text
    return elapsed_ms, response.body


def check(values: np.ndarray, noise: np.ndarray, length: int) -> None:
    frames = 1 + (length - WINDOW) // HOP
    group = -(-frames // WIDTH)
    assert values.shape == (-(-frames // group), 1, BANDS["bands"])
    for column in np.linspace(0, len(values) - 1, 40).astype(int):
        first = column * group * HOP
        end = min(length, first + (group - 1) * HOP + WINDOW)
        expected = reference.analyse(noise[np.arange(first, end) % PERIOD], RATE, width=1, **BANDS)
        expected.assert_equals(values[column:column + 1])


def report(daemon: Any, label: str, **options: Any) -> float:
    times = [fetch(daemon, **options)[0] for _ in range(9)]
    median = statistics.median(times)
    print(f"  {label:<32} median {median:7.1f} ms, from {min(times):.1f} to {max(times):.1f}")
    return median


def measure(sandbox: Sandbox, backend: str, sample_format: str, seconds: int) -> float:
    noise = signals.quantize(signals.noise(PERIOD), sample_format)
    daemon = sandbox.serve_pipe(RATE, 1, sample_format, settings={
        "compute.backend": backend, "source.main.history": f"{seconds}s"})
    fill(daemon, noise, sample_format, seconds * RATE)
    first_ms, body = fetch(daemon)
    check(np.load(io.BytesIO(body)), noise, seconds * RATE)
    print(f"{sample_format} on {daemon.status()['compute']['device']}: right; "
          f"the first request took {first_ms:.0f} ms")
    median = report(daemon, "npy")
    report(daemon, "bare PNG", format="png", axes="false")
    report(daemon, "figure", format="png")
    report(daemon, "one column: a small answer", width=1)
    report(daemon, "hop 2048: a quarter of the work", width=1, hop=WINDOW)
    report(daemon, "a tenth of the span", to=seconds * RATE // 10)
    report(daemon, "one frame: the fixed cost", to=WINDOW)
    time.sleep(2)
    print(f"  npy after 2 s of rest: {fetch(daemon)[0]:.1f} ms")
    return median


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="vulkan")
    parser.add_argument("--seconds", type=int, default=3600)
    arguments = parser.parse_args()
    medians = []
    for sample_format in ("s16", "f32"):
        with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder)) as sandbox:
            medians.append(measure(sandbox, arguments.backend, sample_format, arguments.seconds))
    return int(max(medians) >= TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())

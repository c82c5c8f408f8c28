"""What the comparisons on an NVIDIA GPU share."""

import json
import os
import statistics
import subprocess
from pathlib import Path
from typing import Any, Callable

import torch

SPECTRAD = os.environ.get("SPECTRAD", Path(__file__).resolve().parents[2] / "build" / "spectrad")
RUNS = 10


def spectrad_report(rows: str) -> Any:
    command = [SPECTRAD, "bench", rows, "--json", "--set", "compute.backend=vulkan"]
    return json.loads(subprocess.check_output(command))


def device_seconds(run: Callable[[], Any]) -> float:
    """As spectrad times itself: the median of several bursts, on the device's clock."""
    times = []
    for _ in range(9):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        run()  # Keeps the device busy, so that the host's launching is not timed.
        start.record()
        for _ in range(RUNS):
            run()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3 / RUNS)
    return float(statistics.median(times))

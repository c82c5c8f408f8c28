#!/usr/bin/env python3
"""Pictures on an NVIDIA GPU: spectrad beside cuFFT and PyTorch. Needs CuPy and PyTorch.

The data is random and stays on the device. The peers are checked against SciPy and Pillow first.
"""

from typing import Any

import cupy
import numpy as np
import scipy.fft
import torch
from cupyx.scipy.fft import get_fft_plan
from PIL import Image

from gpu_common import device_seconds, spectrad_report


def require_close(name: str, found: Any, right: Any) -> None:
    if not np.abs(found - right).max() <= 1e-5 * np.abs(right).max():
        raise SystemExit(f"{name} is wrong")


def cufft(planes: Any, real: bool) -> float:
    planes = planes if real else planes + 1j * planes[:, ::-1]
    source = cupy.asarray(planes)
    right = (scipy.fft.rfft2 if real else scipy.fft.fft2)(planes[-1])
    target = cupy.empty((len(planes), *right.shape), "c8")
    plan = get_fft_plan(source, axes=(1, 2), value_type="R2C" if real else "C2C")

    def run() -> None:
        plan.fft(source, target, cupy.cuda.cufft.CUFFT_FORWARD)

    run()
    require_close("cuFFT", target[-1].get(), right)
    return device_seconds(run)


def torch_bicubic(planes: Any) -> float:
    source, size = torch.tensor(planes[None], device="cuda"), [n // 2 for n in planes.shape[1:]]

    def run() -> Any:
        return torch.nn.functional.interpolate(source, size, mode="bicubic", antialias=True)

    right = Image.fromarray(planes[-1]).resize((size[1], size[0]), Image.Resampling.BICUBIC)
    require_close("PyTorch", run()[0, -1].cpu().numpy(), np.array(right))
    return device_seconds(run)


def copy(planes: Any) -> float:
    source = torch.tensor(planes, device="cuda")
    target = torch.empty_like(source)
    return device_seconds(lambda: target.copy_(source))


def main() -> None:
    peers: dict[str, Any] = {
        "fft": ("cuFFT", lambda planes: cufft(planes, False)),
        "rfft": ("cuFFT", lambda planes: cufft(planes, True)),
        "dct8": ("a copy", copy),
        "bicubic": ("PyTorch's antialiased bicubic", torch_bicubic),
        "lanczos": ("PyTorch's antialiased bicubic", torch_bicubic),
    }
    report = spectrad_report("^pictures")
    print(f"{report['device']}, {report['driver']}\n")
    print("| operation | shape | spectrad, µs | peer | peer, µs | speed |\n" + "|---" * 6 + "|")
    for row in report["pictures"]:
        if row["operation"] in peers:
            name, measure = peers[row["operation"]]
            theirs = measure(np.random.default_rng(0).uniform(-1, 1, row["shape"]).astype("f4"))
            print(f"| {row['operation']} | {' × '.join(map(str, row['shape']))} "
                  f"| {row['seconds'] * 1e6:.0f} | {name} | {theirs * 1e6:.0f} "
                  f"| {theirs / row['seconds']:.2f}× |", flush=True)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Spectra on an NVIDIA GPU: spectrad beside cuFFT and torch.stft. Needs CuPy and PyTorch.

Random mono float32 in, Hann, a hop of a quarter, dBFS out; 2^26 windowed samples at each size.
Every contender is checked against SciPy first. Times are medians on the device's clock.
"""

import statistics
import time
from typing import Any

import cupy
import numpy as np
import scipy.fft
import scipy.signal
import torch

from gpu_common import device_seconds, spectrad_report

THREADS = 256
KERNELS = r"""
// Sizes are compiled in, and each thread takes four values, so both run at the speed of memory.
extern "C" __global__ void cut(const float *x, const float *w, float *rows) {
    unsigned i = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
    if (N % 4 == 0 && HOP % 4 == 0) {
        if (i >= FRAMES * N) return;
        float4 a = *(const float4 *)(x + i / N * HOP + i % N), b = *(const float4 *)(w + i % N);
        *(float4 *)(rows + i) = make_float4(a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w);
    } else {
        i = 4 * blockIdx.x * blockDim.x + threadIdx.x;
        for (int k = 0; k < 4; k++, i += blockDim.x)
            if (i < FRAMES * N) rows[i] = x[i / N * HOP + i % N] * w[i % N];
    }
}
extern "C" __global__ void decibels(const float2 *spectra, float *db) {
    unsigned first = 4 * blockIdx.x * blockDim.x + threadIdx.x;
    float2 z[4];
    for (int k = 0; k < 4; k++) z[k] = spectra[min(first + k * blockDim.x, FRAMES * BINS - 1)];
    for (int k = 0; k < 4; k++) {
        unsigned i = first + k * blockDim.x, bin = i % BINS;
        float power = (z[k].x * z[k].x + z[k].y * z[k].y) * (bin == 0 || 2 * bin == N ? .25f : 1);
        if (i < FRAMES * BINS) db[i] = 3.01029996f * __log2f(fmaxf(power, 1e-20f));
    }
}
"""


def time_peers(size: int, hop: int, frames: int) -> list[float]:
    """cuFFT, torch.stft with one fused dB kernel, and torch.stft with PyTorch's own operators."""
    bins = size // 2 + 1
    samples = np.random.default_rng(size).uniform(-1, 1, (frames - 1) * hop + size).astype("f4")
    hann = scipy.signal.get_window("hann", size)
    weights = hann * 2 / hann.sum()
    edges = np.where(2 * np.arange(bins) % size == 0, 0.5, 1)
    last_frame = np.abs(scipy.fft.rfft(samples[-size:] * weights)) * edges

    x, w = cupy.asarray(samples), cupy.asarray(weights, "f4")
    rows, spectra = cupy.empty((frames, size), "f4"), cupy.empty((frames, bins), "c8")
    db = cupy.empty((frames, bins), "f4")
    sizes = {"N": size, "HOP": hop, "FRAMES": frames, "BINS": bins}
    module = cupy.RawModule(code=KERNELS, options=tuple(f"-D{k}={v}u" for k, v in sizes.items()))
    plan = cupy.cuda.cufft.Plan1d(size, cupy.cuda.cufft.CUFFT_R2C, frames)
    tensor_x, tensor_w = torch.from_dlpack(x), torch.from_dlpack(w)
    tensor_edges = torch.tensor(edges, dtype=torch.float32, device="cuda")

    def launch(name: str, count: int, *arguments: Any) -> None:
        module.get_function(name)((-(-count // (4 * THREADS)),), (THREADS,), arguments)

    def stft() -> Any:
        return torch.stft(tensor_x, size, hop, window=tensor_w, center=False, return_complex=True).T

    def cufft() -> Any:
        launch("cut", rows.size, x, w, rows)
        plan.fft(rows, spectra, cupy.cuda.cufft.CUFFT_FORWARD)
        launch("decibels", db.size, spectra, db)
        return db

    def torch_fused() -> Any:
        launch("decibels", db.size, np.uint64(stft().contiguous().data_ptr()), db)
        return db

    def torch_plain() -> Any:
        return stft().abs().mul_(tensor_edges).clamp_min_(1e-10).log10_().mul_(20)

    peers = [cufft, torch_fused, torch_plain]
    for peer in peers:
        db.fill(np.nan)
        found = 10 ** (np.array(peer()[-1].tolist()) / 20)
        if not np.abs(found - last_frame).max() <= 1e-5 * last_frame.max():
            raise SystemExit(f"{peer.__name__} is wrong at size {size}")
    return [device_seconds(peer) for peer in peers]


def copy_seconds(target: Any, source: Any) -> float:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        target.copy_(source, non_blocking=True)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    report = spectrad_report()
    host, device = torch.rand(2**25).pin_memory(), torch.rand(2**25, device="cuda")
    up, down = (host.nbytes / copy_seconds(*ends) for ends in ((device, host), (host, device)))
    print(f"{report['device']}, {report['driver']}; the bus carries {up / 1e9:.1f} GB/s up and "
          f"{down / 1e9:.1f} GB/s down\n")
    print("| size | frames | path | spectrad, µs | cuFFT, µs | torch, fused dB, µs | torch, µs "
          "| host to host, µs | of the bus |\n" + "|---" * 9 + "|")
    for row in report["stft"]:
        size, frames = row["window_size"], row["frames"]
        ours, through = row["on_device"]["seconds"], row["host_to_host"]["seconds"]
        peers = [f"{t * 1e6:.0f} ({t / ours:.1f}×)" for t in time_peers(size, row["hop"], frames)]
        share = 4 * frames * (size // 2 + 1) / through / down
        print(f"| {size} | {frames} | {row['transform']} | {ours * 1e6:.0f} | {' | '.join(peers)} "
              f"| {through * 1e6:.0f} | {share:.0%} |", flush=True)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Spectra on an NVIDIA GPU: the rows of `spectrad bench` beside CUDA and PyTorch, with targets.

Usage: stft_gpu.py [ROWS], where ROWS is a pattern as for `spectrad bench`. Needs CuPy, PyTorch and
torchaudio. CUDA is a window kernel, cuFFT and a finishing kernel (stft_passes.cu). PyTorch is
torch.stft with its own operators, or torchaudio's MelSpectrogram. Every contender is checked
against SciPy first. Times are medians on the device's clock.
"""

import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Optional

import cupy
import numpy as np
import scipy.fft
import scipy.signal
import torch
import torchaudio

from gpu_common import device_seconds, spectrad_report

Run = Callable[[], Any]
THREADS, TILE = 256, 2048
MEL = {"norm": "slaney", "mel_scale": "slaney"}


@dataclass
class Target:
    """All that is given must hold. Microseconds are for an H100."""

    most_us: float = math.inf
    times_cuda: float = 0
    times_torch: float = 0

    def __str__(self) -> str:
        parts = [f"{self.most_us:g} µs"] if self.most_us < math.inf else []
        parts += [f"{self.times_cuda:g}× CUDA"] if self.times_cuda else []
        parts += [f"{self.times_torch:g}× PyTorch"] if self.times_torch else []
        return ", ".join(parts)

    def is_met(self, ours: float, cuda: float, pytorch: float) -> bool:
        return (ours <= self.most_us and ours * self.times_cuda <= cuda
                and ours * self.times_torch <= pytorch)


TARGETS = {
    **{f"stft/2048/s16/{channels}ch": Target(160) for channels in (8, 64, 4096)},
    "stft/2048/s16/4096ch/merge8": Target(150),
    "stft/2048/log128": Target(130),
    "stft/2048/s16/log512/merge176": Target(130),
    "stft/2048": Target(107),
    "stft/16384": Target(times_cuda=1.8),
    **{f"stft/{size}": Target(times_cuda=1.3)
       for size in (400, 480, 882, 960, 1920, 4800, 32768, 65536)},
    "stft/1019": Target(1400, times_cuda=1),
    "stft/44100": Target(950, times_cuda=1),
    "stft/48000": Target(750, times_cuda=1),
    "stft/400/hop160/mel80": Target(times_cuda=1.5, times_torch=3),
}


def log_bands(bins: int, count: int) -> Any:
    """Which bins each band holds, from bin 1 to the last. A band with none takes the nearest."""
    points = np.geomspace(1, bins - 1, 2 * count + 1)
    edges = np.ceil(points[::2] * (1 - 1e-12)).astype(int)
    edges[-1] = bins
    members = np.zeros((count, bins))
    for band, (first, end) in enumerate(zip(edges, edges[1:])):
        members[band, slice(first, end) if first < end else round(points[2 * band + 1])] = 1
    return members


class Work:
    """A row of spectrad's report, with random samples for it on the device."""

    def __init__(self, row: dict[str, Any]):
        self.name, self.rate, self.values = row["name"], int(row["rate"]), row["values"]
        self.size, self.hop, self.frames = row["window_size"], row["hop"], row["frames"]
        self.channels, self.merged, self.bins = row["channels"], row["merged"], self.size // 2 + 1
        self.is_s16, self.has_filters = row["sample_format"] == "s16", row["scale"] == "mel:slaney"
        self.output_rows = self.frames // self.merged * self.channels

        self.samples = torch.empty((self.frames - 1) * self.hop + self.size, self.channels,
                                   device="cuda").uniform_(-1, 1)
        self.window = scipy.signal.get_window("hann", self.size)
        self.edges = np.ones(self.bins)
        if not self.has_filters:
            self.window *= 2 / self.window.sum()
            self.edges[2 * np.arange(self.bins) % self.size == 0] = 0.5
        if self.is_s16:
            self.samples = (self.samples * 32767).short()
            self.window /= 32768

        self.bands = log_bands(self.bins, self.values) if row["scale"] == "log" else None
        if self.has_filters:
            self.bands = torchaudio.functional.melscale_fbanks(
                self.bins, 0, self.rate / 2, self.values, self.rate, **MEL).numpy().T

    def amplitudes(self, output_row: int) -> Any:
        """By the definition."""
        frame, channel = divmod(output_row, self.channels)
        first = frame * self.merged * self.hop
        span = self.samples[first:first + (self.merged - 1) * self.hop + self.size, channel]
        windows = np.lib.stride_tricks.sliding_window_view(span.cpu().numpy(), self.size)
        bins = np.abs(scipy.fft.rfft(windows[::self.hop] * self.window)).max(axis=0) * self.edges
        if self.bands is None:
            return bins
        return np.sqrt(self.bands @ bins**2) if self.has_filters else (self.bands * bins).max(1)

    def checked_us(self, peer: str, run: Run) -> float:
        output = run()
        is_right = bool(output.isfinite().all())
        for row in (0, self.output_rows // 3, self.output_rows - 1):
            values, right = output[row].cpu().numpy().astype(float), self.amplitudes(row)
            found = np.sqrt(values) if self.has_filters else 10 ** (values / 20)
            is_right &= np.abs(found - right).max() <= 1e-5 * right.max()
        if not is_right:
            raise SystemExit(f"{peer} is wrong in {self.name}")
        return device_seconds(run) * 1e6


def band_tables(bands: Any) -> tuple[Any, Any]:
    """As finish_bands takes them."""
    counts = np.count_nonzero(bands, axis=1)
    table = np.column_stack([(bands > 0).argmax(axis=1), counts, np.cumsum(counts) - counts])
    return cupy.asarray(table, "u4", order="C"), cupy.asarray(bands[bands > 0], "f4")


def cuda_passes(work: Work) -> Run:
    count = work.frames * work.channels
    # Long groups leave few rows, and so need more threads on each.
    block_rows, band_threads = (1, 544) if work.merged > 8 else (4200 // work.bins or 1, 256)
    sizes = {
        "CHANNELS": work.channels, "N": work.size, "HOP": work.hop, "FRAMES": work.frames,
        "BINS": work.bins, "VALUES": work.values,
        "MERGED": work.merged, "FILTERS": int(work.has_filters), "THREADS": THREADS, "TILE": TILE,
        "BLOCK_ROWS": block_rows, "BAND_THREADS": band_threads,
    }
    options = [f"-D{name}={size}u" for name, size in sizes.items()]
    options += ["-DSAMPLE=" + ("short" if work.is_s16 else "float")]
    options += ["-DBANDS"] if work.bands is not None else []
    source = Path(__file__).with_name("stft_passes.cu").read_text()
    module = cupy.RawModule(code=source, options=tuple(options))

    def kernel(name: str, blocks: float, threads: int, *arguments: Any) -> Run:
        function = module.get_function(name)
        return lambda: function((math.ceil(blocks),), (threads,), arguments)

    cut_from = cupy.from_dlpack(work.samples), cupy.asarray(work.window, "f4")
    rows, spectra = cupy.empty((count, work.size), "f4"), cupy.empty((count, work.bins), "c8")
    output = cupy.full((work.output_rows, work.values), np.nan, "f4")
    tensor = torch.from_dlpack(output)
    plan = cupy.cuda.cufft.Plan1d(work.size, cupy.cuda.cufft.CUFFT_R2C, count)
    if work.channels == 1:
        cut = kernel("cut", rows.size / (4 * THREADS), THREADS, *cut_from, rows)
    else:
        cut = kernel("cut_interleaved", rows.size / TILE, THREADS, *cut_from, rows)
    if work.bands is None:
        finish = kernel("finish_bins", output.size / (4 * THREADS), THREADS, spectra, output)
    else:
        finish = kernel("finish_bands", work.output_rows / block_rows, band_threads, spectra,
                        *band_tables(work.bands), output)

    def run() -> Any:
        cut()
        plan.fft(rows, spectra, cupy.cuda.cufft.CUFFT_FORWARD)
        finish()
        return tensor

    return run


def pytorch(work: Work) -> Optional[Run]:
    """None if PyTorch has nothing ready for this work."""
    samples = work.samples[:, 0]
    if work.has_filters:
        mel = torchaudio.transforms.MelSpectrogram(
            work.rate, work.size, hop_length=work.hop, n_mels=work.values, center=False, **MEL)
        mel = mel.cuda()
        return lambda: mel(samples).T
    if work.is_s16 or work.bands is not None:
        return None
    window, edges = (torch.tensor(x, device="cuda").float() for x in (work.window, work.edges))

    def run() -> Any:
        bins = torch.stft(samples, work.size, work.hop, window=window, center=False,
                          return_complex=True).T
        return bins.abs().mul_(edges).clamp_min_(1e-10).log10_().mul_(20)

    return run


def compare(row: dict[str, Any]) -> list[str]:
    """The cells of a line of the table."""
    work, ours = Work(row), row["on_device"]["seconds"] * 1e6
    torch_run, target = pytorch(work), TARGETS.get(work.name)
    peers = [work.checked_us("CUDA", cuda_passes(work)),
             work.checked_us("PyTorch", torch_run) if torch_run else math.inf]
    return [
        f"`{work.name}`", row["transform"], f"{ours:.0f}",
        *(f"{us:.0f} ({us / ours:.2f}×)" if us < math.inf else "" for us in peers),
        *([str(target), "yes" if target.is_met(ours, *peers) else "no"] if target else ["", ""]),
        f"{row['host_to_host']['seconds'] * 1e6:.0f}" if "host_to_host" in row else "",
    ]


def main() -> None:
    report = spectrad_report(sys.argv[1] if len(sys.argv) > 1 else "^stft")
    torch.manual_seed(0)
    print(f"{report['device']}, {report['driver']}, CUDA {torch.version.cuda}, "
          f"PyTorch {torch.__version__}\n")
    print("| row | path | spectrad, µs | CUDA, µs | PyTorch, µs | target | met | from host, µs |")
    print("|---" * 8 + "|")
    rows = report["stft"] + report["workloads"]
    for row in sorted(rows, key=lambda row: (row["name"].count("/") == 1, row["window_size"])):
        print(f"| {' | '.join(compare(row))} |", flush=True)


if __name__ == "__main__":
    main()

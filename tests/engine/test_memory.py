"""Which memory the engine takes on other kinds of device, what it copies, and what it counts.

The checks run in a second process, in which tests/faults/fake_memory.c gives software Vulkan each
device's table. The tables are modelled on the drivers' usual ones, with fewer types.
"""

import ctypes as c
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from harness import BINARY, REPOSITORY, reference, signals
from harness.library import Batch, Budget, Buffer, Context, LibraryError, Stft, struct, u32, u64

MIB, GIB = 1 << 20, 1 << 30
INTEGRATED, DISCRETE, VIRTUAL = 1, 2, 3
LOCAL, COHERENT, CACHED, AMD_UNCACHED = 0x1, 0x6, 0xA, 0xC0  # The second and third are visible.


class Device(NamedTuple):
    kind: int
    heaps: list  # of (bytes, flags)
    types: list  # of (flags, heap)
    for_shaders: int  # the type of scratch
    for_host: int  # the type that the host gets
    is_unified: bool


CARD_TYPES = [(0, 1), (LOCAL, 0), (COHERENT, 1), (COHERENT | CACHED, 1)]
APU_TYPES = [(LOCAL, 1), (COHERENT, 0), (LOCAL | COHERENT, 1), (COHERENT | CACHED, 0),
             (LOCAL | COHERENT | AMD_UNCACHED, 1)]
DEVICES = {
    "Raspberry Pi": Device(INTEGRATED, [(2 * GIB, LOCAL)], [(LOCAL | COHERENT, 0)], 0, 0, True),
    "Intel Core": Device(
        INTEGRATED, [(12 * GIB, LOCAL)],
        [(LOCAL, 0), (LOCAL | COHERENT, 0), (LOCAL | COHERENT | CACHED, 0)], 0, 2, True),
    "Intel Atom": Device(
        INTEGRATED, [(2 * GIB, LOCAL)], [(LOCAL | COHERENT, 0), (LOCAL | CACHED, 0)], 0, 1, True),
    "Jetson": Device(
        INTEGRATED, [(3 * GIB, LOCAL)],
        [(0, 0), (LOCAL, 0), (LOCAL | COHERENT, 0), (LOCAL | CACHED, 0)], 1, 3, True),
    "AMD APU": Device(INTEGRATED, [(3 * GIB, 0), (6 * GIB, LOCAL)], APU_TYPES, 0, 3, True),
    "AMD APU with little set aside": Device(
        INTEGRATED, [(3 * GIB, 0), (64 * MIB, LOCAL)], APU_TYPES, 1, 3, True),
    "card": Device(DISCRETE, [(8 * GIB, LOCAL), (24 * GIB, 0), (246 * MIB, LOCAL)],
                   CARD_TYPES + [(LOCAL | COHERENT, 2)], 1, 3, False),
    "card with a resizable BAR": Device(
        DISCRETE, [(8 * GIB, LOCAL), (48 * GIB, 0)], CARD_TYPES + [(LOCAL | COHERENT, 0)],
        1, 3, False),
    "card whose BAR takes nearly all": Device(
        DISCRETE, [(16 * MIB, LOCAL), (8 * GIB, 0), (8 * GIB, LOCAL)],
        CARD_TYPES + [(LOCAL | COHERENT, 2)], 4, 3, False),
    "virtual card": Device(
        VIRTUAL, [(8 * GIB, LOCAL), (8 * GIB, 0)], CARD_TYPES + [(LOCAL | COHERENT, 0)],
        1, 3, False),
}

Type, Heap = struct(flags=u32, heap=u32), struct(bytes=u64, flags=u32)
Fake = struct(type_count=u32, types=Type * 32, heap_count=u32, heaps=Heap * 16, kind=u32,
              latest_type=u32, copied_bytes=u64)


def imitate(device):
    fake = Fake.in_dll(c.CDLL("libfake_memory.so"), "fake")
    fake.kind, fake.type_count, fake.heap_count = device.kind, len(device.types), len(device.heaps)
    fake.types, fake.heaps = (Type * 32)(*device.types), (Heap * 16)(*device.heaps)
    return fake


def open_context(**options):
    return Context("vulkan", "llvmpipe", **options)


def assert_too_large(words, *arguments):
    with pytest.raises(LibraryError, match=words) as caught:
        Buffer(*arguments)
    assert caught.value.code == "limit"


def check_types_and_charges(device):
    fake = imitate(device)
    with Budget(8 * MIB) as budget, open_context(budget=budget) as context:
        assert fake.latest_type == device.for_shaders  # Opening tries a small block.
        with Buffer(context, MIB):
            assert fake.latest_type == device.for_host
            assert budget.used == (MIB if device.is_unified else 2 * MIB)
        with Buffer.holding(context, bytes(7 * MIB), on_device=True):
            assert budget.used == 7 * MIB
        if not device.is_unified:
            assert_too_large("budget of 8 MiB", context, 5 * MIB)
        assert budget.used == 0


def check_results_and_copies(device):
    """Two batches in flight write next to each other, in the middle of a cache line."""
    fake, options = imitate(device), {"window_size": 64, "hop": 16}
    with open_context() as context:
        stft, batches = Stft(context, **options), [Batch(context), Batch(context)]
        result_bytes = 10 * stft.info.frame_bytes
        for on_device in (False, True):
            source, target = Buffer(context, 2000, on_device), Buffer(context, 2000, on_device)
            for seed in (1, 2):
                samples = signals.noise(64 + 9 * 16, seed=seed)
                fake.copied_bytes = 0
                source.write(samples, 100)
                target.write(np.full(2000, 255, np.uint8))
                for i, batch in enumerate(batches):
                    batch.add(stft, source, target, 5, input_offset=100 + i * 5 * 16 * 4,
                              output_offset=4 + i * result_bytes // 2)
                    batch.submit()
                for batch in batches:
                    batch.collect()
                target.write(np.full(4, 254, np.uint8))
                found = target.read()
                expected = reference.analyse(samples, 48000, **options)
                expected.assert_equals(stft.decode(found[4:4 + result_bytes]))
                assert (found[:4] == 254).all() and (found[4 + result_bytes:] == 255).all()
                assert (fake.copied_bytes == 0) == device.is_unified


def check_contexts_share_a_small_heap():
    """Three quarters of it are used, whatever the budgets allow, and idle plans make room."""
    imitate(DEVICES["card"]._replace(heaps=[(16 * MIB, LOCAL), (GIB, 0), (MIB, LOCAL)]))
    with Budget(GIB) as budget, open_context(budget=budget) as first, open_context() as second:
        Stft(first, window_size=64).close()
        assert budget.used > 0
        with Buffer(first, 12 * MIB):
            assert budget.used == 24 * MIB
            assert_too_large("the 12 MiB that llvmpipe.* has room for", second, 4096)
            assert_too_large("12 MiB are in use", first, 4096)
            assert budget.used == 24 * MIB
        Buffer(second, 12 * MIB)


def test_other_devices_memory():
    environment = {**os.environ, "PYTHONPATH": REPOSITORY / "tests" / "system"}
    for name, first in [("LD_LIBRARY_PATH", BINARY.parent / "tests" / "faults"),
                        # ctypes would load Vulkan privately, where the fake could not find it.
                        ("LD_PRELOAD", "libfake_memory.so:libvulkan.so.1")]:
        environment[name] = ":".join(filter(None, [str(first), os.environ.get(name)]))
    result = subprocess.run([sys.executable, __file__], env=environment, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert (result.returncode, result.stdout.splitlines()) == (0, list(DEVICES)), result.stdout


if __name__ == "__main__":
    for name, device in DEVICES.items():
        print(name, flush=True)
        check_types_and_charges(device)
        if name in ("Raspberry Pi", "Jetson", "card with a resizable BAR"):
            check_results_and_copies(device)
    check_contexts_share_a_small_heap()

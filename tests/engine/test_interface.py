"""The promises of spectrad.h: errors, growing structs, the budget, and what is exported."""

import ctypes
import re
import shutil
import subprocess

import pytest

from harness import REPOSITORY, library, reference, signals
from harness.library import Batch, Budget, Buffer, LibraryError, Stft

HEADER = REPOSITORY / "include" / "spectrad.h"


def refused(code, words, action, *arguments, **options):
    with pytest.raises(LibraryError, match=words) as caught:
        action(*arguments, **options)
    assert caught.value.code == code


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.mark.parametrize("options, words", [
    ({"window_size": 1}, "window_size is 1"),
    ({"window_size": 2**20 + 1}, "1048576"),
    ({"window_size": 512, "fft_size": 511}, "fft_size is 511"),
    ({"channels": 16385}, "16384"),
    ({"select": "side"}, "two input channels"),
    ({"channels": 2, "select": "3"}, "channel_list holds 2"),
    ({"window": "kaiser:nan"}, "beta"),
    ({"window": "tukey:1.5"}, "alpha"),
    ({"unit": "psd", "rate": 0}, "rate_hz"),
    ({"unit": "complex", "group": 2}, "merged"),
    ({"unit": "amplitude", "encoding": "u8"}, "dB"),
    ({"encoding": "u8", "floor": 3, "ceiling": 3}, "below"),
])
def test_bad_parameters_are_named(context, capfd, options, words):
    refused("invalid", words, Stft, context, **options)
    assert capfd.readouterr() == ("", "")


def test_bad_work_is_refused_and_changes_nothing(context):
    samples = signals.noise(256 + 64)
    stft = Stft(context, window_size=256, group=2)
    source, target = Buffer.holding(context, samples.tobytes()), Buffer(context, 516)
    batch = Batch(context)
    refused("invalid", "input buffer has 1280 bytes", batch.add, stft, source, target, 3)
    refused("invalid", "input buffer", batch.add, stft, source, target, 2**32 - 1)
    refused("invalid", "input buffer", batch.add, stft, source, target, 1, input_offset=2**64 - 4)
    refused("invalid", "no buffer can", batch.add, stft, source, target, 1, input_stride=2**62)
    refused("invalid", "multiples of 4", batch.add, stft, source, target, 1, input_offset=2)
    refused("invalid", "output buffer", batch.add, stft, source, target, 2, output_offset=4)
    refused("invalid", "overlaps", batch.add, stft, source, source, 2)
    refused("unsupported", "flags", batch.add, stft, source, target, 1, flags=64)
    refused("invalid", "not been submitted", batch.collect)

    assert batch.add(stft, source, target, 2) == 1
    batch.submit()
    refused("invalid", "in flight", batch.add, stft, source, target, 1)
    batch.collect()
    expected = reference.analyse(samples, 128, window_size=256, fps=1)
    expected.assert_equals(stft.decode(target.read()))


def test_an_older_and_shorter_struct_gets_the_defaults(context):
    params = library.stft_params(window_size=256, encoding="u8", fft_size=999)
    params.size = library.StftParams.hop_samples.offset
    assert Stft(context, params).info.frame_bytes == 129 * 4


def test_a_newer_and_longer_struct_works_until_a_new_member_is_set(context):
    newer = library.struct(known=library.StftParams, added=ctypes.c_uint64)()
    newer.known = library.stft_params(window_size=256)
    newer.known.size = ctypes.sizeof(newer)
    assert Stft(context, newer).info.bins == 129
    newer.added = 1
    refused("unsupported", "does not know", Stft, context, newer)
    newer.known.size = 0
    refused("invalid", "sizeof", Stft, context, newer)


def test_a_device_is_chosen_by_index_or_name(open_context, context):
    name = context.device.name
    for wanted in (str(context.device.index), name.decode()[:6].swapcase()):
        with open_context(device=wanted) as chosen:
            assert chosen.device.name == name
    for wanted in ("31", "abacus"):
        refused("not_found", re.escape(name.decode()), open_context, device=wanted)


def test_idle_plans_are_kept_until_another_context_needs_the_room(open_context):
    limit = 8 << 20
    with Budget(limit) as budget:
        with open_context(budget=budget) as first, open_context(budget=budget) as second:
            with Stft(first, window_size=2048) as stft:
                busy = budget.used
                refused("limit", "budget of 8 MiB", Buffer, second, limit)
                assert len(stft.run(bytes(4 * 2048), 2048)) == 1
            assert 0 < budget.used < busy
            assert first.dropped_plans == 0
            Buffer(second, limit, on_device=True)
            assert first.dropped_plans > second.dropped_plans == 0
            assert budget.used == limit
            refused("limit", "budget", Stft, first, window_size=2048)
        assert budget.used == 0


def test_a_plan_past_the_budget_is_refused_and_leaves_nothing(open_context):
    with Budget(1 << 20) as budget, open_context(budget=budget) as context:
        refused("limit", "budget", Stft, context, window_size=16, fft_size=100003)
        Buffer(context, 1 << 20, on_device=True)


def test_the_library_exports_the_header_and_nothing_else():
    listing = subprocess.check_output([tool("nm"), "-D", "--defined-only", library.LIBRARY])
    exported = set(listing.decode().split()[2::3])
    assert exported == set(re.findall(r"^SPECTRAD_API [^(]*?(\w+)\(", HEADER.read_text(), re.M))


@pytest.mark.parametrize("compiler, language", [("cc", "c -std=c99"), ("c++", "c++ -std=c++11")])
def test_the_header_stands_alone_in_c_and_cpp(compiler, language):
    subprocess.run([tool(compiler), "-x", *language.split(), "-Wall", "-Wextra", "-pedantic",
                    "-Werror", "-fsyntax-only", HEADER], check=True)

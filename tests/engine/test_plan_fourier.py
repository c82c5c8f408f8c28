"""FFTs and DCTs of every kind, against NumPy and SciPy."""

import random

import numpy as np
import pytest
import scipy.fft

from harness.library import BACKENDS, LibraryError, Plan, u32

pytestmark = pytest.mark.no_spectra

SHAPES = [(1,), (2,), (3,), (70,), (83,), (101,), (30000,), (10007,), (1, 1), (1, 9), (9, 1),
          (30, 45), (83, 6), (2, 9000), (9000, 3), (4, 1, 6), (5, 6, 7)]
SHAPES += [tuple(random.Random(1).sample(range(2, 200), 2))]


def random_array(shape, dtype):
    generator = np.random.default_rng(shape)
    values = generator.normal(size=shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * generator.normal(size=shape)
    return values.astype(dtype)


def assert_close(found, right):
    allowed = (1e-6 if np.finfo(found.dtype).bits == 32 else 1e-14) * np.abs(right).max()
    assert np.abs(found.reshape(right.shape) - right).max() <= allowed


def check_fft(context, kind, shape, batch=3, norm="backward", double=False, offset=0):
    real, complex_ = (np.float64, np.complex128) if double else (np.float32, np.complex64)
    # Nothing makes irfft's input Hermitian: what NumPy ignores must be ignored.
    stored = (*shape[:-1], shape[-1] // 2 + 1) if kind == "irfft" else shape
    array = random_array((batch, *stored), real if kind == "rfft" else complex_)
    with Plan(context, "fft", batch=batch, dimensions=len(shape), lengths=(u32 * 3)(*shape),
              kind=kind, norm=norm, precision=double) as plan:
        found = plan.run(array, dtype=real if kind == "irfft" else complex_, offset=offset)
    exact = array.astype(np.result_type(array, np.float64))
    axes = range(-len(shape), 0)
    assert_close(found, getattr(np.fft, kind + "n")(exact, shape, axes, norm))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_kind_of_every_shape(context, shape):
    for kind in ("fft", "ifft", "rfft", "irfft"):
        check_fft(context, kind, shape)


@pytest.mark.parametrize("shape, kinds", [
    ((1,), "fft ifft rfft irfft"), ((30, 45), "fft ifft rfft irfft"),
    ((83,), "fft irfft"), ((12000,), "ifft rfft"),
], ids=str)
def test_double_precision(context, shape, kinds):
    for kind in kinds.split():
        check_fft(context, kind, shape, double=True, norm="ortho", offset=8)


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
def test_norms_at_any_offset(context, norm):
    for kind in ("fft", "ifft", "rfft", "irfft"):
        check_fft(context, kind, (30, 45), norm=norm, offset=4)


def test_a_batch_is_split_to_fit_the_device(small_context):
    for kind in ("fft", "rfft", "irfft"):
        check_fft(small_context, kind, (15, 15), batch=333, norm="ortho")


def test_arrays_of_a_batch_do_not_leak_into_each_other(context):
    array = np.zeros((3, 70), np.float32)
    array[0], array[2, 5] = 1e6, np.nan
    plan = Plan(context, "fft", batch=3, lengths=(u32 * 3)(70), kind="rfft")
    assert not plan.run(array, dtype=np.complex64)[1].any()


def test_what_the_device_cannot_do_is_refused(small_context):
    if BACKENDS[small_context.device.backend] == "cpu":  # It has neither limit.
        check_fft(small_context, "fft", (256, 256), double=True)
        return
    for code, words, length, double in [("limit", "allows 0.25 MiB", 65536, False),
                                        ("unsupported", "double", 8, True)]:
        with pytest.raises(LibraryError, match=words) as caught:
            Plan(small_context, "fft", lengths=(u32 * 3)(length), precision=double)
        assert caught.value.code == code


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1), (3, 3), (30, 45), (83, 6), (2, 9000),
                                  (5003, 2)], ids=str)
def test_the_dct_of_whole_planes(context, size):
    planes = random_array((2, *size), np.float32)
    for inverse, transform in enumerate((scipy.fft.dctn, scipy.fft.idctn)):
        found = Plan(context, "dct", planes.shape, flags=inverse).run(planes, offset=4)
        assert_close(found, transform(planes.astype(float), axes=(1, 2), norm="ortho"))


def check_blocks(context, size, block, offset=0):
    planes = random_array((2, *size), np.float32)
    filled = np.pad(planes.astype(float), [(0, 0)] + [(0, -n % block) for n in size], "edge")
    blocks = filled.reshape(2, filled.shape[1] // block, block, -1, block)
    for inverse, transform in enumerate((scipy.fft.dctn, scipy.fft.idctn)):
        plan = Plan(context, "dct", planes.shape, block=block, flags=inverse)
        found = plan.run(planes, offset=offset)
        assert found.shape == filled.shape
        assert_close(found, transform(blocks, axes=(2, 4), norm="ortho"))


@pytest.mark.parametrize("block", [2, 3, 8, 16, 63, 64])
def test_the_dct_of_blocks(context, block):
    for size in [(1, 1), (1, 131), (131, 2), (64, 128), (67, 45)]:
        check_blocks(context, size, block)
    check_blocks(context, (64, 128), block, offset=4)


@pytest.mark.parametrize("block", [8, 5])
def test_blocks_are_split_into_strips(small_context, block):
    check_blocks(small_context, (400, 320), block)
    check_blocks(small_context, (403, 333), block)

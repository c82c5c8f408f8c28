"""Plans on the CPU back end: each instruction set, work that threads share, and its memory."""

import numpy as np
import pytest

import test_plan_fourier as fourier
import test_plan_pictures as pictures
from harness.library import Batch, Budget, Buffer, Context, LibraryError, Plan, Stft, u32

SHAPE = (2, 601, 810)  # Several ranges of rows, and several bundles of columns.
LARGE_PLANS = [
    ("fft", None, {"batch": 2, "dimensions": 2, "lengths": (u32 * 3)(601, 810), "kind": "irfft"}),
    ("fft", None, {"lengths": (u32 * 3)(1 << 20)}),
    ("dct", SHAPE, {}),
    ("dct", SHAPE, {"block": 5}),
    ("resample", SHAPE, {"output_width": 90, "output_height": 500, "flags": 3}),
    ("convolve", (1, 601, 810), {"kernel_width": 33, "kernel_height": 33}),
    ("filter", (1, 601, 810), {"lowpass": 0.1}),
]


@pytest.mark.parametrize("shape", [(301, 500), (600, 271), (17, 40, 66)], ids=str)
def test_large_ffts(kernels, shape):
    for kind in ("fft", "ifft", "rfft", "irfft"):
        fourier.check_fft(kernels, kind, shape, batch=5, offset=4)
        fourier.check_fft(kernels, kind, shape, batch=1, double=True, offset=8)


def test_large_dcts(kernels):
    fourier.test_the_dct_of_whole_planes(kernels, (405, 810))
    for block in (8, 7):
        fourier.check_blocks(kernels, SHAPE[1:], block, offset=4)


@pytest.mark.parametrize("before, after", [
    ((601, 810), (250, 333)), ((250, 333), (601, 810)), ((900, 70), (33, 5000)),
    ((20, 5000), (45, 4200)), ((1100, 1200), (3, 2))], ids=str)
def test_large_resampling(kernels, before, after):
    planes = pictures.picture(1, *before)
    pictures.assert_close(pictures.resize(kernels, planes, after, offset=4),
                          pictures.pillow(planes, after))


def test_large_views_convolutions_and_filters(kernels):
    for centred in (False, True):
        pictures.test_views(kernels, (70, 2200), centred)
    pictures.test_convolution_equals_scipy(kernels, (300, 411), (9, 14))
    pictures.test_filters(kernels, (300, 405))


def test_light(kernels):
    for flags in (1, 2, 3):
        pictures.test_linear_light_and_alpha(kernels, flags)


def test_magnitudes_are_right_over_the_whole_range(kernels):
    values = (10 ** np.linspace(-30, 36, 5000)).astype(np.float32)
    found = Plan(kernels, "view", (1, 1, 5000), view="real", white=1).run(values)
    right = np.log1p(values.astype(float))
    assert np.abs(found.ravel() / (right / right[-1]) - 1).max() < 1e-6


@pytest.mark.parametrize("operation, shape, fields", LARGE_PLANS)
def test_a_run_takes_at_most_twice_its_buffers_and_the_next_plans_nothing(operation, shape, fields):
    with Budget(1 << 30) as budget, Context("cpu", budget=budget) as context:
        plan = Plan(context, operation, shape, **fields)
        planned, info = budget.used, plan.info
        sizes = [each for each in (info.input_bytes, info.output_bytes, info.operand_bytes) if each]
        with Batch(context) as batch:
            buffers = [Buffer(context, each) for each in sizes]
            batch.add_plan(plan, *buffers)
            assert budget.used <= 3 * sum(sizes)
        for each in (plan, *buffers):
            each.close()
        shelved = budget.used
        assert (shelved > 0) == (operation != "resample" and "block" not in fields)
        Plan(context, operation, shape, **fields)
        assert budget.used == planned


def test_scratch_beyond_the_budget_is_refused_when_planning():
    with Budget(1 << 20) as budget, Context("cpu", budget=budget) as context:
        with pytest.raises(LibraryError, match="budget allows 1 MiB") as caught:
            Plan(context, "filter", SHAPE, lowpass=0.1)
        assert caught.value.code == "limit"


def test_analyses_and_plans_keep_their_order_in_a_batch(kernels):
    samples = np.random.default_rng(0).normal(size=64).astype(np.float32)
    stfts = [Stft(kernels, window_size=size, window="rect", unit="amplitude") for size in (64, 33)]
    plan = Plan(kernels, "dct", (1, 1, 33))
    buffers = [Buffer.holding(kernels, data) for data in (samples, *map(bytes, (132, 132, 68)))]
    batch = Batch(kernels)
    batch.add(stfts[0], *buffers[0:2], 1)
    batch.add_plan(plan, *buffers[1:3])
    batch.add(stfts[1], *buffers[2:4], 1)
    batch.run()
    right = stfts[1].run(plan.run(stfts[0].run(samples, 64)), 33)
    assert right.all() and np.array_equal(stfts[1].decode(buffers[3].read()), right)

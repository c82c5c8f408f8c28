"""Views, resampling, convolution and filters, against NumPy, SciPy and Pillow."""

import random

import numpy as np
import pytest
import scipy.signal
from PIL import Image

from harness.library import Batch, Buffer, LibraryError, Plan, u32

pytestmark = pytest.mark.no_spectra

TOLERANCE = 1e-3  # Of 255.
FILTERS = ["lanczos", "bicubic", "bilinear", "box", "nearest"]
LINEAR_LIGHT, ALPHA = 1, 2


def picture(*shape):
    return np.random.default_rng(shape).uniform(0, 255, shape).astype(np.float32)


def assert_close(found, right):
    assert found.shape == right.shape
    assert np.abs(found - right).max() <= TOLERANCE


def resize(context, planes, size, offset=0, **fields):
    with Plan(context, "resample", planes.shape, output_height=size[0], output_width=size[1],
              **fields) as plan:
        return plan.run(planes, offset=offset)


def pillow(planes, size, name="lanczos"):
    method = getattr(Image, name.upper())
    return np.array([np.array(Image.fromarray(plane.astype("f4")).resize(size[::-1], method))
                     for plane in planes])


@pytest.mark.parametrize("size", [(1, 1), (1, 8), (7, 1), (30, 45), (31, 44)], ids=str)
@pytest.mark.parametrize("centred", [0, 1])
def test_views(context, size, centred):
    planes = picture(2, *size) - [[[0]], [[100]]]
    spectra, halves = np.fft.fft2(planes), np.fft.rfft2(planes).astype(np.complex64)

    def view(name, coefficients):
        plan = Plan(context, "view", planes.shape, view=name, flags=centred)
        found = plan.run(coefficients, offset=4)
        return np.fft.ifftshift(found, (1, 2)) if centred else found

    for name, whole, stored in [("magnitude", spectra, halves),
                                ("real", planes, planes.astype("f4")),
                                ("real", planes * 1e-9, (planes * 1e-9).astype("f4"))]:
        levels = np.log1p(np.abs(whole))
        assert_close(view(name, stored), 255 * levels / levels.max())
    assert not view("magnitude", halves * 0).any()
    # -pi and pi are the same angle. Vulkan promises its arc tangent only to 4096 in the last place.
    angles = (view("phase", halves) / 255 - 0.5) * 2 * np.pi
    assert np.abs(np.exp(1j * angles) - spectra / np.abs(spectra)).max() < 1e-3


@pytest.mark.parametrize("name", FILTERS)
def test_resampling_equals_pillow(context, name):
    choose = random.Random(name).randint
    cases = [((1, 1), (5, 3)), ((97, 131), (1, 1)), ((1, 700), (9, 2)), ((700, 2), (3, 301)),
             ((48, 600), (24, 300)), ((40, 40), (40, 17)), ((3000, 5), (7, 5))]
    cases += [[(choose(1, 400), choose(1, 400)) for _ in range(2)] for _ in range(6)]
    for before, after in cases:
        planes = picture(2, *before)
        assert_close(resize(context, planes, after, 4, filter=name), pillow(planes, after, name))


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("height", [28, 98, 147])  # Ties of `nearest` and `box`, and no change.
def test_a_strip_is_made_from_only_its_own_rows(context, name, height):
    planes = picture(2, 98, 21)
    right = pillow(planes, (height, 9), name)
    for first, count in [(0, 1), (1, 13), (14, 0)]:
        with Plan(context, "resample", planes.shape, output_height=height, output_width=9,
                  filter=name, first_output_row=first, output_rows=count) as plan:
            top, rows = plan.info.first_input_row, plan.info.input_rows
            assert rows <= (plan.info.output_height + 6) * max(98 / height, 1)
            assert_close(plan.run(planes[:, top:top + rows]), right[:, first:][:, :count or None])


@pytest.mark.parametrize("first, count", [(5, 0), (0, 6), (4, 2), (1, 2**32 - 1)])
def test_a_strip_lies_within_the_output(context, first, count):
    with pytest.raises(LibraryError, match="does not lie within the output's 5"):
        resize(context, picture(1, 9, 9), (5, 5), first_output_row=first, output_rows=count)


def test_mitchell_follows_its_formula(context):
    x = np.abs((np.arange(40) + 0.5) - (np.arange(16)[:, None] + 0.5) * 2.5) / 2.5
    weights = np.where(x < 1, 7 * x**3 - 12 * x**2 + 16 / 3,
                       np.where(x < 2, -7 / 3 * x**3 + 12 * x**2 - 20 * x + 32 / 3, 0))
    weights /= weights.sum(axis=1, keepdims=True)
    planes = picture(1, 40, 40)
    assert_close(resize(context, planes, (16, 16), filter="mitchell"), weights @ planes @ weights.T)


def test_a_very_long_sum(context):
    planes = picture(1, 1, 150001)
    mean = planes.mean(dtype=float, keepdims=True)
    assert_close(resize(context, planes, (1, 1), filter="box"), mean)
    planes = planes.reshape(1, -1, 1)
    assert_close(resize(context, planes, (2, 1)), pillow(planes, (2, 1)))


def test_a_nan_spreads_no_further_than_in_pillow(context):
    planes = picture(1, 64, 64)
    planes[0, 20, 30] = np.nan
    assert (np.isnan(resize(context, planes, (32, 32))) == np.isnan(pillow(planes, (32, 32)))).all()


@pytest.mark.parametrize("after", [(211, 190), (700, 450), (5, 3), (9, 600)], ids=str)
def test_resampling_is_split_into_strips(small_context, after):
    planes = picture(2, 401, 333)
    assert_close(resize(small_context, planes, after), pillow(planes, after))


@pytest.mark.parametrize("flags", [LINEAR_LIGHT, ALPHA, LINEAR_LIGHT | ALPHA])
def test_linear_light_and_alpha(small_context, flags):
    planes, size = picture(4, 300, 260), (120, 100)
    planes[3] = 100 + planes[3] * 0.6
    planes[3, :, :40] = 0
    count = 3 if flags & ALPHA else 4
    colour = planes[:count] / 255.0
    weight = planes[3:] / 255.0 if flags & ALPHA else planes[:1] * 0 + 1
    if flags & LINEAR_LIGHT:
        colour = np.where(colour <= 0.04045, colour / 12.92, ((colour + 0.055) / 1.055) ** 2.4)
    colour, weight = (pillow(x, size, "bilinear").astype(float) for x in (colour * weight, weight))
    colour = np.divide(colour, weight, out=np.zeros_like(colour), where=weight > 0)
    if flags & LINEAR_LIGHT:
        colour = np.where(colour <= 0.0031308, colour * 12.92, 1.055 * colour ** (1 / 2.4) - 0.055)
    right = 255 * np.concatenate([colour, weight])[:4]
    assert_close(resize(small_context, planes, size, filter="bilinear", flags=flags), right)


@pytest.mark.parametrize("size, kernel_size", [
    ((30, 45), (5, 4)), ((1, 1), (1, 1)), ((1, 40), (1, 7)), ((9, 1), (2, 1)), ((5, 4), (30, 45)),
], ids=str)
def test_convolution_equals_scipy(context, size, kernel_size):
    planes, kernel = picture(2, *size), picture(*kernel_size) - 50
    kernel /= np.abs(kernel).sum()

    def convolve(**fields):
        return Plan(context, "convolve", planes.shape, kernel_height=kernel_size[0],
                    kernel_width=kernel_size[1], **fields).run(planes, kernel, offset=4)

    def direct(extended, mode):
        return np.array([scipy.signal.convolve2d(plane.astype(float), kernel, mode)
                         for plane in extended])

    assert_close(convolve(mode="full"), direct(planes, "full"))
    for edge, rule in [("zero", "constant"), ("reflect", "symmetric"), ("wrap", "wrap")]:
        margins = [(0, 0)] + [(n // 2, (n - 1) // 2) for n in kernel_size]
        assert_close(convolve(edge=edge), direct(np.pad(planes, margins, rule), "valid"))
    same = [scipy.signal.fftconvolve(plane.astype(float), kernel, "same") for plane in planes]
    assert_close(convolve(edge="zero"), np.array(same))
    if kernel_size > size:
        with pytest.raises(LibraryError, match="nothing valid"):
            convolve(mode="valid")
    else:
        assert_close(convolve(mode="valid"), direct(planes, "valid"))


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1), (30, 45), (83, 6)], ids=str)
def test_filters(context, size):
    planes, mask = picture(2, *size), picture(*size) / 255
    radius = np.hypot(np.fft.fftfreq(size[0])[:, None], np.fft.fftfreq(size[1]))
    for fields, operand, gain in [
        ({"lowpass": 0.1}, None, 1 / (1 + (radius / 0.1) ** 4)),
        ({"lowpass": 0.3, "highpass": 0.05, "order": 5}, None,
         (1 - 1 / (1 + (radius / 0.05) ** 10)) / (1 + (radius / 0.3) ** 10)),
        ({"flags": 1}, mask, np.fft.ifftshift(mask)),
    ]:
        found = Plan(context, "filter", planes.shape, **fields).run(planes, operand, offset=4)
        assert_close(found, np.fft.ifft2(np.fft.fft2(planes.astype(float)) * gain).real)


def test_plans_chain_in_one_batch_on_the_device(small_context):
    context, planes = small_context, picture(2, 60, 90)
    shape = {"batch": 2, "dimensions": 2, "lengths": (u32 * 3)(30, 45)}
    plans = [Plan(context, "resample", planes.shape, output_height=30, output_width=45),
             Plan(context, "fft", kind="rfft", **shape),
             Plan(context, "fft", kind="irfft", **shape)]
    buffers = [Buffer.holding(context, planes.tobytes())]
    buffers += [Buffer(context, plan.info.output_bytes, plan is not plans[-1]) for plan in plans]
    batch = Batch(context)
    for _ in range(2):
        for plan, source, target in zip(plans, buffers, buffers[1:]):
            batch.add_plan(plan, source, target)
        batch.run()
        assert_close(buffers[-1].read().view("f4").reshape(2, 30, 45), pillow(planes, (30, 45)))


@pytest.mark.parametrize("operation, fields, words", [
    ("fft", {"dimensions": 4}, "dimensions"),
    ("fft", {}, "length is 0"),
    ("dct", {"shape": (1, 8, 8), "block": 65}, "block"),
    ("resample", {"shape": (1, 8, 8), "output_width": 8}, "output's height"),
    ("resample", {"shape": (1, 8, 8), "flags": ALPHA}, "two planes"),
    ("view", {"shape": (2**31, 2**30, 2**30)}, "too many"),
    ("filter", {"shape": (1, 8, 8), "lowpass": np.nan}, "finite"),
])
def test_bad_parameters_are_named(context, operation, fields, words):
    with pytest.raises(LibraryError, match=words):
        Plan(context, operation, **fields)

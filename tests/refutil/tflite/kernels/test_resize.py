import numpy as np
import pytest

from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels
from tests.support.agreement import assert_agrees, verdict_on
from tests.support.tflite import (
    ARM,
    LITERT,
    RUNTIMES,
    generators,
    on_runtime,
    pick,
    random_operand,
    random_values,
    runtimes_and_types,
)

TYPES = ["float32", "uint8", "int8", "int16"]
MODES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
BILINEAR, NEAREST = "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"


def image_and_size(rng, dtype):
    shape = rng.integers(1, 3), *rng.integers(1, 12, 2), pick(rng, [1, 3, 8, 19])
    size = pick(rng, [rng.integers(1, 30, 2), np.multiply(shape[1:3], pick(rng, [2, 3, 8]))])
    return random_operand(rng, shape, dtype), np.int32(size)


@pytest.mark.parametrize(
    ("runtime", "dtype"), runtimes_and_types(TYPES, ["uint8", "int16"], [*RUNTIMES, *ARM])
)
def test_bilinear(runtime, dtype):
    for rng in generators(8, BILINEAR, dtype):
        assert_agrees(runtime, BILINEAR, *image_and_size(rng, dtype), **pick(rng, MODES))


@pytest.mark.parametrize("runtime", [*LITERT, *ARM])
def test_the_eightfold_uint8_kernel(runtime):
    for rng in generators(3, "eightfold"):
        image = random_operand(rng, (2, *rng.integers(1, 5, 2), pick(rng, [8, 24])), "uint8")
        size = 8 * np.int32(image.values.shape[1:3])
        assert_agrees(runtime, BILINEAR, image, size, half_pixel_centers=True)


@pytest.mark.parametrize("runtime", [*RUNTIMES, *ARM])
@pytest.mark.parametrize("mode", MODES, ids=str)
def test_far_pixels_whose_places_round(runtime, mode):
    for rng in generators(1, "far"):
        image = random_values(rng, (1, 2, 7 * rng.integers(50, 150), 1), "float32")
        image *= rng.random(image.shape) < 0.3
        assert_agrees(runtime, BILINEAR, image, np.int32([3, image.shape[2] // 7 * 9]), **mode)


@pytest.mark.parametrize(
    ("runtime", "dtype"),
    runtimes_and_types([*TYPES, "int32"], ["uint8", "int32"], [*RUNTIMES, ARM[0]]),
)
def test_nearest(runtime, dtype):
    both = {} if runtime == "tflm" else MODES[1] | MODES[2]
    for rng in generators(6, NEAREST, dtype):
        assert_agrees(runtime, NEAREST, *image_and_size(rng, dtype), **pick(rng, [*MODES, both]))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_nearest_on_long_rows(runtime):
    for rng in generators(6, NEAREST):
        image = random_operand(rng, (1, 1, rng.integers(1, 2000), 1), "int8")
        size = np.int32([1, rng.integers(1, 2000)])
        assert_agrees(runtime, NEAREST, image, size, **pick(rng, MODES))


def test_the_10_bit_step_overshoots_the_image():
    """The last pixel's place is 199 * 26 / 1024, past the five. LiteRT reads the next row."""
    image = Quantized(np.int8([[10] * 5, [90] * 5]).reshape(1, 2, 5, 1), Quantization(1.0))
    size = np.int32([2, 200])
    assert (kernels.resize_bilinear(image, size)[0, 0] == 10).all()
    assert on_runtime("litert-ref", BILINEAR, image, size)[0, 0, -1] > 80


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("opcode", [BILINEAR, NEAREST])
def test_another_mode_is_blamed(opcode, dtype):
    operands = random_operand(np.random.default_rng(0), (1, 5, 6, 3), dtype), np.int32([13, 11])
    for given in MODES:
        result = getattr(kernels, opcode.lower())(*operands, **given)
        blamed = [verdict_on(result, opcode, *operands, **mode) == "mismatch" for mode in MODES]
        assert blamed == [mode is not given for mode in MODES]


def test_a_small_error_in_a_float_blend_is_blamed():
    operands = random_values(np.random.default_rng(0), (1, 9, 9, 3), "float32"), np.int32([20, 20])
    wrong = kernels.resize_bilinear(*operands) * 1.0001
    assert verdict_on(wrong, BILINEAR, *operands) == "mismatch"


def test_single_rounding_takes_ties_up():
    image = Quantized(np.int8([-1, 0]).reshape(1, 1, 2, 1), Quantization(1.0))
    for profile, middle in {"tflm": -1, "single-rounding": 0}.items():
        assert kernels.resize_bilinear(image, [1, 4], profile=profile)[0, 0, 1] == middle


@pytest.mark.parametrize("kernel", [kernels.resize_bilinear, kernels.resize_nearest_neighbor])
def test_refusals(kernel):
    image = np.ones((1, 2, 2, 1), np.float32)
    for operands, message in [
        ((image[0], [2, 2]), "input must have 4 dimensions"),
        ((image, [2, 0]), "size must be two positive numbers"),
        ((image, [[2, 2]]), "size must be two positive numbers"),
        ((image, [2.0, 2.0]), "size must be int32"),
        ((image[:, :0], [2, 2]), "at least one pixel"),
        ((image, [2**31 - 1] * 2), "past the limit"),
    ]:
        with pytest.raises(ValueError, match=message):
            kernel(*operands)


def test_bilinear_takes_one_mode():
    with pytest.raises(ValueError, match="cannot both be set"):
        kernels.resize_bilinear(np.ones((1, 2, 2, 1), np.float32), [3, 3], **MODES[1], **MODES[2])

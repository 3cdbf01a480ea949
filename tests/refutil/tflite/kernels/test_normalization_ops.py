import numpy as np
import pytest

from literal import ErrorSpec, assert_near
from refutil import tflite
from refutil.quant import ACTIVATIONS, Quantization, Quantized
from refutil.tflite import kernels
from refutil.tflite.backends import run_backend
from tests.support.tflite import (
    ARM,
    RUNTIMES,
    assert_matches,
    every_pair,
    generators,
    pick,
    random_operand,
    random_quantization,
    random_values,
    runtimes_and_types,
)

EIGHT_BIT = runtimes_and_types(["uint8", "int8"], runtimes=[*RUNTIMES, *ARM])


@pytest.mark.parametrize(("runtime", "dtype"), EIGHT_BIT)
def test_l2_normalization(runtime, dtype):
    for rng in generators(5, runtime, dtype):
        shape = (*rng.integers(1, 4, rng.integers(4)), pick(rng, [1, 3, 16, 200, 30_000]))
        assert_matches(runtime, "L2_NORMALIZATION", random_operand(rng, shape[-2:], dtype))


@pytest.mark.parametrize(("runtime", "dtype"), EIGHT_BIT)
def test_l2_normalization_of_every_row_of_two(runtime, dtype):
    for rng in generators(1, runtime, dtype):
        x = Quantized(np.stack(every_pair(dtype), -1), random_quantization(rng, dtype))
        assert_matches(runtime, "L2_NORMALIZATION", x)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_l2_normalization_of_floats(runtime):
    for rng in generators(2, runtime):
        x = random_values(rng, (2, 3, 4, 20), "float32")
        x[0, 0, 0], x[0, 0, 1] = 0, 1e-9
        assert_matches(runtime, "L2_NORMALIZATION", x, spec=ErrorSpec(rel=1e-6))


@pytest.mark.parametrize("profile", ["litert-ref", "single-rounding"])
def test_a_sum_of_squares_past_int32_stays_right(profile):
    x = Quantized(np.full(40_000, 127, np.int8), Quantization(1.0, -128))
    assert (kernels.l2_normalization(x, profile=profile) == round(128 / 200)).all()


def test_single_rounding_is_nearer_the_real_function():
    values = np.stack(every_pair("int8"), -1)[129:]
    real = np.minimum(128 * (values / np.linalg.norm(values, axis=-1, keepdims=True)), 127)
    x = Quantized(values, Quantization(1.0))
    result = kernels.l2_normalization(x, profile="single-rounding")
    assert_near(real, result.astype(float), ErrorSpec(abs=0.5001))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_batch_normalization_is_sub_mul_add(activation):
    rng = np.random.default_rng(0)
    x = random_values(rng, (2, 3, 4, 5), "float32")
    mean, multiplier, offset = random_values(rng, (3, 5), "float32")
    builder = tflite.Builder()
    y = builder.op("SUB", builder.input(x.shape, x.dtype), builder.constant(mean))
    y = builder.op("MUL", y, builder.constant(multiplier))
    y = builder.op("ADD", y, builder.constant(offset), activation=activation)
    result = kernels.global_batch_normalization(x, mean, multiplier, offset, activation=activation)
    assert_near(run_backend("litert-ref", builder.build(y), [x])[y], result, ErrorSpec(abs=1e-5))


def test_refusals():
    x, three = np.ones((2, 3), np.float32), np.ones(3, np.float32)
    with pytest.raises(ValueError, match="multiplier must have a value for each of 3 channels"):
        kernels.global_batch_normalization(x, three, [1.0], three)
    with pytest.raises(ValueError, match="offset must be float32, got int32"):
        kernels.global_batch_normalization(x, three, three, [1, 2, 3])
    with pytest.raises(ValueError, match="option activation is not supported"):
        kernels.l2_normalization(x, activation="RELU")
    with pytest.raises(ValueError, match="output must have scale 1/128 and zero point 128"):
        unit = Quantization(1 / 128)
        kernels.l2_normalization(Quantized(np.uint8([1]), unit), output=unit)

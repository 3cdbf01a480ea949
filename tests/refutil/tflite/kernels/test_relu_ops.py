import numpy as np
import pytest

from literal import ErrorSpec, assert_equal
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels
from tests.support.tflite import (
    ARM,
    RUNTIMES,
    assert_matches,
    every_value,
    generators,
    on_runtime,
    pick,
    random_quantization,
    random_values,
    runtimes_and_types,
)

QUANTIZED = runtimes_and_types(["uint8", "int8", "int16"], runtimes=[*RUNTIMES, *ARM])


def quantizations(rng, dtype):
    ties = rng.random() < 0.5
    low, high = (-14, -8) if dtype == "int16" else (-8, 0)
    return [random_quantization(rng, dtype, ties, low, high) for _ in range(2)]


def clamps(runtime, dtype):
    lacks_n1_to_1 = runtime == "tflm" or dtype == "int16"
    return ["RELU", "RELU6"] + ([] if lacks_n1_to_1 else ["RELU_N1_TO_1"])


@pytest.mark.parametrize(("runtime", "dtype"), QUANTIZED)
def test_clamps_on_every_input(runtime, dtype):
    for rng in generators(4, runtime, dtype):
        source, output = quantizations(rng, dtype)
        for opcode in clamps(runtime, dtype):
            ignores_output = (runtime, opcode) == ("tflm", "RELU6")
            x = Quantized(every_value(dtype), source)
            assert_matches(runtime, opcode, x, output=source if ignores_output else output)


@pytest.mark.parametrize(("runtime", "dtype"), QUANTIZED)
def test_leaky_relu_on_every_input(runtime, dtype):
    for rng in generators(12, runtime, dtype):
        source, output = quantizations(rng, dtype)
        alpha = pick(rng, [0.25, -0.25, -0.5, 0.0, 1.5, 0.01, *rng.uniform(-2, 2, 3)])
        x = Quantized(every_value(dtype), source)
        assert_matches(runtime, "LEAKY_RELU", x, output=output, alpha=alpha)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_floats(runtime):
    for rng in generators(2, runtime):
        x = random_values(rng, (3, 5, 7), "float32")
        x[0, 0, :2] = np.inf, -np.inf
        for opcode in clamps(runtime, "float32"):
            assert_matches(runtime, opcode, x)
        assert_matches(runtime, "LEAKY_RELU", x, alpha=rng.uniform(-2, 2), spec=ErrorSpec())


@pytest.mark.needs("tflm")
def test_relu6_rescales_where_tflm_does_not():
    x = Quantized(np.int8([-10, 10, 100]), Quantization(0.125, 0))
    output = Quantization(0.25, -100)
    assert kernels.relu6(x, output=output, profile="tflm").tolist() == [-100, -95, -76]
    assert on_runtime("tflm", "RELU6", x, output=output).tolist() == [0, 10, 48]


def test_a_huge_scale_ratio_saturates_where_int32_overflows():
    x = Quantized(np.int16([-32768, 0, 1, 16384, 32767]), Quantization(1.0))
    result = kernels.relu(x, output=Quantization(2.0**-17))
    assert_equal(np.int16([0, 0, 32767, 32767, 32767]), result)
    assert on_runtime("litert-ref", "RELU", x, output=Quantization(2.0**-17))[3] == 0


def test_leaky_relu_gives_the_parameters_of_both_slopes():
    tensors, _ = kernels.leaky_relu.split([Quantized(np.int8([1]), Quantization(0.5, 3))])
    (plan,) = kernels.leaky_relu.prepare(tensors, {"alpha": -0.25}, output=Quantization(1.0, -2))
    assert plan.parameters == {
        "input_offset": 3,
        "output_offset": -2,
        "output_multiplier_identity": 2**30,
        "output_shift_identity": 0,
        "output_multiplier_alpha": -(2**30),
        "output_shift_alpha": -2,
    }


def test_refusals():
    unit = Quantization(1.0)
    with pytest.raises(ValueError, match="output is int8, so it needs a scale"):
        kernels.relu(Quantized(np.int8([1]), unit))
    with pytest.raises(ValueError, match="input is int16, so its zero point must be 0"):
        kernels.relu6(Quantized(np.int16([1]), Quantization(1.0, 1)), output=unit)
    with pytest.raises(ValueError, match=r"input must be one of .* got int16"):
        kernels.relu_n1_to_1(Quantized(np.int16([1]), unit), output=unit)
    with pytest.raises(ValueError, match="alpha must be a finite float32"):
        kernels.leaky_relu([1.0], alpha=1e39)

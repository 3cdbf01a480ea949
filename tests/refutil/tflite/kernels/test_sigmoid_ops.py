import numpy as np
import pytest

from literal import ErrorSpec
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels
from tests.support.tflite import (
    ARM,
    LITERT,
    RUNTIMES,
    assert_matches,
    every_value,
    generators,
    on_runtime,
    random_quantization,
    random_values,
    random_zero_point,
    runtimes_and_types,
)

both = pytest.mark.parametrize("opcode", ["LOGISTIC", "TANH"])


@both
@pytest.mark.parametrize(
    ("runtime", "dtype"), runtimes_and_types(["uint8", "int8", "int16"], runtimes=[*RUNTIMES, *ARM])
)
def test_every_input(runtime, dtype, opcode):
    low, high = (-18, 1) if dtype == "int16" else (-10, 2)
    for rng in generators(3 if dtype == "int16" else 8, runtime, dtype, opcode):
        source = random_quantization(rng, dtype, rng.random() < 0.3, low, high)
        assert_matches(runtime, opcode, Quantized(every_value(dtype), source))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_logistic_on_the_edge_between_two_outputs(runtime):
    for rng in generators(12, runtime):
        edge = (rng.integers(130, 255) + 0.5) / 256
        scale = np.log(edge / (1 - edge)) / rng.integers(5, 127)
        assert_matches(runtime, "LOGISTIC", Quantized(every_value("int8"), Quantization(scale)))


@both
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("scale", [2**-12, 2**-11, 2**-12 * 1.0005, 2**-11 * 0.9995])
def test_int16_near_the_scales_that_need_only_a_shift(runtime, opcode, scale):
    assert_matches(runtime, opcode, Quantized(every_value("int16"), Quantization(scale)))


@pytest.mark.parametrize(("runtime", "dtype"), runtimes_and_types(["uint8", "int8"], (), LITERT))
def test_other_output_ranges(runtime, dtype):
    for rng in generators(4, runtime, dtype):
        x = Quantized(every_value(dtype), random_quantization(rng, dtype))
        assert_matches(runtime, "TANH", x, output=random_quantization(rng, dtype))
        output = Quantization(1 / 256, random_zero_point(rng, dtype))
        assert_matches(runtime, "LOGISTIC", x, output=output)


@both
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_floats(runtime, opcode):
    for rng in generators(2, runtime, opcode):
        x = random_values(rng, (4, 50), "float32")
        x[0, :4] = -1000, 1000, -np.inf, np.inf
        assert_matches(runtime, opcode, x, spec=ErrorSpec(abs=5e-7))


@pytest.mark.needs("tflm")
def test_the_output_is_quantized_as_declared_where_tflm_ignores_it():
    x, output = Quantized(np.int8([0, 127]), Quantization(0.125)), Quantization(1 / 64, 10)
    assert kernels.tanh(x, output=output, profile="tflm").tolist() == [10, 74]
    assert on_runtime("tflm", "TANH", x, output=output).tolist() == [0, 127]


@both
@pytest.mark.needs("tflm")
def test_zero_is_mid_range_where_tflm_saturates_it(opcode):
    x = Quantized(np.int8([-1, 0, 1]), Quantization(8.0))
    assert getattr(kernels, opcode.lower())(x, profile="tflm").tolist() == [-128, 0, 127]
    assert on_runtime("tflm", opcode, x).tolist() == [-128, -128, 127]


@pytest.mark.parametrize("scale", [100.0, 3e38])
def test_int16_saturates_at_any_scale(scale):
    x = Quantized(np.int16([-32768, -1, 0, 1, 32767]), Quantization(scale))
    assert kernels.tanh(x).tolist() == [-32767, -32767, 0, 32767, 32767]


def test_refusals():
    x = Quantized(np.int16([1]), Quantization(0.001))
    with pytest.raises(ValueError, match="output must have scale 1/32768 and zero point 0, got"):
        kernels.tanh(x, output=Quantization(0.001))
    with pytest.raises(ValueError, match="input is int8, so it needs a scale"):
        kernels.logistic(np.int8([1]))

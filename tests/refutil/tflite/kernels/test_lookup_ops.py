"""Quantized EXP, LOG, SQRT, ELU and GELU, on every input."""

import math

import numpy as np
import pytest

from literal import ErrorSpec
from refutil import quant, tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels, registry
from tests.support.tflite import (
    ARM,
    LITERT,
    RUNTIMES,
    assert_matches,
    every_value,
    generators,
    on_runtime,
    random_quantization,
    runtimes_and_types,
)


def random_case(rng, opcode, dtype, ties=False):
    finer = 8 * (dtype == "int16")
    source = random_quantization(rng, dtype, ties, -7 - finer, -5 - finer)
    output = random_quantization(rng, dtype, ties, -7 - finer, -3 - finer)
    values = every_value(dtype)
    x = values[values >= source.zero_point] if "SQRT" in opcode else values
    return Quantized(x, source), output


@pytest.mark.parametrize("runtime", [*LITERT, *ARM])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("opcode", ["EXP", "LOG", "SQRT", "RSQRT"])
def test_every_value_is_bit_exact(opcode, dtype, runtime):
    for rng in generators(4, opcode, dtype, runtime):
        x, output = random_case(rng, opcode, dtype, ties=rng.random() < 0.25)
        assert_matches(runtime, opcode, x, output=output)


@pytest.mark.parametrize("runtime", [*RUNTIMES, *ARM])
def test_elu(runtime):
    for rng in generators(8, runtime):
        x, output = random_case(rng, "ELU", "int8", ties=rng.random() < 0.5)
        assert_matches(runtime, "ELU", x, output=output)


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize(
    ("runtime", "dtype"), runtimes_and_types(["uint8", "int8"], runtimes=[*LITERT, *ARM])
)
def test_8_bit_gelu(runtime, dtype, approximate):
    for rng in generators(3, runtime, dtype):
        x, output = random_case(rng, "GELU", dtype)
        assert_matches(runtime, "GELU", x, output=output, approximate=approximate)


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("runtime", [*LITERT, *ARM])
def test_int16_gelu_differs_only_where_the_c_library_misrounds(runtime, approximate):
    for rng in generators(3, runtime):
        x, output = random_case(rng, "GELU", "int16")
        arguments = {"output": output, "approximate": approximate}
        expected = assert_matches(runtime, "GELU", x, spec=ErrorSpec(1), **arguments)
        entries = (expected != on_runtime(runtime, "GELU", x, **arguments))[::128]
        assert entries.sum() <= 3


@pytest.mark.parametrize(
    ("opcode", "function"),
    [
        ("EXP", math.exp),
        ("LOG", math.log),
        ("SQRT", math.sqrt),
        ("ELU", lambda x: x),
        ("GELU", lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2),
    ],
)
def test_results_are_within_a_step_of_the_function(opcode, function):
    x, output = Quantized(np.int8([10, 50, 100]), Quantization(0.01)), Quantization(0.03)
    real = quant.dequantize(registry.find(opcode)(x, output=output), output)
    np.testing.assert_allclose(real, [function(each) for each in (0.1, 0.5, 1)], atol=0.03)


def verdict(opcode, x, output, actual):
    graph, inputs = tflite.one_op_model(opcode, x, output=output)
    return tflite.check(graph, backend=lambda *_: [actual], inputs=inputs).ops[0].verdict


@pytest.mark.parametrize("opcode", ["EXP", "LOG", "GELU"])
def test_int16_results_may_come_from_the_function_itself_but_not_stray(opcode):
    x, output = Quantized(every_value("int16"), Quantization(2**-12)), Quantization(2**-12)
    kernel = registry.find(opcode)
    real = kernel(quant.dequantize(x.values, x.quantization))
    accurate = quant.quantize(np.nan_to_num(real, nan=-99, neginf=-99), output, "int16")
    assert verdict(opcode, x, output, accurate) == "close"
    for place in 100, 2**15 + 2**12:
        wrong = kernel(x, output=output)
        wrong[place] += 40
        assert verdict(opcode, x, output, wrong) == "mismatch"


def test_tanh_gelu_does_not_pass_for_the_exact_one():
    x, output = Quantized(every_value("int16"), Quantization(2**-13)), Quantization(2**-13)
    wrong = kernels.gelu(x, output=output, approximate=True)
    assert verdict("GELU", x, output, wrong) == "mismatch"


@pytest.mark.parametrize("runtime", LITERT)
def test_litert_does_not_saturate_int16_exp_where_float32_overflows(runtime):
    x, output = Quantized(np.int16([5000, 30000]), Quantization(0.01)), Quantization(1)
    assert kernels.exp(x, output=output, profile=runtime).tolist() == [32767, 32767]
    assert on_runtime(runtime, "EXP", x, output=output).tolist() == [32767, 0]


@pytest.mark.parametrize("runtime", LITERT)
def test_litert_wraps_between_int16_entries_that_are_far_apart(runtime):
    x, output = Quantized(np.int16([64, 127]), Quantization(0.1)), Quantization(2**-12)
    next_entry = math.log(12.8) / output.scale
    assert (kernels.log(x, output=output, profile=runtime) < next_entry).all()
    assert (on_runtime(runtime, "LOG", x, output=output) > next_entry).all()


def test_bad_operands_are_refused():
    unit = Quantization(1)
    with pytest.raises(ValueError, match="must not be negative"):
        kernels.sqrt(Quantized(np.int8([4]), Quantization(1, 5)), output=unit)
    with pytest.raises(ValueError, match="its zero point must be 0"):
        kernels.exp(Quantized(np.int16([4]), Quantization(1, 5)), output=unit)
    with pytest.raises(ValueError, match="needs a scale"):
        kernels.log(Quantized(np.int8([4]), unit))

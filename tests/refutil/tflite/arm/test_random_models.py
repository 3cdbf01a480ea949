"""One-op models of the arithmetic kernels, on cores with and without dot-product instructions."""

import numpy as np
import pytest

from literal import assert_equal
from refutil import tflite
from refutil.quant import Quantization, Quantized
from tests.support import arm
from tests.support.tflite import (
    ARM,
    assert_matches,
    every_pair,
    every_value,
    generators,
    pick,
    random_values,
    random_zero_point,
)
from tests.support.tflite_cases import CASES, QUANTIZED

pytestmark = pytest.mark.needs("arm64")

WEIGHTED = ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"]
OPS_AND_TYPES = [
    *((opcode, dtype) for opcode in ["ADD", "SUB", "MUL", *WEIGHTED] for dtype in QUANTIZED),
    ("FULLY_CONNECTED", "uint8->int16"),
    *(("QUANTIZE", f"{each}->int8") for each in ("float32", *QUANTIZED)),
    *(("QUANTIZE", each) for each in ("float32->uint8", "float32->int16", "uint8", "int16")),
]


def assert_agrees(runtime, core, opcode, operands, arguments):
    graph, inputs = tflite.one_op_model(opcode, *operands, **arguments)
    actual = arm.runtime(runtime, core)(tflite.to_bytes(graph), inputs)
    assert_equal(tflite.run(graph, inputs, runtime), actual)


@pytest.mark.parametrize("runtime", ARM)
@pytest.mark.parametrize(("opcode", "types"), OPS_AND_TYPES)
def test_random_models(runtime, opcode, types):
    for core in [arm.A72, arm.A76] if opcode in WEIGHTED else [arm.A72]:
        for rng in generators(8, opcode, types, core.name):
            assert_agrees(runtime, core, opcode, *CASES[opcode](rng, types))


@pytest.mark.parametrize("runtime", ARM)
@pytest.mark.parametrize("opcode", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_every_pair_of_bytes(runtime, opcode, dtype):
    for rng in generators(3, opcode, dtype, "every pair"):
        operands, arguments = CASES[opcode](rng, dtype)
        pairs = map(Quantized, every_pair(dtype), (each.quantization for each in operands))
        assert_matches(runtime, opcode, *pairs, **arguments)


@pytest.mark.parametrize("core", [arm.A72, arm.A53], ids=lambda core: core.name)
@pytest.mark.parametrize("opcode", ["MUL", "FULLY_CONNECTED"])
def test_xnnpack_rounds_the_limits_of_an_activation_to_even(opcode, core):
    """With the zero point, 6 is stored as 4.5."""
    x = Quantized(np.uint8([[0], [99]]), Quantization(1))
    arguments = {"output": Quantization(4, 3), "activation": "RELU6"}
    graph, inputs = tflite.one_op_model(opcode, x, x, **arguments)
    (actual,) = arm.runtime("xnnpack-arm64", core)(tflite.to_bytes(graph), inputs)
    assert actual.max() == 4
    assert_equal(tflite.run(graph, inputs, "xnnpack-arm64")[0], actual)


def round_scale(rng, dtype):
    """Their ratios make ties, which float32 misses on one side or the other."""
    return Quantization(pick(rng, [1, 2, 3, 5, 6, 10, 12]) / 100, random_zero_point(rng, dtype))


@pytest.mark.parametrize(
    ("runtime", "opcode", "dtype"),
    [
        ("litert-arm64", "CONCATENATION", "uint8"),
        ("litert-arm64", "HARD_SWISH", "uint8"),
        ("xnnpack-arm64", "HARD_SWISH", "int8"),
        ("xnnpack-arm64", "ELU", "int8"),
    ],
)
def test_where_arm_is_a_step_from_x86(runtime, opcode, dtype):
    values, differs = np.resize(every_value(dtype), 259), False  # which leaves a vector loop a tail
    for rng in generators(20, opcode, dtype):
        x, output = Quantized(values, round_scale(rng, dtype)), round_scale(rng, dtype)
        on_arm = assert_matches(runtime, opcode, x, output=output)
        differs |= (on_arm != assert_matches(arm.DRIVERS[runtime], opcode, x, output=output)).any()
    assert differs


@pytest.mark.parametrize("runtime", ARM)
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_comparisons_and_extrema(runtime, dtype):
    for rng in generators(2, dtype, "comparisons"):
        first, second = (Quantized(each, round_scale(rng, dtype)) for each in every_pair(dtype))
        for opcode in "EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL":
            assert_matches(runtime, opcode, first, second)
        for opcode in "MAXIMUM", "MINIMUM":
            assert_matches(runtime, opcode, first, Quantized(second.values, first.quantization))
        rows = Quantized(random_values(rng, (40, 37), dtype), first.quantization)
        for opcode in "ARG_MAX", "ARG_MIN":
            assert_matches(runtime, opcode, rows, 1)


@pytest.mark.parametrize("runtime", ARM)
def test_uint8_softmax_with_any_output_scale(runtime):
    for rng in generators(8, "SOFTMAX"):
        values = random_values(rng, (9, pick(rng, [2, 16, 37, 1001])), "uint8")
        x = Quantized(values, Quantization(2 ** rng.uniform(-6, -1), 128))
        output = Quantization(rng.uniform(0.001, 0.01), 9)
        assert_matches(runtime, "SOFTMAX", x, output=output)

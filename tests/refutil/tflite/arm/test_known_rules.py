"""Dumps from devices that the tests cannot run: saved ones, and ones computed here."""

import math
from fractions import Fraction

import numpy as np
import pytest

from refutil import tflite
from refutil.quant import Quantization, Quantized
from tests.support.needs import DUMPS

SAVED = {
    "arm_softmax": "uint16-exp",
    "arm_xnnpack_uint8": "single-rounding/float32",
    "mean_2_14": "rounded-bias-away",
}


def judged(graph, input, output):
    (op,) = tflite.check(graph, {graph.inputs[0]: input, graph.outputs[0]: output}).ops
    return op


def assert_explained(graph, input, output, rule):
    """By `rule` alone, and no longer once a value is two steps off."""
    op = judged(graph, input, output)
    assert (op.verdict, op.rules, op.causes) == ("explained", (rule,), ())
    wrong = output.copy()
    wrong.flat[wrong.size // 2] ^= 2
    assert judged(graph, input, wrong).verdict == "mismatch"


def saved(name):
    graph = tflite.load(DUMPS / f"{name}.tflite")
    with np.load(DUMPS / f"{name}.npz") as dumps:
        return graph, dumps[str(graph.inputs[0])], dumps[str(graph.outputs[0])]


@pytest.mark.needs("dumps")
@pytest.mark.parametrize("name", SAVED)
def test_saved_dumps_are_explained(name):
    assert_explained(*saved(name), SAVED[name])


@pytest.mark.needs("dumps")
@pytest.mark.parametrize("name", SAVED)
def test_one_step_in_a_saved_dump_is_a_mismatch(name):
    graph, input, output = saved(name)
    for place in np.random.default_rng(0).choice(output.size, 8, replace=False):
        wrong = output.copy()
        wrong.flat[place] ^= 1
        assert judged(graph, input, wrong).verdict == "mismatch"


def up(value, bits):
    return (value + (1 << bits >> 1)) >> bits


def split(scale, bits):
    """The multiplier and shift for which scale = multiplier * 2**(shift - bits)."""
    fraction, shift = math.frexp(scale)
    return math.floor(Fraction(fraction) * 2**bits + Fraction(1, 2)), shift


def gemmlowp(x, scale):
    multiplier, shift = split(scale, 31)
    high = up(x * multiplier, 31)
    return up(abs(high), -shift) * (-1 if high < 0 else 1)


def rndnu16(x, scale):
    multiplier, shift = split(scale, 24)
    return up(up(x, -shift) * up(multiplier, 9), 15)


def helium_predicated(x, scale):
    multiplier, shift = split(scale, 31)
    right = max(-shift, 1)
    return up(up((x << shift + right) * multiplier, 31), right)


def layer(opcode, dtype, filter_type, scale, rounding):
    """A model in which each accumulator is an input plus a bias, with that input and the output."""
    zero = 128 * (dtype == "uint8")
    centred, bias = np.arange(-60, 60).reshape(-1, 1), np.int32([0, 1, 2])
    output = np.array([[rounding(int(x), scale) + zero for x in row] for row in centred + bias])
    input, filter = (centred + zero).astype(dtype), np.ones((3, 1), filter_type)
    if opcode != "FULLY_CONNECTED":
        input, output = input.reshape(1, 1, -1, 1), output.reshape(1, 1, -1, 3)
        filter = filter.reshape((1, 1, 1, 3) if "DEPTHWISE" in opcode else (3, 1, 1, 1))
    operands = [Quantized(input, Quantization(scale, zero)), Quantized(filter, Quantization(1))]
    if opcode == "TRANSPOSE_CONV":
        operands = [np.int32(output.shape), *operands[::-1]]
    graph, _ = tflite.one_op_model(opcode, *operands, bias, output=Quantization(1, zero))
    return graph, input, output.astype(dtype)


@pytest.mark.parametrize("opcode", ["CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"])
def test_xnnpack_on_a_cortex_a53(opcode):
    assert_explained(
        *layer(opcode, "uint8", "uint8", 0.171875, rndnu16), "shift-then-multiply-16-bit"
    )


@pytest.mark.parametrize("opcode", ["CONV_2D", "FULLY_CONNECTED"])
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_gemmlowp_on_32_bit_arm(opcode, dtype):
    op = judged(*layer(opcode, dtype, dtype, 0.171875, gemmlowp))
    assert op.passed
    assert "double-rounding-away" in op.rules
    assert "litert-arm64" not in op.profiles


@pytest.mark.parametrize("opcode", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"])
def test_helium_rounds_twice_only_for_a_4_bit_filter(opcode):
    case = layer(opcode, "int8", "int4", 0.671875, helium_predicated)
    assert_explained(*case, "double-rounding-up/always-twice")
    assert not judged(*layer(opcode, "int8", "int8", 0.671875, helium_predicated)).passed


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_quantize_on_armv7(dtype):
    """The float32 below a half rounds up once a half is added, but not in the loop's tail."""
    nearly = np.nextafter(np.float32(0.5), np.float32(0))
    input = np.float32([0.5, -0.5, 2.5, -2.5, nearly, -nearly, 90.2, -77.7, nearly, 2.5])
    output = np.array([1, -1, 3, -3, 1, -1, 90, -78, 0, 3], dtype)
    graph, _ = tflite.one_op_model("QUANTIZE", input, output=Quantization(1), dtype=dtype)
    assert_explained(graph, input, output, "reciprocal-away-by-8-elements")


def test_the_uint8_softmax_of_compilers_other_than_clang():
    (vector,) = (v for v in tflite.make_vectors("SOFTMAX", "uint8") if "under_a_half" in v.case)
    graph, (input,) = vector.model, vector.inputs
    source, output = (graph.tensors[index].quantization for index in (0, graph.outputs[0]))
    exponents = np.float32(source.scale) * (input - np.float32(input.max()))
    exponentials = np.exp(exponents.astype(float)).astype(np.float32)
    steps = exponentials * (1 / (exponentials.cumsum()[-1] * np.float32(output.scale)))
    op = judged(graph, input, np.floor(steps.astype(float) + 0.5).astype(np.uint8))
    assert op.passed
    assert "float32-exp" in op.rules
    assert "litert" not in op.profiles

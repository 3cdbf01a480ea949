"""The kernels that only Arm builds have for the convolutions and FULLY_CONNECTED."""

import numpy as np
import pytest

from literal import assert_equal
from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite import registry
from refutil.tflite.backends import run_backend
from refutil.tflite.kernels._arm import RNDNU16
from tests.support import arm
from tests.support.tflite import ARM, assert_matches, generators, pick, random_scale
from tests.support.tflite_cases import CASES

pytestmark = pytest.mark.needs("arm64")


def small_sums(rng, dtype, input_shape, filter_shape, axis, low=-3, high=-1):
    """Operands and an output whose scale, from 2**low to 2**high, leaves many ties."""

    def operand(shape, peak, scales):
        zero_point = 120 if dtype == "uint8" else 0
        values = (zero_point + rng.integers(-peak, peak + 1, shape)).astype(dtype)
        return Quantized(values, Quantization(scales, zero_point, axis))

    channels, ties = filter_shape[axis], rng.random() < 0.5
    count = channels if dtype == "int8" and rng.random() < 0.5 else 1
    scales = [random_scale(rng, ties, low, high) for _ in range(count)]
    input, filter = operand(input_shape, 4, 1), operand(filter_shape, 2, scales)
    return [input, filter, rng.integers(-9, 9, channels, np.int32)], input.quantization


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("opcode", ["CONV_2D", "FULLY_CONNECTED"])
def test_either_side_of_the_matrix_vector_kernels_limits(opcode, dtype):
    for rng in generators(40, opcode, dtype):
        rows, units, depth = pick(rng, [1, 1, 1, 2]), pick(rng, [3, 4, 21]), pick(rng, [7, 8, 9])
        shapes = (rows, depth), (units, depth)
        if opcode == "CONV_2D":
            size = (3, 3, 1) if depth == 9 else (1, 1, depth)
            wide = (1, size[0], size[1] + rows - 1, size[2])
            shapes = pick(rng, [(rows, *size), wide]), (units, *size)
        operands, output = small_sums(rng, dtype, *shapes, 0, high=pick(rng, [-1, -1, 2]))
        options = {"padding": "VALID"} if opcode == "CONV_2D" else {}
        assert_matches("litert-arm64", opcode, *operands, output=output, **options)


@pytest.mark.parametrize("runtime", ARM)
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_either_side_of_the_3x3_kernels_limits(runtime, dtype):
    for rng in generators(60 if runtime == "litert-arm64" else 8, dtype, "3x3"):
        padding, stride = pick(rng, ["SAME", "SAME", "VALID"]), pick(rng, [1, 1, 2, 2, 3])
        image = rng.integers(1, 6, 2) + 2 * (padding == "VALID")
        depth, multiplier = pick(rng, [8, 8, 16, 24, 12]), pick(rng, [1] * 7 + [2])
        shapes = (rng.integers(1, 3), *image, depth), (1, 3, 3, depth * multiplier)
        operands, output = small_sums(rng, dtype, *shapes, 3, high=pick(rng, [-1, 3]))
        options = {"stride_h": stride, "stride_w": pick(rng, [stride] * 7 + [1])}
        if padding == "SAME" and rng.random() < 0.1:
            options["dilation_h_factor"] = 2
        arguments = {"output": output, "padding": padding, **options}
        assert_matches(runtime, "DEPTHWISE_CONV_2D", *operands, **arguments)


@pytest.mark.parametrize("opcode", ["CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"])
def test_xnnpack_rounds_uint8_in_16_bits_on_a_cortex_a53(opcode):
    differs = False
    for rng in generators(12, opcode, "A53"):
        operands, arguments = CASES[opcode](rng, "uint8")
        graph, inputs = tflite.one_op_model(opcode, *operands, **arguments)
        actual = run_backend(arm.runtime("xnnpack-arm64", arm.A53), graph, inputs)[graph.outputs[0]]
        usual = tflite.run(graph, inputs, "xnnpack-arm64")[0]
        if not np.array_equal(usual, actual):  # an op that XNNPACK declines is as on any core
            differs = True
            assert_equal(registry.find(opcode)(*operands, rule=RNDNU16, **arguments), actual)
    assert differs

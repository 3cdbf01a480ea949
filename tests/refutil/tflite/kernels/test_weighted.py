"""The convolutions and FULLY_CONNECTED."""

from dataclasses import replace

import numpy as np
import pytest

from literal import ErrorSpec, assert_equal
from refutil import quant, tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels
from refutil.tflite.backends import run_backend
from tests.support.tflite import (
    LITERT,
    REFERENCE_RUNTIMES,
    RUNTIMES,
    assert_matches,
    generators,
    on_runtime,
    runtimes_and_types,
)
from tests.support.tflite_cases import CASES, fully_connected, transpose_conv

OPS = ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"]
# Sums of up to 144 products of about 9 each.
FLOAT = ErrorSpec(abs=2e-4)


def unit_layer(opcode, dtype, bias, input_scale, filter_scale):
    """Operands whose accumulators are just `bias`."""
    channels, filter_type = len(bias), "uint8" if dtype == "uint8" else "int8"
    shapes = {
        "DEPTHWISE_CONV_2D": [(1, 1, 1, channels)] * 2,
        "FULLY_CONNECTED": [(1, 1), (channels, 1)],
    }.get(opcode, [(1, 1, 1, 1), (channels, 1, 1, 1)])
    input = Quantized(np.zeros(shapes[0], dtype), Quantization(input_scale))
    filter = Quantized(np.zeros(shapes[1], filter_type), Quantization(filter_scale))
    if opcode == "TRANSPOSE_CONV":
        return [np.int32([1, 1, 1, channels]), filter, input, bias]
    return [input, filter, bias]


@pytest.mark.parametrize("opcode", OPS)
@pytest.mark.parametrize(
    ("runtime", "dtype"), runtimes_and_types(["float32", "uint8", "int8", "int16"])
)
def test_random_models(opcode, runtime, dtype):
    for rng in generators(16, opcode, dtype):
        if (opcode, runtime) == ("TRANSPOSE_CONV", "tflm"):  # see test_tflm_misreads_...
            operands, arguments = transpose_conv(rng, dtype, bias_widths=["int64"])
        else:
            operands, arguments = CASES[opcode](rng, dtype)
        spec = FLOAT if dtype == "float32" else None
        assert_matches(runtime, opcode, *operands, spec=spec, **arguments)


@pytest.mark.parametrize("runtime", LITERT)
@pytest.mark.parametrize("variant", ["uint8->int16", "int16 filter", "int8 offset", "int16 offset"])
def test_what_only_litert_has_in_fully_connected(runtime, variant):
    for rng in generators(8, variant):
        filter_type = "int16" if "filter" in variant else None
        operands, arguments = fully_connected(rng, variant.split()[0], filter_type)
        if "offset" in variant:
            offset = Quantization(operands[1].quantization.scales[0], rng.integers(1, 4))
            operands[1] = replace(operands[1], quantization=offset)
            if operands[2] is not None and variant == "int16 offset":
                operands[2] = operands[2].astype(np.int64)
        assert_matches(runtime, "FULLY_CONNECTED", *operands, **arguments)


@pytest.mark.parametrize("opcode", OPS)
@pytest.mark.parametrize(("runtime", "dtype"), runtimes_and_types(["uint8", "int8"]))
def test_the_last_bits_of_the_scale(opcode, runtime, dtype):
    """Accumulators a hair from a half tell in which precision the scale was worked out."""
    for rng in generators(4, opcode, dtype, "last bits"):
        scales = np.float32(rng.uniform(0.01, 0.1, 2)).tolist()
        output = Quantization(np.prod(scales) * rng.uniform(1, 2) * 2**22)
        halves = (rng.integers(0, 120, 64) + 0.5) * (1 + rng.uniform(-1.5e-7, 1.5e-7, 64))
        bias = np.int32(halves * output.scale / np.prod(scales))
        assert_matches(runtime, opcode, *unit_layer(opcode, dtype, bias, *scales), output=output)


@pytest.mark.parametrize(
    ("opcode", "profile", "expected"),
    [
        ("CONV_2D", "litert-ref", [1, -1, 1]),
        ("CONV_2D", "tflm", [1, -1, 1]),
        ("CONV_2D", "litert", [1, 0, 1]),
        ("CONV_2D", "xnnpack", [0, 0, 0]),
        ("CONV_2D", "single-rounding", [0, 0, 1]),
        ("FULLY_CONNECTED", "litert-ref", [0, -1, 1]),
        ("FULLY_CONNECTED", "tflm", [1, -1, 1]),
        ("FULLY_CONNECTED", "single-rounding", [0, 0, 1]),
    ],
)
def test_the_rule_belongs_to_the_runtime_and_the_op(opcode, profile, expected):
    operands = unit_layer(opcode, "int8", np.int32([1, -2, 2]), 0.5, 0.5)
    result = getattr(kernels, opcode.lower())(*operands, output=Quantization(1), profile=profile)
    assert result.ravel().tolist() == expected


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("depth", [517, 519, 3001])  # float32 is exact up to 518
def test_sums_that_float32_cannot_hold(runtime, depth):
    input = Quantized(np.full((1, depth), 127, np.int8), Quantization(1, -128))
    filter = Quantized(np.full((1, depth), 127, np.int8), Quantization(1))
    bias = np.int32([7 - 255 * 127 * depth])
    assert (
        assert_matches(runtime, "FULLY_CONNECTED", input, filter, bias, output=Quantization(1)) == 7
    )


@pytest.mark.parametrize("runtime", REFERENCE_RUNTIMES)
def test_a_dead_channel_may_have_the_scale_zero(runtime):
    input, filter, bias = unit_layer("CONV_2D", "int8", np.int32([9, 9]), 1, 1)
    filter = replace(filter, quantization=Quantization([1, 0]))
    result = assert_matches(runtime, "CONV_2D", input, filter, bias, output=Quantization(1, 3))
    assert result.ravel().tolist() == [12, 3]


def test_sums_that_float64_cannot_hold():
    depth = 2**23 + 1025
    big = Quantized(np.full((1, depth), 32767, np.int16), Quantization(1))
    bias = np.int64([7 - 32767**2 * depth])
    rule = quant.FLOAT64_AWAY
    assert kernels.fully_connected(big, big, bias, output=Quantization(1), rule=rule) == 7


def test_an_accumulator_past_int32_does_not_wrap():
    input = Quantized(np.int8([[100]]), Quantization(1))
    filter = Quantized(np.int8([[100]]), Quantization(1))
    arguments = {"output": Quantization(2**25), "profile": "tflm"}
    assert kernels.fully_connected(input, filter, np.int32([2**31 - 1]), **arguments) == 64


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("opcode", ["CONV_2D", "FULLY_CONNECTED"])
def test_a_filter_that_is_an_input(runtime, opcode):
    for rng in generators(4, opcode, "variable filter"):
        operands, arguments = CASES[opcode](rng, "int8")
        graph, inputs = tflite.one_op_model(opcode, *operands, **arguments)
        graph = replace(graph.with_tensor(1, data=None), inputs=(0, 1))
        for weights in operands[1].values, -operands[1].values:
            actual = run_backend(runtime, graph, [*inputs, weights])[graph.outputs[0]]
            assert_equal(tflite.run(graph, [*inputs, weights], runtime)[0], actual)


@pytest.mark.needs("tflm")
def test_tflm_misreads_the_int32_bias_of_an_int16_transpose_conv():
    operands = unit_layer("TRANSPOSE_CONV", "int16", np.int32([5, 0, 7, 0]), 1, 1)
    ours = kernels.transpose_conv(*operands, output=Quantization(1), profile="tflm")
    assert ours.ravel().tolist() == [5, 0, 7, 0]
    theirs = on_runtime("tflm", "TRANSPOSE_CONV", *operands, output=Quantization(1))
    assert theirs.ravel()[:2].tolist() == [5, 7]


def ones(*shape, dtype="float32", quantization=None):
    values = np.ones(shape, dtype)
    return values if dtype == "float32" else Quantized(values, quantization or Quantization(1))


IMAGE, BYTES, WORDS = (ones(1, 4, 4, 4, dtype=dtype) for dtype in ("float32", "int8", "int16"))
WEIGHTS = ones(4, 1, 1, 4, dtype="int8")


@pytest.mark.parametrize(
    ("name", "operands", "arguments", "message"),
    [
        ("conv_2d", [ones(4, 4, 4), ones(1, 1, 1, 4)], {}, "input must have 4 dimensions"),
        ("conv_2d", [IMAGE, ones(2, 1, 1, 3)], {}, "no multiple of those of filter"),
        ("conv_2d", [IMAGE, ones(3, 1, 1, 2)], {}, "does not divide into 2 groups"),
        ("conv_2d", [IMAGE, ones(2, 0, 1, 4)], {}, "filter must not be empty"),
        ("conv_2d", [IMAGE, ones(2, 1, 1, 4), ones(3)], {}, "bias must have 2 values"),
        ("conv_2d", [IMAGE, ones(2, 1, 1, 4)], {"stride_w": 0}, "stride_w must be a positive"),
        ("conv_2d", [IMAGE, ones(2, 1, 1, 4)], {"padding": "FULL"}, "SAME or VALID"),
        ("conv_2d", [IMAGE, ones(2, 2, 2, 4)], {"dilation_h_factor": 2**30}, "past the limit"),
        ("conv_2d", [BYTES, WEIGHTS, ones(4)], {}, "bias must be int32, got float32"),
        ("conv_2d", [BYTES, WEIGHTS.values], {}, "filter is int8, so it needs a scale"),
        (
            "conv_2d",
            [BYTES, replace(WEIGHTS, quantization=Quantization(1, 2))],
            {},
            "filter is int8, so its zero point must be 0",
        ),
        (
            "conv_2d",
            [BYTES, replace(WEIGHTS, quantization=Quantization([1] * 4, axis=3))],
            {},
            "must run along axis 0",
        ),
        (
            "conv_2d",
            [WORDS, WEIGHTS, np.zeros(4, "int32")],
            {"quantized_bias_type": "int64"},
            "as the bias is",
        ),
        ("depthwise_conv_2d", [IMAGE, ones(1, 1, 1, 6)], {}, "a multiple of 4"),
        ("transpose_conv", [[1, 9, 8, 2], ones(2, 1, 1, 4), IMAGE], {}, "needs an input of 9 rows"),
        ("transpose_conv", [[1, 4, 4], ones(2, 1, 1, 4), IMAGE], {}, "output_shape must be"),
        ("fully_connected", [IMAGE, ones(2, 5)], {}, "does not divide into rows of 5"),
        ("fully_connected", [IMAGE, ones(2, 8)], {"keep_num_dims": True}, "must end in rows of 8"),
    ],
)
def test_bad_calls(name, operands, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(kernels, name)(*operands, output=Quantization(1), **arguments)

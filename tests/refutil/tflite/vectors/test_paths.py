"""The cases reach the paths that kernel libraries single out, and try every output of each."""

from functools import cache

import numpy as np
import pytest

from refutil import quant, tflite

CONV, DEPTHWISE, TRANSPOSED = "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"
FC = "FULLY_CONNECTED"


@cache
def cases_of(op, dtype="int8", weights=""):
    vectors = tflite.make_vectors(op, dtype, "tflm", weights=weights)
    return {each.case: each for each in vectors}


class Geometry:
    def __init__(self, vector):
        (op,), parameters = vector.model.ops, vector.plan().parameters
        self.batches, self.rows, self.columns, self.channels = vector.inputs[0].shape
        self.size = vector.model.tensors[op.inputs[1]].shape[1:3]
        self.strides = op.options["stride_h"], op.options["stride_w"]
        self.dilation = tuple(op.options.get(f"dilation_{axis}_factor", 1) for axis in "hw")
        self.padding = parameters["padding_top"], parameters["padding_left"]
        self.multiplier = op.options.get("depth_multiplier")
        self.is_plain = self.batches == 1 and self.dilation == (1, 1)

    def is_depthwise_3x3(self, strides, padding):
        found = self.size, self.multiplier, self.strides, self.padding
        return self.is_plain and found == ((3, 3), 1, strides, padding)


# The conditions on which CMSIS-NN, ESP-NN and XNNPACK choose a kernel or a branch.
PATHS = {
    CONV: {
        "strided 1x1": lambda g: g.size == (1, 1) and 1 < g.strides[0] < g.strides[1],
        "1x1 of whole vectors": lambda g: g.size == (1, 1) and g.channels % 16 == 0,
        "strided row": lambda g: g.rows == 1 < g.strides[1] and g.channels * g.strides[1] % 4 == 0,
        "unpadded 3x3": lambda g: (g.size, g.padding, g.channels % 16) == ((3, 3), (0, 0), 0),
        "dilated and strided": lambda g: max(g.dilation) > 1 and max(g.strides) > 1,
    },
    DEPTHWISE: {
        "3x3 stride 2": lambda g: g.is_depthwise_3x3((2, 2), (1, 1)),
        "3x3 stride 2, padded after": lambda g: g.is_depthwise_3x3((2, 2), (0, 0)),
        "multiplier 4n": lambda g: g.is_plain and g.multiplier % 8 == 4,
        "multiplier 8n": lambda g: g.is_plain and g.multiplier % 8 == 0,
        "one channel": lambda g: g.channels == 1 and g.multiplier > 8,
        "blocks of 124 or 256": lambda g: g.is_plain and g.multiplier == 1 and g.channels > 256,
        "over 25 taps": lambda g: np.prod(g.size) > 25,
    },
    TRANSPOSED: {
        "padding off the stride": lambda g: np.mod(g.padding, g.strides).all(),
        "deep, stride 2": lambda g: g.channels > 16 and g.strides == (2, 2),
        "deep, stride 3": lambda g: g.channels > 16 and max(g.strides) > 2,
        "gaps": lambda g: np.greater(g.strides, g.size).all(),
    },
}
QUANTIZED_FORMS = [
    *((op, dtype, "") for op in (*PATHS, FC) for dtype in ("int8", "int16", "uint8")),
    *((op, "int8", "int4") for op in (CONV, DEPTHWISE, FC)),
]


@pytest.mark.parametrize(("op", "dtype", "weights"), [x for x in QUANTIZED_FORMS if x[0] != FC])
def test_a_kernel_that_does_nothing_on_one_path_fails(op, dtype, weights):
    cases = cases_of(op, dtype, weights).values()
    varied = [Geometry(each) for each in cases if np.unique(each.expected).size > 8]
    assert [name for name, takes in PATHS[op].items() if not any(map(takes, varied))] == []


@pytest.mark.parametrize(("op", "dtype", "weights"), QUANTIZED_FORMS)
def test_one_output_that_rounds_or_clamps_wrongly_fails(op, dtype, weights):
    cases = cases_of(op, dtype, weights)
    tiled = [name.removesuffix("_ties") for name in cases if name.endswith("_ties")]
    assert tiled
    for name in tiled:
        ties = cases[f"{name}_ties"]
        away = ties.plan(quant.DOUBLE_ROUNDING_AWAY)(*ties.inputs)
        for rule in quant.DOUBLE_ROUNDING_UP, quant.SINGLE_ROUNDING, quant.FLOAT32_EVEN:
            assert (ties.plan(rule)(*ties.inputs) == away + 1).all(), (name, rule)
        clamped = [cases[f"{name}_clamped_{number}"] for number in (1, 2)]
        results = [each.plan().unsaturated(*each.inputs) for each in clamped]
        low, high = clamped[0].plan().limits
        assert (np.minimum(*results) < low).all(), name
        assert (np.maximum(*results) > high).all(), name
        assert np.iinfo(dtype).min < low < high < np.iinfo(dtype).max


def test_ties_fall_in_a_leftover_pixel_and_channel():
    for name in "3x3_leftovers_ties", "pointwise_leftovers_ties":
        *pixels, channels = cases_of(CONV)[name].expected.shape
        assert np.prod(pixels) % 2 == channels % 2 == 1


def test_an_int16_average_that_overflows_int32_fails():
    case = cases_of("AVERAGE_POOL_2D", "int16")["large_window"]
    sums = case.inputs[0].sum((0, 1, 2), np.int32)
    wrapped = np.round(sums * np.int32(17 * 17) / 17**4)
    assert (case.expected.flat[0], wrapped[0]) == (32767, -18657)
    assert case.expected.flat[3] == -32768 != wrapped[3]


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_an_average_of_bytes_that_sums_in_16_bits_fails(dtype):
    case = cases_of("AVERAGE_POOL_2D", dtype)["large_window"]
    sums = case.inputs[0].sum((0, 1, 2), dtype.replace("8", "16"))
    assert case.expected.flat[0] == np.iinfo(dtype).max != round(sums[0] / 17**2)


def test_a_softmax_that_misses_the_maximum_in_one_place_meets_it_there():
    (rows,) = cases_of("SOFTMAX")["peak_at_each_place"].inputs
    assert sorted(rows.argmax(axis=1)) == list(range(rows.shape[1]))
    assert (np.diff(np.sort(rows.astype(int))[:, -2:]) > 64).all()


@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM"])
def test_each_input_is_broadcast_along_each_axis_alone(op):
    found = set()
    for case in cases_of(op).values():
        for position, input in enumerate(case.inputs):
            if input.ndim == 4:
                axes = np.flatnonzero(np.less(input.shape, case.expected.shape))
                found.add((position, *axes))
    assert found >= {(position, axis) for position in range(2) for axis in range(4)}

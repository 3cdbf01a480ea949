"""SUM, the REDUCE ops, CUMSUM and the segment ops."""

import numpy as np
import pytest

from literal import assert_equal
from refutil import tflite
from refutil.quant import Quantization, Quantized, dequantize
from refutil.tflite import kernels
from refutil.tflite.backends import BACKENDS, run_backend
from tests.support.agreement import assert_agrees, output_near, verdict_on
from tests.support.tflite import (
    ARM,
    LITERT,
    RUNTIMES,
    TFLM,
    generators,
    on_runtime,
    pick,
    random_operand,
    random_values,
    runtimes_and_types,
)

QUANTIZED = ["uint8", "int8", "int16"]
NUMBERS = ["float32", *QUANTIZED, "int32", "int64"]
EVERY_RUNTIME = [*RUNTIMES, *ARM]
UNSORTED = [f"UNSORTED_SEGMENT_{each}" for each in ("SUM", "PROD", "MAX", "MIN")]


def geometry(rng, sizes=(1, 7), last=40):
    """A shape, its axes in any order and of either sign, the count of values, and the options."""
    shape = (*rng.integers(*sizes, rng.integers(4)), rng.integers(sizes[0], last))
    axes = rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)]
    axes = np.int32(axes - len(shape) * rng.integers(2, size=len(axes)))
    return shape, axes, int(np.take(shape, axes).prod()), {"keep_dims": rng.random() < 0.5}


@pytest.mark.parametrize(
    ("runtime", "dtype"), runtimes_and_types(NUMBERS, ["uint8", "int32", "int64"], EVERY_RUNTIME)
)
def test_sum(runtime, dtype):
    for rng in generators(8, "SUM", dtype):
        (shape, axes, count, options), ties = geometry(rng), rng.random() < 0.5
        input = random_operand(rng, shape, dtype, ties)
        if dtype in QUANTIZED:
            options["output"] = output_near(rng, dtype, input.quantization.scale * count, ties)
        assert_agrees(runtime, "SUM", input, axes, **options)


@pytest.mark.parametrize(
    ("runtime", "dtype"), runtimes_and_types(NUMBERS, ["uint8", "int16", "int32", "int64"])
)
@pytest.mark.parametrize("opcode", ["REDUCE_MAX", "REDUCE_MIN"])
def test_extrema(opcode, runtime, dtype):
    for rng in generators(4, opcode, dtype):
        shape, axes, _, options = geometry(rng, last=7)
        assert_agrees(runtime, opcode, random_operand(rng, shape, dtype), axes, **options)


@pytest.mark.parametrize(
    ("runtime", "opcode"), runtimes_and_types(["REDUCE_ANY", "REDUCE_ALL"], ["REDUCE_ANY"])
)
def test_any_and_all(runtime, opcode):
    for rng in generators(6, opcode):
        shape, axes, count, options = geometry(rng)
        rare = rng.random(shape) < 0.7 / count
        assert_agrees(runtime, opcode, rare if opcode == "REDUCE_ANY" else ~rare, axes, **options)


@pytest.mark.parametrize(("runtime", "dtype"), runtimes_and_types(NUMBERS, (), [*LITERT, ARM[0]]))
def test_product(runtime, dtype):
    for rng in generators(6, "REDUCE_PROD", dtype):
        shape, axes, count, options = geometry(rng, sizes=(2, 3), last=4)
        input = random_values(rng, shape, dtype)
        if dtype in ("int8", "int16"):
            unit = 1 / np.iinfo(dtype).max
            input = Quantized(input, output_near(rng, dtype, unit / 2, rng.random() < 0.5))
            options["output"] = output_near(
                rng,
                dtype,
                unit * dequantize(input.values, input.quantization).std() ** count,
                False,
            )
        assert_agrees(runtime, "REDUCE_PROD", input, axes, **options)


@pytest.mark.parametrize("runtime", LITERT)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("opcode", ["SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"])
def test_no_axes_and_no_values(opcode, dtype, runtime):
    values = random_values(np.random.default_rng(0), (2, 3), dtype)
    for input, axes in (values, []), (values[0, 0], [0]), (values, 1), (values[:0], [0]):
        assert_agrees(runtime, opcode, input, np.int32(axes))


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(("opcode", "sign"), [("REDUCE_MAX", -1), ("REDUCE_MIN", 1)])
def test_extrema_of_infinities(opcode, sign, runtime):
    rows = sign * np.float32([[np.inf, np.inf], [np.inf, 1], [-np.inf, 1]])
    for input, axes in (rows, [1]), (rows[0], [0]):
        assert_agrees(runtime, opcode, input, np.int32(axes))


def scan_options(rng):
    return {"exclusive": rng.random() < 0.5, "reverse": rng.random() < 0.5}


@pytest.mark.parametrize(
    ("runtime", "dtype"), runtimes_and_types(["float32", "int32", "int64"], ["int32", "int64"])
)
def test_cumsum(runtime, dtype):
    for rng in generators(6, "CUMSUM", dtype):
        shape, axes, _, _ = geometry(rng, last=200)
        input = random_values(rng, shape, dtype)
        assert_agrees(runtime, "CUMSUM", input, axes[0], **scan_options(rng))


@pytest.mark.needs("tflm")
def test_int8_cumsum():
    for rng in generators(20, "CUMSUM"):
        (shape, axes, _, _), ties = geometry(rng, last=30), rng.random() < 0.5
        source = Quantization(output_near(rng, "int8", 0.1, ties).scale)
        input = Quantized(random_values(rng, shape, "int8"), source)
        output = output_near(rng, "int8", 3 * source.scale, ties)
        assert_agrees("tflm", "CUMSUM", input, axes[0], output=output, **scan_options(rng))


@pytest.mark.parametrize("runtime", LITERT)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("opcode", ["SEGMENT_SUM", *UNSORTED])
def test_segments(opcode, dtype, runtime):
    for rng in generators(3, opcode, dtype):
        shape = tuple(rng.integers(1, 6, rng.integers(1, 4)))
        if opcode == "SEGMENT_SUM":
            ids = [np.int32(np.cumsum([0, *rng.integers(2, size=shape[0] - 1)]))]
        else:
            count = rng.integers(1, 6)
            named = rng.integers(-1, count, shape[: rng.integers(1, len(shape) + 1)], np.int32)
            ids = [named, np.int32(pick(rng, [count, [count]]))]
        assert_agrees(runtime, opcode, random_values(rng, shape, dtype), *ids)


@pytest.mark.parametrize("runtime", ["litert", "xnnpack"])
def test_litert_does_not_rescale_a_product_of_one_factor(runtime):
    case = "REDUCE_PROD", Quantized(np.int8([[10, -20]]), Quantization(0.5)), np.int32([0])
    output = Quantization(0.25)
    assert kernels.reduce_prod(*case[1:], output=output, profile=runtime).tolist() == [20, -40]
    assert on_runtime(runtime, *case, output=output).tolist() == [10, -20]


@pytest.mark.parametrize("runtime", [TFLM])
@pytest.mark.parametrize(
    ("values", "zero_point", "right", "given"), [([3, 4], 2, 3, 1), ([127] * 40, 0, 127, -128)]
)
def test_the_wrong_cumsum_of_tflm(runtime, values, zero_point, right, given):
    """It takes the zero point off once too often, and its sums wrap at 4,096."""
    operands = Quantized(np.int8(values), Quantization(1.0, zero_point)), np.int32(0)
    assert kernels.cumsum(*operands, output=Quantization(1.0))[-1] == right
    assert on_runtime(runtime, "CUMSUM", *operands, output=Quantization(1.0))[-1] == given


def test_wrong_answers_are_blamed():
    x = random_values(np.random.default_rng(0), (6, 6), "float32")
    axis, ids = np.int32([1]), np.int32([0, 0, 1, 1, 1, 2])
    for opcode, *operands in [
        *((each, axis) for each in ("SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "CUMSUM")),
        *((each, ids, np.int32(3)) for each in UNSORTED),
        ("SEGMENT_SUM", ids),
    ]:
        right = getattr(kernels, opcode.lower())(x, *operands)
        assert verdict_on(right, opcode, x, *operands) != "mismatch"
        assert verdict_on(right * 1.0001, opcode, x, *operands) == "mismatch", opcode


def test_plain_integers_wrap():
    assert_equal(np.int32(-(2**31)), kernels.sum([2**31 - 1, 1], [0]))
    assert_equal(np.int32(0), kernels.reduce_prod([2**16, 2**16], [0]))


BYTES = Quantized(np.uint8([1, 2]), Quantization(1.0))


@pytest.mark.parametrize(
    ("name", "operands", "message"),
    [
        ("sum", ([[1.0]], [2]), "axis 2 is out of range for 2 dimensions"),
        ("sum", (BYTES, [0]), "output is uint8, so it needs a scale"),
        ("reduce_any", ([1.0], [0]), "input must be one of bool"),
        ("reduce_prod", (BYTES, [0]), "a quantized input must be int8 or int16"),
        ("cumsum", ([1.0], [0, 0]), "axis must be one number"),
        ("cumsum", (1.0, 0), "axis 0 is out of range"),
        ("segment_sum", ([1.0, 2.0], [0, 2]), "must start at 0, and rise by 0 or 1"),
        ("segment_sum", ([1.0, 2.0], [0]), "must start with that of segment_ids"),
        ("unsorted_segment_sum", ([1.0], [2], 2), "segment id 2 is out of range for 2 segments"),
        ("unsorted_segment_max", ([1], [2], 2), "segment id 2 is out of range for 2 segments"),
        ("unsorted_segment_min", ([1], [0], -1), "num_segments must be one number, not negative"),
    ],
)
def test_refusals(name, operands, message):
    with pytest.raises(ValueError, match=message):
        getattr(kernels, name)(*operands)


def test_a_product_past_int32_saturates_where_litert_wraps():
    factors = np.int16([5872, 32412, 29214, -27937, 15637, -12066])
    scale = Quantization(0.00021416)
    graph, inputs = tflite.one_op_model(
        "REDUCE_PROD", Quantized(factors, scale), np.int32([0]), output=scale
    )
    assert np.prod(factors * scale.scale) / scale.scale > 2**15
    assert tflite.run(graph, inputs) == [32767]
    assert run_backend(BACKENDS["litert-ref"], graph, inputs)[graph.outputs[0]] == -32768

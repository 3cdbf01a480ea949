"""Quantized and plain integers in DIV, PRELU, SQUARED_DIFFERENCE, ADD_N, ABS and their kin."""

import numpy as np
import pytest

from literal import dtypes
from literal.comparison.assertions import assert_equal
from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels, registry
from tests.support.tflite import (
    ARM,
    LITERT,
    RUNTIMES,
    TFLM,
    assert_matches,
    every_pair,
    every_value,
    generators,
    on_runtime,
    random_activation,
    random_broadcast,
    random_operand,
    random_quantization,
    random_scale,
    random_values,
    random_zero_point,
    runtimes_and_types,
)

EVERYWHERE, EVERY_LITERT = [*RUNTIMES, *ARM], [*LITERT, *ARM]
QUANTIZED = ["uint8", "int8", "int16"]
UNIT = Quantization(1)


def trials(count, *key):
    for rng in generators(count, *key):
        yield rng, rng.random() < 0.4


def output_near(rng, dtype, scale, ties):
    return Quantization(scale * random_scale(rng, ties, -1, 2), random_zero_point(rng, dtype))


def centred(operand):
    return operand.values.astype(np.int64) - operand.quantization.zero_point


def steps(dtype):
    return 2 ** (8 * np.dtype(dtype).itemsize)


@pytest.mark.parametrize(
    ("runtime", "dtype"), runtimes_and_types(QUANTIZED, ["uint8", "int16"], EVERYWHERE)
)
def test_quantized_div(runtime, dtype):
    for rng, ties in trials(8, runtime, dtype):
        first, second = (random_operand(rng, shape, dtype, ties) for shape in random_broadcast(rng))
        values = np.where(centred(second) == 0, second.values ^ 1, second.values)
        second = Quantized(values, second.quantization)
        unit = first.quantization.scale / second.quantization.scale
        output = output_near(rng, dtype, 16 * unit / steps(dtype), ties)
        arguments = {"output": output, "activation": random_activation(rng)}
        expected = kernels.div(first, second, profile=runtime, **arguments)
        actual = on_runtime(runtime, "DIV", first, second, **arguments)
        sound = np.abs(centred(first) / centred(second)) * unit / output.scale >= 0.5
        assert_equal(expected[sound], actual[sound])


@pytest.mark.parametrize("runtime", LITERT)
def test_the_scale_of_div_is_worked_out_in_float64(runtime):
    for rng in generators(1, "scale"):
        values = rng.integers([[20_000], [100]], [[2**15], [200]], (2, 100_000)).astype(np.int16)
        operands = [Quantized(each, Quantization(rng.uniform(1, 2))) for each in values]
        assert_matches(runtime, "DIV", *operands, output=Quantization(rng.uniform(0.01, 0.02)))


@pytest.mark.parametrize("runtime", EVERYWHERE)
def test_runtimes_go_wrong_on_quotients_under_half_a_step(runtime):
    first, second = (Quantized(np.int8(each), UNIT) for each in ([1, -2, 90], [100, 100, 3]))
    assert kernels.div(first, second, output=Quantization(0.25)).tolist() == [0, 0, 120]
    graph, inputs = tflite.one_op_model("DIV", first, second, output=Quantization(0.25))
    actual = on_runtime(runtime, "DIV", first, second, output=Quantization(0.25))
    assert actual[2] == 120
    assert (
        tflite.check(graph, backend=lambda *_: [actual], inputs=inputs).ops[0].verdict == "mismatch"
    )


def test_div_is_within_a_step_of_every_quotient():
    first, second = (np.delete(each, 128, axis=1) for each in every_pair("int8"))
    result = kernels.div(Quantized(first, UNIT), Quantized(second, UNIT), output=Quantization(0.3))
    assert np.abs(result - np.clip(first / second / 0.3, -128, 127)).max() < 0.5001


@pytest.mark.parametrize(("runtime", "dtype"), runtimes_and_types(QUANTIZED, runtimes=EVERYWHERE))
def test_quantized_prelu(runtime, dtype):
    for rng, ties in trials(8, runtime, dtype):
        shape = rng.integers(1, 8, rng.integers(1, 5))
        slopes = np.where(rng.random(len(shape)) < 0.5, 1, shape)[rng.integers(len(shape)) :]
        x = random_operand(rng, shape, dtype, ties)
        narrow = "int8" if dtype == "int16" else dtype
        slope = random_quantization(rng, narrow, ties, -9, -6)
        alpha = Quantized(random_values(rng, slopes, narrow), slope)
        output = output_near(rng, dtype, x.quantization.scale, ties)
        assert_matches(runtime, "PRELU", x, alpha, output=output)


@pytest.mark.parametrize("runtime", LITERT)
def test_litert_reads_an_int16_alpha_as_int8(runtime):
    x, alpha = (
        Quantized(np.int16([-8, -8]), UNIT),
        Quantized(np.int16([512, 256]), Quantization(2**-10)),
    )
    assert kernels.prelu(x, alpha, output=UNIT).tolist() == [-4, -2]
    assert on_runtime(runtime, "PRELU", x, alpha, output=UNIT).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("runtime", "dtype"),
    [
        *runtimes_and_types(["int8"], runtimes=EVERYWHERE),
        *runtimes_and_types(["int16"], (), [TFLM]),
    ],
)
def test_quantized_squared_difference(runtime, dtype):
    for rng, ties in trials(8, runtime, dtype):
        operands = [random_operand(rng, shape, dtype, ties) for shape in random_broadcast(rng)]
        larger = max(each.quantization.scale for each in operands)
        output = output_near(rng, dtype, larger**2 * steps(dtype) / 4, ties)
        assert_matches(runtime, "SQUARED_DIFFERENCE", *operands, output=output)


@pytest.mark.needs("tflm")
def test_quantized_add_n():
    for rng, ties in trials(10):
        shared, shape = Quantization(random_scale(rng, ties)), random_broadcast(rng)[0]
        terms = [
            Quantized(random_values(rng, shape, "int8"), shared) for _ in range(rng.integers(2, 9))
        ]
        assert_matches(
            "tflm", "ADD_N", *terms, output=output_near(rng, "int8", 2 * shared.scale, ties)
        )


@pytest.mark.needs("tflm")
def test_tflm_subtracts_one_zero_point_too_many_in_add_n():
    term = Quantized(np.int8([10, 13]), Quantization(1, 10))
    assert kernels.add_n(term, term, output=UNIT, profile="tflm").tolist() == [0, 6]
    assert on_runtime("tflm", "ADD_N", term, term, output=UNIT).tolist() == [-10, -4]


@pytest.mark.parametrize(
    ("opcode", "runtime", "dtype"),
    [
        pytest.param(opcode, *getattr(each, "values", each), marks=getattr(each, "marks", ()))
        for opcode, types, runtimes in [
            ("ABS", ["int8", "int16"], EVERYWHERE),
            ("RELU_0_TO_1", ["uint8", "int8"], EVERY_LITERT),
        ]
        for each in runtimes_and_types(types, runtimes=runtimes)
    ],
)
def test_rescaling_ops_on_every_value(opcode, runtime, dtype):
    for rng, ties in trials(4, opcode, runtime, dtype):
        x = Quantized(every_value(dtype), random_quantization(rng, dtype, ties, -9, -4))
        assert_matches(
            runtime, opcode, x, output=output_near(rng, dtype, x.quantization.scale, ties)
        )


@pytest.mark.parametrize("runtime", LITERT)
def test_litert_ignores_the_quantization_of_neg(runtime):
    shared = Quantization(0.5, 10)
    x = Quantized(np.int8([10, 13, -128]), shared)
    assert kernels.neg(x, output=shared).tolist() == [10, 7, 127]
    assert on_runtime(runtime, "NEG", x, output=shared).tolist() == [-10, -13, -128]


@pytest.mark.parametrize("runtime", EVERY_LITERT)
@pytest.mark.parametrize("opcode", ["FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR", "RIGHT_SHIFT"])
def test_plain_integers(opcode, runtime):
    for dtype, _ in registry.find(opcode).types:
        for rng in generators(2 * dtypes.is_integer(dtype), opcode, runtime, dtype):
            first, second = (random_values(rng, shape, dtype) for shape in random_broadcast(rng))
            second = np.asarray(second >> int(rng.integers(8 * min(dtype.itemsize, 2))) | 1)
            if opcode == "FLOOR_DIV":  # C leaves the least integer over -1 undefined
                first = np.asarray(np.maximum(first, -np.iinfo(dtype).max))
            assert_matches(runtime, opcode, first, second)


@pytest.mark.parametrize("runtime", EVERYWHERE)
def test_int32_div_and_squared_difference(runtime):
    for rng in generators(4, runtime):
        first, second = (random_values(rng, shape, "int32") for shape in random_broadcast(rng))
        divisor = np.asarray(second >> 8 | 1)
        assert_matches(runtime, "DIV", first, divisor, activation=random_activation(rng))
        assert_matches(runtime, "SQUARED_DIFFERENCE", first, divisor)


def test_each_division_rounds_its_own_way():
    first, second = np.int32([7, -7, 7, -7]), np.int32([2, 2, -2, -2])
    assert kernels.div(first, second).tolist() == [3, -3, -3, 3]
    assert kernels.floor_div(first, second).tolist() == [3, -4, -4, 3]
    assert kernels.floor_mod(first, second).tolist() == [1, 1, -1, -1]


THREE = Quantized(np.int8([3]), Quantization(1, 3))


@pytest.mark.parametrize(
    ("opcode", "operands", "message"),
    [
        *(
            (each, np.int32([[1], [0]]), "must not hold a zero")
            for each in ("DIV", "FLOOR_DIV", "FLOOR_MOD")
        ),
        ("DIV", [THREE, THREE], "must not hold a zero"),
        ("ADD_N", [np.float32([1])], "two or more"),
        ("ADD_N", [np.float32([1]), np.float32([1, 2])], "like the first"),
        ("ADD_N", [THREE, Quantized(np.int8([3]), UNIT)], "one scale and zero point"),
        ("PRELU", [np.float32([1]), np.float32([1, 2])], "must broadcast to the shape of input"),
        ("PRELU", [THREE, np.float32([1])], "alpha must be int8"),
        ("RIGHT_SHIFT", [np.int8([1]), np.int32([1])], "the type of input1"),
    ],
)
def test_bad_operands_are_refused(opcode, operands, message):
    output = UNIT if operands[0] is THREE else None
    with pytest.raises(ValueError, match=message):
        registry.find(opcode)(*operands, output=output)

"""RESHAPE, TRANSPOSE, PAD, CONCATENATION and SPARSE_TO_DENSE."""

import numpy as np
import pytest

from literal import assert_equal
from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels
from refutil.tflite.backends import run_backend
from tests.support.tflite import (
    LITERT,
    assert_matches,
    every_value,
    generators,
    pick,
    random_operand,
    random_quantization,
    random_values,
    runtimes_and_types,
)

TYPES = ["float32", "uint8", "int8", "int16", "int32", "int64", "bool"]


def every_type(*tflm_lacks):
    return pytest.mark.parametrize(("runtime", "dtype"), runtimes_and_types(TYPES, tflm_lacks))


def random_shape(rng, max_rank=5):
    return rng.integers(1, 5, rng.integers(1, max_rank + 1)).tolist()


@every_type()
def test_reshape(runtime, dtype):
    for rng in generators(1, runtime, dtype):
        shape = random_shape(rng)
        x = random_operand(rng, shape, dtype)
        sizes = rng.permutation([*shape, 1]).tolist()
        assert_matches(runtime, "RESHAPE", x, new_shape=sizes)
        sizes[rng.integers(len(sizes))] = -1
        assert_matches(runtime, "RESHAPE", x, sizes)


@pytest.mark.parametrize(
    ("shape", "operand", "option", "expected"),
    [
        ((1, 1), None, [0], ()),
        ((1, 1), np.int32([]), None, ()),
        ((6,), [3, 2], [2, 3], (3, 2)),
        ((6,), [[3, 2]], [2, 3], (2, 3)),
        ((4, 0), [2, -1], None, (2, 0)),
        ((4, 0), [0, 2, -1], None, (0, 2, 2)),
    ],
)
def test_reshape_edge_cases(shape, operand, option, expected):
    x = np.ones(shape, np.float32)
    assert assert_matches("litert-ref", "RESHAPE", x, operand, new_shape=option).shape == expected


@every_type("uint8", "int32", "int64", "bool")
def test_transpose(runtime, dtype):
    for rng in generators(2, runtime, dtype):
        shape = random_shape(rng)
        perm = rng.permutation(len(shape))
        if runtime != "tflm":
            perm -= len(shape) * rng.integers(2, size=len(shape))
        assert_matches(runtime, "TRANSPOSE", random_operand(rng, shape, dtype), perm.tolist())


@every_type("uint8", "int64", "bool")
def test_pad(runtime, dtype):
    for rng in generators(2, runtime, dtype):
        shape = random_shape(rng)
        kind = "int32" if runtime == "tflm" else pick(rng, ["int8", "int16", "int32", "int64"])
        paddings = rng.integers(0, 3, (len(shape), 2)).astype(kind)
        assert_matches(runtime, "PAD", random_operand(rng, shape, dtype), paddings)


@every_type("uint8")
def test_concatenation(runtime, dtype):
    for rng in generators(2, runtime, dtype):
        shape = random_shape(rng)
        axis = int(rng.integers(-len(shape), len(shape)))
        parts = []
        for shape[axis] in rng.integers(1, 4, rng.integers(1, 5)):
            parts.append(random_values(rng, shape, dtype))
        if dtype in ("uint8", "int8", "int16"):
            quantization = random_quantization(rng, dtype)
            parts = [Quantized(part, quantization) for part in parts]
        assert_matches(runtime, "CONCATENATION", *parts, axis=axis)


@pytest.mark.parametrize("runtime", LITERT)
def test_concatenation_rescales_every_uint8(runtime):
    for rng in generators(6, runtime):
        ties = rng.random() < 0.5
        scales = [random_quantization(rng, "uint8", ties, -5, -1) for _ in range(4)]
        parts = [Quantized(every_value("uint8"), each) for each in scales]
        assert_matches(runtime, "CONCATENATION", *parts, output=scales[0])


def test_concatenation_of_scalars():
    builder = tflite.Builder()
    joined = builder.op("CONCATENATION", builder.constant(3), builder.constant(4))
    graph = builder.build(joined)
    assert_equal(run_backend("litert-ref", graph, [])[joined], tflite.run(graph, [])[0])


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8", "int32", "int64"])
@pytest.mark.parametrize("runtime", LITERT)
def test_sparse_to_dense(runtime, dtype):
    for rng in generators(4, runtime, dtype):
        shape, count = random_shape(rng, 4), rng.integers(1, 9)
        indices = rng.integers(0, shape, (count, len(shape))).astype(pick(rng, ["int32", "int64"]))
        if len(shape) == 1:
            indices = pick(rng, [indices, indices[:, 0], indices[0, 0]])
        values = random_values(rng, pick(rng, [(), np.shape(indices)[:1]]), dtype)
        shape = np.array(shape, pick(rng, ["int32", "int64"]))
        default = random_values(rng, (), dtype)
        assert_matches(runtime, "SPARSE_TO_DENSE", indices, shape, values, default)


def test_a_model_keeps_the_quantization_through_ops_that_only_move_values():
    quantization = Quantization(0.5, 7)
    builder = tflite.Builder()
    x = builder.op("RESHAPE", builder.input([1], "int8", quantization), new_shape=[1, 1])
    graph = builder.build(builder.op("PAD", x, builder.constant([[0, 0], [1, 0]])))
    assert graph.tensors[graph.outputs[0]].quantization == quantization
    assert tflite.run(graph, [np.int8([1])])[0].tolist() == [[7, 1]]


SIX = np.zeros((2, 3), np.float32)
HALF, QUARTER = (Quantized(np.int8([1]), Quantization(scale)) for scale in (0.5, 0.25))


@pytest.mark.parametrize(
    ("name", "operands", "options", "message"),
    [
        ("reshape", [SIX, [4, -1]], {}, r"input float32\[2,3\] does not fit shape \[4, -1\]"),
        ("reshape", [SIX, [-1, -1]], {}, "shape may have one -1"),
        ("reshape", [SIX, [-2, -3]], {}, "no other negative size"),
        ("reshape", [SIX, np.int64([6])], {}, "shape must be a vector of int32"),
        ("reshape", [SIX], {}, r"does not fit new_shape \[\]"),
        ("transpose", [SIX, [0, 0]], {}, "perm must name each axis"),
        ("transpose", [SIX, [0, -3]], {}, "perm must name each axis"),
        ("pad", [SIX, [[1, 1]]], {}, "a .before, after. pair for each axis"),
        ("pad", [SIX, [[1, 1], [0, -1]]], {}, "paddings must not be negative"),
        ("pad", [SIX, [[0, 2**30], [0, 0]]], {}, "past the limit"),
        ("concatenation", [SIX, SIX.T], {}, "input 1 may differ from input 0"),
        ("concatenation", [SIX, np.int32(SIX)], {}, "input 1 may differ from input 0"),
        ("concatenation", [SIX, SIX], {"axis": 2}, "axis 2 is out of range"),
        ("concatenation", [HALF, QUARTER], {}, "input 1 must have the quantization of input 0"),
        (
            "concatenation",
            [HALF, HALF],
            {"output": QUARTER.quantization},
            "quantized as the output",
        ),
        ("sparse_to_dense", [[3], [3], 1, 0], {}, r"indices holds \[3\], outside output_shape"),
        ("sparse_to_dense", [[-1], [3], 1, 0], {}, r"indices holds \[-1\]"),
        ("sparse_to_dense", [[0], [3, 3], 1, 0], {}, "do not fit output_shape"),
        ("sparse_to_dense", [[0, 1], [3], [1], 0], {}, "one for each of the 2 indices"),
        ("sparse_to_dense", [[0], [3], 1, 0.0], {}, "default_value must be int32"),
    ],
)
def test_refusals(name, operands, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(kernels, name)(*operands, **options)

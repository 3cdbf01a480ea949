import itertools

import numpy as np
import pytest

from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels
from tests.support.tflite import (
    ARM,
    RUNTIMES,
    assert_matches,
    every_pair,
    generators,
    pick,
    random_broadcast,
    random_quantization,
    random_values,
    runtimes_and_types,
)


@pytest.mark.parametrize(("runtime", "dtype"), runtimes_and_types(["uint8", "int8"]))
def test_every_pair(runtime, dtype):
    for rng in generators(1, runtime, dtype):
        quantization = random_quantization(rng, dtype)
        for opcode in "MAXIMUM", "MINIMUM":
            operands = [Quantized(each, quantization) for each in every_pair(dtype)]
            assert_matches(runtime, opcode, *operands)


@pytest.mark.parametrize(
    ("runtime", "dtype"),
    runtimes_and_types(["float32", "uint8", "int8", "int16", "int32", "int64"]),
)
def test_broadcasting(runtime, dtype):
    for rng in generators(2, runtime, dtype):
        operands = [random_values(rng, shape, dtype) for shape in random_broadcast(rng, 5)]
        if dtype == "int64":
            operands = [each + 2**62 for each in operands]
        for opcode in "MAXIMUM", "MINIMUM":
            assert_matches(runtime, opcode, *operands)


@pytest.mark.parametrize(
    ("runtime", "dtype"),
    runtimes_and_types(["float32", "uint8", "int8", "int32", "bool"], ["uint8", "int32", "bool"]),
)
def test_arg_max_and_arg_min_take_the_first_of_a_tie(runtime, dtype):
    index_types = ["int32"] if runtime == "tflm" else ["int32", "int64"]
    for rng in generators(3, runtime, dtype):
        shape = rng.permutation([*rng.integers(1, 5, rng.integers(4)), rng.integers(1, 50)])
        x = rng.choice(random_values(rng, 6, dtype), shape)
        axis = np.array([rng.integers(-x.ndim, x.ndim)], pick(rng, index_types))
        for opcode in "ARG_MAX", "ARG_MIN":
            assert_matches(runtime, opcode, x, axis, output_type=pick(rng, index_types))


@pytest.mark.parametrize("runtime", [*RUNTIMES, *ARM])
def test_nan_and_signed_zeros(runtime):
    rows = np.float32(list(itertools.product([np.nan, -np.inf, -0.0, 0.0, 1], repeat=3)))
    for opcode in "ARG_MAX", "ARG_MIN":
        assert_matches(runtime, opcode, rows, 1)
    for opcode in "MAXIMUM", "MINIMUM":
        assert_matches(runtime, opcode, rows[:, 0], rows[:, 1])


def test_refusals():
    first, second = (Quantized(np.int8([1]), Quantization(0.5, zero)) for zero in (0, 1))
    with pytest.raises(ValueError, match="input2 must have the quantization of input1"):
        kernels.maximum(first, second)
    with pytest.raises(ValueError, match=r"axis -2 is out of range for input float32\[1\]"):
        kernels.arg_max([1.0], -2)
    with pytest.raises(ValueError, match="axis must be one number"):
        kernels.arg_max([[1.0]], [0, 1])
    with pytest.raises(ValueError, match="is empty along axis 1"):
        kernels.arg_min(np.zeros((2, 0), np.float32), 1)
    with pytest.raises(ValueError, match="output_type must be int32 or int64"):
        kernels.arg_min([1.0], 0, output_type="int8")

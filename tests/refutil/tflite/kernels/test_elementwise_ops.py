"""FLOOR, CAST, POW and the logical ops."""

import itertools

import numpy as np
import pytest

from literal import ErrorSpec, dtypes
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels
from tests.support.tflite import (
    LITERT,
    RUNTIMES,
    assert_matches,
    every_value,
    generators,
    random_broadcast,
    random_values,
)

TYPES = ["float32", "uint8", "int8", "int16", "int32", "int64", "bool"]
TYPES += ["uint16", "uint32", "float16", "float64"]


def awkward_values(dtype):
    """Every value of a narrow type; otherwise those around each power of two."""
    if np.dtype(dtype).itemsize == 1:
        return every_value(dtype)
    if dtype == "float16":
        values = every_value("uint16").view(dtype)
        return np.where(np.isnan(values), np.float16(np.nan), values)  # a NaN's bits are free
    if dtype in ("float32", "float64"):
        powers = np.ldexp(1.0, np.arange(-2, 66)).astype(dtype)
        positive = [0, 1.5, np.inf, np.nan, *powers, *np.nextafter(powers, 0), *(powers - 0.5)]
        positive.append(1 + 2**-11 + 2**-30)  # float32 makes this a tie of float16
        return np.array([*positive, *np.negative(positive)], dtype)
    least, greatest = dtypes.integer_range(np.dtype(dtype))
    # 2**60 + 2**36 + 1 rounds to another float32 if it passes through float64.
    near = [s * (2**n + d) for n in range(64) for d in (-1, 0, 1, 2**36 + 1) for s in (1, -1)]
    return np.array([value for value in near if least <= value <= greatest], dtype)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_floor(runtime):
    assert_matches(runtime, "FLOOR", awkward_values("float32"), spec=ErrorSpec())


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_cast_between_every_two_types(runtime):
    types = ["float32", "int8", "int16", "int32", "uint32", "bool"] if runtime == "tflm" else TYPES
    for source, result in itertools.product(types, types):
        assert_matches(runtime, "CAST", awkward_values(source), dtype=result)


def test_cast_ignores_quantization():
    x = Quantized(np.int8([3]), Quantization(0.5, 1))
    assert assert_matches("litert-ref", "CAST", x, dtype="float32").tolist() == [3]


@pytest.mark.parametrize("runtime", LITERT)
def test_pow(runtime):
    for rng in generators(5, runtime):
        first, second = random_broadcast(rng)
        base, exponent = (random_values(rng, shape, "float32") for shape in (first, second))
        for power in exponent, np.round(exponent):
            assert_matches(runtime, "POW", base, power, spec=ErrorSpec(rel=1e-6))
        base, exponent = rng.integers(-8, 9, first), rng.integers(0, 11, second)
        assert_matches(runtime, "POW", np.int32(base), np.int32(exponent))


def test_integer_pow_wraps():
    assert kernels.pow([3, -1], [40, 2**31 - 1]).tolist() == [pow(3, 40, 2**32), -1]


def test_integer_pow_refuses_a_negative_exponent():
    with pytest.raises(ValueError, match="input2 is int32, so it must not be negative, got -1"):
        kernels.pow([2, 2], [1, -1])


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_logical_ops(runtime):
    for rng in generators(3, runtime):
        first, second = (random_values(rng, shape, "bool") for shape in random_broadcast(rng))
        assert_matches(runtime, "LOGICAL_AND", first, second)
        assert_matches(runtime, "LOGICAL_OR", first, second)
        assert_matches(runtime, "LOGICAL_NOT", np.atleast_1d(first))

"""ADD, SUB and MUL."""

import numpy as np
import pytest

from literal import assert_equal
from refutil import quant
from refutil.quant import Quantization, Quantized
from refutil.tflite import UnsupportedError, kernels, registry
from refutil.tflite.backends import BackendError
from tests.support.tflite import (
    LITERT,
    RUNTIMES,
    assert_matches,
    every_pair,
    generators,
    on_runtime,
    random_values,
    runtimes_and_types,
)
from tests.support.tflite_cases import CASES

OPS = ["ADD", "SUB", "MUL"]
TYPES = ["float32", "uint8", "int8", "int16", "int32", "int64"]


def words(*scales, seed=0, zero_point=0):
    """Two int16 operands and the output's quantization."""
    values = random_values(np.random.default_rng(seed), (2, 500), "int16")
    first, second, output = (Quantization(scale, zero_point) for scale in scales)
    return [Quantized(values[0], first), Quantized(values[1], second)], output


@pytest.mark.parametrize("opcode", OPS)
@pytest.mark.parametrize(("runtime", "dtype"), runtimes_and_types(TYPES, ["uint8", "int64"]))
def test_random_models(opcode, runtime, dtype):
    for rng in generators(10, opcode, dtype):
        operands, arguments = CASES[opcode](rng, dtype)
        if (opcode, runtime, dtype) == ("ADD", "tflm", "int32"):
            arguments["activation"] = "NONE"  # see test_tflm_ignores_...
        assert_matches(runtime, opcode, *operands, **arguments)


@pytest.mark.parametrize("opcode", OPS)
@pytest.mark.parametrize(("runtime", "dtype"), runtimes_and_types(["uint8", "int8"]))
def test_every_pair_of_bytes(opcode, runtime, dtype):
    for rng in generators(4, opcode, dtype, "every pair"):
        operands, arguments = CASES[opcode](rng, dtype)
        pairs = map(Quantized, every_pair(dtype), (each.quantization for each in operands))
        assert_matches(runtime, opcode, *pairs, **arguments)


@pytest.mark.parametrize("opcode", ["ADD", "SUB"])
@pytest.mark.parametrize(("runtime", "dtype"), runtimes_and_types(["uint8", "int8", "int16"]))
def test_inputs_that_all_but_cancel(opcode, runtime, dtype):
    """What is left is the inputs' own rounding, which shows where each vector loop ends."""
    zero, sign = 128 * (dtype == "uint8"), -1 if opcode == "ADD" else 1
    departures = 0
    for rng in generators(60, opcode, dtype, "cancel"):
        size = rng.choice([1, 2, 3, 19], rng.integers(1, 6), p=[0.2, 0.3, 0.3, 0.2])[::-1]
        size[-1] = rng.choice([1, 9, 35])
        shapes = np.where(rng.random((2, len(size))) < rng.choice([0, 0.4]), 1, size)
        value, finer = rng.integers(-15, 16), 8 * (1 + rng.uniform(0, 2**-18))
        operands = [
            Quantized(np.full(shape, zero + x, dtype), Quantization(scale, zero))
            for shape, x, scale in zip(
                shapes, (value, 8 * sign * value), (1, 1 / finer), strict=True
            )
        ]
        output = Quantization(2**-13.9 if dtype == "int16" else 2**-18.9, zero)
        result = assert_matches(runtime, opcode, *operands[:: rng.choice([1, -1])], output=output)
        departures += len(np.unique(result)) > 1
    assert (departures > 0) == (opcode == "ADD" and runtime in ("litert", "xnnpack"))


@pytest.mark.parametrize("opcode", OPS)
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_limits_that_fall_on_a_half(opcode, runtime):
    for scale, zero_point, activation in (2, -3, "RELU_N1_TO_1"), (12, 1, "RELU6"), (4, 3, "RELU6"):
        operands = [Quantized(each, Quantization(0.5)) for each in every_pair("int8")]
        output = Quantization(scale, zero_point)
        assert_matches(runtime, opcode, *operands, output=output, activation=activation)


@pytest.mark.parametrize("opcode", OPS)
def test_what_xnnpack_declines_follows_litert(opcode):
    first, second = every_pair("int8")
    tiny = Quantized(first, Quantization(2**-14)), Quantized(second, Quantization(2**-3))
    assert_matches("xnnpack", opcode, *tiny, output=Quantization(1))
    seven = [Quantized(x.reshape([4] * 6 + [16]), Quantization(0.5)) for x in (first, second)]
    assert_matches("xnnpack", opcode, *seven, output=Quantization(1))


@pytest.mark.parametrize("opcode", OPS)
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_overflow(opcode, runtime):
    huge = np.float32([np.inf, -np.inf, 3e38, -3e38]), np.float32([1, 1, 3e38, 3e38])
    result = assert_matches(runtime, opcode, *huge)
    assert np.isinf(result).any() == (runtime == "xnnpack")
    assert_matches(runtime, opcode, np.int32([2**31 - 1, -(2**31)]), np.int32([[2], [-2]]))


@pytest.mark.parametrize("opcode", ["ADD", "MUL"])
@pytest.mark.parametrize("runtime", LITERT)
def test_plain_int16(opcode, runtime):
    operands = random_values(np.random.default_rng(0), (2, 50), "int16")
    assert_matches(runtime, opcode, *operands, activation="RELU")


@pytest.mark.parametrize("opcode", ["ADD", "SUB"])
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(
    "scales",
    [
        (2**-12, 2**-11, 2**-11),
        (2**-9, 2**-15, 2**-9),
        (1.0, 1.0, 1.0),
        (0.5, 1.0, 1.0),  # 1.0 is a power of two, with the exponent 0
        (1.1, 0.6, 0.9),  # these are not, though their exponents round to 0
        (0.5003, 1.0, 1.0),  # within 1e-3 in the exponent
        (0.5004, 1.0, 1.0),
        (0.25, 0.3, 0.25),
    ],
)
def test_int16_paths(opcode, runtime, scales):
    operands, output = words(*scales)
    assert_matches(runtime, opcode, *operands, output=output)
    assert_matches(runtime, opcode, *operands, output=output, activation="RELU6")
    assert_matches(runtime, opcode, *operands, output=output, pot_scale_int16=False)


def test_one_minus_one_depends_on_the_path():
    one = [Quantized(np.int16([1]), Quantization(scale)) for scale in (2**-12, 2**-11)]
    output = Quantization(2**-11)
    assert kernels.sub(*one, output=output) == 0
    assert kernels.sub(*one, output=output, profile="tflm") == -1
    assert kernels.sub(*one, output=output, pot_scale_int16=False) == -1


@pytest.mark.parametrize("scales", [(0.5, 0.25, 1), (1, 2, 1)])
def test_the_power_of_two_path_needs_an_input_at_the_output_scale(scales):
    operands, output = words(*scales)
    with pytest.raises(ValueError, match="one input must have the output's scale"):
        kernels.sub(*operands, output=output)


@pytest.mark.needs("tflm")
@pytest.mark.parametrize("opcode", ["ADD", "SUB"])
def test_only_tflm_takes_int16_with_a_zero_point(opcode):
    operands, output = words(0.3, 0.2, 0.7, zero_point=9)
    assert_matches("tflm", opcode, *operands, output=output)
    with pytest.raises(ValueError, match="input1 is int16, so its zero point must be 0, got 9"):
        registry.find(opcode)(*operands, output=output)


@pytest.mark.parametrize("runtime", LITERT)
@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", 3), ("uint8", 128)])
def test_mul_from_int16_to_bytes(runtime, dtype, zero_point):
    operands, _ = words(2**-15, 2**-15, 1)
    assert_matches(runtime, "MUL", *operands, output=Quantization(2**-7, zero_point), dtype=dtype)
    with pytest.raises(UnsupportedError, match="ignores the scales"):
        kernels.mul(*operands, output=Quantization(0.1), dtype=dtype)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_mul_works_out_its_scale_in_float64(runtime):
    values = random_values(np.random.default_rng(0), (2, 50_000), "int16")
    operands = Quantized(values[0], Quantization(0.013)), Quantized(values[1], Quantization(0.071))
    result = assert_matches(runtime, "MUL", *operands, output=Quantization(23))
    earlier = quant.DOUBLE_ROUNDING_AWAY.with_precision("float32")
    assert (kernels.mul(*operands, output=Quantization(23), rule=earlier) != result).any()


class TestWhereARuntimeIsWrong:
    @pytest.mark.needs("tflm")
    def test_tflm_ignores_the_activation_of_int32_add(self):
        operands = np.int32([-5, 9]), np.int32([1, 1])
        assert kernels.add(*operands, activation="RELU6", profile="tflm").tolist() == [0, 6]
        assert on_runtime("tflm", "ADD", *operands, activation="RELU6").tolist() == [-4, 10]

    def test_litert_aborts_on_a_broadcast_power_of_two_add(self):
        operands = [Quantized(np.int16(x), Quantization(1)) for x in ([[1, 2], [3, 4]], [10, 20])]
        assert kernels.add(*operands, output=Quantization(1)).tolist() == [[11, 22], [13, 24]]
        with pytest.raises(BackendError, match="litert-ref aborted"):
            on_runtime("litert-ref", "ADD", *operands, output=Quantization(1))

    @pytest.mark.parametrize(
        ("opcode", "expected"),
        [("ADD", [0, 127, 127]), ("SUB", [0, 0, -128]), ("MUL", [0, 127, 127])],
    )
    def test_a_multiplier_far_above_one_saturates(self, opcode, expected):
        operands = [Quantized(np.int8(x), Quantization(1)) for x in ([0, 100, 50], [0, 100, 51])]
        result = registry.find(opcode)(*operands, output=Quantization(1e-6))
        assert result.tolist() == expected
        if opcode != "ADD":  # on which every runtime aborts
            theirs = on_runtime("litert-ref", opcode, *operands, output=Quantization(1e-6))
            assert theirs.tolist() != expected

    def test_an_input_shifted_by_more_than_15_bits_vanishes(self):
        operands, output = words(2**-20, 1, 1)
        assert_equal(operands[1].values, kernels.add(*operands, output=output))
        assert (
            on_runtime("litert-ref", "ADD", *operands, output=output) != operands[1].values
        ).any()


BYTES = Quantized(np.int8([1, 2]), Quantization(0.5))
OUTPUT = {"output": Quantization(1)}


@pytest.mark.parametrize(
    ("operands", "arguments", "message"),
    [
        ([np.int32([1, 2]), np.int32([1, 2, 3])], {}, r"int32\[2\] and input2 int32\[3\] do not"),
        ([np.int32(1), np.float32(1)], {}, "input2 must have the type of input1, int32"),
        ([np.float64(1), np.float64(1)], {}, "input1 must be one of float32, .* got float64"),
        ([BYTES], OUTPUT, "operand input2 is missing"),
        ([BYTES] * 3, OUTPUT, "expected operands input1, input2; got 3"),
        ([BYTES, np.int8([1, 2])], OUTPUT, "input2 is int8, so it needs a scale"),
        ([BYTES, BYTES], {}, "output is int8, so it needs a scale"),
        ([BYTES, BYTES], {"output": Quantization(1, 128)}, r"of output must be in \[-128, 127\]"),
        ([Quantized(np.uint8(1), Quantization(1, -1))] * 2, OUTPUT, r"input1 must be in \[0, 255"),
        ([BYTES, Quantized(np.int8([1, 2]), Quantization([1, 2]))], OUTPUT, "input2 must have one"),
        ([BYTES, BYTES], OUTPUT | {"activation": "TANH"}, "activation must be one of"),
        ([BYTES, BYTES], OUTPUT | {"dtype": "int16"}, "the output for int8 must be int8"),
        ([BYTES, BYTES], OUTPUT | {"stride": 2}, "option stride is not supported"),
        ([BYTES, BYTES], OUTPUT | {"profile": "arm"}, "unknown profile 'arm'"),
        ([np.zeros((2**14, 1), "f4"), np.zeros(2**14, "f4")], {}, "past the limit"),
    ],
)
def test_bad_calls(operands, arguments, message):
    with pytest.raises(ValueError, match=message):
        kernels.sub(*operands, **arguments)

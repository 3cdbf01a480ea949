import numpy as np
import pytest

from literal import ErrorSpec
from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels
from tests.support.needs import DUMPS
from tests.support.tflite import (
    ARM,
    LITERT,
    RUNTIMES,
    assert_matches,
    generators,
    random_operand,
    runtimes_and_types,
)
from tests.support.tflite_cases import mean

TYPES = ["float32", "uint8", "int8", "int16", "int32", "int64"]


@pytest.mark.parametrize(
    ("runtime", "dtype"), runtimes_and_types(TYPES, ["uint8", "int32", "int64"], [*RUNTIMES, *ARM])
)
def test_random_models(runtime, dtype):
    for rng in generators(20, "MEAN", dtype):
        operands, arguments = mean(rng, dtype)
        spec = ErrorSpec(abs=4e-6) if dtype == "float32" else None
        assert_matches(runtime, "MEAN", *operands, spec=spec, **arguments)


@pytest.mark.parametrize("runtime", LITERT)
@pytest.mark.parametrize("axis", [[], 1, [1, 1, -3], [-3, -2], [1, 2, 2], [0, 1, 2, 3]], ids=str)
def test_ways_to_name_axes(runtime, axis):
    input = random_operand(np.random.default_rng(1), (2, 3, 5, 35), "int8")
    output = Quantization(input.quantization.scale * 0.7, 3)
    assert_matches(runtime, "MEAN", input, np.int32(axis), output=output, keep_dims=True)


@pytest.mark.needs("dumps")
def test_the_mean_of_tflite_runtime_2_14_is_explained():
    result = tflite.check(DUMPS / "mean_2_14.tflite", dumps=DUMPS / "mean_2_14.npz")
    assert [op.verdict for op in result.ops] == ["explained"]
    assert "rounded-bias-away" in str(result)


def test_plain_integers_round_toward_zero():
    assert kernels.mean([[-3, -4], [3, 4], [2**31 - 1] * 2], [1]).tolist() == [-3, 3, 2**31 - 1]


def test_bad_calls():
    with pytest.raises(ValueError, match="axis 2 is out of range for 2 dimensions"):
        kernels.mean([[1.0]], [2])
    with pytest.raises(ValueError, match="axis must be int32"):
        kernels.mean([[1.0]], [0.0])
    with pytest.raises(ValueError, match="mean of no values"):
        kernels.mean(Quantized(np.int8([]), Quantization(1)), [0], output=Quantization(1))

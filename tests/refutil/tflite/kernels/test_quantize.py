from dataclasses import replace

import numpy as np
import pytest

from literal import ErrorSpec
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels
from tests.support.tflite import (
    LITERT,
    assert_matches,
    every_value,
    generators,
    on_runtime,
    random_quantization,
    runtimes_and_types,
)
from tests.support.tflite_cases import quantize

TYPES = [f"{source}->{result}" for source, result in kernels.quantize.types]
TFLM_LACKS = ["float32->uint8", "uint8->uint8", "uint8->int16"]


@pytest.mark.parametrize(
    ("runtime", "types"),
    [
        each
        for each in runtimes_and_types(TYPES, TFLM_LACKS)
        if each not in [(runtime, "int8->int32") for runtime in LITERT]
    ],
)
def test_quantize(runtime, types):
    for rng in generators(6, "QUANTIZE", types):
        (input,), arguments = quantize(rng, types)
        assert_matches(runtime, "QUANTIZE", input, **arguments)
        if types.startswith(("int8", "uint8")):
            every = replace(input, values=every_value(input.values.dtype))
            assert_matches(runtime, "QUANTIZE", every, **arguments)


@pytest.mark.parametrize(("runtime", "dtype"), runtimes_and_types(["uint8", "int8", "int16"], []))
def test_dequantize_every_value(runtime, dtype):
    for rng in generators(3, "DEQUANTIZE", dtype):
        input = Quantized(every_value(dtype), random_quantization(rng, dtype))
        # LiteRT's vector loop scales the value and the zero point apart.
        spec = ErrorSpec(2**-15 * input.quantization.scale) if runtime == "litert" else None
        assert_matches(runtime, "DEQUANTIZE", input, spec=spec)


@pytest.mark.parametrize("runtime", LITERT)
def test_dequantize_float16(runtime):
    assert_matches(runtime, "DEQUANTIZE", np.float16([0.1, -65504, 6e-8, np.inf]))


@pytest.mark.parametrize("runtime", LITERT)
@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
def test_per_channel(runtime, dtype):
    quantization = Quantization([0.5, 0.25, 0.1], 0 if dtype == "int16" else [1, 2, 3], axis=1)
    real = np.float32(np.random.default_rng(0).integers(-99, 99, (20, 3, 2)) / 4)
    integers = assert_matches(runtime, "QUANTIZE", real, output=quantization, dtype=dtype)
    if dtype != "int16":  # which LiteRT refuses
        assert_matches(runtime, "DEQUANTIZE", Quantized(integers, quantization))


def test_litert_rounds_its_tail_another_way():
    halves = np.full(10, 0.5, np.float32)
    result = assert_matches("litert", "QUANTIZE", halves, output=Quantization(1))
    assert result.tolist() == [0] * 8 + [1] * 2


@pytest.mark.needs("tflm")
def test_tflm_dequantizes_every_channel_by_the_first_scale():
    input = Quantized(np.int8([[2, 2]]), Quantization([1, 10], axis=1))
    assert kernels.dequantize(input, profile="tflm").tolist() == [[2, 20]]
    assert on_runtime("tflm", "DEQUANTIZE", input).tolist() == [[2, 2]]


def test_huge_values_saturate_where_the_runtime_overflows():
    huge = np.float32([np.inf, 1e30, -1e30])
    assert kernels.quantize(huge, output=Quantization(0.1, 3)).tolist() == [127, 127, -128]
    assert on_runtime("litert-ref", "QUANTIZE", huge, output=Quantization(0.1, 3))[0] != 127


def test_bad_calls():
    with pytest.raises(ValueError, match="NaN has no quantized value"):
        kernels.quantize([np.nan], output=Quantization(1))
    words = Quantized(np.int16([1]), Quantization(1, 5))
    with pytest.raises(ValueError, match="zero point must be 0"):
        kernels.quantize(words, output=Quantization(1))
    with pytest.raises(ValueError, match="the output for int16 must be"):
        kernels.quantize(words, output=Quantization(1), dtype="uint8")

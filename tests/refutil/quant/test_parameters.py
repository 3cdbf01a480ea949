import math

import numpy as np
import pytest

from refutil import quant
from refutil.quant import Quantization


def test_quantize_rounds_ties_away_and_saturates():
    values = [-0.75, -0.25, 0.25, 0.74, 1e30, -math.inf]
    result = quant.quantize(values, Quantization(0.5, 3), "int8")
    assert (result.dtype, result.tolist()) == (np.int8, [1, 2, 4, 4, 127, -128])
    with pytest.raises(ValueError, match="NaN has no quantized value"):
        quant.quantize([1, math.nan], Quantization(1), "int8")


def test_per_channel_round_trip():
    quantization = Quantization([0.5, 2, 4], [0, 1, -2], axis=1)
    integers = quant.quantize([[4, 4, 4], [-8, -8, -8]], quantization, "int16")
    assert integers.tolist() == [[8, 3, -1], [-16, -3, -4]]
    assert quant.dequantize(integers, quantization).tolist() == [[4, 4, 4], [-8, -8, -8]]
    with pytest.raises(ValueError, match=r"3 scales do not fit axis 1 of shape \[3, 2\]"):
        quant.dequantize(integers.T, quantization)
    with pytest.raises(ValueError, match="no single scale"):
        _ = quantization.scale


def test_quantized_values_need_a_type_and_a_quantization():
    with pytest.raises(TypeError, match="need a type"):
        quant.Quantized([1, 2], Quantization(0.5))
    with pytest.raises(TypeError, match="expected Quantization"):
        quant.Quantized(np.int8([1, 2]), 0.5)


def test_scales_are_stored_as_a_model_stores_them():
    assert Quantization(0.1).scale == float(np.float32(0.1))
    assert Quantization([0.1], [3], axis=2) == Quantization(np.float32(0.1), 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0,), "positive and finite"),
        (([1, -1],), "positive and finite"),
        ((1e-60,), "positive and finite"),
        ((math.nan,), "positive and finite"),
        (([],), "a scale or a list"),
        (([1, 2, 3], [0, 0]), "2 zero points for 3 scales"),
        (([[1, 2]],), "a scale or a list"),
        (([1, 2], [[0, 0]]), "zero points"),
        ((1, 0.5), "cannot hold 0.5"),
    ],
)
def test_bad_quantization(arguments, message):
    with pytest.raises(ValueError, match=message):
        Quantization(*arguments)


@pytest.mark.parametrize(
    ("activation", "dtype", "quantization", "expected"),
    [
        ("NONE", "int8", Quantization(0.1, 5), (-128, 127)),
        ("RELU", "uint8", Quantization(0.1, 5), (5, 255)),
        ("RELU6", "int8", Quantization(0.1, 5), (5, 65)),
        ("RELU6", "int8", Quantization(0.01, 5), (5, 127)),
        ("RELU_N1_TO_1", "int16", Quantization(2), (-1, 1)),
        ("RELU_N1_TO_1", "int8", Quantization(0.1, 5), (-5, 15)),
        ("RELU", "int64", None, (0, 2**63 - 1)),
        ("RELU6", "float32", None, (0, 6)),
    ],
)
def test_activation_range(activation, dtype, quantization, expected):
    assert quant.activation_range(activation, dtype, quantization) == expected


def test_two_channels_along_the_first_axis_and_one_of_them_dead():
    quantization = Quantization([0.5, 0], [1, 0])
    assert quant.dequantize(np.int8([[3, 5], [7, 9]]), quantization).tolist() == [[1, 2], [0, 0]]
    assert quant.quantize([[2]], Quantization(0.5), "int8").tolist() == [[4]]
    with pytest.raises(ValueError, match="do not fit axis 1"):
        quant.dequantize(np.int8([1, 2]), Quantization([1, 2], axis=1))

"""Tests an int8 SUB kernel, written as for a microcontroller, on every pair of inputs."""

import math

import numpy as np
import pytest

from literal import assert_equal
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels


def to_fixed_point(scale):
    fraction, shift = math.frexp(scale)
    return round(fraction * 2**31), -shift


def rescale(value, multiplier, right_shift, round_ties_away):
    high = (value * multiplier + 2**30) >> 31
    nudge = (1 << right_shift) >> 1
    if round_ties_away and right_shift:
        nudge = nudge - (high < 0)
    return (high + nudge) >> right_shift


def my_sub(a, b, a_q, b_q, out_q, round_ties_away=True):
    """The kernel under test. Yours might call C through ctypes, or a device."""
    common = 2 * max(a_q.scale, b_q.scale)
    terms = [
        rescale((x.astype(np.int64) - q.zero_point) << 20, *to_fixed_point(q.scale / common), True)
        for x, q in ((a, a_q), (b, b_q))
    ]
    to_output = to_fixed_point(common / (2**20 * out_q.scale))
    result = rescale(terms[0] - terms[1], *to_output, round_ties_away) + out_q.zero_point
    return np.clip(result, -128, 127).astype(np.int8)


A = np.arange(-128, 128, dtype=np.int8).reshape(256, 1)
B = A.T
TYPICAL = Quantization(0.021, -3), Quantization(0.047, 11), Quantization(0.052, 5)
SATURATING = Quantization(0.1, 127), Quantization(0.1, -128), Quantization(0.03, 100)
MANY_TIES = Quantization(0.25), Quantization(0.5), Quantization(1.0)


def reference(a_q, b_q, out_q):
    return kernels.sub(Quantized(A, a_q), Quantized(B, b_q), output=out_q, profile="tflm")


@pytest.mark.parametrize("quantizations", [TYPICAL, SATURATING, MANY_TIES])
def test_my_sub_is_bit_exact(quantizations):
    assert_equal(reference(*quantizations), my_sub(A, B, *quantizations))


def test_a_wrong_rounding_is_caught():
    with pytest.raises(AssertionError):
        assert_equal(reference(*MANY_TIES), my_sub(A, B, *MANY_TIES, round_ties_away=False))

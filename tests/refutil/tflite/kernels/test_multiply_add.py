import numpy as np

from refutil.tflite.kernels._multiply_add import fused, unfused


def test_only_the_fused_form_keeps_the_low_bits_of_the_product():
    factor = 1 + 2**-12
    assert fused(factor, factor, -1) == 2**-11 + 2**-24
    assert unfused(factor, factor, -1) == 2**-11


def test_a_term_too_small_for_float64_still_breaks_a_tie():
    factor, terms = 1 + 2**-12, np.float32([-(2**-80), 0, 2**-80])
    assert (fused(factor, factor, terms) - np.float32(1 + 2**-11)).tolist() == [0, 0, 2**-23]

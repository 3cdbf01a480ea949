"""Against the real functions. The kernels' tests check each bit against the runtimes."""

import numpy as np
import pytest
import scipy.special

from literal import ErrorSpec, assert_near
from refutil.quant import tables, transcendental
from refutil.quant.transcendental import Fixed


def real(x):
    return x.raw / 2.0**x.fraction_bits


def spread(low, high, integer_bits):
    raw = np.linspace(low, high, 20_001) * 2.0 ** (31 - integer_bits)
    return Fixed(raw.astype(np.int64), integer_bits)


@pytest.mark.parametrize(
    ("function", "oracle", "x", "bound"),
    [
        (transcendental.exp, np.exp, spread(-32, 0, 5), 3e-7),
        (transcendental.one_over_one_plus, lambda x: 1 / (1 + x), spread(0, 0.9999, 0), 1e-8),
        (transcendental.logistic, scipy.special.expit, spread(-15, 15, 4), 1e-7),
        (transcendental.tanh, np.tanh, spread(-15, 15, 4), 2e-7),
        (transcendental.log, np.log, spread(1, 4, 12), 1e-6),
        (transcendental.log, np.log, spread(1, 1e6, 12), 1e-6),
    ],
)
def test_fixed_point_functions(function, oracle, x, bound):
    assert_near(oracle(real(x)), real(function(x)), ErrorSpec(abs=bound))


def test_inverse_square_root():
    values = np.geomspace(1, 2**40, 5000).astype(np.int64)
    multiplier, shift = transcendental.inverse_square_root(values)
    assert_near(values**-0.5, np.ldexp(multiplier, shift - 31), ErrorSpec(rel=3e-5))


def test_interpolated_functions():
    steps = np.arange(-200_000, 200_000, 7)
    x = steps / tables.SIGMOID_STEPS
    logistic, tanh = tables.interpolated_logistic(steps), tables.interpolated_tanh(steps)
    assert_near(scipy.special.expit(x) * 2**15, logistic.astype(float), ErrorSpec(abs=1.1))
    assert_near(np.tanh(x) * 2**15, tanh.astype(float), ErrorSpec(abs=1.6))


@pytest.mark.parametrize("value", [0, 1])
def test_the_inverse_square_root_of_one_is_the_largest_multiplier(value):
    multiplier, shift = transcendental.inverse_square_root(np.array([value]))
    assert (multiplier.item(), shift.item()) == (2**31 - 1, 0)


def test_a_table_saturates_past_both_its_ends():
    table = tables.int16_table(np.positive, -2, 2, "float64")
    assert (table.min(), table.max()) == (-(2**15), 2**15 - 1)
    ramp = 128 * np.arange(513)
    assert tables.look_up_int16(ramp, np.array([-(2**16), 2**16])).tolist() == [0, 2**16 - 1]

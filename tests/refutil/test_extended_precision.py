import numpy as np
import pytest
import scipy.special

from refutil import extended_precision
from tests.support.functions import exactly, multiprecision

pytestmark = pytest.mark.skipif(not extended_precision.IS_AVAILABLE, reason="no long doubles")

SIZES = np.r_[np.geomspace(1e-300, 0.1, 20), np.linspace(0.1, 8, 160), np.linspace(8, 28, 20)]
FRACTIONS = np.r_[np.geomspace(1e-300, 0.1, 10), np.linspace(0.1, 0.9, 20), 1 - 0.5 ** np.r_[4:54]]


@pytest.mark.parametrize(
    ("name", "sizes"), [("erf", SIZES), ("erfc", SIZES), ("erfinv", FRACTIONS)]
)
def test_errors_are_a_small_part_of_a_float64_ulp(name, sizes):
    x = np.r_[sizes, -sizes].astype(np.longdouble) * (1 - np.longdouble(2) ** -62)
    for operand, value in zip(x, getattr(extended_precision, name)(x), strict=True):
        assert abs(exactly(value) / getattr(multiprecision(), name)(exactly(operand)) - 1) < 2**-60


@pytest.mark.parametrize("name", ["erf", "erfc", "erfinv", "log1p"])
def test_edges_are_those_of_scipy(name):
    x = np.array([[0.0, -0.0, 1, -1, 1e300], [-1e300, np.inf, -np.inf, np.nan, 5e-324]])
    values = getattr(extended_precision, name)(x.astype(np.longdouble))
    assert values.dtype == np.longdouble
    np.testing.assert_allclose(np.float64(values), getattr(scipy.special, name)(x), 1e-15, 1e-320)
    assert np.signbit(values[0, 1]) == (name != "erfc")

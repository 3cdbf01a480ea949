from fractions import Fraction

import numpy as np
import pytest

from literal import dtypes
from literal.conversion import as_array
from tests.support.values import FLOAT_TYPES, corner_values, every_type, same_bits

SMALL_FLOATS = [dtype for dtype in FLOAT_TYPES if dtype.itemsize <= 2]


def finite_values(dtype):
    patterns = np.arange(2 ** dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}")
    wide = dtypes.widen(patterns.view(dtype))
    return np.unique(wide[np.isfinite(wide)])


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_neighbours_are_one_step_apart(dtype):
    values = finite_values(dtype)
    narrow = values.astype(dtype)
    assert (dtypes.ulp_distance(narrow, narrow[:1]) == np.arange(values.size)).all()
    positive = values[values >= 0]
    assert (dtypes.ulp_size(positive[:-1], dtype) == np.diff(positive)).all()


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_rounding_happens_once(dtype):
    values = finite_values(dtype)
    if dtype.name == "float8_e8m0fnu":  # ml_dtypes rounds its lowest binade up
        values = values[1:]
    halfway = (values[:-1] + values[1:]) / 2
    for direction, nearest in (-np.inf, values[:-1]), (np.inf, values[1:]):
        assert (dtypes.round_to(np.nextafter(halfway, direction), dtype) == nearest).all()


def test_large_integers_round_once():
    value = 2**62 + 2**54 + 1
    assert Fraction(float(as_array([value], "bfloat16")[0])) == 2**62 + 2**55


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ([1.0, 2], "float32"),
        (1e30, "float32"),
        ([], "float32"),
        ([[1]], "int32"),
        ([True], "bool"),
        ([1j, 1e30], "complex64"),
        (np.ones(1), "float64"),
        ([np.ones(1, np.int8)], "int8"),
        ([np.full(1, 1e300)], "float64"),
    ],
)
def test_default_types(values, name):
    assert as_array(values).dtype == name


@every_type
def test_python_values_convert_back_to_their_type(dtype):
    values = corner_values(dtype)
    values = values[~np.isnan(dtypes.widen(values))]
    assert same_bits(as_array(dtypes.widen(values).tolist(), dtype), values)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([2**31], None),
        ([2.0**63], "int64"),
        ([-1], "uint64"),
        ([2**64], "uint64"),
        ([8], "int4"),
        ([np.nan], "int8"),
        (np.float32([0.5]), "int8"),
        (np.uint64([2**63]), "int64"),
    ],
)
def test_a_value_that_an_integer_type_cannot_hold_is_an_error(values, dtype):
    with pytest.raises(ValueError, match="cannot hold"):
        as_array(values, dtype)


@pytest.mark.parametrize("name", ["u8", "f32", None, np.longdouble, object, "S3"])
def test_an_unknown_or_ambiguous_type_is_refused(name):
    with pytest.raises(TypeError, match="element type"):
        dtypes.element_type(name)

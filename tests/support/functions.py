"""What the tests of special functions and of float64 share."""

from functools import cache

import mpmath
import numpy as np

from literal import dtypes
from refutil.jax.translation import traced
from refutil.numerics.error_model import ErrorModel
from refutil.numerics.float64 import sharpened
from refutil.numerics.formulas import with_formulas_placed
from refutil.numerics.tolerance import bounded_results


def truths(fn, *args, **options):
    program, model = with_formulas_placed(traced(fn, args)[0]), ErrorModel(**options)
    return sharpened(program, model, bounded_results(program, model))


def truth(fn, *args, **options):
    (only,) = truths(fn, *args, **options)
    return only


def off_by(expected, ulps):
    """The correctly rounded values, each moved by so many ULPs."""
    right = dtypes.widen(dtypes.round_to(expected.value, expected.dtype))
    return dtypes.round_to(right + ulps * dtypes.ulp_size(right, expected.dtype), expected.dtype)


@cache
def multiprecision():
    context = mpmath.mp.clone()
    context.prec = 200
    return context


def exactly(value):
    """A float or a long double as an mpmath number."""
    numerator, denominator = np.longdouble(value).as_integer_ratio()
    return multiprecision().mpf(numerator) / denominator

"""What the tests of special functions and of float64 share."""

from functools import cache

import jax
import mpmath
import numpy as np

from literal import dtypes
from refutil.jax import ground_truth


def truths(fn, *args, **options):
    return jax.tree.leaves(ground_truth(fn, *args, **options))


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

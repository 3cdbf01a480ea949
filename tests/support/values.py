"""Arrays that reach every corner of an element type."""

import numpy as np
import pytest

from literal import dtypes

REAL_TYPES = [dtype for dtype in dtypes.ELEMENT_TYPES if not dtypes.is_complex(dtype)]
FLOAT_TYPES = [dtype for dtype in dtypes.ELEMENT_TYPES if dtypes.is_float(dtype)]
every_type = pytest.mark.parametrize("dtype", dtypes.ELEMENT_TYPES, ids=str)


def corner_values(dtype, count=64, seed=0):
    """The type's extremes and special values, then random bit patterns."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtypes.is_complex(dtype):
        parts = corner_values(dtypes.part_type(dtype), count, seed)
        return np.stack([parts, rng.permutation(parts)], axis=-1).view(dtype).reshape(count)
    if dtypes.is_float(dtype):
        info = dtypes.finfo(dtype)
        edges = [0, 1, info.max, info.smallest_normal, info.smallest_subnormal, np.inf, np.nan]
        edges = np.array([float(edge) for edge in edges])
        special = dtypes.round_to(np.concatenate([edges, -edges]), dtype)
        random = rng.integers(0, 2**info.bits, count, f"u{dtype.itemsize}").view(dtype)
    else:
        low, high = dtypes.integer_range(dtype)
        edges = [low, high, 0, low + 1, high - 1, min(high, 2**53), min(high, 2**53 + 1)]
        special = np.array(edges, dtypes.wide_type(dtype)).astype(dtype)
        random = rng.integers(low, high, count, dtypes.wide_type(dtype), True).astype(dtype)
    return np.concatenate([special, random])[:count]


def same_bits(first, second):
    return (first.dtype, first.shape, first.tobytes()) == (
        second.dtype,
        second.shape,
        second.tobytes(),
    )

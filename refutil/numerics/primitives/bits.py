"""Ops on the bits of integers."""

from collections.abc import Callable

import numpy as np

from literal import dtypes
from refutil.numerics.ensemble import Array, Runs, aligned
from refutil.numerics.live_node import LiveNode, Primitive
from refutil.numerics.primitives.arithmetic import exact


def _on_patterns(function: Callable[..., Array]) -> Primitive:
    """Calls function(width, *operands), with each operand's bit pattern as a uint64."""

    def evaluate(node: LiveNode, *operands: Runs) -> Runs:
        low, high = dtypes.integer_range(node.dtype)
        patterns = (each.astype(np.uint64) & np.uint64(high - low) for each in aligned(*operands))
        return function((high - low).bit_length(), *patterns)

    return evaluate


def _shift_right_arithmetic(width: int, x: Array, count: Array) -> Array:
    signed = (x << np.uint64(64 - width)).astype(np.int64) >> (64 - width)
    return np.asarray(signed >> np.minimum(count, 63).astype(np.int64))


def _leading_zeros(width: int, x: Array) -> Array:
    for shift in (1, 2, 4, 8, 16, 32):
        x = x | (x >> np.uint64(shift))
    return np.asarray(width - np.bitwise_count(x))


def _multiply_high(node: LiveNode, *operands: Runs) -> Runs:
    lhs, rhs = (each.astype(object) for each in aligned(*operands))
    low, high = dtypes.integer_range(node.dtype)
    return np.asarray((lhs * rhs) // (high - low + 1), dtypes.wide_type(node.dtype))


PRIMITIVES: dict[str, Primitive] = {
    "and": exact(np.bitwise_and),
    "clz": _on_patterns(_leading_zeros),
    "mulhi": _multiply_high,
    "not": exact(np.invert),
    "or": exact(np.bitwise_or),
    "population_count": _on_patterns(lambda width, x: np.bitwise_count(x)),
    "shift_left": _on_patterns(lambda width, x, count: x << count),
    "shift_right_arithmetic": _on_patterns(_shift_right_arithmetic),
    "shift_right_logical": _on_patterns(lambda width, x, count: x >> count),
    "xor": exact(np.bitwise_xor),
}

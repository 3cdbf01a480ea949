"""The one liberty that XLA takes with `jax.random.uniform`.

JAX works out (x - 1) * width + low from an x between 1 and 2. Where the width rounds to 1, XLA
adds the two constants first, which loses the last bits of `low`, or all of a tiny one. A user
cannot prevent that, so both values of `low` are right.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics.ensemble import Array
from refutil.numerics.program import Node, Region, Value
from refutil.numerics.rewriting import rewritten


def with_folded_constants(uniform: Region) -> Region:
    widths = {n.results[0]: n.operands[1] for n in uniform.nodes if n.primitive == "mul"}

    def rewrite(node: Node) -> Iterator[Node]:
        if node.primitive == "add" and node.operands[0] in widths:
            scaled, low = node.operands
            if widths[scaled].shape == low.shape and dtypes.is_float(low.dtype):
                folded, either = Value(low.shape, low.dtype), Value(low.shape, low.dtype)
                fold = {"function": partial(_folded, low.dtype)}
                yield Node("exact", [low, widths[scaled]], [folded], fold, source=node.source)
                yield Node("either_rounding", [low, folded], [either], source=node.source)
                node = replace(node, operands=[scaled, either])
        yield node

    return rewritten(uniform, rewrite)


def _folded(dtype: DType, low: Array, width: Array) -> Array:
    """A run's `width` has noise. What is too small to move the least sample is left as it is."""
    unit = dtypes.unit_roundoff(dtype)
    folded = dtypes.widen(dtypes.round_to(low - 1, dtype)) + 1
    return np.where((np.abs(width - 1) < 4 * unit) & (np.abs(folded - low) > unit**2), folded, low)

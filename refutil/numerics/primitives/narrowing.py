"""Roundings that a kernel may make or leave out, whatever types its reference declares."""

from dataclasses import replace

import numpy as np

from literal import dtypes
from refutil.numerics.ensemble import Array, Runs, aligned, held, with_noise
from refutil.numerics.error_model import flushes, truncated, unit_roundoff, with_overflows
from refutil.numerics.live_node import LiveNode, Primitive
from refutil.numerics.pieces.decisions import has_many
from refutil.numerics.primitives import arithmetic
from refutil.numerics.program import Value

_FEW = 12  # distinct values, below which their rounding errors show no reliable scatter
_LEAST_MASK = 2.0**13


def _narrowed(node: LiveNode, operand: Runs) -> Runs:
    """The operand after a trip through the type `format`.

    If a factor `is_folded` in, even a value that the type holds is rounded. With `if_few`, only a
    rounding happens that would move whole arrays alike, and an underflow to zero.
    """
    format = node["format"]
    if not node.is_noisy:
        return operand
    stored = replace(node.definition, results=[Value(node.shape, format)])
    cast = replace(node, definition=stored)
    if node.get("if_few"):
        return _if_few(cast, operand)
    return (cast.rounded if node.get("is_folded") else cast.rounded_unless_exact)(operand.copy())


def _if_few(cast: LiveNode, operand: Runs) -> Runs:
    """A probe allows five deviations of this noise, which is 1.7 times the largest real error."""
    format, clean = cast.dtype, operand[0]
    if _has_few_values(clean, format) and (cast.get("is_folded") or not cast.fits(operand)):
        error, key = unit_roundoff(format) * clean, truncated(np.abs(clean), unit_roundoff(format))
        if cast.get("kind") and not cast.get("is_folded"):  # these very values are rounded, or none
            error, key = (
                np.nan_to_num(
                    dtypes.widen(dtypes.round_to(clean, format)) - clean, posinf=0, neginf=0
                ),
                0 * key,
            )
        operand = with_noise(operand.copy(), 0.6 * error, np.nan_to_num(key), cast.salt)
    return operand if flushes(format) else cast.model.with_flushes(operand.copy(), format)


def _has_few_values(values: Array, format: dtypes.DType) -> bool:
    def distinct() -> list[int]:
        sizes = truncated(np.abs(values).ravel(), unit_roundoff(format) / 2).view(np.int64)
        some = np.unique(sizes[:: sizes.size // 1024 | 1])  # which nearly always settles it
        return [int(each) for each in (some if some.size >= _FEW else np.unique(sizes))[:_FEW]]

    return not has_many("values", distinct, _FEW)


def _add_mask(node: LiveNode, *operands: Runs) -> Runs:
    """A mask such as -1e9 absorbs the score that it is added to, and is meant to."""
    result = arithmetic.PRIMITIVES["add"](node, *operands)
    for mask, score in (pair := aligned(*operands)), pair[::-1]:
        absorbs = (mask[0] <= -_LEAST_MASK) & (
            np.abs(score[0]) < -mask[0] * unit_roundoff(node.dtype) / 2
        )
        result = np.where(absorbs, mask, result) if absorbs.any() else result
    return np.asarray(result)


PRIMITIVES: dict[str, Primitive] = {
    "add_mask": _add_mask,
    "narrowed": _narrowed,
    # A result's last rounding, for which the tolerance allows exactly and not by noise.
    "stored": lambda node, x: with_overflows(held(x.real, node.dtype), node.dtype),
}

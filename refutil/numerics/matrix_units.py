"""The errors of matrix units: operands in a narrower format, and sums that are cut toward zero."""

from functools import cache, reduce

import numpy as np
from numpy.typing import ArrayLike

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics import compiled
from refutil.numerics.ensemble import (
    MEMBERS,
    Array,
    Runs,
    blocks,
    in_full,
    in_quadrature,
    varies,
    with_noise,
)
from refutil.numerics.error_model import format_unit, unit_roundoff
from refutil.numerics.summation import Sum, squared
from refutil.ops import MATRIX_UNITS

_FLOAT32_BITS, _FP22_BITS = 23, 13
_MEAN_ULP = 1 / (2 * np.log(2))  # of a value's magnitude times its epsilon, over a binade


def in_format(runs: Runs, dtype: DType, name: str, pieces: int, salt: int) -> Runs:
    """An operand of type `dtype`, converted to the sum of `pieces` numbers in the format `name`."""
    unit, least_step = format_unit(name), _least_step(name)
    if (
        unit**pieces <= unit_roundoff(dtype)
        and least_step <= dtypes.finfo(dtype).smallest_subnormal
    ):
        return runs
    clean, magnitude = runs[0], np.abs(runs[0])
    # One piece has to hold it, because the products of the last pieces are left out.
    step = np.maximum(np.ldexp(unit, np.frexp(magnitude)[1]), least_step)
    moves = (np.rint(clean / step) * step != clean) | (runs[-1] != clean)
    if not moves.any():
        return runs
    size = np.maximum(unit**pieces * magnitude, np.minimum(magnitude, least_step / 2))
    runs = with_noise(runs.copy(), moves * size, clean, salt)
    # A float32 may become TF32, or several pieces, by dropping its low bits.
    is_cut = name == "tf32" or pieces > 1
    lost = moves * np.where(magnitude <= least_step / 2, 1.0, is_cut * unit**pieces)
    return with_loss(runs, lost * clean, salt) if lost.any() else runs


def truncation(
    sums: Sum, partials: ArrayLike, error: ArrayLike, bits: int = _FLOAT32_BITS
) -> tuple[Array, Array]:
    """What the worst unit that keeps sums to `bits` fraction bits does to them.

    `partials` is the mean square of the running sum. The results are the half-width `error` of its
    noise, widened, and its expected loss. Each term is cut toward zero by half a step of the
    running sum, which cancels as far as the terms' signs do. The running sum is cut again at the
    end of each block, and that does not cancel.
    """
    running = np.sqrt(partials) if sums.start is None else np.sqrt(partials) + np.abs(sums.start)
    # Single precision counts exactly, in half the time.
    narrow = np.complex64 if np.iscomplexobj(sums.result) else np.float32
    signs = (np.sign(each).astype(narrow, copy=False) for each in sums.rough_factors)
    surplus = np.abs(sums.total(*signs))
    count, rates, epsilon = float(np.max(sums.count)), _loss_rates(bits), 2.0**-bits
    ulps = reduce(np.maximum, (of_term * surplus + of_sum * count for of_term, of_sum in rates))
    # A sum that grows crosses whole binades. One that stays level may be at the foot of its own.
    lost = ulps * epsilon * np.clip(running / np.abs(sums.result), _MEAN_ULP, 1)
    # What is lost early makes the running sum smaller, and so the later steps too.
    loss = np.sign(sums.result) * running * (lost / (1 + lost))
    # The sum's own loss follows its path, which its final value tells only in part.
    scatter = np.sqrt(count) + count * max(of_sum for _, of_sum in rates) / 2
    return in_quadrature(error, scatter * epsilon * _MEAN_ULP * running), loss


def fp22_truncation(sums: Sum, partials: ArrayLike, error: ArrayLike) -> tuple[Array, Array]:
    """The same for 13 bits, where float32's `error` is too fine to cover odd orders and data."""
    squares, count = sums.total(*map(squared, sums.factors)), np.maximum(sums.count, 1)
    partials = np.maximum(partials, (2 * squared(sums.result) + squares) / 6)  # in random order
    widened, loss = truncation(sums, partials, error, _FP22_BITS)
    # Terms that are much closer together than a step can each lose nearly the whole of it.
    variance = squares / count - squared(sums.result / count)
    are_alike = variance < partials * (2.0**-_FP22_BITS / 4) ** 2
    return widened, np.where(are_alike, 2 * loss, loss)


def with_loss(runs: Runs, loss: Array, salt: int) -> Runs:
    """Takes one share of `loss` from all the elements of each member, in place if it can.

    The shares reach 3/8. The limit on the RMS error then lies at about 3.4 times the largest,
    which leaves room for the whole loss and a quarter more.
    """
    ladder, rng = np.linspace(0, 0.375, MEMBERS // 2), np.random.default_rng(abs(salt))
    # Half of the members treat every product alike, so that losses add up along a chain. The others
    # do not, so that no loss is cancelled by that of a product which the kernel has in full.
    own = rng.permutation(ladder) * rng.choice([-1, 1], ladder.size)
    shares = np.concatenate([ladder, own])
    noisy = np.ascontiguousarray(runs) if varies(runs) else in_full(runs).copy()
    members, losses = (
        noisy.reshape(len(noisy), -1)[1:],
        np.where(np.isfinite(loss), loss, 0).ravel(),
    )
    if (loops := compiled.loops_for(members)) and losses.dtype == np.float64:
        loops.subtract_outer(members, shares, losses)
        return noisy
    for cut in blocks(losses.size):
        members[:, cut] -= shares[:, None] * losses[cut]
    return noisy


@cache
def _loss_rates(bits: int) -> set[tuple[float, float]]:
    """For each such unit, the mean ULPs that a term loses, and that the sum loses for each term."""
    steps = {
        (2.0 ** (bits - unit.bits), unit.block)
        for unit in MATRIX_UNITS.values()
        if unit.sum_bits == bits
    }
    return {(step / 2, (1 - step) / 2 / block) for step, block in steps}


def _least_step(name: str) -> float:
    dtype = dtypes.element_type("float32" if name == "tf32" else name)
    return float(dtypes.finfo(dtype).smallest_subnormal)

"""Holds the float64 reference to mpmath: across the inputs, and at the worst cases."""

from dataclasses import replace
from typing import Any

import numpy as np

from literal import dtypes
from refutil.extended_precision import is_extended
from refutil.sweep.float64 import Precise
from refutil.sweep.inputs import Array
from refutil.sweep.job import Job
from refutil.sweep.multiprecision import mpmath_values
from refutil.sweep.probing import cross_checks

_AUDITED_INPUTS = 256
_PROBED_INPUTS = 4096
_MODERATE = np.geomspace(1 / 16, 1024, 57)
_SHARE_OF_BOUND = 1 / 64  # what a reference's own error may take of the bound, or of one ULP
_FLOAT64_NOISE = 2.0**-40
_ADVICE = "write it so that it neither overflows nor cancels, or use a named reference"


def audit_reference(job: Job) -> bool:
    """Refuses a reference of the user's own that overflows or cancels in float64.

    The worst cases would not show it: a function with the same flaw agrees with such a reference.
    Returns whether it is taken on trust, because mpmath cannot follow it.
    """
    if isinstance(job.reference, str):
        return False
    operands = _sample_operands(job, _AUDITED_INPUTS)
    precise = mpmath_values(job.reference, operands)
    if job.spec.is_float64:
        _held_to_mpmath(job, operands, precise)
    else:
        _refuse_if_inaccurate(job, operands, job.expected(operands), _as_floats(precise))
    if any(value is not None for value in precise):
        return False
    operands = _sample_operands(job, _PROBED_INPUTS)
    expected = job.expected(operands).astype(np.float64)
    for description, values in cross_checks(job.reference, operands, expected):
        _refuse_if_inaccurate(job, operands, expected, values, description)
    return True


def confirm(job: Job, cases: Array) -> tuple[Array, Array]:
    """The cases' errors, and which of them mpmath confirmed.

    The errors against a named reference are corrected to mpmath's. The user's own reference is
    what it returns in float64, so there mpmath only has to agree. For float64 results, mpmath
    corrects the errors against either, and the cases' expected values too.
    """
    operands = job.wide_operands(cases["pattern"])
    expected, actual, errors = cases["expected"], cases["actual"], cases["error"].copy()
    precise = mpmath_values(job.reference, operands)
    confirmed = np.array([value is not None for value in precise])
    if job.spec.is_float64:
        exact = _held_to_mpmath(job, operands, precise)
        np.copyto(errors, exact.scores(job.spec, actual).errors, where=confirmed)
        np.copyto(expected, exact.rounded, where=confirmed)
    elif not isinstance(job.reference, str):
        _refuse_if_inaccurate(job, operands, expected, _as_floats(precise))
    elif job.is_integer_op:
        confirmed[:] = False
    else:
        ulps = job.spec.ulps(expected, actual)
        for row in np.flatnonzero(confirmed & np.isfinite(actual) & np.isfinite(errors)):
            # The rounding drops mpmath's own last bits, so that exact results stay exact.
            shift = round(float((precise[row] - expected[row]) / ulps[row]), 15)
            errors[row] = abs((actual[row] - expected[row]) / ulps[row] - shift)
    return errors, confirmed


def _held_to_mpmath(job: Job, operands: list[Array], precise: list[Any]) -> Precise:
    """For float64 results: the reference's values, or mpmath's where it has one."""
    expected = job.expected(operands)
    given, exact = (Precise.of(expected, job.spec) for _ in range(2))
    exact.take_from_mpmath(np.arange(len(precise)), precise)
    # A reference that cannot run in long doubles is run in mpmath throughout.
    if is_extended(expected) and not isinstance(job.reference, str):
        steps = (given.rounded - exact.rounded) / job.spec.ulps(exact.rounded, given.rounded)
        errors = np.abs(steps + given.remainder - exact.remainder)
        both_nan = np.isnan(given.rounded) & np.isnan(exact.rounded)
        agrees = errors <= max(job.spec.max_ulp, 1) * _SHARE_OF_BOUND
        agrees |= both_nan | (np.isinf(exact.rounded) & (given.rounded == exact.rounded))
        for row in np.flatnonzero(~agrees)[:1]:
            at = ", ".join(repr(operand[row].item()) for operand in operands)
            raise ValueError(
                f"the reference is itself too inaccurate to judge float64: at {at} it gives "
                f"{given.rounded[row]} in long doubles, which is {errors[row]:.3g} ULP from the "
                f"same formula in mpmath; {_ADVICE}"
            )
    return exact


def _sample_operands(job: Job, count: int) -> list[Array]:
    inputs = replace(job.inputs, sample=count)
    blocks = [block for chunk in inputs.chunks() for block in inputs.blocks(chunk)]
    operands = job.wide_operands(np.concatenate(blocks))
    if not dtypes.is_float(inputs.dtype):
        return operands
    # Few bit patterns are of moderate size, where a tail such as 1 + erf(x) cancels.
    moderate = dtypes.widen(dtypes.round_to(np.r_[_MODERATE, -_MODERATE], inputs.dtype))
    return [np.r_[each, np.roll(moderate, 5 * place)] for place, each in enumerate(operands)]


def _as_floats(precise: list[Any]) -> Array:
    return np.array([np.nan if value is None else float(value) for value in precise])


def _refuse_if_inaccurate(
    job: Job,
    operands: list[Array],
    expected: Array,
    exact: Array,
    judge: str = "the same formula in mpmath",
) -> None:
    """`exact` is NaN where `judge` cannot tell."""
    known = ~np.isnan(exact)
    exact = np.where(known, exact, 0)
    allowed = job.spec.ulps(exact, expected) * max(job.spec.max_ulp, 1) * _SHARE_OF_BOUND
    agrees = np.isclose(expected, exact, rtol=_FLOAT64_NOISE, atol=allowed)
    if dtypes.is_float(job.spec.dtype):
        given, wanted = (dtypes.round_to(each, job.spec.dtype) for each in (expected, exact))
        agrees |= ~np.isfinite(wanted) & (dtypes.bits(given) == dtypes.bits(wanted))
    if (wrong := np.flatnonzero(known & ~agrees)).size:
        row = wrong[0]
        at = ", ".join(f"{operand[row]:.9g}" for operand in operands)
        raise ValueError(
            f"the reference is itself inaccurate in float64: at {at} it gives "
            f"{expected[row]:.12g}, but {judge} gives {exact[row]:.12g}; {_ADVICE}"
        )

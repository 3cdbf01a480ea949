"""The whole truth of a reference: its values, their tolerances and their probes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from literal import Bounded, dtypes
from literal.comparison.bounded import distance
from literal.comparison.sample import half_step
from literal.dtypes import DType
from refutil.numerics.dataflow import is_narrow, is_wide_float
from refutil.numerics.ensemble import Array
from refutil.numerics.error_model import ErrorModel
from refutil.numerics.float64 import sharpened
from refutil.numerics.formulas import with_formulas_placed
from refutil.numerics.interpreter import true_values
from refutil.numerics.narrow.casts import with_casts
from refutil.numerics.narrow.probing import SAMPLE, Prober
from refutil.numerics.narrow.widening import (
    unrounded,
    with_masks,
    with_wide_masks,
    without_narrow_exp2,
)
from refutil.numerics.program import Program
from refutil.numerics.rewriting import inlined
from refutil.numerics.tolerance import bounded_results, either_of

_LAST_ROUNDING = 1.25  # half steps: the rest is for a fast approximation, which 16 bits nearly hide
_LEAST_AVERAGED = 64


class Truth:
    """`results` has a Bounded for each result. `floors` are absolute errors that always pass."""

    def __init__(self, program: Program, model: ErrorModel, floors: Sequence[float] = ()) -> None:
        self.reference, self.floors = replace(program, body=inlined(program.body)), floors
        body, self._had_cast = unrounded(
            with_casts(with_masks(without_narrow_exp2(self.reference.body)))
        )
        self.program, self.model = with_formulas_placed(Program(body, program.arguments)), model
        values = (v for node in body.walk() for v in (*node.operands, *node.results))
        chosen = {model.precision, model.accumulate, model.intermediates} - {None, "float32"}
        is_probed = chosen or any(is_narrow(each.dtype) for each in values)
        self.prober = Prober(self.program, model) if is_probed else None
        floors = floors or [0.0] * len(body.results)
        with np.errstate(all="ignore"):
            self.results = [
                self._finished(index, *pair)
                for index, pair in enumerate(zip(self._with_either_mask(), floors, strict=True))
            ]

    def _with_either_mask(self) -> list[Bounded]:
        """A 16-bit mask absorbs scores that survive in float32, and both results are right."""
        narrow = sharpened(self.program, self.model, bounded_results(self.program, self.model))
        if (body := with_wide_masks(self.program.body)) is None:
            return narrow
        wide = replace(self.program, body=body)
        pairs = zip(narrow, true_values(wide), strict=True)
        if not any((distance(a.value, b) > a.tolerance / 64).any() for a, b in pairs):
            return narrow
        return list(map(_either, narrow, bounded_results(wide, self.model)))

    def _finished(self, index: int, truth: Bounded, floor: float) -> Bounded:
        if not dtypes.is_inexact(truth.dtype):
            return truth
        if not truth.value.size:
            return truth
        truth = _with_floor(_with_last_rounding(truth) if self._had_cast[index] else truth, floor)
        if self.prober is None or not is_wide_float(truth.dtype):
            return truth
        return replace(truth, probes=self.prober.probes(index, truth, floor))


def _either(first: Bounded, second: Bounded) -> Bounded:
    return either_of(first, second, distance(first.value, second.value) > first.tolerance / 64)


def _with_last_rounding(truth: Bounded) -> Bounded:
    value, inner = truth.value, truth.tolerance
    is_rounded, size = inner > 0, inner
    for side in (value, *(() if truth.alternatives is None else truth.alternatives)):
        if not is_rounded.all():
            is_rounded = is_rounded | (_rounding_error(side, truth.dtype) != 0)
        size = np.fmax(size, np.abs(side) + inner, where=~np.isinf(side), out=np.array(size))
    last = half_step(size, truth.dtype) * is_rounded
    tolerance = inner + _LAST_ROUNDING * last
    (judged,) = np.nonzero(np.ravel(np.isfinite(value) & (tolerance > 0) & (tolerance < np.inf)))
    if not judged.size:
        return replace(truth, tolerance=tolerance)
    at = judged if judged.size <= SAMPLE else np.random.default_rng(0).choice(judged, SAMPLE)
    value, inner, last, whole = (np.asarray(x).flat[at] for x in (value, inner, last, tolerance))
    rms = math.sqrt(np.mean((np.square(truth.rms_limit * inner) + np.square(last)) / whole**2))
    # Rounding many different values has far less bias than truncating them.
    chance = min(1, 0.5 + 4 / math.sqrt(np.unique(np.abs(value)).size))
    own = np.mean(_rounding_error(value, truth.dtype) * np.sign(value) / whole)
    bias = abs(own) + np.mean((truth.bias_limit * inner + chance * last) / whole)
    if at.size < _LEAST_AVERAGED:
        rms = bias = 1.0
    return replace(truth, tolerance=tolerance, rms_limit=min(1, rms), bias_limit=min(1, bias))


def _rounding_error(values: Array, dtype: DType) -> Array:
    return np.asarray(
        np.nan_to_num(dtypes.widen(dtypes.round_to(values, dtype)) - values, posinf=0, neginf=0)
    )


def _with_floor(truth: Bounded, floor: float) -> Bounded:
    """Where the derived tolerance is too wide to prove anything, the floor takes its place."""
    if not floor:
        return truth
    scale = max(truth.scale, 4 * floor)
    is_wide = truth.tolerance > np.fmax(np.abs(truth.value), scale) / 4
    tolerance = np.where(is_wide, floor, truth.tolerance + floor)
    shares = floor / tolerance
    rms = min(1.0, truth.rms_limit + float(np.sqrt(np.square(shares).mean())))
    bias = min(1.0, truth.bias_limit + float(shares.mean()))
    return replace(truth, tolerance=tolerance, scale=scale, rms_limit=rms, bias_limit=bias)

"""The usual mistakes. One is named only if it accounts for the whole array."""

import dataclasses
from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.comparison import elementwise
from literal.comparison.error_spec import ErrorSpec
from literal.comparison.mismatches import Mismatches, errors, take

_SAMPLE = 256  # mismatches that a guess must explain before it is tried on the whole array
_MAX_PERMUTED_RANK = 5
_NARROW_TYPES = {"bfloat16": 2.0**-8, "TF32 or float16": 2.0**-11}  # their unit roundoffs


def likely_cause(found: Mismatches) -> str | None:
    step = max(found.count // _SAMPLE, 1)
    guesses = _Guesses(found, found.flat_indices[::step])
    with np.errstate(all="ignore"):
        return next(guesses.verified(), None)


def transposition(
    expected: NDArray[Any], actual: NDArray[Any], spec: ErrorSpec | None
) -> str | None:
    """Explains a differing shape, if `actual` is `expected` with its axes in another order."""
    for order in _axis_orders(expected.ndim):
        moved = expected.transpose(order)
        if moved.shape == actual.shape and elementwise.agree(moved, actual, _scalar_spec(spec)):
            return _transposed(order)
    return None


def errs_outward(expected: NDArray[Any], actual: NDArray[Any]) -> bool:
    """Whether nearly every element is too large, which neither rounding nor truncation makes it."""
    larger = np.abs(dtypes.widen(actual)) > np.abs(dtypes.widen(expected))
    return bool(larger.size >= 32 and larger.mean() > 0.95)


class _Guesses:
    def __init__(self, found: Mismatches, sample: NDArray[np.intp]) -> None:
        self.found, self.sample = found, sample
        self.expected, self.actual = found.expected, found.actual
        self.spec = _scalar_spec(found.spec)
        self.sampled_actual = take(found.actual, sample)

    def verified(self) -> Iterator[str]:
        found = self.found
        if found.spec is None and elementwise.agree(
            found.wrong_expected, found.wrong_actual, self.spec
        ):
            yield "only the signs of zeros or the bits of NaNs differ"
        if not self.sampled_actual.any() and not self.actual.any():
            yield "actual is all zeros"
        # If the loose bound of a guess fits `expected` as it is, it fits any idle move too.
        if found.count > 1 and not self._is_actual(self.expected):
            yield from self._reorderings()
            yield from self._shifts()
        if found.nan_count == 0 and not dtypes.is_complex(self.actual.dtype):
            yield from self._affine_changes()
            yield from self._narrow_types()

    def _reorderings(self) -> Iterator[str]:
        for order in _axis_orders(self.expected.ndim):
            moved = self.expected.transpose(order)
            if self._is_actual(moved):
                note = "" if moved.shape == self.actual.shape else ", read in the old shape"
                yield f"actual is {_transposed(order)}{note}"
        for axis in range(self.expected.ndim):
            if self._is_actual(np.flip(self.expected, axis)):
                yield f"actual is reversed along axis {axis}"

    def _shifts(self) -> Iterator[str]:
        head, tail = slice(None, -1), slice(1, None)
        for axis in range(self.expected.ndim):
            expected, actual = (np.moveaxis(each, axis, 0) for each in (self.expected, self.actual))
            for source, target, way in (head, tail, "higher"), (tail, head, "lower"):
                if (
                    actual[target].size > 1
                    and elementwise.agree(expected[source], actual[target], self.spec)
                    and not elementwise.agree(expected[target], actual[target], self.spec)
                ):
                    yield f"actual is shifted by one along axis {axis}, towards {way} indices"

    def _affine_changes(self) -> Iterator[str]:
        want = dtypes.widen(take(self.expected, self.sample)).real.astype(np.float64)
        got = dtypes.widen(self.sampled_actual).astype(np.float64)
        if np.unique(want).size < 2:  # any one pair has a ratio and a difference
            return
        unit = dtypes.unit_roundoff(self.actual.dtype) if dtypes.is_float(self.actual.dtype) else 0
        factor = float(np.median(got[want != 0] / want[want != 0]))
        offset = float(np.median(got - want))
        noise = 4 * unit * float(np.max(np.abs(got) + np.abs(want)))
        guesses = [
            (
                factor,
                0.0,
                abs(factor - 1) > 32 * unit,
                f"times {factor:.{5 if abs(factor - 1) > 1e-4 else 15}g}",
            ),
            (
                1.0,
                offset,
                abs(offset) > 8 * noise,
                f"{'-' if offset < 0 else '+'} {abs(offset):.5g}",
            ),
        ]
        for scale, shift, stands_out, words in guesses:
            # Applying the factor or the offset rounds once more.
            spec = dataclasses.replace(
                self.spec,
                abs=max(self.spec.abs, noise if shift and np.isfinite(noise) else 0),
                rel=max(self.spec.rel, 4 * unit),
            )
            if stands_out and all(
                elementwise.agree(dtypes.widen(expected) * scale + shift, actual, spec)
                for expected, actual in elementwise.blocks(self.expected, self.actual)
            ):
                yield f"actual is expected {words}"

    def _narrow_types(self) -> Iterator[str]:
        """Rounding spreads errors of one size over most elements, and leaves no outlier."""
        if not dtypes.is_float(self.actual.dtype) or self.actual.size < 4:
            return
        spread = np.linspace(
            0, self.actual.size - 1, min(self.actual.size, 16 * _SAMPLE), dtype=int
        )
        want = take(self.expected, spread)
        error = errors(want, take(self.actual, spread)).abs
        size = np.abs(dtypes.widen(want))
        typical_size, typical_error = _rms(size), _rms(error)
        if not size.any() or np.median(error[size > 0]) < typical_error / 16:
            return
        if errs_outward(want, take(self.actual, spread)):
            return
        for name, unit in _NARROW_TYPES.items():
            fits = unit / 4 < typical_error / typical_size <= 2 * unit
            if fits and unit > 2 * dtypes.unit_roundoff(self.actual.dtype):
                spec = ErrorSpec(8 * unit * typical_size, 8 * unit)
                if elementwise.agree(self.found.wrong_expected, self.found.wrong_actual, spec):
                    yield f"actual is only as precise as {name}"

    def _is_actual(self, guess: NDArray[Any]) -> bool:
        """Tries the sample first, since reshaping may copy the whole array."""
        if not elementwise.agree(take(guess, self.sample), self.sampled_actual, self.spec):
            return False
        return elementwise.agree(guess.reshape(self.actual.shape), self.actual, self.spec)


def _scalar_spec(spec: ErrorSpec | None) -> ErrorSpec:
    """A guess moves elements about, so one bound has to serve for all."""
    if spec is None:
        return ErrorSpec()
    if not np.ndim(spec.abs):
        return spec
    return dataclasses.replace(spec, abs=float(np.median(spec.abs)) if spec.abs.size else 0)


def _axis_orders(rank: int) -> list[tuple[int, ...]]:
    return list(permutations(range(rank)))[1:] if rank <= _MAX_PERMUTED_RANK else []


def _transposed(order: tuple[int, ...]) -> str:
    return "transposed" + (f" to axis order {order}" if len(order) > 2 else "")


def _rms(values: NDArray[Any]) -> np.float64:
    return np.float64(np.sqrt(np.mean(np.square(values, dtype=np.float64))))

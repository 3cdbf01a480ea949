"""What a right result may differ by, where no rule fixes every bit of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import Bounded, Comparison, ErrorSpec, compare, dtypes
from literal.comparison.pairing import Problem
from refutil.tflite.checker.approximations import drift, is_approximation, reach, real_steps
from refutil.tflite.checker.call import Call
from refutil.tflite.checker.float_bounds import rounding_error
from refutil.tflite.checker.stretches import Choice, Stretch

_DRAWS = 6  # of noise, each tried with both signs
_MARGIN = 2
_WIDEST = 0.005  # of the peak: a stretch that magnifies its rounding errors further proves nothing


@dataclass(frozen=True, eq=False)
class Slack:
    """A right result is within `tolerance` of `centre`, before it is clamped to `limits`.

    Unless `proves`, a result that is so near may still be wrong. `drift` finds the errors that
    are each small enough, but too large together.
    """

    centre: NDArray[Any]
    tolerance: NDArray[Any]
    limits: tuple[float, float]
    proves: bool
    drift: Callable[[NDArray[Any]], Problem | None] = lambda actual: None

    @cached_property
    def value(self) -> NDArray[Any]:
        return np.asarray(np.clip(self.centre, *self.limits))

    @cached_property
    def clamped_tolerance(self) -> NDArray[Any]:
        """What the activation clamps for certain has none."""
        with np.errstate(invalid="ignore"):
            moved = [np.clip(self.centre + sign * self.tolerance, *self.limits) for sign in (1, -1)]
            return _finite(np.maximum(moved[0] - self.value, self.value - moved[1]))

    def admits(self, actual: NDArray[Any]) -> bool:
        """Whether no element is too far off. It is quicker than `judge`, which says where."""
        with np.errstate(invalid="ignore"):
            return not (np.abs(actual - self.value) > self.clamped_tolerance).any()

    def judge(self, actual: NDArray[Any]) -> Comparison:
        if self.proves and dtypes.is_float(actual.dtype):
            scale = _peak(self.centre)
            return compare(
                Bounded(self.value, self.clamped_tolerance, actual.dtype, scale=scale), actual
            )
        comparison = compare(self.value, actual.astype(np.float64), ErrorSpec(self.tolerance))
        if comparison and (problem := self.drift(actual)):
            return Comparison(actual.size, (problem,))
        return comparison


def find_slack(
    stretch: Stretch, choice: Choice, calls: list[Call], *, approximate: bool
) -> Slack | None:
    """None if the rules fix every bit. With `approximate`, approximations need follow no rule.

    `calls` are the stretch's under `choice`.
    """
    loose = [approximate and is_approximation(call) for call in calls]
    errors = [
        reach(call) if is_loose else rounding_error(call)
        for call, is_loose in zip(calls, loose, strict=True)
    ]
    last = calls[-1]
    is_float = dtypes.is_float(last.output.dtype)
    if not any(loose) and (approximate or not (is_float or any(each.any() for each in errors))):
        return None
    centre = _centre(last, loose[-1])
    spread = np.zeros(centre.shape)
    if any(error.any() for error in errors[:-1]):
        for seed, sign in np.ndindex(_DRAWS, 2):
            disturb = partial(_disturbed, errors, np.random.default_rng(seed), 1 - 2 * sign)
            moved = _centre(stretch.run(choice, disturb)[-1], loose[-1])
            with np.errstate(invalid="ignore"):
                spread = np.maximum(spread, _finite(np.abs(moved - centre)))
    stepped = len(calls) > 1 and (any(loose) or _rounds_an_error(calls, errors))
    tolerance = errors[-1] + _MARGIN * (spread.max(initial=0) if stepped else spread)
    proves = not stepped and spread.max(initial=0) <= _WIDEST * _peak(centre)
    limits = last.plan.limits or (-np.inf, np.inf)
    slack = Slack(centre, np.asarray(tolerance), limits, proves)
    return replace(slack, drift=partial(drift, last)) if proves and loose[-1] else slack


def _centre(call: Call, loose: bool) -> NDArray[Any]:
    if loose:
        return real_steps(call)
    values = call.unsaturated if dtypes.is_float(call.output.dtype) else call.result
    return dtypes.round_to(values, np.float64)


def _disturbed(
    errors: list[NDArray[Any]], generator: np.random.Generator, sign: int, place: int, call: Call
) -> NDArray[Any]:
    """A worst-case bound would grow tenfold with each layer, and soon admit anything."""
    error = errors[place]
    if not error.any():
        return call.result
    noise = sign * generator.standard_normal(call.output.shape)
    if not is_approximation(call):
        return call.plan.saturate(np.asarray(call.unsaturated + noise * error))
    real = real_steps(call)
    return call.plan.saturate(np.where(noise > 0, np.floor(real + error), np.ceil(real - error)))


def _rounds_an_error(calls: list[Call], errors: list[NDArray[Any]]) -> bool:
    """Whether an inexact value reaches an op that can turn the least error into a whole step."""
    inexact: set[int] = set()
    for call, error in zip(calls, errors, strict=True):
        reached = not inexact.isdisjoint(call.op.inputs)
        if reached and (call.op.name == "FLOOR" or not dtypes.is_float(call.output.dtype)):
            return True
        if reached or error.any():
            inexact.update(call.op.outputs)
    return False


def _peak(values: NDArray[Any]) -> float:
    return float(_finite(np.abs(values)).max(initial=np.finfo(np.float32).eps))


def _finite(values: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.isfinite(values), values, 0)

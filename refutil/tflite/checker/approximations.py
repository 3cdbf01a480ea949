"""Quantized ops that only approximate a real function, and how near the runtimes' kernels come."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.comparison.pairing import Problem
from refutil.errors import NotApplicableError
from refutil.quant import Quantization
from refutil.tflite.invocation import Invocation
from refutil.tflite.kernel import Trait

_APPROXIMATES = Trait.APPROXIMATES_ELEMENTS | Trait.APPROXIMATES_ROWS | Trait.APPROXIMATES_ROOT
_PROBE_SIZE = 2**14
_RANGES, _SMALLEST_RANGE = 16, 64
_ROUNDING_BIAS = 1 + 2**-20  # steps between a last rounding up and one down
_DEVIATIONS = 3
_BLOCK = 128  # steps of the input between two entries of an int16 table
_SMALL_ERROR = 16  # steps of the output


def is_approximation(call: Invocation) -> bool:
    return bool(call.kernel.traits & _APPROXIMATES) and dtypes.is_integer(call.output.dtype)


def real_steps(call: Invocation) -> NDArray[Any]:
    """The real function in steps of the output: saturated, but not rounded."""
    output = _output_quantization(call)
    if Trait.IGNORES_SCALE in call.kernel.traits and (source := call.named["input"].quantization):
        # A tiny scale would meet the float op's guard against dividing by zero.
        call = call.changed("input", quantization=Quantization(1, source.zero_point))
    real = call.changed("output", quantization=output).in_floats()
    steps = real.unsaturated / output.scale + output.zero_point
    low, high = dtypes.integer_range(call.output.dtype)
    return np.asarray(np.fmin(np.fmax(steps, low), high))  # NaN gives the least, as LOG does


def reach(call: Invocation) -> NDArray[Any]:
    """For each output, the farthest that any runtime's kernel strays from the real function.

    It is measured in steps, for this op's types, scales and row length: on the given input, and on
    every value or on rows like the given ones. An error in a row's sum is in proportion to each
    result, so there an output is held to the errors of those up to about twice its size.
    """
    sizes, errors = _sizes_and_errors(call)
    if Trait.APPROXIMATES_ROOT in call.kernel.traits:
        return errors  # SQRT truncates, and a shared limit of one step would pass any rounding
    probe = _probe(call)
    probed = call.with_values("input", probe).changed("output", shape=probe.shape)
    probed_sizes, probed_errors = _sizes_and_errors(probed)
    if Trait.APPROXIMATES_ROWS not in call.kernel.traits:
        return np.asarray(np.maximum(errors, _worst_nearby(probed_errors, call.values("input"))))
    every_size = np.concatenate([sizes, probed_sizes], axis=None)
    order = np.argsort(every_size)
    worst = np.maximum.accumulate(np.concatenate([errors, probed_errors], axis=None)[order])
    return np.asarray(worst[np.searchsorted(every_size[order], 2 * sizes + 2, "right") - 1])


def _worst_nearby(errors: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    """`errors` are those at every value. A large one counts only for the values of its block.

    A table's straight lines cut corners, as where EXP saturates, by thousands of steps.
    """
    blocks = errors.reshape(-1, _BLOCK).max(axis=1)
    worst = np.maximum(blocks, blocks[blocks <= _SMALL_ERROR].max(initial=0))
    places = dtypes.widen(values) - dtypes.integer_range(values.dtype)[0]
    return np.asarray(worst[places // _BLOCK])


def drift(call: Invocation, actual: NDArray[Any]) -> Problem | None:
    """Says if `actual` is biased, or noisy, beyond every runtime's kernel on the same input.

    A kernel's worst error is far above its usual one, so `reach` alone would pass a result that is
    nearly that far off everywhere. The whole result is tried, its unsaturated part, and each range.
    """
    real = real_steps(call).ravel()
    errors = np.array([each.ravel() - real for each in (actual, np.rint(real), *_results(call))])
    ranges = np.array_split(np.argsort(real), np.clip(real.size // _SMALLEST_RANGE, 1, _RANGES))
    doubt = None
    low, high = dtypes.integer_range(actual.dtype)
    unsaturated = np.flatnonzero((real > low + 1) & (real < high - 1))
    for rows in filter(len, [np.arange(real.size), unsaturated, *ranges]):
        measures = {
            "on average": np.abs(errors[:, rows].mean(axis=1)),
            "in RMS": np.sqrt(np.square(errors[:, rows]).mean(axis=1)),
        }
        chance = _DEVIATIONS * measures["in RMS"][1:].max() / np.sqrt(rows.size)
        for how, (own, *others) in measures.items():
            if own <= max(others) + _ROUNDING_BIAS:
                continue
            where = f" from {real[rows].min():.0f} to {real[rows].max():.0f}" * (
                rows.size < real.size
            )
            reason = (
                f"{own:.3f} steps from the real function {how}{where}, "
                f"where the runtimes' kernels come within {max(others):.3f}"
            )
            if own > max(others) + _ROUNDING_BIAS + chance:
                return Problem("", reason)
            advice = "so few values cannot tell a bias from chance: dump a larger tensor"
            doubt = Problem("", f"{reason}; {advice}", "inconclusive")
    return doubt


def _sizes_and_errors(call: Invocation) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each real result's distance from zero, and the worst runtime's from it."""
    real, (low, high) = real_steps(call), dtypes.integer_range(call.output.dtype)
    rounding = 0.5 + (high - low + 1) * 2.0**-20  # of a float32 result
    errors = np.full(real.shape, rounding)
    for result in _results(call):
        errors = np.maximum(errors, np.abs(result - real))
    return np.abs(real - _output_quantization(call).zero_point), errors


def _results(call: Invocation) -> list[NDArray[Any]]:
    """That of each runtime's kernel."""
    results = []
    for rule in set(call.plan.rules.by_profile.values()) if call.plan.rules else [None]:
        with suppress(NotApplicableError):
            results.append(call.with_rule(rule).result)
    return results


def _output_quantization(call: Invocation) -> Quantization:
    output = call.output.quantization or call.plan.quantization
    assert output is not None
    return output


def _probe(call: Invocation) -> NDArray[Any]:
    values = call.values("input")
    low, high = dtypes.integer_range(values.dtype)
    if Trait.APPROXIMATES_ELEMENTS in call.kernel.traits:
        return np.arange(low, high + 1).astype(values.dtype)
    rows = values.reshape(-1, values.shape[-1])
    if not rows.size:
        return rows
    generator = np.random.default_rng(0)
    drawn = generator.choice(rows, max(_PROBE_SIZE // rows.shape[1], 1))
    jitter = generator.integers(-4, 5, drawn.shape)
    return np.asarray(np.clip(drawn + jitter, low, high), values.dtype)

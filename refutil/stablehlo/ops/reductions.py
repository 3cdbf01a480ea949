"""Reductions over axes and over windows."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil import ops
from refutil.numerics.program import Region, Value
from refutil.stablehlo.module import Variable
from refutil.stablehlo.ops import idioms, storage
from refutil.stablehlo.ops.products import padding_of
from refutil.stablehlo.step import Rule, Step

_OVER_AXES = {
    "add": "reduce_sum",
    "mul": "reduce_prod",
    **{name: f"reduce_{name}" for name in ("and", "max", "min", "or", "xor")},
}
_OVER_WINDOWS = {"add": "reduce_window_sum", "max": "reduce_window_max", "min": "reduce_window_min"}
_CUMULATIVE = {
    "add": "cumsum",
    "logaddexp": "cumlogsumexp",
    "max": "cummax",
    "min": "cummin",
    "mul": "cumprod",
}


def promoted(step: Step, value: Value, source: Variable, target: Variable) -> Value:
    """An op's function may work in a wider type than its operands have."""
    if source.type.element == target.type.element:
        return value
    wide = step.converted(storage.dequantized(step, source, value), storage.expressed_type(target))
    return storage.quantized(step, target, wide)


def _arrays_and_inits(step: Step, operands: Sequence[Value]) -> tuple[list[Value], list[Value]]:
    triples = zip(operands, step.op.operands, step.op.regions[0].parameters, strict=True)
    values = [promoted(step, *each) for each in triples]
    return values[: len(values) // 2], values[len(values) // 2 :]


def _combiners(function: Region, known: dict[str, str]) -> list[str] | None:
    names = idioms.combiners(function)
    if names is None or not set(names) <= known.keys():
        return None
    pairs = zip(names, function.results, strict=True)
    ranks_complex = any(x in ("max", "min") and dtypes.is_complex(y.dtype) for x, y in pairs)
    return None if ranks_complex else names


def is_identity(step: Step, name: str, init: Value) -> bool:
    known = step.known(init)
    return known is not None and bool(known == _identity(name, init.dtype))


def _identity(name: str, dtype: DType) -> Any:
    low, high = (-np.inf, np.inf) if dtypes.is_inexact(dtype) else dtypes.integer_range(dtype)
    ones = -1 if low else high
    return {"and": ones, "logaddexp": low, "max": low, "min": high, "mul": 1}.get(name, 0)


def with_init(step: Step, name: str, result: Value, init: Value) -> Value:
    return result if is_identity(step, name, init) else step.each(name, init, result)


def _marked(
    step: Step, function: Region, results: Sequence[Value], inits: Sequence[Value]
) -> list[Value]:
    """A backend may take in the initial values any number of times."""

    def repeating_matters() -> Value:
        twice = step.mapped(function, *inits, *inits)
        changes = [
            step.test("and", step.test("ne", *pair), step.test("eq", pair[1], pair[1]))
            for pair in zip(twice, inits, strict=True)
        ]
        return reduce(lambda a, b: step.test("or", a, b), changes)

    why = "starts from a value that is no identity of its function"
    return [step.unspecified(each, why, repeating_matters) for each in results]


def _reduce(step: Step, *operands: Value) -> list[Value]:
    (arrays, inits), function = _arrays_and_inits(step, operands), step.function()
    axes = tuple(sorted(step["dimensions"]))
    if names := _combiners(function, _OVER_AXES):
        results = [
            with_init(step, name, step.node(_OVER_AXES[name], [x], step.shape, axes=axes), init)
            for name, x, init in zip(names, arrays, inits, strict=True)
        ]
    elif extreme := _extreme_with_index(step, function, arrays, inits):
        results = [
            step.node(f"reduce_{extreme}", arrays[:1], step.shape, axes=axes),
            *step.several(f"arg{extreme}", arrays[:1], step.results[1:], axes=axes),
        ]
    else:
        results = step.several("reduce", arrays + inits, step.results, [function], dimensions=axes)
    return _marked(step, function, results, inits)


def _extreme_with_index(
    step: Step, function: Region, arrays: Sequence[Value], inits: Sequence[Value]
) -> str | None:
    if not (name := idioms.index_of_extreme(function)) or 0 in arrays[0].shape:
        return None
    iota, index_type = step.scope.makers.get(arrays[1]), arrays[1].dtype
    is_usual = (
        iota is not None
        and iota.primitive == "iota"
        and step["dimensions"] == (iota.attributes["dimension"],)
        and dtypes.is_integer(index_type)
        and max(arrays[1].shape) <= dtypes.integer_range(index_type)[1]
        and not dtypes.is_complex(arrays[0].dtype)
        and is_identity(step, name, inits[0])
        and is_identity(step, "add", inits[1])
    )
    return name if is_usual else None


def window_of(step: Step, rank: int) -> dict[str, Any]:
    names = {
        "window_dimensions": "window_dimensions",
        "window_strides": "window_strides",
        "base_dilation": "base_dilations",
        "window_dilation": "window_dilations",
    }
    steps = {ours: step.get(theirs) or (1,) * rank for ours, theirs in names.items()}
    return steps | {"padding": padding_of(step, rank)}


def _reduce_window(step: Step, *operands: Value) -> list[Value]:
    (arrays, inits), function = _arrays_and_inits(step, operands), step.function()
    window = window_of(step, len(step.shape))
    along, names = _cumulative_axis(arrays[0].shape, window), _combiners(function, _CUMULATIVE)
    if along and names and all(map(is_identity, [step] * len(names), names, inits)):
        results = [
            step.node(_CUMULATIVE[name], [x], step.shape, **along)
            for name, x in zip(names, arrays, strict=True)
        ]
    elif names := _combiners(function, _OVER_WINDOWS):
        results = [_over_windows(step, window, *x) for x in zip(names, arrays, inits, strict=True)]
    else:
        results = step.several("reduce_window", arrays + inits, step.results, [function], **window)
    return _marked(step, function, results, inits)


def _over_windows(step: Step, window: dict[str, Any], name: str, x: Value, init: Value) -> Value:
    if name == "add" and not is_identity(step, name, init):  # the padding holds it too
        spaces = (each - 1 for each in window["base_dilation"])
        config = tuple((*edges, n) for edges, n in zip(window["padding"], spaces, strict=True))
        shape = ops.pad(np.broadcast_to(False, x.shape), False, config).shape
        x = step.node("pad", [x, init], shape, padding_config=config)
        window = window | {"padding": ((0, 0),) * len(shape), "base_dilation": (1,) * len(shape)}
    return with_init(step, name, step.node(_OVER_WINDOWS[name], [x], step.shape, **window), init)


def _cumulative_axis(shape: Sequence[int], window: dict[str, Any]) -> dict[str, Any] | None:
    """Each window of a cumulative op reaches from one end of an axis."""
    steps = *window["window_strides"], *window["base_dilation"], *window["window_dilation"]
    sizes = zip(window["window_dimensions"], window["padding"], strict=True)
    match [(axis, *each) for axis, each in enumerate(sizes) if each != (1, (0, 0))]:
        case [(axis, size, edges)] if size == shape[axis] and set(steps) == {1}:
            if edges in ((size - 1, 0), (0, size - 1)):
                return {"axis": axis, "reverse": not edges[0]}
    return None


RULES: dict[str, Rule] = {"stablehlo.reduce": _reduce, "stablehlo.reduce_window": _reduce_window}

"""Draws error against input."""

from typing import Any

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from literal.report.figures import new_figure
from refutil.sweep.error_map import ErrorMap
from refutil.sweep.inputs import Array, Inputs
from refutil.sweep.scoring import Kind, UlpSpec

_COLOURS = {
    Kind.FLUSHED_RESULT: "tab:orange",
    Kind.FLUSHED_INPUT: "tab:brown",
    Kind.ZERO_SIGN: "tab:cyan",
    Kind.INFINITY: "tab:pink",
    Kind.NAN: "black",
    Kind.TIE: "tab:purple",
}


def draw_errors(error_map: ErrorMap, inputs: Inputs, spec: UlpSpec, title: str) -> Any:
    """The axes count a type's values in order, so every binade gets the same room."""
    figure = new_figure(10, 5.5)
    axes = figure.subplots()
    axes.set_title(title, fontsize="medium", parse_math=False, wrap=True)
    (_draw_unary if inputs.arity == 1 else _draw_binary)(axes, error_map, inputs, spec)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=4)
    return figure


def _draw_unary(axes: Any, error_map: ErrorMap, inputs: Inputs, spec: UlpSpec) -> None:
    (places,), errors = _points(error_map, inputs, Kind.MEASURED)
    axes.plot(places, errors, ".", markersize=2, rasterized=True)
    above = errors > spec.max_ulp
    axes.plot(places[above], errors[above], ".", color="red", rasterized=True)
    axes.axhline(spec.max_ulp, color="grey", linestyle="--", label="bound")
    if errors.max(initial=0) > 20 * max(spec.max_ulp, 1):
        axes.set_yscale("symlog", linthresh=max(spec.max_ulp, 1))
    for kind, colour in _COLOURS.items():
        (places,), _ = _points(error_map, inputs, kind)
        if places.size:
            heights = np.full(places.shape, 1 - 0.025 * kind)
            style = {"color": colour, "transform": axes.get_xaxis_transform(), "rasterized": True}
            axes.plot(places, heights, "|", label=kind.label, **style)
    axes.set_ylim(bottom=0)
    axes.set_ylabel("worst error (ULP)")
    _label_axis(axes.xaxis, inputs.dtype, "input")


def _draw_binary(axes: Any, error_map: ErrorMap, inputs: Inputs, spec: UlpSpec) -> None:
    style = {"marker": "s", "linewidths": 0, "rasterized": True}
    places, errors = _points(error_map, inputs, Kind.MEASURED)
    dots = axes.scatter(*places, s=6, c=errors, vmin=0, vmax=spec.max_ulp or 1, **style)
    axes.figure.colorbar(dots, label="worst error (ULP)")
    if (above := errors > spec.max_ulp).any():
        wrong = (axis[above] for axis in places)
        axes.scatter(*wrong, s=12, color="red", label="above the bound", **style)
    for kind, colour in _COLOURS.items():
        places, _ = _points(error_map, inputs, kind)
        if places[0].size:
            axes.scatter(*places, s=12, color=colour, label=kind.label, **style)
    _label_axis(axes.xaxis, inputs.dtype, "first operand")
    _label_axis(axes.yaxis, inputs.dtype, "second operand")


def _points(error_map: ErrorMap, inputs: Inputs, kind: Kind) -> tuple[list[Array], Array]:
    patterns, errors = error_map.points(kind)
    return [_position(operand) for operand in inputs.operands(patterns)], errors


def _position(values: Array) -> Array:
    """Numbers values in order, with the NaNs at the ends."""
    return dtypes.widen(values) if dtypes.is_integer(values.dtype) else dtypes.ordinal(values)


def _label_axis(axis: Any, dtype: DType, name: str) -> None:
    axis.set_label_text(f"{name} ({dtype})")
    if dtypes.is_integer(dtype):
        return
    info = dtypes.finfo(dtype)
    reach = int(np.log10(float(info.max)) / 2) or 1
    sizes = [10.0**-reach, 1, 10.0**reach, float(info.max)]
    ticks = np.array([value for size in sizes for value in (-size, size)] + [0])
    ticks = ticks[ticks >= float(info.min)]
    axis.set_ticks(_position(dtypes.round_to(ticks, dtype)), [f"{tick:.3g}" for tick in ticks])

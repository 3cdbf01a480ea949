"""Quantized types. Each program takes and returns floats, as a quantized model does."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from literal import dtypes
from refutil.stablehlo.conformance.builder import Builder, Shape, Value, structure
from refutil.stablehlo.conformance.catalog import cases, core, define, extra
from refutil.stablehlo.conformance.type_sets import QUANTIZED
from refutil.stablehlo.element_types import MLIR_NAMES

_TYPES = (QUANTIZED,)


class _Grid(NamedTuple):
    """With several scales, there is one for each place along axis 1."""

    storage: str = "int8"
    scales: tuple[float, ...] = (0.125,)
    zero_point: int = -3
    limits: tuple[int, int] | None = None

    def __str__(self) -> str:
        name = MLIR_NAMES[dtypes.element_type(self.storage)].replace("ui", "u")
        name += "<{}:{}>".format(*self.limits) if self.limits else ""
        steps = ", ".join(f"{scale}:{self.zero_point}" for scale in self.scales)
        grid = f"f32:1, {{{steps}}}" if len(self.scales) > 1 else f"f32, {steps}"
        return f"!quant.uniform<{name}:{grid}>"


_USUAL, _OTHER = _Grid(), _Grid(scales=(0.3,), zero_point=5)


def _quantized(p: Builder, grid: _Grid, shape: Shape, steps: range, offset: float = 0.0) -> Value:
    """Values within `offset` steps of the grid's, which lie `steps` from its zero."""
    places = p.rng.integers(steps.start, steps.stop, shape) + p.rng.uniform(-offset, offset, shape)
    x = p.argument(places * np.array(grid.scales), p.dtype)
    return p.op("uniform_quantize", x, element=str(grid))


def _floats(p: Builder, x: Value) -> Value:
    return p.op("uniform_dequantize", x, element=p.dtype)


def _computed(p: Builder, op: str, grid: _Grid, *operands: Value, **settings: Any) -> Value:
    """StableHLO lets a backend compute in integers, which may end one step away."""
    p.floor = 1.01 * max(grid.scales)
    return _floats(p, p.op(op, *operands, element=str(grid), **settings))


_GRIDS = {
    "int8": _USUAL,
    "uint8": _Grid("uint8", (0.3,), 131),
    "int4": _Grid("int4", (0.5,), 1),
    "int16": _Grid("int16", (0.01,), 0),
    "narrow_range": _Grid(zero_point=0, limits=(-127, 127)),
    "per_axis": _Grid(scales=(0.125, 0.3, 2.0), zero_point=0),
}


def _round_trip(p: Builder, grid: _Grid, offset: float, length: int = 67) -> Value:
    """With an offset, some values are out of range too."""
    low, high = grid.limits or dtypes.integer_range(dtypes.element_type(grid.storage))
    margin = (high - low) // 4 if offset else 0
    steps = range(low - grid.zero_point - margin, high - grid.zero_point + margin + 1)
    return _floats(p, _quantized(p, grid, (*p.shape(length), 3), steps, offset))


for _op, _offset in ("uniform_quantize", 0.4), ("uniform_dequantize", 0.0):
    _forms = {name: core(grid=grid) for name, grid in _GRIDS.items()}
    _forms["large"] = core(grid=_USUAL, length=22807)
    define(_op, _TYPES, partial(_round_trip, offset=_offset), **_forms)


@cases("uniform_quantize", _TYPES, requantize=extra())
def _requantize(p: Builder) -> Value:
    x = _quantized(p, _USUAL, p.shape(263), range(-125, 131))
    return _computed(p, "uniform_quantize", _Grid(scales=(0.37,), zero_point=5), x)


_BOUNDED = "atan2 cbrt cosine logistic rsqrt sign sine tanh"  # whose results need finer steps


def _elementwise(p: Builder, op: str, count: int, steps: range) -> Value:
    shape = p.shape(263)
    given = [_quantized(p, grid, shape, steps) for grid in (_USUAL, _OTHER)[:count]]
    return _computed(
        p, op, _Grid(scales=(0.0171 if op in _BOUNDED.split() else 0.171,), zero_point=2), *given
    )


for _count, _steps, _ops in (
    (1, range(-24, 25), "abs cbrt ceil cosine exponential exponential_minus_one floor logistic"),
    (1, range(-24, 25), "negate round_nearest_afz round_nearest_even sign sine tanh"),
    (1, range(1, 100), "log log_plus_one rsqrt sqrt"),
    (2, range(-24, 25), "add maximum minimum multiply subtract"),
    (2, range(1, 12), "atan2 divide power"),
):
    for _op in _ops.split():
        define(_op, _TYPES, _elementwise, basic=core(op=_op, count=_count, steps=_steps))


def _move(p: Builder, op: str, result: Shape, count: int = 1, **settings: Any) -> Value:
    given = [_quantized(p, _USUAL, (3, 5), range(-125, 131)) for _ in range(count)]
    return _floats(p, p.op(op, *given, shape=result, **settings))


for _op, _form in {
    "broadcast_in_dim": core(result=(3, 2, 5), broadcast_dimensions=(0, 2)),
    "concatenate": core(result=(3, 10), count=2, dimension=1),
    "reshape": core(result=(5, 3)),
    "reverse": core(result=(3, 5), dimensions=(1,)),
    "slice": core(result=(2, 2), start_indices=(1, 1), limit_indices=(3, 5), strides=(1, 2)),
    "transpose": core(result=(5, 3), permutation=(1, 0)),
}.items():
    define(_op, _TYPES, partial(_move, op=_op), basic=_form)

_WEIGHTS = _Grid(scales=(0.25,), zero_point=0)
_PRODUCTS = _Grid(scales=(0.71,), zero_point=4)


@cases("dot_general", _TYPES, basic=core(sizes=(5, 7, 3)), large=core(sizes=(67, 131, 37)))
def _dot(p: Builder, sizes: Shape) -> Value:
    m, k, n = p.shape(*sizes)
    x, y = (
        _quantized(p, _USUAL, (m, k), range(-20, 21)),
        _quantized(p, _WEIGHTS, (k, n), range(-9, 10)),
    )
    numbers = structure(
        "stablehlo.dot", lhs_contracting_dimensions=[1], rhs_contracting_dimensions=[0]
    )
    return _computed(p, "dot_general", _PRODUCTS, x, y, shape=(m, n), dot_dimension_numbers=numbers)


@cases("convolution", _TYPES, basic=core())
def _convolution(p: Builder) -> Value:
    """Its padding stands for zero, which is not a stored zero."""
    length, inputs, outputs = p.shape(11, 3, 4)
    return _computed(
        p,
        "convolution",
        _PRODUCTS,
        _quantized(p, _USUAL, (1, length, inputs), range(-40, 41)),
        _quantized(p, _WEIGHTS, (3, inputs, outputs), range(-20, 21)),
        shape=(1, length, outputs),
        dimension_numbers="#stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>",
        padding=np.array([[1, 1]], np.int64),
        feature_group_count=1,
        batch_group_count=1,
    )

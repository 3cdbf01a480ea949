"""The regions that reductions, scatters and sorts take."""

from typing import Any

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil.stablehlo.conformance import values
from refutil.stablehlo.conformance.builder import Builder, Shape, Tensor, Value, enum

BOOL, INDEX = np.dtype(bool), np.dtype(np.int32)


def scalars(*types: DType) -> list[Tensor]:
    return [Tensor((), each) for each in types]


def usual(dtype: DType) -> str:
    """A sum, if the type has a zero to start it from."""
    return "add" if values.has(dtype, 0) else "maximum"


def combining(p: Builder, op: str, dtype: DType | None = None) -> str:
    """`op` may also be "replace", which takes its second operand."""
    types = scalars(p.dtype if dtype is None else dtype) * 2
    return p.region(types, lambda x, y: y if op == "replace" else p.op(op, x, y))


def identity(op: str, dtype: DType) -> Any:
    least, most = values.bounds(dtype)
    return {"maximum": least, "minimum": most, "multiply": 1, "and": (least and -1) or most}.get(
        op, 0
    )


def operand(p: Builder, op: str, shape: Shape, length: int) -> Value:
    """Values of which `op` can combine `length` in any order, with a result that tells of each."""
    rng, dtype, length = p.rng, p.dtype, max(length, 1)
    is_few = rng.random(shape) < min(0.7 / length, 0.5)
    if dtypes.is_bool(dtype) and op != "replace":
        return p.argument(is_few ^ bool(identity(op, dtype)))
    if op == "add":
        return p.terms(shape, length)
    if op == "multiply" and dtypes.is_inexact(dtype) and dtypes.bit_width(dtype) >= 16:
        return p.argument(values.ordinary(rng, dtype, shape, 0.5, 1.5))
    if op == "multiply":
        return p.argument(
            np.where(is_few, rng.choice(values.held(dtype, [-1, 1, 2]), shape), 1), dtype
        )
    if op in ("and", "or"):
        bits = dtypes.widen(values.any_integers(rng, dtype, shape)) * is_few
        return p.argument(~bits if op == "and" else bits, dtype)
    drawn = values.data(rng, dtype, shape)
    if p.has_special_data:  # few, or every result would be NaN
        drawn = np.where(
            rng.random(shape) < 4 / length, rng.choice(values.special(dtype), shape), drawn
        )
    return p.argument(drawn, dtype)


def compare(p: Builder, direction: str, x: Value, y: Value, is_total: bool = False) -> Value:
    """Complex numbers go by their real parts."""
    if dtypes.is_complex(x.type.element):
        x, y = (p.op("real", each, element=dtypes.part_type(each.type.element)) for each in (x, y))
    settings = {"comparison_direction": enum("comparison_direction", direction)}
    if is_total:
        settings["compare_type"] = enum("comparison_type", "TOTALORDER")
    return p.variadic("compare", [x, y], [Tensor(x.shape, BOOL)], (), **settings)[0]


def select(p: Builder, condition: Value, x: Value, y: Value) -> Value:
    return p.op("select", condition, x, y, element=x.type.element)


def arg_maximum(p: Builder) -> str:
    """For a value and its index. Of equal values it takes the lowest index, in any order."""

    def body(x: Value, i: Value, y: Value, j: Value) -> list[Value]:
        is_first_tie = p.op("and", compare(p, "EQ", x, y), compare(p, "LT", i, j))
        wins = p.op("or", compare(p, "GT", x, y), is_first_tie)
        return [select(p, wins, x, y), select(p, wins, i, j)]

    return p.region(scalars(p.dtype, INDEX) * 2, body)


def with_ties(p: Builder, shape: Shape, count: int = 5) -> Value:
    """An argument with only `count` different values."""
    return p.argument(p.rng.choice(values.data(p.rng, p.dtype, (count,)), shape))

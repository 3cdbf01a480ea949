"""Programs written as plain maths, such as `exp(x) / exp(x).sum(-1)`.

`trace` records what a function does with its values. Operands broadcast as in NumPy.
"""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial, partialmethod
from typing import Any

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil import ops
from refutil.numerics.budgets import Budget
from refutil.numerics.ensemble import Array
from refutil.numerics.primitives import ELEMENTWISE
from refutil.numerics.program import Node, Region, Value

_NODES: ContextVar[list[Node]] = ContextVar("nodes")


class Traced(Value):
    """A value with arithmetic."""

    def _binary(self, primitive: str, order: int, other: "Traced | float") -> "Traced":
        return pointwise(primitive, *(self, other)[::order])

    __add__, __radd__ = partialmethod(_binary, "add", 1), partialmethod(_binary, "add", -1)
    __sub__, __rsub__ = partialmethod(_binary, "sub", 1), partialmethod(_binary, "sub", -1)
    __mul__, __rmul__ = partialmethod(_binary, "mul", 1), partialmethod(_binary, "mul", -1)
    __truediv__ = partialmethod(_binary, "div", 1)
    __rtruediv__ = partialmethod(_binary, "div", -1)

    def __neg__(self) -> "Traced":
        return pointwise("neg", self)

    def astype(self, dtype: DType) -> "Traced":
        return apply("convert_element_type", self.shape, self, dtype=dtype)

    def reshape(self, *shape: int) -> "Traced":
        return self if shape == self.shape else apply("reshape", shape, self, dimensions=None)

    def _reduced(self, primitive: str, *axes: int, **attributes: Any) -> "Traced":
        """The reduced axes stay, with size 1."""
        axes = tuple(axis % len(self.shape) for axis in axes)
        rest = tuple(size for axis, size in enumerate(self.shape) if axis not in axes)
        kept = (1 if axis in axes else size for axis, size in enumerate(self.shape))
        return apply(primitive, rest, self, axes=axes, **attributes).reshape(*kept)

    def sum(self, *axes: int, is_of_mean: bool = False) -> "Traced":
        return self._reduced("reduce_sum", *axes, is_of_mean=is_of_mean)

    def max(self, *axes: int) -> "Traced":
        return self._reduced("reduce_max", *axes)


def trace(function: Callable[[], Traced | Sequence[Traced]], *parameters: Value) -> Region:
    """What `function` computes from `parameters` and from constants."""
    token = _NODES.set(nodes := list[Node]())
    try:
        results = function()
    finally:
        _NODES.reset(token)
    return Region(parameters, nodes, [results] if isinstance(results, Traced) else results)


def apply(
    primitive: str,
    shape: Sequence[int],
    /,
    *operands: Traced,
    dtype: DType | None = None,
    **attributes: Any,
) -> Traced:
    """Any primitive with one result, which by default has the type of the first operand."""
    result = Traced(tuple(shape), operands[0].dtype if dtype is None else dtype)
    _NODES.get().append(Node(primitive, operands, [result], attributes))
    return result


def several(
    primitive: str, likes: Sequence[Value], *operands: Traced, **attributes: Any
) -> list[Traced]:
    """A primitive with a result of the shape and type of each of `likes`."""
    results = [Traced(each.shape, each.dtype) for each in likes]
    _NODES.get().append(Node(primitive, operands, results, attributes))
    return results


def elementwise(primitive: str) -> Callable[..., Traced]:
    """An elementwise primitive, such as "ceil" or "rsqrt", as a function."""
    if primitive not in ELEMENTWISE:
        raise ValueError(f"{primitive!r} is none of {', '.join(sorted(ELEMENTWISE))}")
    return partial(pointwise, primitive)


def pointwise(primitive: str, *operands: Traced | float, **attributes: Any) -> Traced:
    """An elementwise primitive. A number takes the type of the first operand that has one."""
    dtype = next(each.dtype for each in operands if isinstance(each, Traced))
    values = [x if isinstance(x, Traced) else _number(x, dtype) for x in operands]
    shape = np.broadcast_shapes(*(each.shape for each in values))
    return apply(primitive, shape, *(at_rank(each, len(shape)) for each in values), **attributes)


def _number(number: float, dtype: DType) -> Traced:
    is_rounded = complex(dtypes.round_to(number, dtype)) != number
    return Traced((), dtype, np.array(number, np.float64), is_rounded)


def at_rank(value: Traced, rank: int) -> Traced:
    return value.reshape(*[1] * (rank - len(value.shape)), *value.shape) if value.shape else value


exp, sqrt, maximum = map(elementwise, ("exp", "sqrt", "max"))


def approximate(function: Callable[..., Array], budget: Budget, *operands: Traced) -> Traced:
    """An elementwise NumPy function that a backend approximates to within a budget of its own."""
    return pointwise("approximate", *operands, function=function, budget=budget)


def exactly(function: Callable[..., Array], shape: Sequence[int], *operands: Traced) -> Traced:
    """A NumPy function that only copies or selects values, and so adds no error."""
    return apply("exact", shape, *operands, function=function)


def dot_rows(rows: Traced, weights: Traced, *bias: Traced) -> Traced:
    """rows @ weights.T, for matrices. A bias may be the first term of each sum or the last."""
    shape, numbers = (rows.shape[0], weights.shape[0]), (((1,), (1,)), ((), ()))
    terms = (at_rank(each, 2) for each in bias)
    return apply("dot_general", shape, rows, weights, *terms, dimension_numbers=numbers)


def convolve(
    shape: Sequence[int], image: Traced, filter: Traced, *bias: Traced, layout: str, **options: Any
) -> Traced:
    """Of an image with its channels last. `options` go by XLA's names, and have defaults."""
    defaults = {"window_strides": None, "lhs_dilation": None, "rhs_dilation": None}
    groups = image.shape[-1] // filter.shape[layout.index("I")]
    options = defaults | {"feature_group_count": groups, "batch_group_count": 1} | options
    options["dimension_numbers"] = ops.conv_dimension_numbers(("NHWC", layout, "NHWC"), 4)
    terms = (at_rank(each, len(shape)) for each in bias)
    return apply("conv_general_dilated", shape, image, filter, *terms, **options)


def mean(x: Traced, *axes: int) -> Traced:
    return x.sum(*axes, is_of_mean=True) / math.prod(x.shape[axis] for axis in axes)


def softmax(x: Traced, beta: float = 1.0) -> Traced:
    """Along the last axis, like the two below."""
    x = x if beta == 1 else x * beta
    exponentials = exp(x - x.max(-1))
    return exponentials / exponentials.sum(-1)


def log_softmax(x: Traced) -> Traced:
    peak = x.max(-1)
    # A kernel may round peak + log(sum), and subtract that from x.
    budget = Budget(extra=lambda size, total, peak: np.abs(peak) / 2)
    return (
        x - peak - approximate(lambda total, _: np.log(total), budget, exp(x - peak).sum(-1), peak)
    )


def l2_normalize(x: Traced, least_norm: float) -> Traced:
    return x / maximum(sqrt((x * x).sum(-1)), least_norm)

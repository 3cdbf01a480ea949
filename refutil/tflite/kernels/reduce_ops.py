"""REDUCE_MAX, REDUCE_MIN, REDUCE_ANY and REDUCE_ALL, which select one of their input's values."""

from functools import partial

import numpy as np

from literal import dtypes
from refutil.quant import Rule
from refutil.tflite.kernel import Constant, Context, Plan, Rules, Tensor, kernel
from refutil.tflite.kernels._output import inherited
from refutil.tflite.kernels._reduction import FORMS, Reduction, finite_range
from refutil.tflite.samples import Draw, Samples, int32s

FROM_FINITE = Rule("search-from-finite", "the search starts from the end of the finite range")
FROM_VALUES = Rule("search-from-values", "only the values count, and with none it is an infinity")
_WHOLE, _EMPTY = "float32, every axis", "float32, no values"


def _extremum_samples(draw: Draw) -> Samples:
    source = draw.shared_quantization()
    for name, (shape, axes, keep_dims) in FORMS.items():
        yield draw.case(name, draw.operand(shape, source), int32s(axes), keep_dims=keep_dims)
    yield draw.case("every_axis", draw.operand((2, 3), source), int32s([0, 1]))
    if dtypes.is_float(draw.dtype):
        for name, infinity in {"below": -np.inf, "above": np.inf}.items():
            for form, axes in {"rows": [1], "every_axis": [0, 1]}.items():
                values = np.full((2, 3), infinity, draw.dtype)
                yield draw.case(f"infinities_{name}_{form}", values, int32s(axes))


def _logical_samples(draw: Draw, *, usual: bool) -> Samples:
    for name, (shape, axes, keep_dims) in FORMS.items():
        # About half of the results meet a value that decides them.
        decides = draw.rng.random(shape) < 1 - 0.5 ** (1 / np.take(shape, axes).prod())
        yield draw.case(name, decides != usual, int32s(axes), keep_dims=keep_dims)


_extremum = partial(
    kernel,
    types=["float32", "float16", "uint8", "int8", "int16", "int32", "int64"],
    options_table="ReducerOptions",
    rules={
        "float32": Rules(FROM_FINITE, litert=FROM_VALUES),
        _WHOLE: Rules(FROM_VALUES, tflm=FROM_FINITE),
        _EMPTY: Rules(FROM_FINITE, xnnpack=FROM_VALUES),
    },
    floats="exact",
    samples=_extremum_samples,
)
_logical = partial(kernel, types=["bool"], options_table="ReducerOptions")


@_extremum("REDUCE_MAX")
def reduce_max(context: Context, input: Tensor, axis: Constant, *, keep_dims: bool = False) -> Plan:
    """The greatest value over the axes listed, NaNs aside."""
    return _extreme(np.fmax, 0, context, input, Reduction.of(input, axis, keep_dims))


@_extremum("REDUCE_MIN")
def reduce_min(context: Context, input: Tensor, axis: Constant, *, keep_dims: bool = False) -> Plan:
    """The least value over the axes listed, NaNs aside."""
    return _extreme(np.fmin, 1, context, input, Reduction.of(input, axis, keep_dims))


@_logical("REDUCE_ANY", samples=partial(_logical_samples, usual=False))
def reduce_any(context: Context, input: Tensor, axis: Constant, *, keep_dims: bool = False) -> Plan:
    """Whether any value is true, over the axes listed."""
    reduction = Reduction.of(input, axis, keep_dims)
    return Plan(reduction.shape, input.dtype, reduction.by(np.logical_or))


@_logical("REDUCE_ALL", samples=partial(_logical_samples, usual=True))
def reduce_all(context: Context, input: Tensor, axis: Constant, *, keep_dims: bool = False) -> Plan:
    """Whether every value is true, over the axes listed."""
    reduction = Reduction.of(input, axis, keep_dims)
    return Plan(reduction.shape, input.dtype, reduction.by(np.logical_and))


def _extreme(
    function: np.ufunc, end: int, context: Context, input: Tensor, reduction: Reduction
) -> Plan:
    """`end` says which end of the type's range any value beats."""
    output = inherited(context, input=input)
    planned = partial(Plan, reduction.shape, input.dtype, quantization=output)
    if not reduction.axes:
        return planned(np.array)
    finite = finite_range(input.dtype)[end]
    if not dtypes.is_float(input.dtype):
        return planned(reduction.by(function, initial=finite))
    is_whole = len(reduction.axes) == input.ndim
    variant = _EMPTY if not reduction.count else _WHOLE if is_whole else "float32"
    choice, infinite = context.choose(variant), np.copysign(np.inf, finite)
    if choice.rule == FROM_VALUES:
        start = np.nan if reduction.count else infinite  # `function` passes over a NaN
        return planned(reduction.by(function, initial=start), choice=choice)
    low, high = sorted([finite, -infinite])
    return planned(reduction.by(function, initial=infinite), limits=(low, high), choice=choice)

"""REDUCE_MAX, REDUCE_MIN, REDUCE_ANY and REDUCE_ALL, which select one of their input's values."""

from functools import partial

import numpy as np

from refutil.tflite.kernel import Constant, Context, Plan, Tensor, kernel
from refutil.tflite.kernels._output import inherited
from refutil.tflite.kernels._reduction import FORMS, Reduction, finite_range
from refutil.tflite.samples import Draw, Samples, int32s


def _extremum_samples(draw: Draw) -> Samples:
    source = draw.shared_quantization()
    for name, (shape, axes, keep_dims) in FORMS.items():
        yield draw.case(name, draw.operand(shape, source), int32s(axes), keep_dims=keep_dims)
    yield draw.case("every_axis", draw.operand((2, 3), source), int32s([0, 1]))


def _logical_samples(draw: Draw, *, usual: bool) -> Samples:
    for name, (shape, axes, keep_dims) in FORMS.items():
        # About half of the results meet a value that decides them.
        decides = draw.rng.random(shape) < 1 - 0.5 ** (1 / np.take(shape, axes).prod())
        yield draw.case(name, decides != usual, int32s(axes), keep_dims=keep_dims)


_extremum = partial(
    kernel,
    types=["float32", "uint8", "int8", "int16", "int32", "int64"],
    options_table="ReducerOptions",
    floats="exact",
    samples=_extremum_samples,
)
_logical = partial(kernel, types=["bool"], options_table="ReducerOptions")


@_extremum("REDUCE_MAX")
def reduce_max(context: Context, input: Tensor, axis: Constant, *, keep_dims: bool = False) -> Plan:
    """The greatest value over the axes listed, NaNs aside; of no values, the least finite one."""
    return _extreme(np.fmax, 0, context, input, Reduction.of(input, axis, keep_dims))


@_extremum("REDUCE_MIN")
def reduce_min(context: Context, input: Tensor, axis: Constant, *, keep_dims: bool = False) -> Plan:
    """The least value over the axes listed, NaNs aside; of no values, the greatest finite one."""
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
    """The search starts from that `end` of the type's range."""
    start = {} if reduction.count else {"initial": finite_range(input.dtype)[end]}
    output = inherited(context, input=input)
    return Plan(reduction.shape, input.dtype, reduction.by(function, **start), quantization=output)

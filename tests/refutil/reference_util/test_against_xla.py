"""Every ReferenceUtil helper against jitted XLA, on seeded random shapes, options and types.

Floats are small multiples of 1/4, so that float32 holds every partial sum and any order of
summing gives one answer. XLA works on narrower types in 32 bits, and converts once at the end.
"""

import operator
import zlib
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from literal import ErrorSpec, assert_near, dtypes
from refutil import ReferenceUtil

FLOATS = ["float32", "float64", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
INTEGERS = ["int32", "int64", "uint8", "int4", "uint64", "int8"]
REALS = FLOATS + INTEGERS
EVERY = [*REALS, "complex64", "bool"]
CASES = {}


class Draw:
    """Random arguments. In an `empty` draw, the first shape has an axis of size 0."""

    def __init__(self, seed, dtype, empty):
        self.random = np.random.default_rng(seed)
        self.dtype, self.empty = dtypes.element_type(dtype), empty

    def number(self, low, high):
        return int(self.random.integers(low, high, endpoint=True))

    def numbers(self, count, low, high):
        return tuple(self.number(low, high) for _ in range(count))

    def shape(self, rank):
        sizes = self.random.permutation(np.arange(1, 7))[:rank].tolist()  # never square
        if self.empty:
            sizes[self.number(0, rank - 1)], self.empty = 0, False
        return tuple(sizes)

    def array(self, shape, small=False):
        """Integers span their type, so that sums wrap, unless they are `small`."""
        if dtypes.is_inexact(self.dtype):
            values = self.random.integers(-6, 7, (2, *shape)) / 4
            both = values[0] + 1j * values[1] if dtypes.is_complex(self.dtype) else values[0]
            return np.asarray(both).astype(self.dtype)
        low, high = (0, 1) if small else dtypes.integer_range(self.dtype)
        wide = dtypes.wide_type(self.dtype)
        return np.asarray(self.random.integers(low, high, shape, wide, True)).astype(self.dtype)

    def padding(self, rank):
        return ["SAME", "VALID", [self.numbers(2, 0, 3) for _ in range(rank)]][self.number(0, 2)]

    def layouts(self, spatial):
        names = ("NC" + spatial, "OI" + spatial, "NC" + spatial)
        return tuple("".join(self.random.permutation(list(name))) for name in names)

    def callback(self, ufunc, scalar):
        return [ufunc, scalar][self.number(0, 1)]


def case(types, **helpers):
    """Registers a function of (draw, helper, *parameters) that returns (ours, xla, operands)."""

    def register(function):
        for name, parameters in helpers.items():
            CASES[name] = function, parameters, types
        return function

    return register


def in_32_bits(function):
    def run(*operands):
        dtype = operands[0].dtype
        if dtype.itemsize >= 4:
            return function(*operands)
        work = jnp.float32 if dtypes.is_float(dtype) else jnp.int32
        return function(*(operand.astype(work) for operand in operands)).astype(dtype)

    return run


@case(EVERY, TransposeArray2D=())
def transpose(draw, helper):
    x = draw.array(draw.shape(2))
    return helper(x), lambda x: lax.transpose(x, (1, 0)), [x]


@case(EVERY, MatmulArray2D=())
def matmul(draw, helper):
    rows, inner, columns = draw.shape(3)
    operands = draw.array((rows, inner)), draw.array((inner, columns))
    return helper(*operands), in_32_bits(lax.dot), operands


@case(["float32"] * 4, Array2DF32ToF64=())
def to_float64(draw, helper):
    x = draw.random.normal(size=draw.shape(2)).astype(np.float32)
    return helper(x), lambda x: x.astype(jnp.float64), [x]


@case(EVERY, Broadcast1DTo4D=())
def broadcast(draw, helper):
    bounds, axis = draw.shape(4), draw.number(0, 3)
    x = draw.array([bounds[axis]])
    return helper(x, bounds, axis), lambda x: lax.broadcast_in_dim(x, bounds, [axis]), [x]


@case(FLOATS, BatchNorm4D=())
def batch_norm(draw, helper):
    shape = draw.shape(4)
    x, mean, scale, offset = (draw.array(shape) for _ in range(4))
    var = draw.random.choice([0.5, 3.5], shape).astype(draw.dtype)  # exact roots, with epsilon
    operands = x, mean, var, scale, offset
    xla = in_32_bits(lambda x, m, v, s, o: (x - m) / lax.sqrt(v + 0.5) * s + o)
    return helper(*operands, 0.5), xla, operands


def xla_convolution(x, kernel, strides, padding, lhs_dilation, rhs_dilation, layouts):
    numbers = lax.conv_dimension_numbers(x.shape, kernel.shape, layouts)
    if isinstance(padding, str):  # JAX wants pairs when the input is dilated
        sizes, spans = (
            [max((array.shape[axis] - 1) * d + 1, 0) for axis, d in zip(spec[2:], by, strict=True)]
            for array, spec, by in zip((x, kernel), numbers, (lhs_dilation, rhs_dilation))  # noqa: B905
        )
        padding = lax.padtype_to_pads(sizes, spans, strides, padding)
    options = strides, padding, lhs_dilation, rhs_dilation, numbers
    return in_32_bits(lambda x, kernel: lax.conv_general_dilated(x, kernel, *options))


@case(
    EVERY,
    ConvArray3D=("W", False, False),
    ConvArray4D=("HW", False, False),
    ConvArray4DGeneralDimensions=("HW", True, False),
    ConvArray3DGeneralDimensionsDilated=("W", True, True),
    ConvArray4DGeneralDimensionsDilated=("HW", True, True),
)
def convolution(draw, helper, spatial, general, dilated):
    rank = len(spatial)
    layouts = draw.layouts(spatial) if general else tuple(p + spatial for p in ("NC", "OI", "NC"))
    sizes = dict(zip("NC" + spatial, draw.shape(rank + 2), strict=True))
    taps = dict(zip("O" + spatial, draw.numbers(rank + 1, 1, 3), strict=True), I=sizes["C"])
    x, kernel = draw.array([*map(sizes.get, layouts[0])]), draw.array([*map(taps.get, layouts[1])])
    strides, padding = draw.numbers(rank, 1, 3), draw.padding(rank)
    dilations = [draw.numbers(rank, 1, 3 if dilated else 1) for _ in range(2)]
    spelled = [steps if rank > 1 else steps[0] for steps in (strides, *dilations)]
    extra = spelled[1:] * dilated + [layouts] * general
    ours = helper(x, kernel, spelled[0], padding, *extra)
    return ours, xla_convolution(x, kernel, strides, padding, *dilations, layouts), [x, kernel]


@case(EVERY, SeparableConvArray4D=())
def separable_convolution(draw, helper):
    x = draw.array(draw.shape(4))
    channels, (multiplier, outputs, *taps) = x.shape[1], draw.numbers(4, 1, 3)
    depthwise = draw.array((multiplier, channels, *taps))
    pointwise = draw.array((outputs, channels * multiplier, 1, 1))
    strides, padding = draw.numbers(2, 1, 2), draw.padding(2)

    def xla(x, depthwise, pointwise):  # in two steps, where we merge the weights
        kernel = depthwise.swapaxes(0, 1).reshape(channels * multiplier, 1, *taps)
        if not channels:
            kernel = jnp.zeros((0, 0, *taps), x.dtype)
        groups = max(channels, 1)
        middle = lax.conv_general_dilated(x, kernel, strides, padding, feature_group_count=groups)
        return lax.conv(middle, pointwise, (1, 1), "VALID")

    operands = x, depthwise, pointwise
    return helper(*operands, strides, padding), in_32_bits(xla), operands


def reducer(draw):
    """Our callback, XLA's function and an init. Integer sums from a callback may not wrap."""
    if dtypes.is_complex(draw.dtype) or (dtypes.is_float(draw.dtype) and draw.number(0, 1)):
        return draw.callback(np.add, operator.add), lax.add, 0
    return draw.callback(np.maximum, max), lax.max, draw.array(()).item()


def xla_reduction(reduction, init, f, *options):
    """XLA takes init for an identity, and may drop it: so it is folded in once more."""

    def run(x):
        start = np.array(init, x.dtype)
        return f(reduction(x, start, f, *options), start)

    return in_32_bits(run)


@case(
    EVERY,
    ReduceToColArray2D=(2, 1),
    ReduceToRowArray2D=(2, 1),
    ReduceR2ToR1=(2, 1),
    Reduce3DTo2D=(3, 1),
    Reduce4DTo1D=(4, 3),
)
def reduce(draw, helper, rank, count):
    x, (f, xla_f, init) = draw.array(draw.shape(rank)), reducer(draw)
    axes = draw.random.permutation(rank)[:count].tolist()
    if rank > 2:
        ours = helper(x, init, axes, f)
    elif helper is ReferenceUtil.ReduceR2ToR1:
        ours = helper(x, axes[0], init, f)
    else:
        ours, axes = helper(x, init, f), [int(helper is ReferenceUtil.ReduceToColArray2D)]
    return ours, xla_reduction(lax.reduce, init, xla_f, axes), [x]


@case(["int32"] * 40, WindowCount=())
def window_count(draw, helper):
    (size,), (window, stride) = draw.shape(1), draw.numbers(2, 1, 7)
    padding = ["SAME", "VALID"][draw.number(0, 1)]
    pool = partial(lax.reduce_window, init_value=0.0, computation=lax.add, padding=padding)
    pool = partial(pool, window_dimensions=[window], window_strides=[stride])
    count = jax.eval_shape(pool, np.zeros(size)).size
    return np.int64(helper(size, window, stride, padding)), None, np.int64(count)


@case(
    EVERY,
    ReduceWindow1DAdd=(1, False),
    ReduceWindow3DAdd=(3, False),
    ReduceWindow4DAdd=(4, False),
    ReduceWindow1DGeneric=(1, True),
    ReduceWindow4DGeneric=(4, True),
)
def reduce_window(draw, helper, rank, generic):
    x = draw.array(draw.shape(rank))
    options = draw.numbers(rank, 1, 3), draw.numbers(rank, 1, 3), draw.padding(rank)
    f, xla_f, init = reducer(draw) if generic else (None, lax.add, 0)
    ours = helper(x, init, *[f] * generic, *options)
    return ours, xla_reduction(lax.reduce_window, init, xla_f, *options), [x]


@case(REALS, SelectAndScatter4DGePlus=())
def select_and_scatter(draw, helper):
    x = draw.array(draw.shape(4))
    window, strides, same = draw.numbers(4, 1, 2), draw.numbers(4, 1, 2), draw.number(0, 1)
    pads = tuple(lax.padtype_to_pads(x.shape, window, strides, "SAME" if same else "VALID"))
    source = draw.array(lax.reduce_window_shape_tuple(x.shape, window, strides, pads))
    init = draw.array(())

    def xla(x, source, init):
        scattered = lax.select_and_scatter_add_p.bind(
            source,
            x,
            select_prim=lax.ge_p,
            window_dimensions=window,
            window_strides=strides,
            padding=pads,
        )
        return scattered + init

    ours = helper(x, source, init, window, strides, bool(same))
    return ours, in_32_bits(xla), [x, source, init]


@case(EVERY, MapArray2D=(2,), MapArray3D=(3,), MapArray4D=(4,))
def map_array(draw, helper, rank):
    shape = draw.shape(rank)
    x, y = draw.array(shape, small=True), draw.array(shape, small=True)
    if draw.number(0, 1):
        ours = helper(x, y, draw.callback(np.multiply, operator.mul))
        return ours, in_32_bits(lax.mul), [x, y]
    return helper(x, draw.callback(np.square, lambda v: v * v)), in_32_bits(lambda x: x * x), [x]


@case(REALS, MapWithIndexArray2D=(2,), MapWithIndexArray4D=(4,))
def map_with_index(draw, helper, rank):
    shape = draw.shape(rank)
    operands = [draw.array(shape) for _ in range(draw.number(1, rank // 2))]
    count = len(operands)

    def score(index):
        return sum(weight * i for weight, i in enumerate(index, start=1)) % 7

    def f(*args):
        value = score(args[count:])
        return args[0] if value < 2 else args[count - 1] if value < 4 else value

    def xla(*operands):
        scores = score(jnp.indices(shape))
        rest = jnp.where(scores < 4, operands[-1], scores.astype(operands[0].dtype))
        return jnp.where(scores < 2, operands[0], rest)

    return helper(*operands, f), in_32_bits(xla), operands


@case(REALS, ApplyElementwise2D=())
def apply_elementwise(draw, helper):
    shape = draw.shape(2)
    operands = [draw.array(shape) for _ in range(3)]
    ours = helper(lambda a, b, c: a if a > b else c, *operands)
    return ours, in_32_bits(lambda a, b, c: lax.select(a > b, a, c)), operands


@case(EVERY, Concat2D=(2,), Concat3D=(3,), Concat4D=(4,))
def concat(draw, helper, rank):
    shape, axis = draw.shape(rank), draw.number(0, rank - 1)
    x, y = draw.array(shape), draw.array((*shape[:axis], draw.number(0, 3), *shape[axis + 1 :]))
    return helper(x, y, axis), lambda x, y: lax.concatenate([x, y], axis), [x, y]


@case(EVERY, Slice2D=(2,), Slice3D=(3,), Slice4D=(4,))
def slice_array(draw, helper, rank):
    x = draw.array(draw.shape(rank))
    starts = [draw.number(0, size // 2) for size in x.shape]
    limits = [draw.number(min(size // 2 + 1, size), size) for size in x.shape]
    options = starts, limits, draw.numbers(rank, 1, 3)
    return helper(x, *options), lambda x: lax.slice(x, *options), [x]


@case(EVERY, ClampSlice1D=())
def clamp_slice(draw, helper):
    x = draw.array(draw.shape(1))
    start, size = draw.number(-3, 8), draw.number(0, len(x))
    xla = partial(lax.dynamic_slice, slice_sizes=[size], allow_negative_indices=False)
    return helper(x, start, size), lambda x, start: xla(x, [start]), [x, start]


@case(EVERY, PadArray2D=(2,), PadArray3D=(3,), PadArray4D=(4,))
def pad(draw, helper, rank):
    x, value = draw.array(draw.shape(rank)), draw.array(())
    config = [
        (*draw.numbers(2, 0 if rank == 3 else -(size // 2), 2), draw.number(0, 2))
        for size in x.shape
    ]
    return helper(x, config, value), partial(lax.pad, padding_config=config), [x, value]


def test_every_helper_has_a_case():
    helpers = {name for name in dir(ReferenceUtil) if not name.startswith("_")}
    assert helpers == set(CASES)
    assert len(helpers) == 39


def check_against_xla(name, seed):
    function, parameters, types = CASES[name]
    ours, programs, operands = {}, {}, {}
    for position, dtype in enumerate([*types, types[0], types[-1]]):
        draw = Draw([seed, position], dtype, empty=position >= len(types))
        key = f"{position}: {dtype}"
        ours[key], programs[key], operands[key] = function(
            draw, getattr(ReferenceUtil, name), *parameters
        )

    def run(operands):  # one compilation for all the draws
        return {key: f(*operands[key]) if f else operands[key] for key, f in programs.items()}

    options = {"xla_backend_optimization_level": 0}
    assert_near(ours, jax.jit(run, compiler_options=options)(operands), ErrorSpec(0))


@pytest.mark.parametrize("name", CASES)
def test_helper_agrees_with_xla(name):
    with jax.enable_x64(True):
        check_against_xla(name, seed=zlib.crc32(name.encode()))


@pytest.mark.parametrize(
    ("lhs", "rhs", "result"),
    [
        ("int8", "int8", "int32"),
        ("uint8", "int8", "int32"),
        ("int8", "int8", "int16"),  # the sums still wrap
        ("int32", "int32", "int64"),
        ("int8", "int8", "float32"),
        ("bfloat16", "bfloat16", "float32"),
        ("float8_e4m3fn", "float8_e5m2", "float32"),
    ],
)
def test_a_widening_matmul(lhs, rhs, result):
    a, b = Draw(0, lhs, False).array((5, 300)), Draw(1, rhs, False).array((300, 7))
    with jax.enable_x64():
        theirs = lax.dot(a, b, preferred_element_type=dtypes.element_type(result))
    assert_near(theirs, ReferenceUtil.MatmulArray2D(a, b, dtype=result), ErrorSpec(0))


@pytest.mark.parametrize(
    ("operand", "result"),
    [("int32", "int8"), ("int8", "uint32"), ("float16", "bfloat16"), ("float32", "int64")],
)
def test_a_matmul_does_not_narrow(operand, result):
    ones = np.ones((2, 2), operand)
    with pytest.raises(TypeError, match=f"lhs is {operand}, which does not widen to {result}"):
        ReferenceUtil.MatmulArray2D(ones, ones, dtype=result)

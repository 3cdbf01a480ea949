"""Changes of type."""

from functools import partial

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from refutil.stablehlo.conformance import values
from refutil.stablehlo.conformance.builder import Array, Builder, Shape, Value
from refutil.stablehlo.conformance.catalog import cases, core, define, extra, large, rare
from refutil.stablehlo.conformance.families._operands import VECTOR, Function, kept
from refutil.stablehlo.conformance.type_sets import ALL, COMMON, INEXACT, NUMBER, REAL, Types

_MANY = (256,)


def _real(array: Array) -> Array:
    return np.asarray(dtypes.widen(array).real)


def _shared(p: Builder, target: DType) -> Array:
    """Values of the source type, from the corners of both types."""
    drawn = [
        [values.special(each), values.ordinary(p.rng, each, _MANY), values.data(p.rng, each, _MANY)]
        + ([values.extreme(each)] if dtypes.is_float(each) else [])
        for each in (p.dtype, target)
    ]
    borrowed = [values.held(p.dtype, _real(each).tolist()) for each in drawn[1]]
    own = drawn[0]
    corners, others = [own[0], borrowed[0], *own[3:], *borrowed[3:]], own[1:3] + borrowed[1:3]
    return np.concatenate([*corners, p.rng.permutation(np.concatenate(others))])


def _is_exact(x: Array, target: DType) -> Array:
    """StableHLO defines no other conversion, but for truncation to an integer that fits."""
    if dtypes.is_bool(target):  # which parts of a complex number count is not clear
        return np.asarray((_real(x) != 0) | (dtypes.widen(x) == 0))
    parts = [_real(x), *([x.imag] if dtypes.is_complex(x.dtype) and target.kind == "c" else [])]
    if dtypes.is_inexact(x.dtype) and dtypes.is_integer(target):
        parts = [np.trunc(parts[0])]
    part = dtypes.part_type(target)

    def is_held(number: float) -> bool:
        # Python compares an int with a float exactly.
        return bool(values.has(part, number) and (number != number or float(number) == number))

    check = is_held if dtypes.is_inexact(target) else partial(values.has, part)
    return np.asarray(np.all([[check(n) for n in each.tolist()] for each in parts], axis=0))


def _convert(p: Builder, target: str, shape: Shape = VECTOR, is_folded: bool = False) -> Value:
    dtype = dtypes.element_type(target)
    function = Function(ALL, requires=lambda x: _is_exact(x, dtype))
    (x,) = p.elementwise(kept(p, function, [_shared(p, dtype)], p.shape(*shape)))
    return p.op("convert", (p.constant if is_folded else p.argument)(x), element=dtype)


def _round(p: Builder, target: str) -> Value:
    """Numbers between two of the target's values: the ties, those beside them, and any."""
    dtype = dtypes.element_type(target)
    part, source = dtypes.part_type(dtype), dtypes.part_type(p.dtype)
    if dtypes.is_float(source):
        least, most = -8, min(8, int(dtypes.finfo(source).maxexp) - 2)
    else:
        least, most = int(dtypes.finfo(part).nmant), dtypes.bit_width(source) - 1
    below = np.abs(dtypes.widen(values.scaled(p.rng, part, _MANY, least, most)))
    below = np.where(below < float(dtypes.finfo(part).max), below, below / 2)
    shares = p.rng.choice([0.5, 0.5, 0.5 + 2**-8, 0.5 - 2**-8, 0.25, 0.75, 0.9], _MANY)
    numbers = below + shares * dtypes.ulp_size(below, part)
    if values.has(source, -1) and values.has(part, -1):
        numbers *= p.rng.choice([-1, 1], _MANY)
    if not dtypes.is_float(source):
        low, high = dtypes.integer_range(source)
        numbers = np.clip(numbers, 0.999 * low, 0.999 * high).astype(dtypes.wide_type(source))
    drawn = dtypes.round_to(numbers, p.dtype)
    (x,) = p.elementwise(kept(p, Function(ALL), [drawn], p.shape(*VECTOR)))
    return p.op("convert", p.argument(x), element=dtype)


def _digits(name: str) -> int:
    dtype = dtypes.element_type(name)
    return int(dtypes.finfo(dtype).nmant) + 1 if name in INEXACT else dtypes.bit_width(dtype) - 1


def _finer_than(target: str) -> Types:
    return tuple(name for name in NUMBER if _digits(name) > _digits(target))


for _target in ALL:
    _form = (core if _target == "float32" else extra)(target=_target)
    define("convert", ALL, _convert, **{f"to_{_target}": _form})
    if _target in INEXACT and _target != "float8_e8m0fnu":  # whose ties have no even side
        _form = extra(target=_target).only(_finer_than(_target))
        define("convert", ALL, _round, **{f"rounding_to_{_target}": _form})
define(
    "convert",
    ALL,
    _convert,
    large=large(target="float16", shape=(131, 523)),
    scalar=rare(target="int32", shape=()),
    empty=rare(target="int32", shape=(0, 3)).only(COMMON),
    folded_to_int8=rare(target="int8", is_folded=True),
    folded_to_float32=rare(target="float32", is_folded=True),
)


def _same_width(dtype: DType) -> DType:
    """Another type of as many bits, where there is one."""
    types = map(dtypes.element_type, ALL if dtypes.is_complex(dtype) else REAL)
    peers = [each for each in types if dtypes.bit_width(each) == dtypes.bit_width(dtype)]
    peers = [each for each in peers if dtypes.is_complex(each) == dtypes.is_complex(dtype)]
    return next((each for each in peers if each != dtype), dtype)


@cases(
    "bitcast_convert",
    ALL,
    same_width=core(),
    back=extra(is_back=True),
    scalar=rare(shape=()).only(COMMON),
    large=large(shape=(131, 523)),
)
def _bitcast(p: Builder, shape: Shape = (7, 5), is_back: bool = False) -> Value:
    x, other = values.data(p.rng, p.dtype, p.shape(*shape)), _same_width(p.dtype)
    given, target = (x.view(other), p.dtype) if is_back else (x, other)
    return p.op("bitcast_convert", p.argument(given), element=target)


_SEVERAL_BYTES = tuple(name for name in REAL if dtypes.bit_width(dtypes.element_type(name)) > 8)


@cases("bitcast_convert", _SEVERAL_BYTES, to_bytes=extra(), from_bytes=extra(is_back=True))
def _bitcast_bytes(p: Builder, is_back: bool = False) -> Value:
    x = values.data(p.rng, p.dtype, p.shape(7, 5))
    pieces = x[..., None].view(np.uint8)
    given, result = (pieces, x) if is_back else (x, pieces)
    return p.op("bitcast_convert", p.argument(given), shape=result.shape, element=result.dtype)

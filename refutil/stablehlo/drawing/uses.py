"""What each op asks of its operands, so that its result is finite, varied and well defined."""

from collections.abc import Iterator
from math import inf

import numpy as np
from numpy.random import Generator

from literal import LiteralUtil, dtypes
from refutil.numerics.ensemble import Array
from refutil.stablehlo.drawing.flow import Flow, combiner, is_whole, ragged_axes, terms_of
from refutil.stablehlo.drawing.indices import needs_of_indices
from refutil.stablehlo.drawing.need import MARGIN, NONZERO, POSITIVE, Need
from refutil.stablehlo.drawing.ranges import Ranges
from refutil.stablehlo.drawing.values import limits_of, usual_scale
from refutil.stablehlo.module import Op, Variable
from refutil.stablehlo.value_types import Type

Needs = Iterator[tuple[Variable, Need]]

_ALL_BITS = Need(spread=True)
_BELOW_ONE = Need(MARGIN - 1, 1 - MARGIN)
# By the operand's position.
_DOMAINS: dict[str, dict[int, Need]] = {
    **{name: {0: POSITIVE} for name in ("sqrt", "rsqrt", "log", "lgamma", "digamma")},
    **{name: {0: _BELOW_ONE} for name in ("acos", "asin", "atanh", "erf_inv")},
    **{name: {0: _ALL_BITS} for name in ("not", "popcnt", "count_leading_zeros")},
    **{name: {0: _ALL_BITS, 1: _ALL_BITS} for name in ("and", "or", "xor", "mulhi")},
    "log_plus_one": {0: Need(low=MARGIN - 1)},
    "acosh": {0: Need(low=1 + MARGIN)},
    "zeta": {0: Need(low=1 + MARGIN), 1: POSITIVE},
    "batch_norm_inference": {4: POSITIVE},
    "batch_norm_grad": {3: POSITIVE},
    "rng_bit_generator": {0: _ALL_BITS},
    "top_k": {0: Need(distinct=True)},
}
_FEWEST_TURNS, _MOST_TURNS = 3, 6


def needs_of_operands(op: Op, flow: Flow, ranges: Ranges, random: Generator) -> Needs:
    operands = op.operands
    yield from ((operands[at], need) for at, need in _DOMAINS.get(op.name, {}).items())
    yield from needs_of_indices(op, random)
    match op.name:
        case "cholesky" | "triangular_solve":
            matrix = _dominant_diagonal(operands[0].type, op.name == "cholesky", random)
            yield operands[0], Need(values=matrix)
        case "divide" | "remainder":
            yield from _division(*operands)
        case "power":
            yield from _power(op, ranges)
        case "polygamma":
            yield operands[0], Need(0, 3, values=random.integers(4, size=operands[0].type.shape))
            yield operands[1], POSITIVE
        case "shift_left" | "shift_right_arithmetic" | "shift_right_logical":
            yield operands[0], _ALL_BITS
            yield operands[1], Need(0, dtypes.bit_width(operands[1].type.dtype) - 1, spread=True)
        case "convert" | "uniform_quantize":
            yield from _conversion(operands[0], op.results[0])
        case "clamp" if ranges.is_free(operands[0]) and ranges.is_free(operands[2]):
            yield from _ends_of_clamp(operands[0], operands[2])
        case "compare":
            yield from _against_positions(op, flow, ranges)
            yield from _sometimes_equal(op, flow, ranges, random)
        case "select":  # JAX gives NaN outside a function's domain in this way
            for branch, avoiding in zip(operands[1:], (0, 1), strict=True):
                if _is_nan(branch, flow):
                    yield operands[0], Need(avoiding, avoiding)
        case "loop_test":
            yield from _short_loop(op, ranges)
        case "case":
            yield operands[0], Need(0, len(op.regions) - 1, spread=True)
        case "sort" if len(operands) > 1 and not op.get("is_stable"):
            yield from ((each, Need(distinct=True)) for each in _keys(op))
        case "reduce" | "reduce_window":
            yield from _reduction(op, random)
        case "select_and_scatter":
            yield from _identity(operands[2], combiner(op))
        case "ragged_dot":
            yield operands[2], _group_sizes(op, random)
        case "dynamic_reshape" | "dynamic_broadcast_in_dim" | "dynamic_iota":
            yield operands[-1], Need(values=np.array(op.results[0].type.shape, float))


def _division(dividend: Variable, divisor: Variable) -> Needs:
    if not is_whole(divisor):
        yield divisor, NONZERO
        return
    reach = max(2, usual_scale(divisor.type) ** 0.5)  # or else most quotients would be 0
    yield divisor, Need(-reach, reach, nonzero=True)
    if (least := dtypes.integer_range(dividend.type.dtype)[0]) < 0:
        yield dividend, Need(low=least + 1)  # the least over -1 overflows


def _power(op: Op, ranges: Ranges) -> Needs:
    base, exponent = op.operands
    if is_whole(base):
        reach = max(2, dtypes.integer_range(base.type.dtype)[1] ** 0.25)
        yield base, Need(-reach, reach)
        yield exponent, Need(0, 4)
    elif (constant := ranges.constant(exponent)) is None or constant % 1:
        yield base, POSITIVE
    elif constant < 0:
        yield base, NONZERO


def _conversion(source: Variable, target: Variable) -> Needs:
    if not dtypes.is_bool(target.type.dtype):
        (low, high), (least, most) = limits_of(target.type), limits_of(source.type)
        yield source, Need(low if least < low else -inf, high if most > high else inf)


def _ends_of_clamp(least: Variable, most: Variable) -> Needs:
    """Apart, with most of the operand's values between them."""
    scale = usual_scale(least.type)
    middle = scale if limits_of(least.type)[0] >= 0 else 0
    yield least, Need(middle - 1.5 * scale, middle - scale / 2)
    yield most, Need(middle + scale / 2, middle + 1.5 * scale)


def _against_positions(op: Op, flow: Flow, ranges: Ranges) -> Needs:
    """An integer that is compared with an iota is a label or a length."""
    for value, positions in op.operands, op.operands[::-1]:
        maker = flow.makers.get(flow.origin(positions))
        if maker and maker.name == "iota" and is_whole(flow.origin(value)):
            first = 0 if op["comparison_direction"] in ("EQ", "NE") else 1
            yield value, Need(min(first, last := ranges[positions][1]), last, spread=True)


def _sometimes_equal(op: Op, flow: Flow, ranges: Ranges, random: Generator) -> Needs:
    """Arguments drawn apart would never be equal, and a token id would never be the padding."""
    if op.operands[0] is op.operands[1]:
        return
    is_equality = op["comparison_direction"] in ("EQ", "NE")
    origins = list(map(flow.origin, op.operands))
    for value, other in origins, origins[::-1]:
        shape, constant = value.type.shape, ranges.constant(other)
        if value in flow.makers:
            continue
        if other not in flow.makers:
            is_common = random.random(shape) < (0.75 if is_equality else 0.5)
            yield value, Need(values=np.where(is_common, random.integers(1, 3, shape), np.nan))
        elif is_equality and constant is not None and is_whole(value):
            yield value, Need(values=np.where(random.random(shape) < 0.25, constant, np.nan))


def _is_nan(variable: Variable, flow: Flow) -> bool:
    maker = flow.makers.get(flow.origin(variable))
    if not maker or maker.name != "constant" or maker.results[0].type.shape:
        return False
    return bool(np.isnan(dtypes.widen(maker["value"])))


def _short_loop(op: Op, ranges: Ranges) -> Needs:
    lower, upper = op.operands
    direction = op["comparison_direction"]
    if direction in ("GT", "GE") or (direction == "NE" and not ranges.is_free(upper)):
        lower, upper = upper, lower
    start, limit = ranges.constant(lower), ranges.constant(upper)
    if not is_whole(lower):  # such as an error and its tolerance, which must be one that is reached
        if limit is None:
            yield lower, Need(0.05, 0.25)
            yield upper, Need(low=1 if start is None else start + MARGIN)
        else:
            yield lower, Need(MARGIN if limit > 0 else -inf, limit - MARGIN)
    elif limit is not None:
        yield lower, Need(limit - _MOST_TURNS, limit - _FEWEST_TURNS)
    elif start is not None:
        yield upper, Need(start + _FEWEST_TURNS, start + _MOST_TURNS)
    else:
        yield lower, Need(0, 1)
        yield upper, Need(1 + _FEWEST_TURNS, _MOST_TURNS)


def _keys(sort: Op) -> list[Variable]:
    (body,) = sort.regions
    used = {each for op in body.ops for each in op.inputs}
    return [x for x, lhs in zip(sort.operands, body.parameters[::2], strict=True) if lhs in used]


def _reduction(op: Op, random: Generator) -> Needs:
    count, terms = len(op.results), max(1, terms_of(op))
    for position, operand in enumerate(op.operands[:count]):
        name, declared = combiner(op, position), operand.type
        yield from _identity(op.operands[count + position], name)
        if dtypes.is_bool(declared.dtype) and name in ("and", "or"):  # half of the results are true
            usual = random.random(declared.shape) < 0.5 ** (1 / terms)
            yield operand, Need(values=(usual == (name == "and")).astype(float))
        elif name == "multiply" and is_whole(operand):
            yield operand, Need(values=_small_factors(declared, terms, random))
        elif name == "multiply" and terms > 4:
            reach = 1.5 / terms**0.5
            middle = (1 + reach**2 / 3) ** 0.5  # so that the factors' logarithms average 0
            yield operand, Need(middle - reach, middle + reach)


def _small_factors(declared: Type, terms: int, random: Generator) -> Array:
    """Integers with so many ones among them that a product of `terms` seldom overflows."""
    shape, others = declared.shape, dtypes.bit_width(declared.dtype) / 4
    sizes = np.where(random.random(shape) < others / terms, random.integers(2, 4, shape), 1.0)
    return sizes * random.choice([-1, 1], shape) if limits_of(declared)[0] < 0 else sizes


def _identity(init: Variable, name: str) -> Needs:
    dtype = init.type.dtype
    if name in ("maximum", "minimum") and not dtypes.is_complex(dtype):
        end = LiteralUtil.MinValue if name == "maximum" else LiteralUtil.MaxValue
        # An integer saturates from infinity, where a float without one would turn NaN.
        value = end(dtype if dtypes.is_float(dtype) else np.float32).Get([])
    elif name == "and":
        low, high = dtypes.integer_range(dtype)
        value = -1 if low else high
    elif name in ("add", "or", "xor", "multiply"):
        value = name == "multiply"
    else:
        return
    yield init, Need(values=np.array(value, float))


def _group_sizes(op: Op, random: Generator) -> Need:
    total, (*batch, groups) = (
        op.operands[0].type.shape[ragged_axes(op)[0]],
        op.operands[2].type.shape,
    )
    if not groups:
        return Need()
    sizes = random.multinomial(total, np.full(groups, 1 / groups), batch)
    return Need(0, total, values=sizes.astype(float))


def _dominant_diagonal(declared: Type, symmetric: bool, random: Generator) -> Array:
    """Matrices whose triangles are well conditioned, and positive definite once mirrored."""
    *batch, rows, columns = shape = declared.shape
    matrix = random.uniform(-0.5, 0.5, shape) / max(1, rows) ** 0.5
    if dtypes.is_complex(declared.dtype):
        matrix = matrix * np.exp(2j * np.pi * random.random(shape))
    if symmetric:
        matrix = np.tril(matrix) + np.tril(matrix, -1).conj().swapaxes(-1, -2)
    return np.where(np.eye(rows, columns), random.uniform(1, 2, (*batch, rows, 1)), matrix)

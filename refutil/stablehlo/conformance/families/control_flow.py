"""Ops with regions or functions of their own, and tuples."""

from functools import partial

from refutil.stablehlo.conformance.builder import Builder, Shape, Value
from refutil.stablehlo.conformance.catalog import cases, core, define, extra, large, moves, rare
from refutil.stablehlo.conformance.families import _bodies as bodies
from refutil.stablehlo.conformance.families._bodies import INDEX
from refutil.stablehlo.conformance.type_sets import ALL, COMMON, with_zero


def _reversed(p: Builder, x: Value) -> Value:
    return p.op("reverse", x, dimensions=(0,))


def _branching(
    p: Builder, op: str, choice: int, count: int = 2, is_constant: bool = False
) -> Value:
    """Each branch reads an array of its own from outside."""
    shape = p.shape(3, 5)
    chosen = (p.constant if is_constant else p.argument)(choice, "bool" if op == "if" else INDEX)
    regions = [p.region([], partial(_reversed, p, p.data(shape))) for _ in range(count)]
    return p.op(op, chosen, shape=shape, element=p.dtype, regions=regions)


define(
    "if",
    ALL,
    partial(_branching, op="if"),
    true=core(choice=1),
    false=extra(choice=0),
    constant=extra(choice=0, is_constant=True),
)
define(
    "case",
    ALL,
    partial(_branching, op="case", count=3),
    middle=core(choice=1),
    first=extra(choice=0),
    negative=extra(choice=-1),
    past_the_last=extra(choice=7),
    constant_negative=extra(choice=-2, is_constant=True),
    one_branch=rare(choice=3, count=1).only(COMMON),
)


@moves(
    "while",
    ALL,
    basic=core(trips=5),
    no_trip=extra(trips=0),
    constant_trips=extra(trips=4, is_constant=True),
    summing=extra(trips=5, is_sum=True).only(with_zero(ALL)),
    large=large(trips=5, shape=(131, 263)),
)
def _while(
    p: Builder, trips: int, shape: Shape = (3, 5), is_constant: bool = False, is_sum: bool = False
) -> list[Value]:
    """Three arrays change places on each trip, which shows a buffer that is reused too soon."""
    shape = p.shape(*shape)
    limit = (p.constant if is_constant else p.argument)(trips, INDEX)
    arrays = [p.terms(shape, 2 * trips) if is_sum else p.data(shape) for _ in range(3)]
    given = [p.constant(0, INDEX), *arrays]
    types = [each.type for each in given]

    def body(trip: Value, x: Value, y: Value, z: Value) -> list[Value]:
        changed = p.op("add", x, y) if is_sum else _reversed(p, x)
        return [p.op("add", trip, p.constant(1, INDEX)), y, z, changed]

    goes_on = p.region(types, lambda trip, *_: bodies.compare(p, "LT", trip, limit))
    return p.variadic("while", given, types, [goes_on, p.region(types, body)])


@cases("func.call", ALL, basic=core(op="func.call"))
@cases("composite", ALL, basic=core(op="composite"))
def _call(p: Builder, op: str) -> list[Value]:
    given = [p.data(p.shape(3, 5)), p.data(p.shape(7))]
    types = [each.type for each in given]
    symbol = p.function(types, lambda x, y: [y, _reversed(p, x)])
    if op == "composite":
        return p.variadic(op, given, types[::-1], name='"refutil.swap"', decomposition=symbol)
    return p.variadic(op, given, types[::-1], callee=symbol)


@cases(
    "map",
    ALL,
    basic=core(shape=(3, 5)),
    scalar=rare(shape=()).only(COMMON),
    large=large(shape=(67, 131)),
)
def _map(p: Builder, shape: Shape) -> Value:
    shape = p.shape(*shape)
    given = p.argument(p.rng.random(shape) < 0.5), p.data(shape), p.data(shape)
    region = p.region(bodies.scalars(bodies.BOOL, p.dtype, p.dtype), partial(bodies.select, p))
    return p.op(
        "map", *given, element=p.dtype, regions=[region], dimensions=tuple(range(len(shape)))
    )


@moves("optimization_barrier", ALL, basic=core())
def _barrier(p: Builder) -> list[Value]:
    given = [p.data(p.shape(3, 5)), p.data(p.shape(7))]
    return p.variadic("optimization_barrier", given, [each.type for each in given])[::-1]


@cases("get_tuple_element", ALL, basic=core())
@cases("tuple", ALL, nested=core(is_nested=True))
def _tuples(p: Builder, is_nested: bool = False) -> Value:
    def packed(*parts: Value) -> Value:
        return p.variadic("tuple", parts, [f"tuple<{', '.join(str(x.type) for x in parts)}>"])[0]

    def second(whole: Value, like: Value) -> Value:
        return p.variadic("get_tuple_element", [whole], [like.type], index="1 : i32")[0]

    shape = p.shape(3, 5)
    x, y = p.data(shape), p.data(shape)
    pair = packed(x, y)
    return second(second(packed(y, pair), pair) if is_nested else pair, y)

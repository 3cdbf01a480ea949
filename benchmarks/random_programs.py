"""Seeded random StableHLO programs of varied ops, types and shapes, in which every op counts.

They keep their values in a moderate range, as real programs do, and have no op whose result
StableHLO leaves open. Every value that no op uses is a result.
"""

import math
from dataclasses import dataclass

import numpy as np

from literal import dtypes
from refutil.stablehlo.dense import text_of_values
from refutil.stablehlo.element_types import DTYPES
from refutil.stablehlo.module import Block, Module, Op, Variable
from refutil.stablehlo.printing import text_of
from refutil.stablehlo.value_types import Type

FLOATS = ["f32", "f32", "f32", "f64", "f16", "bf16"]
INTEGERS = ["i32", "i32", "i8", "i16", "i64", "ui8", "ui32"]
SIZES = [2, 3, 4, 5, 7, 8, 9, 12, 16, 17]
MOST_ELEMENTS = 1200
MOST_DEPTH = 24  # ops from an argument to a result
LARGEST = 200.0  # a float's bound


@dataclass(frozen=True)
class Known:
    """What the generator knows of a value: a bound on its magnitude if it is a float."""

    bound: float = 1.0
    depth: int = 0


def integers(values):
    return f"array<i64{': ' * bool(len(values))}{', '.join(map(str, values))}>"


def is_float(variable):
    return dtypes.is_float(variable.type.dtype)


def random_program(seed, count=200):
    """A program's text, with `count` ops in `main`, and its arguments."""
    builder = Builder(np.random.default_rng(seed))
    while len(builder.ops) < count:
        before = len(builder.ops)
        builder.step()
        if len(builder.ops) > count:
            builder.undo(before)
    used = {each for op in builder.ops for each in op.inputs}
    results = [each for op in builder.ops for each in op.results if each not in used]
    parameters = [each for each in builder.arguments if each in used]
    module = Module({"main": Block(parameters, builder.ops, results)})
    return text_of(module), [builder.arguments[each] for each in parameters]


class Builder:
    def __init__(self, rng):
        self.rng, self.ops, self.arguments, self.known = rng, [], {}, {}

    def choice(self, items):
        return items[self.rng.integers(len(items))]

    def step(self):
        weighted = {
            self.unary: 6, self.root: 2, self.binary: 6, self.divide: 1, self.integer: 5,
            self.select: 1, self.convert: 2, self.transpose: 1, self.reshape: 1, self.reverse: 1,
            self.slice: 1, self.concatenate: 1, self.pad: 1, self.broadcast: 1, self.reduce: 2,
            self.dot: 2, self.convolution: 1, self.pool: 1, self.gather: 1, self.sort: 1,
            self.loop: 1,
        }  # fmt: skip
        self.choice([make for make, weight in weighted.items() for _ in range(weight)])()

    def undo(self, count):
        for op in self.ops[count:]:
            for each in op.results:
                self.known.pop(each, None)
        del self.ops[count:]

    def argument(self, shape, element, values=None):
        variable = Variable(Type.of(shape, element))
        if values is None and is_float(variable):
            values = self.rng.uniform(0.25, 2, shape) * self.rng.choice([-1, 1], shape)
        elif values is None:
            values = self.rng.integers(0 if element.startswith("u") else -100, 100, shape)
        self.arguments[variable] = dtypes.round_to(values, DTYPES[element])
        self.known[variable] = Known(2.0)
        return variable

    def operand(self, elements=FLOATS + INTEGERS, bound=LARGEST, rank=None):
        """Mostly a value that is still unused, so that chains form."""
        fitting = [
            each
            for each, known in self.known.items()
            if each.type.element in elements
            and each not in self.arguments
            and known.depth < MOST_DEPTH
            and (known.bound <= bound or not is_float(each))
            and 1 < math.prod(each.type.shape) <= MOST_ELEMENTS
            and rank in (None, len(each.type.shape))
        ]
        if fitting and self.rng.random() < 0.9:
            used = {each for op in self.ops for each in op.inputs}
            unused = [each for each in fitting if each not in used]
            return self.choice(unused if unused and self.rng.random() < 0.85 else fitting)
        rank = rank or self.rng.integers(1, 4)
        shape = [self.choice(SIZES[: 6 if rank > 2 else None]) for _ in range(rank)]
        return self.argument(shape, self.choice(elements))

    def partner(self, other, bound=LARGEST):
        """Another value of the same type."""
        fitting = [
            each
            for each, known in self.known.items()
            if each.type == other.type
            and each is not other
            and known.depth < MOST_DEPTH
            and known.bound <= bound
        ]
        if fitting and self.rng.random() < 0.4:
            return self.choice(fitting)
        return self.argument(other.type.shape, other.type.element)

    def emit(self, name, operands, bound=None, shape=None, element=None, regions=(), **attributes):
        first = operands[0].type
        result = Variable(
            Type.of(first.shape if shape is None else shape, element or first.element)
        )
        self.ops.append(Op(f"stablehlo.{name}", operands, [result], attributes, regions))
        known = [self.known.get(each, Known()) for each in operands]
        if bound is None or not is_float(result):
            bound = max(each.bound for each in known)
        self.known[result] = Known(bound, 1 + max(each.depth for each in known))
        return result

    def constant(self, value, element, shape=()):
        array = dtypes.round_to(np.full(shape, value), DTYPES[element])
        result = Variable(Type.of(shape, element))
        self.ops.append(Op("stablehlo.constant", [], [result], {"value": text_of_values(array)}))
        return result

    def unary(self):
        name = self.choice(
            ["negate", "abs", "tanh", "sine", "cosine", "logistic", "exponential", "cbrt"]
        )
        x = self.operand(FLOATS, LARGEST if name in ("negate", "abs", "cbrt") else 4)
        bound = self.known[x].bound
        bounds = {"negate": bound, "abs": bound, "exponential": math.exp(bound), "cbrt": 6}
        self.emit(name, [x], bounds.get(name, 1))

    def positive(self, x):
        bound = self.known[x].bound + 1
        one = self.constant(1, x.type.element, x.type.shape)
        return self.emit("add", [self.emit("abs", [x]), one], bound)

    def root(self):
        name = self.choice(["sqrt", "rsqrt", "log", "log_plus_one"])
        x = self.positive(self.operand(FLOATS))
        self.emit(name, [x], math.sqrt(self.known[x].bound))

    def binary(self):
        name = self.choice(["add", "subtract", "multiply", "maximum", "minimum"])
        most = math.sqrt(LARGEST) if name == "multiply" else LARGEST / 2
        y = self.partner(x := self.operand(FLOATS, most), most)
        a, b = self.known[x].bound, self.known[y].bound
        self.emit(name, [x, y], {"multiply": a * b, "add": a + b, "subtract": a + b}.get(name))

    def divide(self):
        x = self.operand(FLOATS)
        self.emit("divide", [x, self.positive(self.partner(x))], self.known[x].bound)

    def integer(self):
        x = self.operand(INTEGERS)
        name = self.choice(
            ["add", "subtract", "multiply", "maximum", "minimum", "and", "or", "xor"] * 2
            + ["not", "popcnt", "shift_left", "shift_right_logical", "divide", "remainder"]
        )
        if name in ("not", "popcnt"):
            self.emit(name, [x])
        elif name.startswith(("shift", "divide", "remainder")):
            amounts = self.rng.integers(1, 6, x.type.shape)
            self.emit(name, [x, self.argument(x.type.shape, x.type.element, amounts)])
        else:
            self.emit(name, [x, self.partner(x)])

    def select(self):
        x = self.operand()
        direction = f"#stablehlo<comparison_direction {self.choice(['LT', 'GE', 'GT'])}>"
        limit = self.argument(x.type.shape, x.type.element)
        mask = self.emit("compare", [x, limit], element="i1", comparison_direction=direction)
        self.emit("select", [mask, x, self.partner(x)], element=x.type.element)

    def convert(self):
        x = self.operand()
        if is_float(x):
            self.emit("convert", [x], element=self.choice(sorted({*FLOATS} - {x.type.element})))
        elif x.type.element in ("i8", "ui8"):
            self.emit("convert", [x], 255, element=self.choice(FLOATS))
        else:
            self.emit("convert", [x], element=self.choice(sorted({*INTEGERS} - {x.type.element})))

    def transpose(self):
        x = self.operand(rank=self.choice([2, 3]))
        order = np.roll(np.arange(len(x.type.shape)), self.rng.integers(1, len(x.type.shape)))
        shape = [x.type.shape[each] for each in order]
        self.emit("transpose", [x], shape=shape, permutation=integers(order))

    def reshape(self):
        x = self.operand(rank=self.choice([2, 3]))
        self.emit("reshape", [x], shape=[math.prod(x.type.shape[:2]), *x.type.shape[2:]])

    def axis(self, x):
        return int(self.rng.integers(len(x.type.shape)))

    def reverse(self):
        x = self.operand()
        self.emit("reverse", [x], dimensions=integers([self.axis(x)]))

    def slice(self):
        x = self.operand()
        starts = [int(self.rng.integers(size // 3 + 1)) for size in x.type.shape]
        strides = [self.choice([1, 1, 2]) for _ in starts]
        limits = x.type.shape
        shape = [len(range(*each)) for each in zip(starts, limits, strides, strict=True)]
        lists = {"start_indices": starts, "limit_indices": limits, "strides": strides}
        self.emit("slice", [x], shape=shape, **{k: integers(v) for k, v in lists.items()})

    def concatenate(self):
        x = self.operand()
        shape, axis = list(x.type.shape), self.axis(x)
        shape[axis] *= 2
        self.emit("concatenate", [x, self.partner(x)], shape=shape, dimension=f"{axis} : i64")

    def pad(self):
        x = self.operand()
        low, high = self.rng.integers(2, size=(2, len(x.type.shape)))
        self.emit(
            "pad",
            [x, self.argument((), x.type.element)],
            shape=x.type.shape + low + high,
            edge_padding_low=integers(low),
            edge_padding_high=integers(high),
            interior_padding=integers(0 * low),
        )

    def broadcast(self):
        x = self.operand(rank=self.choice([1, 2]))
        kept, shape = range(1, len(x.type.shape) + 1), [self.choice(SIZES[:4]), *x.type.shape]
        self.emit("broadcast_in_dim", [x], shape=shape, broadcast_dimensions=integers(kept))

    def combining(self, name, element, result=None, **attributes):
        a, b, c = (Variable(Type.of((), each)) for each in (element, element, result or element))
        return [Block([a, b], [Op(f"stablehlo.{name}", [a, b], [c], attributes)], [c])]

    def least(self, x):
        return -np.inf if is_float(x) else dtypes.integer_range(x.type.dtype)[0]

    def reduce(self):
        name = self.choice(["add", "add", "maximum"])
        x = self.operand(bound=10, rank=self.choice([2, 3]))
        axis, element = self.axis(x), x.type.element
        bound = self.known[x].bound * (math.sqrt(x.type.shape[axis]) if name == "add" else 1)
        shape = [size for at, size in enumerate(x.type.shape) if at != axis]
        start = self.constant(0 if name == "add" else self.least(x), element)
        regions, axes = self.combining(name, element), integers([axis])
        self.emit("reduce", [x, start], bound, shape, regions=regions, dimensions=axes)

    def dot(self):
        x = self.operand([*FLOATS, "i32"], 10, rank=2)
        (rows, inner), columns = x.type.shape, self.choice(SIZES)
        self.emit(
            "dot_general",
            [x, self.argument((inner, columns), x.type.element)],
            2 * self.known[x].bound * math.sqrt(inner),
            (rows, columns),
            dot_dimension_numbers="#stablehlo.dot<lhs_contracting_dimensions = [1], "
            "rhs_contracting_dimensions = [0]>",
        )

    def convolution(self):
        x = self.operand(FLOATS, 10, rank=3)
        (batch, length, channels), features = x.type.shape, self.choice(SIZES[:5])
        width = min(length, self.choice([2, 3]))
        self.emit(
            "convolution",
            [x, self.argument((width, channels, features), x.type.element)],
            2 * self.known[x].bound * math.sqrt(width * channels),
            (batch, length - width + 1, features),
            dimension_numbers="#stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>",
            feature_group_count="1 : i64",
            batch_group_count="1 : i64",
        )

    def pool(self):
        x = self.operand()
        window = [min(2, size) for size in x.type.shape]
        self.emit(
            "reduce_window",
            [x, self.constant(self.least(x), x.type.element)],
            shape=[size - each + 1 for size, each in zip(x.type.shape, window, strict=True)],
            regions=self.combining("maximum", x.type.element),
            window_dimensions=integers(window),
        )

    def gather(self):
        x, count = self.operand(rank=2), self.choice(SIZES)
        rows, columns = x.type.shape
        indices = self.argument((count, 1), "i32", self.rng.integers(rows, size=(count, 1)))
        self.emit(
            "gather",
            [x, indices],
            shape=(count, columns),
            dimension_numbers="#stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], "
            "start_index_map = [0], index_vector_dim = 1>",
            slice_sizes=integers([1, columns]),
        )

    def sort(self):
        x = self.operand()
        less = {"comparison_direction": "#stablehlo<comparison_direction LT>"}
        regions = self.combining("compare", x.type.element, "i1", **less)
        self.emit("sort", [x], regions=regions, dimension=f"{self.axis(x)} : i64", is_stable="true")

    def loop(self):
        """Three trips of x = f(x * w)."""
        x = self.operand(FLOATS, 2)
        weight = self.argument(x.type.shape, x.type.element)
        start, outer, regions = self.constant(0, "i32"), self.ops, []
        known = dict(self.known)
        for is_body in False, True:
            self.ops, trip, value = [], Variable(start.type), Variable(x.type)
            if is_body:
                results = [self.emit("add", [trip, self.constant(1, "i32")])]
                product = self.emit("multiply", [value, weight])
                results.append(self.emit(self.choice(["tanh", "logistic", "sine"]), [product]))
            else:
                less = {"comparison_direction": "#stablehlo<comparison_direction LT>"}
                limit = self.constant(3, "i32")
                results = [self.emit("compare", [trip, limit], element="i1", **less)]
            regions.append(Block([trip, value], self.ops, results))
        self.ops, self.known, results = outer, known, [Variable(start.type), Variable(x.type)]
        self.ops.append(Op("stablehlo.while", [start, x], results, {}, regions))
        self.known[results[1]] = Known(1, self.known[x].depth + 4)

"""A program as one list of ops on arrays, which shows where each value comes from."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from literal import dtypes
from refutil.stablehlo.module import Block, Module, Op, Variable
from refutil.stablehlo.rewriting import Stack, inlined, pruned

Arrays = list[Variable]

MOVES = {"broadcast_in_dim", "concatenate", "reshape", "reverse", "slice", "transpose"}
_KEEP_VALUES = {"convert", "reduce_precision", "uniform_dequantize", "uniform_quantize"}
_COPIES = {"optimization_barrier", "tuple", "sharding_constraint", "Sharding"}
_TAKEN_FROM = {
    **dict.fromkeys(MOVES | _KEEP_VALUES | {"either", "pad"}, slice(None)),
    **dict.fromkeys(["broadcast", "dynamic_slice", "gather", "sort", "top_k"], slice(1)),
    "dynamic_update_slice": slice(2),
    "select": slice(1, None),
}


class Flow:
    """Calls, tuples and control flow are written out, and names lose their dialect.

    Three ops are ours. "either" is any of its operands. "carried" is a loop's variable, which
    starts as its operand. "loop_test" is a comparison that must hold for a loop to start.

    Attributes:
        next_values: what each "carried" is after a turn of its loop.
    """

    def __init__(self, module: Module) -> None:
        self._module = pruned(inlined(module))
        self._stack = Stack()
        self.ops: list[Op] = []
        self.makers: dict[Variable, Op] = {}
        self.next_values: dict[Variable, Variable] = {}
        given = list(map(_fresh, module.main.parameters))
        self.arguments = [each for arrays in given for each in arrays]
        self._block(self._module.main, given, {})

    def origin(self, variable: Variable) -> Variable:
        """The variable from which it was made by moving and converting alone."""
        op = self.makers.get(variable)
        while op and op.name in MOVES | _KEEP_VALUES and len(op.operands) == 1:
            op = self.makers.get(variable := op.operands[0])
        return variable

    def _block(
        self, block: Block, given: Sequence[Arrays], names: dict[Variable, Arrays]
    ) -> list[Arrays]:
        names.update(zip(block.parameters, given, strict=True))
        for op in block.ops:
            arrays = iter(self._op(op, [names[each] for each in op.operands], names))
            names.update({x: [next(arrays) for _ in x.type.leaves] for x in op.results})
        return [names[each] for each in block.results]

    def _op(self, op: Op, given: list[Arrays], names: dict[Variable, Arrays]) -> Arrays:
        name, operands = _name(op), _joined(given)
        if name in _COPIES:
            return operands
        if name == "get_tuple_element":
            before = op.operands[0].type.members or ()
            return operands[sum(len(each.leaves) for each in before[: op["index"]]) :]
        if name == "composite" and (callee := op["decomposition"]) in self._module.functions:
            around, self._stack = self._stack, self._stack.entered(callee, op)
            results = _joined(self._block(self._module.functions[callee], given, {}))
            self._stack = around
            return results
        if name == "while":
            return self._loop(op, given, names)
        if name in ("if", "case"):
            self._add(replace(op, name=name, operands=operands, results=[]))
            branches = [_joined(self._block(each, [], names)) for each in op.regions]
            return [self._new("either", each, each[0]) for each in zip(*branches, strict=True)]
        if name == "map":
            scalars = zip(operands, op.regions[0].parameters, strict=True)
            given = [[self._new("either", [array], scalar)] for array, scalar in scalars]
            return [self._new("either", self._block(op.regions[0], given, names)[0], op.results[0])]
        results = _joined(list(map(_fresh, op.results)))
        self._add(self._with_squares(replace(op, name=name, operands=operands, results=results)))
        return results

    def _loop(self, op: Op, given: list[Arrays], names: dict[Variable, Arrays]) -> Arrays:
        condition, body = op.regions
        self._note_tests(self._block(condition, given, names)[0][0])
        turns = zip(given, body.parameters, body.results, strict=True)
        carried = [
            arrays if before is after else [self._new("carried", [x], x) for x in arrays]
            for arrays, before, after in turns
        ]
        pairs = list(zip(_joined(carried), _joined(self._block(body, carried, names)), strict=True))
        self.next_values.update(pair for pair in pairs if pair[0] is not pair[1])
        return [self._new("either", pair, pair[0]) for pair in pairs]

    def _note_tests(self, condition: Variable) -> None:
        waiting = {condition: None}
        while waiting:
            op = self.makers.get(self.origin(waiting.popitem()[0]))
            if op and op.name == "compare":
                self._add(replace(op, name="loop_test", results=[]))
            elif op and op.name in ("and", "or", "reduce"):
                waiting.update(dict.fromkeys(op.operands))

    def _with_squares(self, op: Op) -> Op:
        """x * x and c * x * x have a sign whatever that of x, which only a square shows."""
        if op.name != "multiply":
            return op
        if op.operands[0] is op.operands[1]:
            return replace(op, name="square", operands=op.operands[:1])
        for product, factor in op.operands, op.operands[::-1]:
            inner = self.makers.get(product)
            if inner and inner.name == "multiply" and factor in inner.operands:
                other = inner.operands[inner.operands[0] is factor]
                return replace(op, operands=[other, self._new("square", [factor], factor)])
        return op

    def _new(self, name: str, operands: Sequence[Variable], like: Variable) -> Variable:
        result = Variable(like.type)
        self._add(Op(name, operands, [result]))
        return result

    def _add(self, op: Op) -> None:
        if all(each.type.is_array for each in (*op.operands, *op.results)):
            self.ops.append(op)
            self.makers.update(dict.fromkeys(op.results, op))


def taken_from(op: Op) -> Sequence[Variable]:
    """The operands whose elements make up the first result, if the op only picks among them."""
    if op.name in ("reduce", "reduce_window") and combiner(op) in ("maximum", "minimum"):
        return op.operands[:1]
    if op.name == "scatter" and combiner(op) in ("overwrite", "maximum", "minimum"):
        return [op.operands[0], op.operands[len(op.results) + 1]]
    return op.operands[_TAKEN_FROM.get(op.name, slice(0))]


def combiner(op: Op, position: int = 0) -> str:
    """How a reduction or scatter joins two values, such as "add", or "" if it takes several ops."""
    body = op.regions[-1]
    maker = body.makers.get(body.results[position])
    if maker is None:
        return "overwrite"
    return _name(maker) if set(maker.operands) <= set(body.parameters) else ""


def terms_of(op: Op) -> int:
    """How many elements go into each result of a reduction."""
    if op.name == "reduce":
        return prod(op.operands[0].type.shape[axis] for axis in op["dimensions"])
    return prod(op["window_dimensions"])


def ragged_axes(op: Op) -> tuple[int, Sequence[int]]:
    """The axis of a ragged product's left operand that is split into groups, and those summed."""
    if "composite_attributes" in op.attributes:
        numbers = op["composite_attributes"]["ragged_dot_dimension_numbers"]
        return int(numbers[4][0]), numbers[2]
    numbers = op["ragged_dot_dimension_numbers"]
    return numbers["lhs_ragged_dimensions"][0], numbers.get("lhs_contracting_dimensions", ())


def is_whole(variable: Variable) -> bool:
    """Whether it stands for integers or bools, as a quantized tensor does not."""
    return not dtypes.is_inexact(variable.type.dtype) and not variable.type.quantization


def _name(op: Op) -> str:
    name: str = op.name
    if name == "stablehlo.custom_call":
        return str(op["call_target_name"])
    if name == "stablehlo.composite" and op["name"].startswith("chlo."):
        name = op["name"]
    return name.partition(".")[2].removeprefix("broadcast_" if name.startswith("chlo.") else "")


def _fresh(variable: Variable) -> Arrays:
    return list(map(Variable, variable.type.leaves))


def _joined(groups: Sequence[Arrays]) -> Arrays:
    return [each for group in groups for each in group]

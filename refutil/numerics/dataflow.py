"""Where the values of a region come from, and where they go."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics.program import Node, Region, Value

PRODUCTS = frozenset({"conv_general_dilated", "dot_general", "ragged_dot_general"})
_MOVES = """broadcast_in_dim concatenate convert_element_type copy dynamic_slice
    dynamic_update_slice exact gather narrowed neg pad reshape rev scatter select_n slice split
    squeeze stack stored tile transpose unstack"""
MOVES = frozenset(_MOVES.split())  # these copy or select floats, or change their type


def is_narrow(dtype: DType) -> bool:
    """Whether it is float16 or bfloat16."""
    return dtypes.is_float(dtype) and dtype.itemsize == 2


def is_wide_float(dtype: DType) -> bool:
    """A conversion to a float type of 8 bits or fewer is meant, and is no rounding error."""
    return dtypes.is_float(dtype) and dtype.itemsize > 1


def passes_on(node: Node, primitives: Collection[str]) -> bool:
    return node.primitive in primitives and all(is_wide_float(r.dtype) for r in node.results)


def is_cast(node: Node) -> bool:
    """Whether it rounds to 16 bits, and does nothing else."""
    if node.primitive == "convert_element_type":
        return is_narrow(dtype := node.results[0].dtype) and node.operands[0].dtype != dtype
    return node.primitive == "narrowed"


class Dataflow:
    def __init__(self, region: Region) -> None:
        self.results = set(region.results)
        self.makers = {value: node for node in region.nodes for value in node.results}
        self.users: dict[Value, list[Node]] = defaultdict(list)
        for node in region.nodes:
            for value in node.operands:
                self.users[value].append(node)

    def uses(
        self, value: Value, through: Collection[str] = MOVES, only_if: Callable[[Node], bool] = bool
    ) -> Iterator[Node]:
        """The first nodes that are not among those primitives, on every path from `value`."""
        waiting, seen = [value], set()
        while waiting:
            for node in self.users[waiting.pop()]:
                if node not in seen:
                    seen.add(node)
                    if passes_on(node, through) and only_if(node):
                        waiting += node.results
                    else:
                        yield node

    def origins(self, value: Value) -> Iterator[Value]:
        """The floats of which `value` holds copies, back to where each was made or rounded."""
        waiting, seen = [value], {value}
        while waiting:
            node = self.makers.get(value := waiting.pop())
            if node is None or is_cast(node) or not passes_on(node, MOVES):
                yield value
                continue
            sources = [each for each in node.operands if dtypes.is_float(each.dtype)]
            waiting += [each for each in sources if each not in seen]
            seen.update(sources)
            if not sources:
                yield value


def steering_loops(region: Region, wanted: Collection[Value] = ()) -> set[Value]:
    """The values, at any depth, on which some loop's count of trips depends, or one of `wanted`."""
    found = set(wanted)
    for node in reversed(region.nodes):
        if node.primitive == "while":
            found |= _steering_loop(node, found)
            continue
        is_wanted = not found.isdisjoint(node.results)
        for body in node.regions:
            found |= steering_loops(body, body.results if is_wanted else ())
        if is_wanted or any(not found.isdisjoint(body.parameters) for body in node.regions):
            found.update(node.operands)
    return found


def _steering_loop(loop: Node, later: set[Value]) -> set[Value]:
    (condition, body), count = loop.regions, len(loop.results)
    found, size = steering_loops(condition, condition.results), -1
    carries = [each.parameters[len(each.parameters) - count :] for each in (condition, body)]
    slots = list(zip(body.results, loop.results, *carries, strict=True))
    while size < (size := len(found)):
        steering = [each for each in slots if each[1] in later or not found.isdisjoint(each[2:])]
        found |= steering_loops(body, [each[0] for each in steering])
        found.update(each[-1] for each in steering)
    inside = *condition.parameters[: len(condition.parameters) - count], *body.parameters
    return found | {x for x, own in zip(loop.operands, inside, strict=True) if own in found}

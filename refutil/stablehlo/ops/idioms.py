"""Recognises the usual functions in an op's region.

A sum is a `reduce` that adds. Known as a sum, it gets the tolerance of every order of addition.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from literal import dtypes
from refutil.numerics.program import Region, Value

Formula: TypeAlias = Any
"""A parameter's position, a constant as a string, or a primitive's name and its operands."""

COMMUTING = {"add", "and", "max", "min", "mul", "or", "xor"}


def formulas(function: Region) -> list[Formula]:
    """Of each result. Casts between floats are left out."""
    found: dict[Value, Formula] = {each: at for at, each in enumerate(function.parameters)}

    def formula(value: Value) -> Formula:
        if value.data is None or value.data.size != 1:
            return found.get(value)
        number = value.data.item()
        return repr(number) if number == number else repr(math.nan)

    for node in function.nodes:
        operands = [formula(each) for each in node.operands]
        types = [each.dtype for each in (*node.operands, *node.results)]
        is_cast = node.primitive == "convert_element_type" and all(map(dtypes.is_float, types))
        if is_cast and types[1].itemsize >= min(x.dtype.itemsize for x in function.parameters):
            found[node.results[0]] = operands[0]
        elif len(node.results) == 1:
            found[node.results[0]] = (node.primitive, *operands)
    return [formula(each) for each in function.results]


def combiners(function: Region) -> list[str] | None:
    """The primitive by which each result combines its own two parameters, if all do just that.

    "first" and "second" return one of them.
    """
    count, names = len(function.results), []
    for old, formula in enumerate(formulas(function)):
        new = count + old
        candidates = [
            (old, "first"),
            (new, "second"),
            (("sub", old, new), "sub"),
            *((form, "logaddexp") for form in (_logaddexp(old, new), _logaddexp(new, old))),
            *(((name, *pair), name) for name in COMMUTING for pair in ((old, new), (new, old))),
        ]
        names += [name for form, name in candidates if form == formula]
    return names if len(names) == count else None


def _logaddexp(a: int, b: int) -> Formula:
    gap = "sub", a, b
    finite = "add", ("max", a, b), ("log1p", ("exp", ("neg", ("abs", gap))))
    return "select_n", ("ne", gap, gap), finite, ("add", a, b)


def index_of_extreme(function: Region) -> str | None:
    """ "max" or "min", for JAX's way to find one with its first index."""
    found = formulas(function)
    for name, better in ("max", "gt"), ("min", "lt"):
        keeps = "or", (better, 0, 2), ("ne", 0, 0)
        keeps_index = "or", keeps, ("and", ("eq", 0, 2), ("lt", 1, 3))
        if found == [("select_n", keeps, 2, 0), ("select_n", keeps_index, 3, 1)]:
            return name
    return None


def ascending_keys(comparator: Region) -> int | None:
    """How many of the first operands it sorts by, if with NaN last and the two zeros equal."""
    (formula,) = formulas(comparator)
    for key in range(len(comparator.parameters) // 2):
        for less, equal in _comparisons(2 * key, comparator.parameters):
            if formula == less:
                return key + 1
            match formula:
                case ("or", first, ("and", second, rest)) if (first, second) == (less, equal):
                    formula = rest
                    break
        else:
            return None
    return None


def _comparisons(at: int, parameters: Sequence[Value]) -> list[tuple[Formula, Formula]]:
    def canonical(x: int) -> Formula:
        return "select_n", ("ne", x, x), ("select_n", ("eq", x, "0.0"), x, "0.0"), "nan"

    if dtypes.is_complex(parameters[at].dtype):
        return []
    sides = canonical(at), canonical(at + 1)
    return [(("lt", at, at + 1), ("eq", at, at + 1)), (("lt_to", *sides), ("eq_to", *sides))]

"""The parts of a result that StableHLO leaves to the implementation, such as 1 / 0 in integers."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from literal import dtypes
from literal.comparison.bounded import differ
from literal.dtypes import DType
from refutil.numerics.ensemble import Array, Runs
from refutil.numerics.interpreter import true_values
from refutil.numerics.program import Node, Program
from refutil.numerics.rewriting import with_results
from refutil.stablehlo.module import Module
from refutil.stablehlo.step import Filler
from refutil.stablehlo.translation import translated

_FILLINGS = 4


class Unspecified(NamedTuple):
    """What the program does, and where; and for each result, the elements that depend on it."""

    reasons: list[str]
    elements: list[Array]


def unspecified_parts(
    module: Module, arguments: Sequence[Array], kept: Sequence[int]
) -> Unspecified | None:
    """Runs the program with several values in those places, and sees which results change."""
    reasons: dict[str, None] = {}

    def program(filler: Filler | None) -> Program:
        return with_results(Program(translated(module, filler=filler), arguments), kept)

    def observe(node: Node, operands: Sequence[Runs], results: Sequence[Runs]) -> None:
        if "unspecified" in node.attributes and operands[0].any():
            reasons[f"at {node.source}, {node.attributes['unspecified']}"] = None

    first = program(partial(_filling, 0))
    if not any("unspecified" in node.attributes for node in first.body.walk()):
        return None
    outcomes = [true_values(first, observe)]
    if not reasons:
        return None
    outcomes += [true_values(program(partial(_filling, at))) for at in range(1, _FILLINGS)]
    with np.errstate(invalid="ignore"):
        elements = [
            np.any([differ(x, usual) for x in others], axis=0)
            for usual, *others in zip(true_values(program(None)), *outcomes, strict=True)
        ]
    return Unspecified(list(reasons), elements)


def _filling(which: int, dtype: DType) -> Any:
    if dtypes.is_inexact(dtype):
        return (0.0, 1.0, -float(dtypes.finfo(dtype).max), np.nan)[which]
    return np.array((0, 1, *dtypes.integer_range(dtype))[which], dtypes.wide_type(dtype))

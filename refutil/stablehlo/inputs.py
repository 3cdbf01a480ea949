"""Draws arguments for a program that was given none."""

from collections.abc import Iterator
from operator import index

import numpy as np

from literal import Literal
from refutil.numerics.ensemble import Array
from refutil.stablehlo.drawing.flow import Flow
from refutil.stablehlo.drawing.propagation import needs_of_arguments
from refutil.stablehlo.drawing.ranges import Ranges
from refutil.stablehlo.drawing.scales import scales_of_arguments
from refutil.stablehlo.drawing.values import drawn
from refutil.stablehlo.reading import Source, read
from refutil.stablehlo.value_types import Type


def drawn_arguments(module: Source, seed: int = 0) -> list[Array]:
    """An array for each of `main`'s arguments, with tuples flattened, that suits its uses.

    The aim is results that are finite, varied and the same on every right backend. Where two uses
    of one argument conflict, the earlier decides.
    """
    if index(seed) < 0:
        raise ValueError(f"seed must not be negative, got {seed}")
    random, flow = np.random.default_rng(seed), Flow(read(module))
    ranges = Ranges(flow)
    needs = needs_of_arguments(flow, ranges, random)
    scales = scales_of_arguments(flow, ranges, needs)
    return [drawn(each.type, needs[each], scales[each], random) for each in flow.arguments]


def MakeFakeArguments(module: Source, seed: int = 0) -> list[Literal]:
    """XLA's name for `drawn_arguments`. A tuple argument is one tuple literal."""
    module = read(module)
    arrays = iter(drawn_arguments(module, seed))
    return list(_nested([each.type for each in module.main.parameters], arrays))


def _nested(types: list[Type], arrays: Iterator[Array]) -> Iterator[Literal]:
    for each in types:
        if each.members is not None:
            yield Literal(tuple(_nested(list(each.members), arrays)))
        elif each.leaves:
            yield Literal(next(arrays))

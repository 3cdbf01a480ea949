"""Draws arguments for a program that was given none."""

import numpy as np

from literal import Literal, dtypes
from refutil.numerics.ensemble import Array
from refutil.stablehlo.reading import Source, read


def drawn_arguments(module: Source, seed: int = 0) -> list[Array]:
    """An array for each of `main`'s arguments, with tuples flattened."""
    random = np.random.default_rng(seed)
    return [
        dtypes.round_to(
            random.uniform(0.1, 0.9, each.shape)
            if dtypes.is_inexact(each.dtype)
            else random.integers(0, 2, each.shape),
            each.dtype,
        )
        for each in read(module).argument_types
    ]


def MakeFakeArguments(module: Source, seed: int = 0) -> list[Literal]:
    """XLA's name for `drawn_arguments`."""
    return list(map(Literal, drawn_arguments(module, seed)))

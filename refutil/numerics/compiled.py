"""Loads the compiled loops once a program is large enough to repay that, if Numba is installed."""

import importlib
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

WORTHWHILE_BYTES = 2**26  # of one value in every run

_loops: ModuleType | None = None


@cache
def load() -> None:
    global _loops
    with suppress(ImportError):
        _loops = importlib.import_module("refutil.numerics.compiled_loops")


def loops_for(array: NDArray[Any]) -> ModuleType | None:
    """None unless they are loaded and take such an array."""
    return _loops if array.dtype == np.float64 and array.flags.c_contiguous else None

"""What a rule sees of the equation that it evaluates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from jax.extend.core import JaxprEqn, Literal
from numpy.typing import ArrayLike

from literal import dtypes
from literal.dtypes import DType
from refutil.jax.ensemble import Array, Runs, with_noise
from refutil.jax.error_model import (
    ErrorModel,
    all_representable,
    flushes,
    looks_rounded,
    truncated,
    underflow_error,
    unit_roundoff,
    with_flushes,
)
from refutil.jax.near_ties import Flips

# A rule takes a Step and the operands' Runs, and returns the Runs of its result or results.
Rule: TypeAlias = Callable[..., Runs | Sequence[Runs]]

# Salts of the noise that is the same wherever it appears in a program. Equations count from 2.
CONSTANT_SALT, DRIFT_SALT = 0, 1


@dataclass(frozen=True)
class Step:
    """One equation in one evaluation. `step[name]` is a parameter."""

    equation: JaxprEqn
    salt: int
    model: ErrorModel
    flips: Flips
    call: Callable[[Any, Sequence[Runs]], list[Runs]]  # evaluates a jaxpr among the parameters
    # The same in a single run that rounds to the declared types, and flushes subnormals or not.
    call_rounded: Callable[[bool, Any, Sequence[Runs]], list[Runs]]

    def __getitem__(self, name: str) -> Any:
        return self.equation.params[name]

    @property
    def dtype(self) -> DType:
        """The declared type of the first result."""
        return dtype_of(self.equation.outvars[0])

    @property
    def operand_dtype(self) -> DType:
        return dtype_of(self.equation.invars[0])

    @property
    def rounds(self) -> bool:
        return dtypes.is_inexact(self.dtype)

    @property
    def unit(self) -> float:
        return self.model.unit(self.dtype)

    def rounded(self, result: Runs, error: ArrayLike = 0.0) -> Runs:
        """Adds the noise of one rounding, and of a further `error`. `result` may be overwritten."""
        magnitude = np.abs(result[0])
        size = self.unit * magnitude
        if not flushes(self.dtype):
            size = np.maximum(size, np.minimum(magnitude, underflow_error(self.dtype) / 2))
        # Values within one step of each other round much alike, and -x rounds to minus what x does.
        signed = np.copysign(_combined(size, error), result[0].real)
        noisy = with_noise(result, signed, result[0], self.salt, truncated(magnitude, self.unit))
        # A result just above the smallest normal may still have been worked out below it.
        return with_flushes(noisy, self.dtype, below=4)

    def rounded_unless_exact(self, result: Runs, error: Array | None = None) -> Runs:
        """Leaves alone integers, and floats that fit and have no further `error`.

        That is for ops that IEEE 754 rounds correctly, and for sums that add up exactly.
        """
        if not self.rounds:
            return result
        if error is not None:
            return self.rounded(result, error)
        if self.unit == unit_roundoff(self.dtype) and all_representable(result, self.dtype):
            return with_flushes(result, self.dtype)
        return self.rounded(result)

    def with_rounded_constants(self, operands: Sequence[Runs]) -> list[Runs]:
        """A constant such as 0.1 arrives rounded, and another kernel may hold it more exactly."""
        return [
            with_noise(runs, self.model.unit(dtype_of(source)) * runs[0], runs[0], CONSTANT_SALT)
            if isinstance(source, Literal)
            and runs.dtype == np.float64
            and runs.size == 1
            and looks_rounded(runs.item())
            else runs
            for source, runs in zip(self.equation.invars, operands, strict=True)
        ]


def _combined(first: Array, second: ArrayLike) -> Array:
    """The size of two independent errors."""
    return np.hypot(first, second) if np.any(second) else first


def dtype_of(variable: Any) -> DType:
    return dtypes.element_type(variable.aval.dtype)

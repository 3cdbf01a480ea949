"""What a primitive sees of the node that it evaluates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics.ensemble import Array, Runs, in_quadrature, with_noise
from refutil.numerics.error_model import (
    ErrorModel,
    all_representable,
    flushes,
    looks_rounded,
    underflow_error,
    unit_roundoff,
)
from refutil.numerics.near_ties import Flips
from refutil.numerics.pieces.decisions import anywhere
from refutil.numerics.program import Node, Region
from refutil.numerics.serial_sums import LazyTerms, excess_errors
from refutil.numerics.summation import Sum

# A primitive takes a LiveNode and the operands' Runs, and returns the Runs of each result.
Primitive: TypeAlias = Callable[..., Runs | Sequence[Runs]]

# Salts of the noise that is the same wherever it appears in a program. Nodes count from 2.
CONSTANT_SALT, DRIFT_SALT = 0, 1


@dataclass(frozen=True)
class LiveNode:
    """One node in one evaluation. `node[name]` is an attribute."""

    definition: Node
    salt: int
    model: ErrorModel
    is_noisy: bool  # or else only the clean run is wanted
    flips: Flips
    call: Callable[[Region, Sequence[Runs]], list[Runs]]  # evaluates one of the node's regions
    # The same in a single run that rounds to the declared types, and flushes subnormals or not.
    call_rounded: Callable[[bool, Region, Sequence[Runs]], list[Runs]]

    def __getitem__(self, name: str) -> Any:
        return self.definition.attributes[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.definition.attributes.get(name, default)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.definition.results[0].shape

    @property
    def dtype(self) -> DType:
        """The declared type of the first result."""
        return self.definition.results[0].dtype

    @property
    def operand_dtype(self) -> DType:
        return self.definition.operands[0].dtype

    @property
    def rounds(self) -> bool:
        """Whether to work out the result's rounding error."""
        return self.is_noisy and dtypes.is_inexact(self.dtype)

    @property
    def unit(self) -> float:
        return self.model.unit(self.dtype)

    def rounded(self, result: Runs, error: ArrayLike | None = None) -> Runs:
        """Adds the noise of one rounding, and of a further `error`. `result` may be overwritten."""
        if not self.rounds:
            return result
        magnitude = np.abs(result[0])
        # Values within one step of each other round much alike, and -x rounds to minus what x does.
        if error is None and flushes(self.dtype) and result.dtype == np.float64:
            signed = self.unit * result[0]  # the usual case, in which copysign would dominate
        else:
            size = self.unit * magnitude
            if not flushes(self.dtype):
                size = np.maximum(size, np.minimum(magnitude, underflow_error(self.dtype) / 2))
            size = size if error is None else in_quadrature(size, error)
            signed = np.copysign(size, result[0].real)
        noisy = with_noise(result, signed, result[0], self.salt, magnitude, self.unit)
        # A result just above the smallest normal may still have been worked out below it.
        return self.model.with_flushes(noisy, self.dtype, below=4)

    def rounded_unless_exact(self, result: Runs, error: Array | None = None) -> Runs:
        """Leaves alone integers, and floats that fit and have no further `error`.

        That is for ops that IEEE 754 rounds correctly, and for sums that add up exactly.
        """
        if not self.rounds:
            return result
        if error is not None:
            return self.rounded(result, error)
        if self.fits(result):
            return self.model.with_flushes(result, self.dtype)
        return self.rounded(result)

    def fits(self, result: Runs) -> bool:
        """Whether no element of the result needs rounding."""
        return self.unit == unit_roundoff(self.dtype) and not anywhere(
            "inexact", lambda: not all_representable(result, self.dtype)
        )

    def rounded_sum(self, result: Runs, sums: Sum, terms: LazyTerms, error: Array | None) -> Runs:
        """The same for sums, whose `error` is None if they are exact."""
        result = self.rounded_unless_exact(result, error)
        if error is None or not (self.model.sums_serially and error.size):
            return result
        for order, excess in enumerate(excess_errors(sums, terms(), error)):
            result = with_noise(result, 1.5 * excess, order, -self.salt)  # all the sums share it
        return result

    def with_rounded_constants(self, operands: Sequence[Runs]) -> list[Runs]:
        """A constant such as 0.1 arrives rounded, and another kernel may hold it more exactly."""
        return [
            with_noise(runs, self.model.unit(source.dtype) * runs[0], runs[0], CONSTANT_SALT)
            if self.is_noisy
            and source.is_literal
            and runs.dtype == np.float64
            and runs.size == 1
            and looks_rounded(runs.item())
            else runs
            for source, runs in zip(self.definition.operands, operands, strict=True)
        ]

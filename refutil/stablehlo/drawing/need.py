"""What the uses of a value ask of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf
from typing import Any, TypeAlias

import numpy as np

from refutil.numerics.ensemble import Array

Limit: TypeAlias = float | Array

MARGIN = 1e-6  # makes a limit strict, so that "above zero" is at least 1 for an integer


@dataclass(frozen=True, eq=False)
class Need:
    """`low` and `high` are inclusive, and hold for every element or for each.

    Attributes:
        spread: the values should cover all that the limits allow, as indices should.
        values: an array that would do, with NaN where anything would. It says what the other
            fields cannot, such as that a matrix is positive definite, and yields to them.
    """

    low: Limit = -inf
    high: Limit = inf
    nonzero: bool = False
    spread: bool = False
    distinct: bool = False
    ascending: bool = False
    values: Array | None = None

    def __and__(self, other: "Need") -> "Need":
        """Both. Where they conflict, this one decides."""
        low, high = np.maximum(self.low, other.low), np.minimum(self.high, other.high)
        both = Need(
            np.where(low <= high, low, self.low),
            np.where(low <= high, high, self.high),
            self.nonzero or other.nonzero,
            self.spread or other.spread,
            self.distinct or other.distinct,
            self.ascending or other.ascending,
        )
        offers = [
            each.values
            for each in (self, other)
            if each.values is not None
            and (each.distinct, each.ascending) == (both.distinct, both.ascending)
        ]
        if len(offers) == 2:
            offers.sort(key=lambda values: bool(np.isnan(values).any()))  # a whole one stays whole
            return replace(both, values=np.where(np.isnan(offers[0]), offers[1], offers[0]))
        return replace(both, values=offers[0] if offers else None)

    @property
    def limits(self) -> tuple[float, float]:
        """The tightest of any element."""
        low, high = np.asarray(self.low, float), np.asarray(self.high, float)
        return float(low.max(initial=-inf)), float(high.min(initial=inf))

    @property
    def is_empty(self) -> bool:
        asks = self.nonzero or self.spread or self.distinct or self.ascending
        return not asks and self.values is None and self.limits == (-inf, inf)

    def within(self, low: Limit, high: Limit) -> "Need":
        return replace(self, low=low, high=high)

    def for_any_shape(self) -> "Need":
        """The same for every element."""
        low, high = self.limits
        if low > high:
            low, high = -inf, inf
        return replace(self, low=low, high=high, values=None)

    def mapped(self, function: Callable[[Any], Any]) -> "Need":
        """The need of function(x), which must rise or fall throughout."""
        ends = function(np.asarray(self.low, float)), function(np.asarray(self.high, float))
        if (values := self.values) is not None:  # none may turn infinite, as 0 does under a log
            moved = function(values)
            values = np.where(np.isinf(moved) & np.isfinite(values), np.nan, moved)
        return replace(self, low=np.minimum(*ends), high=np.maximum(*ends), values=values)


POSITIVE = Need(low=MARGIN)
NONZERO = Need(nonzero=True)

"""The sizes that one axis may have, and those of them that tend to break kernels."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self, TypeAlias

SizeOption: TypeAlias = int | Collection[int]

POWERS_OF_TWO = tuple(2**exponent for exponent in range(1, 13))
_PRIMES = (11, 13, 37, 97, 211, 1009, 3001)
# For each width of a vector or a block, an odd count of them: a launcher picks its path by that.
_MULTIPLES = (250, 100, 1000, 48, 96, 192, 384, 768)
_NOTABLE = (
    *(power + side for power in POWERS_OF_TWO for side in (-1, 0, 1)),
    *_PRIMES,
    *_MULTIPLES,
)
_ANY = range(1, max(_NOTABLE) + 1)


@dataclass(frozen=True)
class Sizes:
    """`allowed` ascends. Sizes that are listed one by one are all tried, whatever they cost."""

    allowed: Sequence[int] = _ANY

    @classmethod
    def of(cls, name: str, option: Any) -> Self:
        if isinstance(option, range):
            allowed: Sequence[int] = option if option.step > 0 else option[::-1]
        else:
            listed = list(option) if isinstance(option, Iterable) else [option]
            if not all(isinstance(x, Integral) and not isinstance(x, bool) for x in listed):
                raise TypeError(
                    f"the sizes of {name} must be an int, a range or a list of ints, not {option!r}"
                )
            allowed = sorted(set(map(int, listed)))
        if not allowed or allowed[0] < 1:
            raise ValueError(f"{name} needs one or more sizes, each 1 or more, not {option!r}")
        return cls(allowed)

    @property
    def is_listed(self) -> bool:
        return not isinstance(self.allowed, range)

    @property
    def is_fixed(self) -> bool:
        return len(self.allowed) == 1

    @cached_property
    def notable(self) -> list[int]:
        """Ascending. Where a range steps over a notable size, both neighbours stand in for it."""
        if self.is_listed:
            return list(self.allowed)
        beyond = range(len(POWERS_OF_TWO) + 1, self.allowed[-1].bit_length())
        targets = [*_NOTABLE, *(2**exponent + 1 for exponent in beyond), self.allowed[-1]]
        return sorted({side(each) for each in targets for side in (self.at_most, self.at_least)})

    def at_most(self, size: int) -> int:
        """The largest that is no more than `size`, or else the smallest."""
        return self.allowed[max(bisect_right(self.allowed, size) - 1, 0)]

    def at_least(self, size: int) -> int:
        """The smallest that is no less than `size`, or else the largest."""
        return self.allowed[min(bisect_left(self.allowed, size), len(self.allowed) - 1)]

    def between(self, low: int, high: int) -> Sequence[int]:
        """Those above `low` and below `high`."""
        return self.allowed[bisect_right(self.allowed, low) : bisect_left(self.allowed, high)]

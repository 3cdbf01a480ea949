"""The results of a program by name, so that a caller can skip some or give them a floor."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any


class ResultNames:
    """A result's name is its path, such as "params.bias", or "1" in a tuple."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)

    def named(self, name: str | int) -> list[int]:
        """The positions of that result, or of all those under it."""
        found = [at for at, each in enumerate(self.names) if f"{each}.".startswith(f"{name}.")]
        if not found:
            known = f"they are {self.names}" if any(self.names) else "the only one has no name"
            raise ValueError(f"no result is named {name!r}: {known}")
        return found

    def kept(self, skip: str | int | Collection[str | int]) -> list[int]:
        names = [skip] if isinstance(skip, str | int) else skip
        skipped = {at for name in names for at in self.named(name)}
        if len(skipped) == len(self.names):
            raise ValueError("skip leaves no result to check")
        return [at for at in range(len(self.names)) if at not in skipped]

    def floors(self, floor: float | Mapping[Any, float]) -> list[float]:
        """For each result. Where names overlap, the narrowest counts."""
        if isinstance(floor, Mapping):
            groups = [(self.named(name), number) for name, number in floor.items()]
        else:
            groups = [(list(range(len(self.names))), floor)]
        floors = [0.0] * len(self.names)
        for positions, number in sorted(groups, key=lambda group: -len(group[0])):
            if not (isinstance(number, Real) and 0 <= float(number) < math.inf):
                raise ValueError(f"a floor must be a finite number, 0 or more, not {number!r}")
            for at in positions:
                floors[at] = float(number)
        return floors

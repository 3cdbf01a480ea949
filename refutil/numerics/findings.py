"""What an evaluation, or one piece of it, has come across on its way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from refutil.numerics.near_ties import Flips

Moment: TypeAlias = tuple[int, ...]
"""A node's place in the program, then the trip and the place in its region, and so on. Moments
sort in the order of the program, whatever order the plan takes."""


@dataclass
class Findings:
    flips: Flips = field(default_factory=Flips)
    first_overflow: Moment | None = None  # when a value outgrew its declared type
    has_underflow: bool = False  # a value was too small for it, if the model asks
    last_test: Moment = ()  # when the program tested for infinities

    @property
    def overflow_is_meant(self) -> bool:
        return self.first_overflow is not None and self.first_overflow < self.last_test

    def note_overflow(self, moment: Moment | None) -> None:
        self.first_overflow = min(filter(None, (self.first_overflow, moment)), default=None)

    def note_test(self, moment: Moment) -> None:
        self.last_test = max(self.last_test, moment)

    def merge(self, pieces: Sequence["Findings"]) -> None:
        self.flips.merge([each.flips for each in pieces])
        for each in pieces:
            self.note_overflow(each.first_overflow)
            self.note_test(each.last_test)
            self.has_underflow |= each.has_underflow

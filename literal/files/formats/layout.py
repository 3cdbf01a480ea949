"""How a text file arranges its values, and whether that agrees with a shape or another file."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul


@dataclass(frozen=True)
class Layout:
    """What a text file shows besides its values.

    Attributes:
        shape: its rows and columns, or the nesting of its brackets. A single row or column is
            flat, and so are uneven rows.
        may_wrap: whether its lines may end anywhere, as in a log, and so need not be rows.
        uneven_rows: a digest of the number of values in each row, if those differ.
        header: the names of its columns, or the other numbers that a C file defines.
        remark: a guess at why it might hold too many values.
    """

    shape: tuple[int, ...]
    may_wrap: bool = False
    uneven_rows: str = ""
    header: tuple[str, ...] = ()
    remark: str = ""

    def contradicts(self, shape: Sequence[int]) -> bool:
        """Whether these cannot be the rows of an array of `shape`, in row-major order."""
        own, other = (tuple(size for size in each if size != 1) for each in (self.shape, shape))
        if len(other) < 2 or merges_axes(own, other):
            return False
        return not self.may_wrap or own == other[::-1]


def merges_axes(given: Sequence[int], declared: Sequence[int]) -> bool:
    """Whether `given` is `declared` with some neighbouring axes merged, axes of size 1 aside."""
    cuts, declared_cuts = (list(accumulate(shape, mul, initial=1)) for shape in (given, declared))
    return cuts[-1] == declared_cuts[-1] and set(cuts) <= set(declared_cuts)

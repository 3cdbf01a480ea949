"""Lists of numbers and long names, as a report gives them."""

from collections.abc import Iterable
from itertools import groupby

_MOST_RUNS = 8


def listed(noun: str, numbers: Iterable[int]) -> str:
    """Such as "op 3" or "ops 0-4, 7"."""
    ordered = sorted(numbers)
    runs = [
        [number for _, number in run]
        for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])
    ]
    words = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    if len(words) > _MOST_RUNS:
        words[_MOST_RUNS:] = ["..."]
    return f"{noun}{'s' * (len(ordered) != 1)} {', '.join(words)}"


def shortened(name: str) -> str:
    return name if len(name) <= 60 else f"{name[:57]}..."

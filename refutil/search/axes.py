"""The string that names each argument's axes, such as "m k, k n"."""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

_WORD = r"(?:[^\W\d]\w*|[0-9]+)"
_AXIS = re.compile(rf"{_WORD}(?:(?:[-+*]|//){_WORD})*")
_OPERATORS: dict[str, Callable[[int, int], int]] = {"*": operator.mul, "//": operator.floordiv}
_SCALAR = "()"


@dataclass(frozen=True)
class Axes:
    """For each argument, its axes: names, numbers, or arithmetic on them such as "2*d"."""

    text: str
    arguments: tuple[tuple[str, ...], ...]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"[^\W\d]\w*", self.text)))

    def shapes(self, sizes: Mapping[str, int]) -> list[tuple[int, ...]]:
        return [tuple(_size(axis, sizes) for axis in axes) for axes in self.arguments]

    def allow(self, sizes: Mapping[str, int]) -> bool:
        """Whether no axis comes out empty, as "n-1" can."""
        return all(size > 0 for shape in self.shapes(sizes) for size in shape)


def parse(text: str) -> Axes:
    if not isinstance(text, str):
        raise TypeError(
            'a search draws its own arguments: give their axes as a string, such as "m k, k n", '
            f"not a {type(text).__name__}"
        )
    parts = [part.split() for part in text.split(",")]
    return Axes(text, tuple(_argument(text, *each) for each in enumerate(parts)))


def _argument(text: str, position: int, axes: list[str]) -> tuple[str, ...]:
    if axes == [_SCALAR]:
        return ()
    if not axes:
        raise ValueError(
            f"argument {position} of {text!r} has no axes: name them, write {_SCALAR} for a "
            "scalar, or remove a comma"
        )
    for axis in axes:
        if not _AXIS.fullmatch(axis) or re.search(r"//0+\b", axis):
            raise ValueError(
                f"{axis!r} in {text!r} is not an axis. Write a name, a number, or arithmetic on "
                'them without spaces or brackets, such as "n", "3", "2*d" or "b+1"'
            )
    return tuple(axes)


def _size(axis: str, sizes: Mapping[str, int]) -> int:
    total = 0
    for sign, term in re.findall(r"([-+]?)([^-+]+)", axis):
        product = 1
        for symbol, word in re.findall(r"(\*|//|^)(\w+)", term):
            product = _OPERATORS[symbol or "*"](product, sizes.get(word) or int(word))
        total += -product if sign == "-" else product
    return total

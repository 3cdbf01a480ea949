"""Reads lines such as `tensor 3 12 -7 0`, from among whatever else a device prints."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from literal.files.formats.numbers import SEPARATORS, is_number
from refutil.tflite.dumps import hex_words
from refutil.tflite.dumps.dump import Gap, unusable
from refutil.tflite.dumps.printed import Printed
from refutil.tflite.graph import Graph, Tensor

# After the index may come a name, a shape or the like, up to a colon.
_START = re.compile(
    r"(?:(?P<role>input|output)[ _])?(?<![a-z])tensor(?:[ \t_#\[]{0,4}|[=,]|\": ?)"
    r"(?P<index>\d{1,9})\b(?!\.\d)\]?(?:.{0,200}(?::\s|:$|= |data=|\":)|\s*[:=])?",
    re.I | re.A,
)
_NOT_VALUES = re.compile(
    r"(shape|dim\w*|rank|size|len\w*|bytes|type|scale|zero.?point|zp|min|max|addr\w*|crc\w*|sum)"
    r"\s*[:=]\s*$",
    re.I,
)
# What a hex dump or a debugger puts before and after the values on a line.
_MARGINS = re.compile(
    r"\A\s*(?:(?:row )?(?:0x)?[\da-f]+(?: <[^>]*>)?:\s|(?:0x)?[\da-f]{8}  |\[\s*\d+\] ?[=:])|\|.*",
    re.I,
)
_FEWEST_STRAY = 16  # numbers on one line, which no message has


class Stray(NamedTuple):
    """What may be left of a dump: a line that names a tensor, or numbers that follow no name."""

    line: int
    tensor: int | None


class _Words:
    """The values of one dump, as they are found line by line."""

    def __init__(self, line: int, index: int, size: int, prefix: str) -> None:
        self.line, self.index, self.size = line, index, size
        self.prefix = _like(prefix)
        self.words: list[str] = []
        self.flaw = ""
        self._width, self._is_unbroken = 0, False

    @property
    def is_dump(self) -> bool:
        """A message may name a tensor, and a later line hold a few numbers by chance."""
        return bool(self._width) or len(self.words) >= min(max(self.size, 1), _FEWEST_STRAY)

    @property
    def is_short(self) -> bool:
        return len(self.words) < self.size

    def has_room_for(self, words: Sequence[str]) -> bool:
        """Whether a further line of the same tensor is its next part, and no new dump."""
        return 0 < len(words) <= min(self._width, self.size - len(self.words))

    def add(self, line: int, words: list[str]) -> None:
        self._width = len(words) if line == self.line else self._width
        self._is_unbroken |= bool(words) and hex_words.is_unbroken(words[0])
        while len(self.words) + len(words) > self.size and words and not _is_value(words[-1]):
            words = words[:-1]  # such as "END"
        for word in (word for word in words if not (self.flaw or _is_value(word))):
            self.flaw = f"line {line} has {word[:40]!r} among its values"
        self.words += hex_words.in_bytes(words) if self._is_unbroken else words


def read(graph: Graph, lines: Sequence[str]) -> tuple[list[Printed], list[Stray]]:
    found = list(_scan(graph, lines))
    dumps = [x for x in found if isinstance(x, _Words) and x.is_dump]
    strays = [x for x in found if isinstance(x, Stray)]
    strays += [Stray(x.line, x.index) for x in found if isinstance(x, _Words) and not x.is_dump]
    radixes = {hex_words.radix(each.words) for each in dumps if not each.flaw}
    return [Printed(x.line, x.index, _content(graph, x, radixes)) for x in dumps], strays


def _scan(graph: Graph, lines: Sequence[str]) -> Iterator[_Words | Stray]:
    """Each dump is given at its first line, and filled afterwards."""
    last: _Words | None = None
    is_open = False  # whether lines of bare numbers still belong to it
    for number, line in enumerate(lines, 1):
        if (start := _START.search(line)) and not _counts_inputs_or_outputs(graph, start):
            index, words = int(start["index"]), _values(line[start.end() :])
            tensor = graph.tensors[index] if index < len(graph.tensors) else None
            if _NOT_VALUES.search(start[0]) or (tensor and _is_description(words, tensor)):
                words = []
            if not (last and last.index == index and last.has_room_for(words)):
                yield (
                    last := _Words(
                        number, index, tensor.size if tensor else 0, line[: start.start()]
                    )
                )
            last.add(number, words)
            is_open = last.is_short
        elif last and is_open and line.strip() and not start:
            last.add(number, words := _values(_MARGINS.sub("", last.prefix.sub("", line))))
            is_open = bool(words) or last.is_short
        elif len(line) > 2 * _FEWEST_STRAY and len(_values(line)) >= _FEWEST_STRAY:
            yield Stray(number, None)


def _values(text: str) -> list[str]:
    """Its words, if most are values. The others then show that it is garbled."""
    words = text.translate(SEPARATORS).split()
    return words if 2 * sum(map(_is_value, words)) > len(words) else []


@lru_cache(maxsize=2**16)
def _is_value(word: str) -> bool:
    return hex_words.is_hex(word) or is_number(word)


def _counts_inputs_or_outputs(graph: Graph, start: re.Match[str]) -> bool:
    """As in "Output tensor 0", where tensor 0 is no op's output."""
    index, role = int(start["index"]), (start["role"] or "").lower()
    if role == "input":
        return index < len(graph.inputs) and index in graph.stored_values
    return role == "output" and index < len(graph.outputs) and index not in graph.computed


def _is_description(words: Sequence[str], tensor: Tensor) -> bool:
    """Whether they give only its shape, its size or its address."""
    if not 0 < len(words) <= max(tensor.ndim, 1) + 1 or len(words) == tensor.size:
        return False
    numbers = [word for word in words if _is_value(word)]
    sizes = [tensor.shape, [tensor.size], [tensor.nbytes]]
    is_address = re.fullmatch(r"0x[\da-f]{8,16}", " ".join(numbers), re.I)
    return bool(is_address) or any(numbers == list(map(str, each)) for each in sizes)


def _like(prefix: str) -> re.Pattern[str]:
    """Matches what a logger puts before each line: this prefix, with other numbers."""
    stamp = re.sub(r"[A-Za-z=\s]+\Z", "", prefix[:200])  # the words before "tensor" are the user's
    parts = (r"\d+" if x.isdecimal() else re.escape(x) for x in re.findall(r"\d+|\S", stamp))
    return re.compile(r"\s*+".join([r"\A", *parts]))


def _content(graph: Graph, dump: _Words, radixes: set[int | None]) -> bytes | str | Gap:
    """`radixes` are those that the log's dumps show. One of only digits goes by the others."""
    if dump.flaw:
        return unusable(dump.index, dump.flaw)
    radix = hex_words.radix(dump.words)
    if radix is None and radixes >= {10, 16}:
        why = f"line {dump.line} may be in decimal or in hex, as the log has both; print 0x"
        return unusable(dump.index, why)
    if dump.index >= len(graph.tensors) or radix == 10 or 16 not in radixes:
        return " ".join(dump.words)
    try:
        return hex_words.decode(dump.words, graph.tensors[dump.index])
    except ValueError as error:
        return unusable(dump.index, f"line {dump.line}: {error}")

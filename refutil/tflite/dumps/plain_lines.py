"""Reads lines such as `tensor 3 12 -7 0`, from among whatever else a device prints."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from literal.files.formats.numbers import SEPARATORS, is_number, read_numbers
from refutil.tflite.dumps.dump import Gap, unusable
from refutil.tflite.dumps.printed import Printed
from refutil.tflite.graph import Graph, Tensor

# After the index may come a name, a shape or the like, up to a colon.
_START = re.compile(
    r"(?<![a-z])tensor[ \t_#\[]{0,4}(\d{1,9})\b(?!\.\d)\]?(.{0,200}(?::\s|:$|= )|\s*[:=])?",
    re.I | re.A,
)
_NOT_VALUES = re.compile(
    r"(shape|dim\w*|rank|size|len\w*|bytes|type|scale|zero.?point|zp|min|max|addr\w*|crc\w*|sum)"
    r"\s*[:=]\s*$",
    re.I,
)
_OFFSET = re.compile(r"\A\s*(?:0x)?[\da-f]+:\s", re.I)
_HEX = re.compile(r"[\da-f]+", re.I)
_LONGEST_HEX_VALUE = 16
_HEX_SHARE = 0.05  # of the words have a letter in hex. In decimal only garbled ones do


@dataclass
class _Words:
    """The values of one dump, as they are found line by line."""

    line: int
    index: int
    size: int
    prefix: re.Pattern[str]
    words: list[str]

    def __post_init__(self) -> None:
        self._width = len(self.words)

    def has_room_for(self, words: Sequence[str]) -> bool:
        """Whether a further line of the same tensor is its next part, and no new dump."""
        return 0 < len(words) <= min(self._width, self.size - len(self.words))


def read(graph: Graph, lines: Sequence[str]) -> list[Printed]:
    found = [each for each in _dumps(graph, lines) if each.words]
    lettered = sum(_is_bare_hex(word) for each in found for word in each.words)
    is_hex = lettered > _HEX_SHARE * sum(len(each.words) for each in found)
    return [
        Printed(
            each.line,
            each.index,
            _from_hex(each, graph.tensors[each.index])
            if is_hex and each.index < len(graph.tensors)
            else " ".join(each.words),
        )
        for each in found
    ]


def _dumps(graph: Graph, lines: Sequence[str]) -> Iterator[_Words]:
    last: _Words | None = None
    is_open = False  # whether lines of bare numbers still belong to it
    for number, line in enumerate(lines, 1):
        start = _START.search(line)
        words = _words(line[start.end() :]) if start else []
        if start and not _NOT_VALUES.search(start[0]) and _are_mostly_values(words):
            index = int(start[1])
            tensor = graph.tensors[index] if index < len(graph.tensors) else None
            if tensor and _states_shape(words, tensor):
                continue
            if last and last.index == index and last.has_room_for(words):
                last.words += words
            else:
                yield from [last] if last else ()
                size = tensor.size if tensor else 0
                last = _Words(number, index, size, _like(line[: start.start()]), words)
            while len(last.words) > last.size and not _is_value(last.words[-1]):
                last.words.pop()  # such as "END"
            is_open = len(last.words) < last.size
        elif last and is_open and line.strip():
            words = _words(_OFFSET.sub("", last.prefix.sub("", line)))
            if _are_mostly_values(words):
                last.words += words
            else:
                is_open = len(last.words) < last.size
    yield from [last] if last else ()


def _words(text: str) -> list[str]:
    """A run of hex digits that is too long for one value is a run of bytes."""
    words = text.translate(SEPARATORS).split()
    if words and len(words[0]) > _LONGEST_HEX_VALUE and _HEX.fullmatch(words[0]):
        return [word[at : at + 2] for word in words for at in range(0, len(word), 2)]
    return words


@lru_cache(maxsize=2**16)
def _is_value(word: str) -> bool:
    return bool(_HEX.fullmatch(word)) or is_number(word)


def _are_mostly_values(words: Sequence[str]) -> bool:
    return not words or 2 * sum(map(_is_value, words)) > len(words)


def _states_shape(words: Sequence[str], tensor: Tensor) -> bool:
    """As in "Input tensor 0: 1 96 96 3"."""
    sizes = [tensor.shape, [tensor.size], [tensor.nbytes]]
    return 0 < len(words) < tensor.size and any(words == list(map(str, each)) for each in sizes)


def _is_bare_hex(word: str) -> bool:
    return not word.isdecimal() and bool(_HEX.fullmatch(word))


def _like(prefix: str) -> re.Pattern[str]:
    """Matches what a logger puts before each line: this prefix, with other numbers."""
    stamp = re.sub(r"[A-Za-z\s]+\Z", "", prefix[:200])  # the words before "tensor" are the user's
    parts = (
        r"\d+" if part.isdecimal() else re.escape(part) for part in re.findall(r"\d+|\S", stamp)
    )
    return re.compile(r"\s*+".join([r"\A", *parts]))


def _from_hex(dump: _Words, tensor: Tensor) -> bytes | Gap:
    """A word for each value has its bits. Otherwise each word is a byte, as it lies in memory."""
    width = tensor.dtype.itemsize if len(dump.words) == tensor.size else 1
    try:
        text = " ".join(f"0x{word}" for word in dump.words)
        return read_numbers(text, np.dtype(f"int{8 * min(width, 8)}"), dump.line).tobytes()
    except ValueError as error:
        return unusable(dump.index, str(error))

"""Values that a device printed in hex, with or without 0x."""

import re
from collections.abc import Sequence

from refutil.tflite.graph import Tensor

_HEX = re.compile(r"(?:0x)?[\da-f]+", re.I | re.A)
_WIDEST = 16  # digits in one value
_LETTERED_SHARE = 0.05  # in hex, far more words have a letter; in decimal, only garbled ones do


def is_hex(word: str) -> bool:
    return bool(_HEX.fullmatch(word))


def is_unbroken(word: str) -> bool:
    """Whether it is too long for one value, and so a run of bytes."""
    return len(word) > _WIDEST + 2 and is_hex(word)


def in_bytes(words: Sequence[str]) -> list[str]:
    return [word[at : at + 2] for word in words for at in range(0, len(word), 2)]


def radix(words: Sequence[str]) -> int | None:
    """10 or 16, or None if the words do not tell."""
    if not all(map(is_hex, set(words))):
        return 10
    lettered = sum(not word.isdecimal() for word in words)
    return 16 if lettered > _LETTERED_SHARE * len(words) else None


def decode(words: Sequence[str], tensor: Tensor) -> bytes:
    """A word for each value has its bits. Otherwise the words are the bytes, as in memory."""
    if len(words) == 1 < tensor.size and len(words[0]) == 2 * tensor.nbytes:
        words = in_bytes(words)
    width = tensor.dtype.itemsize if len(words) == tensor.size else 1
    decoded = {word: _bits(word, width) for word in set(words)}
    return b"".join(map(decoded.__getitem__, words))


def _bits(word: str, width: int) -> bytes:
    number, limit = int(word, 16), 1 << 8 * width
    # %x prints a negative value as a whole int.
    if number >= limit and not any(-limit // 2 <= number - 2**bits < 0 for bits in (16, 32, 64)):
        raise ValueError(f"{word[:40]} does not fit in {width} byte(s)")
    return (number % limit).to_bytes(width, "little")

"""Numbers printed as UTF-8 text, between commas, semicolons or white space."""

import io
import math
import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.conversion import convert, exact_array
from literal.dtypes import DType

# Not parentheses: a spreadsheet's (2) is -2.
_SEPARATORS = str.maketrans(dict.fromkeys(',;"[]{}', " ") | {"\N{MINUS SIGN}": "-"})
_COMMENT = re.compile(r"^# .*", re.M)  # as np.savetxt writes a header
_FAULTS = {
    r'(?:^|[,;])[ \t]*(?:"")?[,;](?=[ \t]*"?[^\s,;"])': "has an empty field",
    r'\d,\d[\d.eE+-]*(?:"|[ \t;]+[-+]?\d)|;[-+\d]+,\d': "may have a comma inside a number; "
    "write numbers as 1234.5, and separate them all alike",
}
_BOOLS = {"false": 0, "true": 1}


def decode(data: bytes, dtype: DType) -> NDArray[Any]:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()  # any line ending
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text; save it as UTF-8, or name raw data .bin") from None
    text = _COMMENT.sub("", text)
    for pattern, fault in _FAULTS.items():
        if found := re.search(pattern, text, re.M):
            raise ValueError(f"line {_line_at(text, found.start())} {fault}")
    words = text.translate(_SEPARATORS).split()
    parsers: dict[str, Callable[[str], Any]] = {"float": _float, "complex": complex}
    parse = parsers.get(dtypes.kind(dtype), _integer)
    numbers = []
    for word in words:
        try:
            numbers.append(parse(word))
        except (ValueError, OverflowError, InvalidOperation):
            line = _line_at(text, _position(text, len(numbers)))
            raise ValueError(f"line {line}: cannot read {word[:40]!r} as {dtype}") from None
    if not dtypes.is_inexact(dtype):
        return convert(exact_array(numbers), dtype)
    wide = np.array(numbers, dtypes.wide_type(dtype))
    if dtypes.is_float(dtype):
        _break_false_ties(wide, words, dtype)
    return convert(wide, dtype, keep_finite=True)


def encode(array: NDArray[Any]) -> bytes:
    """A line per row of the last axis, with the fewest digits that read back exactly."""
    if not array.size:
        return b""
    if dtypes.is_float(array.dtype):
        narrow = array.astype(np.float32) if array.itemsize < 4 else array
        words = np.where(np.isnan(narrow) & np.signbit(narrow), "-nan", narrow.astype(str))
    else:
        words = dtypes.widen(array).astype(str)
    rows = words.reshape(-1, array.shape[-1] if array.ndim else 1).tolist()
    return "".join(",".join(row) + "\n" for row in rows).encode()


def _float(word: str) -> float:
    value = float.fromhex(word) if "p" in word or "P" in word else float(word)
    if math.isinf(value) and "inf" not in word.lower():
        raise OverflowError
    return value


def _integer(word: str) -> int:
    try:
        return int(word)
    except ValueError:
        lowered = word.lower()
    if lowered in _BOOLS:
        return _BOOLS[lowered]
    if "0x" in lowered:
        return int(word, 16)
    number = Decimal(word)  # np.savetxt prints integers as 1.000000000000000000e+00
    if number.adjusted() > 20 or number != number.to_integral_value():
        raise ValueError
    return int(number)


def _break_false_ties(wide: NDArray[np.float64], words: list[str], dtype: DType) -> None:
    """Reading can land just between two values of `dtype`, and rounding again would then err."""
    with np.errstate(invalid="ignore"):
        ties = np.abs(wide / dtypes.ulp_size(wide, dtype)) % 1 == 0.5
    for place in np.flatnonzero(ties):
        if "p" not in words[place].lower():
            side = int(Decimal(words[place]).compare(Decimal(wide[place])))
            wide[place] = np.nextafter(wide[place], side * np.inf if side else wide[place])


def _position(text: str, word_number: int) -> int:
    words = re.finditer(r"\S+", text.translate(_SEPARATORS))
    return next(word.start() for number, word in enumerate(words) if number == word_number)


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1

"""Numbers as C, Python and spreadsheets print them, read without rounding twice."""

import itertools
import math
import re
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.conversion import LossyConversionError, convert, exact_array
from literal.dtypes import DType

# Not parentheses: a spreadsheet's (2) is -2.
SEPARATORS = str.maketrans(dict.fromkeys(',;"[]{}', " ") | {"\N{MINUS SIGN}": "-"})

_NAMED_INTEGERS = {"false": 0, "true": 1} | {
    f"{name}_{end}": int(getattr(np.iinfo(name), end))
    for name in (f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
    for end in ("min", "max")
}
# As glibc and Microsoft's two C libraries print them.
_NAN = re.compile(r"([-+]?)(nan\(\w*\)|1\.#(ind|qnan|snan)0*)")
_INFINITY = re.compile(r"([-+]?)1\.#inf0*")
_INTEGER_SUFFIX = re.compile(r"(?<=[\da-f])(ul{0,2}|l{1,2}u?)$")
_PARSE_ERRORS = (ValueError, OverflowError, InvalidOperation)
_ELIDED = ": values were left out when it was printed; print them all, or use np.save"


def is_number(word: str) -> bool:
    for dtype in np.float64, np.int64, np.complex128:
        try:
            _parse(word, np.dtype(dtype))
        except _PARSE_ERRORS:
            continue
        return True
    return False


def read_numbers(text: str, dtype: DType, first_line: int = 1) -> NDArray[Any]:
    """The words of `text`, between white space. An error names the line of a bad one."""
    words = text.split()

    def refuse(position: int, reason: str) -> NoReturn:
        word = next(itertools.islice(re.finditer(r"\S+", text), position, None))
        line = first_line + text.count("\n", 0, word.start())
        raise ValueError(f"line {line}: {reason}") from None

    try:
        values = _plain(words, dtype)
    except _PARSE_ERRORS:
        numbers: list[Any] = []
        for position, word in enumerate(words):
            try:
                numbers.append(_parse(word, dtype))
            except _PARSE_ERRORS:
                refuse(position, f"cannot read {word[:40]!r} as {dtype}{_ELIDED * (word == '...')}")
        is_exact = not dtypes.is_inexact(dtype)
        values = exact_array(numbers) if is_exact else np.array(numbers, dtypes.wide_type(dtype))
    if dtypes.is_float(dtype):
        _break_false_ties(values, words, dtype)
    try:
        return convert(values, dtype, keep_finite=True)
    except LossyConversionError as error:
        refuse(error.index[0], f"{dtype} cannot hold {words[error.index[0]][:40]}")


def _plain(words: list[str], dtype: DType) -> NDArray[Any]:
    """The quick way, for words that Python itself reads."""
    if dtypes.is_complex(dtype):
        return np.fromiter(map(complex, words), np.complex128, len(words))
    if not dtypes.is_float(dtype):
        return np.fromiter(map(int, words), np.int64, len(words))
    values = np.fromiter(map(float, words), np.float64, len(words))
    for position in np.flatnonzero(np.isinf(values)):
        _float(words[position].lower())  # raises if it only overflowed
    return values


def _parse(word: str, dtype: DType) -> Any:
    word = word.lower()
    if dtypes.is_complex(dtype):
        return complex(word)
    if not dtypes.is_float(dtype):
        return _integer(word, dtype)
    value = _float(word)
    if dtype.itemsize > 4 and word.endswith("f") and math.isfinite(value):
        return float(read_numbers(word, np.dtype(np.float32))[0])  # in C, 0.1f is not 0.1
    return value


def _float(word: str) -> float:
    if "n" in word or "#" in word:
        return float(_INFINITY.sub(r"\1inf", _NAN.sub(r"\1nan", word)))
    word = _without_suffix(word)
    value = float.fromhex(word) if "p" in word else float(word)
    if math.isinf(value):
        raise OverflowError
    return value


def _without_suffix(word: str) -> str:
    return word[:-1] if word[-1] in "ful" and word[-2:-1] in "0123456789." else word


def _integer(word: str, dtype: DType) -> int:
    if word in _NAMED_INTEGERS:
        return _NAMED_INTEGERS[word]
    word = _INTEGER_SUFFIX.sub("", word)
    if "0x" in word:
        return _twos_complement(int(word, 16), dtype)
    number = Decimal(word)  # np.savetxt prints integers as 1.000000000000000000e+00
    if number.adjusted() > 20 or number != number.to_integral_value():
        raise ValueError
    return int(number)


def _twos_complement(pattern: int, dtype: DType) -> int:
    """%x prints a negative value's bits: those of its type, or of a wider one."""
    low, high = dtypes.integer_range(dtype)
    own_width = (high - low).bit_length()
    for width in own_width, 8, 16, 32, 64:
        if width >= own_width and low <= pattern - 2**width < 0:
            return int(pattern - 2**width)
    return pattern


def _break_false_ties(wide: NDArray[np.float64], words: list[str], dtype: DType) -> None:
    """Reading can land just between two values of `dtype`, and rounding again would then err."""
    with np.errstate(invalid="ignore"):
        ties = np.abs(wide / dtypes.ulp_size(wide, dtype)) % 1 == 0.5
    for place in np.flatnonzero(ties):
        if "p" not in (word := _without_suffix(words[place].lower())):
            side = int(Decimal(word).compare(Decimal(wide[place])))
            wide[place] = np.nextafter(wide[place], side * np.inf if side else wide[place])

"""An array as source code: a C definition, nested brackets, or what Python's `repr` prints."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.conversion import convert
from literal.dtypes import DType
from literal.files.formats import c_definition
from literal.files.formats.layout import Layout
from literal.files.formats.numbers import SEPARATORS, read_numbers
from literal.progress import progress_bar

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|//[^\n]*|^# [^\n]*", re.M | re.S)
_CODE = re.compile(r"\A\s*[\[{]|[\]\w]\s*=\s*[\[{]|(?:[aA]rray|[tT]ensor)\(")
_MATLAB = re.compile(r"(\s*\[[^\[\];]*+(?:;[^\[\];]*+)+\])[;\s]*")
_ASSIGNMENT = re.compile(r"\A[^=\[{(]{0,400}=\s*(?=[\[{]|[\w.]+\()")
_OCTAL = re.compile(r"(?<![\w.])(?<![eEpP][-+])0\d+(?![\d.eE])")
# What NumPy, JAX, PyTorch and TensorFlow print before and after the values.
_CALL = re.compile(r"\b[\w.]*(?:[aA]rray|[tT]ensor)\(")
_SCALAR = re.compile(r"\bnp\.\w+\(([^()]*)\)")
_TYPE_NAME = re.compile(r"\bdtype=(?:torch\.)?(\w+)|\bnp\.(\w+)\(")
_WRAPPING = re.compile(
    r"Parameter containing:|<tf\.\w+[^<>]{0,400}?numpy=|(?:,\s*\w+=(?:\([^()]*\)|[^,()]*))*\)>?"
)
_EMPTY_ITEM = re.compile(r"[\[{,]\s*,")
_BRACKET = re.compile(r"[\[\]{}]")
_WORD_END = re.compile(r"[\s,\[\]{}]|\Z")
_PIECE_SIZE = 2**19


def is_code(head: str) -> bool:
    """Whether a text that starts with `head` is source code, and not lines of numbers."""
    return bool(_CODE.search(_COMMENT.sub("", head)) or re.search(r"^(?!# ).*/\*", head, re.M))


def read(text: str, dtype: DType) -> tuple[NDArray[Any], Layout]:
    text = _COMMENT.sub(_blanked, text)
    definition = c_definition.find(text)
    if definition is None:
        values = _values(text := _unwrapped(text, dtype), dtype)
        return values, Layout(_nesting(text) or values.shape)
    # In a wider signed type, 0xfe is 254.
    declared = definition.signed_type
    if declared is not None and dtypes.is_integer(dtype) and declared.itemsize > dtype.itemsize:
        values = convert(_values(definition.values, declared), dtype)
    else:
        values = _values(definition.values, dtype)
    shape = _nesting(definition.values)
    if definition.shape is not None:
        if (size := math.prod(definition.shape)) != values.size:
            raise ValueError(f"it declares {size:,} values, but lists {values.size:,}")
        shape = definition.shape
    return values, Layout(shape, header=definition.other_numbers)


def _values(text: str, dtype: DType) -> NDArray[Any]:
    if found := _EMPTY_ITEM.search(text):
        raise ValueError(f"line {_line_at(text, found.end())} has an empty field")
    if "{" in text and (found := _OCTAL.search(text)):
        raise ValueError(f"line {_line_at(text, found.start())}: C would read {found[0]} as octal")
    content, line = bytearray(), 1
    for piece in _pieces(text):
        content += read_numbers(piece, dtype, line).tobytes()
        line += piece.count("\n")
    return np.frombuffer(content, dtype)


def _unwrapped(text: str, dtype: DType) -> str:
    """Takes away what stands around the brackets, having checked the type that `repr` names."""
    text = _ASSIGNMENT.sub(_blanked, text)
    if rows := _MATLAB.fullmatch(text):
        return f"[{rows[1].replace(';', '],[')}]"
    if "(" not in text:
        return text
    known = {each.name for each in dtypes.ELEMENT_TYPES}
    for name in {each[1] or each[2] for each in _TYPE_NAME.finditer(text)} & known - {dtype.name}:
        raise ValueError(f"it says that it holds {name}, not {dtype}")
    text, calls = _CALL.subn(" ", _SCALAR.sub(r"\1", text))
    if dtypes.is_complex(dtype):
        text = re.sub(r"(?<=[\d.]) +(?=[-+][^\s,]*j)", "", text)  # NumPy aligns the two parts
    return _WRAPPING.sub(_blanked, text) if calls else text


def _pieces(text: str) -> Iterator[str]:
    """The text with spaces for separators, cut between words."""
    if len(text) <= _PIECE_SIZE:  # a bar for each pair of brackets would be slow
        yield text.translate(SEPARATORS)
        return
    start = 0
    with progress_bar("parsing", len(text), "B") as progress:
        while start < len(text):
            found = _WORD_END.search(text, start + _PIECE_SIZE)
            end = found.start() if found else len(text)
            yield text[start:end].translate(SEPARATORS)
            progress.update(end - start)
            start = end


def _nesting(text: str) -> tuple[int, ...]:
    """The shape that the brackets give; () if there are none."""
    lengths: dict[int, set[tuple[int, int]]] = defaultdict(set)
    stack, position = [[0, 0]], 0  # the numbers of values and of lists in each open bracket
    for bracket in itertools.chain(_BRACKET.finditer(text), [None]):
        between = text[position : bracket.start() if bracket else None]
        stack[-1][0] += sum(len(piece.split()) for piece in _pieces(between))
        if bracket is None:
            break
        position = bracket.end()
        if bracket[0] in "[{":
            stack[-1][1] += 1
            stack.append([0, 0])
        elif len(stack) == 1:
            raise ValueError(f"line {_line_at(text, position)} closes a bracket that is not open")
        else:
            values, lists = stack.pop()
            lengths[len(stack)].add((values, lists))
    if len(stack) > 1:
        raise ValueError("a bracket in it is never closed; is it truncated?")
    values, lists = stack[0]
    if lists and values:
        raise ValueError("it has values both inside and outside its brackets")
    shape = [lists] * (lists > 1)
    for _, found in sorted(lengths.items()):
        if len(found) > 1 or all(min(found)):
            raise ValueError("its brackets hold lists of unequal lengths")
        shape.append(sum(min(found)))
    return tuple(shape)


def _blanked(found: re.Match[str]) -> str:
    """Keeps the line breaks, so that a message can name a line."""
    return " " + "\n" * found[0].count("\n")


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1

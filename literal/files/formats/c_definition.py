"""Finds the one array that a C file defines."""

import re
from dataclasses import dataclass

import numpy as np

from literal.dtypes import DType

_DEFINITION = re.compile(r"\b(\w+)\s*((?:\[[^\]\n]*\]\s*)+)[^=;{\[]{0,200}=\s*(?=\{)")
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+\(?([-+.\d][^\s)]*)", re.M)
_SCALAR = re.compile(r"=\s*([-+.\d][^\s;]*)\s*;")
_SIGNED_TYPE = re.compile(r"(?<!unsigned )\b(int16_t|int32_t|int64_t|short|int)\b[^;\n]*$")
_NO_COMMA = re.compile(r"\s(?<=[\w.]\s)\s*+[^\s,}]")


@dataclass(frozen=True)
class Definition:
    """An array's definition.

    Attributes:
        values: its braces and what is in them, on the lines on which the file has them.
        shape: the one that it declares, if the file gives every size.
        signed_type: the one that it declares, if that is a signed integer type wider than a byte.
        other_numbers: the values of the file's macros and scalars, such as a scale.
    """

    values: str
    shape: tuple[int, ...] | None
    signed_type: DType | None
    other_numbers: tuple[str, ...]


def find(text: str) -> Definition | None:
    """`text` has no comments."""
    definitions = list(_DEFINITION.finditer(text))
    names = {each[1] for each in definitions}
    # Our own headers define NAME_shape beside each array.
    arrays = [d for d in definitions if not (d[1].endswith("_shape") and d[1][:-6] in names)]
    if len(arrays) > 1:
        listed = ", ".join(each[1] for each in arrays[:4])
        raise ValueError(f"it defines {len(arrays)} arrays ({listed}), where one is needed")
    if not arrays:
        return None
    (array,) = arrays
    values, _, after = text[array.end() :].partition(";")
    before = text[: array.start()]
    values = "\n" * text.count("\n", 0, array.end()) + values
    if found := _NO_COMMA.search(values):
        line = values.count("\n", 0, found.start()) + 1
        raise ValueError(f"line {line} lacks a comma, or holds an expression")
    macros = dict(_MACRO.findall(f"{before}\n{after}"))
    sizes = [macros.get(each, each) for each in re.findall(r"\[\s*(.*?)\s*\]", array[2])]
    declared = _SIGNED_TYPE.search(before[-200:])
    name = declared and {"short": "int16", "int": "int32"}.get(declared[1], declared[1][:-2])
    shapes = [text[each.end() :].partition(";")[0] for each in definitions if each is not array]
    return Definition(
        values,
        tuple(map(int, sizes)) if all(map(str.isdecimal, sizes)) else None,
        np.dtype(name) if name else None,
        (*macros.values(), *_SCALAR.findall(f"{before}\n{after}"), *shapes),
    )

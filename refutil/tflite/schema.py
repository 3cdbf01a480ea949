"""Translates between our names and those of LiteRT's schema module."""

import re
from collections.abc import Mapping
from functools import cache
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from literal.extras import import_extra

IDENTIFIER = b"TFL3"
VERSION = 3
MEMORY_PLAN = b"OfflineMemoryAllocation"
"""The metadata that fixes where in TFLM's arena each tensor lies."""

# The schema module does not say which fields are enums.
_ENUMS = {
    "activation": "ActivationFunctionType",
    "kernel_type": "LSTMKernelType",
    "mode": "MirrorPadMode",
    "padding": "Padding",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
}
_UNIONS = "BuiltinOptions", "BuiltinOptions2"


class Definition(Protocol):
    """What is needed of an op to read and write its options. `options` has their defaults."""

    opcode: str | None
    options_table: str | None
    options: dict[str, Any]


def module() -> ModuleType:
    return import_extra("ai_edge_litert.schema_py_generated", "tflite")


@cache
def names(enum: str) -> dict[int, str]:
    members = vars(getattr(module(), enum)).items()
    return {code: name for name, code in members if not name.startswith("_")}


def code(enum: str, name: str) -> int:
    if name not in names(enum).values():
        raise ValueError(f"{name!r} is not in the schema's {enum}")
    return int(getattr(getattr(module(), enum), name))


def type_code(dtype: DType) -> int:
    return code("TensorType", dtype.name.upper())


def read_options(kernel: Definition, operator: Any) -> dict[str, Any]:
    """The options that the kernel takes, and any other that is set."""
    if kernel.options_table is None:
        return {}
    empty, table = _new_table(kernel), getattr(operator, _union(kernel)[1])
    # Where the table is absent, the runtimes zero every field, whatever the schema's default.
    present = type(table) is type(empty)
    options = {}
    for name, field in _fields(empty).items():
        default = getattr(empty, field)
        value = getattr(table, field) if present else type(default)()
        if isinstance(value, np.ndarray):
            value = tuple(value.tolist())
        if name in kernel.options or value:
            options[name] = _decode(name, value)
    return options


def write_options(kernel: Definition, options: Mapping[str, Any], operator: Any) -> None:
    table = _new_table(kernel)
    fields = _fields(table)
    for name, value in {**kernel.options, **options}.items():
        if name not in fields:
            raise ValueError(f"{kernel.opcode} has no option {name}")
        setattr(table, fields[name], _encode(name, value))
    union, field = _union(kernel)
    setattr(operator, field, table)
    setattr(operator, f"{field}Type", code(union, str(kernel.options_table)))


def _union(kernel: Definition) -> tuple[str, str]:
    """The schema's union that holds the op's table, and an operator's field for it."""
    union = next(each for each in _UNIONS if kernel.options_table in names(each).values())
    return union, f"b{union[1:]}"


def _new_table(kernel: Definition) -> Any:
    return getattr(module(), f"{kernel.options_table}T")()


def _fields(table: Any) -> dict[str, str]:
    """The table's field for each option."""
    snake = {re.sub("([A-Z])", r"_\1", field).lower(): field for field in vars(table)}
    return {name.replace("fused_activation_function", "activation"): snake[name] for name in snake}


def _decode(name: str, value: Any) -> Any:
    if name in _ENUMS:
        return names(_ENUMS[name]).get(value, str(value))
    return names("TensorType").get(value, str(value)).lower() if name.endswith("_type") else value


def enum_as_number(name: str, value: Any) -> Any:
    """The value of the option `name`, or its number if it is one of an enum."""
    return code(_ENUMS[name], value) if name in _ENUMS else value


def _encode(name: str, value: Any) -> Any:
    if name.endswith("_type") and name not in _ENUMS:
        return type_code(dtypes.element_type(value))
    return enum_as_number(name, value)

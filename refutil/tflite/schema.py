"""Translates between our names and those of LiteRT's schema module."""

import re
from collections.abc import Mapping
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from literal import dtypes
from literal.dtypes import DType
from literal.extras import import_extra
from refutil.tflite.kernel import Kernel

IDENTIFIER = b"TFL3"
VERSION = 3
MEMORY_PLAN = b"OfflineMemoryAllocation"
"""The metadata that fixes where in TFLM's arena each tensor lies."""

# The schema module does not say which fields are enums.
_ENUMS = {"activation": "ActivationFunctionType", "padding": "Padding"} | {
    "weights_format": "FullyConnectedOptionsWeightsFormat"
}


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


def read_options(kernel: Kernel, table: Any) -> dict[str, Any]:
    """The options that the kernel takes, and any other that is set."""
    if kernel.options_table is None:
        return {}
    empty = _new_table(kernel)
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


def write_options(kernel: Kernel, options: Mapping[str, Any]) -> Any:
    table = _new_table(kernel)
    fields = _fields(table)
    for name, value in {**kernel.options, **options}.items():
        if name not in fields:
            raise ValueError(f"{kernel.opcode} has no option {name}")
        setattr(table, fields[name], _encode(name, value))
    return table


def _new_table(kernel: Kernel) -> Any:
    return getattr(module(), f"{kernel.options_table}T")()


def _fields(table: Any) -> dict[str, str]:
    """The table's field for each option."""
    snake = {re.sub("([A-Z])", r"_\1", field).lower(): field for field in vars(table)}
    return {name.replace("fused_activation_function", "activation"): snake[name] for name in snake}


def _decode(name: str, value: Any) -> Any:
    if name.endswith("_type"):
        return names("TensorType").get(value, str(value)).lower()
    return names(_ENUMS[name]).get(value, str(value)) if name in _ENUMS else value


def _encode(name: str, value: Any) -> Any:
    if name.endswith("_type"):
        return type_code(dtypes.element_type(value))
    return code(_ENUMS[name], value) if name in _ENUMS else value

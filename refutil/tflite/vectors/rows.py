"""A case as a row of the index header's table.

A golden file records its row, so that a folder is indexed without opening every case.
"""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.c_header import number_in_c
from refutil.tflite import registry
from refutil.tflite.vectors.header import CaseHeader, contents_of, is_array
from refutil.tflite.vectors.vector import Vector


class Field(TypedDict):
    """A number, or an array if it has a `shape`. `text` is a literal or an identifier.

    An array that no header defines has `values` instead.
    """

    dtype: str
    shape: NotRequired[list[int]]
    text: NotRequired[str]
    values: NotRequired[NDArray[Any]]


class Row(TypedDict):
    """`guard` is that of the case's own header, if the row needs that header."""

    table: str
    profile: str
    rule: str
    asks: list[str]
    guard: str | None
    fields: dict[str, Field]


def row_in_header(vector: Vector, header: CaseHeader) -> Row:
    return _row(vector, header.contents, header.identifiers, header.guard)


def row_with_own_arrays(vector: Vector) -> Row:
    return _row(vector, contents_of(vector), {}, None)


def _row(
    vector: Vector, contents: Mapping[str, Any], identifiers: Mapping[str, str], guard: str | None
) -> Row:
    fields = _absent_operands(vector)
    for name, value in contents.items():
        if not is_array(value):
            fields[name] = _number(value)
            continue
        fields[name] = Field(dtype=value.dtype.name, shape=list(value.shape))
        if name in identifiers:
            fields[name]["text"] = identifiers[name]
        else:
            fields[name]["values"] = value
    return Row(
        table=vector.table,
        profile=vector.profile,
        rule=str(choice.rule) if (choice := vector.choice) else "",
        asks=list(vector.asks),
        guard=guard,
        fields=fields,
    )


def _number(value: Any) -> Field:
    """Integers take 32 bits where those suffice, as a kernel's parameters do."""
    number = np.asarray(value)
    is_short = isinstance(value, int) or number.itemsize < 4
    if number.dtype.kind in "biu" and is_short and -(2**31) <= value < 2**31:
        number = number.astype(np.int32)
    elif dtypes.is_float(number.dtype) and is_short:
        number = number.astype(np.float32)
    return Field(dtype=number.dtype.name, text=number_in_c(number))


def _absent_operands(vector: Vector) -> dict[str, Field]:
    """So that a test that reads `bias` compiles even if no case of the folder has one."""
    op, kernel = vector.model.ops[0], registry.find(vector.op)
    present = {name for name, i in zip(kernel.operands, op.inputs, strict=False) if i is not None}
    data = op.inputs[kernel.typed_by]
    assert data is not None
    usual = {"float32": "float32", "int16": "int64"}.get(vector.model.tensors[data].dtype.name)
    return {
        name: Field(dtype=usual or "int32" if name == "bias" else "void", shape=[0], text="NULL")
        for slot, name in enumerate(kernel.operands)
        if kernel.is_constant(slot) and name not in present
    }

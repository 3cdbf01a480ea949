"""Reads the flatbuffer that TFLM's `layer_by_layer` tool writes."""

import struct
from collections.abc import Iterator
from typing import Any

from literal.extras import import_extra
from refutil.tflite.graph import Graph

# Each field's place in its table's vtable, from the tool's layer_by_layer_schema.fbs.
_INPUTS, _SUBGRAPHS = 4, 6
_OUTPUTS, _SUBGRAPH_INDEX = 4, 6
_INPUT_INDEX, _TENSOR_INDEX, _DATA, _SIZE = 4, 6, 12, 14
_MOST_TABLES = 100_000


def read(graph: Graph, data: bytes) -> dict[int, bytes] | None:
    """The bytes of each tensor of the main graph; None if `data` is no whole file of that kind."""
    flatbuffers = import_extra("flatbuffers", "tflite")
    try:
        root = flatbuffers.Table(data, int.from_bytes(data[:4], "little"))
        # The tool records every input that it tried, and the tensors after the last.
        inputs = {_number(x, _INPUT_INDEX): _content(x) for x in _tables(root, _INPUTS)}
        main = next(x for x in _tables(root, _SUBGRAPHS) if not _number(x, _SUBGRAPH_INDEX))
        outputs = {_number(x, _TENSOR_INDEX): _content(x) for x in _tables(main, _OUTPUTS)}
    except (struct.error, ValueError, TypeError, IndexError, StopIteration):
        return None
    if set(outputs) != set(graph.computed) or set(inputs) != set(range(len(graph.inputs))):
        raise ValueError("its tensors are not this model's; was layer_by_layer run on another?")
    found = {graph.inputs[position]: content for position, content in inputs.items()} | outputs
    return {index: bytes(content) for index, content in found.items()}


def _tables(table: Any, field: int) -> Iterator[Any]:
    count = table.VectorLen(offset) if (offset := table.Offset(field)) else 0
    if count > _MOST_TABLES:
        raise ValueError
    for place in range(count):
        yield type(table)(table.Bytes, table.Indirect(table.Vector(offset) + 4 * place))


def _number(table: Any, field: int) -> int:
    offset = table.Offset(field)
    return int(struct.unpack_from("<I", table.Bytes, table.Pos + offset)[0]) if offset else 0


def _content(table: Any) -> memoryview:
    offset = table.Offset(_DATA)
    start, size = (table.Vector(offset), table.VectorLen(offset)) if offset else (0, 0)
    content = memoryview(table.Bytes)[start : start + size]
    if len(content) != _number(table, _SIZE):
        raise ValueError
    return content

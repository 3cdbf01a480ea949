"""Reads a .tflite file into a graph."""

import os
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from refutil.tflite import registry, schema
from refutil.tflite.graph import Graph, Op
from refutil.tflite.stored_tensors import ints, read_tensor, unpacked_size

Model: TypeAlias = Graph | bytes | bytearray | memoryview | str | os.PathLike[str]

MAX_OBJECTS = 100_000
"""The most tensors, ops and levels of sparse tensors, together, that a model may have."""

SPARE_BYTES, MAX_GROWTH = 2**28, 32
"""Once unpacked, its tensors may take this many bytes, and so many for each byte of its file."""


def load(model: Model) -> Graph:
    """The graph of a model's path or bytes. Ops that have no kernel load, but do not run."""
    if isinstance(model, Graph):
        return model
    if isinstance(model, bytes | bytearray | memoryview):
        return _parse(bytes(model))
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"expected a model's path, bytes or graph, got {type(model).__name__}")
    try:
        with Path(model).open("rb") as file:
            head = file.read(8)
            _check_identifier(head)
            return _parse(head + file.read())
    except ValueError as error:
        raise ValueError(f"{model}: {error}") from error


def _check_identifier(content: bytes) -> None:
    if content[4:8] != schema.IDENTIFIER:
        raise ValueError("not a TFLite model: it lacks the identifier TFL3")


def _parse(content: bytes) -> Graph:
    _check_identifier(content)
    model = _unpack(content)
    if model.version != schema.VERSION:
        raise ValueError(f"the model has schema version {model.version}, not {schema.VERSION}")
    if not model.subgraphs:
        raise ValueError("the model has no graph")
    _check_unpacked_size(model, SPARE_BYTES + MAX_GROWTH * len(content))
    buffers = [_buffer(each, content) for each in model.buffers or []]
    for op in (op for subgraph in model.subgraphs for op in subgraph.operators or []):
        if op.largeCustomOptionsOffset > 1:
            op.customOptions = bytes(
                _appended(op.largeCustomOptionsOffset, op.largeCustomOptionsSize, content)
            )
            op.largeCustomOptionsOffset = op.largeCustomOptionsSize = 0
    main, *others = (_graph(each, model.operatorCodes or [], buffers) for each in model.subgraphs)
    metadata = [each for each in model.metadata or [] if each.name and each.buffer < len(buffers)]
    graph = replace(
        main,
        subgraphs=tuple(others),
        metadata=tuple((each.name, bytes(buffers[each.buffer])) for each in metadata),
        signatures=tuple(model.signatureDefs or ()),
    )
    object.__setattr__(graph, "source", content)
    return graph


def _unpack(content: bytes) -> Any:
    module = schema.module()
    try:
        root = module.Model.GetRootAs(content)
        count = root.SubgraphsLength()
        for position in range(min(count, MAX_OBJECTS)):
            subgraph = root.Subgraphs(position)
            count += subgraph.TensorsLength() + subgraph.OperatorsLength()
            count += _sparse_levels(subgraph) if count <= MAX_OBJECTS else 0
        if count <= MAX_OBJECTS:
            return module.ModelT.InitFromObj(root)
    except (struct.error, ValueError, TypeError, IndexError, OverflowError) as error:
        raise ValueError("the model is truncated or damaged") from error
    raise ValueError(f"the model is damaged, or past the limit of {MAX_OBJECTS:,} tensors and ops")


def _sparse_levels(subgraph: Any) -> int:
    """Each becomes an object, and any number of tensors may point to one long list of them."""
    tensors = map(subgraph.Tensors, range(subgraph.TensorsLength()))
    return sum(found.DimMetadataLength() for each in tensors if (found := each.Sparsity()))


def _check_unpacked_size(model: Any, limit: int) -> None:
    """Sparse tensors are held dense, and tensors may share a buffer, so a file sets no bound."""
    graphs = (subgraph.tensors or [] for subgraph in model.subgraphs)
    total = sum(unpacked_size(each, tensors) for tensors in graphs for each in tensors)
    if total > limit:
        raise ValueError(
            f"its sparse and packed tensors and its scales would unpack to {total:,} bytes, "
            f"past the limit of {limit:,} for a file of its size"
        )


def _buffer(buffer: Any, content: bytes) -> memoryview:
    if buffer.offset <= 1:
        return memoryview(b"" if buffer.data is None else buffer.data)
    return _appended(buffer.offset, buffer.size, content)


def _appended(offset: int, size: int, content: bytes) -> memoryview:
    """Large models keep their weights and custom options after the flatbuffer."""
    if offset + size > len(content):
        raise ValueError("the model is truncated: a buffer lies past its end")
    return memoryview(content)[offset : offset + size]


def _graph(subgraph: Any, codes: list[Any], buffers: list[memoryview]) -> Graph:
    tensors = []
    for index, stored in enumerate(subgraph.tensors or []):
        try:
            tensors.append(read_tensor(stored, subgraph.tensors, buffers))
        except ValueError as error:
            raise ValueError(f"tensor {index}: {error}") from error
    ops = [_op(position, each, codes) for position, each in enumerate(subgraph.operators or [])]
    written = {*ints(subgraph.inputs), *(i for op in ops for i in op.outputs + op.intermediates)}
    for index, each in enumerate(tensors):
        # An empty constant, such as the shape of a scalar, has no bytes to tell it by.
        if each.size == 0 and index not in written and not each.unsupported:
            tensors[index] = replace(each, data=np.empty(each.shape, each.dtype))
    return Graph(tuple(tensors), tuple(ops), ints(subgraph.inputs), ints(subgraph.outputs))


def _op(position: int, stored: Any, codes: list[Any]) -> Op:
    if stored.opcodeIndex >= len(codes):
        raise ValueError(
            f"op {position}: opcode {stored.opcodeIndex} is out of range; there are {len(codes)}"
        )
    code = codes[stored.opcodeIndex]
    number = max(code.builtinCode, code.deprecatedBuiltinCode)  # old models set only the second
    name = schema.names("BuiltinOperator").get(number, f"BUILTIN_{number}")
    inputs = tuple(None if index == -1 else index for index in ints(stored.inputs))
    outputs = ints(stored.outputs)
    if definition := registry.definition(name):
        options = schema.read_options(definition, stored)
        inner = ints(stored.intermediates)
        return Op(name, inputs, outputs, options, code.version, intermediates=inner)
    if name == "CUSTOM":
        name = f"CUSTOM:{(code.customCode or b'').decode(errors='replace')}"
    return Op(name, inputs, outputs, version=code.version, stored=(stored, code))

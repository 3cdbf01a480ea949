"""Changes a few bytes of a model's file, so that all else stays just as the user has it."""

import struct
from collections.abc import Sequence
from typing import Any

from refutil.tflite import schema

# Where the schema's tables list these fields: 4, and 2 for each field before.
_MODEL_SUBGRAPHS, _MODEL_SIGNATURES = 8, 18
_SUBGRAPH_OUTPUTS = 8
_METADATA_NAME = 4
_QUANTIZED_DIMENSION = 16


def with_outputs(content: bytes, outputs: Sequence[int]) -> bytes:
    """The model with these outputs. Their list is appended, and the old one left unused."""
    patched = bytearray(content + bytes(-len(content) % 4))
    model = schema.module().Model.GetRootAs(content)
    if model.Subgraphs(0).OutputsIsNone():
        raise ValueError("the model has no list of outputs")
    field = _place(model.Subgraphs(0), _SUBGRAPH_OUTPUTS)
    struct.pack_into("<I", patched, field, len(patched) - field)
    for metadata in map(model.Metadata, range(model.MetadataLength())):
        if metadata.Name() == schema.MEMORY_PLAN:  # it would put outputs on top of each other
            name = metadata._tab.Indirect(_place(metadata, _METADATA_NAME))
            patched[name + 4] = ord("_")
    return bytes(patched + struct.pack(f"<I{len(outputs)}i", len(outputs), *outputs))


def with_main_graph(content: bytes, number: int) -> bytes:
    """The model with subgraph `number` and subgraph 0 swapped, and so with no signatures."""
    patched = bytearray(content)
    model = schema.module().Model.GetRootAs(content)
    slots = model._tab.Vector(model._tab.Offset(_MODEL_SUBGRAPHS))
    for slot, other in (0, number), (number, 0):
        field = slots + 4 * slot
        struct.pack_into("<I", patched, field, model.Subgraphs(other)._tab.Pos - field)
    struct.pack_into("<I", patched, model._tab.Indirect(_place(model, _MODEL_SIGNATURES)), 0)
    return bytes(patched)


def with_bias_axes_mended(content: bytes) -> bytes:
    """Early converters gave a bias the quantized dimension of its filter, which it lacks."""
    patched = bytearray(content)
    subgraph = schema.module().Model.GetRootAs(content).Subgraphs(0)
    for tensor in map(subgraph.Tensors, range(subgraph.TensorsLength())):
        quantization = tensor.Quantization()
        is_per_channel = quantization and quantization.ScaleLength() > 1
        if is_per_channel and tensor.ShapeLength() == 1 and quantization.QuantizedDimension():
            struct.pack_into("<i", patched, _place(quantization, _QUANTIZED_DIMENSION), 0)
    return bytes(patched)


def _place(table: Any, field: int) -> int:
    return int(table._tab.Pos + table._tab.Offset(field))

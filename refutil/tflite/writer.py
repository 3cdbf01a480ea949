"""Writes a graph as a .tflite file."""

import copy
from typing import Any

from numpy.typing import NDArray

from literal.extras import import_extra
from refutil.tflite import registry, schema
from refutil.tflite.graph import Graph, Op, Tensor
from refutil.tflite.stored_tensors import write_tensor


def to_bytes(graph: Graph) -> bytes:
    """The model's file: for a loaded graph, the very one. Tensors keep their indices.

    A changed graph loses only a plan of TFLM's arena, which may no longer fit it.
    """
    if graph.source is not None:
        return graph.source
    module = schema.module()
    model = module.ModelT(schema.VERSION, operatorCodes=[], buffers=[_Buffer(b"")])
    model.subgraphs = [
        module.SubGraphT(
            _tensors(each, model.buffers),
            list(each.inputs),
            list(each.outputs),
            [_op(op, model.operatorCodes) for op in each.ops],
        )
        for each in graph.graphs
    ]
    model.signatureDefs = list(graph.signatures) or None
    for name, content in graph.metadata:
        if name != schema.MEMORY_PLAN:
            model.metadata = [*(model.metadata or ()), module.MetadataT(name, len(model.buffers))]
            model.buffers.append(_Buffer(content))
    builder = import_extra("flatbuffers", "tflite").Builder()
    builder.Finish(model.Pack(builder), file_identifier=schema.IDENTIFIER)
    return bytes(builder.Output())


class _Buffer:
    """Stands in for the schema's BufferT, which ignores the 16-byte alignment that it asks for."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    def Pack(self, builder: Any) -> Any:
        module = schema.module()
        data = None
        if self.content:
            builder.Prep(16, len(self.content))
            data = builder.CreateByteVector(self.content)
        module.BufferStart(builder)
        if data is not None:
            module.BufferAddData(builder, data)
        return module.BufferEnd(builder)


def _tensors(graph: Graph, buffers: list[_Buffer]) -> list[Any]:
    """The scales of blocks need a tensor. One that the graph lacks goes after its own."""
    tensors, written = list(graph.tensors), []

    def index_of(values: NDArray[Any]) -> int:
        for index, each in enumerate(tensors):
            is_alike = (each.dtype, each.size, each.sparsity) == (values.dtype, values.size, None)
            if is_alike and each.data is not None and each.data.tobytes() == values.tobytes():
                return index
        tensors.append(Tensor(values.shape, values.dtype, data=values, name="block_scales"))
        return len(tensors) - 1

    for tensor in tensors:
        stored, content = write_tensor(tensor, index_of)
        stored.buffer = len(buffers) if content else 0
        if content:
            buffers.append(_Buffer(content))
        written.append(stored)
    return written


def _op(op: Op, codes: list[Any]) -> Any:
    stored, code = map(copy.copy, op.stored) if op.stored else _builtin(op)
    code.version = op.version
    known = [vars(each) for each in codes]
    if vars(code) not in known:
        codes.append(code)
    stored.opcodeIndex = [*known, vars(code)].index(vars(code))
    stored.inputs = [-1 if index is None else index for index in op.inputs]
    stored.outputs = list(op.outputs)
    return stored


def _builtin(op: Op) -> tuple[Any, Any]:
    module = schema.module()
    number = schema.code("BuiltinOperator", op.name)
    placeholder = module.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES
    code = module.OperatorCodeT(deprecatedBuiltinCode=min(number, placeholder), builtinCode=number)
    stored = module.OperatorT(intermediates=list(op.intermediates) or None)
    definition = registry.definition(op.name)
    if definition and definition.options_table:
        schema.write_options(definition, op.options, stored)
    elif op.options:
        raise ValueError(f"the options of {op.name} cannot be written: {', '.join(op.options)}")
    return stored, code

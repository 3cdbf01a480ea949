"""What makes XNNPACK decline any op, and so leave it to LiteRT's own kernel.

A kernel adds the reasons that lie in its own shapes, scales and options.
"""

import numpy as np

from refutil.tflite.graph import Graph, Op, Tensor
from refutil.tflite.kernel import Kernel

_MOST_DIMENSIONS = 6
_SMALLEST_NORMAL = float(np.finfo(np.float32).smallest_normal)


def may_delegate(graph: Graph, op: Op, kernel: Kernel) -> bool:
    named = [
        (kernel.operands[min(slot, len(kernel.operands) - 1)], slot, index)
        for slot, index in enumerate(op.inputs)
        if index is not None
    ]
    if "filter" in kernel.operands and not _has_usable_bias(graph, op, kernel):
        return False
    return _takes("output", graph.tensors[op.outputs[0]]) and all(
        _takes(name, graph.tensors[index])
        and (not kernel.is_constant(slot) or _is_static(graph, op, index))
        for name, slot, index in named
    )


def _takes(name: str, tensor: Tensor) -> bool:
    if tensor.ndim > _MOST_DIMENSIONS:
        return False
    if tensor.quantization is None:
        return name != "bias" or tensor.dtype == np.float32
    if name in ("filter", "bias") and min(tensor.quantization.scales) < _SMALLEST_NORMAL:
        return False
    return not tensor.quantized_dimension or (name == "filter" and tensor.dtype == np.int8)


def _has_usable_bias(graph: Graph, op: Op, kernel: Kernel) -> bool:
    index = dict(zip(kernel.operands, op.inputs, strict=False)).get("bias")
    if index is None:
        return op.name in ("FULLY_CONNECTED", "TRANSPOSE_CONV")
    return op.name == "FULLY_CONNECTED" or graph.tensors[index].ndim == 1


def _is_static(graph: Graph, op: Op, index: int) -> bool:
    """Float weights may be dequantized constants, and those of FULLY_CONNECTED anything."""
    if graph.tensors[index].dtype == np.float32:
        return op.name == "FULLY_CONNECTED" or index in graph.fixed
    return not graph.varies(index)

"""What makes XNNPACK decline an op in a model, and so leave it to LiteRT's own kernel.

A kernel adds the reasons that lie in its own shapes, scales and options.
"""

import numpy as np

from refutil.tflite.graph import Graph, Op, Tensor
from refutil.tflite.kernel import Kernel, Trait

SMALLEST_NORMAL = float(np.finfo(np.float32).smallest_normal)


def may_delegate(graph: Graph, op: Op, kernel: Kernel) -> bool:
    named = [
        (kernel.operands[min(slot, len(kernel.operands) - 1)], slot, index)
        for slot, index in enumerate(op.inputs)
        if index is not None
    ]
    if not _has_usable_bias(graph, op, kernel):
        return False
    return _takes("output", graph.tensors[op.outputs[0]]) and all(
        _takes(name, graph.tensors[index])
        and (not kernel.is_constant(slot) or _is_static(graph, kernel, index))
        for name, slot, index in named
    )


def _takes(name: str, tensor: Tensor) -> bool:
    if tensor.sparsity:
        return False
    if tensor.quantization is None:
        return name != "bias" or tensor.dtype == np.float32
    if name == "bias" and min(tensor.quantization.scales) < SMALLEST_NORMAL:
        return False
    return not tensor.quantized_dimension or (name in ("filter", "y") and tensor.dtype != np.uint8)


def _has_usable_bias(graph: Graph, op: Op, kernel: Kernel) -> bool:
    index = dict(zip(kernel.operands, op.inputs, strict=False)).get("bias")
    if index is None:
        return Trait.XNNPACK_NEEDS_BIAS not in kernel.traits
    return Trait.XNNPACK_TAKES_ANY_WEIGHTS in kernel.traits or graph.tensors[index].ndim == 1


def _is_static(graph: Graph, kernel: Kernel, index: int) -> bool:
    """Float weights may be dequantized constants."""
    if graph.tensors[index].dtype == np.float32:
        return Trait.XNNPACK_TAKES_ANY_WEIGHTS in kernel.traits or index in graph.fixed
    return not graph.varies(index)

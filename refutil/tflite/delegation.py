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
    weights = [index for _, slot, index in named if kernel.is_constant(slot)]
    return (
        _takes("output", graph.tensors[op.outputs[0]])
        and all(_takes(name, graph.tensors[index]) for name, _, index in named)
        and _takes_weights(graph, kernel, weights)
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


def _takes_weights(graph: Graph, kernel: Kernel, weights: list[int]) -> bool:
    """They must be static, as a dequantized constant is. Some ops take any, if all are floats."""
    floats = {index for index in weights if graph.tensors[index].dtype == np.float32}
    if Trait.XNNPACK_TAKES_ANY_WEIGHTS in kernel.traits and floats == set(weights):
        return True
    return all(
        each in graph.fixed if each in floats else not graph.varies(each) for each in weights
    )

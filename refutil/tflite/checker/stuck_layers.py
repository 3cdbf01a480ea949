"""Layers with no weight but 0, or whose bias outweighs the largest sum that an input can give."""

import numpy as np

from literal import dtypes
from refutil.errors import NotApplicableError
from refutil.tflite.graph import Graph
from refutil.tflite.invocation import Invocation
from refutil.tflite.kernel import Kernel


def is_stuck(graph: Graph, position: int, kernel: Kernel) -> bool:
    """Whether the op is such a layer, and so gives one result whatever it reads."""
    pairs = zip(kernel.operands, graph.ops[position].inputs, strict=False)
    indices = {name: index for name, index in pairs if index is not None}
    source, weights, bias = (
        graph.tensors[indices[name]] if name in indices else None
        for name in ("input", "filter", "bias")
    )
    if not (source and weights) or weights.data is None or (bias and bias.data is None):
        return False
    if not weights.data.any() and not weights.zeros().any():
        return True
    if not (bias and bias.size and source.quantization and dtypes.is_integer(source.dtype)):
        return False
    zero, biases = source.quantization.zero_points[0], dtypes.widen(np.asarray(bias.data))
    bound = max(abs(end - zero) for end in dtypes.integer_range(source.dtype))
    bound *= weights.size // bias.size
    if np.abs(biases).min() <= bound:  # nearly every layer, at little cost
        return False
    bound *= int(np.abs(dtypes.widen(weights.data) - dtypes.widen(weights.zeros())).max(initial=0))
    low, high = (dtypes.round_to(biases + each, bias.dtype) for each in (-bound, bound))
    if not (np.array_equal(low, biases - bound) and np.array_equal(high, biases + bound)):
        return False
    call = Invocation.at(graph, position, {indices["input"]: source.zeros()})
    try:
        least, most = (call.with_values("bias", each).result for each in (low, high))
    except NotApplicableError:
        return False
    return np.array_equal(least, most)

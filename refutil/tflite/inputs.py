"""A model's inputs: checks given ones, and draws random ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from literal import dtypes
from literal.conversion import as_array, has_type
from refutil.tflite.graph import Graph, Tensor, UnsupportedError, describe
from refutil.tflite.reader import Model, load


def checked_inputs(graph: Graph, inputs: Sequence[ArrayLike]) -> list[NDArray[Any]]:
    """`inputs` as arrays, each of just the type and shape that the model declares."""
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"inputs must be a list of arrays, got {type(inputs).__name__}")
    if len(inputs) != len(graph.inputs):
        raise ValueError(f"the model takes {len(graph.inputs)} input(s), got {len(inputs)}")
    return [
        checked_input(f"input {position}", graph.tensors[index], inputs[position])
        for position, index in enumerate(graph.inputs)
    ]


def checked_input(label: str, tensor: Tensor, values: ArrayLike) -> NDArray[Any]:
    """An array keeps its type, so a wrong one is an error; Python numbers take the tensor's."""
    array = as_array(values, None if has_type(values) else tensor.dtype)
    if (array.dtype, array.shape) != (tensor.dtype, tensor.shape):
        error = ValueError if array.dtype == tensor.dtype else TypeError
        raise error(f"{label} must be {tensor}, got {describe(array.dtype, array.shape)}")
    return array


def random_inputs(model: Model, seed: int = 0) -> list[NDArray[Any]]:
    """Standard normal floats, and integers from the type's range or, if narrower, int16's."""
    if seed < 0:
        raise ValueError(f"the seed must not be negative, got {seed}")
    graph = load(model)
    generator = np.random.default_rng(seed)
    return [_random(graph.tensors[index], generator) for index in graph.inputs]


def _random(tensor: Tensor, generator: np.random.Generator) -> NDArray[Any]:
    if tensor.unsupported:
        raise UnsupportedError(f"input {tensor.name!r} is {tensor.unsupported}")
    if dtypes.is_inexact(tensor.dtype):
        return dtypes.round_to(generator.standard_normal(tensor.shape), tensor.dtype)
    low, high = dtypes.integer_range(tensor.dtype)
    values = generator.integers(max(low, -(2**15)), min(high + 1, 2**15), tensor.shape)
    return dtypes.round_to(values, tensor.dtype)

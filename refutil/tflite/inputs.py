"""Checks the inputs that a model is given."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

from literal.conversion import as_array, has_type
from literal.files.stored import StoredArray
from literal.report.rendering import type_and_shape
from refutil.tflite.graph import Graph, Tensor


def checked_inputs(graph: Graph, inputs: Sequence[ArrayLike]) -> list[NDArray[Any]]:
    """`inputs` as arrays, each of the declared type, and of a shape that the model allows."""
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
    if array.dtype != tensor.dtype or not tensor.allows(array.shape):
        error = ValueError if array.dtype == tensor.dtype else TypeError
        given = type_and_shape(array.dtype, array.shape)
        raise error(f"{label} must be {tensor.open_type}, got {given}")
    return array


def read_as(stored: StoredArray, tensor: Tensor) -> NDArray[Any]:
    """A raw or text file takes the tensor's type and shape. Its length decides an open size."""
    if stored.shape is not None or -1 not in tensor.open_shape:
        return stored.read(tensor.dtype, tensor.shape)
    values, layout = stored.read_with_layout(tensor.dtype, None)
    # What looks like row or column numbers must not pass for a larger batch.
    is_suspect = layout and layout.remark and (len(layout.shape) > 1 or tensor.size == 1)
    return stored.shaped(
        values, layout, tensor.shape if is_suspect else tensor.shape_for(values.size)
    )

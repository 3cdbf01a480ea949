"""A model's inputs: checks given ones, and draws random ones."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from literal import dtypes
from literal.conversion import as_array, has_type
from literal.files.stored import StoredArray
from literal.report.rendering import type_and_shape
from refutil.tflite.graph import Graph, Tensor, UnsupportedError
from refutil.tflite.reader import Model, load

_PATCHES = 4  # along each inner axis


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
        wanted = type_and_shape(tensor.dtype, tensor.open_shape).replace("-1", "?")
        raise error(f"{label} must be {wanted}, got {type_and_shape(array.dtype, array.shape)}")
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


def random_inputs(model: Model, seed: int = 0) -> list[NDArray[Any]]:
    """Standard normal floats, and integers from the type's range or, if narrower, int16's."""
    if seed < 0:
        raise ValueError(f"the seed must not be negative, got {seed}")
    graph = load(model)
    generator = np.random.default_rng(seed)
    return [random_values(graph.tensors[index], generator) for index in graph.inputs]


def varied_inputs(graph: Graph, seed: int) -> Iterator[list[NDArray[Any]]]:
    """`random_inputs`, and then others: in patches, fainter, stronger, all above zero or blank."""
    variations: list[Callable[[NDArray[Any]], NDArray[Any]]] = [
        _in_patches,
        lambda x: x,
        lambda x: x / 4,
        lambda x: _in_patches(x) * 16,
        lambda x: x / 32,
        np.abs,
        lambda x: np.abs(_in_patches(x)) * 128,
        lambda x: np.abs(x) / 2**13,  # small whole numbers, such as indices
        lambda x: x / 2**14,  # -2 to 2, such as marks of padding
        np.zeros_like,  # for the ops that guard against a division by zero
    ]
    yield random_inputs(graph, seed)
    for turn, vary in enumerate(variations):
        generator = np.random.default_rng([seed, turn + 1])
        tensors = (graph.tensors[index] for index in graph.inputs)
        yield [_varied(each, random_values(each, generator), vary) for each in tensors]


def _in_patches(values: NDArray[Any]) -> NDArray[Any]:
    """A network averages noise away, and responds to an image with large areas of one colour."""
    coarse = values
    for axis in range(1, values.ndim - 1):
        places = np.arange(size := values.shape[axis])
        coarse = coarse.take(places - places % max(size // _PATCHES, 1), axis)
    return np.asarray(coarse + values / 8)


def _varied(
    tensor: Tensor, values: NDArray[Any], vary: Callable[[NDArray[Any]], NDArray[Any]]
) -> NDArray[Any]:
    if dtypes.is_bool(tensor.dtype):
        return values
    if dtypes.is_inexact(tensor.dtype):
        return dtypes.round_to(vary(dtypes.widen(values)), tensor.dtype)
    zero = tensor.quantization.along(tensor.shape)[1] if tensor.quantization else 0
    steps = np.rint(vary(values.astype(np.float64) - zero)) + zero
    return dtypes.round_to(np.clip(steps, *dtypes.integer_range(tensor.dtype)), tensor.dtype)


def random_values(tensor: Tensor, generator: np.random.Generator) -> NDArray[Any]:
    if tensor.unsupported:
        raise UnsupportedError(f"input {tensor.name!r} is {tensor.unsupported}")
    if dtypes.is_inexact(tensor.dtype):
        return dtypes.round_to(generator.standard_normal(tensor.shape), tensor.dtype)
    low, high = dtypes.integer_range(tensor.dtype)
    values = generator.integers(max(low, -(2**15)), min(high + 1, 2**15), tensor.shape)
    return dtypes.round_to(values, tensor.dtype)

"""Draws random inputs for a model."""

import bisect
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.errors import NotApplicableError
from refutil.tflite import registry
from refutil.tflite.graph import Graph, Tensor, UnsupportedError
from refutil.tflite.kernel import Trait
from refutil.tflite.machine import reachable
from refutil.tflite.reader import Model, load
from refutil.tflite.session import Session

Variation: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]

_PATCHES = 4  # along each inner axis
_TINY = 4  # whole numbers up to this size are tried as they are, even as indices
# A float op may be right near zero, and miss its clamp or its sign.
_EXTREMES: list[Variation] = [lambda x: x * 32, lambda x: -np.abs(x)]
_INDEX_LIMITS: WeakKeyDictionary[Graph, dict[int, int]] = WeakKeyDictionary()


def random_inputs(model: Model, seed: int = 0) -> list[NDArray[Any]]:
    """Standard normal floats, and integers from the type's range or, if narrower, int16's.

    Integers that serve as indices, such as tokens, span the table that they index.
    """
    if seed < 0:
        raise ValueError(f"the seed must not be negative, got {seed}")
    return _draw(load(model), np.random.default_rng(seed), None)


def varied_inputs(graph: Graph, seed: int) -> Iterator[list[NDArray[Any]]]:
    """`random_inputs`, and then others: in patches, fainter, stronger, of one sign or blank."""
    variations: list[Variation] = [
        *_EXTREMES[: fewest_inputs(graph) - 1],
        _in_patches,
        lambda x: x,
        lambda x: x / 4,
        lambda x: _in_patches(x) * 16,
        lambda x: x / 32,
        np.abs,
        lambda x: np.abs(_in_patches(x)) * 128,
        lambda x: np.abs(x) / 2**13,  # small whole numbers, such as counts
        lambda x: x / 2**14,  # -2 to 2, such as marks of padding
        np.zeros_like,  # for the ops that guard against a division by zero
    ]
    yield random_inputs(graph, seed)
    for turn, vary in enumerate(variations):
        yield _draw(graph, np.random.default_rng([seed, turn + 1]), vary)


def fewest_inputs(model: Graph) -> int:
    """On how many of the varied inputs every op has to be tried. One spans a quantized type."""
    computes_floats = any(
        dtypes.is_inexact(graph.tensors[index].dtype)
        for _, graph in reachable(model, 0)
        for op in graph.ops
        if (kernel := registry.by_opcode().get(op.name)) and Trait.CONVERTS not in kernel.traits
        for index in op.inputs + op.outputs
        if index is not None
    )
    takes_floats = any(dtypes.is_inexact(model.tensors[index].dtype) for index in model.inputs)
    return 1 + len(_EXTREMES) * (computes_floats and takes_floats)


def _draw(
    graph: Graph, generator: np.random.Generator, vary: Variation | None
) -> list[NDArray[Any]]:
    inputs = []
    for index in graph.inputs:
        values = random_values(tensor := graph.tensors[index], generator)
        values = _varied(tensor, values, vary) if vary else values
        limit = _index_limits(graph).get(index)
        if limit and not (vary and np.abs(values).max(initial=0) <= _TINY):
            values = generator.integers(limit, size=tensor.shape).astype(tensor.dtype)
        inputs.append(values)
    return inputs


def _index_limits(graph: Graph) -> dict[int, int]:
    """If the model refuses large integers, the longest axis that each such input can index."""
    if graph not in _INDEX_LIMITS:
        _INDEX_LIMITS[graph] = _found_limits(graph)
    return _INDEX_LIMITS[graph]


def _found_limits(graph: Graph) -> dict[int, int]:
    tensors = {index: graph.tensors[index] for index in graph.inputs}
    plain = [
        index
        for index, each in tensors.items()
        if dtypes.is_integer(each.dtype) and each.dtype.itemsize > 2 and not each.quantization
    ]
    if not plain:
        return {}
    generator = np.random.default_rng(0)
    drawn = {index: random_values(each, generator) for index, each in tensors.items()}
    zeros = drawn | {index: tensors[index].zeros() for index in plain}

    def fails(values: dict[int, NDArray[Any]]) -> bool:
        try:
            Session(graph).run([values[index] for index in graph.inputs])
        except NotApplicableError:
            return True
        return False

    def limit(index: int) -> int:
        """The last size that its largest index is in range for."""
        count = bisect.bisect(
            sizes, False, key=lambda n: fails(zeros | {index: zeros[index] + n - 1})
        )
        return sizes[count - 1]

    if not fails(drawn) or fails(zeros):
        return {}
    shapes = (each.shape for _, inner in reachable(graph, 0) for each in inner.tensors)
    sizes = sorted({1, *(size for shape in shapes for size in shape if size)})
    return {index: limit(index) for index in plain if fails(zeros | {index: drawn[index]})}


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

"""Draws random inputs for a model."""

import bisect
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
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
from refutil.tflite.session import Session, Tensors

Variation: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]

_PATCHES = 4  # along each inner axis
_TINY = 4  # whole numbers up to this size are tried as they are, even as indices
# A float op may be right near zero, and miss its clamp or its sign.
_EXTREMES: list[Variation] = [lambda x: x * 32, lambda x: -np.abs(x)]
_LENGTHS, _MOST_GROWN = (1, 8, 64, 512, 4096, 32768), 2**20
_DOMAINS: WeakKeyDictionary[Graph, list[tuple[Tensor, int | None]]] = WeakKeyDictionary()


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


def input_domains(graph: Graph) -> list[tuple[Tensor, int | None]]:
    """Each input in a shape that the model takes and, if it holds indices, their limit."""
    if graph not in _DOMAINS:
        tensors = _with_open_sizes(graph)
        _DOMAINS[graph] = list(zip(tensors, _index_limits(graph, tensors), strict=True))
    return _DOMAINS[graph]


def _draw(
    graph: Graph, generator: np.random.Generator, vary: Variation | None
) -> list[NDArray[Any]]:
    inputs = []
    for tensor, limit in input_domains(graph):
        values = random_values(tensor, generator)
        values = _varied(tensor, values, vary) if vary else values
        if limit and not (vary and np.abs(values).max(initial=0) <= _TINY):
            values = generator.integers(limit, size=tensor.shape).astype(tensor.dtype)
        inputs.append(values)
    return inputs


def _tensors_of(graph: Graph, inputs: list[NDArray[Any]]) -> Tensors | None:
    """None if the model refuses the inputs."""
    try:
        return Session(graph).run_all(inputs)
    except NotApplicableError:
        return None


def _with_open_sizes(graph: Graph) -> list[Tensor]:
    """An open length is declared as 1, which may be shorter than a filter. A batch stays 1."""
    declared = [graph.tensors[index] for index in graph.inputs]
    if not any(-1 in each.open_shape[1:] for each in declared):
        return declared
    for least in _LENGTHS:
        shapes = [
            tuple(
                max(size, least) if axis and x.open_shape[axis] == -1 else size
                for axis, size in enumerate(x.shape)
            )
            for x in declared
        ]
        if max(map(math.prod, shapes)) > _MOST_GROWN:
            break
        tensors = [
            replace(x, shape=shape, data=None) for x, shape in zip(declared, shapes, strict=True)
        ]
        values = _tensors_of(graph, [each.zeros() for each in tensors])
        if values and all(values[index].size for index in graph.outputs):
            return tensors
    return declared


def _index_limits(graph: Graph, tensors: list[Tensor]) -> list[int | None]:
    """If the model refuses large integers, the longest axis that each such input can index."""
    plain = [
        dtypes.is_integer(x.dtype) and x.dtype.itemsize > 2 and not x.quantization for x in tensors
    ]
    if not any(plain):
        return [None] * len(tensors)
    generator = np.random.default_rng(0)
    drawn = [random_values(each, generator) for each in tensors]
    zeros = [x * 0 if is_plain else x for x, is_plain in zip(drawn, plain, strict=True)]
    if _tensors_of(graph, drawn) or not _tensors_of(graph, zeros):
        return [None] * len(tensors)
    shapes = (each.shape for _, inner in reachable(graph, 0) for each in inner.tensors)
    sizes = sorted({1, *(size for shape in shapes for size in shape if size)})

    def limit(at: int) -> int | None:
        def fails(values: NDArray[Any]) -> bool:
            return not _tensors_of(graph, [*zeros[:at], np.asarray(values), *zeros[at + 1 :]])

        if not (plain[at] and fails(drawn[at])):
            return None
        return sizes[bisect.bisect(sizes, False, key=lambda size: fails(zeros[at] + size - 1)) - 1]

    return list(map(limit, range(len(tensors))))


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

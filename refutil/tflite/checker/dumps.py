"""Finds the tensor that each dump belongs to, and reads the dump as that tensor."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal.conversion import as_array, has_type
from literal.files import named_arrays
from literal.files.formats.layout import merges_axes
from literal.files.stored import StoredArray
from literal.report.rendering import type_and_shape
from refutil.tflite.graph import Graph, Shape, Tensor

Dumps: TypeAlias = Mapping[Any, Any] | str | os.PathLike[str]
"""Arrays by tensor index or name, or the path of an archive or a folder of them."""


def read_dumps(graph: Graph, dumps: Dumps) -> dict[int, NDArray[Any]]:
    """Each dump by index, in its tensor's type and shape."""
    if isinstance(dumps, str | os.PathLike):
        dumps = named_arrays.open_arrays(dumps, whole=False)  # the verdicts say what is missing
    if not isinstance(dumps, Mapping):
        raise TypeError(
            f"dumps must map tensor indices or names to arrays, got {type(dumps).__name__}"
        )
    by_name = defaultdict(list)
    for index, tensor in enumerate(graph.tensors):
        by_name[tensor.name].append(index)
    sources: dict[int, str] = {}
    arrays = {}
    for key, dump in dumps.items():
        source = dump.source if isinstance(dump, StoredArray) else f"dump {key!r}"
        index = _index(graph, by_name, key, source)
        if index in sources:
            raise ValueError(f"{source}: {sources[index]} also holds tensor {index}; keep one")
        sources[index] = source
        if not graph.tensors[index].unsupported:
            arrays[index] = _read(graph.tensors[index], index, dump, source)
    return arrays


def _index(graph: Graph, by_name: Mapping[str, Sequence[int]], key: object, source: str) -> int:
    if isinstance(key, bool) or not isinstance(key, int | np.integer | str):
        raise TypeError(f"{source}: a key must be a tensor's index or name")
    found = set(by_name.get(key, ())) if isinstance(key, str) and key else set()
    digits = str(key)
    if digits.isdecimal() and len(digits) < 20 and int(digits) < len(graph.tensors):
        found.add(int(digits))
    if not found:
        raise ValueError(
            f"{source}: {key!r} is neither the name of a tensor nor an index from 0 to "
            f"{len(graph.tensors) - 1}"
        )
    if len(found) > 1:
        first, second, *_ = sorted(found)
        raise ValueError(
            f"{source}: {key!r} could be tensor {first} or tensor {second}; "
            f"give its index{', with a leading 0' if digits.isdecimal() else ''}"
        )
    return found.pop()


def _read(tensor: Tensor, index: int, dump: Any, source: str) -> NDArray[Any]:
    if isinstance(dump, StoredArray):
        array = dump.read(tensor.dtype, tensor.shape)
    else:
        try:
            array = as_array(dump, None if has_type(dump) else tensor.dtype)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{source}: {error}") from None
    if array.dtype != tensor.dtype or not _is_layout_of(array.shape, tensor.shape):
        given = type_and_shape(array.dtype, array.shape)
        resized = "; shapes that change at run time are not supported" * (
            -1 in tensor.shape_signature and array.dtype == tensor.dtype
        )
        raise ValueError(f"{source}: it holds {given}, but tensor {index} is {tensor}{resized}")
    return array.reshape(tensor.shape)


def _is_layout_of(given: Shape, declared: Shape) -> bool:
    """Whether `given` only merges axes, or is NCHW, which is then reported as a mistake."""
    if len(declared) == 4 and given == tuple(declared[axis] for axis in (0, 3, 1, 2)):
        return True
    return merges_axes(given, declared)

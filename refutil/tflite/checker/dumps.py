"""Finds the tensor that each dump belongs to, and reads the dump as that tensor."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal.conversion import as_array, has_type
from literal.files import named_arrays
from literal.files.formats.layout import merges_axes
from literal.files.stored import StoredArray
from literal.report.rendering import type_and_shape
from refutil.tflite.graph import Graph, Shape, Tensor
from refutil.tflite.inputs import read_as

Dumps: TypeAlias = Mapping[Any, Any] | str | os.PathLike[str]
"""Arrays by tensor index or name, or the path of an archive or a folder of them."""

_FROM_HALF_DEVICE = np.dtype(np.float16), np.dtype(np.float32)


@dataclass(frozen=True)
class Dump:
    """The values of tensor `index` as they were given, which may tell neither type nor shape."""

    index: int
    source: str
    content: Any

    def read(self, tensor: Tensor) -> NDArray[Any]:
        """In the tensor's type and shape."""
        if isinstance(self.content, StoredArray):
            return self._fitted(self.content.read(tensor.dtype, tensor.shape), tensor)
        return self._fitted(self._array(tensor), tensor)

    def read_as(self, tensor: Tensor, shape: Shape) -> NDArray[Any]:
        """In `shape`, or failing that in another that the model allows, as a device may keep."""
        try:
            return self.read(replace(tensor, shape=shape, data=None))
        except ValueError:
            with suppress(ValueError):
                return self.read_in_any_shape(tensor)
            raise

    def read_in_any_shape(self, tensor: Tensor) -> NDArray[Any]:
        """In one of the shapes that the model allows the tensor."""
        if not tensor.may_change_shape:
            return self.read(tensor)
        if not isinstance(self.content, StoredArray):
            array = self._array(tensor)
        else:
            array = (
                read_as(self.content, tensor) if tensor.shape else self.content.read(tensor.dtype)
            )
        is_own = tensor.allows(array.shape) or (not tensor.shape and array.size != 1)
        shape = array.shape if is_own else tensor.shape_for(array.size)
        return self._fitted(array, replace(tensor, shape=shape, data=None))

    def _array(self, tensor: Tensor) -> NDArray[Any]:
        try:
            return as_array(self.content, None if has_type(self.content) else tensor.dtype)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{self.source}: {error}") from None

    def _fitted(self, array: NDArray[Any], tensor: Tensor) -> NDArray[Any]:
        if (array.dtype, tensor.dtype) == _FROM_HALF_DEVICE:
            array = array.astype(tensor.dtype)
        if array.dtype != tensor.dtype or not _is_layout_of(array.shape, tensor.shape):
            given = type_and_shape(array.dtype, array.shape)
            raise ValueError(
                f"{self.source}: it holds {given}, but tensor {self.index} is {tensor}"
            )
        return array.reshape(tensor.shape)


def find_dumps(graph: Graph, dumps: Dumps) -> dict[int, Dump]:
    """Each dump by its tensor's index."""
    if isinstance(dumps, str | os.PathLike):
        dumps = named_arrays.open_arrays(dumps, whole=False)  # the verdicts say what is missing
    if not isinstance(dumps, Mapping):
        raise TypeError(
            f"dumps must map tensor indices or names to arrays, got {type(dumps).__name__}"
        )
    by_name = defaultdict(list)
    for index, tensor in enumerate(graph.tensors):
        by_name[tensor.name].append(index)
    found: dict[int, Dump] = {}
    for key, content in dumps.items():
        source = content.source if isinstance(content, StoredArray) else f"dump {key!r}"
        index = _index(graph, by_name, key, source)
        if index in found:
            raise ValueError(f"{source}: {found[index].source} also holds tensor {index}; keep one")
        found[index] = Dump(index, source, content)
    return {index: dump for index, dump in found.items() if not graph.tensors[index].unsupported}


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


def _is_layout_of(given: Shape, declared: Shape) -> bool:
    """Whether `given` only merges axes, or is NCHW, which is then reported as a mistake."""
    if len(declared) == 4 and given == tuple(declared[axis] for axis in (0, 3, 1, 2)):
        return True
    return merges_axes(given, declared)

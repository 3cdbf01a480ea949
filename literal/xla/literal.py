"""XLA's `Literal`: a typed array, or a tuple of literals."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from literal import dtypes
from literal.comparison.compare import compare
from literal.conversion import as_array, cast
from literal.xla.arguments import callback_results, checked_index, scalar
from literal.xla.base_array import Array


class Literal:
    """A copy of `values`. A Python tuple makes a tuple literal, and anything else an array.

    Indexing reaches a tuple's literals or an array's elements. `==` is XLA's bitwise Equal.
    A `shape_index` is the path to an element of nested tuples. Only `Set`, `MutableEachCell` and
    the `Populate` methods change a literal: `Reshape` and the others return a new one.
    """

    def __init__(self, values: object, dtype: DTypeLike | None = None) -> None:
        if isinstance(values, Literal):
            values = values.__literal_tree__()
        self._contents: Array | tuple[Literal, ...]
        if isinstance(values, tuple):
            self._contents = tuple(Literal(element, dtype) for element in values)
        else:
            self._contents = Array(as_array(values, dtype))

    def __literal_tree__(self) -> "NDArray[Any] | tuple[Literal, ...]":
        return self._contents if isinstance(self._contents, tuple) else np.asarray(self._contents)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._array().__array__(dtype, copy)

    def _array(self, shape_index: Sequence[int] = ()) -> Array:
        if len(shape_index):
            if not isinstance(self._contents, tuple):
                raise IndexError(f"shape_index {list(shape_index)} leads into an array")
            (position,) = checked_index(shape_index[:1], (len(self._contents),))
            return self._contents[position]._array(shape_index[1:])
        if isinstance(self._contents, tuple):
            raise TypeError("a tuple literal is not an array: index it for one of its elements")
        return self._contents

    @property
    def is_tuple(self) -> bool:
        return isinstance(self._contents, tuple)

    @property
    def shape(self) -> tuple[Any, ...]:
        """An array's dimensions, or the shape of each of a tuple's elements."""
        if isinstance(self._contents, tuple):
            return tuple(element.shape for element in self._contents)
        return self._contents.shape

    @property
    def dtype(self) -> dtypes.DType:
        return self._array().dtype

    def __getitem__(self, key: Any) -> Any:
        return self._contents[key]

    def __setitem__(self, key: Any, values: object) -> None:
        self._array()[key] = values

    def __eq__(self, other: object) -> bool:
        return compare(self, other).ok if isinstance(other, Literal) else NotImplemented

    def __copy__(self) -> "Literal":
        return Literal(self)

    def __repr__(self) -> str:
        if isinstance(self._contents, tuple):
            return f"Literal({self._contents!r})"
        values = np.array2string(np.asarray(self), separator=", ", prefix="Literal(")
        return f"Literal({values}, dtype={self.dtype.name!r})"

    def ToString(self) -> str:
        """The type, the shape and every element."""
        if isinstance(self._contents, tuple):
            return f"({', '.join(element.ToString() for element in self._contents)})"
        return f"{self.dtype}{list(self.shape)} {self._contents.ToString()}"

    def Get(self, multi_index: Sequence[int], shape_index: Sequence[int] = ()) -> Any:
        """One element, as a Python scalar."""
        array = self._array(shape_index)
        return array(*checked_index(multi_index, array.shape))

    def GetFirstElement(self) -> Any:
        return self.Get((0,) * self._array().num_dimensions())

    def data(self, shape_index: Sequence[int] = ()) -> NDArray[Any]:
        """The elements in row-major order, as a writable view."""
        return self._array(shape_index).data()

    def element_count(self, shape_index: Sequence[int] = ()) -> int:
        return self._array(shape_index).num_elements()

    def EachCell(self, per_cell: Callable[[tuple[int, ...], Any], object]) -> None:
        """Calls per_cell(indices, value) for each element, in row-major order."""
        self._array().Each(per_cell)

    def Clone(self) -> "Literal":
        return Literal(self)

    def Convert(self, primitive_dest_type: DTypeLike) -> "Literal":
        """Floats round, or truncate and saturate to an integer with NaN as 0. Integers wrap."""
        return Literal(cast(np.asarray(self), dtypes.element_type(primitive_dest_type)))

    def Reshape(self, dimensions: Sequence[int]) -> "Literal":
        result = self.Clone()
        result._array().Reshape(dimensions)
        return result

    def Transpose(self, permutation: Sequence[int]) -> "Literal":
        """Axis i of the result is axis `permutation[i]` of this literal."""
        result = self.Clone()
        result._array().TransposeDimensions(permutation)
        return result

    def Slice(self, start_indices: Sequence[int], limit_indices: Sequence[int]) -> "Literal":
        return Literal(self._array().Slice(start_indices, limit_indices))

    def Set(self, multi_index: Sequence[int], *args: Any) -> None:
        """`(multi_index[, shape_index], value)`."""
        if len(args) not in (1, 2):
            raise TypeError("Set takes (multi_index[, shape_index], value)")
        array = self._array(*args[:-1])
        array[checked_index(multi_index, array.shape)] = scalar("value", args[-1], array.dtype)

    def PopulateWithValue(self, value: object) -> None:
        self._array().Fill(value)

    def Populate(self, generator: Callable[[tuple[int, ...]], object]) -> None:
        """Stores what `generator` gives for each index, in row-major order."""
        shape = self._array().shape
        self[...] = callback_results(list(map(generator, np.ndindex(shape))), shape, self.dtype)

    def MutableEachCell(self, per_cell: Callable[[tuple[int, ...], Any], object]) -> None:
        """Replaces each element with per_cell(indices, value)."""
        self.Populate(lambda indices: per_cell(indices, self.Get(indices)))

    def PopulateFromArray(self, values: object) -> None:
        """`values` must have this literal's dimensions."""
        array = as_array(values, self.dtype)
        if array.shape != self.shape:
            raise ValueError(f"values must have shape {self.shape}, got {array.shape}")
        self[...] = array

    PopulateR1 = PopulateR2 = PopulateFromArray
    PopulateR2FromArray2D = PopulateR3FromArray3D = PopulateR4FromArray4D = PopulateFromArray

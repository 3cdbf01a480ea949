"""XLA's `Literal`: a typed array, or a tuple of literals."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from literal import dtypes
from literal.comparison.compare import compare
from literal.conversion import as_array
from literal.xla.base_array import Array


class Literal:
    """A copy of `values`. A Python tuple makes a tuple literal, and anything else an array.

    Indexing reaches a tuple's literals or an array's elements. `==` is XLA's bitwise Equal.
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

    def _array(self) -> Array:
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

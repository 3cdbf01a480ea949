"""One array in a file, which may not tell its type or its shape."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeAlias

from numpy.typing import DTypeLike, NDArray

from literal import dtypes, golden
from literal.comparison.bounded import Bounded
from literal.dtypes import DType
from literal.files.formats import npy, raw, text
from literal.files.formats.layout import Layout
from literal.report.rendering import type_and_shape

Opener: TypeAlias = Callable[[], IO[bytes]]
Decoded: TypeAlias = tuple[NDArray[Any], Layout | None]
"""The values and, if they come from text, how it arranges them."""

_RAW_SUFFIXES = (".bin", ".raw")
UNTYPED_SUFFIXES = (*_RAW_SUFFIXES, *text.SUFFIXES)


@dataclass(frozen=True)
class StoredArray:
    """`dtype` and `shape` are None where the file does not tell them."""

    source: str
    dtype: DType | None
    shape: tuple[int, ...] | None
    decode: Callable[[DType], Decoded]
    is_raw: bool = False

    def read(
        self, dtype: DTypeLike | None = None, shape: Sequence[int] | None = None
    ) -> NDArray[Any]:
        """`dtype` and `shape` supply what the file lacks; they never convert what it tells."""
        return self.read_with_layout(dtype, shape)[0]

    def read_with_layout(self, dtype: DTypeLike | None, shape: Sequence[int] | None) -> Decoded:
        with _errors_naming(self.source):
            if self.dtype is not None:
                dtype = self.dtype
            elif dtype is None:
                raise ValueError("it does not say what type it holds: give --dtype")
            array, layout = self.decode(dtypes.element_type(dtype))
        return self.shaped(array, layout, shape), layout

    def shaped(
        self, array: NDArray[Any], layout: Layout | None, shape: Sequence[int] | None
    ) -> NDArray[Any]:
        """The values that were read from this file, in `shape` unless it tells its own."""
        if self.shape is not None:
            return array
        with _errors_naming(self.source):
            if shape is None and not array.size:
                raise ValueError("it is empty")
            if shape is not None and array.size != math.prod(shape):
                cause = "is it truncated, or of another type or shape?"
                if array.size > math.prod(shape):
                    cause = (layout and layout.remark) or "is it of another type or shape?"
                raise ValueError(
                    f"it holds {array.size:,} values, but {type_and_shape(array.dtype, shape)} has "
                    f"{math.prod(shape):,}; {cause}"
                )
            return array if shape is None else array.reshape(shape)


def open_file(source: str, opener: Opener) -> StoredArray:
    """Raw and text files are read only once their type is known."""
    suffix = Path(source).suffix.lower()
    if suffix in UNTYPED_SUFFIXES:
        decode = partial(_decode_untyped, opener, suffix)
        return StoredArray(source, None, None, decode, suffix in _RAW_SUFFIXES)
    if suffix not in (".npy", golden.SUFFIX):
        known = ", ".join([".npy", *UNTYPED_SUFFIXES])
        raise ValueError(f"{source}: its suffix does not tell its format; use one of {known}")
    with opener() as file:
        data = file.read()
    if suffix == golden.SUFFIX:
        return only(source, open_safetensors(source, data))
    with _errors_naming(source):
        array = npy.decode(data)
    if array.dtype.kind != "V":
        return known_array(source, array)
    return StoredArray(source, None, array.shape, partial(_restore_type, array))


def open_safetensors(source: str, data: bytes) -> dict[str, StoredArray]:
    with _errors_naming(source):
        arrays = golden.decode(data, allow_plain=True)
        if any(isinstance(array, Bounded) for array in arrays.values()):
            raise ValueError("it holds values with tolerances, which serve only as EXPECTED")
    return {name: known_array(f"{source}[{name!r}]", array) for name, array in arrays.items()}


def of_bytes(source: str, data: bytes) -> StoredArray:
    """What a raw file of these bytes would give."""
    return StoredArray(source, None, None, lambda dtype: (raw.decode(data, dtype), None), True)


def only(source: str, found: Mapping[str, StoredArray]) -> StoredArray:
    if len(found) != 1:
        raise ValueError(f"{source}: it holds {len(found)} arrays, where one is needed")
    return next(iter(found.values()))


def _decode_untyped(opener: Opener, suffix: str, dtype: DType) -> Decoded:
    with opener() as file:
        if suffix in _RAW_SUFFIXES:
            return raw.decode(file.read(), dtype), None
        return text.read(file, suffix, dtype)


def known_array(source: str, array: NDArray[Any]) -> StoredArray:
    return StoredArray(source, array.dtype, array.shape, lambda _: (array, None))


def _restore_type(void: NDArray[Any], dtype: DType) -> Decoded:
    if dtypes.is_numpy_type(dtype) or dtype.itemsize != void.itemsize:
        guess = "bfloat16" if void.itemsize == 2 else "a float8 or int4 type"
        raise ValueError(f"np.save lost its type, such as {guess} but not {dtype}: give --dtype")
    return raw.decode(void.tobytes(), dtype).reshape(void.shape), None


@contextmanager
def _errors_naming(source: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{source}: {error}") from error

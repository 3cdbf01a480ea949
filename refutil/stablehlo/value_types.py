"""The type of a value in a program."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from numpy.typing import DTypeLike

from literal import dtypes
from literal.dtypes import DType
from refutil.stablehlo.element_types import MLIR_NAMES, Quantization, quantization_of, stored_type

_STATIC_TENSOR = re.compile(r"tensor<((?:\d+x)*)(.+)>")
_TOKEN = "!stablehlo.token"


@dataclass(frozen=True)
class Type:
    """`text` is as MLIR prints it, such as "tensor<2x3xf32>"."""

    text: str

    @classmethod
    def of(cls, shape: Sequence[int], element: DTypeLike) -> Self:
        """A tensor type. A string is MLIR's name for the element type."""
        name = element if isinstance(element, str) else MLIR_NAMES[dtypes.element_type(element)]
        return cls(f"tensor<{''.join(f'{size}x' for size in shape)}{name}>")

    def __str__(self) -> str:
        return self.text

    @cached_property
    def _tensor(self) -> tuple[tuple[int, ...], str, DType] | None:
        found = _STATIC_TENSOR.fullmatch(self.text)
        if not found or (dtype := stored_type(found[2])) is None:
            return None
        return tuple(map(int, found[1].split("x")[:-1])), found[2], dtype

    def _parts(self) -> tuple[tuple[int, ...], str, DType]:
        if self._tensor is None:
            raise ValueError(f"{self} is not a tensor with a static shape and a known element type")
        return self._tensor

    @property
    def is_array(self) -> bool:
        """Whether it has a `shape`, an `element` and a `dtype`."""
        return self._tensor is not None

    @property
    def shape(self) -> tuple[int, ...]:
        return self._parts()[0]

    @property
    def element(self) -> str:
        """MLIR's name for the element type."""
        return self._parts()[1]

    @property
    def dtype(self) -> DType:
        """Of the array that holds it, which is the storage type if it is quantized."""
        return self._parts()[2]

    @property
    def quantization(self) -> Quantization | None:
        return quantization_of(self.element) if self.is_array else None

    @cached_property
    def members(self) -> tuple["Type", ...] | None:
        """Of a tuple."""
        if not self.text.startswith("tuple<"):
            return None
        return tuple(map(Type, split_list(self.text[len("tuple<") : -1])))

    @cached_property
    def leaves(self) -> tuple["Type", ...]:
        """The types of the arrays in it: itself, or those in a tuple. A token has none."""
        if self.members is not None:
            return tuple(leaf for member in self.members for leaf in member.leaves)
        return () if self.text == _TOKEN else (self,)


def split_list(text: str) -> Iterator[str]:
    """Splits at the commas that are in no brackets."""
    start = depth = 0
    for mark in re.finditer(r"->|[][<>{},]", text + ","):
        depth += (mark[0] in "[<{") - (mark[0] in "]>}")
        if mark[0] == "," and not depth:
            yield from filter(None, [text[start : mark.start()].strip()])
            start = mark.end()

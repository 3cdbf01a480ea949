"""Writes a case as StableHLO text, in MLIR's generic form, and collects its arguments."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from literal import dtypes
from literal.dtypes import DType
from refutil.stablehlo.conformance import values
from refutil.stablehlo.dense import text_of_values
from refutil.stablehlo.element_types import MLIR_NAMES

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Element: TypeAlias = DType | str
"""A dtype, or the text of an element type that has none."""


class Tensor(NamedTuple):
    shape: Shape
    element: Element

    def __str__(self) -> str:
        name = self.element if isinstance(self.element, str) else MLIR_NAMES[self.element]
        return f"tensor<{'x'.join([*map(str, self.shape), name])}>"


class Value(NamedTuple):
    name: str
    type: Any  # a Tensor, or the text of a tuple's type

    @property
    def shape(self) -> Shape:
        return tuple(self.type.shape)


Values: TypeAlias = Value | list[Value]


class Builder:
    """One program in the making.

    To shrink a case, it is built again with other `sizes`, which stand in for the dimensions that
    it passes to `shape`, and with `pinned`, which gives each operand of `elementwise` one value.
    """

    def __init__(
        self,
        dtype: DType,
        rng: np.random.Generator,
        sizes: Sequence[int] = (),
        pinned: Sequence[Array] = (),
    ) -> None:
        self.dtype, self.rng = dtype, rng
        self.arguments: list[Array] = []
        self.sizes: list[int] = []
        self.elements: list[Array] = []
        self.has_special_data = False
        self.floor = 0.0  # an absolute error that always passes
        self._other_sizes, self._pinned = iter(sizes), pinned
        self._parameters: list[Value] = []
        self._lines: list[str] = []
        self._functions: list[str] = []
        self._numbers = count()

    def shape(self, *dimensions: int) -> Shape:
        """Dimensions that are free to shrink."""
        shape = tuple(next(self._other_sizes, each) for each in dimensions)
        self.sizes += shape
        return shape

    def elementwise(self, operands: Sequence[Array]) -> list[Array]:
        """Operands whose elements give the result's elements, place by place."""
        self.elements = list(operands)
        if self._pinned:
            pairs = zip(operands, self._pinned, strict=True)
            self.elements = [np.full(old.shape, new, old.dtype) for old, new in pairs]
        return self.elements

    def argument(self, array: ArrayLike, dtype: DType | str | None = None) -> Value:
        self.arguments.append(given := _typed(array, dtype))
        name = f"%arg{len(self._parameters)}"
        self._parameters.append(Value(name, Tensor(given.shape, given.dtype)))
        return self._parameters[-1]

    def constant(self, array: ArrayLike, dtype: DType | str | None = None) -> Value:
        given = _typed(array, dtype)
        return self.op("constant", shape=given.shape, element=given.dtype, value=given)

    def data(self, shape: Shape) -> Value:
        """An argument for an op that only moves values."""
        return self.argument(values.data(self.rng, self.dtype, shape, self.has_special_data))

    def terms(self, shape: Shape, length: int, factors: int = 1) -> Value:
        """An argument for sums of `length` terms, each a product of so many `factors`."""
        return self.argument(values.terms(self.rng, self.dtype, shape, length, factors))

    def op(
        self,
        name: str,
        /,
        *operands: Value,
        shape: Shape | None = None,
        element: Element | None = None,
        regions: Sequence[str] = (),
        **attributes: object,
    ) -> Value:
        """An op with one result, which has the first operand's shape and element unless told."""
        result = Tensor(
            operands[0].shape if shape is None else shape,
            operands[0].type.element if element is None else element,
        )
        return self.variadic(name, operands, [result], regions, **attributes)[0]

    def variadic(
        self,
        name: str,
        /,
        operands: Sequence[Value],
        types: Sequence[Tensor | str],
        regions: Sequence[str] = (),
        **attributes: object,
    ) -> list[Value]:
        results = [self._value(each) for each in types]
        settings = [f"{key} = {_attribute(each)}" for key, each in attributes.items()]
        self._lines.append(
            f'{_names(results)} = "{name if "." in name else f"stablehlo.{name}"}"'
            f"({_names(operands)})"
            + (f" ({', '.join(regions)})" if regions else "")
            + (f" {{{', '.join(settings)}}}" if settings else "")
            + f" : ({_types(operands)}) -> ({_types(results)})"
        )
        return results

    def region(self, types: Iterable[Tensor], body: Callable[..., Values]) -> str:
        parameters, lines, _ = self._nested(types, body, "stablehlo.return")
        return f"{{\n^bb0({_declared(parameters)}):\n{lines}\n}}"

    def function(self, types: Iterable[Tensor], body: Callable[..., Values]) -> str:
        """Adds a private function, and returns its symbol."""
        parameters, lines, results = self._nested(types, body, "func.return")
        name = f"@function{len(self._functions)}"
        self._functions.append(_function(f"private {name}", parameters, lines, results))
        return name

    def text(self, results: Values) -> str:
        lines, returned = _ended(self._lines, results, "func.return")
        return "".join([_function("@main", self._parameters, lines, returned), *self._functions])

    def _value(self, type: Tensor | str) -> Value:
        return Value(f"%{next(self._numbers)}", type)

    def _nested(
        self, types: Iterable[Tensor], body: Callable[..., Values], end: str
    ) -> tuple[list[Value], str, list[Value]]:
        outer, self._lines = self._lines, []
        parameters = [self._value(each) for each in types]
        lines, results = _ended(self._lines, body(*parameters), end)
        self._lines = outer
        return parameters, lines, results


def structure(kind: str, **fields: int | Iterable[int]) -> str:
    """An attribute such as `#stablehlo.gather<index_vector_dim = 1, ...>`."""
    shown = (f"{k} = {v if isinstance(v, int) else list(v)}" for k, v in fields.items())
    return f"#{kind}<{', '.join(shown)}>"


def enum(kind: str, name: str, dialect: str = "stablehlo") -> str:
    return f"#{dialect}<{kind} {name}>"


def _typed(array: ArrayLike, dtype: DType | str | None) -> Array:
    return np.array(array if dtype is None else dtypes.round_to(array, dtype), order="C")


def _ended(lines: list[str], results: Values, end: str) -> tuple[str, list[Value]]:
    returned = results if isinstance(results, list) else [results]
    text = "\n".join([*lines, f'"{end}"({_names(returned)}) : ({_types(returned)}) -> ()'])
    return "  " + text.replace("\n", "\n  "), returned


def _function(name: str, parameters: list[Value], lines: str, results: list[Value]) -> str:
    return f"func.func {name}({_declared(parameters)}) -> ({_types(results)}) {{\n{lines}\n}}\n"


def _names(values: Iterable[Value]) -> str:
    return ", ".join(each.name for each in values)


def _types(values: Iterable[Value]) -> str:
    return ", ".join(str(each.type) for each in values)


def _declared(values: Iterable[Value]) -> str:
    return ", ".join(f"{each.name}: {each.type}" for each in values)


def _attribute(value: object) -> str:
    """A string is already an attribute's text."""
    match value:
        case bool():
            return str(value).lower()
        case int():
            return f"{value} : i64"
        case tuple() if value:
            kind = "i1" if isinstance(value[0], bool) else "i64"
            return f"array<{kind}: {', '.join(map(str, value)).lower()}>"
        case tuple():
            return "array<i64>"
        case np.ndarray():
            return text_of_values(value)
    return str(value)

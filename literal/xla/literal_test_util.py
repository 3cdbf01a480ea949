"""XLA's `LiteralTestUtil`, over the assertions. Expected comes first."""

from collections.abc import Callable
from typing import Any

import numpy as np

from literal import dtypes
from literal.comparison.assertions import assert_equal, assert_near, assert_ok, compare_equal
from literal.comparison.compare import Comparison, compare
from literal.comparison.error_spec import ErrorSpec
from literal.conversion import as_array, exact_array, has_type

__tracebackhide__ = True
__unittest = True


def _expect_equal(rank: int) -> Callable[..., None]:
    def expect(expected: object, actual: object) -> None:
        """Asserts that `actual` has the rank in the name, and the bits of `expected`."""
        assert_equal(_of_rank(rank, expected), actual)

    return expect


def _expect_near(rank: int) -> Callable[..., None]:
    def expect(expected: object, actual: object, error: ErrorSpec) -> None:
        """Asserts that `actual` has the rank in the name, and is within `error` of `expected`."""
        assert_near(_of_rank(rank, expected), actual, error)

    return expect


class LiteralTestUtil:
    """Every method raises AssertionError on a mismatch, so a dropped result still checks.

    Values are literals, containers or arrays. A Python list takes the other side's type.
    """

    @staticmethod
    def Equal(expected: object, actual: object) -> Comparison:
        """Floats must have the same bits."""
        return LiteralTestUtil.NearOrEqual(expected, actual, None)

    @staticmethod
    def Near(
        expected: object,
        actual: object,
        error_spec: ErrorSpec,
        detailed_message: bool | None = None,
    ) -> Comparison:
        """`detailed_message` turns the report's distributions on or off."""
        result = compare(expected, actual, error_spec)
        if not result.ok:
            raise AssertionError(result.report(detailed=detailed_message))
        return result

    @staticmethod
    def NearOrEqual(expected: object, actual: object, error: ErrorSpec | None = None) -> Comparison:
        """Near if there is a spec, and otherwise Equal."""
        result = (
            compare_equal(expected, actual) if error is None else compare(expected, actual, error)
        )
        assert_ok(result)
        return result

    @staticmethod
    def EqualShapes(expected: object, actual: object) -> bool:
        """Checks element types, dimensions and tuple structure, but no values.

        A tuple or flat list of ints, such as `array.shape`, stands for dimensions of any type.
        """
        wanted, given = _shape_of(expected), _shape_of(actual)
        if wanted != given:
            raise AssertionError(f"the shapes differ: expected {wanted}, actual {given}")
        return True

    ExpectR0Equal = staticmethod(_expect_equal(0))
    ExpectR1Equal = staticmethod(_expect_equal(1))
    ExpectR2Equal = ExpectR2EqualArray2D = staticmethod(_expect_equal(2))
    ExpectR3Equal = ExpectR3EqualArray3D = staticmethod(_expect_equal(3))
    ExpectR4Equal = ExpectR4EqualArray4D = staticmethod(_expect_equal(4))

    ExpectR0Near = staticmethod(_expect_near(0))
    ExpectR1Near = staticmethod(_expect_near(1))
    ExpectR2Near = ExpectR2NearArray2D = staticmethod(_expect_near(2))
    ExpectR3Near = ExpectR3NearArray3D = staticmethod(_expect_near(3))
    ExpectR4Near = ExpectR4NearArray4D = staticmethod(_expect_near(4))


def _of_rank(rank: int, expected: object) -> object:
    """Leaves Python numbers without a type, so that they take that of the actual value."""
    if isinstance(expected, tuple):  # rows here, where `compare` would see a structure
        expected = list(expected)
    shape = (as_array(expected) if has_type(expected) else exact_array(expected)).shape
    if len(shape) != rank:
        raise ValueError(f"expected must have rank {rank}, got shape {shape}")
    return expected


class _ArrayShape:
    def __init__(self, dimensions: Any, dtype: dtypes.DType | None = None) -> None:
        self.dimensions = [int(size) for size in dimensions]
        self.type_name = "" if dtype is None else dtypes.element_type(dtype).name

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _ArrayShape) or self.dimensions != other.dimensions:
            return False
        return len({self.type_name, other.type_name} - {""}) < 2

    def __repr__(self) -> str:
        return f"{self.type_name}{self.dimensions}"


def _shape_of(value: Any) -> Any:
    if hasattr(value, "__literal_tree__"):
        value = value.__literal_tree__()
        if isinstance(value, tuple):  # even if empty, which would read as a scalar's dimensions
            return tuple(map(_shape_of, value))
    if isinstance(value, tuple | list) and all(isinstance(n, int | np.integer) for n in value):
        return _ArrayShape(value)
    if isinstance(value, tuple):
        return tuple(map(_shape_of, value))
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return _ArrayShape(value.shape, value.dtype)
    return _ArrayShape(exact_array(value).shape)

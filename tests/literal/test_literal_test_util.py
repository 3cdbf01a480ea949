import jax
import numpy as np
import pytest

from literal import ErrorSpec, Literal, LiteralUtil
from literal import LiteralTestUtil as T

SPEC = ErrorSpec(0.01)
EXPECTATIONS = [name for name in dir(T) if name.startswith("ExpectR")]


def test_xlas_expectations_are_there():
    assert len(EXPECTATIONS) == 16


@pytest.mark.parametrize("name", EXPECTATIONS)
def test_expectations(name):
    rank, near = int(name[len("ExpectR")]), "Near" in name
    ones = np.ones((2,) * rank, np.float32)

    def expect(expected, actual):
        return getattr(T, name)(expected, Literal(actual), *[SPEC] * near)

    assert expect(ones, ones + 0.005 * near) is None
    expect(np.full(ones.shape, 0.1).tolist(), ones.astype(np.float64) / 10)  # lists take the type
    for wrong in ones + (0.02 if near else 1e-7), ones[None], ones.astype(np.float64):
        with pytest.raises(AssertionError):
            expect(ones, wrong)
    with pytest.raises(ValueError, match=f"must have rank {rank}"):
        expect(ones[None], ones[None])


def test_rows_may_be_tuples():
    T.ExpectR2Equal(((1, 2), (3, 4)), np.int8([[1, 2], [3, 4]]))


@pytest.mark.parametrize(
    "check",
    [
        T.Equal,
        T.NearOrEqual,
        lambda *pair: T.NearOrEqual(*pair, SPEC),
        lambda *pair: T.Near(*pair, SPEC),
    ],
)
def test_a_dropped_result_still_checks(check):
    pair = LiteralUtil.MakeTuple([1, [2.0, 3.0]])
    assert check(pair, Literal(pair))
    with pytest.raises(AssertionError, match=r"at \[1\]"):
        check(pair, LiteralUtil.MakeTuple([1, [2.0, 3.5]]))


def test_near_or_equal_without_a_spec_is_bitwise():
    assert T.NearOrEqual(Literal(0.0), Literal(-0.0), ErrorSpec(0))
    with pytest.raises(AssertionError):
        T.NearOrEqual(Literal(0.0), Literal(-0.0), None)


def test_detailed_message_lengthens_the_report():
    def report(detailed):
        with pytest.raises(AssertionError) as failure:
            T.Near(Literal([1.0, 2.0]), Literal([1.0, 3.0]), SPEC, detailed)
        return str(failure.value)

    assert len(report(True)) > len(report(False))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Literal([1.0]), Literal([2.0])),
        (Literal((1, [2.0])), Literal((3, [4.0]))),
        (jax.ShapeDtypeStruct((1,), np.float32), Literal([2.0])),
        ((1, 2), Literal([[1, 2]])),
    ],
)
def test_equal_shapes_ignores_values(first, second):
    assert T.EqualShapes(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Literal([1.0]), Literal([1])),
        (Literal([1.0]), Literal([[1.0]])),
        (Literal((1,)), Literal((1, 2))),
        (Literal((1,)), Literal(1)),
        (Literal(()), Literal(1)),
        ((2, 3), (3, 2)),
    ],
)
def test_unequal_shapes_raise(first, second):
    with pytest.raises(AssertionError, match="the shapes differ"):
        T.EqualShapes(first, second)

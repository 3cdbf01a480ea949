"""Literal's methods and XLA's type names, against XLA wherever it has the op."""

import jax
import numpy as np
import pytest
from jax import lax

import literal
from literal import BF16, C64, F4E2M1FN, F32, S8, Array2D, Literal, assert_equal, dtypes
from literal import LiteralUtil as U
from tests.support.values import REAL_TYPES, corner_values, every_type, same_bits

XLA_TYPES = [
    each for each in dtypes.ELEMENT_TYPES if not each.name.endswith(("int1", "2m3fn", "3m2fn"))
]


def without_flushed(values):
    """XLA's CPU backend flushes what is subnormal in float32."""
    parts = np.abs([dtypes.widen(values).real, dtypes.widen(values).imag])
    return values[~((parts > 0) & (parts < np.finfo(np.float32).tiny)).any(axis=0)]


@pytest.mark.parametrize("source", XLA_TYPES, ids=str)
def test_convert_is_xlas(source):
    steps = dtypes.round_to(np.arange(-400, 400, 7) * 0.75, source)
    values = without_flushed(np.concatenate([corner_values(source, 200), steps]))
    if source == F4E2M1FN:  # XLA's CPU backend takes 6, the type's greatest, for infinity
        values = values[np.abs(dtypes.widen(values)) < 6]
    targets = [t for t in XLA_TYPES if dtypes.is_complex(t) or not dtypes.is_complex(source)]
    with jax.enable_x64():
        results = jax.jit(lambda x: [lax.convert_element_type(x, t) for t in targets])(values)
    for target, theirs in zip(targets, results, strict=True):
        ours = Literal(values).Convert(target)
        assert ours.dtype == target
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(
                dtypes.widen(np.asarray(ours)), dtypes.widen(np.asarray(theirs)), str(target)
            )


def test_convert_keeps_a_value_that_fits():
    assert_equal(np.int8([6, -6]), Literal([6, -6], F4E2M1FN).Convert(S8))
    assert_equal(np.int8(-1), Literal(-1.5).Convert(S8))


@every_type
def test_moving_elements_keeps_every_bit(dtype):
    values = corner_values(dtype, 24).reshape(2, 3, 4)
    original = Literal(values)
    for result, expected in [
        (original.Clone(), values),
        (original.Convert(dtype), values),
        (original.Reshape([4, 6]), values.reshape(4, 6)),
        (original.Transpose([2, 0, 1]), values.transpose(2, 0, 1)),
        (original.Slice([1, 0, 1], [2, 3, 3]), values[1:, :, 1:3]),
    ]:
        assert same_bits(expected, np.asarray(result))
        result.PopulateWithValue(U.MaxFiniteValue(dtypes.part_type(dtype)))
        assert same_bits(values, np.asarray(original))


def test_argument_orders_are_xlas():
    values = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    moved = Literal(values).Transpose([2, 0, 1]).Reshape([8, 3]).Slice([1, 1], [6, 3])
    theirs = lax.slice(lax.reshape(lax.transpose(values, (2, 0, 1)), (8, 3)), (1, 1), (6, 3))
    assert_equal(theirs, moved)


def test_get_and_set():
    matrix = U.CreateR2([[1, 2], [3, 4]], BF16)
    matrix.Set([1, 0], 0.3)
    assert (matrix.Get([1, 0]), matrix.Get([0, 1]), matrix.GetFirstElement()) == (0.30078125, 2, 1)
    assert (matrix.element_count(), matrix.data().tolist()) == (4, [1, 2, 0.30078125, 4])
    assert U.CreateR0(7).Get([]) == 7


def test_a_shape_index_reaches_into_tuples():
    nested = Literal(([1.0], ([2, 3], [[True]])))
    copy = nested.Clone()
    nested.Set([1], [1, 0], 9)
    assert (nested.Get([1], [1, 0]), copy.Get([1], [1, 0])) == (9, 3)
    assert (nested.element_count([1, 0]), nested.data([1, 1]).tolist()) == (2, [True])


def test_populating():
    matrix, seen = U.CreateFromDimensions(S8, [2, 2]), []
    matrix.PopulateWithValue(27)
    assert_equal(np.full((2, 2), 27, np.int8), matrix)
    matrix.Populate(lambda index: 10 * index[0] + index[1])
    matrix.MutableEachCell(lambda index, value: index[1] - 2 * value)
    matrix.EachCell(lambda index, value: seen.append((index, value)))
    assert seen == [((0, 0), 0), ((0, 1), -1), ((1, 0), -20), ((1, 1), -21)]
    matrix.PopulateR2FromArray2D(Array2D([[1, 2], [3, 4]]))
    assert_equal(np.int8([[1, 2], [3, 4]]), matrix)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.Get([0, 2]), IndexError, "outside shape"),
        (lambda x: x.Get([0, -1]), IndexError, "outside shape"),
        (lambda x: x.Get(0), TypeError, "sequence of integers"),
        (lambda x: x.Get([0, 0], [0]), IndexError, "leads into an array"),
        (lambda x: x.Set([0], 1), IndexError, "outside shape"),
        (lambda x: x.Set([0, 0]), TypeError, "Set takes"),
        (lambda x: x.Set([0, 0], 128), ValueError, "cannot hold 128"),
        (lambda x: x.PopulateWithValue(0.5), ValueError, "cannot hold 0.5"),
        (lambda x: x.Populate(lambda index: 200 * index[1]), ValueError, "cannot hold 200"),
        (lambda x: x.PopulateR1([1, 2]), ValueError, "must have shape"),
        (lambda x: x.Reshape([3]), ValueError, "cannot reshape"),
        (lambda x: x.Reshape([-1]), ValueError, "negative"),
        (lambda x: x.Transpose([0, 0]), ValueError, "not a permutation"),
        (lambda x: x.Slice([0, 0], [1, 3]), ValueError, "has no slice"),
        (lambda x: x.Convert(C64).Convert(F32), TypeError, "complex64 to float32"),
        (lambda x: U.MakeTuple([x]).Convert(F32), TypeError, "tuple literal"),
        (lambda x: U.MakeTuple([x]).Get([0, 0], [1]), IndexError, "outside shape"),
    ],
)
def test_misuse_raises_and_changes_nothing(call, error, message):
    row = U.CreateR2([[5, 6]], S8)
    with pytest.raises(error, match=message):
        call(row)
    assert_equal(np.int8([[5, 6]]), row)


def test_the_type_names_are_xlas():
    named = {name: getattr(literal, name) for name in literal.__all__ if name.isupper()}
    assert sorted(map(str, named.values())) == sorted(map(str, dtypes.ELEMENT_TYPES))
    for name, dtype in named.items():
        if dtype in XLA_TYPES:
            with jax.enable_x64():
                lowered = jax.jit(lambda x: x).lower(np.zeros(3, dtype))
            assert f" {name.lower()}[3]" in lowered.as_text("hlo")


@pytest.mark.parametrize("narrow", [each for each in REAL_TYPES if each.itemsize <= 2], ids=str)
def test_a_type_holds_another_if_every_value_survives(narrow):
    if dtypes.is_float(narrow):
        patterns = np.arange(2 ** dtypes.finfo(narrow).bits, dtype=f"u{narrow.itemsize}")
        values = dtypes.widen(patterns.view(narrow))
        values = values[np.isfinite(values)]
    else:
        low, high = dtypes.integer_range(narrow)
        values = np.arange(low, high + 1)
    for wide in dtypes.ELEMENT_TYPES:
        survive = (dtypes.widen(dtypes.round_to(values, wide)) == values).all()
        assert dtypes.holds(wide, narrow) == survive, wide

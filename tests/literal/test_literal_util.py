import numpy as np
import pytest

from literal import Array2D, Array3D, Array4D, Literal, assert_equal
from literal import LiteralUtil as U


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        (U.CreateR0(1.5), np.float32(1.5)),
        (U.CreateR1((1, 2)), np.int32([1, 2])),
        (U.CreateR2([[1]], dtype="uint8"), np.uint8([[1]])),
        (U.CreateR3([[[1j]]]), np.complex64([[[1j]]])),
        (U.CreateR4([[[[True]]]]), np.ones((1, 1, 1, 1), bool)),
        (U.CreateFromArray(np.float64([0.1])), np.float64([0.1])),
        (U.CreateR2FromArray2D(Array2D(1, 2)), np.zeros((1, 2), np.float32)),
        (U.CreateR3FromArray3D(Array3D(1, 2, 3)), np.zeros((1, 2, 3), np.float32)),
        (U.CreateR4FromArray4D(Array4D(1, 2, 3, 4)), np.zeros((1, 2, 3, 4), np.float32)),
        (U.Zero("int8"), np.int8(0)),
        (U.One(np.float16), np.float16(1)),
        (U.NanValue("complex64"), np.complex64(complex(np.nan, np.nan))),
        (U.CreateFull([2], 7), np.int32([7, 7])),
        (U.CreateFullWithDescendingLayout([], 0.5), np.float32(0.5)),
        (U.CreateFromDimensions("uint16", [1, 2]), np.uint16([[0, 0]])),
        (U.CreateR1U8("aé"), np.uint8([97, 195, 169])),
        (U.CreateR2F32Linspace(0, 3, 2, 2), np.float32([[0, 1], [2, 3]])),
        (U.MakeIdentityR2(2), np.eye(2, dtype=np.float32)),
        (U.MakeScalarMatrixR2(2, np.inf), np.float32([[np.inf, 0], [0, np.inf]])),
        (U.CreateR3Projected([[1, 2]], 2), np.int32([[[1, 2]], [[1, 2]]])),
        (U.CreateR4Projected([[5]], 2, 3), np.full((2, 3, 1, 1), 5, np.int32)),
        (
            U.CreateLiteralWithGenerator([2, 2], lambda i: 10 * i[0] + i[1]),
            np.int32([[0, 1], [10, 11]]),
        ),
        (U.GetFirstScalarLiteral(U.CreateR2([[4, 5]])), np.int32(4)),
        (U.GetScalarLiteral(U.CreateR2([[4, 5]]), (0, 1)), np.int32(5)),
        (U.MaxElement(U.CreateR2([[-4, -2, -3]])), np.int32(-2)),
        (U.MaxElement([1.0, np.nan, 2.0]), np.float32(np.nan)),
    ],
)
def test_literals(literal, expected):
    assert isinstance(literal, Literal)
    assert_equal(expected, literal)


@pytest.mark.parametrize(
    ("dtype", "limits"),
    [
        ("bool", [False, True, True]),
        ("int4", [-8, 7, 7]),
        ("uint64", [0, 2**64 - 1, 2**64 - 1]),
        ("float16", [-np.inf, np.inf, 65504]),
        ("float8_e4m3fn", [-448, 448, 448]),
        ("float4_e2m1fn", [-6, 6, 6]),
    ],
)
def test_limits(dtype, limits):
    found = [make(dtype) for make in (U.MinValue, U.MaxValue, U.MaxFiniteValue)]
    assert [np.asarray(literal).item() for literal in found] == limits
    assert {literal.dtype.name for literal in found} == {dtype}


def test_random_literals():
    literal = U.CreateRandomLiteral([100, 100], 10, 2)
    assert (round(np.mean(literal)), round(np.std(literal))) == (10, 2)
    assert literal == U.CreateRandomLiteral([100, 100], mean=10, stddev=2)
    engine = np.random.default_rng(0)
    assert U.CreateRandomLiteral([3], engine, 0, 1) != U.CreateRandomLiteral([3], engine, 0, 1)


def test_tuples_convert_only_matching_leaves():
    nested = U.MakeTuple([U.CreateR1([1.001]), U.MakeTuple([2, 3.0])])
    assert nested.is_tuple
    assert nested.shape == ((1,), ((), ()))
    converted = U.Convert(nested, "float32", "bfloat16")
    assert converted.ToString() == "(bfloat16[1] [1], (int32[] 2, bfloat16[] 3))"
    assert nested[0].dtype == np.float32


def test_a_literal_owns_its_values():
    source = np.zeros(2)
    literal = Literal(source)
    held = U.MakeTuple([literal])
    U.SetScalarLiteral(literal, [1], U.CreateR0(5.0))
    assert_equal([0, 5], literal)
    assert_equal((np.zeros(2),), held)
    assert not source.any()


def test_equality_is_bitwise():
    assert Literal([np.nan]) == Literal([np.nan])
    assert Literal([0.0]) != Literal([-0.0])
    assert Literal([1]) != Literal([1.0])
    assert Literal((1,)) != Literal([1])


def test_multi_index_as_string():
    assert U.MultiIndexAsString([1, 2]) == "{1,2}"


def test_layouts_and_tokens_are_left_out():
    names = [name for name in dir(U) if "Layout" in name or "Token" in name or "Reshape" in name]
    assert names == ["CreateFullWithDescendingLayout"]


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: U.CreateR2([1]), ValueError, "rank 2"),
        (lambda: U.NanValue("int32"), ValueError, "cannot hold nan"),
        (lambda: U.NanValue("float4_e2m1fn"), ValueError, "cannot hold nan"),
        (lambda: U.MinValue("complex64"), TypeError, "no order"),
        (lambda: U.MaxElement([]), ValueError, "no greatest"),
        (lambda: U.Convert([1.5], "float32", "int8"), ValueError, "cannot hold 1.5"),
        (lambda: U.CreateLiteralWithGenerator([1], lambda i: 300, "int8"), ValueError, "300"),
        (lambda: U.GetScalarLiteral([1], [1]), IndexError, "outside"),
        (lambda: U.MakeTuple(U.CreateR1([1])), TypeError, "list or tuple"),
        (lambda: np.asarray(U.MakeTuple([1])), TypeError, "tuple literal"),
    ],
)
def test_bad_input_is_named(action, error, message):
    with pytest.raises(error, match=message):
        action()

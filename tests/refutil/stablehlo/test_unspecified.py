"""What StableHLO leaves to the implementation is neither right nor wrong. The rest is judged."""

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn

from refutil.stablehlo.reading import read
from refutil.stablehlo.reference import Reference
from tests.support.programs import on_xla, program

SCATTER = """%r = "stablehlo.scatter"(%a, %i, %u) ({ ^bb0(%p: [i32], %q: [i32]):
    stablehlo.return %q : [i32] }) {scatter_dimension_numbers = #stablehlo.scatter<
    inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : ([2xi32], [4xi32], [4xi32]) -> [2xi32]"""
SORT = """%s:2 = "stablehlo.sort"(%k, %v) ({ ^bb0(%p: [f32], %q: [f32], %x: [i32], %y: [i32]):
    %o = stablehlo.compare LT, %p, %q : ([f32], [f32]) -> [i1]
    stablehlo.return %o : [i1] }) : ([4xf32], [4xi32]) -> ([4xf32], [4xi32])
    return %s#1 : [4xi32]"""
# Words of the reason: a program, its arguments, another backend's result, and a wrong one.
CASES = {
    "divides an integer by zero": (
        program(
            "(%a: [2xi32], %b: [2xi32]) -> [2xi32]",
            "%q = stablehlo.divide %a, %b : [2xi32]\n%r = stablehlo.add %q, %a : [2xi32]",
        ),
        ([7, 9], [0, 2]),
        [7, 13],
        [7, 14],
    ),
    "a value that int32 cannot hold": (
        program("(%a: [2xf32]) -> [2xi32]", "%r = stablehlo.convert %a : ([2xf32]) -> [2xi32]"),
        ([3e9, 2.75],),
        [-(2**31), 2],
        [2**31 - 1, 3],
    ),
    "updates one place several times": (
        program("(%a: [2xi32], %i: [4xi32], %u: [4xi32]) -> [2xi32]", SCATTER),
        ([0, 0], [0, 0, 0, 1], [10, 20, 30, 40]),
        [20, 40],
        [30, 0],
    ),
    "is not stable": (
        program("(%k: [4xf32], %v: [4xi32]) -> [4xi32]", SORT),
        ([1, 1, 1, 0], [10, 20, 30, 40]),
        [40, 20, 10, 30],
        [10, 20, 30, 40],
    ),
    "no identity": (
        program(
            "(%a: [3xi32], %z: [i32]) -> [2xi32]",
            """%s = stablehlo.reduce(%a init: %z) applies stablehlo.add across dimensions = [0]
            : ([3xi32], [i32]) -> [i32]
            %t = stablehlo.reshape %s : ([i32]) -> [1xi32]
            %c = stablehlo.constant dense<5> : [1xi32]
            %r = stablehlo.concatenate %t, %c, dim = 0 : ([1xi32], [1xi32]) -> [2xi32]""",
        ),
        ([1, 2, 3], 100),
        [206, 5],
        [106, 6],
    ),
}


@pytest.mark.parametrize("words", CASES)
def test_xla_matches_another_choice_is_inconclusive_and_a_fault_elsewhere_is_wrong(words):
    text, args, other, wrong = CASES[words]
    reference = Reference(read(text), args)
    assert reference.compare(on_xla(text, *reference.arguments))
    result = reference.explain([np.int32(other)])
    assert result.verdict == "inconclusive"
    assert words in str(result)
    assert "at line " in str(result)
    assert reference.explain([np.int32(wrong)]).verdict == "mismatch"


def test_a_guarded_division_by_zero_excuses_nothing():
    text = program(
        "(%a: [2xi32], %b: [2xi32]) -> [2xi32]",
        """%q = stablehlo.divide %a, %b : [2xi32]
        %p = stablehlo.convert %b : ([2xi32]) -> [2xi1]
        %r = stablehlo.select %p, %q, %a : [2xi1], [2xi32]""",
    )
    reference = Reference(read(text), ([7, 9], [0, 2]))
    assert reference.compare([np.int32([7, 4])])
    assert reference.compare([np.int32([-1, 4])]).verdict == "mismatch"


@pytest.mark.parametrize(
    ("divisor", "overflowed", "kept"), [("%a", np.inf, 300), ("%s", np.nan, 1)]
)
def test_a_value_may_overflow_its_type_or_be_held_in_a_wider_one(divisor, overflowed, kept):
    text = program(
        "(%a: [4xf16]) -> [4xf16]",
        f"%s = stablehlo.multiply %a, %a : [4xf16]\n%r = stablehlo.divide %s, {divisor} : [4xf16]",
    )
    reference = Reference(read(text), ([300, 1, 1, 1],))
    assert reference.compare([np.float16([overflowed, 1, 1, 1])])
    assert reference.compare([np.float16([kept, 1, 1, 1])])
    for neither in kept / 2, -np.inf:
        assert not reference.compare([np.float16([neither, 1, 1, 1])])
    assert reference.compare([np.float16([kept, overflowed, 1, 1])]).verdict == "mismatch"


def test_a_tiny_value_may_be_flushed_or_kept():
    text = program(
        "(%a: [3xf32]) -> [3xf32]",
        "%e = stablehlo.exponential %a : [3xf32]\n%r = stablehlo.log %e : [3xf32]",
    )
    reference = Reference(read(text), ([-200, -2, 3],))
    assert reference.compare(on_xla(text, *reference.arguments))
    assert reference.compare([np.float32([-200, -2, 3])])
    assert not reference.compare([np.float32([np.nan, -2, 3])])
    assert reference.compare([np.float32([-np.inf, -np.inf, 3])]).verdict == "mismatch"


def test_the_bottom_of_float64s_range_has_a_tolerance_and_may_be_flushed():
    text = program(
        "(%a: [3xf64], %b: [3xf64]) -> [3xf64]", "%r = stablehlo.divide %a, %b : [3xf64]"
    )
    a, b = np.array([1e-303, 5e-324, 1]), np.array([3, 5e-324, 3])
    reference = Reference(read(text), (a, b))
    assert reference.compare([np.nextafter(a / b, [1, 1, 1 / 3])])
    assert reference.compare([a / b * [1, np.nan, 1]])
    assert reference.compare([a / b * [1.01, 1, 1]]).verdict == "mismatch"


@pytest.mark.parametrize("last", ["log", "rsqrt"])
def test_an_infinity_is_inconclusive_only_where_rounding_can_reach_a_pole(last):
    text = program(
        "(%a: [4xf32]) -> [4xf32]",
        f"""%one = stablehlo.constant dense<1.0> : [4xf32]
        %p = stablehlo.logistic %a : [4xf32]
        %q = stablehlo.subtract %one, %p : [4xf32]
        %r = stablehlo.{last} %q : [4xf32]""",
    )
    reference = Reference(read(text), ([20, 1, 0, -1],))
    (actual,) = on_xla(text, *reference.arguments)
    assert np.isinf(actual[0])
    comparison = reference.compare([actual])
    assert comparison.verdict == "inconclusive"
    assert "pole" in comparison.reason
    for factor in np.inf, np.nan, 1.001:
        assert reference.compare([actual * np.float32([1, factor, 1, 1])]).verdict == "mismatch"


def test_next_after_may_take_two_subnormals_as_equal():
    text = program(
        "(%a: [2xf32], %b: [2xf32]) -> [2xf32]",
        "%r = chlo.next_after %a, %b : [2xf32], [2xf32] -> [2xf32]",
    )
    a, b = np.float32([-1e-45, 1]), np.float32([6e-39, 2])
    reference = Reference(read(text), (a, b))
    assert reference.compare([np.nextafter(a, b)])
    assert reference.compare(on_xla(text, a, b))
    assert reference.compare([a]).verdict == "mismatch"


@pytest.mark.parametrize(("steps", "verdict"), [(0, "match"), (1, "match"), (2, "mismatch")])
def test_a_function_in_8_bits_may_be_one_step_off(steps, verdict):
    text = program(
        "(%a: [9xf8E4M3FN]) -> [9xf8E4M3FN]", "%r = stablehlo.exponential %a : [9xf8E4M3FN]"
    )
    x = np.linspace(-2, 2, 9)
    nearest = np.exp(x).astype(float8_e4m3fn)
    actual = (nearest.view(np.uint8) + np.uint8(steps)).view(float8_e4m3fn)
    assert Reference(read(text), (x.astype(float8_e4m3fn),)).compare([actual]).verdict == verdict

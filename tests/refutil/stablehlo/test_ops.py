"""The ops and uses that JAX does not write, against XLA or StableHLO's interpreter."""

import numpy as np
import pytest

from literal import compare, dtypes
from refutil.stablehlo import ground_truth
from refutil.stablehlo.reading import read
from tests.support.programs import interpreted, on_xla, program

Q = "!quant.uniform<i8:f32, 0.05:-3>"
PER_AXIS = "!quant.uniform<i8<-100:100>:f32:1, {0.02:1,0.07,0.3:-9}>"


def binary(op, dtype):
    return f"""^bb0(%p: [{dtype}], %q: [{dtype}]):
        %o = stablehlo.{op} %p, %q : [{dtype}]
        stablehlo.return %o : [{dtype}]"""


def compares(direction, dtype, more="", kind=""):
    return f"""^bb0(%p: [{dtype}], %q: [{dtype}]{more}):
        %o = stablehlo.compare {direction}, %p, %q{kind} : ([{dtype}], [{dtype}]) -> [i1]
        stablehlo.return %o : [i1]"""


def scatter(function, dtype="i32"):
    return program(
        f"(%a: [5x4x{dtype}], %i: [9xi32], %u: [9x4x{dtype}]) -> [5x4x{dtype}]",
        f"""%r = "stablehlo.scatter"(%a, %i, %u) ({{ {function} }}) {{
        scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
        inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}
        : ([5x4x{dtype}], [9xi32], [9x4x{dtype}]) -> [5x4x{dtype}]""",
    )


def select_and_scatter(direction, combiner):
    return program(
        "(%a: [6x7xf32], %s: [3x3xf32]) -> [6x7xf32]",
        f"""%z = stablehlo.constant dense<0.5> : [f32]
        %r = "stablehlo.select_and_scatter"(%a, %s, %z)
        ({{ {compares(direction, "f32")} }}, {{ {binary(combiner, "f32")} }})
        {{window_dimensions = array<i64: 3, 3>, window_strides = array<i64: 2, 2>,
        padding = dense<[[1, 0], [0, 0]]> : [2x2xi64]}}
        : ([6x7xf32], [3x3xf32], [f32]) -> [6x7xf32]""",
    )


def simple(op, operands, result, attributes=""):
    parameters = ", ".join(f"%a{at}: [{each}]" for at, each in enumerate(operands.split()))
    names = ", ".join(f"%a{at}" for at in range(len(operands.split())))
    given, made = (", ".join(f"[{x}]" for x in each.split()) for each in (operands, result))
    return program(
        f"({parameters}) -> ({made})",
        f'%r:{len(result.split())} = "{op}"({names}) {{{attributes}}} : ({given}) -> ({made})',
    )


NORM = "epsilon = 9.0 : f32, feature_index = 1"
ON_XLA = {
    "batch_norm_inference": simple(
        "stablehlo.batch_norm_inference", "8x3x5xf32" + " 3xf32" * 4, "8x3x5xf32", NORM
    ),
    "batch_norm_training": simple(
        "stablehlo.batch_norm_training", "8x3x5xf32 3xf32 3xf32", "8x3x5xf32 3xf32 3xf32", NORM
    ),
    "batch_norm_grad": simple(
        "stablehlo.batch_norm_grad",
        "8x3x5xf32 3xf32 3xf32 3xf32 8x3x5xf32",
        "8x3x5xf32 3xf32 3xf32",
        NORM,
    ),
    "broadcast": simple(
        "stablehlo.broadcast", "3xf32", "2x3xf32", "broadcast_sizes = array<i64: 2>"
    ),
    "broadcast that transposes": simple(
        "stablehlo.broadcast_in_dim",
        "2x3xi8",
        "3x4x2xi8",
        "broadcast_dimensions = array<i64: 2, 0>",
    ),
    "chlo.broadcast_subtract": simple(
        "chlo.broadcast_subtract",
        "3x3xf32 3xf32",
        "3x3xf32",
        "broadcast_dimensions = array<i64: 1>",
    ),
    "chlo.constant_like": simple("chlo.constant_like", "3xf32", "3xf32", "value = 0.1 : f32"),
    "dot": simple("stablehlo.dot", "3x40xf32 40xf32", "3xf32"),
    "dot that widens": simple("stablehlo.dot", "3x40xi8 40x2xi8", "3x2xi32"),
    "einsum": simple(
        "stablehlo.einsum", "2x3x4xf32 5x2x4xf32", "5x2x3xf32", 'einsum_config = "bik,jbk->jbi"'
    ),
    "index select": simple(
        "stablehlo.torch_index_select", "2x9x3xf32 2x4xui8", "2x4x3xf32", "dim = 1, batch_dims = 1"
    ),
    "atan2 of complex": simple(
        "stablehlo.atan2", "9xcomplex<f32> 9xcomplex<f32>", "9xcomplex<f32>"
    ),
    "power of integers": simple("stablehlo.power", "99xi32 99xi32", "99xi32"),
    "add of bools": simple("stablehlo.add", "20xi1 20xi1", "20xi1"),
    "bitcast to nibbles": simple("stablehlo.bitcast_convert", "9xi16", "9x4xi4"),
    "bitcast from nibbles": simple("stablehlo.bitcast_convert", "9x2xui4", "9xi8"),
    "float8 product": simple("stablehlo.multiply", "99xf8E4M3FN 99xf8E4M3FN", "99xf8E4M3FN"),
    "float8 dot": simple("stablehlo.dot", "9x8xf8E5M2 8x9xf8E5M2", "9x9xf8E5M2"),
    "scatter by xor": scatter(binary("xor", "i32")),
    "scatter of bools": scatter(binary("add", "i1"), "i1"),
    "select by less": select_and_scatter("LT", "add"),
    "scatter the maximum": select_and_scatter("GE", "maximum"),
    "descending sort": program(
        "(%a: [3x37xi8], %b: [3x37xf32]) -> ([3x37xi8], [3x37xf32])",
        f"""%r:2 = "stablehlo.sort"(%a, %b) ({{ {compares("GT", "i8", ", %x: [f32], %y: [f32]")} }})
        {{is_stable = true}} : ([3x37xi8], [3x37xf32]) -> ([3x37xi8], [3x37xf32])""",
    ),
    "sort of inexact values": program(
        "(%a: [50x2xf32]) -> [50x2xf32]",
        f"""%e = stablehlo.sine %a : [50x2xf32]
        %r = "stablehlo.sort"(%e) ({{ {compares("GT", "f32", kind=", TOTALORDER")} }})
        {{dimension = 0}} : ([50x2xf32]) -> [50x2xf32]""",
    ),
    "map": program(
        "(%a: [2x9xf32], %b: [2x9xf32]) -> [2x9xf32]",
        f"""%r = "stablehlo.map"(%a, %b) ({{ {binary("divide", "f32")} }})
        {{dimensions = array<i64: 0, 1>}} : ([2x9xf32], [2x9xf32]) -> [2x9xf32]""",
    ),
    "tuples": program(
        "(%a: [3xf32], %b: [2xi8]) -> [2xi8]",
        """%t = stablehlo.tuple %a, %b : tuple<[3xf32], [2xi8]>
        %u = stablehlo.tuple %t, %a, %t : tuple<tuple<[3xf32], [2xi8]>, [3xf32],
            tuple<[3xf32], [2xi8]>>
        %v = stablehlo.get_tuple_element %u[2] : (tuple<tuple<[3xf32], [2xi8]>, [3xf32],
            tuple<[3xf32], [2xi8]>>) -> tuple<[3xf32], [2xi8]>
        %r = stablehlo.get_tuple_element %v[1] : (tuple<[3xf32], [2xi8]>) -> [2xi8]""",
    ),
    "if that captures": program(
        "(%p: [i1], %a: [9xf32], %b: [9xf32]) -> [9xf32]",
        """%r = "stablehlo.if"(%p) ({
          %s = stablehlo.sine %a : [9xf32]
          stablehlo.return %s : [9xf32]
        }, {
          %m = stablehlo.multiply %b, %a : [9xf32]
          stablehlo.return %m : [9xf32]
        }) : ([i1]) -> [9xf32]""",
    ),
    "case out of range": program(
        "(%i: [i32], %a: [9xf32], %b: [9xf32]) -> [9xf32]",
        """%r = "stablehlo.case"(%i) ({ stablehlo.return %a : [9xf32] },
        { stablehlo.return %b : [9xf32] }) : ([i32]) -> [9xf32]""",
    ),
    "composite": program(
        "(%a: [9xf32]) -> [9xf32]",
        '%r = stablehlo.composite "my.op" %a {decomposition = @f} : ([9xf32]) -> [9xf32]',
        "func.func private @f(%x: [9xf32]) -> [9xf32] {",
        "%y = stablehlo.cosine %x : [9xf32]\n return %y : [9xf32] }",
    ),
    "reversed convolution": simple(
        "stablehlo.convolution",
        "5x2x6x4xf32 2x3x6x2xf32",
        "6x3x2x5xf32",
        """dimension_numbers = #stablehlo.conv<[1, b, 0, f]x[i, 1, o, 0]->[f, 1, b, 0]>,
        window_reversal = array<i1: false, true>, feature_group_count = 2, batch_group_count = 1""",
    ),
}
INTERPRETED = {
    "window with a start": program(
        "(%a: [7xi32], %z: [i32]) -> [7xi32]",
        f"""%r = "stablehlo.reduce_window"(%a, %z) ({{ {binary("add", "i32")} }})
        {{window_dimensions = array<i64: 3>, window_strides = array<i64: 2>,
        base_dilations = array<i64: 2>, padding = dense<1> : [1x2xi64]}}
        : ([7xi32], [i32]) -> [7xi32]""",
    ),
    "scatter partly outside": program(
        "(%a: [6xi32], %i: [9x1xi32], %u: [9x4xi32]) -> [6xi32]",
        f"""%r = "stablehlo.scatter"(%a, %i, %u) ({{ {binary("add", "i32")} }}) {{
        scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
        scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}
        : ([6xi32], [9x1xi32], [9x4xi32]) -> [6xi32]""",
    ),
    "dynamic_pad": program(
        "(%a: [2x3xf32], %z: [f32]) -> [4x5xf32]",
        """%l = stablehlo.constant dense<[1, -1]> : [2xi64]
        %h = stablehlo.constant dense<1> : [2xi64]
        %n = stablehlo.constant dense<[0, 1]> : [2xi64]
        %r = stablehlo.dynamic_pad %a, %z, %l, %h, %n
        : ([2x3xf32], [f32], [2xi64], [2xi64], [2xi64]) -> [4x5xf32]""",
    ),
}


def drawn(text, seed):
    rng = np.random.default_rng(seed)
    return [
        dtypes.round_to(
            rng.normal(size=each.shape) + 1j * rng.normal(size=each.shape)
            if dtypes.is_complex(each.dtype)
            else rng.normal(size=each.shape)
            if dtypes.is_float(each.dtype)
            else rng.integers(
                -3 * (each.dtype.kind == "i"), 2 + 5 * (each.dtype != bool), each.shape
            ),
            each.dtype,
        )
        for each in read(text).argument_types
    ]


@pytest.mark.parametrize("name", [*ON_XLA, *INTERPRETED])
def test_an_oracle_matches_and_its_results_for_other_inputs_do_not(name):
    text, oracle = (ON_XLA[name], on_xla) if name in ON_XLA else (INTERPRETED[name], interpreted)
    draws = [drawn(text, seed) for seed in range(5)]
    results = [oracle(text, *args) for args in draws]
    for args, actual in zip(draws, results, strict=True):
        truth = ground_truth(text, *args)
        assert compare(truth, actual), compare(truth, actual)
    others = results[0] if name != "chlo.constant_like" else [results[0][0] * np.float32(1.001)]
    assert compare(truth, others).verdict == "mismatch"


def test_quantized_arithmetic_dequantizes_and_quantizes():
    text = program(
        f"(%a: [40x3x{PER_AXIS}], %b: [40x3x{Q}]) -> [40x3x{Q}]",
        f"""%q = stablehlo.uniform_quantize %a : ([40x3x{PER_AXIS}]) -> [40x3x{Q}]
        %r = stablehlo.add %q, %b : [40x3x{Q}]""",
    )
    a, b = np.random.default_rng(0).integers(-100, 100, (2, 40, 3), np.int8)
    real = (a - np.float32([1, 0, -9])) * np.float32([0.02, 0.07, 0.3])
    requantized = np.clip(np.rint(real / np.float32(0.05) - 3), -128, 127)
    expected = np.clip(requantized + b + 3, -128, 127).astype(np.int8)
    (truth,) = ground_truth(text, a, b)
    assert compare(truth, expected)
    assert compare(truth, expected ^ 1).verdict == "mismatch"


def test_a_scan_runs_along_its_axis():
    text = program(
        "(%a: [2x5xi32], %z: [2xi32]) -> ([2x5xi32], [2xi32])",
        """%r:2 = "chlo.scan"(%a, %z) ({ ^bb0(%x: [2xi32], %c: [2xi32]):
          %s = stablehlo.add %x, %c : [2xi32]
          stablehlo.return %c, %s : [2xi32], [2xi32]
        }) {dimension = 1, is_reverse = true, operandSegmentSizes = array<i32: 1, 1>,
        resultSegmentSizes = array<i32: 1, 1>} : ([2x5xi32], [2xi32]) -> ([2x5xi32], [2xi32])""",
    )
    a, z = drawn(text, 0)
    sums = z[:, None] + np.cumsum(a[:, ::-1], 1, np.int32)[:, ::-1]
    assert compare(ground_truth(text, a, z), [sums - a, sums[:, 0]])


def test_a_long_sum_may_be_taken_term_by_term():
    text = program(
        "(%a: [16384x16xf32]) -> [16xf32]",
        """%z = stablehlo.constant dense<0.0> : [f32]
        %r = stablehlo.reduce(%a init: %z) applies stablehlo.add across dimensions = [0]
        : ([16384x16xf32], [f32]) -> [16xf32]""",
    )
    (a,) = drawn(text, 0)
    (truth,) = ground_truth(text, a)
    assert compare(truth, np.cumsum(a, 0)[-1])
    assert compare(truth, np.cumsum(a, 0)[-2]).verdict == "mismatch"


def test_the_maximum_of_zeros_and_the_root_of_minus_infinity_follow_ieee_754():
    text = program(
        "(%a: [2xf32], %b: [2xf32]) -> [2xf32]",
        """%half = stablehlo.constant dense<0.5> : [2xf32]
        %n = stablehlo.negate %a : [2xf32]
        %m = stablehlo.maximum %a, %n : [2xf32]
        %p = stablehlo.power %b, %half : [2xf32]
        %r = stablehlo.divide %p, %m : [2xf32]""",
    )
    assert ground_truth(text, [0.0, -0.0], [-np.inf, 4])[0].value.tolist() == [np.inf, np.inf]


def test_a_reduction_works_in_the_type_of_its_function():
    text = program(
        "(%a: [3x50xi8]) -> [3xi32]",
        f"""%z = stablehlo.constant dense<0> : [i8]
        %r = "stablehlo.reduce"(%a, %z) ({{ {binary("add", "i32")} }})
        {{dimensions = array<i64: 1>}} : ([3x50xi8], [i8]) -> [3xi32]""",
    )
    a = np.full((3, 50), 100, np.int8)
    assert compare(ground_truth(text, a), [a.sum(1, np.int32)])

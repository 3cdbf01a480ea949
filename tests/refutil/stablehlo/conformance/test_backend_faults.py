"""The examples of docs/backend-faults.md. NumPy, mpmath or Python's integers say what is right."""

import math
import re
from functools import partial
from typing import Any, NamedTuple

import mpmath
import numpy as np
import pytest
from ml_dtypes import float4_e2m1fn, float8_e4m3fn, float8_e5m2, float8_e8m0fnu, int4

from literal import dtypes
from refutil.stablehlo.backends import open_backend
from refutil.stablehlo.conformance.builder import Builder, Tensor, enum, structure
from refutil.stablehlo.conformance.catalog import all_samples
from refutil.stablehlo.conformance.families import _bodies as bodies
from refutil.stablehlo.reading import read
from refutil.stablehlo.reference import Reference
from tests.support.needs import ROOT

f16, f32, f64, c64 = np.float16, np.float32, np.float64, np.complex64
INF, NAN = math.inf, math.nan


class Fault(NamedTuple):
    """`ulps` is the least error of a loss of accuracy. Any other fault is off by a quarter."""

    text: str
    arguments: list[np.ndarray]
    right: Any
    ulps: float = 0


def fault(build, arguments, right, ulps=0):
    p = Builder(arguments[0].dtype, np.random.default_rng(0))
    return Fault(
        p.text(build(p, *map(p.argument, arguments))), p.arguments, right(*arguments), ulps
    )


def elementwise(op, dtype, operands, right, ulps=0, **settings):
    """`right` takes Python numbers."""

    def exactly(*arrays):
        with mpmath.workprec(200):
            return [right(*(each.item() for each in arrays))]

    arguments = [np.array([each], dtype) for each in operands]
    return fault(lambda p, *given: p.op(op, *given, **settings), arguments, exactly, ulps)


def row_maximum(p, x):
    given, regions = (x, p.constant(-INF, f32)), [bodies.combining(p, "maximum")]
    return p.op("reduce", *given, shape=(1,), regions=regions, dimensions=(1,))


def take_row(p, x, indices):
    numbers = structure(
        "stablehlo.gather",
        offset_dims=[1],
        collapsed_slice_dims=[0],
        start_index_map=[0],
        index_vector_dim=1,
    )
    return p.op("gather", x, indices, shape=(1, 1), dimension_numbers=numbers, slice_sizes=(1, 1))


def one_from(p, x, start):
    return p.op("dynamic_slice", x, start, shape=(1,), slice_sizes=(1,))


def clamped(x, index):
    return x[[min(max(index.item(), 0), len(x) - 1)]]


def top_two(p, x):
    results = [Tensor((1, 2), each) for each in (x.type.element, bodies.INDEX)]
    return p.variadic("chlo.top_k", [x], results, k=2)


def stably_sorted(x):
    places = np.argsort(-x.astype(int), kind="stable")[:, :2]
    return np.take_along_axis(x, places, 1), places


def folded(op, *constants):
    """It has an argument only to give the builder a type."""
    return lambda p, _: p.op(op, *(p.constant([each], p.dtype) for each in constants))


def pool_gradient(p, x, source):
    chooses = p.region(bodies.scalars(p.dtype) * 2, partial(bodies.compare, p, "GE"))
    regions = [chooses, bodies.combining(p, "add")]
    given = x, source, p.constant(0, p.dtype)
    pooling = {"window_dimensions": (1, 2, 2, 1), "window_strides": (1, 2, 2, 1)}
    padding = np.int64([[0, 0], [0, 0], [0, 1], [0, 0]])
    return p.op("select_and_scatter", *given, regions=regions, padding=padding, **pooling)


def first_maxima(x, source):
    windows = zip(np.split(x, [2], axis=2), source.flat, strict=True)
    parts = [each * (np.arange(w.size) == w.argmax()).reshape(w.shape) for w, each in windows]
    return np.concatenate(parts, axis=2)


def through(grid):
    return lambda p, x: p.op(
        "uniform_dequantize", p.op("uniform_quantize", x, element=grid), element=p.dtype
    )


def row_by_column(p, x, y, element):
    numbers = structure(
        "stablehlo.dot", lhs_contracting_dimensions=[1], rhs_contracting_dimensions=[0]
    )
    return p.op("dot_general", x, y, shape=(1, 1), element=element, dot_dimension_numbers=numbers)


def quantized_product(p, x, y):
    grids = [f"!quant.uniform<i8:f32, {each}>" for each in ("0.125:-3", "0.25", "0.71:4")]
    given = (
        p.op("uniform_quantize", v, element=grid) for v, grid in zip((x, y), grids[:2], strict=True)
    )
    return p.op("uniform_dequantize", row_by_column(p, *given, grids[2]), element=p.dtype)


def numpy_power(x, y):
    return np.power([x, x], [y, y])[0]


def trigamma(order, x):
    return mpmath.psi(int(order), x)


TO_BOOL = {"element": np.dtype(bool)}
AT_LEAST = TO_BOOL | {"comparison_direction": enum("comparison_direction", "GE")}
COMPLEX_MAXIMUM = elementwise("maximum", c64, [1, 1 + 1j], np.maximum)
ZETA = elementwise("chlo.zeta", f32, [1e7, 90], lambda s, q: mpmath.mpf(q) ** -s)
TENS = f32([10, 20, 30, 40])

# Each is under the name of a case that finds it.
XLA = {
    "reduce-float32-large_maximum_special": fault(
        row_maximum, [f32([[0] * 4095 + [NAN]])], lambda x: x.max(1)
    ),
    "popcnt-int4-ordinary": elementwise("popcnt", int4, [-3], lambda x: (x % 16).bit_count()),
    "chlo.mulhi-int4-ordinary": elementwise("chlo.mulhi", int4, [7, -7], lambda x, y: x * y >> 4),
    "count_leading_zeros-int32-folded": fault(
        folded("count_leading_zeros", -1), [np.int32(0)], lambda _: [32 - (-1 % 2**32).bit_length()]
    ),
    "add-bool-folded": fault(
        folded("add", True, True), [np.True_], lambda _: [np.True_ + np.True_]
    ),
    "clamp-bool-folded": fault(
        folded("clamp", False, False, True), [np.True_], lambda _: [np.clip(False, False, True)]
    ),
    "select_and_scatter-float32-pool_ties": fault(
        pool_gradient,
        [f32(each)[None, :, :, None] for each in ([[0, 1, 1], [1, 0, 0]], [[7, 7]])],
        first_maxima,
    ),
    "maximum-complex64-special": COMPLEX_MAXIMUM,
    "compare-complex64-ge": elementwise("compare", c64, [1, 1 + 1j], np.greater_equal, **AT_LEAST),
    "chlo.is_inf-float4_e2m1fn-special": elementwise(
        "chlo.is_inf", float4_e2m1fn, [0], math.isinf, **TO_BOOL
    ),
    "chlo.next_after-float8_e8m0fnu-special": elementwise(
        "chlo.next_after", float8_e8m0fnu, [1, 4], lambda x, y: 2 * x
    ),
    "chlo.zeta-float32-any_size": ZETA,
    "chlo.polygamma-float32-any_size": elementwise("chlo.polygamma", f32, [1, 1e20], trigamma),
    "power-complex64-tens": elementwise("power", c64, [385j, 53 + 217j], mpmath.power),
    "atan2-float64-subnormal": elementwise("atan2", f64, [5e-324, -1.1e-308], mpmath.atan2),
    "convert-float4_e2m1fn-to_int32": elementwise(
        "convert", float4_e2m1fn, [6], int, element=np.dtype(np.int32)
    ),
    "multiply-float8_e8m0fnu-extreme": elementwise(
        "multiply", float8_e8m0fnu, [64, 2.0**-127], np.multiply
    ),
    "sine-complex64-near_zero": elementwise("sine", c64, [-3e-8j], mpmath.sin),
    "log_plus_one-float64-ordinary": elementwise("log_plus_one", f64, [-0.414], mpmath.log1p, 50),
}
IREE = {
    "add-bool-ordinary": elementwise("add", bool, [True, True], np.add),
    "power-float32-special": elementwise("power", f32, [-2, 2], mpmath.power),
    "gather-float32-clamped": fault(take_row, [TENS[:, None], np.int32([[-1]])], clamped),
    "gather-float32-high_uint8": fault(
        take_row, [np.arange(200, dtype=f32)[:, None], np.uint8([[177]])], clamped
    ),
    "dynamic_slice-float32-far_int8": fault(one_from, [TENS, np.array(-1, np.int8)], clamped),
    "dynamic_slice-float32-far_uint64": fault(
        one_from, [TENS, np.array(2**63, np.uint64)], clamped
    ),
    "uniform_quantize-quantized-uint8": fault(
        through("!quant.uniform<u8:f32, 1.0>"), [f32([200])], np.rint
    ),
    "dot_general-uint8-widening": fault(
        partial(row_by_column, element="i32"),
        [np.uint8([[200, 1]]), np.uint8([[3], [1]])],
        lambda x, y: x.astype(int) @ y,
    ),
    "abs-complex64-tiny": elementwise("abs", c64, [3e-30 + 4e-30j], mpmath.fabs, element="f32"),
    "chlo.top_k-uint32-basic": fault(top_two, [np.uint32([[2**31, 2, 1]])], stably_sorted),
    "chlo.top_k-int8-basic": fault(top_two, [np.int8([[5, 5, 9]])], stably_sorted),
    "maximum-complex64-special": COMPLEX_MAXIMUM,
    "dot_general-quantized-basic": fault(
        quantized_product,
        [f32([[1.875]]), f32([[1.75]])],
        lambda x, y: np.rint(x @ y / 0.71) * 0.71,
    ),
    "add-float8_e8m0fnu-ordinary": elementwise("add", float8_e8m0fnu, [4, 4], np.add),
    "is_finite-float8_e4m3fn-special": elementwise(
        "is_finite", float8_e4m3fn, [1], math.isfinite, **TO_BOOL
    ),
    "multiply-float8_e4m3fn-ordinary": elementwise(
        "multiply", float8_e4m3fn, [0.0390625, 0.375], np.multiply
    ),
    "power-float8_e5m2-ordinary": elementwise("power", float8_e5m2, [5, -3.5], mpmath.power),
    "sine-float32-any_size": elementwise("sine", f32, [1e9], mpmath.sin),
    "sine-float32-near_zero": elementwise("sine", f32, [-1e-8], mpmath.sin),
    "atan2-float32-special": elementwise("atan2", f32, [0, 0], np.arctan2),
    "atan2-float32-extreme": elementwise("atan2", f32, [-0.5, -3e38], mpmath.atan2),
    "cbrt-float32-special": elementwise("cbrt", f32, [INF], np.cbrt),
    "power-float32-lhs_1": elementwise("power", f32, [1, INF], numpy_power),
    "chlo.erf-float32-any_size": elementwise("chlo.erf", f32, [1e-37], mpmath.erf),
    "chlo.zeta-float32-any_size": ZETA,
    "chlo.atan-float32-ordinary": elementwise("chlo.atan", f32, [0.658], mpmath.atan, 20),
    "cbrt-float32-ordinary": elementwise("cbrt", f32, [1.99359787], mpmath.cbrt, 6),
    "exponential_minus_one-float64-ordinary": elementwise(
        "exponential_minus_one", f64, [1e-10], mpmath.expm1, 1000
    ),
}


def in_type_of(actual, right):
    right = np.array(right, complex)
    return dtypes.round_to(right if dtypes.is_complex(actual.dtype) else right.real, actual.dtype)


def is_off(right, actual, ulps):
    right, got = np.array(right, complex), dtypes.widen(actual).astype(complex)
    if not np.isfinite(right).all():
        return not np.array_equal(right, got, equal_nan=True)
    limit = ulps * dtypes.ulp_size(right.real, actual.dtype) if ulps else np.abs(right) / 4
    return not (np.abs(got - right) <= limit).all()


def shows(example, backend):
    """Whether the backend is wrong. refutil must then say so, but not of the right answer."""
    actual = backend.run(example.text, example.arguments)
    right = example.right if isinstance(example.right, tuple) else [example.right]
    reference = Reference(read(example.text), example.arguments)
    assert reference.compare(list(map(in_type_of, actual, right))).verdict != "mismatch", example
    is_wrong = any(is_off(*pair, example.ulps) for pair in zip(right, actual, strict=True))
    assert not is_wrong or reference.compare(actual).verdict == "mismatch", example
    return is_wrong


@pytest.mark.parametrize(
    ("name", "examples"),
    [
        pytest.param("xla:cpu", XLA, id="xla"),
        pytest.param("iree", IREE, id="iree", marks=pytest.mark.needs("iree")),
    ],
)
def test_the_backend_is_wrong_and_refutil_says_so(name, examples):
    with open_backend(name) as backend:
        absent = [case for case, example in examples.items() if not shows(example, backend)]
    assert len(absent) <= 3, absent  # a few depend on the CPU's vector instructions


def test_each_example_is_in_the_docs_under_the_name_of_a_case():
    page = (ROOT / "docs/backend-faults.md").read_text()
    assert XLA.keys() | IREE.keys() <= set(re.findall("`(.*?)`", page)) & all_samples().keys()

"""The budgets of special functions: the usual formulas, CUDA's errors and `accuracy=`."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from literal import compare, dtypes
from refutil.numerics import maths
from refutil.numerics.program import Program
from refutil.numerics.tolerance import bounded_results
from refutil.tflite.float_program import ERROR_MODEL
from tests.support.functions import off_by, truth

LOG2E = 1.4426950408889634
HIGHEST = lax.AccuracyMode.HIGHEST


def normal(scale=3.0, mean=0.0, dtype=np.float32):
    return np.random.default_rng(0).normal(mean, scale, 2048).astype(dtype)


def verdict(kernel, reference, x):
    """Like real kernels, this one works out a 16-bit type in float32."""
    actual = jax.jit(lambda x: kernel(x.astype(jnp.promote_types(x.dtype, "float32"))))(x)
    return compare(truth(reference, x), np.asarray(actual).astype(x.dtype)).verdict


def cubic(x):
    return 0.7978845608028654 * (x + 0.044715 * x**3)


def sigmoid_by_tanh(x):
    return (1 + jnp.tanh(x / 2)) / 2


def tanh_by_sigmoid(x):
    return 2 * jax.nn.sigmoid(2 * x) - 1


def exp_by_exp2(x):
    return jnp.exp2(lax.optimization_barrier(x * LOG2E))  # or XLA folds it back into exp


def exact_gelu(x):
    return jax.nn.gelu(x, approximate=False)


SPELLINGS = {
    "gelu": [exact_gelu, lambda x: x / 2 * (1 + lax.erf(x * 0.5**0.5))],
    "erf": [lax.erf, lambda x: 1 - lax.erfc(x)],
    "erfc": [lax.erfc, lambda x: 1 - lax.erf(x)],
    "tanh gelu": [jax.nn.gelu, lambda x: x * jax.nn.sigmoid(2 * cubic(x))],
    "tanh": [jnp.tanh, tanh_by_sigmoid, lambda x: (jnp.exp(2 * x) - 1) / (jnp.exp(2 * x) + 1)],
    "sigmoid": [
        jax.nn.sigmoid,
        sigmoid_by_tanh,
        lambda x: 1 / (1 + jnp.exp(-x)),
        lambda x: jnp.reciprocal(exp_by_exp2(-x) + 1),
        lambda x: jnp.exp(x) / (1 + jnp.exp(x)),
    ],
    "silu": [jax.nn.silu, lambda x: x * sigmoid_by_tanh(x), lambda x: x / (1 + jnp.exp(-x))],
    "exp": [jnp.exp, exp_by_exp2],
}


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.float16, np.float64])
@pytest.mark.parametrize("name", SPELLINGS)
def test_each_usual_formula_passes_against_each_other(name, dtype):
    x = np.r_[normal(3), normal(1), normal(6)[:512]].astype(dtype)
    if dtype is np.float64:
        x = x[abs(x) < 7]  # XLA's tanh is 7 ULPs off just before it reaches 1
    with jax.enable_x64(dtype is np.float64):
        wide = x.astype(jnp.promote_types(dtype, "float32"))
        results = [dtypes.round_to(jax.jit(each)(wide), dtype) for each in SPELLINGS[name]]
        for reference in SPELLINGS[name]:
            expected = truth(reference, x)
            for actual in results:
                assert compare(expected, actual).ok, compare(expected, actual)


@pytest.mark.parametrize("mean", [-80, -20, 0, 80])
def test_exp_may_go_through_exp2_at_any_operand(mean):
    x = normal(1, mean)
    assert verdict(exp_by_exp2, jnp.exp, x) == "match"
    assert verdict(lambda x: jnp.exp2(x * 1.44269), jnp.exp, 20 + x / 4) == "mismatch"


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (jax.nn.gelu, exact_gelu),
        (exact_gelu, jax.nn.gelu),
        (lambda x: jnp.tanh(x) + 1e-5 * jnp.sin(9 * x), jnp.tanh),
        (lambda x: jnp.tanh(x) * (1 - 2e-6), jnp.tanh),
        (lambda x: jnp.maximum(jax.nn.sigmoid(x), 1e-5), jax.nn.sigmoid),
        (lambda x: jnp.where(x < -12, 0, jax.nn.silu(x)), lambda x: x / (1 + jnp.exp(-x))),
        (lambda x: jnp.where(x > 3, 0, lax.erfc(x)), lax.erfc),
    ],
)
def test_a_cruder_approximation_fails(kernel, reference):
    assert verdict(kernel, reference, normal(4)) == "mismatch"


def spelled_sigmoid(x):
    return 1 / (1 + jnp.exp(-x))


MAGNIFIERS = {
    "log": lambda y, x: jnp.log(y),
    "log with an epsilon": lambda y, x: jnp.log(y.reshape(2, -1).T + 1e-30),
    "reciprocal": lambda y, x: 1 / y,
    "root": lambda y, x: jnp.sqrt(2 * y),
    "exponential": lambda y, x: y * jnp.exp(-x),
    "in a loop": lambda y, x: lax.map(jnp.log, y.reshape(2, -1)),
}


@pytest.mark.parametrize("use", MAGNIFIERS.values(), ids=MAGNIFIERS)
@pytest.mark.parametrize("tail", [jax.nn.sigmoid, spelled_sigmoid, lambda x: lax.erfc(-x / 4)])
def test_a_tail_that_is_magnified_keeps_its_digits(tail, use):
    x = normal(6)

    def reference(x):
        return use(tail(x), x)

    def kernel(x):
        return use(tail(x) * jnp.where(tail(x) < 1e-6, 1.01, 1), x)

    assert verdict(reference, reference, x) == "match"
    assert verdict(kernel, reference, x) == "mismatch"


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (jnp.tanh, normal(1e-7)),
        (lax.erf, normal(1e-5)),
        (jax.nn.sigmoid, normal(1, -20)),
        (spelled_sigmoid, normal(1, -20)),
        (lax.erfc, normal(0.3, 4)),
    ],
)
def test_results_that_are_mostly_tiny_keep_their_digits(function, x):
    assert verdict(function, function, x) == "match"
    assert verdict(lambda x: function(x) * 1.0001, function, x) == "mismatch"


def test_a_formula_may_feed_a_softmax_and_a_norm():
    def layer(tanh, sigmoid, x):
        y = jax.nn.softmax(50 * tanh(x.reshape(32, -1) / 50)) + (x * sigmoid(x)).reshape(32, -1)
        return y * lax.rsqrt((y * y).mean(-1, keepdims=True))

    kernel = partial(layer, tanh_by_sigmoid, sigmoid_by_tanh)
    assert verdict(kernel, partial(layer, jnp.tanh, jax.nn.sigmoid), normal()) == "match"


def test_tflite_gets_no_room_for_formulas():
    x = normal(0.01)
    body = maths.trace(lambda: maths.elementwise("tanh")(maths.Traced.constant(x, x.dtype)))
    (expected,) = bounded_results(Program(body, []), ERROR_MODEL)
    assert compare(expected, np.tanh(x)).ok
    assert not compare(expected, np.asarray(tanh_by_sigmoid(x))).ok


# The CUDA C++ Programming Guide's "Mathematical Functions": the most ULPs in single and double
# precision, and a domain. Single-precision sqrt is that of -prec-sqrt=false.
CUDA = {
    "acos": (2, 2, -1, 1),
    "acosh": (4, 3, 1, 20),
    "asin": (2, 2, -1, 1),
    "asinh": (3, 3, -9, 9),
    "atan": (2, 2, -9, 9),
    "atan2": (3, 2, -9, 9),
    "atanh": (3, 2, -1, 1),
    "cbrt": (1, 1, -9, 9),
    "cos": (2, 2, -9, 9),
    "cosh": (2, 1, -1, 1),
    "erf": (2, 2, -3, 3),
    "erf_inv": (2, 5, -0.7, 0.7),
    "erfc": (4, 5, -3, 1),
    "exp": (2, 1, -1, 1),
    "exp2": (2, 1, -1, 1),
    "expm1": (1, 1, -9, 9),
    "lgamma": (6, 4, 0, 200),
    "log": (1, 1, 0, 9),
    "log1p": (1, 1, -1, 9),
    "pow": (4, 2, 0, 9),
    "rsqrt": (2, 1, 0, 9),
    "sin": (2, 2, -9, 9),
    "sinh": (3, 2, -1, 1),
    "sqrt": (1, 0, 0, 9),
    "tan": (4, 2, -9, 9),
    "tanh": (2, 1, -3, 3),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", CUDA)
def test_cuda_s_documented_errors_pass(name, dtype):
    single, double, *domain = CUDA[name]
    most, rng = single if dtype is np.float32 else double, np.random.default_rng(0)
    args = rng.uniform(*domain, (1 + (name in ("atan2", "pow")), 2048)).astype(dtype)
    with jax.enable_x64():
        expected = truth(getattr(lax, name), *args)
    at_random, at_its_worst = rng.integers(-most, most + 1, 2048), rng.choice([-most, most], 2048)
    for ulps in at_random, at_its_worst:
        assert compare(expected, off_by(expected, ulps)).ok
    assert not compare(expected, off_by(expected, rng.choice([-32, 32], 2048))).ok


# Its bounds on the fast intrinsics, and the PTX ISA's, as an absolute error, and whether they pass.
def ulp(y):
    return dtypes.ulp_size(y, np.dtype(np.float32))


INTRINSICS = {
    "__expf": (jnp.exp, (-80, 80), lambda x, y: (2 + np.floor(abs(1.173 * x))) * ulp(y), True),
    "ex2.approx": (jnp.exp2, (-1, 1), lambda x, y: 2 * ulp(y), True),
    "__logf": (jnp.log, (2, 1000), lambda x, y: 3 * ulp(y), True),
    "__logf near 1": (jnp.log, (0.5, 2), lambda x, y: 2**-21.41, False),
    "__sinf": (jnp.sin, (-np.pi, np.pi), lambda x, y: 2**-21.41, False),
    "__tanhf": (jnp.tanh, (-3, 3), lambda x, y: 2**-11 * y, False),
}


@pytest.mark.parametrize("name", INTRINSICS)
def test_which_fast_intrinsics_pass_in_float32_and_that_all_do_in_bfloat16(name):
    function, domain, bound, passes = INTRINSICS[name]
    rng = np.random.default_rng(0)
    for dtype, ok in (np.float32, passes), (jnp.bfloat16, True):
        x = rng.uniform(*domain, 2048).astype(dtype)
        expected = truth(function, x[x != 1])
        error = bound(np.float64(x[x != 1]), expected.value) * rng.uniform(-1, 1, expected.shape)
        assert compare(expected, (expected.value + error).astype(dtype)).ok == ok


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [
        (np.float32, {"rtol": 2**-11}),
        (np.float32, {"atol": 1e-5}),
        (np.float32, {"ulps": 1}),
        (np.float32, {"ulps": 100}),
        (np.float16, {"ulps": 3}),
        (np.float64, {"rtol": 1e-12}),
    ],
)
@pytest.mark.parametrize("function", [lax.tanh, lax.exp, lax.sin])
def test_a_requested_tolerance_is_the_budget(function, dtype, tolerance):
    accuracy, x = lax.Tolerance(**tolerance), normal(1, dtype=dtype)
    with jax.enable_x64():
        expected = truth(partial(function, accuracy=accuracy), x)
    y = expected.value
    error = accuracy.atol + accuracy.rtol * abs(y) + accuracy.ulps * dtypes.ulp_size(y, x.dtype)
    for way in 1, -1, np.sign(y), np.random.default_rng(1).choice([-1, 1], y.shape):
        assert compare(expected, (y + way * error).astype(dtype)).ok
        assert compare(expected, (y + 4 * way * error).astype(dtype)).verdict == "mismatch"


def test_a_requested_error_may_add_up_in_a_sum():
    x = normal()
    expected = truth(lambda x: lax.tanh(x, accuracy=lax.Tolerance(atol=1e-4)).sum(), x)
    assert compare(expected, np.float32(expected.value + x.size * 1e-4)).ok
    assert not compare(expected, np.float32(expected.value + x.size * 5e-4)).ok


@pytest.mark.parametrize(
    ("function", "formula", "x"),
    [
        (lax.tanh, tanh_by_sigmoid, normal(1)),
        (lax.logistic, sigmoid_by_tanh, normal()),
        (lax.exp, exp_by_exp2, normal(1, -60)),
    ],
)
def test_the_highest_accuracy_allows_no_cheap_formula(function, formula, x):
    reference = partial(function, accuracy=HIGHEST)
    assert verdict(formula, function, x) == "match"
    assert verdict(formula, reference, x) == "mismatch"
    assert verdict(function, reference, x) == "match"

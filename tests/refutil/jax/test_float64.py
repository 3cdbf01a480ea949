"""float64's tolerance is as tight as float32's, about a true value that mpmath agrees with."""

from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from benchmarks.jax_workloads import WORKLOADS
from literal import compare, dtypes
from refutil import extended_precision
from tests.support.functions import exactly, multiprecision, off_by, truth, truths

pytestmark = pytest.mark.skipif(not extended_precision.IS_AVAILABLE, reason="no long doubles")


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64():
        yield


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def in_ulps(expected):
    return np.median(expected.tolerance / dtypes.ulp_size(abs(expected.value), expected.dtype))


def ulps_off(expected, right):
    errors = [float(exactly(a) - b) for a, b in zip(expected.value.flat, right, strict=True)]
    return np.abs(errors) / dtypes.ulp_size(expected.value.ravel(), expected.dtype)


def test_a_log1p_that_is_127_ulps_off_once_is_a_mismatch():
    x = np.random.default_rng(0).uniform(-0.9, 9, 1000)
    expected = truth(jnp.log1p, x)
    assert compare(expected, np.log1p(x)).ok
    for at in range(0, 1000, 100):
        assert not compare(expected, off_by(expected, 127 * (np.arange(1000) == at))).ok


@pytest.mark.parametrize(
    ("fn", "oracle"),
    [
        (lambda x: jnp.exp(x * x / 3), lambda mp, x: mp.exp(x * x / 3)),
        (lambda x: lax.erfc(3 * x), lambda mp, x: mp.erfc(3 * x)),
        (lambda x: lax.erf_inv(jnp.tanh(x) / 2), lambda mp, x: mp.erfinv(mp.tanh(x) / 2)),
        (lambda x: jnp.log1p(jax.nn.sigmoid(x)), lambda mp, x: mp.log1p(mp.sigmoid(x))),
        (lambda x: abs(jnp.exp(x * (1 + 3j))), lambda mp, x: mp.exp(x)),
        (lambda x: lax.fori_loop(0, 9, lambda _, y: y * x, x), lambda mp, x: x**10),
    ],
)
def test_the_true_value_is_all_but_correctly_rounded(fn, oracle):
    x = normal(100)
    right = [oracle(multiprecision(), exactly(each)) for each in x]
    assert ulps_off(truth(fn, x), right).max() < 0.6


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("lgamma", lambda mp, x: mp.log(abs(mp.gamma(x)))),
        ("digamma", lambda mp, x: mp.digamma(x)),
        ("bessel_i0e", lambda mp, x: mp.besseli(0, x) * mp.exp(-abs(x))),
        ("bessel_i1e", lambda mp, x: mp.besseli(1, x) * mp.exp(-abs(x))),
    ],
)
def test_scipy_s_own_error_is_a_small_part_of_the_tolerance(name, oracle):
    x = 6 * normal(200)
    expected = truth(getattr(lax, name), x)
    right = np.array([float(oracle(multiprecision(), exactly(each))) for each in x])
    assert (abs(expected.value - right) < expected.tolerance / 4).all()


def test_products_are_those_of_fractions():
    a, b = normal(4, 500) * np.logspace(-9, 9, 4)[:, None], normal(500, 3, seed=1)
    exact = np.vectorize(Fraction, otypes=[object])
    right = np.float64(exact(a) @ exact(b))
    np.testing.assert_array_equal(truth(jnp.matmul, a, b).value, right)
    assert (a @ b != right).any()
    sums = truth(lambda x, y: jnp.convolve(x, y, "valid"), a[0], b[:490, 0]).value
    np.testing.assert_array_equal(
        sums, np.float64(np.convolve(*map(exact, (a[0], b[:490, 0])), "valid"))
    )


def test_a_large_result_keeps_its_extended_precision():
    x = normal(512, 1024)
    wide = x.astype(np.longdouble)
    right = np.float64(np.exp(wide * wide.max(0) * wide.max(1, keepdims=True)))
    expected = truth(lambda x: jnp.exp(x * x.max(0) * x.max(1, keepdims=True)), x)
    assert (expected.value != right).mean() < 1e-3


@pytest.mark.parametrize("name", ["matmul", "softmax", "layer norm", "convolution", "attention"])
def test_xla_passes_a_tolerance_as_tight_as_float32_s(name):
    fn = WORKLOADS[name].specification
    args = [np.float64(each) for each in WORKLOADS[name].draw(np.random.default_rng(0))]
    expected = truth(fn, *args)
    assert compare(expected, np.asarray(jax.jit(fn)(*args))).ok
    assert in_ulps(expected) < 1.2 * in_ulps(truth(fn, *map(np.float32, args)))


def test_only_a_result_that_is_float64_throughout_is_sharpened():
    def fn(x):
        return jnp.sin(x), jnp.sin(x) + 1e-7 * jnp.cos(x.astype(np.float32)).astype(x.dtype)

    x = normal(1000)
    pure, mixed = truths(fn, x)
    assert in_ulps(pure) < 25
    assert in_ulps(mixed) > 200
    assert compare([pure, mixed], list(map(np.asarray, jax.jit(fn)(x)))).ok


def test_a_coarser_option_keeps_its_tolerance():
    a, b = normal(2, 32, 32)
    actual = np.float64(np.float32(a)) @ np.float64(np.float32(b))
    assert compare(truth(jnp.matmul, a, b, precision="float32"), actual).ok
    assert not compare(truth(jnp.matmul, a, b), actual).ok


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: jnp.floor(jnp.round(x, 1) * 10) * x,
        lambda x: jnp.where((x + 0.1) - x > 0.1, x, 3 * x) / 7,
        lambda x: lax.fori_loop(0, 300, lambda _, y: y + 3e-17, 1 + abs(x) / 9),
        lambda x: x * 1e-300 * 1e-10,
        lambda x: lax.igamma(abs(x), 2.0),
        lambda x: lax.while_loop(lambda y: y[0] < 9, lambda y: y + 0.1, x),
    ],
    ids=["near-ties", "noise decides", "lost terms", "subnormals", "float64 only", "long loop"],
)
def test_xla_passes_where_errors_do_not_scale(fn):
    x = normal(200)
    assert compare(truth(fn, x), np.asarray(jax.jit(fn)(x))).verdict != "mismatch"


def test_without_long_doubles_the_tolerance_is_wider(monkeypatch):
    x = normal(100)
    sharp = truth(jnp.sin, x)
    monkeypatch.setattr(extended_precision, "IS_AVAILABLE", False)
    np.testing.assert_allclose(truth(jnp.sin, x).tolerance, 16 * sharp.tolerance)


def test_a_factorization_is_that_of_mpmath():
    a = normal(6, 6)
    a = a @ a.T + np.eye(6) / 100
    mp = multiprecision()
    right = mp.cholesky(mp.matrix(a.tolist()))
    expected = truth(lambda a: jnp.linalg.cholesky(a, symmetrize_input=False), a)
    np.testing.assert_array_max_ulp(expected.value, np.float64(right.tolist()), 1)


def test_sums_whose_squares_underflow_keep_their_tolerance():
    x = 1e-200 * normal(32, 64)
    expected = truth(lambda x: jnp.cumsum(x, 1), x)
    assert compare(expected, jnp.cumsum(x, 1))
    assert not compare(expected, np.cumsum(x, 1) * (1 + 1e-12))

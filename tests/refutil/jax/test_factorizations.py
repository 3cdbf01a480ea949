"""Factorizations and solves: LAPACK's and textbook kernels pass, and bugs and 16-bit work fail."""

from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.linalg import cho_factor, cho_solve

from literal import ErrorSpec, assert_near
from refutil.jax import ground_truth
from tests.support import factorizations as textbook
from tests.support.jax_cases import Draw, with_gradient
from tests.support.judging import assert_xla_matches, judged, on_device


def normal(*shape, dtype=np.float32, seed=0):
    draw = Draw(np.random.default_rng(seed), np.finfo(dtype).dtype.type)
    return draw.complex(*shape) if np.dtype(dtype).kind == "c" else draw.normal(*shape)


def definite(a):
    return a @ a.conj().mT + np.eye(a.shape[-1], dtype=a.dtype)


def conditioned(condition, size=24):
    left, right = (np.linalg.qr(normal(size, size, seed=seed))[0] for seed in (1, 2))
    return np.float32(left * np.geomspace(1, 1 / condition, size) @ right)


def half(x):
    return x.astype(np.float16).astype(x.dtype)


def positive_qr(a):
    q, r = jnp.linalg.qr(a)
    signs = jnp.sign(jnp.diagonal(r))
    return q * signs, r * signs[:, None]


def everything(a, b):
    shapes = a, a[..., :3], a[..., :3, :]
    square = lax.linalg.lu(a)
    packed, taus = jnp.linalg.qr(a, "raw")
    return {
        "cholesky": lax.linalg.cholesky(definite(a) + jnp.triu(a, 1), symmetrize_input=False),
        "lu": [lax.linalg.lu(each) for each in shapes],
        "permutation": lax.linalg.lu_pivots_to_permutation(square[1], 7),
        "qr": [jnp.linalg.qr(each, mode) for each in shapes for mode in ("reduced", "complete")],
        "geqrf": (packed, taus, lax.linalg.householder_product(packed.mT, taus[..., :3])),
        "solves": (jnp.linalg.solve(a, b), jnp.linalg.inv(a)),
        "cho_solve": cho_solve(cho_factor(definite(a)), b),
        "determinants": (jnp.linalg.det(a), jnp.linalg.slogdet(a)[1]),
    }


def every_triangular_solve(a, b):
    names = "left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"
    options = [dict(zip(names, flags, strict=True)) for flags in product((False, True), repeat=5)]
    solve = partial(lax.linalg.triangular_solve, a)
    return [solve(b if each["left_side"] else b.mT, **each) for each in options]


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("fn", [everything, every_triangular_solve])
def test_values_are_those_of_lapack(fn, dtype):
    args = normal(2, 5, 5, dtype=dtype), normal(2, 5, 3, dtype=dtype, seed=1)
    with jax.enable_x64():
        truth, actual = ground_truth(fn, *args), on_device(fn, *args)
    for expected, array in zip(jax.tree.leaves(truth), jax.tree.leaves(actual), strict=True):
        assert_near(expected.value.astype(expected.dtype), array, ErrorSpec(abs=1e-12, rel=1e-11))
    assert judged(truth, actual)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("fn", [everything, every_triangular_solve])
def test_lapack_is_within_the_tolerance(fn, dtype):
    assert_xla_matches(fn, normal(2, 7, 7, dtype=dtype), normal(2, 7, 3, dtype=dtype, seed=1))


@pytest.mark.parametrize(
    "fn",
    [
        lambda a: jnp.linalg.cholesky(definite(a)),
        lambda a: lax.linalg.lu(a)[0],
        lambda a: jnp.linalg.qr(a[:, :4])[0],
        lambda a: jnp.linalg.solve(a, a[0]),
        lambda a: jnp.linalg.slogdet(a)[1],
        lambda a: cho_solve(cho_factor(definite(a)), a),
        jnp.linalg.det,
    ],
)
def test_gradients(fn):
    assert_xla_matches(with_gradient(fn), normal(6, 6))


def test_empty_matrices():
    assert_xla_matches(
        lambda a: (jnp.linalg.cholesky(a), jnp.linalg.qr(a), jnp.linalg.inv(a), jnp.eye(2)),
        normal(0, 3, 3),
    )


MATRICES = {
    "gaussian": normal(24, 24),
    "positive": abs(normal(24, 24)),
    "ill-conditioned": conditioned(1e3),
    "scaled columns": normal(24, 24) * np.geomspace(1e-2, 1e2, 24, dtype=np.float32),
    "equal elements": np.float32(0.3 + 0.7 * np.eye(24)),
    "tridiagonal": np.float32(2.3 * np.eye(24) - np.eye(24, k=1) - np.eye(24, k=-1)),
}


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize(
    ("reference", "kernel", "arguments"),
    [
        (jnp.linalg.cholesky, textbook.cholesky, lambda a: [definite(a.T)]),
        (lax.linalg.lu, textbook.lu, lambda a: [a]),
        (jnp.linalg.qr, textbook.householder_qr, lambda a: [a]),
        (jnp.linalg.solve, textbook.solve, lambda a: [a, normal(24, 3, seed=1)]),
    ],
    ids=["cholesky", "lu", "qr", "solve"],
)
def test_textbook_kernels_pass_unless_they_work_in_16_bits(reference, kernel, arguments, name):
    args = arguments(MATRICES[name] / abs(MATRICES[name]).max())
    truth = assert_xla_matches(reference, *args)
    assert judged(truth, kernel(*args))
    assert judged(truth, kernel(*args, held=half)).verdict == "mismatch"


def test_the_tolerance_follows_the_conditioning():
    def relative_tolerance(condition):
        truth = ground_truth(jnp.linalg.solve, conditioned(condition), normal(24))
        return np.median(truth.tolerance) / np.median(abs(truth.value))

    well, ill = relative_tolerance(1), relative_tolerance(1e4)
    assert well < 2e-5
    assert 1e2 < ill / well < 1e4


def test_planted_bugs_are_mismatches():
    a, b = normal(24, 24), normal(24, 3, seed=1)
    complex_a = definite(normal(8, 8, dtype=np.complex64))
    jitter = np.float32(1e-3 * np.eye(24))
    q, r = textbook.householder_qr(a)
    for reference, args, wrong in [
        (jnp.linalg.cholesky, [definite(a)], textbook.cholesky(definite(a) + jitter)),
        (jnp.linalg.cholesky, [complex_a], textbook.cholesky(complex_a).conj()),
        (lax.linalg.lu, [a], textbook.lu(a, pick=lambda sizes: sizes[:8].argmax())),
        (jnp.linalg.solve, [a, b], textbook.solve(a + jitter, b)),
        (jnp.linalg.qr, [a], (q * np.float32([1] * 23 + [-1]), r)),
        (jnp.linalg.det, [a], -jnp.linalg.det(a)),
    ]:
        assert judged(ground_truth(reference, *args), wrong).verdict == "mismatch"


def test_another_sign_convention_passes_once_the_reference_states_it():
    a = normal(24, 12)
    assert judged(ground_truth(jnp.linalg.qr, a), textbook.gram_schmidt(a)).verdict == "mismatch"
    assert judged(ground_truth(positive_qr, a), textbook.gram_schmidt(a))


def nudged(a, index, steps):
    a = a.copy()
    a[index] += steps * np.spacing(a[index])
    return a


def test_at_a_near_tie_either_pivot_passes():
    a = normal(6, 6)
    a[:, 0] = [3, 1, 2, 0.1, 0.1, 0.1]
    a[:3, 1] = [1, 1 / 3 + 7, 2 / 3 + 7]  # both rows become 7 in the first step
    truth = ground_truth(lax.linalg.lu, a)
    either = [textbook.lu(nudged(a, (1, 1), steps)) for steps in (-2, 2)]
    assert [each[1][1] for each in either] == [2, 1]
    assert all(judged(truth, each) for each in either)
    assert judged(truth, textbook.lu(a, held=half)).verdict == "mismatch"
    solution = ground_truth(jnp.linalg.solve, a, a[:, :2] + 1)
    assert judged(solution, textbook.solve(a, a[:, :2] + 1))
    assert solution.tolerance.max() < 1e-4 * abs(solution.value).max()


def test_many_ties_leave_the_pivots_open_but_not_the_solution():
    a, b = np.sign(normal(24, 24)) / np.float32(3), normal(24, 3, seed=1)
    factors = ground_truth(lax.linalg.lu, a)
    for kernel in textbook.lu, lax.linalg.lu:
        assert judged(factors, kernel(a)).verdict == "inconclusive"
    truth = assert_xla_matches(jnp.linalg.solve, a, b)
    assert judged(truth, textbook.solve(a, b, held=half)).verdict == "mismatch"


def test_where_rounding_decides_a_sign_of_qr_either_passes():
    a = normal(5, 3)
    a[:, 0] = [0.3, 0.4, 0, 0, 0]
    a[:2, 1] = [0.6, 0.8]  # the first reflection clears the second column's head
    truth, normalized = ground_truth(jnp.linalg.qr, a), ground_truth(positive_qr, a)
    either = [nudged(a, (1, 1), steps) for steps in (-3, 3)]
    assert jnp.linalg.qr(either[0])[1][1, 1] * jnp.linalg.qr(either[1])[1][1, 1] < 0
    for each in either:
        assert judged(truth, jnp.linalg.qr(each))
        assert judged(normalized, positive_qr(each))
    assert judged(truth, jnp.linalg.qr(half(a))).verdict == "mismatch"
    assert judged(normalized, positive_qr(half(a))).verdict == "mismatch"


def test_a_triangular_matrix_keeps_its_signs_in_qr():
    a = np.triu(normal(5, 5))
    assert (assert_xla_matches(jnp.linalg.qr, a).R.value == a).all()


def test_a_matrix_that_is_not_positive_definite_gives_nan():
    a = np.stack([definite(normal(4, 4)), np.diag(np.float32([1, 1, -1, 1]))])
    truth = assert_xla_matches(jnp.linalg.cholesky, a)
    assert np.isnan(truth.value).any(axis=(1, 2)).tolist() == [False, True]
    assert judged(truth, jnp.nan_to_num(jnp.linalg.cholesky(a))).verdict == "mismatch"


@pytest.mark.parametrize("seed", range(6))
def test_a_matrix_that_rounding_could_make_singular_is_inconclusive(seed):
    columns = normal(4, 3, seed=seed)
    columns = np.round(3 * columns) if seed % 2 else columns
    a = columns @ columns.T
    for fn in jnp.linalg.cholesky, jnp.linalg.inv:
        truth = ground_truth(fn, a)
        for result in fn(a), np.tril(np.full_like(a, np.nan)):
            assert judged(truth, result).verdict == "inconclusive"
    assert judged(ground_truth(jnp.linalg.det, a), jnp.linalg.det(a)).verdict != "mismatch"


def test_tied_pivots_do_not_loosen_a_determinant():
    a = np.float32(np.random.default_rng(0).integers(-2, 3, (40, 5, 5)) + np.eye(5) / 2) / 3
    a = a[abs(np.linalg.det(a)) > 1e-3]
    sign, _ = assert_xla_matches(jnp.linalg.slogdet, a)
    determinant = assert_xla_matches(jnp.linalg.det, a)
    assert not sign.tolerance.any()
    assert sign.alternatives is determinant.alternatives is None
    assert (determinant.tolerance < 0.01 * abs(determinant.value)).all()

"""A JAX function, lowered to StableHLO, is judged as the function is."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import refutil.jax
from benchmarks.jax_workloads import WORKLOADS
from benchmarks.stablehlo_parity import verdicts
from literal import compare
from refutil.jax.values import comparable
from refutil.stablehlo import ground_truth
from refutil.stablehlo.reading import read
from refutil.stablehlo.reference import Reference
from tests.support.jax_cases import CASES, Draw

WITH_LAPACK = "factorizations", "triangular_solve"
# JAX expands these into long series, whose rounding the program's tolerance follows.
EXPANDED = "two_argument_special_functions"
X = np.random.default_rng(0).normal(size=(8, 32)).astype(np.float32)


@pytest.mark.parametrize("name", [each for each in CASES if each not in (*WITH_LAPACK, EXPANDED)])
def test_xla_matches_with_much_the_same_tolerance(name):
    fn, *args = CASES[name](Draw(np.random.default_rng(0), np.float32))
    lowered = jax.jit(fn, keep_unused=True).lower(*args)
    truths = ground_truth(lowered.as_text(), *args)
    result = compare(truths, jax.tree.leaves(comparable(lowered.compile()(*args))))
    assert result, result
    for ours, theirs in zip(
        truths, jax.tree.leaves(refutil.jax.ground_truth(fn, *args)), strict=True
    ):
        assert theirs.tolerance.sum() / 2.5 <= ours.tolerance.sum() <= theirs.tolerance.sum() * 2.5


@pytest.mark.parametrize("title", ["layer norm", "prefix sum"])
def test_kernels_and_bugs_get_the_same_verdicts(title):
    workload = WORKLOADS[title]
    args = [each.astype(jnp.bfloat16) for each in workload.draw(np.random.default_rng(0))]
    _, first, second = zip(*verdicts(workload.specification, args, workload.bugs), strict=True)
    assert first == second
    assert {"match", "mismatch"} <= set(second)


def dropout(x, key):
    key, other = jax.random.split(key)
    return jax.nn.softmax(x) * jax.random.bernoulli(other, 0.9, x.shape), key


def test_a_jax_reference_may_call_an_exported_function():
    key = jax.random.key(0)
    exported = jax.export.export(jax.jit(dropout))(X, key)

    def reference(x, key):
        return exported.call(2 * x, key)

    assert refutil.jax.check(lambda x, k: dropout(x + x, k), X, key, reference=reference)
    assert refutil.jax.check(dropout, X, key, reference=reference).verdict == "mismatch"


def test_what_an_exported_function_cannot_do_is_listed():
    exported = jax.export.export(jax.jit(jnp.linalg.inv))(X[:, :8])
    with pytest.raises(refutil.jax.UnsupportedPrimitiveError, match="custom_call @lapack_sgetrf"):
        refutil.jax.ground_truth(exported.call, X[:, :8])


def test_a_mismatch_is_explained_without_a_constant_that_would_keep_a_loop_going():
    def loop(x):
        return 3 * jax.lax.while_loop(lambda y: jnp.cos(y[0]) > 0, lambda y: y + 0.5, x)

    x = np.linspace(0.2, 1.6, 16, dtype=np.float32)
    reference = Reference(read(jax.jit(loop).lower(x).as_text()), [x])
    assert reference.explain([np.asarray(loop(x) + 9)]).verdict == "mismatch"
    (constant,) = reference.explain([np.asarray(loop(x) * 2)]).constants
    assert (constant.number, constant.fitting) == (3, 6)

"""Functions whose rounding is not plain noise. Right results pass, and wrong ones still fail."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from benchmarks.jax_detection import DERIVED, trials
from benchmarks.jax_workloads import WORKLOADS, block, draw_block, normalized, sequential_sum
from literal import assert_near, compare
from refutil.jax import assert_correct, check, ground_truth

F32, BF16 = jnp.float32, jnp.bfloat16
each_type = pytest.mark.parametrize("dtype", [F32, BF16])


def normal(*shape, dtype=F32, scale=1.0, seed=0):
    return (scale * np.random.default_rng(seed).normal(size=shape)).astype(dtype)


def assert_tells_apart(right, wrong, *args):
    truth = ground_truth(right, *args)
    assert_near(truth, jax.jit(right)(*args))
    assert compare(truth, jax.jit(wrong)(*args)).verdict == "mismatch"


@pytest.mark.parametrize("count", [100, 4096, 100_000])
def test_equal_terms_may_be_summed_in_any_order(count):
    x = np.tile(F32([0.1, 1 / 3, 0.7, 1e-3, 7.77]), (count, 1))
    truth = ground_truth(lambda x: x.sum(0), x)
    assert_near(truth, jnp.sum(x, 0))
    assert_near(truth, sequential_sum(x))
    assert_near(truth, jnp.ones(count) @ x)
    assert compare(truth, jnp.sum(x[: -count // 20], 0)).verdict == "mismatch"


@each_type
def test_a_dot_of_equal_terms(dtype):
    a, b = np.full((4, 2048), 0.1, dtype), np.full((2048, 4), 0.3, dtype)
    assert_tells_apart(jnp.matmul, lambda a, b: a[:, 200:] @ b[200:], a, b)


JUMPS = {
    "relu": jax.nn.relu,
    "relu's gradient": jax.grad(lambda y: jax.nn.relu(y).sum()),
    "argmax": lambda y: jnp.stack([y, -y]).argmax(0),
    "select": lambda y: jnp.where(y > 0, y + 2, y - 3),
    "round": lambda y: jnp.round(y + 2.5),
}


@each_type
@pytest.mark.parametrize("name", JUMPS)
def test_near_ties_may_fall_either_way(name, dtype):
    """Half of the products cancel to about zero, so two orders of summing differ in sign."""
    a, b = normal(64, 32, dtype=dtype), normal(32, 16, dtype=dtype, seed=1)
    others = np.where(np.arange(64)[:, None] % 2, a, normal(64, 32, dtype=dtype, seed=2))
    a, b, jump = np.hstack([a, others]), np.vstack([b, -b]), JUMPS[name]
    truth = ground_truth(lambda a, b: jump(a @ b), a, b)
    assert_near(truth, jump(jnp.matmul(a, b)))
    assert_near(truth, jump(jnp.matmul(a[:, ::-1], b[::-1])))
    assert compare(truth, jump(-jnp.matmul(a, b))).verdict == "mismatch"


@each_type
@pytest.mark.parametrize("scale", [30, 1e4])
def test_softmax_of_large_logits(scale, dtype):
    def unshifted(x):
        return jnp.exp(x) / jnp.exp(x).sum(-1, keepdims=True)

    assert_tells_apart(jax.nn.softmax, unshifted, normal(32, 128, dtype=dtype, scale=scale))


@each_type
def test_24_transformer_blocks(dtype):
    rng = np.random.default_rng(0)
    x, *layers = [draw_block(rng, length=8) for _ in range(25)]
    weights = [np.stack(each).astype(dtype) for each in list(zip(*layers, strict=True))[1:]]

    def model(x, weights, **options):
        return lax.scan(lambda x, w: (block(x, *w, **options), None), x, weights)[0]

    wrong = partial(model, norm=partial(normalized, centre=False))
    assert_tells_apart(model, wrong, x[0].astype(dtype), weights)


@pytest.mark.parametrize("length", [100, 4096])
@pytest.mark.parametrize("offset", [0, 3])
def test_bfloat16_cumsum(length, offset):
    x = (normal(8, length) + offset).astype(BF16)
    assert_tells_apart(partial(jnp.cumsum, axis=1), lambda x: jnp.cumsum(x, 1) - x, x)


@each_type
@pytest.mark.parametrize(("function", "high"), [(lax.erfc, 9), (lax.exp2, 30)])
def test_functions_that_xla_approximates_loosely(function, high, dtype):
    x = np.linspace(-high, high, 20_001).astype(dtype)
    factor = 1.0001 if dtype == F32 else 1.5
    assert_tells_apart(function, lambda x: function(x) * factor, x)


@each_type
@pytest.mark.parametrize("steps", [20, 40, 200])
def test_a_chaotic_recurrence_is_never_a_match_for_zeros(steps, dtype):
    def logistic_map(x):
        return lax.fori_loop(0, steps, lambda _, x: 3.9 * x * (1 - x), x)

    x = np.linspace(0.1, 0.9, 64).astype(dtype)
    assert not check(jnp.zeros_like, x, reference=logistic_map)
    if steps == 200:
        assert check(logistic_map, x, reference=logistic_map).verdict == "inconclusive"
        with pytest.raises(AssertionError, match="Inconclusive"):
            assert_correct(logistic_map, x, reference=logistic_map)


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_float32_workload_passes_its_kernels_and_fails_its_bugs(name):
    for kernel, is_bug, rejected in trials(WORKLOADS[name], "float32", [0]):
        assert rejected[DERIVED] == is_bug, kernel

"""Functions whose rounding is not plain noise. Right results pass, and wrong ones still fail."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from benchmarks.jax_detection import DERIVED, trials
from benchmarks.jax_workloads import (
    WORKLOADS,
    block,
    draw_block,
    normalized,
    rounded,
    sequential_sum,
    split_k,
)
from literal import assert_near, compare, dtypes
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


def pairwise_product(x):
    while len(x) > 1:
        x = x[::2] * x[1::2]
    return x[0]


@pytest.mark.parametrize("factor", [1.001, 1.0003, 0.999, -1.002, 1.0001 + 0.001j])
def test_equal_factors_may_be_multiplied_in_any_order(factor):
    x = np.full(2048, factor, np.complex64 if np.iscomplex(factor) else F32)
    truth = ground_truth(jnp.prod, x)
    for result in jnp.prod(x), pairwise_product(x), np.cumprod(x)[-1]:
        assert_near(truth, result)
    assert compare(truth, jnp.prod(x[4:])).verdict == "mismatch"
    assert_tells_apart(jnp.cumprod, lambda x: jnp.cumprod(x) / x, x)


def test_factors_near_one_may_all_round_one_way():
    x = 1 + normal(16384, scale=2.5e-4)
    assert_near(ground_truth(jnp.prod, x), pairwise_product(x))
    assert_tells_apart(jnp.cumprod, lambda x: jnp.cumprod(x) / x, x)


def test_factors_of_one_do_not_drift():
    x = np.ones(100_000, F32)
    x[:3] = 0.3, 0.5, 1.001
    assert_tells_apart(jnp.prod, lambda x: jnp.prod(x[:2]), x)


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


@pytest.mark.parametrize(
    "test",
    [
        lambda y: jnp.isfinite(y).all(),
        lambda y: jnp.isfinite(y / 32768),
        lambda y: jnp.isinf(y),
        lambda y: jnp.isnan(lax.optimization_barrier(y) - y),
        jnp.nan_to_num,
    ],
)
def test_an_overflow_that_the_reference_tests_for_happens(test):
    def scaled(g):
        return test(lax.optimization_barrier(g * 32768))

    def never_overflows(g):
        return scaled(g.astype(F32)).astype(jax.eval_shape(scaled, g).dtype)

    assert_tells_apart(scaled, never_overflows, normal(256, dtype=jnp.float16))


@pytest.mark.parametrize("dtype", [BF16, jnp.float16])
def test_a_near_tie_may_mask_with_an_infinity(dtype):
    def masked(x, threshold=0.5):
        return jnp.where(x * 1.1 > threshold, x * 1.3, -jnp.inf)

    assert_tells_apart(masked, partial(masked, threshold=0.6), normal(16384, dtype=dtype))


def test_top_k_may_not_return_an_index_twice():
    def by_equality(x, w):
        return (jnp.matmul(x, w)[:, None] == lax.top_k(x @ w, 2)[0][..., None]).argmax(-1)

    x, w = normal(512, 64, dtype=BF16), normal(64, 8, dtype=BF16, seed=1)
    assert_tells_apart(lambda x, w: lax.top_k(x @ w, 2)[1], by_equality, x, w)


def test_a_long_bfloat16_scatter_proves_nothing():
    rng = np.random.default_rng(0)
    x, ids = rng.uniform(size=(2048, 16)).astype(BF16), rng.integers(8, size=2048)
    segment_sum = partial(jax.ops.segment_sum, num_segments=8)
    assert not check(lambda x, ids: segment_sum(x, (ids + 1) % 8), x, ids, reference=segment_sum)


def test_float16_logistic_may_be_zero_where_its_exponential_overflows():
    x = np.linspace(-20, 5, 1000).astype(np.float16)
    assert_tells_apart(jax.nn.sigmoid, lambda x: jax.nn.sigmoid(x) * (x > -10), x)


@pytest.mark.parametrize("count", [10, 30, 100, 10_000])
@pytest.mark.parametrize("share", [0.2, 0.9])
def test_terms_too_small_to_move_the_running_sum_may_all_be_lost(count, share):
    x = np.random.default_rng(0).uniform(0.5, 1, (count, 64)) * share * 2.0**-24
    x[0] = 1
    truth = ground_truth(lambda x: x.sum(0), x.astype(F32))
    assert_near(truth, np.ones(64, F32))
    assert_near(truth, x.sum(0).astype(F32))


def test_a_long_bfloat16_accumulation_can_be_accepted_and_still_shows_a_bug():
    a, b = normal(32, 512), normal(512, 32, seed=1)
    truth = ground_truth(jnp.matmul, a, b, accumulate="bfloat16")
    assert_near(truth, split_k(a, b, 512, rounded))
    assert compare(truth, a[:, 32:] @ b[32:]).verdict == "mismatch"


def count_to_one(t, stride=0.2):
    return lax.while_loop(lambda s: s[0] != 1.0, lambda s: (s[0] + stride, s[1] + 1), (t, 0))


def test_a_loop_that_only_rounding_ends_takes_the_trips_of_its_declared_type():
    zero = np.float32(0)
    assert ground_truth(count_to_one, zero)[1].value == 5
    assert check(count_to_one, zero, reference=count_to_one)
    assert not check(lambda t: count_to_one(t, 0.25), zero, reference=count_to_one)
    each = jax.vmap(count_to_one)
    assert ground_truth(each, np.float32([0, 0.8, 1]))[1].value.tolist() == [5, 1, 0]


def test_a_loop_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr("refutil.numerics.primitives.loops.MOST_TRIPS", 200)
    with pytest.raises(ValueError, match=r"loop at .*test_hard_cases\.py.* after 200 trips"):
        ground_truth(lambda t: count_to_one(t, 0.3), np.float32(0))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("mantissa_bits", [0, 1, 3])
@pytest.mark.parametrize("exponent_bits", [3, 5, 8])
def test_reduce_precision_rounds_bit_patterns_as_xla_does(dtype, exponent_bits, mantissa_bits):
    every = np.arange(2**16, dtype=np.uint16).view("float16" if dtype == "float16" else "bfloat16")
    x = every[np.isfinite(dtypes.widen(every))].astype(dtype)

    def reduced(x):
        return lax.reduce_precision(x, exponent_bits, mantissa_bits)

    assert np.array_equal(ground_truth(reduced, x).value, dtypes.widen(np.asarray(reduced(x))))


def test_a_loop_that_underflow_ends_may_flush():
    def halvings(x):
        return lax.while_loop(lambda s: s[0] > 0, lambda s: (s[0] / 2, s[1] + 1), (x, 0))[1]

    one = np.float32(1)
    assert check(halvings, one, reference=halvings).verdict != "mismatch"
    assert not check(lambda x: halvings(x) - 60, one, reference=halvings)


def test_a_near_tie_goes_no_further_in_a_second_step():
    x = np.float32([0.7, *np.linspace(10.05, 19.95, 100)])
    truth = ground_truth(lambda x: jnp.floor(x * 10).astype(jnp.int32), x)
    others = np.floor(x[1:] * 10).astype(np.int32)
    passing = [first for first in range(12) if compare(truth, np.int32([first, *others]))]
    assert passing == [6, 7]


def test_a_bfloat16_mean_loss_that_is_three_percent_off_fails():
    def loss(logits, count=31):
        return -jax.nn.log_softmax(logits)[1:, 0].sum() / count

    for seed in range(3):
        assert_tells_apart(loss, partial(loss, count=32), normal(32, 100, dtype=BF16, seed=seed))

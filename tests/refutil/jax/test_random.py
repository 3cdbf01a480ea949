"""Keys and random bits against XLA's, which they must equal."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random

from refutil.jax import check, ground_truth
from refutil.numerics.primitives.random_bits import threefry_2x32
from tests.support.judging import assert_xla_matches, judged, on_device

X = np.random.default_rng(0).normal(size=(16, 33)).astype(np.float32)


@pytest.fixture(params=[True, False], ids=["partitionable", "older"])
def layout(request):
    with jax.threefry_partitionable(request.param):
        yield


def assert_exact(fn, *args):
    truth = assert_xla_matches(fn, *args)
    assert not any(each.tolerance.any() for each in jax.tree.leaves(truth))


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((2**32 - 1,) * 2, (2**32 - 1,) * 2, (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_the_hash_gives_random123s_known_answers(key, counter, expected):
    assert threefry_2x32(*key, *counter) == expected


@pytest.mark.parametrize("make", [random.key, random.PRNGKey])
def test_keys_and_bits_of_every_width(layout, make):
    def fn(key, seeds):
        made = jax.vmap(make)(seeds)
        keys = random.split(key, (2, 3)), random.fold_in(key, seeds[0]), random.clone(key), made
        folded = jax.vmap(jax.vmap(random.fold_in, (None, 0)), (0, None))(made, seeds)
        bits = [
            jax.vmap(partial(random.bits, shape=shape, dtype=dtype))(made)
            for shape, dtype in [((), "u4"), ((3, 3), "u1"), ((5,), "u2"), ((3,), "u8")]
        ]
        return keys, folded, bits, make(seeds.astype(np.int32)[1]), random.bits(key, (0, 2))

    with jax.enable_x64():
        assert_exact(fn, make(7), np.int64([5, -3, 2**40 + 1]))


def test_the_layout_is_the_one_in_force_where_the_bits_are_drawn():
    def fn(key):
        with jax.threefry_partitionable(False):
            older = random.bits(key, (4,))
        return older, random.bits(key, (4,))

    older, newer = assert_xla_matches(fn, random.key(0))
    assert (older.value != newer.value).all()


def test_as_many_streams_from_one_key_as_the_release_has(layout):
    has_streams = jax.__version_info__ >= (0, 12)
    options = [{"num_streams": count} for count in (2, 4)] if has_streams else [{}]

    def fn(key):
        types = "u2", "u4", "u8"
        return [random.bits(key, (3,), dtype, **each) for each in options for dtype in types]

    with jax.enable_x64():
        assert_exact(jax.vmap(fn), random.split(random.key(1)))


def test_arrays_of_keys_move_like_any_others():
    constant = random.split(random.key(3), 6)

    def fn(keys, at):
        grid = keys.reshape(2, 3)
        return (
            (grid.T, keys[::-2], keys[at[0]], keys[at], jnp.stack([keys, constant])),
            (keys.at[at].get(mode="fill"), keys.at[1].set(constant[0]), jnp.tile(keys, 2)),
            (jnp.where(at[:, None] > 2, grid, constant[:3]), keys == keys[2], keys != constant),
            random.wrap_key_data(random.key_data(grid) + 1),
            lax.cond(at[0] > 0, lambda: keys[0], lambda: constant[1]),
            jax.extend.random.threefry_2x32(random.key_data(keys[0]), at.astype(np.uint32)),
        )

    assert_exact(fn, random.split(random.key(2), 6), np.int32([4, 9]))


SAMPLERS = {
    "uniform": lambda key, dtype: random.uniform(key, (500,), dtype),
    "shifted": lambda key, dtype: random.uniform(key, (500,), dtype, -2.0, 3.0),
    "above zero": lambda key, dtype: random.uniform(key, (5000,), dtype, 1e-8),
    "one wide": lambda key, dtype: random.uniform(key, (500,), dtype, -0.3, 0.7),
    "normal": lambda key, dtype: random.normal(key, (500,), dtype),
    "gumbel": lambda key, dtype: random.gumbel(key, (500,), dtype),
    "truncated_normal": lambda key, dtype: random.truncated_normal(key, -2, 2, (500,), dtype),
    "bernoulli": lambda key, dtype: random.bernoulli(key, dtype(0.3), (500,)),
    "categorical": lambda key, dtype: random.categorical(key, X.astype(dtype)),
}


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.float16])
@pytest.mark.parametrize("name", SAMPLERS)
def test_samples_match_for_their_own_key_alone(name, dtype):
    sample = jax.jit(partial(SAMPLERS[name], dtype=dtype))
    truth = assert_xla_matches(sample, random.key(0))
    assert judged(truth, sample(random.key(1))).verdict == "mismatch"


def test_integer_samples(layout):
    def fn(key):
        ranges = [random.randint(key, (50,), -7, 100, each) for each in (np.int8, np.int32)]
        return ranges, random.permutation(key, 70), random.choice(key, X[0], (5,), replace=False)

    assert_exact(fn, random.key(4))


def dropout(x, key, rate=0.1):
    return jnp.where(random.bernoulli(key, 1 - rate, x.shape), x / (1 - rate), 0)


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_dropout_with_a_wrong_key_or_rate_is_a_mismatch(dtype):
    def verdict(kernel):
        return check(kernel, X.astype(dtype), random.key(0), reference=dropout).verdict

    def other_mask(x, key):
        return jnp.where(random.bernoulli(key, 0.89, x.shape), x / 0.9, 0)

    assert verdict(lambda x, key: x * (random.uniform(key, x.shape) < 0.9) * (1 / 0.9)) == "match"
    assert verdict(lambda x, key: dropout(x, random.split(key)[0])) == "mismatch"
    assert verdict(other_mask) == "mismatch"


@pytest.mark.parametrize("make", [random.key, random.PRNGKey])
def test_keys_are_carried_through_loops_and_gradients(make):
    def loss(x, key, reuses=False):
        @jax.checkpoint
        def layer(carry, weights):
            state, key = carry
            following, used = random.split(key)
            return (dropout(jnp.tanh(state * weights), used), key if reuses else following), None

        (state, key), _ = lax.scan(layer, (x, key), x[:3])
        key = lax.while_loop(lambda k: random.uniform(k) < 0.8, lambda k: random.split(k)[1], key)
        return state.sum(), key

    truth = assert_xla_matches(jax.grad(loss, has_aux=True), X, make(0))
    wrong = on_device(jax.grad(partial(loss, reuses=True), has_aux=True), X, make(0))
    assert [judged(*pair).verdict for pair in zip(truth, wrong, strict=True)] == ["mismatch"] * 2


def test_a_key_result_is_given_as_its_data():
    truth = ground_truth(random.split, random.key(0))
    assert (truth.dtype, truth.shape) == (np.uint32, (2, 2))


def test_float0_as_a_result_and_as_an_argument():
    def taken(x, at):
        return jnp.sin(x[at]).sum()

    at = np.int32([3, 1, 3])
    _, of_indices = assert_xla_matches(jax.grad(taken, (0, 1), allow_int=True), X, at)
    assert (of_indices.dtype, of_indices.shape) == (bool, (3,))

    def pushed(x, at, tangent):
        return jax.jvp(jax.jit(lambda x, at: (taken(x, at), at + 1)), (x, at), (x, tangent))

    assert_xla_matches(pushed, X, at, np.zeros(3, jax.dtypes.float0))

"""Grouped matrix products against XLA's."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from refutil.jax import check, ground_truth
from tests.support.jax_cases import Draw, with_gradient
from tests.support.judging import assert_xla_matches, judged, on_device

SIZES = np.int32([5, 0, 17, 8])  # the last two rows belong to no group


def operands(dtype=np.float32):
    draw = Draw(np.random.default_rng(0), dtype)
    return draw.normal(32, 48), draw.normal(4, 48, 8)


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_a_ragged_dot_and_its_gradients(dtype):
    def fn(lhs, rhs, sizes):
        return with_gradient(partial(lax.ragged_dot, group_sizes=sizes))(lhs, rhs)

    truth = assert_xla_matches(fn, *operands(dtype), SIZES)
    shifted = on_device(fn, *operands(dtype), np.int32([6, 0, 16, 8]))
    for pair in zip(jax.tree.leaves(truth), jax.tree.leaves(shifted), strict=True):
        assert judged(*pair).verdict == "mismatch"


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(
    ("lhs", "rhs", "sizes", "summed", "batch", "ragged", "group"),
    [
        ((2, 7, 5), (3, 2, 5, 4), (2, 3), ([2], [2]), ([0], [1]), 1, [0]),
        ((5, 2, 7, 3), (4, 3, 5), (2, 3), ([0], [2]), ([], []), 2, [1]),
        ((2, 7, 5), (3, 5, 4), (3,), ([2], [1]), ([], []), 1, [0]),
        ((4, 7, 2), (2, 7, 3), (2, 3), ([1], [1]), ([2], [0]), 1, []),
        ((2, 7, 4), (7, 3, 2), (2, 3), ([0, 1], [2, 0]), ([], []), 1, []),
        ((7, 2, 5), (7, 5, 4), (3,), ([2], [1]), ([0], [0]), 0, []),
    ],
)
def test_every_kind_of_ragged_axis(lhs, rhs, sizes, summed, batch, ragged, group, dtype):
    draw = Draw(np.random.default_rng(0), dtype)
    numbers = lax.RaggedDotDimensionNumbers((summed, batch), [ragged], group)
    fn = partial(lax.ragged_dot_general, ragged_dot_dimension_numbers=numbers)
    sizes = np.int32([[2, 1, 4], [3, 0, 2]])[0 if len(sizes) == 1 else ...]
    assert_xla_matches(fn, draw.normal(*lhs, scale=5), draw.normal(*rhs, scale=5), sizes)


def test_precision_bears_on_it_as_on_any_dot():
    def narrow(lhs, rhs, sizes):
        lhs, rhs = (lax.reduce_precision(each, 8, 7) for each in (lhs, rhs))
        return lax.ragged_dot(lhs, rhs, sizes)

    judge = partial(check, narrow, *operands(), SIZES)
    assert judge(reference=lax.ragged_dot).verdict == "mismatch"
    assert judge(reference=lax.ragged_dot, precision="bfloat16")
    assert judge(reference=partial(lax.ragged_dot, precision="BF16_BF16_F32"))


def test_a_near_tie_in_the_routing_may_move_a_row_to_either_group():
    def routed(lhs, rhs, share):
        first = (share * 10).astype(np.int32)
        return lax.ragged_dot(lhs, rhs[:2], jnp.stack([first, 32 - first]))

    lhs, rhs = operands()
    truth = ground_truth(routed, lhs, rhs, np.float32(0.7))
    verdicts = [
        judged(truth, lax.ragged_dot(lhs, rhs[:2], np.int32([first, 32 - first]))).verdict
        for first in (5, 6, 7, 8)
    ]
    assert verdicts == ["mismatch", "match", "match", "mismatch"]

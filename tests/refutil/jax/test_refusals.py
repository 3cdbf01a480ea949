"""Whatever a reference may not do is refused with the line that does it."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random
from jax.experimental import pallas as pl

from refutil.jax import UnsupportedPrimitiveError, ground_truth
from tests.support.judging import assert_xla_matches, judged

X = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)
RBG = random.key(0, impl="rbg")
SIZES = np.int32([1, 3])
GROUPS = X[None].repeat(2, 0)

REFUSED = {
    "svd": lambda x: jnp.linalg.pinv(x),
    "eigh": lambda x: lax.cond(x[0, 0] > 0, lambda: jnp.linalg.eigh(x)[1], lambda: x),
    "qr with column pivoting": lambda x: jax.scipy.linalg.qr(x, pivoting=True),
    "depend on the backend": lambda x: random.uniform(RBG),
    "rng_uniform": lambda x: lax.rng_uniform(0.0, 1.0, (2,)),
    "rng_bit_generator": lambda x: lax.rng_bit_generator(np.zeros(4, np.uint32), (2,)),
    "eq of key<rbg>": lambda x: RBG == RBG,
    "a result of type key<rbg>": lambda x: jnp.stack([RBG, RBG]),
    "other than threefry2x32": lambda x: random.key(0, impl="philox4x32"),
    "random_gamma": lambda x: random.beta(random.key(0), 1.0, 2.0),
    "pure_callback": lambda x: jax.pure_callback(np.sin, x, x),
    "new_ref": lambda x: jax.new_ref(x)[...],
    "pallas_call": lambda x: pl.pallas_call(lambda *refs: None, x, interpret=True)(x),
    "approx_top_k": lambda x: lax.approx_max_k(x, 2),
    "scatter with a function": lambda x: x.at[0].apply(jnp.sin),
    "group_offset": lambda x: lax.ragged_dot(x, GROUPS, SIZES, group_offset=1),
    "atan2 of complex64": lambda x: lax.atan2(x * 1j, x + 1j),
}


def line_of(fn, offset=0):
    return re.escape(f"{__file__}:{fn.__code__.co_firstlineno + offset}") + r"\b"


@pytest.mark.parametrize("words", REFUSED)
def test_an_unsupported_use_has_its_line(words):
    fn = REFUSED[words]
    with pytest.raises(UnsupportedPrimitiveError, match=f"{words}.* at {line_of(fn)}"):
        ground_truth(fn, X)


def test_a_library_function_as_the_reference_has_the_line_that_hands_it_over():
    def hand_over():
        ground_truth(partial(jnp.linalg.svd, full_matrices=False), X)

    with pytest.raises(UnsupportedPrimitiveError, match=f"svd at {line_of(hand_over, 1)}"):
        hand_over()


def test_a_library_function_that_was_traced_before_has_the_new_line():
    for fn in (
        lambda x: jnp.linalg.eigvalsh(x),
        lambda x: jnp.linalg.eigvalsh(x) + 1,
    ):
        with pytest.raises(UnsupportedPrimitiveError, match=line_of(fn)):
            ground_truth(fn, X)


@pytest.mark.parametrize(
    ("error", "words", "fn"),
    [
        (ValueError, "returns no array", lambda x: None),
        (TypeError, "cannot be traced", lambda x: x if x.sum() > 0 else -x),
        (TypeError, "cannot be traced", lambda x: np.sin(x)),
        (TypeError, "cannot be traced", lambda x: x[x > 0]),
        (ValueError, "negative group size", lambda x: lax.ragged_dot(x, GROUPS, -SIZES)),
    ],
)
def test_other_refusals_have_their_line(error, words, fn):
    with pytest.raises(error, match=line_of(fn)) as raised:
        ground_truth(fn, X)
    assert words in str(raised.value)


def test_a_key_of_any_generator_may_be_passed_along_unread():
    assert_xla_matches(lambda x, key: lax.scan(lambda k, y: (k, -y), key, x)[1], X, RBG)


def test_a_reference_may_slice_by_integer_arguments():
    def reference(x, lengths):
        return jnp.stack([row[:length].sum() for row, length in zip(x, lengths, strict=True)])

    lengths = np.int32([1, 4, 0, 2])
    truth = ground_truth(reference, X, jnp.asarray(lengths))
    assert judged(truth, np.where(np.arange(4) < lengths[:, None], X, 0).sum(1))
    assert judged(truth, X.sum(1)).verdict == "mismatch"

"""Tests a Pallas kernel and a gradient, with no tolerance to choose."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl

from refutil.jax import assert_correct, check

BLOCK = 32


def normal(*shapes, dtype=jnp.float32):
    rng = np.random.default_rng(0)
    return [(rng.normal(size=shape) / np.sqrt(shape[0])).astype(dtype) for shape in shapes]


def pallas_matmul(a, b, accumulator=jnp.float32):
    """Each program owns a tile of the result, and walks along k a block at a time."""

    def kernel(a_ref, b_ref, out_ref):
        total = jnp.zeros(out_ref.shape, accumulator)
        for start in range(0, len(b), BLOCK):
            k = pl.ds(start, BLOCK)
            product = jnp.dot(a_ref[:, k], b_ref[k, :], preferred_element_type=jnp.float32)
            total += product.astype(accumulator)
        out_ref[...] = total.astype(out_ref.dtype)

    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((len(a), b.shape[1]), a.dtype),
        grid=(len(a) // BLOCK, b.shape[1] // BLOCK),
        in_specs=[
            pl.BlockSpec((BLOCK, len(b)), lambda i, j: (i, 0)),
            pl.BlockSpec((len(b), BLOCK), lambda i, j: (0, j)),
        ],
        out_specs=pl.BlockSpec((BLOCK, BLOCK), lambda i, j: (i, j)),
        interpret=True,
    )(a, b)


def test_pallas_matmul():
    a, b = normal((64, 512), (512, 64), dtype=jnp.bfloat16)
    assert_correct(pallas_matmul, a, b, reference=jnp.matmul)


def test_a_bfloat16_accumulator_is_caught():
    a, b = normal((64, 512), (512, 64), dtype=jnp.bfloat16)
    result = check(partial(pallas_matmul, accumulator=jnp.bfloat16), a, b, reference=jnp.matmul)
    assert result.verdict == "mismatch"
    assert "accumulate" in result.would_match_with


@jax.custom_vjp
def fast_softmax(x):
    """The code under test: a softmax with a backward pass of its own."""
    return jax.nn.softmax(x)


fast_softmax.defvjp(
    lambda x: (jax.nn.softmax(x),) * 2,
    lambda y, slope: (y * (slope - (y * slope).sum(-1, keepdims=True)),),
)


def block_loss(weights, x, softmax):
    q, k, v = jnp.split(jax.nn.standardize(x) @ weights["qkv"], 3, axis=1)
    x += softmax(q @ k.T / np.sqrt(q.shape[1])) @ v
    x += jax.nn.gelu(jax.nn.standardize(x) @ weights["up"]) @ weights["down"]
    return jnp.mean(x * x)


def test_transformer_block_gradient():
    x, qkv, up, down = normal((16, 32), (32, 96), (32, 64), (64, 32))
    with jax.default_matmul_precision("highest"):  # a GPU or TPU would use less
        assert_correct(
            jax.grad(partial(block_loss, softmax=fast_softmax)),
            {"qkv": qkv, "up": up, "down": down},
            x,
            reference=jax.grad(partial(block_loss, softmax=jax.nn.softmax)),
        )

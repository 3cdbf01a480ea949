"""Model-labelled JAX kernels, each with a bug that a usual input hides."""

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

from benchmarks.search_case import collector

CASES = {}
case = collector(CASES, "jax")


@case("n, n", jnp.add, usual={"n": 256})
def pallas_grid(x, y, bug):
    """Pallas: the grid is rounded down"""

    def kernel(x_ref, y_ref, out_ref):
        out_ref[...] = x_ref[...] + y_ref[...]

    block = min(len(x), 128)
    spec = pl.BlockSpec((block,), lambda i: (i,))
    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(len(x) // block if bug else pl.cdiv(len(x), block),),
        in_specs=[spec, spec],
        out_specs=spec,
        interpret=True,
    )(x, y)


@case("n", jax.nn.silu)
def silu_overflow(x, bug):
    """JAX: the sigmoid is exp(x) / (1 + exp(x))"""
    return x * (jnp.exp(x) / (1 + jnp.exp(x))) if bug else x / (1 + jnp.exp(-x))


@case("n", lambda x: jnp.argsort(x, descending=True, stable=True))
def reversed_sort(x, bug):
    """JAX: a descending sort is an ascending one reversed, ties and all"""
    return jnp.argsort(x)[::-1] if bug else jnp.argsort(-x)

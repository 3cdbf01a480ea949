"""References, and kernels for them that work in float32 and round where they are told to."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

F32 = jnp.float32


def draw(dtype, *shapes, scale=1.0, seed=0):
    rng = np.random.default_rng(seed)
    return [(scale * rng.normal(size=shape)).astype(dtype) for shape in shapes]


def rounded(x, dtype):
    """XLA may skip a cast and back, but not this."""
    return lax.reduce_precision(x, 8, jnp.finfo(dtype).nmant)


def truncated(x, dtype):
    dropped = 23 - jnp.finfo(dtype).nmant
    bits = lax.bitcast_convert_type(x, jnp.uint32) >> dropped << dropped
    return lax.bitcast_convert_type(bits, F32).astype(dtype)


def rms_norm(x, w):
    return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5) * w


def rms_kernel(x, w, count=None, casts=False, out=None):
    wide = jnp.asarray(x, F32)
    y = wide / jnp.sqrt((wide * wide).sum(-1, keepdims=True) / (count or x.shape[-1]) + 1e-5)
    return ((rounded(y, x.dtype) if casts else y) * w.astype(F32)).astype(out or x.dtype)


def attention(q, k, v):
    scores = q @ k.mT / jnp.sqrt(q.shape[-1])
    return jax.nn.softmax(50 * jnp.tanh(scores / 50)) @ v


def flash(q, k, v, cap=50, scale=1, rounds_p=False, prescales=False):
    dtype, (q, k, v) = q.dtype, (jnp.asarray(each, F32) for each in (q, k, v))
    q = q * (scale * q.shape[-1] ** -0.5)
    scores = cap * jnp.tanh((rounded(q, dtype) if prescales else q) @ k.mT / cap)
    p = jnp.exp(scores - scores.max(-1, keepdims=True))
    return ((rounded(p, dtype) if rounds_p else p) @ v / p.sum(-1, keepdims=True)).astype(dtype)

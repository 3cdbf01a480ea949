"""Specifications, each with correct kernels and planted bugs. All are model-labelled.

Kernels take and return the type under test, and accumulate in float32 as real ones do. A bug is a
mistake in the formula, the indexing or the precision. It is listed whether or not it can be caught.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

F32 = jnp.float32


class Workload(NamedTuple):
    draw: Callable  # a NumPy generator gives the arguments, in float64
    specification: Callable
    correct: dict[str, Callable]  # besides the specification itself
    bugs: dict[str, Callable]
    float32_bugs: dict[str, Callable]  # in bfloat16 these are the specification, and so no bugs


def normals(*shapes, scale=1.0):
    return lambda rng: [scale * rng.normal(size=shape) for shape in shapes]


def weights(rng, *shapes):
    return [rng.normal(size=shape) / np.sqrt(np.prod(shape[:-1])) for shape in shapes]


def in_float32(kernel, **options):
    """Upcasts the arguments, and rounds only the result."""

    def wrapped(*args):
        result = kernel(*(each.astype(F32) for each in args), **options)
        return jax.tree.map(lambda each: each.astype(args[0].dtype), result)

    return wrapped


def rounded(x, mantissa_bits=7):
    return lax.reduce_precision(x, 8, mantissa_bits)


def with_rounded_inputs(kernel, mantissa_bits):
    return lambda *args: kernel(*(rounded(each, mantissa_bits) for each in args))


def sequential_sum(terms, store=lambda x: x):
    """Along the first axis."""
    return lax.scan(lambda total, term: (store(total + term), None), 0 * terms[0], terms)[0]


def split_k(a, b, parts=4, store=lambda x: x):
    pieces = jnp.einsum(
        "mpk,pkn->pmn", a.reshape(len(a), parts, -1), b.reshape(parts, -1, b.shape[1])
    )
    return sequential_sum(pieces, store)


def matmul():
    return Workload(
        normals((64, 512), (512, 64)),
        jnp.matmul,
        {"split-K": in_float32(split_k), "sequential": in_float32(split_k, parts=512)},
        {
            "drops the last k": lambda a, b: a[:, :-1] @ b[:-1],
            "drops the last k in one row": lambda a, b: a.at[-1, -1].set(0) @ b,
            "accumulates in bfloat16": in_float32(split_k, parts=32, store=rounded),
            "swaps two rows of b": lambda a, b: a @ b.at[:2].set(b[1::-1]),
        },
        {"TF32 operands": with_rounded_inputs(jnp.matmul, 10)},
    )


def cancelling_dot():
    def draw(rng):
        a, b = rng.random((32, 256)), rng.random((256, 32))
        return np.hstack([a, a + 0.1 * rng.normal(size=a.shape)]), np.vstack([b, -b])

    return Workload(
        draw,
        jnp.matmul,
        {"split-K": in_float32(split_k, parts=2), "sequential": in_float32(split_k, parts=512)},
        {
            "drops the first k": lambda a, b: a[:, 1:] @ b[1:],
            "bfloat16 partial sums": in_float32(split_k, parts=2, store=rounded),
        },
        {"TF32 operands": with_rounded_inputs(jnp.matmul, 10)},
    )


def row_sum():
    def blocked(x):
        return sequential_sum(x.reshape(len(x), -1, 128).sum(2).T)

    return Workload(
        normals((64, 4096)),
        lambda x: x.sum(1),
        {"sequential": in_float32(lambda x: sequential_sum(x.T)), "blocked": in_float32(blocked)},
        {
            "drops the last term": lambda x: x[:, :-1].sum(1),
            "counts the first term twice": in_float32(lambda x: x.sum(1) + x[:, 0]),
            "accumulates in bfloat16": in_float32(lambda x: sequential_sum(x.T, rounded)),
        },
        {"float16 inputs": with_rounded_inputs(lambda x: x.sum(1), 10)},
    )


def online_statistics(x, rescale=True):
    """Each row's maximum and sum of exponentials, a block at a time."""
    top, total = jnp.full((len(x), 1), -jnp.inf), 0
    for block in jnp.split(x, 8, axis=1):
        new = jnp.maximum(top, block.max(1, keepdims=True))
        kept = total * jnp.exp(top - new) if rescale else total
        top, total = new, kept + jnp.exp(block - new).sum(1, keepdims=True)
    return top, total


def quadratic_exp(x):
    """A fast exponential, good to 0.2%."""
    whole, part = jnp.divmod(x * np.log2(np.e), 1)
    return jnp.exp2(whole) * (1.0017 + part * (0.6576 + part * 0.3372))


def softmax():
    def online(x, **options):
        top, total = online_statistics(x, **options)
        return jnp.exp(x - top) / total

    def plain(x, exp=jnp.exp, total=lambda e: e.sum(1, keepdims=True)):
        e = exp(x - x.max(1, keepdims=True))
        return e / total(e)

    return Workload(
        normals((64, 256), scale=2),
        jax.nn.softmax,
        {
            "online": in_float32(online),
            "through exp2": in_float32(plain, exp=lambda x: jnp.exp2(x * np.log2(np.e))),
        },
        {
            "online, never rescaled": in_float32(online, rescale=False),
            "sum misses the last column": partial(plain, total=lambda e: e[:, :-1].sum(1)[:, None]),
            "sum includes a padding lane": partial(plain, total=lambda e: e.sum(1)[:, None] + 1),
            "sum in bfloat16": in_float32(
                plain, total=lambda e: sequential_sum(e.T, rounded)[:, None]
            ),
        },
        {"exp good to 0.2%": partial(plain, exp=quadratic_exp)},
    )


def logsumexp():
    def online(x, **options):
        top, total = online_statistics(x, **options)
        return (top + jnp.log(total))[:, 0]

    specification = partial(jax.nn.logsumexp, axis=1)
    return Workload(
        normals((128, 256), scale=2),
        specification,
        {
            "online": in_float32(online),
            "unshifted": in_float32(lambda x: jnp.log(jnp.exp(x).sum(1))),
        },
        {
            "online, never rescaled": in_float32(online, rescale=False),
            "misses the last 8 columns": lambda x: specification(x[:, :-8]),
            "log1p for log": lambda x: jnp.logaddexp(specification(x), x.max(1)),
        },
        {"float16 inputs": with_rounded_inputs(specification, 10)},
    )


def normalized(x, epsilon=1e-5, ddof=0, centre=True):
    centred = x - x.mean(-1, keepdims=True) if centre else x
    return centred * lax.rsqrt(x.var(-1, keepdims=True, ddof=ddof) + epsilon)


def layer_norm():
    def layer(x, gain, bias, normalize=normalized, **options):
        return normalize(x, **options) * gain + bias

    def one_pass(x):
        mean = x.mean(-1, keepdims=True)
        return (x - mean) / jnp.sqrt((x * x).mean(-1, keepdims=True) - mean**2 + 1e-5)

    return Workload(
        lambda rng: [
            0.03 * rng.normal(size=(64, 64)),
            1 + rng.normal(size=64) / 9,
            rng.normal(size=64) / 9,
        ],
        layer,
        {"float32 inside": in_float32(layer), "one pass": in_float32(layer, normalize=one_pass)},
        {
            "divides by n - 1": partial(layer, ddof=1),
            "epsilon 1e-3 for 1e-5": partial(layer, epsilon=1e-3),
            "mean not subtracted": partial(layer, centre=False),
            "bias before gain": lambda x, gain, bias: (normalized(x) + bias) * gain,
        },
        {"bfloat16 inputs": with_rounded_inputs(layer, 7)},
    )


def convolution():
    def convolve(x, w, padding="SAME"):
        return lax.conv_general_dilated(
            x, w, (1, 1), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )

    def by_taps(x, w, mode="constant", store=lambda x: x):
        padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), mode)
        taps = [padded[:, i : i + 12, j : j + 12] @ w[i, j] for i in range(3) for j in range(3)]
        return sequential_sum(jnp.stack(taps), store)

    def by_channels(x, w):
        return sum(convolve(x[..., c : c + 4], w[:, :, c : c + 4]) for c in range(0, 16, 4))

    return Workload(
        normals((2, 12, 12, 16), (3, 3, 16, 8)),
        convolve,
        {"tap by tap": in_float32(by_taps), "channel blocks": in_float32(by_channels)},
        {
            "pads with the edge": in_float32(by_taps, mode="edge"),
            "flips the kernel": lambda x, w: convolve(x, w[::-1, ::-1]),
            "loses one weight": lambda x, w: convolve(x, w.at[2, 2, -1, -1].set(0)),
            "loses one pixel": lambda x, w: convolve(x.at[-1, -1, -1].set(0), w),
        },
        {"TF32 operands": with_rounded_inputs(convolve, 10)},
    )


def attend(q, k, v, scale=None, lookahead=0):
    scores = q @ k.T * (scale or q.shape[1] ** -0.5)
    return jax.nn.softmax(jnp.where(jnp.tri(len(q), k=lookahead, dtype=bool), scores, -jnp.inf)) @ v


def flash_attend(q, k, v, block=16, rescale=True, floor=0.0):
    """Scores and sums are float32, and the weights are rounded for the second product."""
    top, total, out = jnp.full((len(q), 1), -jnp.inf), floor, 0
    for start in range(0, len(k), block):
        keys = slice(start, start + block)
        scores = jnp.dot(q, k[keys].T, preferred_element_type=F32) * q.shape[1] ** -0.5
        scores = jnp.where(jnp.tri(len(q), dtype=bool)[:, keys], scores, -jnp.inf)
        new = jnp.maximum(top, scores.max(1, keepdims=True))
        weight, decay = jnp.exp(scores - new), jnp.exp(top - new)
        product = jnp.dot(weight.astype(v.dtype), v[keys], preferred_element_type=F32)
        top, total = new, total * decay + weight.sum(1, keepdims=True)
        out = (out * decay if rescale else out) + product
    return (out / (total + floor)).astype(q.dtype)


def attention():
    return Workload(
        normals(*[(64, 32)] * 3),
        attend,
        {"flash": flash_attend, "flash, float32 inside": in_float32(flash_attend, block=32)},
        {
            "output never rescaled": partial(flash_attend, rescale=False),
            "mask off by one": partial(attend, lookahead=1),
            "scale of 1/sqrt(d - 2)": partial(attend, scale=30**-0.5),
            "skips the last value": lambda q, k, v: attend(q, k, v.at[-1].set(0)),
        },
        {"TF32 operands": with_rounded_inputs(attend, 10)},
    )


def feed_forward(x, up, down, activation=jax.nn.gelu, dot=jnp.matmul):
    return dot(activation(dot(x, up)), down)


def mlp():
    return Workload(
        lambda rng: [rng.normal(size=(32, 64)), *weights(rng, (64, 128), (128, 64))],
        feed_forward,
        {
            "float32 inside": in_float32(feed_forward),
            "split-K": partial(feed_forward, dot=in_float32(split_k)),
        },
        {
            "sigmoid form of GELU": partial(
                feed_forward, activation=lambda x: x * jax.nn.sigmoid(1.702 * x)
            ),
            "SiLU for GELU": partial(feed_forward, activation=jax.nn.silu),
            "drops one hidden unit": lambda x, up, down: feed_forward(x, up[:, :-1], down[:-1]),
        },
        {"TF32 operands": with_rounded_inputs(feed_forward, 10)},
    )


def draw_block(rng, length=32, width=32):
    shapes = (width, 3 * width), (width, 2 * width), (2 * width, width)
    return [rng.normal(size=(length, width)), *weights(rng, *shapes)]


def block(x, qkv, up, down, attend=attend, norm=normalized, activation=jax.nn.gelu):
    x = x + attend(*jnp.split(norm(x) @ qkv, 3, axis=1))
    return x + feed_forward(norm(x), up, down, activation)


def transformer_block():
    return Workload(
        draw_block,
        block,
        {"float32 inside": in_float32(block), "flash": partial(block, attend=flash_attend)},
        {
            "mask off by one": partial(block, attend=partial(attend, lookahead=1)),
            "variance over n - 1": partial(block, norm=partial(normalized, ddof=1)),
            "mean not subtracted": partial(block, norm=partial(normalized, centre=False)),
            "ReLU for GELU": partial(block, activation=jax.nn.relu),
        },
        {"TF32 operands": with_rounded_inputs(block, 10)},
    )


def prefix_sum():
    def sequential(x, store=lambda x: x):
        return lax.scan(lambda total, term: (store(total + term),) * 2, 0 * x[:, 0], x.T)[1].T

    def blocked(x, carried=-1):
        inner = x.reshape(len(x), -1, 64).cumsum(2)
        carries = inner[:, :, carried].cumsum(1) - inner[:, :, carried]
        return (inner + carries[..., None]).reshape(x.shape)

    specification = partial(jnp.cumsum, axis=1)
    return Workload(
        normals((16, 512)),
        specification,
        {"sequential": in_float32(sequential), "blocked": in_float32(blocked)},
        {
            "exclusive": lambda x: specification(x) - x,
            "carry misses a term": in_float32(blocked, carried=-2),
            "last term lost": lambda x: specification(x.at[:, -1].set(0)),
        },
        {"accumulates in bfloat16": partial(sequential, store=rounded)},
    )


def classifier_gradient():
    def loss(w, x, teacher):
        targets = jax.nn.one_hot(teacher.argmax(1), 16, dtype=x.dtype)
        return -(targets * jax.nn.log_softmax(x @ w)).sum(1).mean()

    def by_hand(w, x, teacher, smoothing=0.0, count=64, rows=64):
        targets = jax.nn.one_hot(teacher.argmax(1), 16, dtype=x.dtype)
        slopes = jax.nn.softmax(x @ w) - ((1 - smoothing) * targets + smoothing / 16)
        return x[:rows].T @ slopes[:rows] / count

    return Workload(
        lambda rng: [*weights(rng, (32, 16)), rng.normal(size=(64, 32)), rng.normal(size=(64, 16))],
        jax.grad(loss),
        {"by hand": by_hand, "by hand, float32 inside": in_float32(by_hand)},
        {
            "mean over n - 1": partial(by_hand, count=63),
            "label smoothing of 0.05": partial(by_hand, smoothing=0.05),
            "drops the last example": partial(by_hand, rows=63),
        },
        {"TF32 operands": with_rounded_inputs(by_hand, 10)},
    )


def recurrent_network():
    def run(xs, w, u, activation=jnp.tanh, start=0.0):
        def step(state, x):
            return (activation(state @ w + x @ u),) * 2

        return lax.scan(step, jnp.full((xs.shape[1], len(w)), start, xs.dtype), xs)[1]

    def fused(xs, w, u):
        def step(state, x):
            return (jnp.tanh(jnp.hstack([state, x]) @ jnp.vstack([w, u])),) * 2

        return lax.scan(step, jnp.zeros((xs.shape[1], len(w)), xs.dtype), xs)[1]

    def pade(x):
        return jnp.clip(x * (27 + x * x) / (27 + 9 * x * x), -1, 1)

    return Workload(
        lambda rng: [rng.normal(size=(32, 4, 16)), *weights(rng, (32, 32), (16, 32))],
        run,
        {"float32 inside": in_float32(run), "one fused product": fused},
        {
            "transposed weights": lambda xs, w, u: run(xs, w.T, u),
            "state starts at 0.05": partial(run, start=0.05),
            "tanh good to 2%": partial(run, activation=pade),
        },
        {"TF32 operands": with_rounded_inputs(run, 10)},
    )


WORKLOADS = {
    make.__name__.replace("_", " "): make()
    for make in (
        matmul,
        cancelling_dot,
        row_sum,
        softmax,
        logsumexp,
        layer_norm,
        convolution,
        attention,
        mlp,
        transformer_block,
        prefix_sum,
        classifier_gradient,
        recurrent_network,
    )
}

"""The kernels in `jax.experimental.pallas.ops`, interpreted on the CPU, with their references.

Each `build` imports its kernel, as JAX 0.12 has dropped the Triton ones.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import NamedTuple
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.pallas import tpu as pltpu

LENGTH, CACHE, PAGE = 256, 512, 32
LENGTHS = np.int32([512, 301, 77, 448])
GROUPS = np.int32([100, 0, 37, 119])


class Workload(NamedTuple):
    """`kernel` takes a factor for its scale, which is right at 1, and then the arguments."""

    kernel: Callable
    reference: Callable
    shapes: list[tuple[int, ...]]

    def draw(self, dtype, seed):
        rng = np.random.default_rng(seed)
        return [jnp.asarray(rng.normal(size=shape), dtype) for shape in self.shapes]


def shipped(path):
    return import_module(f"jax.experimental.pallas.ops.{path}")


def rounded_once(reference):
    """The same reference, in float32 until its last step."""

    def wide(*args):
        results = reference(*(each.astype(np.float32) for each in args))
        return jax.tree.map(lambda each: each.astype(args[0].dtype), results)

    return wide


def gradient(build):
    """The last argument is the cotangent, which has the shape of the first."""

    def pullback(fn, *args):
        return jax.vjp(fn, *args[:-1])[1](args[-1])

    kernel, reference, shapes = build()
    return Workload(
        lambda factor, *args: pullback(partial(kernel, factor), *args),
        partial(pullback, reference),
        [*shapes, shapes[0]],
    )


def _widely_scaled(x, factor):
    """Stays in float32, so that a wrong scale brings no rounding of its own."""
    return x if factor == 1 else x.astype(np.float32) * factor


def _scaled(q, factor=1):
    """For the kernels that take no scale, and leave it to their caller."""
    return (q.astype(np.float32) * (factor * q.shape[-1] ** -0.5)).astype(q.dtype)


def _page_table(pages):
    return np.random.default_rng(0).permutation(pages).astype(np.int32).reshape(-1, CACHE // PAGE)


def _unpaged(pages, table):
    """From [head, page, slot, d] to [batch, head, position, d]."""
    return pages[:, table].reshape(len(pages), len(table), CACHE, -1).swapaxes(0, 1)


def mha(d, causal):
    ops, scale = shipped("gpu.attention"), d**-0.5
    return Workload(
        lambda factor, *qkv: ops.mha(*qkv, None, factor * scale, causal, interpret=True),
        # The reference returns float32 whatever it is given.
        lambda *qkv: ops.mha_reference(*qkv, None, scale, causal).astype(qkv[0].dtype),
        [(1, LENGTH, 2, d)] * 3,
    )


def decode(name, d):
    ops, scale = shipped("gpu.decode_attention"), d**-0.5
    kernel = partial(getattr(ops, name), kv_seq_len=LENGTHS, interpret=True)
    cache = (len(LENGTHS), CACHE, d) if name == "mqa" else (len(LENGTHS), CACHE, 2, d)
    return Workload(
        lambda factor, *qkv: kernel(*qkv, sm_scale=factor * scale),
        partial(getattr(ops, f"{name}_reference"), kv_seq_len=LENGTHS, sm_scale=scale),
        [(len(LENGTHS), 16, d), cache, cache],
    )


def cast_back(build):
    """The decode kernels return float32 for bfloat16, as they add a float32 epsilon at the end."""
    kernel, *others = build()
    return Workload(lambda factor, *args: kernel(factor, *args).astype(args[0].dtype), *others)


def gpu_paged(d):
    ops, table = shipped("gpu.paged_attention"), _page_table(len(LENGTHS) * CACHE // PAGE)

    def kernel(factor, q, k, v):
        return ops.paged_attention(_scaled(q, factor), k, v, table, LENGTHS, interpret=True)

    def reference(q, k, v):
        k, v = (_unpaged(each, table).swapaxes(1, 2) for each in (k, v))
        return ops.paged_attention_reference(_scaled(q), k, v, LENGTHS)

    return Workload(kernel, reference, [(len(LENGTHS), 16, d), *[(2, table.size, PAGE, d)] * 2])


def norm(name, width):
    ops = shipped(f"gpu.{name}")
    kernel = partial(getattr(ops, name), interpret=True)
    return Workload(
        lambda factor, x, weight, bias: kernel(x, _widely_scaled(weight, factor), bias),
        getattr(ops, f"{name}_reference"),
        [(2, 32, width), (width,), (width,)],
    )


def softmax():
    kernel = partial(shipped("gpu.softmax").softmax, interpret=True)
    return Workload(
        lambda factor, x: kernel(_widely_scaled(x, factor)).astype(x.dtype),
        jax.nn.softmax,
        [(64, 500)],
    )


def flash(d, causal):
    ops, scale = shipped("tpu.flash_attention"), d**-0.5

    def kernel(factor, *qkv):
        with pltpu.force_tpu_interpret_mode(True):
            return ops.flash_attention(*qkv, causal=causal, sm_scale=factor * scale)

    reference = partial(ops.mha_reference, ab=None, causal=causal, sm_scale=scale)
    return Workload(kernel, reference, [(1, 2, LENGTH, d)] * 3)


def splash(d):
    ops = shipped("tpu.splash_attention")
    mask = ops.MultiHeadMask([ops.CausalMask((LENGTH, LENGTH))] * 2)
    kernel = ops.make_splash_mha_single_device(mask, interpret=True)
    reference = ops.make_masked_mha_reference(mask, backward_impl="custom")
    return Workload(
        lambda factor, q, k, v: kernel(_scaled(q, factor), k, v),
        # The reference returns float32 whatever it is given.
        lambda q, k, v: reference(_scaled(q), k, v).astype(q.dtype),
        [(2, LENGTH, d)] * 3,
    )


def tpu_paged(d):
    """A mismatch in float32, as its `_maybe_dequantize` rounds every page to bfloat16."""
    ops, table = shipped("tpu.paged_attention"), _page_table(len(LENGTHS) * CACHE // PAGE)
    plain = shipped("tpu.paged_attention.util").grouped_query_attention_reference

    def kernel(factor, q, k, v):
        with pltpu.force_tpu_interpret_mode(True):
            q = _scaled(q, factor)
            return ops.paged_attention(q, k, v, LENGTHS, table, pages_per_compute_block=4)

    return Workload(
        kernel,
        lambda q, k, v: plain(_scaled(q), _unpaged(k, table), _unpaged(v, table), LENGTHS),
        [(len(LENGTHS), 16, d), *[(2, table.size, PAGE, d)] * 2],
    )


def _masked_store(ref, value, *, mask):
    """Stands in for `pltpu.store`, on whose mask JAX's interpreter raises AttributeError."""
    ref[...] = jnp.where(mask, value, ref[...])


def ragged_paged(d):
    ops, scale = shipped("tpu.ragged_paged_attention"), d**-0.5
    table, starts = _page_table(len(LENGTHS) * CACHE // PAGE), np.int32([0, 1, 20, 31, 32])
    layout = LENGTHS, table, starts, np.int32([len(LENGTHS)])
    blocks = {"num_kv_pages_per_block": 4, "num_queries_per_block": 16}

    def kernel(factor, q, kv):
        with pltpu.force_tpu_interpret_mode(True), patch.object(pltpu, "store", _masked_store):
            return ops.ragged_paged_attention(q, kv, *layout, sm_scale=factor * scale, **blocks)

    return Workload(
        kernel,
        lambda q, kv: ops.ref_ragged_paged_attention(q, kv, *layout, sm_scale=scale),
        [(starts[-1], 8, d), (table.size, PAGE, 4, d)],
    )


def gmm():
    ops = shipped("tpu.megablox.gmm")
    return Workload(
        lambda factor, a, b: ops.gmm(_widely_scaled(a, factor), b, GROUPS, a.dtype, interpret=True),
        lambda a, b: lax.ragged_dot(a, b, GROUPS),
        [(GROUPS.sum(), 384), (len(GROUPS), 384, 128)],
    )


def hopper_ragged_dot():
    ops = shipped("gpu.ragged_dot_mgpu")
    interpreter = import_module("jax._src.pallas.mosaic_gpu.interpret.params")
    blocks = {"block_m": 64, "block_n": 64, "block_k": 64, "grid_block_n": 1}

    def kernel(factor, a, b):
        a = _widely_scaled(a, factor).astype(a.dtype)
        with interpreter.force_gpu_interpret_mode():
            return ops.ragged_dot(a, b, group_sizes=GROUPS, max_concurrent_steps=2, **blocks)

    return gmm()._replace(kernel=kernel)


def tgmm():
    ops = shipped("tpu.megablox.gmm")
    dimensions = lax.RaggedDotDimensionNumbers((((1,), (0,)), ((), ())), [1], [])

    def kernel(factor, a, b):
        return ops.tgmm(_widely_scaled(a, factor), b, GROUPS, a.dtype, interpret=True)

    return Workload(
        kernel,
        lambda a, b: lax.ragged_dot_general(a, b, GROUPS, dimensions),
        [(128, GROUPS.sum()), (GROUPS.sum(), 128)],
    )


# 1 / sqrt(d) is exact in bfloat16 for 64. It is off by 0.01% for 128, and 0.25% for 112.
WORKLOADS = {
    "gpu mha, d=64": partial(mha, 64, False),
    "gpu mha, causal, d=112": partial(mha, 112, True),
    "gpu mha gradient, d=64": partial(gradient, partial(mha, 64, False)),
    "gpu mha gradient, causal, d=112": partial(gradient, partial(mha, 112, True)),
    "gpu mqa, d=64": partial(decode, "mqa", 64),
    "gpu gqa, d=128": partial(decode, "gqa", 128),
    "gpu mqa, cast back, d=128": partial(cast_back, partial(decode, "mqa", 128)),
    "gpu gqa, cast back, d=64": partial(cast_back, partial(decode, "gqa", 64)),
    "gpu paged_attention, d=64": partial(gpu_paged, 64),
    "gpu paged_attention, d=128": partial(gpu_paged, 128),
    "gpu layer_norm": partial(norm, "layer_norm", 768),
    "gpu layer_norm gradient": partial(gradient, partial(norm, "layer_norm", 768)),
    "gpu rms_norm": partial(norm, "rms_norm", 768),
    "gpu rms_norm gradient": partial(gradient, partial(norm, "rms_norm", 768)),
    "gpu softmax": softmax,
    "gpu ragged_dot_mgpu": hopper_ragged_dot,
    "tpu flash_attention, d=64": partial(flash, 64, False),
    "tpu flash_attention, causal, d=112": partial(flash, 112, True),
    "tpu splash_attention, d=64": partial(splash, 64),
    "tpu splash_attention gradient, d=128": partial(gradient, partial(splash, 128)),
    "tpu paged_attention, d=128": partial(tpu_paged, 128),
    "tpu ragged_paged_attention, d=128": partial(ragged_paged, 128),
    "tpu gmm": gmm,
    "tpu tgmm": tgmm,
}

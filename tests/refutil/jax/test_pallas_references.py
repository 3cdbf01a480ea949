"""The plain references that ship with JAX's Pallas kernels translate, and XLA matches them."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from refutil.jax import ground_truth
from tests.support.jax_cases import Draw, with_gradient
from tests.support.judging import assert_xla_matches, judged


def shipped(path, **options):
    """Binds `options`. The test is skipped in a release that has dropped the module."""
    module, _, name = f"jax.experimental.pallas.ops.{path}".rpartition(".")
    return lambda *args: getattr(pytest.importorskip(module), name)(*args, **options)


LENGTHS = np.int32([5, 8])
SEGMENTS = np.int32([[0] * 3 + [1] * 5] * 2)
SEQUENCES, DECODING = [(2, 8, 2, 16)] * 3, [(2, 4, 16), (2, 8, 2, 16), (2, 8, 2, 16)]
NORM = [(2, 3, 32), (32,), (32,)]


def splash(q, k, v):
    mask = np.tril(np.ones((2, 8, 8), bool))
    reference = shipped("tpu.splash_attention.make_masked_mha_reference", backward_impl="custom")(
        mask
    )
    return reference(q, k, v, attn_logits_soft_cap=20.0)


REFERENCES = {
    "attention": (
        with_gradient(shipped("gpu.attention.mha_reference", segment_ids=SEGMENTS, causal=True)),
        SEQUENCES,
    ),
    "decode mqa": (
        shipped("gpu.decode_attention.mqa_reference", kv_seq_len=LENGTHS, return_residuals=True),
        [(2, 4, 16), (2, 8, 16), (2, 8, 16)],
    ),
    "decode mha": (shipped("gpu.decode_attention.mha_reference"), [(2, 2, 16), *DECODING[1:]]),
    "decode gqa": (shipped("gpu.decode_attention.gqa_reference", start_idx=LENGTHS - 4), DECODING),
    "paged": (shipped("gpu.paged_attention.paged_attention_reference", lengths=LENGTHS), DECODING),
    "layer norm": (with_gradient(shipped("gpu.layer_norm.layer_norm_reference")), NORM),
    "rms norm": (with_gradient(shipped("gpu.rms_norm.rms_norm_reference")), NORM),
    "flash": (
        with_gradient(shipped("tpu.flash_attention.mha_reference", ab=None, causal=True)),
        [(2, 2, 8, 16)] * 3,
    ),
    "splash": (with_gradient(splash), [(2, 8, 16)] * 3),
    "tpu paged": (
        shipped(
            "tpu.paged_attention.util.grouped_query_attention_reference",
            seq_lens=LENGTHS,
            soft_cap=20.0,
        ),
        [(2, 4, 16), (2, 2, 8, 16), (2, 2, 8, 16)],
    ),
    "dot_product_attention": (
        with_gradient(
            partial(jax.nn.dot_product_attention, is_causal=True, key_value_seq_lengths=LENGTHS)
        ),
        SEQUENCES,
    ),
}


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
@pytest.mark.parametrize("name", REFERENCES)
def test_xla_matches(name, dtype):
    reference, shapes = REFERENCES[name]
    draw = Draw(np.random.default_rng(0), dtype)
    assert_xla_matches(reference, *(draw.normal(*shape, scale=0.5) for shape in shapes))


def test_the_ragged_reference_which_jit_cannot_trace():
    draw = Draw(np.random.default_rng(0), np.float32)
    pages = np.int32([[2, 0], [1, 3]])
    args = draw.normal(6, 4, 16), draw.normal(4, 4, 4, 16), LENGTHS, pages
    args = [*map(jnp.asarray, (*args, np.int32([0, 2, 6]), np.int32([2])))]
    reference = partial(shipped, "tpu.ragged_paged_attention.ref_ragged_paged_attention")
    truth = ground_truth(reference(), *args)
    assert judged(truth, reference()(*args))
    assert judged(truth, reference(sm_scale=1.01)(*args)).verdict == "mismatch"

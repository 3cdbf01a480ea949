"""JAX's own Pallas kernels match their references, and do not with their scale off by 1%."""

from functools import partial

import jax
import jax.numpy as jnp
import pytest

from benchmarks.pallas_workloads import WORKLOADS
from literal import compare
from refutil.jax import ground_truth


def built(title):
    try:
        return WORKLOADS[title]()
    except ModuleNotFoundError as error:
        pytest.skip(f"JAX {jax.__version__} has no {error.name}")


@pytest.mark.parametrize(
    ("title", "dtype"),
    [
        ("gpu mha, d=64", jnp.bfloat16),
        ("gpu rms_norm", jnp.bfloat16),
        ("tpu flash_attention, d=64", jnp.bfloat16),
        ("tpu flash_attention, d=64", jnp.float32),
    ],
)
def test_only_the_right_scale_matches(title, dtype):
    workload = built(title)
    args = workload.draw(dtype, seed=0)
    truth = ground_truth(workload.reference, *args)
    right, wrong = (jax.jit(partial(workload.kernel, factor))(*args) for factor in (1, 1.01))
    assert compare(truth, right).verdict == "match"
    assert compare(truth, wrong).verdict == "mismatch"

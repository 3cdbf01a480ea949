"""Every node can be run alone on the device, to find the one at fault."""

import jax
import jax.numpy as jnp
import numpy as np

from refutil.jax.isolation import run_alone
from refutil.jax.translation import traced
from refutil.numerics.diagnosis.faults import first_fault
from refutil.numerics.error_model import ErrorModel

X = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)


def test_nodes_on_keys_run_alone():
    def fn(x, key):
        keys = jax.random.split(key)
        return jnp.linalg.solve(x, jax.random.uniform(keys[1], (4,))), keys

    def with_wrong_bits(node, arrays):
        results = run_alone(node, arrays)
        return [~results[0]] if "bit_width" in getattr(node.origin, "params", {}) else results

    def fault(run):
        program, _ = traced(fn, [X, jax.random.key(0)])
        return first_fault(program, ErrorModel(), run, lambda node: node.origin.primitive.name)

    assert fault(run_alone) is None
    assert fault(with_wrong_bits).primitive == "random_bits"

"""Verdicts on results that were worked out elsewhere, in NumPy or on the device."""

import jax
import numpy as np

from literal import compare
from refutil.jax import ground_truth
from refutil.jax.values import comparable


def judged(truth, results):
    return compare(jax.tree.leaves(truth), list(map(np.asarray, jax.tree.leaves(results))))


def on_device(fn, *args):
    return comparable(jax.jit(fn)(*args))


def assert_xla_matches(fn, *args):
    """Returns the ground truth."""
    truth = ground_truth(fn, *args)
    result = judged(truth, on_device(fn, *args))
    assert result.ok, result
    return truth

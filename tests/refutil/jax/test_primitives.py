"""Each primitive against `lax`: its value in float64, and its tolerance in the narrower types."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from literal import ErrorSpec, assert_near, compare, dtypes
from refutil.jax import ground_truth
from refutil.jax.translation import _RENAMED, traced
from refutil.numerics.primitives import PRIMITIVES, narrowing, with_functions
from tests.support.jax_cases import CASES, Draw

# These draw their shapes and options too, so one seed shows little.
WITH_RANDOM_OPTIONS = "shapes", "dot", "convolution", "reductions", "cumulative", "windows"
SEEDED = [(name, seed) for name in CASES for seed in range(4 if name in WITH_RANDOM_OPTIONS else 1)]

# Primitives that JAX 0.10 has and 0.12 has not, and the reverse.
ONLY_OLDER = {"closed_call"}
ONLY_NEWER = {"call_hi_primitive", "eval_jaxpr", "fma", "fmuladd", "one_minus_square", "polynomial"}
ONLY_NEWER |= {f"{name}pi" for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")}
ONLY_NEWER |= {"exp2m1", "log2", "log2p1"}
NOT_OF_JAX = {"approximate", "call", "either", "exact", "fill", "generate", "step_function"}
NOT_OF_JAX |= {"either_rounding", "power_of_integers", "within_reach"}
NOT_OF_JAX |= narrowing.PRIMITIVES.keys() | with_functions.PRIMITIVES.keys()
# test_sharding.py has these.
ON_A_MESH = {"all_gather_invariant", "psum_invariant", "pvary"}


def drawn(name, seed, dtype):
    return CASES[name](Draw(np.random.default_rng(seed), dtype))


def results(fn, args):
    """Yields each result's path, its ground truth and what XLA gives."""
    truths = jax.tree.leaves(ground_truth(fn, *args))
    actual = jax.tree.leaves_with_path(jax.jit(fn)(*args))
    for truth, (path, array) in zip(truths, actual, strict=True):
        yield jax.tree_util.keystr(path), truth, np.asarray(array)


@pytest.mark.parametrize(("name", "seed"), SEEDED)
def test_values_are_those_of_lax_in_float64(name, seed):
    with jax.enable_x64():
        fn, *args = drawn(name, seed, np.float64)
        for path, truth, actual in results(fn, args):
            value = {path: dtypes.round_to(truth.value, truth.dtype)}
            assert_near(value, {path: actual}, ErrorSpec(abs=1e-13, rel=1e-11))


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.float16])
@pytest.mark.parametrize("name", CASES)
def test_xla_is_within_the_tolerance(name, dtype):
    fn, *args = drawn(name, 0, dtype)
    for path, truth, actual in results(fn, args):
        result = compare({path: truth}, {path: actual})
        assert result.ok, result


def test_the_cases_use_every_primitive():
    used = set()
    for name in CASES:
        fn, *args = drawn(name, 0, np.float32)
        origins = (node.origin for node in traced(fn, args)[0].body.walk())
        used |= {each.primitive.name for each in origins if hasattr(each, "primitive")}
    known = (PRIMITIVES.keys() - NOT_OF_JAX | _RENAMED.keys()) - ON_A_MESH
    assert known - used == (ONLY_OLDER if hasattr(jax.lax, "sinpi") else ONLY_NEWER)

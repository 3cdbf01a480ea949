"""Dot algorithms and requested accuracies reach the program form as plain values."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from refutil.jax.translation import traced

X = np.ones((2, 2), np.float32)

PRESETS = {
    "DEFAULT": (None, 1, None),
    "ANY_F8_ANY_F8_F32": (None, 1, "float32"),
    "ANY_F8_ANY_F8_F32_FAST_ACCUM": (None, 1, "fp22"),
    "ANY_F8_ANY_F8_ANY": (None, 1, None),
    "ANY_F8_ANY_F8_ANY_FAST_ACCUM": (None, 1, "fp22"),
    "F16_F16_F16": ("float16", 1, "float16"),
    "F16_F16_F32": ("float16", 1, "float32"),
    "BF16_BF16_BF16": ("bfloat16", 1, "bfloat16"),
    "BF16_BF16_F32": ("bfloat16", 1, "float32"),
    "BF16_BF16_F32_X3": ("bfloat16", 2, "float32"),
    "BF16_BF16_F32_X6": ("bfloat16", 3, "float32"),
    "BF16_BF16_F32_X9": ("bfloat16", 3, "float32"),
    "F8E4M3FN_F8E4M3FN_F32_X3": ("float8_e4m3fn", 2, "float32"),
    "F8E4M3FN_F8E4M3FN_F32_X4": ("float8_e4m3fn", 2, "float32"),
    "TF32_TF32_F32": ("tf32", 1, "float32"),
    "TF32_TF32_F32_X3": ("tf32", 2, "float32"),
    "F32_F32_F32": ("float32", 1, "float32"),
    "F64_F64_F64": ("float64", 1, "float64"),
}
F8, BF16, F16, F32 = jnp.float8_e4m3fn, jnp.bfloat16, jnp.float16, jnp.float32
CUSTOM = [
    (lax.DotAlgorithm(F16, BF16, F32), ("bfloat16", 1, "float32")),
    (lax.DotAlgorithm(F8, jnp.float8_e5m2, F32, 1, 1, 1, True), ("float8_e5m2", 1, "fp22")),
    (lax.DotAlgorithm(F16, F16, F16, 1, 1, 1, True), ("float16", 1, "float16")),
    (lax.DotAlgorithm(BF16, BF16, F32, 1, 1, 6), ("bfloat16", 3, "float32")),
    (lax.DotAlgorithm(BF16, BF16, F32, 2, 2, 4), ("bfloat16", 2, "float32")),
    (lax.DotAlgorithm(BF16, BF16, F32, 3, 1, 3), ("bfloat16", 1, "float32")),
]


def attribute(function, name, default=None):
    (node,) = traced(function, [X])[0].body.nodes
    return node.attributes.get(name, default)


@pytest.mark.parametrize(
    ("precision", "expected"), [(p, PRESETS[p.name]) for p in lax.DotAlgorithmPreset] + CUSTOM
)
def test_a_dot_algorithm_names_its_formats(precision, expected):
    found = attribute(lambda x: lax.dot(x, x, precision=precision), "algorithm", (None, 1, None))
    assert found == expected


@pytest.mark.parametrize(
    ("accuracy", "expected"),
    [
        (None, None),
        (lax.AccuracyMode.DEFAULT, None),
        (lax.AccuracyMode.HIGHEST, "highest"),
        (lax.Tolerance(atol=1e-6, ulps=3), (1e-6, 0.0, 3)),
    ],
)
def test_an_accuracy_is_plain(accuracy, expected):
    assert attribute(lambda x: lax.tanh(x, accuracy=accuracy), "accuracy") == expected

"""Composites written as plain maths get their value and their tolerance from one definition."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import mpmath
import numpy as np
import pytest

from literal import compare
from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.numerics.error_model import ErrorModel
from refutil.numerics.maths import Traced
from refutil.numerics.program import Program
from refutil.numerics.tolerance import bounded_results

ROWS = np.float32(3 * np.random.default_rng(0).normal(size=(20, 30)))


def truth_of(function, x, model=None):
    parameter = Traced(x.shape, x.dtype)
    program = Program(maths.trace(lambda: function(parameter), parameter), [x])
    return bounded_results(program, model or ErrorModel())[0]


def softmax(library, row):
    return [library.exp(x) / sum(map(library.exp, row)) for x in row]


COMPOSITES = {
    "softmax": (maths.softmax, softmax),
    "log_softmax": (maths.log_softmax, lambda lib, row: list(map(lib.log, softmax(lib, row)))),
    "l2_normalize": (
        partial(maths.l2_normalize, least_norm=1e-6),
        lambda lib, row: [x / lib.sqrt(sum(y * y for y in row)) for x in row],
    ),
    "centred": (
        lambda x: 1 - (x - maths.mean(x, -1)) / 3,
        lambda lib, row: [1 - (x - sum(row) / len(row)) / 3 for x in row],
    ),
}


@pytest.mark.parametrize("name", COMPOSITES)
def test_the_value_is_mpmaths_and_only_float32_arithmetic_is_within_tolerance(name):
    composite, by_hand = COMPOSITES[name]
    truth = truth_of(composite, ROWS)
    with mpmath.workprec(100):
        exact = np.float64([by_hand(mpmath, list(map(mpmath.mpf, row))) for row in ROWS.tolist()])
    np.testing.assert_allclose(truth.value, exact, rtol=1e-12, atol=1e-14)
    in_float32 = np.float32([by_hand(np, row) for row in ROWS])
    assert compare(truth, in_float32)
    assert compare(truth, in_float32 * np.float32(1 + 2**-17)).verdict == "mismatch"


def test_what_a_backend_may_do_is_data():
    x, model = ROWS / 8, ErrorModel()
    rough = np.float32(np.tanh(np.float64(x)) * (1 + 2**-17 * np.sin(1e4 * x)))
    lenient = replace(model, budgets={"tanh": Budget(256)})
    assert not compare(truth_of(maths.elementwise("tanh"), x, model), rough)
    assert compare(truth_of(maths.elementwise("tanh"), x, lenient), rough)

    tiny = np.float32([1e-39, 1.0, 2.0])
    flushed = np.float32([0, 2, 4])
    assert compare(truth_of(lambda x: x * 2, tiny, model), flushed)
    assert not compare(
        truth_of(lambda x: x * 2, tiny, replace(model, flushes_subnormals=False)), flushed
    )


def test_an_unknown_primitive_is_named():
    with pytest.raises(ValueError, match="'cieling' is none of abs, "):
        maths.elementwise("cieling")


def test_judging_a_float_op_imports_no_framework():
    script = """
import sys
from refutil import tflite
vector = tflite.make_vectors("SOFTMAX", "float32")[0]
assert tflite.check(vector.model, {0: vector.inputs[0], 1: vector.expected})
print(*{"jax", "scipy", "torch"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []

"""The named references against mpmath, the C library's conventions and XLA's integer ops."""

import math
from dataclasses import replace

import jax
import numpy as np
import pytest
from jax import lax

from refutil import sweep
from refutil.sweep.inputs import Inputs
from refutil.sweep.multiprecision import mpmath_values
from refutil.sweep.references import NAMED, find_name

INF, NAN = math.inf, math.nan


def operands_for(arity):
    random = np.random.default_rng(arity)
    inputs = Inputs(np.dtype(np.float32), 1, sample=60)
    with np.errstate(invalid="ignore"):
        spread = inputs.operands(next(inputs.blocks(inputs.chunks()[0])))[0].astype(np.float64)
    ordinary = np.r_[random.uniform(-1, 1, 10), random.uniform(-12, 12, 20), -80, 80]
    return [random.permutation(np.r_[spread, ordinary]) for _ in range(arity)]


def test_a_bug_in_a_named_reference_is_not_taken_for_an_unknown_value(monkeypatch):
    assert mpmath_values("floor", [np.ones(1)]) == [None]
    assert mpmath_values("exp", [np.ones(0)]) == []
    monkeypatch.setitem(NAMED, "exp", replace(NAMED["exp"], mpmath="misspelt"))
    with pytest.raises(AttributeError):
        mpmath_values("exp", [np.ones(1)])


@pytest.mark.parametrize("name", [name for name in NAMED if NAMED[name].mpmath])
def test_float64_agrees_with_mpmath(name):
    operands = operands_for(NAMED[name].arity)
    with np.errstate(all="ignore"):
        values = NAMED[name].float64(*operands)
    known = [
        (value, float(precise))
        for value, precise in zip(values, mpmath_values(name, operands), strict=True)
        if precise is not None
    ]
    assert len(known) >= 15
    for value, precise in known:
        assert value == pytest.approx(precise, rel=1e-12, abs=1e-300)


@pytest.mark.parametrize(
    ("name", "operands", "wanted"),
    [
        ("logistic", [[-INF, INF, NAN, -0.0]], [0.0, 1, NAN, 0.5]),
        ("softplus", [[-INF, INF, NAN]], [0.0, INF, NAN]),
        ("silu", [[-INF, INF, NAN, -0.0, -1e30]], [-0.0, INF, NAN, -0.0, -0.0]),
        ("gelu", [[-INF, INF, NAN, -0.0, -1e30]], [-0.0, INF, NAN, -0.0, -0.0]),
        ("gelu_tanh", [[-INF, INF, NAN, -0.0, -1e30]], [-0.0, INF, NAN, -0.0, -0.0]),
        ("relu", [[-INF, INF, NAN, -0.0]], [0.0, INF, NAN, 0.0]),
        ("rsqrt", [[0.0, -0.0, INF, -1]], [INF, -INF, 0.0, NAN]),
        ("erf", [[-0.0, INF]], [-0.0, 1]),
        ("erfinv", [[-0.0, 1, -1, 2]], [-0.0, INF, -INF, NAN]),
        ("maximum", [[0.0, -0.0, -0.0, 1, NAN], [-0.0, 0.0, -0.0, NAN, 1]], [0, 0, -0.0, NAN, NAN]),
        (
            "minimum",
            [[0.0, -0.0, 0.0, 1, NAN], [-0.0, 0.0, 0.0, NAN, 1]],
            [-0.0, -0.0, 0, NAN, NAN],
        ),
    ],
)
def test_special_values(name, operands, wanted):
    with np.errstate(all="ignore"):
        values = NAMED[name].float64(*np.array(operands))
    assert [repr(value) for value in values.tolist()] == [repr(float(each)) for each in wanted]


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("op", [lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.neg])
def test_integer_ops_are_xlas(op, dtype):
    result = sweep.check(jax.jit(op), dtype, max_ulp=0, workers=1)
    assert result.ok and result.exhaustive


def test_numpy_names_lead_to_the_same_function():
    ufuncs = {name: each for name, each in vars(np).items() if isinstance(each, np.ufunc)}
    shared = {name: find_name(name) for name in ufuncs if find_name(name)}
    assert len(shared) > 40
    for name, ours in shared.items():
        operands = [np.array([0.3, -1.7, 2.5]), np.array([1.1, 0.4, -2.0])][: NAMED[ours].arity]
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(NAMED[ours].float64(*operands), ufuncs[name](*operands))

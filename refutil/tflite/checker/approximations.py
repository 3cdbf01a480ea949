"""Quantized ops that only approximate a real function, and how near the runtimes' kernels come."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.tflite.checker.call import Call

_ELEMENTWISE = ("LOGISTIC", "TANH")
_BY_ROWS = ("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION")
_PROBE_SIZE = 2**14


def is_approximation(call: Call) -> bool:
    return call.op.name in _ELEMENTWISE + _BY_ROWS and dtypes.is_integer(call.output.dtype)


def real_steps(call: Call) -> NDArray[Any]:
    """The real function in steps of the output: saturated, but not rounded."""
    output = call.output.quantization or call.plan.quantization
    assert output is not None
    steps = call.in_floats().unsaturated / output.scale + output.zero_point
    return np.asarray(np.clip(steps, *dtypes.integer_range(call.output.dtype)))


def reach(call: Call) -> float:
    """The farthest that any runtime's kernel strays from the real function, in steps.

    It is measured for this op's types, scales and row length: on the given input, and on every
    value or on rows like the given ones.
    """
    assert call.plan.rules is not None
    probe = _probe(call)
    probed = call.with_values("input", probe).changed("output", shape=probe.shape)
    worst: float = 0.5 + 256**call.output.dtype.itemsize * 2.0**-20  # for rounding a float32 result
    for each in call, probed:
        real = real_steps(each)
        for rule in set(call.plan.rules.by_profile.values()):
            with suppress(ValueError):
                error = np.abs(each.with_rule(rule).result - real)
                worst = max(worst, float(error.max(initial=0)))
    return worst


def _probe(call: Call) -> NDArray[Any]:
    values = call.values("input")
    low, high = dtypes.integer_range(values.dtype)
    if call.op.name in _ELEMENTWISE:
        return np.arange(low, high + 1).astype(values.dtype)
    rows = values.reshape(-1, values.shape[-1])
    if not rows.size:
        return rows
    generator = np.random.default_rng(0)
    drawn = generator.choice(rows, max(_PROBE_SIZE // rows.shape[1], 1))
    jitter = generator.integers(-4, 5, drawn.shape)
    return np.asarray(np.clip(drawn + jitter, low, high), values.dtype)

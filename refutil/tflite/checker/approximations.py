"""Quantized ops that only approximate a real function, and how near the runtimes' kernels come."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.quant import Quantization
from refutil.tflite.checker.call import Call

_ELEMENTWISE = ("LOGISTIC", "TANH")
_BY_ROWS = ("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION")
_PROBE_SIZE = 2**14


def is_approximation(call: Call) -> bool:
    return call.op.name in _ELEMENTWISE + _BY_ROWS and dtypes.is_integer(call.output.dtype)


def real_steps(call: Call) -> NDArray[Any]:
    """The real function in steps of the output: saturated, but not rounded."""
    output = _output_quantization(call)
    if call.op.name == "L2_NORMALIZATION" and (source := call.named["input"].quantization):
        # The scale cancels, and a tiny one would meet the float op's floor on the norm.
        call = call.changed("input", quantization=Quantization(1, source.zero_point))
    steps = call.in_floats().unsaturated / output.scale + output.zero_point
    return np.asarray(np.clip(steps, *dtypes.integer_range(call.output.dtype)))


def reach(call: Call) -> NDArray[Any]:
    """For each output, the farthest that any runtime's kernel strays from the real function.

    It is measured in steps, for this op's types, scales and row length: on the given input, and on
    every value or on rows like the given ones. An error in a row's sum is in proportion to each
    result, so there an output is held to the errors of those up to about twice its size.
    """
    probe = _probe(call)
    probed = call.with_values("input", probe).changed("output", shape=probe.shape)
    sizes, errors = _sizes_and_errors(call)
    probed_sizes, probed_errors = _sizes_and_errors(probed)
    every_size = np.concatenate([sizes, probed_sizes], axis=None)
    order = np.argsort(every_size)
    worst = np.maximum.accumulate(np.concatenate([errors, probed_errors], axis=None)[order])
    largest = 2 * sizes + 2 if call.op.name in _BY_ROWS else np.full(sizes.shape, np.inf)
    return np.asarray(worst[np.searchsorted(every_size[order], largest, "right") - 1])


def _sizes_and_errors(call: Call) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each real result's distance from zero, and the worst runtime's from it."""
    assert call.plan.rules is not None
    real = real_steps(call)
    rounding = 0.5 + 256**call.output.dtype.itemsize * 2.0**-20  # of a float32 result
    errors = np.full(real.shape, rounding)
    for rule in set(call.plan.rules.by_profile.values()):
        with suppress(ValueError):
            errors = np.maximum(errors, np.abs(call.with_rule(rule).result - real))
    return np.abs(real - _output_quantization(call).zero_point), errors


def _output_quantization(call: Call) -> Quantization:
    output = call.output.quantization or call.plan.quantization
    assert output is not None
    return output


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

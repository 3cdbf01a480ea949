"""A quick run finds each fault that is planted in a backend, in cases that are right without it."""

import re

import ml_dtypes
import numpy as np
import pytest

from refutil.stablehlo.backends import Xla
from refutil.stablehlo.conformance.catalog import all_samples
from refutil.stablehlo.conformance.shrinking import shrunk
from refutil.stablehlo.conformance.trying import tried


class InProcess:
    """Stands in for a Backend, without the cost of a worker."""

    def __init__(self, function):
        self.run = function

    def restart(self):
        pass


XLA = Xla()


def rewritten(pattern, replacement):
    def run(text, inputs):
        assert re.search(pattern, text)
        return XLA(re.sub(pattern, replacement, text), inputs)

    return run


def on_inputs(change):
    return lambda text, inputs: XLA(text, list(change(*(each.copy() for each in inputs))))


def in_numpy(function):
    def run(text, inputs):
        with np.errstate(all="ignore"):
            return [np.asarray(function(*inputs))]

    return run


def without_tail(text, inputs):
    """Its tiled path, for 4,096 elements or more, forgets what follows the last whole tile."""
    (result,) = XLA(text, inputs)
    if result.size >= 4096:
        result.reshape(-1)[result.size // 64 * 64 :] = 0
    return [result]


def short_sum(x, *others):
    x[..., 128:] = 0
    return x, *others


def in_bfloat16(*arrays):
    return [each.astype(ml_dtypes.bfloat16).astype(each.dtype) for each in arrays]


def truncated(x):
    return (x.view(np.uint32) >> 16).astype(np.uint16).view(ml_dtypes.bfloat16)


def unstable(text, inputs):
    keys, places = XLA(text, [each[:, ::-1] for each in inputs])
    return [keys, places]


FAULTS = {
    "add-float32-large": without_tail,
    "transpose-float32-large": without_tail,
    "convolution-float32-large": without_tail,
    "not-int32-large": without_tail,
    "dot_general-float32-large": on_inputs(short_sum),
    "reduce-float32-large_rows": on_inputs(short_sum),
    # An attribute that is ignored or misread
    "convolution-float32-reversal": rewritten("true, false", "false, false"),
    "pad-float32-negative": rewritten(r"-1, 2>, (.*) 1, -3>", r"0, 2>, \1 0, -3>"),
    "gather-float32-points": rewritten(r"index_map = \[1, 0\]", "index_map = [0, 1]"),
    "compare-float32-total_lt": rewritten("TOTALORDER", "FLOAT"),
    "triangular_solve-float32-transpose": rewritten(" TRANSPOSE", " NO_TRANSPOSE"),
    "triangular_solve-float32-upper": rewritten("lower = false", "lower = true"),
    "batch_norm_inference-float32-basic": rewritten("1.250000e-01", "1.0e-05"),
    "select_and_scatter-float32-ties": rewritten("direction GE", "direction GT"),
    "sort-float32-stable": unstable,
    # An index that wraps around, where it should be clamped
    "gather-float32-clamped": on_inputs(lambda x, indices: (x, indices % len(x))),
    "scatter-float32-outside": on_inputs(lambda x, i, updates: (x, i.clip(0, len(x) - 1), updates)),
    "case-float32-negative": on_inputs(lambda index, *others: (index * 0, *others)),
    # NaN, infinities and the sign of zero
    "maximum-float32-special": in_numpy(np.fmax),
    "reduce-float32-maximum_special": in_numpy(lambda x: np.nanmax(x, 1)),
    "multiply-float32-rhs_0": in_numpy(np.zeros_like),
    "tanh-float32-special": in_numpy(lambda x: np.sinh(x) / np.cosh(x)),
    "negate-float32-zero_signs": in_numpy(lambda x, one: one / (0 - x)),
    # Rounding and accuracy
    "round_nearest_even-float16-special": rewritten("nearest_even", "nearest_afz"),
    "round_nearest_afz-float32-extreme": in_numpy(lambda x: np.trunc(x + np.copysign(0.5, x))),
    "convert-float32-rounding_to_bfloat16": in_numpy(truncated),
    "convert-float32-to_int32": in_numpy(lambda x: np.floor(x).astype(np.int32)),
    "divide-int16-ordinary": in_numpy(np.floor_divide),
    "dot_general-float32-basic": on_inputs(in_bfloat16),
    "log_plus_one-float32-near_zero": in_numpy(lambda x: np.log(1 + x)),
    "abs-complex64-tiny": in_numpy(lambda z: np.sqrt(z.real**2 + z.imag**2)),
    # Integers through a narrower or a signed type
    "dot_general-uint8-widening": in_numpy(lambda x, y: np.int32(np.int8(x)) @ np.int8(y)),
    "dot_general-int32-widening": on_inputs(lambda *both: (np.int32(np.float32(x)) for x in both)),
    "convolution-int8-widening": on_inputs(lambda *both: (x.clip(-64, 63) for x in both)),
    "add-int64-ordinary": in_numpy(lambda x, y: (x.astype(float) + y).astype(np.int64)),
    "compare-uint32-ordinary": in_numpy(lambda x, y: x.view(np.int32) >= y.view(np.int32)),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_found(name):
    sample = all_samples()[name]
    assert sample.is_quick
    assert tried(sample.program(), InProcess(XLA)).verdict == "right"
    assert tried(sample.program(), InProcess(FAULTS[name])).verdict == "wrong"


def reduced(name, function):
    sample, backend = all_samples()[name], InProcess(function)
    program = shrunk(sample, 0, tried(sample.program(), backend), backend)
    assert tried(program, backend).verdict == "wrong"
    assert tried(program, InProcess(XLA)).verdict != "wrong"
    return program.arguments


def test_a_wrong_value_is_reduced_to_that_value():
    (x,) = reduced("abs-int32-special", in_numpy(lambda x: np.where(x == -2, x, np.abs(x))))
    assert x.tolist() == [-2]


def test_a_short_sum_is_reduced_to_the_first_term_that_it_drops():
    x, y = reduced("dot_general-float32-large", in_numpy(lambda x, y: x[:, :32] @ y[:32]))
    assert (x.shape, y.shape) == ((1, 33), (33, 1))


def test_sizes_that_the_attributes_forbid_are_passed_over():
    (x,) = reduced("slice-int8-basic", lambda text, inputs: [~XLA(text, inputs)[0]])
    assert x.shape == (3, 3)

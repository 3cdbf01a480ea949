"""Kernels that are right on moderate inputs. On every seed, each fails the case made for it."""

from functools import partial

import numpy as np
import pytest

from refutil import tflite
from refutil.quant import tables
from refutil.tflite.vectors.vector import invocations


def sums_in(bits, call):
    """The raw sums wrap."""
    sums = np.int64(call.plan.compute(*call.arrays.values()))
    return call.plan.saturate(call.plan.rescale(sums << 64 - bits >> 64 - bits))


def count_in_a_byte(call):
    zero_point, count = (
        call.output.quantization.zero_point,
        call.operands[0].size // call.output.size,
    )
    return call.plan.saturate((call.unsaturated - zero_point) * count // (count % 256) + zero_point)


def int16_before_the_clamp(call):
    return call.plan.saturate(np.int64(call.unsaturated).astype(np.int16))


def softmax_less(maximum, call):
    shifted = call.values("input") - maximum(call.values("input"))[:, None]
    total = np.exp(shifted).sum(1, keepdims=True)
    return np.exp(shifted) / total if call.op.name == "SOFTMAX" else shifted - np.log(total)


def search_from_0(call):
    x = call.values("input").astype(int) * (1 if call.op.name == "ARG_MAX" else -1)
    return np.int32(np.where(x.max(1) > 0, x.argmax(1), 0))


def adding_a_half(call):
    steps = call.values("input") / np.float32(call.output.quantization.scale)
    whole = np.trunc(steps + np.copysign(np.float32(0.5), steps))
    return call.plan.saturate(whole + call.output.quantization.zero_point)


def through_int32(call):
    return np.float32(call.result.astype(float).clip(-(2**31), 2**31 - 1))


MAXIMA = [
    ("far_below_zero", lambda x: x.max(1, initial=0)),
    ("peak_at_each_place", lambda x: x[:, :-1].max(1)),
    ("peak_at_each_place", lambda x: x[:, 1:].max(1)),
]
BUGS = [
    *((op, "int8", "large_window", partial(sums_in, 16)) for op in ("MEAN", "SUM")),
    *((op, "int16", "large_window", partial(sums_in, 24)) for op in ("MEAN", "SUM")),
    ("MEAN", "int8", "large_window_flattened", count_in_a_byte),
    *(
        (op, "float32", case, partial(softmax_less, maximum))
        for op in ("SOFTMAX", "LOG_SOFTMAX")
        for case, maximum in MAXIMA
    ),
    *((op, "int8", "far_end", search_from_0) for op in ("ARG_MAX", "ARG_MIN")),
    *(("QUANTIZE", x, "past_int16", int16_before_the_clamp) for x in ("float32", "int8")),
    ("QUANTIZE", "float32", "just_under_a_half", adding_a_half),
    ("BATCH_MATMUL", "int8", "past_int16", int16_before_the_clamp),
    ("BATCH_MATMUL", "int8", "largest_sums", partial(sums_in, 24)),
    *((op, "float32", "past_int32", through_int32) for op in ("FLOOR", "CEIL", "ROUND")),
]


@pytest.mark.parametrize(("op", "dtype", "case", "kernel"), BUGS)
def test_a_narrow_kernel_fails_its_case(op, dtype, case, kernel):
    for seed in range(3):
        (vector,) = (x for x in tflite.make_vectors(op, dtype, seed=seed) if x.case == case)
        with np.errstate(all="ignore"):
            output = kernel(*invocations(vector.model, vector.inputs))
        assert (output.shape, output.dtype) == (vector.expected.shape, vector.expected.dtype)
        assert not vector.compare([output])


@pytest.mark.parametrize(("op", "stretch"), [("LOGISTIC", 1), ("TANH", 2)])
def test_int16_inputs_of_each_sign_lie_near_every_entry_of_the_table(op, stretch):
    """The table has 256 entries, 512 steps apart."""
    vectors = tflite.make_vectors(op, "int16")
    real = np.concatenate(
        [x.inputs[0].ravel() * x.model.tensors[0].quantization.scale for x in vectors]
    )
    nearest = np.rint(real * stretch * tables.SIGMOID_STEPS / 512)
    assert set(range(-255, 256)) <= set(nearest)

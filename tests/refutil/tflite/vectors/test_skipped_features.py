"""Skipping a feature leaves the cases that catch every fault which has nothing to do with it."""

from functools import cache

import numpy as np
import pytest

from benchmarks.kernel_faults import FAULTS
from benchmarks.vector_faults import cases, shows
from refutil import tflite
from refutil.tflite.vectors.features import features_of
from tests.refutil.tflite.vectors.test_samples import assert_rules_differ

# By feature, words in the names of the faults that a kernel without it cannot have.
OWN_FAULTS = {
    "batches": ["every batch"],
    "per_channel": ["per-channel"],
    "groups": ["every group"],
    "depth_multiplier": ["c % channels"],
    "dilation": ["dilation"],
    "uneven_padding": ["odd row and column"],
    "left_shift": ["a left shift"],
    "activation": ["activation", "RELU"],
    "broadcast": ["broadcast"],
    "filter_offset": [],
    "no_bias": [],
}
SKIPS = [*({each} for each in OWN_FAULTS), {"batches", "per_channel"}, set(OWN_FAULTS)]


@pytest.mark.parametrize("op", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "MUL"])
def test_other_faults_are_still_caught(op):
    calls = list(cases(f"{op} int8", seed=0))
    asks = [set(features_of(call)) for call in calls]
    missed = []
    for fault in (each for each in FAULTS if f"{op} int8" in each.where):
        is_shown = cache(lambda at, fault=fault: shows(fault, calls[at]))
        for skip in SKIPS:
            is_own = any(word in fault.name for each in skip for word in OWN_FAULTS[each])
            left = (at for at, each in enumerate(asks) if not each & skip)
            if not is_own and not any(map(is_shown, left)):
                missed.append((fault.name, skip))
    assert missed == []


def left_after(skip, op, dtype):
    return [each for each in tflite.make_vectors(op, dtype) if not skip & set(each.asks)]


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("FULLY_CONNECTED", "float32"),
        ("FULLY_CONNECTED", "int16"),
        ("CONV_2D", "int16"),
        ("TRANSPOSE_CONV", "int8"),
        ("AVERAGE_POOL_2D", "int8"),
    ],
)
def test_a_kernel_of_one_batch_and_one_scale_meets_both_limits_of_a_clamp(op, dtype):
    clamped = []
    for vector in left_after({"batches", "per_channel"}, op, dtype):
        if vector.model.ops[0].options["activation"] == "RELU6":
            options = vector.model.ops[0].options | {"activation": "NONE"}
            (free,) = tflite.run(vector.model.with_op(0, options=options), vector.inputs)
            clamped += np.sign(free - vector.expected.astype(float)).ravel().tolist()
    assert set(clamped) == {-1, 0, 1}


@pytest.mark.parametrize("op", ["SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
def test_one_batch_of_an_op_with_state_tells_its_rules_apart(op):
    vectors = left_after({"batches", "activation"}, op, "int8")
    assert any("rounding" in each.case for each in vectors)
    assert_rules_differ(vectors)

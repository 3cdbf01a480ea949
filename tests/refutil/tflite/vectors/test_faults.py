import numpy as np
import pytest

from benchmarks.kernel_faults import FAULTS
from benchmarks.vector_faults import DATA, misses
from refutil import tflite


@pytest.mark.slow
def test_the_vectors_catch_every_fault():
    assert len({fault.name for fault in FAULTS}) >= 30
    assert list(misses(0, {"vectors": DATA["vectors"]})) == []


def without_maximum(x, beta=1.0):
    exponentials = np.exp(x * np.float32(beta))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


FLOAT_FAULTS = {
    "SOFTMAX": without_maximum,
    "LOG_SOFTMAX": lambda x: np.log(without_maximum(x)),
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x.clip(-10, 10))),
    "TANH": lambda x: np.expm1(2 * x) / (np.exp(2 * x) + 1),
    "L2_NORMALIZATION": lambda x: x / np.sqrt(np.square(x).sum(axis=-1, keepdims=True) + 1e-12),
}


@pytest.mark.parametrize("op", FLOAT_FAULTS)
def test_a_float_kernel_that_is_right_only_for_moderate_inputs_fails(op):
    with np.errstate(all="ignore"):
        failed = [
            each.case
            for each in tflite.make_vectors(op, "float32")
            if not each.compare([FLOAT_FAULTS[op](*each.inputs, **each.model.ops[0].options)])
        ]
    first = "least_norm" if op == "L2_NORMALIZATION" else "far_from_zero"
    assert failed == [first, *["peak_at_each_place", "far_below_zero"] * ("SOFTMAX" in op)]

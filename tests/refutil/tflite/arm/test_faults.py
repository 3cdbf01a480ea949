"""Where only the aarch64 runtimes are wrong."""

import numpy as np
import pytest

from refutil import tflite
from refutil.quant import Quantization, Quantized
from tests.support import arm
from tests.support.tflite import on_runtime

pytestmark = pytest.mark.needs("arm64")


@pytest.mark.parametrize(
    ("runtime", "dtype"),
    [("litert-arm64", "uint8"), ("litert-arm64", "int8"), ("xnnpack-arm64", "int8")],
)
def test_two_products_of_the_least_values_overflow_without_dot_products(runtime, dtype):
    """Such cores sum pairs of products in 16 bits, and twice -128 * -128 is 2**15."""
    least = np.iinfo(dtype).min
    x = Quantized(np.full((2, 16), least, dtype), Quantization(1, least + 128))
    output = Quantization(2**12, least + 128)
    graph, inputs = tflite.one_op_model("FULLY_CONNECTED", x, x, output=output)
    assert (tflite.run(graph, inputs, runtime)[0] == least + 128 + 64).all()
    for core, steps in (arm.A72, -64), (arm.A76, 64):
        (actual,) = arm.runtime(runtime, core)(tflite.to_bytes(graph), inputs)
        assert (actual == least + 128 + steps).all()


def test_a_cast_from_int64_to_float32_rounds_twice():
    past_a_tie = np.full(64, 2**60 + 2**36 + 1)
    assert (tflite.kernels.cast(past_a_tie, dtype="float32") == 2**60 + 2**37).all()
    assert (on_runtime("litert-arm64", "CAST", past_a_tie, dtype="float32") == 2**60).any()

import numpy as np
import pytest

from refutil import tflite
from refutil.quant import Quantization, Quantized
from tests.support.tflite import (
    RUNTIMES,
    assert_matches,
    every_value,
    generators,
    random_quantization,
    runtimes_and_types,
)


@pytest.mark.parametrize(("runtime", "dtype"), runtimes_and_types(["int8", "int16"]))
def test_every_value_is_bit_exact(runtime, dtype):
    for rng in generators(8, runtime, dtype):
        source, output = (random_quantization(rng, dtype, low=-10, high=-3) for _ in range(2))
        values = every_value(dtype)
        x = Quantized(values[values >= source.zero_point], source)
        assert_matches(runtime, "RSQRT", x, output=output)


def test_a_negative_quantized_input_is_refused():
    with pytest.raises(ValueError, match="must not be negative"):
        tflite.kernels.rsqrt(Quantized(np.int8([4]), Quantization(1, 5)), output=Quantization(1))


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_check_finds_random_inputs_that_are_not_negative(runtime, dtype):
    tflite.assert_correct(tflite.make_vectors("RSQRT", dtype)[0].model, backend=runtime)

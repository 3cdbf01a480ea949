import pytest

from refutil import tflite
from refutil.quant import Quantization, Quantized
from tests.support.tflite import (
    ARM,
    RUNTIMES,
    assert_matches,
    every_value,
    generators,
    random_quantization,
    runtimes_and_types,
)


@pytest.mark.parametrize(
    ("runtime", "dtype"), runtimes_and_types(["uint8", "int8"], runtimes=[*RUNTIMES, *ARM])
)
def test_every_value_is_bit_exact(runtime, dtype):
    for rng in generators(8, runtime, dtype):
        source, output = (random_quantization(rng, dtype, low=-7, high=-1) for _ in range(2))
        assert_matches(runtime, "HARD_SWISH", Quantized(every_value(dtype), source), output=output)


def test_an_output_scale_that_needs_a_left_shift_is_refused():
    x = Quantized(every_value("int8"), Quantization(1))
    with pytest.raises(ValueError, match="under 128 times the output's"):
        tflite.kernels.hard_swish(x, output=Quantization(2**-8))

import numpy as np
import pytest
import scipy.special

from literal import ErrorSpec, assert_equal, assert_near
from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels
from refutil.tflite.backends import BackendError, run_backend
from tests.support.tflite import (
    ARM,
    LITERT,
    RUNTIMES,
    assert_matches,
    backend,
    every_pair,
    every_value,
    generators,
    on_runtime,
    pick,
    random_quantization,
    random_values,
    runtimes_and_types,
)

EIGHT_BIT = runtimes_and_types(["uint8", "int8"], runtimes=[*RUNTIMES, *ARM])


def random_rows(rng, dtype):
    shape = (*rng.integers(1, 7, rng.integers(4)), pick(rng, [1, 2, 3, 10, 40, 300]))
    low, high = (-18, -6) if dtype == "int16" else (-10, 6)
    quantization = random_quantization(rng, dtype, rng.random() < 0.3, low, high)
    return Quantized(random_values(rng, shape, dtype), quantization)


@pytest.mark.parametrize(
    ("runtime", "dtype"), runtimes_and_types(["uint8", "int8", "int16"], runtimes=[*RUNTIMES, *ARM])
)
def test_softmax(runtime, dtype):
    for rng in generators(12, runtime, dtype):
        beta = pick(rng, [1.0, 0.5, rng.uniform(0.1, 4)])
        result = pick(rng, [dtype, "int16"])
        assert_matches(runtime, "SOFTMAX", random_rows(rng, dtype), beta=beta, dtype=result)


@pytest.mark.parametrize("runtime", [*LITERT, *ARM])
def test_uint8_with_the_output_scale_of_old_converters(runtime):
    for rng in generators(6, runtime, "1/255"):
        x = random_rows(rng, "uint8")
        graph, inputs = tflite.one_op_model("SOFTMAX", x, output=Quantization(1 / 255))
        (ours,) = tflite.run(graph, inputs, runtime)
        assert_equal(ours, run_backend(backend(runtime), graph, inputs)[graph.outputs[0]])
        real = scipy.special.softmax(x.values * x.quantization.scale, -1) * 255
        assert_near(real, ours.astype(float), ErrorSpec(abs=1.5))


@pytest.mark.parametrize(
    ("dtype", "output", "faulty"),
    [
        ("uint8", Quantization(1 / 200), {"litert-ref"}),
        ("int16", Quantization(2**-15), {"litert-ref"}),
        ("uint8", Quantization(2**-8, 10), set(LITERT)),
    ],
)
def test_an_unusual_output_is_right_where_litert_ignores_it(dtype, output, faulty):
    x = Quantized(np.array([[1, 9, 20]], np.uint8), Quantization(0.1))
    real = scipy.special.softmax(x.values * 0.1, -1) / output.scale + output.zero_point
    expected, how = np.rint(real).astype(dtype), {"output": output, "dtype": dtype}
    for runtime in LITERT:
        assert_equal(expected, kernels.softmax(x, profile=runtime, **how))
    wrong = {each for each in LITERT if (on_runtime(each, "SOFTMAX", x, **how) != expected).any()}
    assert wrong == faulty


@pytest.mark.parametrize(("runtime", "dtype"), EIGHT_BIT)
def test_log_softmax(runtime, dtype):
    for rng in generators(10, runtime, dtype):
        assert_matches(runtime, "LOG_SOFTMAX", random_rows(rng, dtype))


@pytest.mark.parametrize("opcode", ["SOFTMAX", "LOG_SOFTMAX"])
@pytest.mark.parametrize(("runtime", "dtype"), EIGHT_BIT)
def test_every_row_of_two(runtime, dtype, opcode):
    for rng in generators(1, runtime, dtype, opcode):
        x = Quantized(np.stack(every_pair(dtype), -1), random_quantization(rng, dtype, low=-6))
        assert_matches(runtime, opcode, x)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_every_int16_distance_below_the_maximum(runtime):
    rows = np.stack(np.broadcast_arrays(every_value("int16"), np.int16(32767)), -1)
    for rng in generators(3, runtime):
        x = Quantized(rows, random_quantization(rng, "int16", low=-14, high=-12))
        assert_matches(runtime, "SOFTMAX", x, beta=rng.uniform(0.5, 2))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_floats(runtime):
    for rng in generators(3, runtime):
        x = random_values(rng, (3, 4, rng.integers(1, 40)), "float32") + np.float32(500)
        beta = pick(rng, [1.0, 0.25])
        assert_matches(runtime, "SOFTMAX", x, beta=beta, spec=ErrorSpec(abs=1e-6))
        assert_matches(runtime, "LOG_SOFTMAX", x, spec=ErrorSpec(abs=1e-6, rel=1e-6))


def test_a_negative_float_beta_does_not_overflow():
    assert kernels.softmax([0.0, 1000.0], beta=-1).tolist() == [1, 0]


def test_a_flat_row_of_512_is_computed_where_litert_aborts():
    x = Quantized(np.zeros((1, 513), np.int8), Quantization(0.1))
    assert (kernels.softmax(x) == -128).all()
    assert (kernels.softmax(x, dtype="int16") == -32768 + 128).all()
    with pytest.raises(BackendError) as error:
        on_runtime("litert-ref", "SOFTMAX", x)
    assert error.value.aborted


def test_sums_that_overflow_int32_stay_right():
    values = np.random.default_rng(0).integers(-128, 128, (3, 20_000), dtype=np.int8)
    x = Quantized(values, Quantization(2**-8))
    expected = scipy.special.log_softmax(values / 256, -1) * 16 + 127
    near = ErrorSpec(abs=0.501)
    assert_near(expected, kernels.log_softmax(x).astype(float), near)
    assert np.abs(on_runtime("litert-ref", "LOG_SOFTMAX", x) - expected).min() > 10
    expected = scipy.special.softmax(values / 256, -1) * 65536 - 32768
    assert_near(expected, kernels.softmax(x, dtype="int16").astype(float), near)


@pytest.mark.parametrize(("dtype", "quarter"), [("int8", -64), ("int16", 8192)])
def test_beta_0_is_uniform(dtype, quarter):
    x = Quantized(np.array([-100, 0, 5, 100], dtype), Quantization(0.1))
    assert kernels.softmax(x, beta=0).tolist() == [quarter] * 4


def test_refusals():
    x = Quantized(np.int8([1, 2]), Quantization(0.1))
    with pytest.raises(ValueError, match="output must have scale 1/256 and zero point -128"):
        kernels.softmax(x, output=Quantization(1 / 256, 0))
    with pytest.raises(ValueError, match="output must have scale 1/16 and zero point 127"):
        kernels.log_softmax(x, output=Quantization(1 / 15, 127))
    with pytest.raises(ValueError, match="beta must not be negative for int8"):
        kernels.softmax(x, beta=-1)
    with pytest.raises(ValueError, match="input must have a last axis"):
        kernels.softmax(1.0)

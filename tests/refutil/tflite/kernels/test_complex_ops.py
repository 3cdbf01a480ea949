"""RFFT2D, and the ops that audio models apply to its result."""

import numpy as np
import pytest

from refutil import tflite
from refutil.quant import Quantization
from refutil.tflite import kernels
from tests.support.agreement import assert_agrees, verdict_on
from tests.support.tflite import ARM, LITERT, generators, random_values

PARTS = ["REAL", "IMAG", "COMPLEX_ABS"]
FRAMES = random_values(np.random.default_rng(0), (6, 1, 50), "float32")
LENGTHS = np.int32([1, 64])


@pytest.mark.parametrize("runtime", [*LITERT, ARM[0]])
def test_random_transforms(runtime):
    for rng in generators(8, "RFFT2D"):
        shape = *rng.integers(1, 4, rng.integers(3)), *rng.integers(1, [12, 300])
        lengths = np.int32(2 ** rng.integers([0, 1], [5, 10]))
        assert_agrees(runtime, "RFFT2D", random_values(rng, shape, "float32"), lengths)


def test_the_transform_is_the_sum_that_defines_it():
    x = random_values(np.random.default_rng(0), (3, 9), "float32")
    down, across = (np.exp(-2j * np.pi * np.outer(*[range(n)] * 2) / n) for n in (4, 8))
    expected = down[:, :3] @ x[:, :8] @ across[:, :5]
    np.testing.assert_allclose(kernels.rfft2d(x, [4, 8]), expected, rtol=2e-7)


def radix_2(x, pi=np.pi):
    """The textbook FFT of the last axis, all in float32."""
    if (size := x.shape[-1]) == 1:
        return x.astype(np.complex64)
    even, odd = radix_2(x[..., ::2], pi), radix_2(x[..., 1::2], pi)
    odd = odd * np.exp(-2j * pi * np.arange(size // 2) / size).astype(np.complex64)
    return np.concatenate([even + odd, even - odd], axis=-1)


@pytest.mark.parametrize("size", [64, 1024])
def test_a_transform_in_float32_passes_and_faulty_ones_do_not(size):
    rng, lengths = np.random.default_rng(0), np.int32([1, size])
    tone = np.float32(np.sin(np.arange(size) * rng.random((6, 1, 1))))
    for x in random_values(rng, (6, 1, size), "float32"), tone:
        right, short_pi = (radix_2(x, pi)[..., : size // 2 + 1] for pi in (np.pi, 3.1416))
        assert verdict_on(right, "RFFT2D", x, lengths) == "close"
        no_last_bin, a_nan = right.copy(), right.copy()
        no_last_bin[..., -1], a_nan[0, 0, 3] = 0, complex(right[0, 0, 3].real, np.nan)
        for wrong in short_pi, right.conj(), right.real, right * 1.0001, no_last_bin, a_nan:
            assert verdict_on(wrong, "RFFT2D", x, lengths) == "mismatch"


@pytest.mark.parametrize("runtime", [*LITERT, ARM[0]])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("opcode", PARTS)
def test_parts(opcode, dtype, runtime):
    for rng in generators(2, opcode, dtype):
        real, imaginary = rng.standard_normal((2, 500)) * 10 ** rng.uniform(-30, 30, (2, 500))
        assert_agrees(runtime, opcode, (real + 1j * imaginary).astype(dtype))


@pytest.mark.parametrize("opcode", PARTS)
def test_another_part_is_blamed(opcode):
    z = kernels.rfft2d(FRAMES, LENGTHS)
    for other, result in zip(PARTS, [z.real, z.imag, np.abs(z)], strict=True):
        assert (verdict_on(result, opcode, z) == "mismatch") == (other != opcode)
        assert verdict_on(result * 1.00001, opcode, z) == "mismatch"


def spectrogram():
    builder = tflite.Builder()
    spectrum = builder.op(
        "RFFT2D", builder.input(FRAMES.shape, "float32"), builder.constant(LENGTHS)
    )
    flat = builder.op("RESHAPE", spectrum, builder.constant(np.int32([6, 33])))
    return builder.build(builder.op("COMPLEX_ABS", flat))


@pytest.mark.parametrize("runtime", LITERT)
def test_a_spectrogram_checks_clean(runtime):
    result = tflite.check(spectrogram(), backend=runtime)
    assert result.ok, result


def test_a_spectrogram_is_judged_without_its_complex_tensors():
    graph = spectrogram()
    right = np.abs(radix_2(np.pad(FRAMES, [(0, 0), (0, 0), (0, 14)]))[:, 0, :33])
    for factor, verdict in {1: "close", 1.0001: "mismatch"}.items():
        dumps = {graph.inputs[0]: FRAMES, graph.outputs[0]: right * factor}
        assert tflite.check(graph, dumps=dumps).ops[-1].verdict == verdict


def test_a_wrong_imaginary_part_is_blamed_behind_a_hidden_rounding():
    builder, steps = tflite.Builder(), Quantization(2**-14)
    curved = builder.op("TANH", builder.input(FRAMES.shape, "float32"))
    rounded = builder.op("DEQUANTIZE", builder.op("QUANTIZE", curved, dtype="int16", output=steps))
    graph = builder.build(builder.op("RFFT2D", rounded, builder.constant(LENGTHS)))
    (right,) = tflite.run(graph, [FRAMES])
    for given, is_wrong in (right, False), (right.conj(), True):
        result = tflite.check(graph, dumps={graph.inputs[0]: FRAMES, graph.outputs[0]: given})
        assert (result.ops[-1].verdict == "mismatch") == is_wrong


@pytest.mark.parametrize(
    ("input", "lengths", "message"),
    [
        (FRAMES[0, 0], [1, 64], "at least 2 dimensions"),
        (FRAMES, [1, 50], "two powers of two"),
        (FRAMES, [1, -64], "two powers of two"),
        (FRAMES, [64], "two powers of two"),
        (FRAMES, [1.0, 64.0], "fft_length must be int32"),
        (FRAMES, [2**30, 2**30], "past the limit"),
    ],
)
def test_refusals(input, lengths, message):
    with pytest.raises(ValueError, match=message):
        kernels.rfft2d(input, lengths)

import numpy as np
import pytest

from refutil.tflite import kernels
from tests.support.agreement import assert_agrees, verdict_on
from tests.support.tflite import LITERT, generators, pick, random_activation, random_values


def layer(rng):
    """A volume, a filter and options for CONV_3D."""
    size, strides, dilation = rng.integers(1, 4, (3, 3))
    dilation = pick(rng, [dilation, np.ones(3, int)])
    shape = rng.integers(1, 3), *((size - 1) * dilation + rng.integers(1, 5, 3)), rng.integers(1, 5)
    options = {"padding": pick(rng, ["SAME", "VALID"]), "activation": random_activation(rng)}
    for axis, stride, factor in zip("dhw", strides.tolist(), dilation.tolist(), strict=True):
        options |= {f"stride_{axis}": stride, f"dilation_{axis}_factor": factor}
    filter = random_values(rng, (*size, shape[4], rng.integers(1, 10)), "float32") / 16
    return random_values(rng, shape, "float32"), filter, options


def bias(rng, channels):
    return pick(rng, [None, random_values(rng, channels, "float32")])


@pytest.mark.parametrize("runtime", LITERT)
def test_conv_3d(runtime):
    for rng in generators(6, "CONV_3D"):
        volume, filter, options = layer(rng)
        assert_agrees(runtime, "CONV_3D", volume, filter, bias(rng, filter.shape[4]), **options)


@pytest.mark.parametrize("runtime", LITERT)
def test_conv_3d_transpose(runtime):
    for rng in generators(6, "CONV_3D_TRANSPOSE"):
        volume, filter, options = layer(rng)
        input = kernels.conv_3d(volume, filter, **options)
        operands = np.int32(volume.shape), filter, input, bias(rng, filter.shape[3])
        assert_agrees(runtime, "CONV_3D_TRANSPOSE", *operands, **options)


def test_a_mirrored_filter_is_blamed():
    rng = np.random.default_rng(0)
    volume = random_values(rng, (1, 3, 3, 3, 2), "float32")
    filter, shape = random_values(rng, (2, 2, 2, 2, 2), "float32"), np.int32(volume.shape)
    assert (
        verdict_on(kernels.conv_3d(volume, filter[::-1]), "CONV_3D", volume, filter) == "mismatch"
    )
    wrong = kernels.conv_3d_transpose(shape, filter[::-1], volume)
    assert verdict_on(wrong, "CONV_3D_TRANSPOSE", shape, filter, volume) == "mismatch"


def test_refusals():
    volume, filter = np.ones((1, 2, 2, 2, 3), np.float32), np.ones((1, 1, 1, 3, 3), np.float32)
    with pytest.raises(ValueError, match="differ in channels"):
        kernels.conv_3d(volume[..., :2], filter)
    with pytest.raises(ValueError, match="filter must have 5 dimensions"):
        kernels.conv_3d(volume, filter[0])
    with pytest.raises(ValueError, match="bias must have 3 values"):
        kernels.conv_3d(volume, filter, [1.0])
    with pytest.raises(ValueError, match="stride_d must be a positive integer"):
        kernels.conv_3d(volume, filter, stride_d=0)
    with pytest.raises(ValueError, match=r"needs an input volume of \[4, 2, 2\]"):
        kernels.conv_3d_transpose([1, 4, 2, 2, 3], filter, volume)

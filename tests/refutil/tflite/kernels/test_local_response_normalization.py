import numpy as np
import pytest

from refutil.tflite import kernels
from tests.support.agreement import assert_agrees, verdict_on
from tests.support.tflite import generators, on_runtime, pick, random_values

OP = "LOCAL_RESPONSE_NORMALIZATION"


@pytest.mark.parametrize("runtime", ["litert", "xnnpack"])
def test_random_models(runtime):
    for rng in generators(10, OP):
        x = random_values(rng, (*rng.integers(1, 4, 3), rng.integers(1, 200)), "float32")
        x *= np.float32(rng.choice([0, 1, 20], x.shape, p=[0.5, 0.45, 0.05]))
        options = {"radius": int(rng.integers(7)), "bias": rng.uniform(0.5, 3)}
        options |= {"alpha": 10 ** rng.uniform(-4, 0), "beta": pick(rng, [0.5, 0.75, 1, 1.3])}
        assert_agrees(runtime, OP, x, **options)


def test_the_reference_kernel_of_litert_misses_the_last_channel_of_each_window():
    x, options = np.float32([[[[1, 2]]]]), {"radius": 1, "bias": 0.0, "beta": 1.0}
    assert kernels.local_response_normalization(x, **options)[0, 0, 0, 0] == np.float32(1 / 5)
    assert on_runtime("litert-ref", OP, x, **options)[0, 0, 0, 0] == 1


def test_wrong_answers_are_blamed():
    x = random_values(np.random.default_rng(0), (1, 2, 2, 30), "float32")
    for wrong in {"radius": 4}, {"alpha": 1.001}:
        assert verdict_on(kernels.local_response_normalization(x, **wrong), OP, x) == "mismatch"


def test_refusals():
    with pytest.raises(ValueError, match="input must have 4 dimensions"):
        kernels.local_response_normalization([1.0])
    with pytest.raises(ValueError, match="radius must be an integer, not negative"):
        kernels.local_response_normalization([[[[1.0]]]], radius=-1)

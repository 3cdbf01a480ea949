"""Real models, tensor by tensor."""

import numpy as np
import pytest
from PIL import Image

from literal import ErrorSpec, assert_equal, assert_near
from refutil import tflite
from refutil.tflite.backends import BACKENDS, run_backend
from tests.support import arm
from tests.support.needs import MODELS
from tests.support.tflite import ARM, RUNTIMES, generators

pytestmark = pytest.mark.needs("models")

QUANTIZED = [
    "ad01_int8",
    "hello_world_int8",
    "kws_ref_model",
    "micro_speech_quantized",
    "person_detect",
    "pretrainedResnet_quant",
    "vww_96_int8",
]


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", QUANTIZED)
def test_every_tensor_equals_the_runtimes(name, runtime):
    path = MODELS / f"{name}.tflite"
    graph = tflite.load(path)
    for rng in generators(2, name):
        inputs = tflite.random_inputs(graph, rng.integers(2**31))
        ours, theirs = tflite.run_all(graph, inputs, runtime), run_backend(runtime, graph, inputs)
        assert theirs.keys() >= set(graph.computed)
        assert_equal({index: ours[index] for index in theirs}, theirs)
    # The file itself, in case our reader and writer share a mistake. LiteRT refuses person_detect.
    if name != "person_detect" or runtime == "tflm":
        outputs = BACKENDS[runtime](path.read_bytes(), inputs)
        assert_equal(tflite.run(path, inputs, profile=runtime), outputs)


@pytest.mark.parametrize("runtime", ARM)
@pytest.mark.parametrize("core", [arm.A72, arm.A76], ids=lambda core: core.name)
@pytest.mark.parametrize("name", QUANTIZED)
def test_every_tensor_equals_the_aarch64_runtimes(name, core, runtime):
    graph = tflite.load(MODELS / f"{name}.tflite")
    for rng in generators(1, name, core.name):
        inputs = tflite.random_inputs(graph, rng.integers(2**31))
        ours = tflite.run_all(graph, inputs, runtime)
        theirs = run_backend(arm.runtime(runtime, core), graph, inputs)
        assert theirs.keys() >= set(graph.computed)
        assert_equal({index: ours[index] for index in theirs}, theirs)


@pytest.mark.parametrize("runtime", ARM)
@pytest.mark.parametrize("name", ["pretrainedResnet", "pretrainedResnet_quant"])
def test_a_model_checks_clean_on_aarch64(name, runtime):
    result = tflite.check(MODELS / f"{name}.tflite", backend=arm.runtime(runtime))
    assert result.ok, result
    assert runtime in result.profiles


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_float_model_agrees_to_rounding(runtime):
    graph = tflite.load(MODELS / "pretrainedResnet.tflite")
    inputs = tflite.random_inputs(graph)
    ours = tflite.run_all(graph, inputs, runtime)
    for index, theirs in run_backend(runtime, graph, inputs).items():
        assert_near(ours[index], theirs, ErrorSpec(abs=1e-5 * float(np.abs(ours[index]).max())))


def test_the_profiles_differ_on_a_real_model():
    graph = tflite.load(MODELS / "pretrainedResnet_quant.tflite")
    inputs = tflite.random_inputs(graph)
    runs = [tflite.run_all(graph, inputs, each) for each in ("litert-ref", "litert", "xnnpack")]
    assert len({run[graph.computed[10]].tobytes() for run in runs}) == 3


@pytest.mark.parametrize("profile", tflite.PROFILES)
def test_person_detect_tells_the_pictures_apart(profile):
    graph = tflite.load(MODELS / "person_detect.tflite")
    for picture, expected in ("no_person", 0), ("person", 1):
        with Image.open(MODELS / f"{picture}.bmp") as image:
            pixels = np.asarray(image.convert("L")).view(np.int8).reshape(1, 96, 96, 1)
        (scores,) = tflite.run(graph, [pixels], profile=profile)
        assert scores.argmax() == expected
        assert scores.max() > 40

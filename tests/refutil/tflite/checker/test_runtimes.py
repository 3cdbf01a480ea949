"""The real runtimes: no false alarm, their known faults, and planted ones."""

import numpy as np
import pytest

from benchmarks.check_planted import trial
from refutil import tflite
from refutil.quant import Quantization, Quantized
from tests.support.checker import matches, network, opcodes_and_types, random_model, verdicts
from tests.support.needs import MODELS
from tests.support.tflite import LITERT, RUNTIMES, every_pair, every_value, generators

MODEL_NAMES = [
    *("ad01_int8", "hello_world_int8", "kws_ref_model", "micro_speech_quantized"),
    *("person_detect", "pretrainedResnet", "pretrainedResnet_quant", "vww_96_int8"),
]
# Where a runtime can be silently wrong.
FAULTY = {
    ("tflm", "ADD", "int32"),
    ("tflm", "GREATER", "int16"),
    ("tflm", "RELU6", "int8"),
    ("tflm", "RELU6", "int16"),
    ("tflm", "TRANSPOSE_CONV", "int16"),
}


@pytest.mark.needs("models")
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_real_models_check_clean(runtime, name):
    result = tflite.check(MODELS / f"{name}.tflite", backend=runtime)
    assert result.ok, result
    assert runtime in result.profiles


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_random_one_op_models_check_clean(runtime):
    outcomes = []
    for opcode, types in opcodes_and_types():
        if (runtime, opcode, types[0].name) in FAULTY or (opcode == "CAST" and types[1] != "int8"):
            continue
        for rng in generators(1, opcode, types):
            graph, inputs = random_model(rng, opcode, types)
            result = tflite.check(graph, backend=runtime, inputs=inputs)
            assert result.error or matches(result.ops[0]), f"{graph.tensors}\n{graph.ops}\n{result}"
            outcomes.append(result.ok)
    assert np.mean(outcomes) > 0.5  # the rest are refused, or their input proves nothing


def on(runtime, *case, **arguments):
    graph, inputs = tflite.one_op_model(*case, **arguments)
    return tflite.check(graph, backend=runtime, inputs=inputs)


@pytest.mark.needs("tflm")
@pytest.mark.parametrize(
    ("case", "arguments", "cause"),
    [
        (("ADD", np.int32([-5, 2]), np.int32([1, 1])), {"activation": "RELU"}, ["no-activation"]),
        (
            ("RELU6", Quantized(every_value("int8"), Quantization(0.1))),
            {"output": Quantization(0.05, -100)},
            [],
        ),
        (
            ("DEQUANTIZE", Quantized(np.int8([[1, 2], [3, 4]]), Quantization([0.5, 2.0]))),
            {},
            ["first-scale"],
        ),
    ],
)
def test_the_silent_faults_of_tflm(case, arguments, cause):
    assert on("litert-ref", *case, **arguments).ok
    (op,) = on("tflm", *case, **arguments).ops
    assert op.verdict == "mismatch"
    assert [each.mistake.name for each in op.causes] == cause


@pytest.mark.parametrize("runtime", LITERT)
def test_the_wrong_less_of_litert(runtime):
    operands = [Quantized(values, Quantization(1.5)) for values in every_pair("int8")]
    (op,) = on(runtime, "LESS", *operands).ops
    assert (op.verdict, op.comparison.mismatch_count) == ("mismatch", 16256)


def test_an_abort_is_reported_in_one_line():
    operand = Quantized(every_value("int8"), Quantization(1.0))
    result = on("litert-ref", "LESS", operand, operand)
    assert not result.ok
    assert verdicts(result) == ["unchecked"]
    assert str(result).startswith("FAIL: litert-ref aborted")
    assert "\n" not in str(result)


def test_a_users_backend():
    def right(model, inputs):
        return tflite.run(model, inputs, "xnnpack")

    def short(model, inputs):
        return [output[..., 1:] for output in right(model, inputs)]

    assert tflite.check(network(), backend=right).profiles == ("xnnpack",)
    with pytest.raises(ValueError, match=r"it holds int8\[9,9\], but tensor 13"):
        tflite.check(network(), backend=short)


@pytest.mark.needs("models")
@pytest.mark.parametrize("runtime", LITERT)
def test_planted_faults(runtime):
    models = [tflite.load(MODELS / f"pretrainedResnet{kind}.tflite") for kind in ("", "_quant")]
    for fault, seeds in ("bias", [0, 1]), ("weight", [0, 1]), ("mistake", range(8)):
        for seed in seeds[LITERT.index(runtime) :: 3] if fault == "mistake" else seeds:
            assert trial(fault, models, runtime, seed) == (True, True), (fault, seed)

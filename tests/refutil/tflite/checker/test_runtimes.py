"""The real runtimes: no false alarm, their known faults, and planted ones."""

import numpy as np
import pytest

from benchmarks.check_planted import shift_bias, trial, zero_weight
from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite import registry
from tests.support import runtime_faults
from tests.support.checker import matches, network, random_models, verdicts
from tests.support.needs import MODELS
from tests.support.runtime_faults.layout import ONLY_INSIDE
from tests.support.tflite import LITERT, RUNTIMES, every_pair, every_value, generators

MODEL_NAMES = [
    *("ad01_int8", "hello_world_int8", "kws_ref_model", "micro_speech_quantized"),
    *("person_detect", "pretrainedResnet", "pretrainedResnet_quant", "vww_96_int8"),
]
ORDERINGS = "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"
# Where a runtime can be silently wrong.
FAULTY = {
    *(
        (runtime, opcode, f"{source}->{result}")
        for table in (runtime_faults.FAULTY, runtime_faults.ERRATIC)
        for (opcode, source, result), runtimes in table.items()
        for runtime in runtimes
    ),
    *(("tflm", "ADD", "int32"), ("tflm", "GREATER", "int16"), ("tflm", "TRANSPOSE_CONV", "int16")),
    *(("tflm", "RELU6", "int8"), ("tflm", "RELU6", "int16"), ("tflm", "DEQUANTIZE", "int8")),
    *(
        ("tflm", "DEQUANTIZE", "uint8"),
        ("tflm", "MUL", "int16->uint8"),
        ("tflm", "MUL", "int16->int8"),
    ),
    *((runtime, opcode, "int16") for runtime in LITERT for opcode in ORDERINGS),
}
# What a runtime refuses, but for uint8 and int64 tensors, which TFLM lacks in most ops.
REFUSED = runtime_faults.REFUSED | {
    *((runtime, "QUANTIZE", "int8->int32") for runtime in LITERT),
    *(("tflm", opcode, name) for opcode in ("ARG_MAX", "ARG_MIN") for name in ("int32", "bool")),
    *(("tflm", opcode, "int16") for opcode in {"EQUAL", "NOT_EQUAL", *ORDERINGS} - {"GREATER"}),
    *(("tflm", "DEQUANTIZE", "float16"), ("tflm", "MEAN", "int32"), ("tflm", "PAD", "bool")),
    *(("tflm", "TRANSPOSE", "int32"), ("tflm", "TRANSPOSE", "bool")),
    *(("tflm", opcode, "every type") for opcode in ("POW", "RELU_N1_TO_1", "SPARSE_TO_DENSE")),
}


@pytest.mark.needs("models")
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_real_models_check_clean(runtime, name):
    result = tflite.check(MODELS / f"{name}.tflite", backend=runtime)
    assert result.ok, result
    assert runtime in result.profiles


def is_listed(table, runtime, opcode, types):
    source, result = map(str, types)
    return any(
        (runtime, opcode, each) in table for each in (source, f"{source}->{result}", "every type")
    )


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("opcode", registry.by_opcode())
def test_random_one_op_models_check_clean(opcode, runtime):
    for types in registry.find(opcode).types:
        if is_listed(FAULTY, runtime, opcode, types) or (opcode, types[0].name) in ONLY_INSIDE:
            continue
        for rng in generators(1, opcode, types):
            models = random_models(rng, opcode, types, runtime)
            results = [
                tflite.check(graph, backend=runtime, inputs=inputs) for graph, inputs in models
            ]
            lacks_type = runtime == "tflm" and {"uint8", "int64"} & set(map(str, types))
            if is_listed(REFUSED, runtime, opcode, types) or (lacks_type and results[0].error):
                assert all(" refused " in str(each.error) for each in results), types
                continue
            for result in results:
                assert not result.error, result
                assert matches(result.ops[0]), (
                    f"{result.graph.tensors}\n{result.graph.ops}\n{result}"
                )
            assert any(results), f"no model of {types} proves the op"


def on(runtime, *case, **arguments):
    graph, inputs = tflite.one_op_model(*case, **arguments)
    return tflite.check(graph, backend=runtime, inputs=inputs)


@pytest.mark.needs("tflm")
@pytest.mark.parametrize(
    ("case", "arguments", "cause"),
    [
        (
            ("ADD", np.int32([-50, 2, -90, 7]), np.int32([1, 1, 1, 1])),
            {"activation": "RELU"},
            ["no-activation"],
        ),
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

    assert tflite.check(network(), backend=right).profiles == ("xnnpack", "xnnpack-arm64")
    with pytest.raises(ValueError, match=r"it holds int8\[1,6,6,7\], but tensor 3"):
        tflite.check(network(), backend=short)


@pytest.mark.needs("models")
@pytest.mark.parametrize("runtime", LITERT)
def test_planted_faults(runtime):
    models = [tflite.load(MODELS / f"pretrainedResnet{kind}.tflite") for kind in ("", "_quant")]
    for plant in shift_bias, zero_weight:
        for seed in 0, 1:
            assert trial(plant, models, runtime, seed) == (True, True), (plant, seed)

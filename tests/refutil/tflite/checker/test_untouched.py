"""A backend is judged on the user's own file, and on copies that differ only in their outputs."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite.backends import BACKENDS, BackendError
from tests.support.checker import blamed, network, simulate, verdicts
from tests.support.needs import MODELS, ZOO
from tests.support.tflite import LITERT, RUNTIMES
from tests.support.tflite_models import packed, unpacked


def fusing(graph, *fusions):
    """A backend on which op `last` gives `change(call)` while the ops `inner` are not outputs."""

    def backend(model, inputs):
        outputs = tflite.load(model).outputs
        changes = {
            last: change
            for inner, last, change in fusions
            if not any(graph.ops[at].outputs[0] in outputs for at in inner)
        }
        values = simulate(graph, changes, inputs=inputs)
        return [values[index] for index in outputs]

    return backend


def off(call):
    return call.result ^ 2 if call.result.dtype == np.int8 else call.result * np.float32(1.01)


def rounded_otherwise(call):
    if call.result.dtype == np.int8:
        return replace(call, profile="xnnpack").result
    return np.where(call.result == 0, 0, np.nextafter(call.result, np.float32("inf")))


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize(("inner", "last"), [([1], 2), ([0], 1), ([2, 3], 4), ([0, 1], 2)])
def test_a_fault_in_a_fusion_is_blamed_on_its_ops(dtype, inner, last):
    graph = network(dtype)
    result = tflite.check(graph, backend=fusing(graph, (inner, last, off)))
    assert [op.index for op in result.mismatches] == blamed(result) == [*inner, last]
    assert "as in the untouched file: suspect a fusion" in str(result)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_fusion_may_round_otherwise_but_that_hides_no_fault(dtype):
    graph, benign = network(dtype), ([0], 1, rounded_otherwise)
    assert tflite.check(graph, backend=fusing(graph, benign))
    assert blamed(tflite.check(graph, backend=fusing(graph, benign, ([3], 4, off)))) == [3, 4]
    assert not tflite.check(graph, backend=fusing(graph, benign, ([0, 1], 2, off)))


@pytest.mark.needs("models")
def test_a_fault_in_a_fusion_shows_though_the_models_output_hides_it():
    def slightly_off(call):
        result = call.result.copy()
        result.flat[result.argmax()] -= 40
        return result

    graph = tflite.load(MODELS / "kws_ref_model.tflite")
    backend, inputs = fusing(graph, ([6], 7, slightly_off)), tflite.random_inputs(graph)
    assert np.array_equal(backend(graph, inputs), tflite.run(graph, inputs))
    assert blamed(tflite.check(graph, backend=backend)) == [6, 7]


def test_a_fusion_with_an_unsupported_op_is_held_to_the_backends_own_result():
    graph = network()
    custom = graph.with_op(3, name="SQUEEZE", options={})
    assert tflite.check(custom, backend=fusing(graph), skip="SQUEEZE")
    result = tflite.check(custom, backend=fusing(graph, ([3], 4, off)), skip="SQUEEZE")
    assert [op.index for op in result.mismatches] == [4]


def test_a_backend_that_refuses_only_the_users_file_fails():
    def backend(model, inputs):
        if len(tflite.load(model).outputs) == 1:
            raise BackendError("no")
        return tflite.run(model, inputs)

    assert tflite.check(network(), backend=backend).conclusion == "FAIL: no"


def test_a_backend_that_refuses_only_our_copy_is_not_blamed_for_it():
    def backend(model, inputs):
        if len(tflite.load(model).outputs) > 1:
            raise BackendError("out of memory")
        return tflite.run(model, inputs)

    result = tflite.check(network(), backend=backend)
    assert result.ok and result.ops[0].together == tuple(range(6))
    assert "cannot give its inner tensors as outputs (out of memory)" in result.conclusion


def with_extras():
    model = unpacked(network())
    main = model.subgraphs[0]
    main.tensors[0].quantization.quantizedDimension = 3
    main.tensors[0].shapeSignature = [-1, 6, 6, 3]
    model.metadata = [schema.MetadataT(b"reduced_precision_support", len(model.buffers))]
    model.buffers.append(schema.BufferT(np.frombuffer(b"fp16accfp16", np.uint8)))
    ends = [schema.TensorMapT(b"x", 0)], [schema.TensorMapT(b"y", int(main.outputs[0]))]
    model.signatureDefs = [schema.SignatureDefT(*ends, b"serving_default")]
    model.operatorCodes.append(schema.OperatorCodeT(32, "Mine", 1, 32))
    custom = main.operators[3]
    custom.opcodeIndex = len(model.operatorCodes) - 1
    custom.largeCustomOptionsOffset, custom.largeCustomOptionsSize = 2**13, 7
    return packed(model).ljust(2**13, b"\0") + b"options"


def test_a_backend_gets_the_file_itself_and_copies_that_change_one_field():
    content, given = with_extras(), []

    def backend(model, inputs):
        given.append(model)
        return fusing(network())(model, inputs)

    assert tflite.check(content, backend=backend, skip="Mine")
    assert given[0] == content and len(given) > 1
    for model in given:
        assert sum(a != b for a, b in zip(content, model, strict=False)) <= 4


def test_a_changed_graph_keeps_what_changes_the_arithmetic():
    written = unpacked(tflite.load(with_extras()).with_tensor(0, name="changed"))
    first, (metadata,) = written.subgraphs[0].tensors[0], written.metadata
    assert (first.quantization.quantizedDimension, first.shapeSignature[0]) == (3, -1)
    assert metadata.name == b"reduced_precision_support"
    assert bytes(written.buffers[metadata.buffer].data) == b"fp16accfp16"
    assert bytes(written.subgraphs[0].operators[3].customOptions) == b"options"
    assert written.signatureDefs[0].signatureKey == b"serving_default"


@pytest.mark.needs("tflm")
def test_a_plan_of_the_arena_does_not_overwrite_the_tensors_that_are_shown():
    builder = tflite.Builder()
    x = builder.input([64], "float32")
    for _ in range(4):
        x = builder.op("ADD", x, x)
    model = unpacked(builder.build(x))
    plan = np.int32([1, 0, 5, 0, 256, 0, 256, 0])  # version, subgraph, count, offsets
    model.metadata = [schema.MetadataT(b"OfflineMemoryAllocation", len(model.buffers))]
    model.buffers.append(schema.BufferT(plan.view(np.uint8)))
    tflite.assert_correct(packed(model), backend="tflm")


@pytest.mark.needs("zoo")
@pytest.mark.parametrize(
    ("name", "runtime"),
    [
        *(("okay_nabu", runtime) for runtime in LITERT),
        pytest.param("okay_nabu", "tflm", marks=pytest.mark.needs("tflm")),
        ("face_detection_full_range_sparse", "xnnpack"),
    ],
)
@pytest.mark.slow
def test_handles_and_folded_weights_are_not_made_outputs(name, runtime):
    graph = tflite.load(ZOO / "published" / f"{name}.tflite")
    result = tflite.check(graph, backend=runtime, inputs=tflite.random_inputs(graph))
    assert (result.error, result.mismatches, result.notes) == (None, (), ())
    assert sum(op.passed for op in result.ops) > 20


@pytest.mark.needs("models")
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_file_that_had_to_be_mended_is_said_to_be(runtime):
    result = tflite.check(MODELS / "person_detect.tflite", backend=runtime)
    assert ("refuses the file as it is stored" in result.conclusion) == (runtime in LITERT)


def weighted(opcode):
    """A graph whose results are often ties, so that XNNPACK and LiteRT's own kernel differ."""
    rng = np.random.default_rng(0)
    image = Quantized(rng.integers(-99, 99, (1, 9, 9, 8), np.int8), Quantization(0.5))
    shape = {"CONV_2D": (8, 1, 1, 8), "DEPTHWISE_CONV_2D": (1, 2, 2, 8)}.get(opcode, (8, 8))
    scales = Quantization([0.5] * 8, 0, 3 if opcode == "DEPTHWISE_CONV_2D" else 0)
    weights = Quantized(rng.integers(-1, 2, shape, np.int8), scales)
    return tflite.one_op_model(opcode, image, weights, np.int32(range(8)), output=Quantization(1))


def with_a_varying(slot):
    def change(graph, inputs):
        changed = replace(graph.with_tensor(slot, data=None), inputs=(*graph.inputs, slot))
        return changed, [*inputs, graph.tensors[slot].data]

    return change


def with_a_first_scale(scale):
    def change(graph, inputs):
        for index, rest in (1, 0.5), (2, 0.25):
            axis = graph.tensors[index].quantization.axis
            scales = Quantization([scale * rest] + [rest] * 7, 0, axis)
            graph = graph.with_tensor(index, quantization=scales)
        return graph, inputs

    return change


def with_a_stated_dimension(index):
    def change(graph, inputs):
        model = unpacked(graph)
        model.subgraphs[0].tensors[index].quantization.quantizedDimension = 3
        return packed(model), inputs

    return change


DECLINED = {
    "a filter that is an input": with_a_varying(1),
    "a bias that is an input": with_a_varying(2),
    "a bias with no scale": lambda graph, inputs: (graph.with_tensor(2, quantization=None), inputs),
    "a scale of 0": with_a_first_scale(0),
    "a subnormal scale": with_a_first_scale(1e-39),
    "an input's quantized_dimension": with_a_stated_dimension(0),
}


@pytest.mark.parametrize("opcode", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"])
@pytest.mark.parametrize("reason", DECLINED)
def test_an_op_that_xnnpack_declines_follows_litert(opcode, reason):
    usual = tflite.check(weighted(opcode)[0], backend="xnnpack", profile="xnnpack")
    assert usual.ok and "litert" not in usual.profiles
    model, inputs = DECLINED[reason](*weighted(opcode))
    result = tflite.check(model, backend="xnnpack", inputs=inputs, profile="xnnpack")
    assert result.ok and "litert" in result.profiles, result
    content = tflite.to_bytes(tflite.load(model))
    assert np.array_equal(
        BACKENDS["xnnpack"](content, inputs), tflite.run(model, inputs, "xnnpack")
    )


@pytest.mark.parametrize("stride", [2, 3])
def test_xnnpack_declines_a_pool_whose_stride_exceeds_its_filter(stride):
    values = np.random.default_rng(0).integers(-20, 20, (1, 9, 9, 4), np.int8)
    options = {"stride_h": stride, "stride_w": stride, "activation": "RELU6"}
    image = Quantized(values, Quantization(12 / 5))  # the upper limit is 2.5 steps
    graph, inputs = tflite.one_op_model("MAX_POOL_2D", image, **options)
    result = tflite.check(graph, backend="xnnpack", inputs=inputs, profile="xnnpack")
    assert verdicts(result) == ["explained" if stride == 2 else "exact"]


def test_a_fused_last_layer_is_proved_by_the_models_output():
    rng, builder = np.random.default_rng(0), tflite.Builder()
    weights, bias = (builder.constant(np.float32(rng.normal(size=n))) for n in ((3, 16), 3))
    logits = builder.op("FULLY_CONNECTED", builder.input((1, 16), "float32"), weights, bias)
    graph = builder.build(builder.op("ARG_MAX", logits, builder.constant([1])))
    stuck = np.int32([graph.tensors[bias].data.argmax()])
    faulty = fusing(graph, ([0], 1, lambda call: stuck))
    for seed in range(8):
        assert tflite.check(graph, backend=fusing(graph), seed=seed)
        assert tflite.check(graph, backend=faulty, seed=seed).mismatches
        assert not tflite.check(graph, backend=faulty, inputs=tflite.random_inputs(graph, seed))


@pytest.mark.needs("models")
def test_a_saturated_softmax_gets_another_input():
    def one_hot(call):
        logits = call.values("input")
        return np.where(logits == logits.max(), 127, -128).astype(np.int8)

    graph = tflite.load(MODELS / "kws_ref_model.tflite")
    result = tflite.check(graph, backend=fusing(graph, ([], 12, one_hot)))
    assert [op.index for op in result.mismatches] == [12]


@pytest.mark.parametrize(("rounding", "ok"), [(np.rint, True), (np.floor, False)])
def test_a_fusion_may_leave_out_a_rounding_but_may_not_truncate(rounding, ok):
    builder = tflite.Builder()
    x = builder.input([256], "int8", Quantization(0.1))
    coarse = builder.op("QUANTIZE", x, output=Quantization(0.7))
    graph = builder.build(builder.op("RELU", coarse, output=Quantization(0.13)))

    def backend(model, inputs):
        if len(tflite.load(model).outputs) > 1:
            return tflite.run(model, inputs)
        return [np.int8(rounding(np.maximum(inputs[0] * 0.1, 0) / 0.13))]

    assert tflite.check(graph, backend=backend).ok == ok

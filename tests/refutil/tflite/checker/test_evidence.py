"""An op passes only if a gross fault in it would have shown."""

import numpy as np
import pytest

from refutil import tflite
from refutil.quant import Quantization, Quantized
from tests.support.checker import blamed, keep, network, simulate, verdicts
from tests.support.needs import MODELS


def without_weights(graph, position, channels=slice(None)):
    index = graph.ops[position].inputs[1]
    weights = graph.tensors[index].data.copy()
    weights[channels] = 0
    return graph.with_tensor(index, data=weights)


@pytest.mark.needs("models")
def test_an_input_at_its_zero_point_does_not_prove_the_weights():
    graph = tflite.load(MODELS / "kws_ref_model.tflite")
    tensor = graph.tensors[graph.inputs[0]]
    blank = np.full(tensor.shape, tensor.quantization.zero_point, np.int8)
    result = tflite.check(graph, simulate(without_weights(graph, 0), inputs=[blank]))
    assert not result.ok
    assert result.ops[0].verdict == "unchecked"
    assert "lost every weight would pass too: use an input that varies more" in str(result)


@pytest.mark.needs("models")
def test_a_classifiers_output_does_not_pass_a_lost_filter():
    graph = tflite.load(MODELS / "kws_ref_model.tflite")
    hidden = 0
    for channel in range(0, 64, 8):
        result = tflite.check(graph, keep(graph, simulate(without_weights(graph, 0, channel)), 12))
        assert not result.ok
        hidden += not result.mismatches and "dump tensor" in str(result)
    assert hidden


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("value", [0, 100])
def test_an_input_of_one_value_proves_nothing_of_the_op_that_reads_it(dtype, value):
    graph = network(dtype)
    dumps = simulate(graph, inputs=[np.full((1, 6, 6, 3), value, dtype)])
    assert tflite.check(graph, dumps).ops[0].verdict == "unchecked"


def test_each_operand_has_to_show():
    values = np.float32(np.random.default_rng(0).normal(size=20))
    for second, verdict in (values[::-1], "exact"), (0 * values, "unchecked"):
        graph, inputs = tflite.one_op_model("ADD", values, second)
        assert verdicts(tflite.check(graph, simulate(graph, inputs=inputs))) == [verdict]


@pytest.mark.parametrize(("dumped", "unproved"), [((0, 1), [1]), ((1,), [0, 1])])
def test_a_result_that_an_activation_blanks_proves_nothing(dumped, unproved):
    builder = tflite.Builder()
    graph = builder.build(builder.op("RELU", builder.op("FLOOR", builder.input((100,), "float32"))))
    dumps = simulate(graph, inputs=[-np.arange(100, dtype="f4") - 1])
    assert blamed(tflite.check(graph, keep(graph, dumps, *dumped))) == unproved


def test_an_op_is_proved_by_any_dump_that_it_leads_to():
    builder = tflite.Builder()
    x = builder.op("FLOOR", builder.input((100,), "float32"))
    graph = builder.build(builder.op("RELU", x), builder.op("ADD", x, x))
    dumps = simulate(graph, inputs=[-np.arange(100, dtype="f4") - 1])
    assert blamed(tflite.check(graph, keep(graph, dumps, 1, 2))) == [1]


def test_a_channel_whose_loss_a_large_dump_would_hide_leaves_its_op_unchecked():
    builder = tflite.Builder()
    x = builder.op("FLOOR", builder.input((100, 2), "float32"))
    graph = builder.build(builder.op("RELU", x))
    values = np.float32(np.random.default_rng(0).normal(0, 99, (100, 2)))
    assert tflite.check(graph, keep(graph, simulate(graph, inputs=[values]), 1))
    values = np.abs(values) * np.float32([1, -1])
    result = tflite.check(graph, keep(graph, simulate(graph, inputs=[values]), 1))
    assert "lost channel 1 would pass too: dump tensor 1" in result.ops[0].reason


def test_a_backend_gets_inputs_until_one_proves_each_op():
    builder = tflite.Builder()
    x = builder.input((1, 64), "float32")
    weights = builder.constant(np.full((8, 64), 0.01, np.float32))
    y = builder.op("FULLY_CONNECTED", x, weights, builder.constant([-3.0] * 8), activation="RELU")
    graph = builder.build(y)
    given = tflite.check(graph, backend="litert", inputs=tflite.random_inputs(graph))
    assert verdicts(given) == ["unchecked"]
    result = tflite.check(graph, backend="litert")
    assert result.ok and "random inputs" in result.conclusion
    assert tflite.check(graph, backend="litert", inputs=result.inputs)

    def lost(model, inputs):
        return tflite.run(without_weights(tflite.load(model), 0), inputs)

    assert verdicts(tflite.check(graph, backend=lost)) == ["mismatch"]


def test_an_op_that_no_input_proves_stays_unchecked():
    faint = Quantized(np.int8([[1] * 16]), Quantization(1e-6))
    operand = Quantized(np.zeros((4, 16), np.int8), Quantization(1))
    graph, _ = tflite.one_op_model("FULLY_CONNECTED", operand, faint, output=Quantization(1, 3))
    assert verdicts(tflite.check(graph, backend="litert")) == ["unchecked"]


@pytest.mark.parametrize(("bias", "is_proved"), [(10**8, True), (40_000, False)])
def test_a_saturated_layer_is_proved_only_if_no_input_could_move_it(bias, is_proved):
    rng, builder = np.random.default_rng(0), tflite.Builder()
    x = builder.input((1, 32), "int8", Quantization(1.0))
    weights = Quantized(rng.integers(-40, 41, (20, 32), np.int8), Quantization(1.0))
    biases = builder.constant(np.int32([bias, -bias] * 10))
    y = builder.op("FULLY_CONNECTED", x, builder.constant(weights), biases, output=Quantization(8))
    graph = builder.build(y)
    dumps = simulate(graph, inputs=[rng.integers(-9, 10, (1, 32), np.int8)])
    assert tflite.check(graph, dumps).ok == is_proved
    assert tflite.check(graph, dumps | {y: -dumps[y]}).mismatches


@pytest.mark.parametrize(("size", "is_proved"), [(1, True), (2, False)])
def test_a_uniform_image_proves_an_op_only_if_no_input_could_vary_it(size, is_proved):
    builder = tflite.Builder()
    x = builder.input((1, size, size, 8), "float32")
    x = builder.op("RESIZE_NEAREST_NEIGHBOR", x, builder.constant(np.int32([6, 6])))
    graph = builder.build(builder.op("NEG", builder.op("ABS", x)))
    pixel = np.float32(np.random.default_rng(0).normal(size=8))
    dumps = simulate(graph, inputs=[np.tile(pixel, (1, size, size, 1))])
    assert [op.passed for op in tflite.check(graph, dumps).ops[1:]] == [is_proved] * 2


def test_each_fault_may_be_ruled_out_by_another_input():
    rng = np.random.default_rng(0)
    first, second = np.float32(rng.normal(size=(2, 20)))
    graph, _ = tflite.one_op_model("SELECT_V2", np.array([True]), first, second)

    def check(*conditions):
        steps = [[np.array([each]), first, second] for each in conditions]
        return tflite.check(graph, backend="litert-ref", steps=steps)

    assert "ignored tensor 2 would pass" in check(True, True).ops[0].reason
    assert "ignored tensor 0 would pass" in check(False, False).ops[0].reason
    assert check(True, False).ok


@pytest.mark.parametrize(("begin", "is_proved"), [(0, True), (3, False)])
def test_a_slice_of_the_start_need_read_no_more(begin, is_proved):
    values = np.float32([5, 1, 2, 5, *range(6, 20)])
    graph, inputs = tflite.one_op_model("SLICE", values, np.int32([begin]), np.int32([1]))
    assert tflite.check(graph, simulate(graph, inputs=inputs)).ok == is_proved


def behind_a_dead_layer():
    """No input of a usual size gets past the RELU, so the layer after it sees only zeros."""
    rng, builder = np.random.default_rng(0), tflite.Builder()
    x = builder.input((4, 24), "float32")
    dead = builder.op("ADD", x, builder.constant(np.float32(-1e4)))
    weights = builder.constant(np.float32(rng.normal(size=(24, 24))))
    layer = builder.op("FULLY_CONNECTED", builder.op("RELU", dead), weights)
    return builder.build(builder.op("ADD", layer, x))


def test_ops_that_no_random_input_reaches_get_operands_of_their_own():
    graph = behind_a_dead_layer()
    result = tflite.check(graph, backend="xnnpack")
    assert result.ok, result
    assert "Ops 1-3 also got random operands" in result.conclusion
    assert not tflite.check(graph, backend="xnnpack", inputs=tflite.random_inputs(graph)).ok


def test_a_fault_that_only_such_operands_show_is_a_mismatch():
    def backend(model, inputs):
        return tflite.run(without_weights(tflite.load(model), 2), inputs)

    result = tflite.check(behind_a_dead_layer(), backend=backend)
    assert [op.index for op in result.mismatches] == [2]
    assert "only in a copy of the model" in str(result)


def test_a_backend_for_just_the_models_own_inputs_leaves_such_ops_unchecked():
    def backend(model, inputs):
        (image,) = inputs
        return tflite.run(model, [image])

    assert blamed(tflite.check(behind_a_dead_layer(), backend=backend)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("case", "device"),
    [
        (("RELU6",), lambda x: np.maximum(x, 0)),
        (("EXP",), lambda x: np.exp(np.minimum(x, 10))),
        (("REDUCE_MAX", np.int32([1])), lambda x: x.max(1, initial=0)),
    ],
)
def test_a_float_op_is_always_tried_far_from_zero_and_below_it(case, device):
    graph, _ = tflite.one_op_model(case[0], np.zeros((20, 64), np.float32), *case[1:])
    result = tflite.check(graph, backend=lambda _, inputs: [device(*inputs)])
    assert [(op.index, op.in_float16) for op in result.mismatches] == [(0, None)]


def test_random_indices_span_their_table():
    builder, table = tflite.Builder(), np.float32(np.random.default_rng(0).normal(size=(5000, 4)))
    tokens, kinds = (builder.input((64,), "int32") for _ in range(2))
    words = builder.op("GATHER", builder.constant(table), tokens)
    graph = builder.build(words, builder.op("GATHER", builder.constant(table[:3]), kinds))
    drawn = tflite.random_inputs(graph)
    assert 4000 < drawn[0].max() < 5000
    assert set(drawn[1]) == {0, 1, 2}
    assert tflite.check(graph, backend="litert").ok

    def in_eight_bits(model, inputs):
        return tflite.run(model, [inputs[0] % 256, inputs[1]])

    assert blamed(tflite.check(graph, backend=in_eight_bits)) == [0]

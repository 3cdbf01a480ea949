"""Devices that compute float32 ops in float16. XNNPACK on a newer Arm core is a real one."""

import numpy as np
import pytest

from refutil import tflite
from refutil.tflite.checker.mistakes import MISTAKES
from refutil.tflite.invocation import Invocation
from tests.support import arm
from tests.support.checker import blamed, network, simulate, verdicts
from tests.support.needs import ZOO

GRAPH = network("float32")
(IMAGE,) = tflite.random_inputs(GRAPH)


def half(values):
    with np.errstate(over="ignore"):
        return values.astype(np.float16).astype(values.dtype)


def in_half(call):
    """Rounds the operands and the result, and sums in float32, as most GPUs do."""
    pairs = enumerate(call.operands)
    floats = {slot: half(each.data) for slot, each in pairs if each and each.dtype == np.float32}
    return half(call.result_for(floats))


def half_dumps(graph, change=(), inputs=None):
    everywhere = dict.fromkeys(range(len(graph.ops)), in_half)
    return simulate(graph, everywhere | dict(change), inputs=inputs)


def test_a_half_device_passes_only_at_its_precision_and_is_told_so():
    dumps = half_dumps(GRAPH)
    assert verdicts(tflite.check(GRAPH, dumps, precision="float16")).count("close") == 5
    result = tflite.check(GRAPH, dumps)
    assert [op.in_float16 for op in result.mismatches] == ["passes"] * 5
    assert result.conclusion.endswith("That would pass with precision float16.")
    assert result.to_json()["would_match_with"] == {"precision": "float16"}
    del dumps[GRAPH.outputs[0]]
    assert tflite.check(GRAPH, dumps).would_match_with == {}


def test_dumps_may_be_stored_in_float16_and_a_float32_device_passes_too():
    dumps = {index: np.float16(each) for index, each in half_dumps(GRAPH).items()}
    assert tflite.check(GRAPH, dumps, precision="float16").ok
    assert tflite.check(GRAPH, simulate(GRAPH), precision="float16").ok


@pytest.mark.parametrize("position", range(len(GRAPH.ops)))
@pytest.mark.parametrize("fault", ["scaled", "one element"])
def test_a_fault_of_two_percent_is_blamed_on_its_op(position, fault):
    def wrong(call):
        values = in_half(call)
        if fault == "scaled":
            return half(values * 1.02)
        values.flat[np.abs(values).argmin()] += np.abs(values).max() / 50
        return half(values)

    dumps = half_dumps(GRAPH, {position: wrong})
    result = tflite.check(GRAPH, dumps, precision="float16")
    assert blamed(result) == [op.index for op in result.mismatches] == [position]
    strict = tflite.check(GRAPH, dumps)
    assert strict.ops[position].in_float16 is None
    assert "That would pass" not in strict.conclusion


def test_a_cause_is_named_at_half_precision():
    (no_bias,) = (each for each in MISTAKES if each.name == "no-bias")
    dumps = half_dumps(GRAPH, {1: lambda call: half(no_bias(call))})
    result = tflite.check(GRAPH, dumps, precision="float16")
    assert result.conclusion.startswith("FAIL: mismatch in op 1, DEPTHWISE_CONV_2D: the bias is")


def normalization():
    """x / sqrt(mean(x * x)), whose square overflows for a large x."""
    builder = tflite.Builder()
    x = builder.op("RELU", builder.input((6, 32), "float32"))
    mean = builder.op("MEAN", builder.op("MUL", x, x), builder.constant([1]), keep_dims=True)
    scaled = builder.op("MUL", x, builder.op("RSQRT", mean))
    graph = builder.build(builder.op("TANH", scaled))
    (values,) = tflite.random_inputs(graph)
    values[2, 5] = 300
    return graph, [values]


@pytest.mark.parametrize("saturates", [False, True])
def test_only_the_op_that_overflows_is_blamed(saturates):
    graph, inputs = normalization()
    clamped = {1: lambda call: half(call.result.clip(max=65504))} if saturates else {}
    dumps = half_dumps(graph, clamped, inputs)
    result = tflite.check(graph, dumps, precision="float16")
    assert [(op.index, op.in_float16) for op in result.mismatches] == [(1, "overflows")]
    assert "reach 90,000, and float16 holds at most 65,504" in str(result)
    assert tflite.check(graph, dumps).ops[1].in_float16 == "overflows"


def test_an_infinity_that_no_value_explains_is_not_called_an_overflow():
    def wrong(call):
        return np.where(call.result == call.result.max(), np.float32(np.inf), in_half(call))

    result = tflite.check(GRAPH, half_dumps(GRAPH, {0: wrong}), precision="float16")
    assert [(op.index, op.in_float16) for op in result.mismatches] == [(0, None)]


def test_integer_ops_stay_exact():
    graph = network()
    dumps = simulate(graph, {2: lambda call: call.result ^ 1})
    assert blamed(tflite.check(graph, dumps, precision="float16")) == [2]


def test_results_that_float16_could_flush_prove_nothing():
    graph, inputs = tflite.one_op_model("MUL", IMAGE / 1000, IMAGE / 1000)
    zeros = Invocation.at(graph, 0, dict(enumerate(inputs))).output.zeros()
    assert not tflite.check(graph, {2: zeros}, inputs=inputs, precision="float16").ok


def test_an_unknown_precision_is_refused():
    with pytest.raises(ValueError, match="must be float32 or float16, got 'fp16'"):
        tflite.check(GRAPH, simulate(GRAPH), precision="fp16")


@pytest.mark.needs("arm64", "zoo")
@pytest.mark.parametrize("name", ["mobilenetv3_float", "transformer_f16", "lstm_float"])
def test_xnnpack_in_float16_passes(name):
    model = ZOO / "converted" / f"{name}.tflite"
    tflite.assert_correct(model, backend=arm.in_float16, precision="float16")
    assert "would pass with precision float16" in str(tflite.check(model, backend=arm.in_float16))


@pytest.mark.needs("arm64")
def test_xnnpack_in_float16_overflows_in_one_op():
    graph, inputs = normalization()
    result = tflite.check(graph, backend=arm.in_float16, inputs=inputs, precision="float16")
    assert [(op.index, op.in_float16) for op in result.mismatches] == [(1, "overflows")]


def one_op(opcode, *operands, wrong):
    graph, inputs = tflite.one_op_model(opcode, *operands)
    dumps = simulate(graph, {0: lambda call: half(wrong(call))}, inputs=inputs)
    return tflite.check(graph, dumps, precision="float16").ops[0]


def normal(*shape, scale=1.0):
    return half(np.float32(np.random.default_rng(shape).normal(0, scale, shape)))


@pytest.mark.parametrize(("least", "passes"), [(2**-14, True), (2**-13, False)])
def test_only_values_under_the_smallest_normal_may_be_flushed(least, passes):
    op = one_op("SOFTMAX", normal(4, 4000), wrong=lambda x: x.result * (x.result >= least))
    assert op.passed == passes


def test_small_values_are_held_to_their_relative_error():
    operands = normal(16, 64, scale=1e-3), normal(64)
    assert one_op("MUL", *operands, wrong=lambda call: call.result * 1.02).verdict == "mismatch"


def test_the_error_of_long_sums_does_not_excuse_a_known_mistake():
    operands = normal(1, 3264), normal(64, 3264), normal(64, scale=0.4)
    (no_bias,) = (each for each in MISTAKES if each.name == "no-bias")
    op = one_op("FULLY_CONNECTED", *operands, wrong=no_bias)
    # A float32 that float16 can hold is nearly 0 once its bytes are swapped, so that fits too.
    names = [each.mistake.name for each in op.causes]
    assert (op.verdict, names) == ("mismatch", ["no-bias", "swapped-32-bias", "swapped-64-bias"])


def test_an_infinity_from_a_flushed_operand_or_a_long_sum_says_so():
    values = np.abs(normal(64)) + 1
    values[3] = 1e-5
    op = one_op("RSQRT", values, wrong=lambda x: np.where(values < 1, np.inf, x.result))
    assert (op.verdict, op.in_float16) == ("mismatch", "underflows")
    op = one_op("MEAN", normal(2, 999) + 80, np.int32([1]), wrong=lambda x: x.result * np.inf)
    assert "sum or product inside the op may have passed 65,504" in op.hint


def test_a_doubtful_difference_is_not_undone_by_an_input_that_hides_it():
    graph, _ = tflite.one_op_model("FLOOR", IMAGE)
    result = tflite.check(graph, backend=lambda _, x: [np.trunc(x[0])], precision="float16")
    assert not result.ok


@pytest.mark.parametrize("seed", range(4))
def test_the_error_of_a_long_sum_does_not_excuse_a_lost_value(seed):
    def wrong(call):
        return call.result * (np.arange(1001) != np.argsort(call.result[0])[500 + seed])

    assert not one_op("SOFTMAX", normal(1, 1001), wrong=wrong).passed


@pytest.mark.needs("arm64")
@pytest.mark.parametrize("scale", [1, 4])
def test_xnnpack_passes_in_the_softmax_of_a_thousand_classes(scale):
    graph, inputs = tflite.one_op_model("SOFTMAX", normal(2, 1001, scale=scale))
    tflite.assert_correct(graph, backend=arm.in_float16, inputs=inputs, precision="float16")

"""Checks of models with state, subgraphs and open shapes."""

from dataclasses import replace

import numpy as np
import pytest

from refutil import tflite
from refutil.tflite.checker import unrolling
from refutil.tflite.streams import random_stream
from tests.support import control_models as models
from tests.support.checker import blamed, verdicts
from tests.support.control_models import Device
from tests.support.tflite import LITERT, RUNTIMES

TOTAL = models.accumulating()
STEPS = list(random_stream(TOTAL, 0, 3))
X = STEPS[0][0]


def mismatches(result):
    return [op.index for op in result.mismatches]


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("model", [models.accumulating, models.branching, models.looping])
def test_real_runtimes_pass(runtime, model):
    tflite.assert_correct(model(), backend=runtime)


@pytest.mark.parametrize("runtime", LITERT)
def test_shapes_may_differ_from_the_declared_ones(runtime):
    tflite.assert_correct(models.growing(), backend=runtime)
    steps = [[np.float32(np.random.default_rng(n).normal(size=(n, models.WIDTH)))] for n in (5, 2)]
    tflite.assert_correct(models.batched(), backend=runtime, steps=steps)


def test_flat_dumps_take_their_batch_size_from_their_length():
    graph, rows = models.batched(), np.concatenate([each[0] for each in STEPS])
    for position, wrong in (None, []), (0, [0]), (1, [1]):
        (dumps,) = Device(position).dumps(graph, [[rows]])
        result = tflite.check(graph, {index: each.ravel() for index, each in dumps.items()})
        assert blamed(result) == wrong
    with pytest.raises(ValueError, match=r"holds float32\[3,5\], but tensor 3 is float32\[3,24\]"):
        tflite.check(graph, dumps | {3: dumps[3][:, :5]})


def test_an_op_that_keeps_the_declared_shape_is_blamed_alone():
    graph, rows = models.batched(), np.concatenate([each[0] for each in STEPS])
    result = tflite.check(graph, Device(0, fault=lambda x: x[:1]).dumps(graph, [[rows]]))
    assert verdicts(result) == ["mismatch", "exact"]
    assert "wrong shape" in str(result)
    assert "give it the shape [3, 24]" in str(result)


@pytest.mark.parametrize("position", [2, 3, 4, 5])
@pytest.mark.parametrize("has_backend", [False, True])
def test_a_fault_in_a_streaming_model_is_blamed_on_its_op(position, has_backend):
    device = Device(position)
    source = {"backend": device} if has_backend else {"dumps": device.dumps(TOTAL, STEPS)}
    wrong = mismatches(tflite.check(TOTAL, **source))
    assert position in wrong
    # No dump lies between a variable's writing and its reading.
    assert set(wrong) <= ({0, 1, 2, 4} if position in (2, 4) else {position})


def test_a_wrong_first_value_of_a_variable_is_found():
    result = tflite.check(TOTAL, backend=Device(1, number=1))
    assert mismatches(result) == [0, 1, 2]
    assert "at time step 0" in str(result)


def test_a_device_that_forgets_its_state_fails_at_the_second_time_step():
    dumps = [Device().dumps(TOTAL, [inputs])[0] for inputs in STEPS]
    result = tflite.check(TOTAL, dumps)
    assert mismatches(result) == [1, 2, 4]
    assert result.to_json()["ops"][4]["step"] == 1


def test_one_time_step_cannot_prove_what_is_written_to_the_state():
    result = tflite.check(TOTAL, Device(4).dumps(TOTAL, STEPS[:1]))
    assert blamed(result) == [1, 4]
    assert "check a further time step" in result.ops[4].reason


def test_a_backend_without_stream_gets_no_pass_for_a_model_with_state():
    result = tflite.check(TOTAL, backend=lambda model, inputs: Device()(model, inputs))
    assert not result.ok
    assert "no `stream` method" in result.conclusion
    with pytest.raises(TypeError, match="a backend needs `stream`"):
        tflite.check(TOTAL, backend=lambda model, inputs: Device()(model, inputs), steps=2)


def test_inputs_and_outputs_alone_follow_the_state():
    def ends(device):
        return [{0: each[0], 4: each[4]} for each in device.dumps(TOTAL, STEPS)]

    assert tflite.check(TOTAL, ends(Device())).ok
    assert 4 in mismatches(tflite.check(TOTAL, ends(Device(4))))


@pytest.mark.parametrize("position", [1, 2])
def test_a_fault_inside_a_loop_is_blamed_on_the_loop(position):
    result = tflite.check(models.looping(), backend=Device(position, number=2))
    assert blamed(result) == mismatches(result) == [1]


def test_a_loop_that_takes_one_turn_too_many_fails():
    graph = models.looping(4)
    assert mismatches(tflite.check(graph, Device().dumps(models.looping(5), [[X]]))) == [1]


@pytest.mark.parametrize("number", [1, 2])
def test_random_inputs_try_both_branches(number):
    assert verdicts(tflite.check(models.branching(), backend=Device(0, number))) == ["mismatch"]


def test_a_branch_that_did_not_run_is_named():
    result = tflite.check(models.branching(), backend=Device(0, 2), inputs=[X, [True]])
    assert result.ok
    assert "subgraph 2 did not run" in str(result)
    graph = models.branching().with_tensor(1, data=np.array([True]))
    (op,) = tflite.check(replace(graph, inputs=(0,)), backend=Device(0, 2)).ops
    assert (op.verdict, op.reason[:31]) == ("unchecked", "no random input ran subgraph 2:")


def test_a_loop_that_cannot_be_followed_leaves_the_rest_to_be_judged(monkeypatch):
    graph = models.looping()
    dumps = Device(2).dumps(graph, [[X]])
    body = graph.subgraphs[1].with_op(2, name="CUSTOM:Mine")
    result = tflite.check(replace(graph, subgraphs=(graph.subgraphs[0], body)), dumps)
    assert verdicts(result) == ["exact", "unchecked", "mismatch"]
    assert "CUSTOM:Mine" in result.ops[1].reason
    monkeypatch.setattr(unrolling, "MAX_INNER_OPS", 5)
    assert "over 5 ops" in tflite.check(graph, dumps).ops[1].reason


@pytest.mark.parametrize("runtime", LITERT)
def test_a_signature_is_checked_as_the_main_graph(runtime):
    result = tflite.check(models.with_signatures(), backend=runtime, signature="scale")
    assert [op.op for op in result.ops][-1] == "MUL"
    assert result.ok, result


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"steps": 0}, ValueError, "from 1 to 1,000 time steps"),
        ({"steps": 10**9}, ValueError, "from 1 to 1,000 time steps"),
        ({"steps": "3"}, TypeError, "a number or a list"),
        ({"steps": STEPS, "inputs": [X]}, TypeError, "either inputs or"),
    ],
)
def test_bad_steps(arguments, error, message):
    with pytest.raises(error, match=message):
        tflite.check(TOTAL, backend=Device(), **arguments)


@pytest.mark.parametrize("seed", range(4))
def test_a_branch_that_cannot_be_followed_is_not_covered_by_the_other(seed):
    class Custom:
        def __call__(self, model, inputs):
            graph = tflite.load(model)
            return tflite.run(replace(graph, subgraphs=models.branching().subgraphs), inputs)

    graph = models.branching_to(models.branching().subgraphs[0].with_op(0, name="HASHTABLE_SIZE"))
    (op,) = tflite.check(graph, backend=Custom(), seed=seed).ops
    assert (op.verdict, "HASHTABLE_SIZE" in op.reason) == ("unchecked", True)


def test_a_layer_in_a_subgraph_needs_evidence_too():
    graph = models.branching_to(models.residual())
    result = tflite.check(graph, backend="litert-ref", inputs=[-np.abs(X), [True]])
    assert "gross fault in op 1 (FULLY_CONNECTED) of subgraph 1" in result.ops[0].reason
    assert not result.ok
    tflite.assert_correct(graph, backend="litert-ref", inputs=[X, [True]])


@pytest.mark.parametrize("seed", range(6))
def test_state_in_a_branch_must_be_seen_to_be_stored(seed):
    graph = models.accumulating_in_a_branch()
    tflite.assert_correct(graph, backend="litert", seed=seed)
    assert mismatches(tflite.check(graph, backend=Device(3, number=2), seed=seed)) != []
    assert not tflite.check(graph, backend=Device(3, number=2), seed=seed, steps=1).ok


def delay_line(length):
    """An SVDF with a long memory, and a device that has lost its oldest time weight."""
    rng, builder = np.random.default_rng(0), tflite.Builder()
    features, times = (np.float32(rng.normal(size=(2, size))) for size in (8, length))
    state = builder.variable(models.tensor(1, 2 * length))
    weights = builder.constant(features), builder.constant(times)
    graph = builder.build(
        builder.op("SVDF", builder.input((1, 8), "float32"), *weights, None, state)
    )

    class Forgetful(Device):
        def stream(self, model, steps):
            short = tflite.load(model).with_tensor(weights[1], data=times * (np.arange(length) > 0))
            return super().stream(short, steps)

    return graph, Forgetful()


@pytest.mark.slow
def test_a_long_memory_is_filled_or_else_the_report_says_so(monkeypatch):
    graph, device = delay_line(140)
    assert mismatches(tflite.check(graph, backend=device)) == [0]
    assert "not full after 5 time steps" in tflite.check(graph, backend=device, steps=5).conclusion
    graph, device = delay_line(300)
    assert "takes over 256 time steps" in tflite.check(graph, backend=device).ops[0].reason


def test_a_store_that_is_lost_only_in_the_untouched_file_is_among_the_blamed():
    # The total goes through a RESHAPE that only ASSIGN_VARIABLE reads.
    ops = list(TOTAL.ops)
    ops[4:5] = tflite.Op("RESHAPE", (3, 6), (5,)), replace(ops[4], inputs=(1, 5))
    tensors = (*TOTAL.tensors, models.ROW, models.constant(np.int32(models.ROW.shape)))

    class InPlace(Device):
        def stream(self, model, steps):
            device = Device() if 5 in tflite.load(model).outputs else Device(5)
            return device.stream(model, steps)

    assert 5 in mismatches(
        tflite.check(replace(TOTAL, ops=ops, tensors=tensors), backend=InPlace())
    )


def test_a_batch_of_no_rows_proves_nothing():
    graph = models.batched()
    assert verdicts(tflite.check(graph, Device().dumps(graph, [[X[:0]]]))) == ["unchecked"] * 2


def test_inputs_go_by_a_signatures_names_and_the_others_are_listed():
    graph = models.with_signatures()
    result = tflite.check(graph, backend="litert", signature="scale", inputs={"x": X})
    assert result.ok
    assert result.conclusion.endswith("Signatures that were not checked: add.")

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

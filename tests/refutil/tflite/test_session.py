"""State, control flow, signatures and open shapes, held to the real runtimes."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from literal import ErrorSpec, assert_equal, assert_near
from refutil import tflite
from refutil.tflite import machine
from refutil.tflite.backends import Deployment
from refutil.tflite.streams import random_stream, steps_to_fill
from tests.support import control_models as models
from tests.support.tflite import LITERT, RUNTIMES

CLOSE = ErrorSpec(1e-5)
(X,) = tflite.random_inputs(models.accumulating())


def assert_streams_alike(runtime, graph, steps):
    session = tflite.Session(tflite.to_bytes(graph), runtime)
    for inputs, actual in zip(steps, Deployment(runtime, graph).stream(steps, ()), strict=True):
        assert_near([actual[index] for index in graph.outputs], session.run(inputs), CLOSE)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_resource_variable_lasts_from_run_to_run(runtime):
    graph = models.accumulating()
    assert_streams_alike(runtime, graph, list(random_stream(graph, 0, 4)))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_each_branch_runs_as_on_the_runtimes(runtime):
    steps = [[X, np.array([condition])] for condition in (True, False, True)]
    assert_streams_alike(runtime, models.branching(), steps)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("turns", [0, 1, 5])
def test_a_loop_runs_as_on_the_runtimes(runtime, turns):
    assert_streams_alike(runtime, models.looping(turns), [[X]])


@pytest.mark.parametrize("runtime", LITERT)
def test_shapes_follow_the_inputs_and_the_turns_of_a_loop(runtime):
    assert_streams_alike(runtime, models.growing(), [[X]])
    assert tflite.run(models.growing(), [X])[0].shape == (8, models.WIDTH)
    steps = [[np.tile(X, (rows, 1))] for rows in (3, 1, 5)]
    assert_streams_alike(runtime, models.batched(), steps)


def test_a_declared_shape_gives_way_to_the_one_that_the_op_works_out():
    graph = models.batched().with_tensor(2, shape=(7, 2), shape_signature=())
    assert_streams_alike("litert-ref", graph, [[X]])


def test_random_inputs_are_long_enough_for_the_models_filter():
    weights = np.float32(np.random.default_rng(0).normal(size=(2, 1, 40, 1)))
    operands = np.zeros((1, 1, 40, 1), np.float32), weights, np.float32([1, 2])
    graph, _ = tflite.one_op_model("CONV_2D", *operands, padding="VALID")
    graph = graph.with_tensor(0, shape=(1, 1, 1, 1), shape_signature=(-1, 1, -1, 1))
    assert tflite.random_inputs(graph)[0].shape == (1, 1, 64, 1)
    tflite.assert_correct(graph, backend="litert")


def test_only_open_sizes_may_change():
    with pytest.raises(ValueError, match=r"must be float32\[\?,24\], got float32\[2,12\]"):
        tflite.run(models.batched(), [X.reshape(2, -1)])


def test_run_starts_afresh_and_sessions_share_nothing():
    graph = models.accumulating()
    session, other = tflite.Session(graph), tflite.Session(graph)
    first, second = session.run([X]), session.run([X])
    assert_equal([-(X + 0.5)], first)
    assert_equal([-(X + (X + 0.5))], second)
    assert_equal(first, other.run([X]))
    assert_equal(first, tflite.run(graph, [X]))
    session.reset()
    assert_equal(first, session.run([X]))


def test_changing_a_result_leaves_the_state_alone():
    session = tflite.Session(models.accumulating())
    for values in session.run_all([X.copy()]).values():
        values[...] = 99
    assert_equal([-(X + (X + 0.5))], session.run([X]))


def test_a_run_that_fails_leaves_the_state_as_it_was():
    graph = models.accumulating()
    index = replace(models.tensor(1, dtype="int32"), name="index")
    graph = replace(graph, tensors=(*graph.tensors, index), inputs=(0, 5))
    session = tflite.Session(graph.with_op(5, name="GATHER", inputs=(3, 5), options={}))
    session.run([X, [0]])
    with pytest.raises(ValueError, match=r"op 5 \(GATHER\)"):
        session.run([X, [7]])
    assert_equal([X + (X + 0.5)], session.run([X, [0]]))


def test_signatures_share_their_variables_as_in_litert():
    graph = models.with_signatures()
    session, interpreter = tflite.Session(graph), Interpreter(model_content=graph.source)
    runners = {name: interpreter.get_signature_runner(name) for name in ("add", "scale")}
    for name in "scale", "add", "scale", "add", "add", "scale":
        assert_equal(runners[name](x=X), session.run({"x": X}, name))
    assert_equal({"y": -(X + 0.5)}, tflite.run(graph, {"x": X}))
    assert_equal([X * 0.5], tflite.run(graph, [X], signature="scale"))


@pytest.mark.parametrize(
    ("inputs", "signature", "message"),
    [
        ([X], "decode", "no signature named 'decode'; its signatures are add, scale"),
        ({"z": X}, "scale", "must be named x; got z"),
    ],
)
def test_bad_names(inputs, signature, message):
    with pytest.raises(ValueError, match=message):
        tflite.run(models.with_signatures(), inputs, signature=signature)


def test_a_subgraph_that_is_missing_or_calls_itself_is_refused():
    endless = replace(models.branching(1, 1), subgraphs=(models.branching(1, 1),))
    endless = endless.with_op(0, inputs=(1, 0, 1))
    inner = endless.subgraphs[0].with_op(0, inputs=(1, 0, 1))
    for graph in models.branching(3), replace(endless, subgraphs=(inner,)):
        with pytest.raises(ValueError, match="is missing, or calls itself"):
            tflite.run(graph, [X, [True]])


def test_an_endless_loop_is_stopped(monkeypatch):
    monkeypatch.setattr(machine, "MAX_CALLS", 50)
    with pytest.raises(ValueError, match=r"op 1 \(WHILE\).* limit of 50 subgraph calls"):
        tflite.run(models.looping(2**31 - 1), [X])


def test_an_unsupported_op_in_a_branch_that_is_not_taken_is_listed_too():
    graph = models.branching()
    custom = graph.subgraphs[1].with_op(0, name="CUSTOM:Mine")
    with pytest.raises(tflite.UnsupportedError, match=r"subgraph 2: op 0 \(CUSTOM:Mine\)"):
        tflite.run(replace(graph, subgraphs=(graph.subgraphs[0], custom)), [X, [True]])


def test_only_a_model_with_state_needs_several_time_steps():
    assert steps_to_fill(models.looping(), 0) == 1
    assert steps_to_fill(models.accumulating(), 0) == 3

"""Long RNNs and LSTMs, each step of which is judged from the device's own step before."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pytest

from refutil import tflite
from refutil.tflite.backends import Deployment
from refutil.tflite.kernels._lstm import GATES
from refutil.tflite.kernels._recurrent_samples import Layer, lstm_case, rnn_case
from tests.support.recurrent import draw_for, model_of, operand_of, shuffled_steps, with_operands
from tests.support.tflite import ARM, LITERT, backend, generators

LSTM, RNN = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN"
MEDIUM = Layer(batch=1, steps=28, depth=28, cells=64)
LARGE = Layer(batch=1, steps=50, depth=40, cells=128)
LAYERS = {LSTM: MEDIUM, RNN: LARGE}


def sample_of(opcode, layer, rng, hybrid=True, **options):
    make = lstm_case if "LSTM" in opcode else rnn_case
    return make(draw_for(opcode, "float32", rng, hybrid), "", layer, **options)


@dataclass
class Runs:
    """Two invocations of a model."""

    sample: Any
    graph: tflite.Graph
    steps: list

    @classmethod
    def of(cls, sample, rng):
        graph, inputs = model_of(sample)
        return cls(sample, graph, shuffled_steps(inputs, rng, 2))

    def dumps(self, sample=None, runtime="litert", states=False):
        """Of a device that runs `sample` in place of the right one."""
        graph, _ = model_of(sample or self.sample)
        device = Deployment(backend(runtime), graph)
        return [dict(each) for each in device.stream(self.steps, graph.variables * states)]

    def judged(self, dumps, **options):
        (op,) = tflite.check(self.graph, dumps, **options).ops
        return op


@cache
def long_runs(opcode, hybrid=True):
    rng, options = np.random.default_rng(0), {"cell_clip": 1.0} if opcode == LSTM else {}
    return Runs.of(sample_of(opcode, LAYERS[opcode], rng, hybrid, **options), rng)


@pytest.mark.parametrize("runtime", [*LITERT, *ARM])
@pytest.mark.parametrize("opcode", LAYERS)
def test_a_right_hybrid_op_passes_under_its_runtimes_profile(opcode, runtime):
    for rng in generators(1, opcode, runtime):
        asymmetric, time_major, states = (bool(each) for each in rng.integers(2, size=3))
        options = {"asymmetric_quantize_inputs": asymmetric, "time_major": time_major}
        runs = Runs.of(sample_of(opcode, LAYERS[opcode], rng, **options), rng)
        op = runs.judged(runs.dumps(runtime=runtime, states=states), profile=runtime)
        assert op.verdict == "close", op


@pytest.mark.slow
def test_a_large_hybrid_lstm_passes_on_a_backend():
    graph, _ = model_of(sample_of(LSTM, LARGE, np.random.default_rng(0)))
    tflite.assert_correct(graph, backend="litert", steps=2)


@pytest.mark.parametrize("states", [False, True], ids=["outputs", "states too"])
@pytest.mark.parametrize(("opcode", "hybrid"), [(LSTM, True), (LSTM, False), (RNN, True)])
def test_the_models_that_faults_are_planted_in_pass(opcode, hybrid, states):
    runs = long_runs(opcode, hybrid)
    assert runs.judged(runs.dumps(states=states)).verdict == "close"


@pytest.mark.parametrize(
    ("opcode", "options"),
    [
        ("BIDIRECTIONAL_SEQUENCE_LSTM", {"merge_outputs": True, "time_major": True}),
        ("BIDIRECTIONAL_SEQUENCE_RNN", {}),
    ],
)
def test_each_way_of_a_hybrid_op_is_judged(opcode, options):
    rng = np.random.default_rng(0)
    runs = Runs.of(sample_of(opcode, replace(MEDIUM, batch=2, steps=6), rng, **options), rng)
    dumps = runs.dumps(states=True)
    assert runs.judged(dumps).verdict == "close"
    backward = runs.graph.outputs[-1]
    dumps[0][backward] = nudged(dumps[0][backward], np.s_[1, 1, -64:])
    assert runs.judged(dumps[:1]).verdict == "mismatch"


@pytest.mark.needs("tflm")
def test_a_gate_that_is_all_but_shut_may_be_off_as_logistic_may():
    """Below -9, TFLM gives exp(x)."""
    rng = np.random.default_rng(0)
    sample = sample_of(LSTM, Layer(steps=8, cells=32), rng, hybrid=False)
    runs = Runs.of(changing(lambda bias: bias - 6, "output_gate_bias")(sample), rng)
    assert runs.judged(runs.dumps(runtime="tflm")).verdict == "close"


def test_a_hybrid_projection_passes_although_no_dump_shows_its_input():
    rng = np.random.default_rng(1)  # some of its roundings are near ties
    runs = Runs.of(sample_of(LSTM, replace(MEDIUM, outputs=32, parts=["projection"]), rng), rng)
    assert runs.judged(runs.dumps(states=True)).verdict == "close"
    faulty = changing(one_off, "projection_weights")(runs.sample)
    assert not runs.judged(runs.dumps(faulty)[:1]).passed


def nudged(dump, row):
    """An element of middling size in `row` is 1% too large."""
    dump = dump.copy()
    values = dump[row]
    values[np.argsort(np.abs(values))[values.size // 2]] *= 1.01
    return dump


def swapped_gates(sample):
    forms = "input_to_{}_weights", "recurrent_to_{}_weights", "{}_gate_bias"
    swaps = {
        form.format(gate): operand_of(sample, form.format(other))
        for form in forms
        for gate, other in [("input", "forget"), ("forget", "input")]
    }
    return with_operands(sample, **swaps)


def changing(change, *names):
    def changed(operand):
        if isinstance(operand, np.ndarray):
            return change(operand.copy())
        return replace(operand, values=change(operand.values.copy()))

    return lambda sample: with_operands(
        sample, **{name: changed(operand_of(sample, name)) for name in names}
    )


def one_off(weights):
    """By two steps, or by as much in floats."""
    step = 1 if weights.dtype == np.int8 else np.abs(weights).max() / 127
    weights[5, 7] += -2 * step if weights[5, 7] > 0 else 2 * step
    return weights


LSTM_FAULTS = {
    "swapped gates": swapped_gates,
    "no forget bias": changing(np.zeros_like, "forget_gate_bias"),
    "no cell clip": lambda sample: replace(sample, options={**sample.options, "cell_clip": 0.0}),
    "one input weight": changing(one_off, "input_to_output_weights"),
    "one recurrent weight": changing(one_off, "recurrent_to_forget_weights"),
    "output not carried": changing(np.zeros_like, *(f"recurrent_to_{x}_weights" for x in GATES)),
    "cell not carried": changing(lambda bias: bias - 99, "forget_gate_bias"),
}
RNN_FAULTS = {
    "one recurrent weight": changing(one_off, "recurrent_weights"),
    "output not carried": changing(np.zeros_like, "recurrent_weights"),
}


@pytest.mark.parametrize(
    ("opcode", "hybrid", "fault"),
    [
        *((LSTM, True, fault) for fault in LSTM_FAULTS),
        *((RNN, True, fault) for fault in RNN_FAULTS),
        (LSTM, False, "one recurrent weight"),
    ],
)
def test_a_faulty_kernel_is_a_mismatch(opcode, hybrid, fault):
    runs, faults = long_runs(opcode, hybrid), LSTM_FAULTS if opcode == LSTM else RNN_FAULTS
    assert runs.judged(runs.dumps(faults[fault](runs.sample))[:1]).verdict == "mismatch"


@pytest.mark.parametrize("opcode", [LSTM, RNN])
def test_a_state_that_is_lost_between_runs_is_a_mismatch(opcode):
    runs = long_runs(opcode)
    op = runs.judged([replace(runs, steps=[inputs]).dumps()[0] for inputs in runs.steps])
    assert (op.verdict, op.step) == ("mismatch", 1)


@pytest.mark.parametrize("moment", [0, 11, -1])
@pytest.mark.parametrize("opcode", [LSTM, RNN])
def test_one_wrong_output_is_a_mismatch_at_its_own_step(opcode, moment):
    runs = long_runs(opcode)
    dumps, (output,) = runs.dumps()[0], runs.graph.outputs
    moment %= LAYERS[opcode].steps
    op = runs.judged(dumps | {output: nudged(dumps[output], np.s_[0, moment])})
    assert op.verdict == "mismatch"
    later = LAYERS[opcode].steps - moment
    assert re.search(rf"Where: only (ind\w+ {moment}|the last {later}) ", str(op.comparison))


@pytest.mark.parametrize("state", [0, 1], ids=["output state", "cell state"])
def test_one_wrong_value_in_a_state_is_a_mismatch(state):
    runs = long_runs(LSTM)
    dumps, index = runs.dumps(states=True)[0], runs.graph.variables[state]
    op = runs.judged(dumps | {index: nudged(dumps[index], 0)})
    assert (op.verdict, op.tensor) == ("mismatch", index)


@pytest.mark.parametrize(("start", "value"), [(0, 0), (-1, 0), (14, np.nan), (14, np.inf)])
@pytest.mark.parametrize("opcode", [LSTM, RNN])
def test_an_output_that_is_stuck_from_some_step_on_is_a_mismatch(opcode, start, value):
    runs = long_runs(opcode)
    dumps, (output,) = runs.dumps()[0], runs.graph.outputs
    stuck = dumps[output].copy()
    stuck[:, start:] = value
    assert runs.judged(dumps | {output: stuck}).verdict == "mismatch"


def test_a_blank_input_proves_nothing():
    runs = long_runs(RNN)
    runs = replace(runs, steps=[[np.zeros_like(x) for x in inputs] for inputs in runs.steps])
    op = runs.judged(runs.dumps(states=True))
    assert op.verdict == "unchecked"
    assert "ignored tensor 0" in op.reason

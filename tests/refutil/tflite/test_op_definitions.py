"""What an op's definition must hold, and what it may do: keep state, and call a subgraph."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from literal import ErrorSpec, assert_equal, assert_near
from refutil import quant, tflite
from refutil.numerics import maths
from refutil.tflite import registry, runner
from refutil.tflite.backends import run_backend
from refutil.tflite.kernel import Constant, Context, Plan, Tensor, kernel
from refutil.tflite.plan import Variable
from tests.support.needs import ROOT

EXP = """
import numpy as np

from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._unary_samples import unary_cases


def in_floats(x):  # the error of XNNPACK's grows with x
    return maths.approximate(np.exp, Budget(extra=lambda size, x: size * np.abs(x)), x)


@kernel("EXP", types=["float32"], floats=in_floats, samples=unary_cases)
def exp(context: Context, input: Tensor) -> Plan:
    return Plan(input.shape, input.dtype)
"""


def with_op_file(folder, source, script):
    """Runs `script` on a copy of the package that has one more file."""
    shutil.copytree(ROOT / "refutil", folder / "refutil")
    (folder / "refutil/tflite/kernels/exp_op.py").write_text(source)
    command = [sys.executable, "-Werror", "-c", f"from refutil import tflite\n{script}"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_one_new_file_gives_an_op_that_runs_checks_and_has_vectors(tmp_path):
    script = """
vectors = tflite.make_vectors("EXP", "float32")
tflite.write_vectors("out", vectors)
model, (x,), y = vectors[0].model, vectors[0].inputs, vectors[0].expected
print(tflite.check_vectors("out", "xnnpack").ok, tflite.check(model, backend="litert").ok)
print(tflite.check(model, {0: x, 1: y * 1.0001}).ops[0].verdict)
"""
    done = with_op_file(tmp_path, EXP, script)
    assert done.stdout.split() == ["True", "True", "mismatch"], done.stderr


@pytest.mark.parametrize("part", [", floats=in_floats", ", samples=unary_cases"])
def test_an_op_that_leaves_a_part_out_fails_at_import(tmp_path, part):
    done = with_op_file(tmp_path, EXP.replace(part, ""), "")
    assert f"TypeError: the kernel exp lacks {part[2:].split('=')[0]}" in done.stderr


def test_a_bug_in_a_kernel_is_not_taken_for_an_op_that_does_not_apply(monkeypatch):
    @kernel("FLOOR", types=["float32"], floats="exact")
    def floor(context: Context, input: Tensor) -> Plan:
        return Plan(input.shape, input.dtype, lambda values: values.reshape(7))

    graph, (x,) = tflite.one_op_model("FLOOR", np.float32([0.5, 1.5]))
    monkeypatch.setitem(registry.by_opcode(), "FLOOR", floor)
    with pytest.raises(ValueError, match="cannot reshape"):
        tflite.check(graph, {0: x, 1: np.floor(x)})


def rnn_in_floats(input, weights, recurrent, bias, state):
    hidden = maths.dot_rows(input, weights, bias) + maths.dot_rows(state, recurrent)
    return hidden, hidden


@kernel(
    "RNN",
    types=["float32"],
    options_table="RNNOptions",
    ignores=["asymmetric_quantize_inputs"],
    floats=rnn_in_floats,
)
def rnn(
    context: Context,
    input: Tensor,
    weights: Constant,
    recurrent: Constant,
    bias: Constant,
    state: Variable,
    *,
    activation: str = "NONE",
):
    return [Plan(state.shape, state.dtype, limits=quant.ACTIVATIONS[activation])] * 2


@pytest.fixture
def recurrent_model(monkeypatch):
    monkeypatch.setitem(registry.by_opcode(), "RNN", rnn)
    rng = np.random.default_rng(0)
    operands = (np.float32(rng.normal(size=each)) for each in [(2, 3), (4, 3), (4, 4), 4, (2, 4)])
    graph, inputs = tflite.one_op_model("RNN", *operands, activation="RELU")
    return tflite.load(tflite.to_bytes(graph)), inputs


def test_state_is_kept_from_one_run_to_the_next_as_in_litert(recurrent_model):
    graph, (x,) = recurrent_model
    interpreter, state = Interpreter(model_content=graph.source), runner.initial_state(graph)
    interpreter.allocate_tensors()
    results = []
    for _ in range(3):
        interpreter.set_tensor(graph.inputs[0], x)
        interpreter.invoke()
        results.append(runner.invoke(graph, [x], state, "litert-ref")[graph.outputs[0]])
        assert_near(interpreter.get_tensor(graph.outputs[0]), results[-1], ErrorSpec(1e-5))
    assert not np.array_equal(results[0], results[1])
    assert_equal(results[0], tflite.run(graph, [x])[0])


def test_an_op_with_state_gets_no_pass_from_dumps_that_lack_the_state(recurrent_model):
    graph, inputs = recurrent_model
    (op,) = tflite.check(graph, run_backend("litert-ref", graph, inputs)).ops
    assert (op.verdict, op.reason) == ("unchecked", "unsupported: it keeps state")


@kernel("IF", types=["bool->float32"], options_table="IfOptions", floats="exact")
def if_(
    context: Context,
    condition: Tensor,
    input: Tensor,
    *,
    then_subgraph_index: int = 0,
    else_subgraph_index: int = 0,
):
    branches = [context.subgraph(each) for each in (else_subgraph_index, then_subgraph_index)]
    return Plan(input.shape, input.dtype, lambda which, x: branches[int(which[0])].run(x)[0])


def branching_model(then, otherwise):
    x = np.zeros(4, np.float32)
    tensors = Tensor((1,), np.dtype(bool)), Tensor(x.shape, x.dtype), Tensor(x.shape, x.dtype)
    options = {"then_subgraph_index": then, "else_subgraph_index": otherwise}
    branches = tuple(tflite.one_op_model(opcode, x)[0] for opcode in ("FLOOR", "RELU"))
    return tflite.Graph(tensors, [tflite.Op("IF", (0, 1), (2,), options)], (0, 1), (2,), branches)


@pytest.mark.parametrize("condition", [False, True])
def test_a_subgraph_is_called_as_in_litert(monkeypatch, condition):
    monkeypatch.setitem(registry.by_opcode(), "IF", if_)
    model = tflite.to_bytes(branching_model(1, 2))
    inputs = [np.array([condition]), np.float32([-1.5, -0.25, 0.5, 2.75])]
    assert_equal(run_backend("litert-ref", model, inputs)[2], tflite.run(model, inputs)[0])


def test_a_subgraph_that_is_missing_or_calls_itself_is_refused(monkeypatch):
    monkeypatch.setitem(registry.by_opcode(), "IF", if_)
    endless = branching_model(1, 1)
    for graph in branching_model(1, 3), replace(endless, subgraphs=(branching_model(1, 1),)):
        with pytest.raises(ValueError, match="is missing, or calls itself"):
            tflite.run(graph, [np.array([True]), np.zeros(4, np.float32)])

"""What an op's definition must hold."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from refutil import tflite
from refutil.tflite import registry
from refutil.tflite.kernel import Context, Plan, Tensor, kernel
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
    """Runs `script` on a copy of the package, in which `source` replaces the file with EXP."""
    shutil.copytree(ROOT / "refutil", folder / "refutil")
    (folder / "refutil/tflite/kernels/exp_log_ops.py").write_text(source)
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

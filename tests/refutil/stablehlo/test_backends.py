import os
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

from literal import dtypes
from literal.extras import MissingExtraError
from refutil.stablehlo.backends import CrashError, RefusedError, open_backend
from refutil.stablehlo.element_types import DTYPES

NOT_IN_XLA = {"f6E2M3FN", "f6E3M2FN"}
NOT_IN_IREE = {"i2", "ui2", "f4E2M1FN", "f8E3M4", "f8E4M3", "f8E4M3B11FNUZ", *NOT_IN_XLA}


@pytest.fixture(
    scope="module", params=["xla", pytest.param("iree", marks=pytest.mark.needs("iree"))]
)
def real(request):
    with open_backend(request.param) as backend:
        yield backend


@pytest.fixture(scope="module")
def evaluator():
    """A backend whose programs are Python."""
    modules = {"os": os, "sys": sys, "time": time}
    with open_backend(lambda text, inputs: eval(text, {**modules, "inputs": inputs})) as backend:
        yield backend


def any_bits(name, shape):
    dtype = DTYPES[name]
    info = ml_dtypes.finfo if dtypes.is_inexact(dtype) else ml_dtypes.iinfo
    patterns = 2 if name == "i1" else min(256, 2 ** info(dtype).bits)
    data = np.random.default_rng(0).integers(patterns, size=np.prod(shape) * dtype.itemsize)
    return data.astype(np.uint8).view(dtype).reshape(shape)


def transposing(names):
    given, returned = ([f"tensor<{shape}x{name}>" for name in names] for shape in ("3x8", "8x3"))
    lines = [
        f"%r{i} = stablehlo.transpose %a{i}, dims = [1, 0] : ({given[i]}) -> {returned[i]}\n"
        for i in range(len(names))
    ]
    parameters = ", ".join(f"%a{i}: {each}" for i, each in enumerate(given))
    results, types = ", ".join(f"%r{i}" for i in range(len(names))), ", ".join(returned)
    head = f"func.func @main({parameters}) -> ({types})"
    return f"{head} {{ {''.join(lines)} return {results} : {types} }}"


def test_every_type_travels_bit_for_bit_or_is_refused(real):
    lacking = NOT_IN_XLA if real.name == "xla" else NOT_IN_IREE
    names = [name for name in DTYPES if name not in lacking]
    inputs = [any_bits(name, (8, 3)).T for name in names]  # not contiguous
    for given, output in zip(inputs, real.run(transposing(names), inputs), strict=True):
        assert (output.dtype, output.shape) == (given.dtype, (8, 3))
        assert output.tobytes() == given.T.tobytes()
    for name in lacking:
        with pytest.raises(RefusedError):
            real.run(transposing([name]), [any_bits(name, (3, 8))])


def test_packed_scalar_and_empty_arrays_mean_the_same_on_both_sides(real):
    types = "tensor<4xi8>, tensor<4xui4>, tensor<f64>, tensor<0x2xf32>, tensor<2xi8>"
    text = f"""func.func @main(%a: tensor<4xi4>, %b: tensor<4xui8>, %c: tensor<f64>,
        %d: tensor<0x2xf32>, %e: tensor<2xi1>) -> ({types}) {{
      %0 = stablehlo.convert %a : (tensor<4xi4>) -> tensor<4xi8>
      %1 = stablehlo.convert %b : (tensor<4xui8>) -> tensor<4xui4>
      %2 = stablehlo.negate %c : tensor<f64>
      %3 = stablehlo.convert %e : (tensor<2xi1>) -> tensor<2xi8>
      return %0, %1, %2, %d, %3 : {types}
    }}"""
    inputs = [np.array([-8, 7, -1, 2], ml_dtypes.int4), np.uint8([15, 0, 9, 2]), np.float64(0.1)]
    outputs = real.run(text, [*inputs, np.zeros((0, 2), np.float32), np.array([True, False])])
    assert [x.tolist() for x in outputs] == [[-8, 7, -1, 2], [15, 0, 9, 2], -0.1, [], [1, 0]]
    assert outputs[3].shape == (0, 2)


def test_a_refusal_has_the_compilers_words(real):
    with pytest.raises(RefusedError, match="no_such_op"):
        real.run("func.func @main() { stablehlo.no_such_op }", [])


def test_a_crash_is_reported_with_what_was_printed_and_the_next_run_works(evaluator):
    with pytest.raises(CrashError, match="Abort") as caught:
        evaluator.run("print('tiling failed', file=sys.stderr), os.abort()", [])
    assert caught.value.printed == "tiling failed\n"
    assert evaluator.run("inputs", [np.int8(3)]) == [3]


def test_a_hang_is_a_crash():
    def backend(text, inputs):
        print("compiling")
        time.sleep(float(text))
        return []

    with open_backend(backend, timeout=0.5) as started, pytest.raises(CrashError) as caught:
        started.run("600", [])
    assert (caught.value.reason, caught.value.printed) == ("no result in 0.5 s", "compiling\n")


def test_an_exception_is_a_refusal_and_a_result_that_is_no_list_is_misuse(evaluator):
    with pytest.raises(RefusedError, match="ZeroDivisionError"):
        evaluator.run("1 / 0", [])
    for text in "None", "inputs[0]", "['text']":
        with pytest.raises(TypeError, match="must return a list of arrays"):
            evaluator.run(text, [np.ones(2)])


def test_a_backend_may_overwrite_its_inputs(evaluator):
    given = np.ones(2)
    given.flags.writeable = False
    (output,) = evaluator.run("inputs[0].fill(7) or inputs", [given])
    assert (given.tolist(), output.tolist()) == ([1, 1], [7, 7])


def test_threads_have_workers_of_their_own(evaluator, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")  # neither end opens without the other
    texts = [f"open({str(fifo)!r}, {mode!r}).close() or [os.getpid()]" for mode in "rw"]
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda text: evaluator.run(text, []), texts)
    assert first != second


def test_the_copies_of_a_backend_share_a_worker(evaluator):
    first, second = (pickle.loads(pickle.dumps(evaluator)) for _ in range(2))
    with first:
        assert first.run("[os.getpid()]", []) == second.run("[os.getpid()]", [])
    with pytest.raises(ValueError, match="closed"):
        first.run("[]", [])


def test_a_named_function_is_imported_from_here_but_only_by_the_worker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_compiler.py").write_text("def run(text, inputs):\n    return [len(text)]\n")
    (tmp_path / "aborting.py").write_text("import os\nos.abort()\n")
    with open_backend("my_compiler:run") as backend:
        assert backend.run("four", []) == [4]
    assert "my_compiler" not in sys.modules
    with pytest.raises(ValueError, match="cannot load the backend aborting:run: Abort"):
        open_backend("aborting:run")


@pytest.mark.parametrize(
    ("backend", "timeout", "error", "message"),
    [
        ("xls", None, ValueError, "unknown backend 'xls'"),
        ("iree:cuda", None, ValueError, "unknown backend"),
        ("xla:abacus", None, ValueError, "cannot use the platform 'abacus'"),
        ("no_such_module:run", None, ValueError, "cannot load no_such_module:run"),
        (3, None, TypeError, "a name or a function"),
        (threading.Lock().acquire, None, TypeError, "cannot be sent to another process"),
        ("xla", 0, ValueError, "positive number"),
        ("xla", float("nan"), ValueError, "positive number"),
    ],
)
def test_a_backend_that_cannot_start_is_bad_input(backend, timeout, error, message):
    with pytest.raises(error, match=message):
        open_backend(backend, timeout)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "iree.py").write_text("raise ModuleNotFoundError(name='iree')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(MissingExtraError, match=r"\[iree\]"):
        open_backend("iree")

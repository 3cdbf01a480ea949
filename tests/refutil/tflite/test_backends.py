import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from literal import assert_equal
from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite.backends import BackendError, run_backend, runtime
from tests.support.tflite import on_runtime
from tests.support.tflite_models import small_network


def test_an_abort_is_reported_and_the_next_model_runs():
    one = Quantized(np.int8([1]), Quantization(1))
    with pytest.raises(BackendError, match=r"litert aborted \(Abort") as caught:
        on_runtime("litert", "ADD", one, one, output=Quantization(1e-7))
    assert caught.value.aborted
    assert on_runtime("litert", "ADD", one, one, output=Quantization(1)) == 2


def test_a_timeout_is_reported_and_the_next_model_runs(monkeypatch):
    large = np.ones(2**22, np.float32)
    with monkeypatch.context() as patch:
        patch.setattr(runtime, "TIMEOUT_SECONDS", 0.001)
        with pytest.raises(BackendError, match=r"litert aborted \(killed: .* no result in 0.001 s"):
            on_runtime("litert", "ADD", large, large)
    assert on_runtime("litert", "ADD", [1], [1]) == 2


@pytest.mark.needs("tflm")
def test_a_refusal_is_reported_in_the_runtimes_words():
    for _ in range(2):
        with pytest.raises(BackendError) as caught:
            on_runtime("tflm", "ADD", np.int64([1]), np.int64([1]))
        assert not caught.value.aborted
        assert str(caught.value).count("Type INT64 (4) not supported") == 1
        assert str(caught.value).isprintable()


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: on_runtime("litert", "ADD", [n], [n]).item(), range(20))
    assert list(results) == list(range(0, 40, 2))


def test_an_unguarded_script_runs_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from refutil import tflite\n"
        "from refutil.tflite.backends import run_backend\n"
        "print(run_backend('xnnpack', *tflite.one_op_model('SUB', [3.0], [1.0]))[2])\n"
    )
    finished = subprocess.run([sys.executable, "-Werror", script], capture_output=True, text=True)
    assert (finished.stdout, finished.stderr) == ("[2.]\n", "")


def test_a_users_backend_is_one_callable():
    graph = small_network()
    inputs = tflite.random_inputs(graph)
    assert_equal(run_backend("litert-ref", graph, inputs), run_backend(tflite.run, graph, inputs))
    with pytest.raises(ValueError, match=r"returned 1 array.* has 6 outputs"):
        run_backend(lambda model, inputs: tflite.run(graph, inputs), graph, inputs)
    with pytest.raises(TypeError, match="must return a list"):
        run_backend(lambda model, inputs: None, graph, inputs)
    with pytest.raises(ValueError, match="unknown backend 'npu'"):
        run_backend("npu", graph, inputs)

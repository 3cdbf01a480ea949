"""What docs/method.md says that all checks have in common."""

import inspect

import numpy as np
import pytest

import refutil
from literal import compare
from refutil import stablehlo, sweep, tflite
from refutil.tflite.backends import BackendError
from tests.support.needs import imported

X = np.linspace(-3, 3, 64, dtype=np.float32)
MODEL, _ = tflite.one_op_model("TANH", X)
PROGRAM = """func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %0 = stablehlo.tanh %x : tensor<64xf32>
  return %0 : tensor<64xf32>
}"""


def on_jax(kernel):
    import jax.numpy as jnp

    return refutil.jax.check(kernel, X, reference=jnp.tanh, jit=False, precision=None)


def on_torch(kernel):
    torch = imported("torch")

    def on_tensors(x):
        return torch.from_numpy(kernel(x.numpy()))

    return refutil.torch.check(on_tensors, torch.tensor(X), reference=torch.tanh, precision=None)


def on_stablehlo(kernel):
    return stablehlo.check(PROGRAM, X, backend=lambda _, xs: [kernel(*xs)], precision=None)


def on_tflite(kernel, **options):
    dumps = {MODEL.inputs[0]: X, MODEL.outputs[0]: kernel(X)}
    return tflite.check(MODEL, dumps, precision=None, **options)


def on_sweep(kernel):
    return sweep.check(kernel, "float32", max_ulp=4, reference="tanh", sample=1000)


def on_compare(kernel):
    return compare(np.tanh(X), kernel(X))


DERIVED = on_jax, on_torch, on_stablehlo, on_tflite


@pytest.mark.parametrize("check", [*DERIVED, on_sweep, on_compare])
@pytest.mark.parametrize(("kernel", "verdict"), [(np.tanh, "match"), (np.arctan, "mismatch")])
def test_ok_and_verdict(check, kernel, verdict):
    result = check(kernel)
    assert result.verdict == result.to_json()["verdict"] == verdict
    assert bool(result) == result.ok == result.to_json()["ok"] == (verdict == "match")
    if check in DERIVED:
        assert result.would_match_with == result.to_json()["would_match_with"] == {}


@pytest.mark.needs("torch")
@pytest.mark.parametrize(
    ("name", "only_torch", "only_jax"),
    [
        ("ground_truth", {"backward"}, set()),
        ("check", {"backward"}, {"jit"}),
        ("search", {"layouts", "device"}, set()),
    ],
)
def test_pytorch_and_jax_take_the_same_options(name, only_torch, only_jax):
    def defaults(package, own):
        options = inspect.signature(getattr(package, name)).parameters
        assert own <= options.keys()
        return {key: each.default for key, each in options.items() if key not in own}

    assert defaults(refutil.torch, only_torch) == defaults(refutil.jax, only_jax)


@pytest.mark.needs("torch")
def test_pytorch_and_jax_give_the_same_results():
    assert refutil.torch.CheckResult is refutil.jax.CheckResult
    assert refutil.torch.SearchResult is refutil.jax.SearchResult
    assert refutil.torch.TooLargeError is refutil.jax.TooLargeError is stablehlo.TooLargeError


def test_a_model_of_which_nothing_is_proved_is_inconclusive():
    assert tflite.check(MODEL, {MODEL.inputs[0]: X}).verdict == "inconclusive"
    assert on_tflite(np.arctan, skip=0).verdict == "inconclusive"


@pytest.mark.parametrize(("aborted", "verdict"), [(False, "refused"), (True, "crashed")])
def test_a_backend_that_gives_nothing(aborted, verdict):
    def backend(model, inputs):
        raise BackendError("no", aborted)

    assert tflite.check(MODEL, backend=backend).verdict == verdict


def test_only_drawn_inputs_have_a_seed():
    assert tflite.check(MODEL, backend=tflite.run, seed=3).to_json()["seed"] == 3
    assert tflite.check(MODEL, backend=tflite.run, inputs=[X]).seed is None


def test_one_error_for_ops_that_are_not_supported():
    assert stablehlo.UnsupportedOpError is refutil.UnsupportedOpError
    assert issubclass(refutil.jax.UnsupportedPrimitiveError, refutil.UnsupportedOpError)
    assert issubclass(tflite.UnsupportedError, refutil.UnsupportedOpError)

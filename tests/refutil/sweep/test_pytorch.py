import json
from functools import partial

import numpy as np
import pytest

from refutil import sweep
from tests.support.needs import imported

torch = imported("torch")


@pytest.mark.parametrize("dtype", [torch.bfloat16, "torch.bfloat16", "bfloat16"], ids=repr)
def test_pytorchs_function_is_swept_under_any_spelling_of_the_type(dtype):
    result = sweep.check(torch.tanh, dtype, max_ulp=1)
    assert (result.ok, result.count, result.function) == (True, 65536, "tanh")


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (torch.nn.Sigmoid(), "logistic"),
        (torch.special.expit, None),
        (torch.Tensor.exp, None),
        (partial(torch.add, alpha=-1), "subtract"),
    ],
)
def test_modules_methods_and_partials_get_tensors(function, reference):
    sweep.assert_accurate(function, "float16", max_ulp=1, reference=reference, sample=1000)


def test_one_wrong_input_is_found():
    def kernel(x):
        return torch.where(x == 0.75, x, torch.tanh(x.requires_grad_()))

    result = sweep.check(kernel, torch.bfloat16, max_ulp=1, reference=np.tanh)
    assert (result.failures, result.worst[0].input) == (1, 0.75)


def test_pairs_of_float8():
    sweep.assert_accurate(
        lambda a, b: a.float() * b.float(),
        torch.float8_e4m3fn,
        max_ulp=0,
        reference="multiply",
        result_dtype=torch.float32,
    )


def test_pytorch_is_no_reference():
    with pytest.raises(TypeError, match="cannot be PyTorch's"):
        sweep.check(torch.tanh, torch.bfloat16, max_ulp=1, reference=torch.tanh)


def test_the_command(cli, tmp_path, monkeypatch):
    (tmp_path / "torch_kernels.py").write_text("def tanh(x):\n    return x.clamp(-1, 1)\n")
    monkeypatch.chdir(tmp_path)
    options = "--max-ulp", 1, "--workers", 1, "--json"
    assert cli("sweep", "torch:tanh", "--dtype", "bfloat16", *options).status == 0
    done = cli("sweep", "torch_kernels:tanh", "--dtype", "torch.bfloat16", *options)
    assert done.status == 1
    assert json.loads(done.out)["failures"] > 0

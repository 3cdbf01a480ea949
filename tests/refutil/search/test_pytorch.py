"""What a search does in PyTorch alone: layouts, devices, gradients and compiled functions."""

import numpy as np
import pytest

import refutil
from literal.tensors import from_tensor
from tests.support.needs import imported

torch = imported("torch")

from refutil.torch import assert_search_passes, search  # noqa: E402

STRIDES = {
    "contiguous": (12, 4, 1),
    "transposed": (12, 1, 3),
    "strided": (24, 8, 2),
    "sliced": (21, 7, 1),
    "permuted": (4, 8, 1),
}


def ignores_strides(x, y):
    return x + y.as_strided(y.shape, (y.shape[1], 1))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "bool"])
def test_the_kernel_gets_the_same_values_in_each_layout(dtype):
    seen = {}
    for layout in STRIDES:

        def kernel(x, layout=layout):
            seen[layout] = x
            return x.clone()

        options = {"layouts": layout, "dtypes": dtype, "trials": 1}
        assert_search_passes(kernel, "2 3 4", reference=torch.clone, **options)
    assert {layout: x.stride() for layout, x in seen.items()} == STRIDES
    assert seen["sliced"].storage_offset() == 1
    for x in seen.values():
        assert x.dtype == getattr(torch, dtype)
        np.testing.assert_array_equal(from_tensor(x), from_tensor(seen["contiguous"]))


def test_a_stride_bug_is_found_explained_and_reproduced():
    result = search(ignores_strides, "m n, m n", reference=torch.add)
    assert result.failure.layouts == ("contiguous", "transposed")
    assert result.arguments[1].stride() == (1, 2)
    assert result.shared == ("argument 1 is not contiguous",)
    assert "reference=torch.add" in result.reproduction
    assert eval(result.reproduction).failure == result.failure


def test_a_kernel_may_claim_contiguous_tensors_only():
    options = {"reference": torch.add, "layouts": {1: "contiguous"}, "trials": 30}
    assert_search_passes(ignores_strides, "m n, m n", **options)


class Relu(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.clamp(min=0)

    @staticmethod
    def backward(context, slope):
        return slope * (context.saved_tensors[0] >= 0)


def test_a_bug_in_a_gradient_needs_backward():
    assert search(Relu.apply, "50", reference=torch.relu, trials=20).ok
    result = search(Relu.apply, "50", reference=torch.relu, backward=True)
    assert result.shared == ("the values of argument 0 are tied, sparse or zero",)
    assert "backward=True" in result.reproduction


def test_a_kernel_that_changes_its_argument_fails():
    result = search(torch.Tensor.abs_, "n", reference=torch.abs, layouts="contiguous")
    assert result.verdict == "mismatch"
    assert result.arguments[0].min() < 0


def test_makers_may_return_tensors_and_numbers():
    def kernel(x, at, scale):
        return scale * x[at]

    makers = {1: lambda draw: torch.arange(draw.sizes["n"]).flip(0), 2: lambda draw: 0.5}
    options = {"makers": makers, "trials": 12}
    assert_search_passes(kernel, "n, n, ()", reference=lambda x, at, s: x.flip(0) * s, **options)


def test_values_that_the_reference_refuses_when_run_are_skipped():
    def factor(x):
        return torch.linalg.cholesky(x.diag())

    options = {"values": ["positive", "negative"], "layouts": "contiguous", "trials": 2}
    result = search(lambda x: factor(x), "3", reference=factor, **options)
    assert (result.matched, result.skipped) == (1, {"the reference raises an error": 1})


def test_a_compiled_function_is_still_compiled_after_many_shapes():
    def miscompiles_long_rows(graph, examples):
        return lambda x: [each + (len(x) > 1000) for each in graph(x)]

    def double(x):
        return x * 2

    compiled = torch.compile(double, backend=miscompiles_long_rows, dynamic=False)
    sizes = {"n": [*range(2, 12), 1024]}
    result = search(compiled, "n", reference=double, sizes=sizes, layouts="contiguous")
    assert result.failure.sizes == {"n": 1024}


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"layouts": "packed"}, ValueError, "layouts must be one or more of .*'transposed'"),
        ({"device": "nowhere"}, RuntimeError, "nowhere"),
        ({"dtypes": "int4"}, TypeError, "PyTorch has no tensors of int4"),
        ({"jit": False}, TypeError, "unexpected keyword argument 'jit'"),
        ({"reference": torch.rand_like}, refutil.UnsupportedOpError, "rand"),
    ],
)
def test_misuse_is_raised(options, error, words):
    with pytest.raises(error, match=words):
        search(torch.abs, "n", **{"reference": torch.abs} | options)


@pytest.mark.parametrize(
    ("dtype", "kernel", "reference"),
    [
        ("int8", lambda x: x.abs().int(), lambda x: x.int().abs()),
        ("int64", lambda x: (x // 4).double().long(), lambda x: x // 4),
    ],
)
def test_integers_reach_the_ends_of_their_type(dtype, kernel, reference):
    assert search(kernel, "n", reference=reference, dtypes=dtype).verdict == "mismatch"

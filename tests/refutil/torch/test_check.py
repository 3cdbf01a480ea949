"""`check`, `assert_correct` and `ground_truth`, as a kernel's author uses them."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest

from literal import Bounded, compare
from tests.support.needs import imported

torch = imported("torch")
from refutil.torch import assert_correct, check, ground_truth  # noqa: E402

F = torch.nn.functional


@pytest.fixture
def x():
    return torch.randn(24, 64, generator=torch.Generator().manual_seed(0))


def test_another_order_of_sums_matches_and_a_lost_term_does_not(x):
    assert_correct(lambda x: x.flip(1).sum(1), x, reference=lambda x: x.sum(1))
    with pytest.raises(AssertionError, match="24 of 24 elements"):
        assert_correct(lambda x: x[:, 1:].sum(1), x, reference=lambda x: x.sum(1))


def test_a_wrong_constant_is_named_with_its_line(x):
    def reference(x):
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-2)

    result = check(lambda x: F.rms_norm(x, [64], eps=1e-3), x, reference=reference)
    (constant,) = result.constants
    assert (constant.number, constant.fitting) == pytest.approx((1e-2, 1e-3), rel=1e-2)
    assert f"test_check.py:{reference.__code__.co_firstlineno + 1} " in constant.source


def test_lower_precision_fails_until_it_is_allowed(x):
    def kernel(a, b):
        return a.bfloat16().float() @ b.bfloat16().float()

    assert check(kernel, x, x.T, reference=torch.mm).would_match_with["precision"] == "bfloat16"
    assert check(kernel, x, x.T, reference=torch.mm, precision="bfloat16")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_16_bit_bias_far_below_one_step_fails(dtype):
    x = torch.randn(64, 512, generator=torch.Generator().manual_seed(0)).to(dtype)

    def kernel(x, count=512):
        wide = x.float()
        return (wide * (wide.square().sum(-1, keepdim=True) / count + 1e-5).rsqrt()).to(dtype)

    def reference(x):
        return F.rms_norm(x, [512], eps=1e-5)

    assert check(kernel, x, reference=reference)
    assert check(lambda x: kernel(x, 511), x, reference=reference).verdict == "mismatch"


def test_pytorch_computes_no_part_of_the_truth():
    """In float32, PyTorch's own answer is 0."""
    truth = ground_truth(lambda x: (x + 1e-9) - x, torch.ones(3))
    assert truth.value == pytest.approx(1e-9, rel=1e-6)


def test_the_truth_has_the_form_of_the_result_and_judges_any_backend(x):
    def reference(x):
        return {"top": x.max(1), "parts": [x.exp(), None], "rows": len(x)}

    truth = ground_truth(reference, x)
    assert isinstance(truth["top"].indices, Bounded)
    assert compare(truth, reference(x))
    assert not compare(truth, reference(x.roll(1, 1)))


def test_results_may_come_in_another_container_but_not_in_another_number(x):
    @dataclasses.dataclass
    class Output:
        values: torch.Tensor

    assert check(lambda x: list(x.max(1)), x, reference=lambda x: x.max(1))
    assert check(lambda x: {"values": -x}, x, reference=lambda x: Output(-x))
    result = check(lambda x: x.amax(1), x, reference=lambda x: x.max(1))
    assert "expected the results ['values', 'indices'], actual one tensor" in str(result)
    assert not check(lambda x: (x, x), x, reference=lambda x: (x,))
    assert not check(lambda x: None, x, reference=torch.neg)


def test_a_wrong_shape_or_type_fails(x):
    assert not check(lambda x: x.sum(1, keepdim=True), x, reference=lambda x: x.sum(1))
    assert not check(lambda x: x.double().sum(1), x, reference=lambda x: x.sum(1))


def test_skip_and_floor_name_results(x):
    def kernel(x):
        return x.amax(1) + 1e-3, None

    def reference(x):
        return x.max(1)

    assert not check(kernel, x, reference=reference, skip="indices")
    assert check(kernel, x, reference=reference, skip="indices", floor={"values": 2e-3})
    with pytest.raises(ValueError, match="leaves no result"):
        check(kernel, x, reference=reference, skip=["values", "indices"])


def test_arguments_may_be_arrays_numbers_and_trees(x):
    def function(inputs, power, name):
        return getattr(torch, name)(inputs["a"] ** power, inputs["b"][0])

    assert check(function, {"a": x, "b": [x.numpy()]}, 2, "add", reference=function)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_works_under_the_callers_grad_mode(x, mode):
    layer = torch.nn.TransformerEncoderLayer(64, 4, 32, batch_first=True).eval()
    assert check(layer, x[None], reference=mode()(layer))
    with mode():
        assert check(layer, x[None] + 1, reference=layer)
        assert check(torch.sin, x + 1, reference=torch.sin, backward=True)


def test_autocast_is_traced(x):
    layer = torch.nn.Linear(64, 32)
    with torch.autocast("cpu"):
        assert check(layer, x, reference=layer)
        assert ground_truth(layer, x).dtype.name == "bfloat16"
        assert layer(x).sum().isfinite()


def test_a_compiled_function_runs_compiled_and_is_traced_as_written(x):
    def faulty_backend(graph, _):
        return lambda x: [each + 1e-3 for each in graph(x)]

    compiled = torch.compile(
        lambda x: x.sin() + torch.empty_like(x).zero_(), backend=faulty_backend
    )
    assert check(compiled, x, reference=torch.sin).verdict == "mismatch"
    assert check(torch.sin, x, reference=compiled)


def test_a_compiled_function_is_compiled_for_any_number_of_sizes():
    def wrong_at_12(graph, inputs):
        return lambda x: [each + (len(x) == 12) for each in graph(x)]

    compiled = torch.compile(lambda x: x.cos(), backend=wrong_at_12, dynamic=False)
    failed = [n for n in range(2, 14) if not check(compiled, torch.ones(n), reference=torch.cos)]
    assert failed == [12]


def test_any_order_of_ties_passes_where_pytorch_leaves_it_open():
    x = torch.tensor([[1.0, 5, 5, 5, 0, 7]])

    def giving(*indices):
        return lambda x: (x[:, indices], torch.tensor([indices]))

    for indices in (5, 1, 2), (5, 2, 3), (5, 3, 1):
        assert check(giving(*indices), x, reference=lambda x: x.topk(3))
    assert not check(giving(5, 2, 2), x, reference=lambda x: x.topk(3))

    def stable(x):
        return [each[:, :3] for each in x.sort(descending=True, stable=True)]

    assert check(giving(5, 1, 2), x, reference=stable)
    assert not check(giving(5, 2, 1), x, reference=stable)
    assert not check(lambda x: torch.tensor(3), x[0, :5], reference=torch.argmax)


def test_a_tie_too_large_to_list_is_inconclusive_only_where_it_matters():
    x = torch.tensor([0.0] * 40 + [3, 3])
    assert check(lambda x: x.topk(2), x, reference=lambda x: x.topk(2))
    assert check(lambda x: x.topk(5).values, x, reference=lambda x: x.topk(5).values)
    assert check(lambda x: x.topk(5), x, reference=lambda x: x.topk(5)).verdict == "inconclusive"


def test_a_product_that_underflows_may_be_zero():
    x = torch.randn(15, 511, generator=torch.Generator().manual_seed(0))
    assert check(lambda x: x.prod(1), x, reference=lambda x: x.prod(1)).verdict != "mismatch"


def test_a_kernel_may_use_higher_order_ops(x):
    class Double(torch.autograd.Function):
        generate_vmap_rule = True
        forward = staticmethod(lambda x: 2 * x)
        setup_context = staticmethod(lambda *_: None)

    assert check(torch.vmap(Double.apply), x, reference=torch.vmap(Double.apply))


def test_an_argument_keeps_its_attributes_and_is_still_a_parameter(x):
    def scaled(weight):
        return weight * weight.scale * isinstance(weight, torch.nn.Parameter)

    weight = torch.nn.Parameter(x)
    weight.scale = 3
    assert check(scaled, weight, reference=lambda x: 3 * x)
    assert check(lambda x: 3 * x, weight, reference=scaled)


def test_float8_is_quantized_as_pytorch_does():
    x = torch.tensor([0.3, -17.0, 447.0, 1000.0, -np.inf])
    for dtype in torch.float8_e4m3fn, torch.float8_e5m2:
        assert check(lambda x, t: x.to(t), x, dtype, reference=lambda x, t: x.to(t))
        assert not check(lambda x, t: (x * 0.8).to(t), x, dtype, reference=lambda x, t: x.to(t))


def test_it_needs_no_jax():
    code = """import sys; sys.modules["jax"] = sys.modules["jaxlib"] = None
import torch, refutil.torch
refutil.torch.assert_correct(torch.lgamma, torch.rand(9) + 3, reference=torch.lgamma)"""
    subprocess.run([sys.executable, "-c", code], check=True)

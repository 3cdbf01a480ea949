"""`backward=True`."""

import copy

import pytest

from literal import compare
from tests.support.needs import imported

torch = imported("torch")
from refutil.torch import check, ground_truth, search  # noqa: E402

F = torch.nn.functional


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(12, 16)


def softmax_with(backward):
    class Softmax(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(y := x.softmax(-1))
            return y

        @staticmethod
        def backward(context, gradient):
            return backward(gradient, *context.saved_tensors)

    return Softmax.apply


def right(gradient, y):
    return y * (gradient - (gradient * y).sum(-1, keepdim=True))


def softmax(x):
    return x.softmax(-1)


@pytest.mark.parametrize(
    "wrong", [lambda g, y: g * y * (1 - y), lambda g, y: 0 * y, lambda g, y: right(g, y) * 1.001]
)
def test_a_wrong_gradient_fails_only_with_backward(x, wrong):
    assert check(softmax_with(right), x, reference=softmax, backward=True)
    assert check(softmax_with(wrong), x, reference=softmax)
    result = check(softmax_with(wrong), x, reference=softmax, backward=True)
    assert "Mismatch at ['grad']['0']" in str(result)
    assert x.grad is None and not x.requires_grad


def test_a_missing_gradient_is_named(x):
    result = check(lambda x: softmax(x).detach(), x, reference=softmax, backward=True)
    assert result.verdict == "mismatch"
    assert "fn gives no gradient for 0" in str(result)


def test_a_backward_pass_may_overwrite_its_gradient_only_if_that_is_skipped(x):
    kernel = softmax_with(lambda g, y: g.copy_(right(g, y)))
    assert "['after']['grad_output']" in str(check(kernel, x, reference=softmax, backward=True))
    assert check(kernel, x, reference=softmax, backward=True, skip="after.grad_output")


def test_a_backward_pass_may_overwrite_the_output_only_if_that_is_skipped(x):
    kernel = softmax_with(lambda g, y: y.data.copy_(right(g, y)))
    assert "['after']['output']" in str(check(kernel, x, reference=softmax, backward=True))
    assert check(kernel, x, reference=softmax, backward=True, skip="after.output")


def test_a_parameter_does_not_hide_the_other_gradients(x):
    weight = torch.nn.Parameter(x + 1)
    assert not check(lambda x, w: x.detach() * w, x, weight, reference=torch.mul, backward=True)
    result = check(torch.mul, x, weight, reference=torch.mul, backward=True)
    assert "The gradients judged: 0, 1." in str(result)


def test_a_search_gives_the_backward_pass_a_strided_gradient():
    def as_contiguous(gradient, y):
        return right(gradient.as_strided(y.shape, (y.shape[1], 1)), y)

    options = {"reference": softmax, "backward": True, "sizes": {"m": 3, "n": 5}}
    assert search(softmax_with(right), "m n", **options)
    assert "not contiguous, as autograd" in str(
        search(softmax_with(as_contiguous), "m n", **options)
    )


def test_weight_norm_has_a_gradient(x):
    layer = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(16, 8))
    assert check(layer, x, reference=layer, backward=True)


def test_arguments_that_require_a_gradient_choose_which_are_judged(x):
    def kernel(a, b):
        return a * b.detach()

    assert not check(kernel, x, x + 1, reference=torch.mul, backward=True)
    assert check(kernel, x.clone().requires_grad_(), x + 1, reference=torch.mul, backward=True)


def test_the_truth_gives_the_gradient_that_it_started_from_or_takes_one(x):
    truth = ground_truth(torch.sin, x, backward=True)
    assert compare(truth["grad"]["0"], truth["grad_output"] * x.cos())
    assert compare(ground_truth(torch.sin, x, backward=2 * x)["grad"]["0"], 2 * x * x.cos())
    with pytest.raises(
        ValueError, match=r"like the reference's results \(torch.float32\[12, 16\]\)"
    ):
        ground_truth(torch.sin, x, backward=x.T)
    with pytest.raises(ValueError, match="no result of the reference has a gradient"):
        ground_truth(torch.argmax, x, backward=True)


def test_a_modules_own_weights_stand_for_the_references(x):
    reference = torch.nn.Linear(16, 8)
    kernel = copy.deepcopy(reference)
    assert check(kernel, x, reference=reference, backward=True)
    kernel.bias.register_hook(lambda gradient: gradient * 1.01)
    assert "at ['grad']['bias']" in str(check(kernel, x, reference=reference, backward=True))
    assert "load_state_dict" in str(check(torch.nn.Linear(16, 8), x, reference=reference))
    assert all(each.grad is None for each in (*kernel.parameters(), *reference.parameters()))


def test_a_gradient_that_cancels_is_judged_beside_the_layers_others(x):
    reference = torch.nn.Sequential(torch.nn.Linear(16, 8), torch.nn.BatchNorm1d(8))
    kernel = copy.deepcopy(reference)
    assert check(kernel, x, reference=reference, backward=True)
    kernel[0].bias.register_hook(lambda gradient: gradient + 1e-3)
    assert check(kernel, x, reference=reference, backward=True).verdict == "mismatch"


def test_a_reference_may_take_gradients_itself(x):
    layer = torch.nn.Linear(16, 8)

    def step(x):
        layer(x).square().sum().backward()
        return layer.weight.grad

    assert check(lambda x: 2 * layer(x).T @ x, x, reference=step, skip="after")
    assert layer.weight.grad is None


def test_the_cpus_bfloat16_layer_norm_is_found_to_sum_its_gradients_in_bfloat16():
    torch.manual_seed(0)
    x, gradient = torch.randn(2, 512, 32).bfloat16()
    weight, bias = torch.ones(32).bfloat16(), torch.zeros(32).bfloat16().requires_grad_()

    def eager(x, weight, bias):
        return F.layer_norm(x, [32], weight, bias)

    def upcast(*args):
        return eager(*(each.float() for each in args)).bfloat16()

    assert check(upcast, x, weight, bias, reference=eager, backward=gradient)
    assert check(eager, x, weight, bias, reference=eager, backward=gradient).verdict == "mismatch"

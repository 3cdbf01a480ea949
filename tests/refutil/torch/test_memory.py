"""Views, in-place ops, and what a kernel may and may not write."""

import ctypes

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from literal import compare
from tests.support.needs import imported

torch = imported("torch")
from refutil.torch import check, ground_truth  # noqa: E402


@pytest.fixture
def x():
    return torch.randn(6, 8, generator=torch.Generator().manual_seed(0))


def write_past(tensor):
    """As a kernel does that has no mask on its last block."""
    ctypes.c_float.from_address(tensor.data_ptr() + tensor.nbytes).value = 1


def test_changing_an_argument_is_a_mismatch_and_the_callers_tensor_is_spared(x):
    before = x.clone()
    result = check(torch.exp_, x, reference=torch.exp)
    assert result.verdict == "mismatch"
    assert "['after']['0']: fn changed 48 of its 48 elements" in str(result)
    assert check(torch.exp_, x, reference=torch.exp, skip="after.0")
    assert torch.equal(x, before)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x[2, 3].neg_(),
        lambda x: x.data.t().fill_(0),
        lambda x: x.numpy().fill(0),
        torch.Tensor.t_,
        lambda x: x.resize_(3),
        lambda x: x.set_(torch.zeros(6, 8)),
        lambda x: setattr(x, "data", x + 1),
        lambda x: x.untyped_storage().resize_(0),
        write_past,
    ],
)
def test_any_way_of_changing_it_is_seen(x, change):
    def kernel(x):
        result = -x
        change(x)
        return result

    assert check(kernel, x, reference=torch.neg).verdict == "mismatch"


def test_a_change_of_sign_in_zero_is_seen_and_nan_is_no_change():
    x = torch.tensor([-0.0, float("nan"), 1])
    assert check(torch.abs, x, reference=torch.abs)
    assert not check(torch.abs_, x, reference=torch.abs)


def test_a_write_between_the_elements_of_a_view_is_seen(x):
    def kernel(half):
        return half.as_strided([24], [1]).zero_()[:1] + half.zero_()[0, :1]

    result = check(kernel, x[:, ::2], reference=lambda half: half.zero_()[0, :1])
    assert "in the gaps between its elements" in str(result)


def test_what_the_reference_changes_in_place_is_judged(x):
    def update(parameter, gradient):
        parameter.sub_(gradient, alpha=0.1)

    before, gradient = x.clone(), x.flip(0)
    assert check(update, x, gradient, reference=update)
    assert not check(lambda p, g: update(p, 1.01 * g), x, gradient, reference=update)
    assert not check(lambda p, g: None, x, gradient, reference=update)
    assert not check(torch.exp, x, reference=torch.exp_)
    assert compare(ground_truth(update, x, gradient)["after"]["0"], x - 0.1 * gradient)
    assert torch.equal(x, before)


def test_a_write_through_a_view_that_pytorch_does_not_mark_is_read(x):
    def kron(x):
        return torch.kron(x, x, out=x.new_zeros(36, 64))

    assert check(lambda x: torch.kron(x, x), x, reference=kron)


def test_the_kernel_sees_the_callers_strides_and_shared_memory(x):
    def kernel(a, b):
        assert (a.stride(), a.storage_offset(), b.stride()) == ((1, 8), 1, (0, 1))
        assert a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()
        return a.sum() + b

    assert check(kernel, x.T[1:], x[0].expand(3, 8), reference=lambda a, b: a.sum() + b)


def test_an_unwritten_output_never_holds_an_earlier_answer(x):
    def lazy(x):
        x.exp()  # its memory is free for the next allocation
        return torch.empty_like(x)

    assert "garbage with which torch.empty" in str(check(lazy, x, reference=torch.exp))
    assert not check(lambda x: x.new_empty(6), x, reference=lambda x: x.new_zeros(6))


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (lambda x: torch.empty_like(x).fmax(x), torch.clone),
        (lambda x: torch.empty_like(x).fmin(x), torch.clone),
        (lambda x: torch.empty_like(x) * 0 + x, torch.clone),
        (lambda x: torch.empty(6, 8, dtype=bool).masked_fill(x < 0, False), lambda x: x >= 0),
        (lambda x: torch.empty(6, 8, dtype=bool).masked_fill(x < 0, True), lambda x: x < 0),
    ],
)
def test_no_one_value_in_unwritten_memory_lets_a_kernel_pass(x, kernel, reference):
    assert check(kernel, x, reference=reference).verdict == "mismatch"


def test_a_write_past_the_end_of_the_output_is_seen(x):
    def kernel(x):
        write_past(out := torch.neg(x, out=torch.empty(6, 8)))
        return out

    assert "fn wrote past the end of this result" in str(check(kernel, x, reference=torch.neg))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32])
@pytest.mark.parametrize("op", [torch.add, torch.mul, torch.maximum, lambda x, y: x])
def test_a_kernel_with_no_mask_is_seen_though_it_only_moves_guards(x, op, dtype):
    def block(tensor):
        return tensor.as_strided([tensor.numel() + 3], [1])

    def kernel(x, y):
        block(out := torch.empty_like(x)).copy_(op(block(x), block(y)))
        return out

    def in_place(x):
        block(x).mul_(2)

    x = (10 * x).to(dtype)
    assert "past the end of this result" in str(check(kernel, x, x + 1, reference=op))
    assert "past its end" in str(check(in_place, x, reference=lambda x: [x.mul_(2), None][1]))


def test_a_write_past_the_end_of_a_workspace_is_seen(x):
    def kernel(x):
        write_past(torch.empty(8))
        return -x

    assert "end of a torch.float32[8] that it" in str(check(kernel, x, reference=torch.neg))


def test_a_module_behind_a_function_is_paired_watched_and_restored(x):
    reference, own = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)
    own.load_state_dict(reference.state_dict())

    def clobbering(x):
        result = own(x)
        own.weight.data.mul_(2)
        return result

    assert check(lambda x: own(x), x, reference=reference, backward=True)
    assert "['after']['weight']" in str(check(clobbering, x, reference=reference))
    assert torch.equal(own.weight, reference.weight)


def test_weights_and_captured_tensors_are_watched_and_restored(x):
    layer, table = torch.nn.Linear(8, 8), x.clone()
    weight = layer.weight.detach().clone()

    def kernel(x):
        result = layer(x) + table
        layer.weight.data.zero_(), table.zero_()
        return result

    result = check(kernel, x, reference=lambda x: layer(x) + table)
    assert result.comparison.failures[0].path == "['after']['weight']"
    assert len(result.comparison.failures) == 2
    assert torch.equal(layer.weight, weight) and torch.equal(table, x)


def test_a_module_is_left_as_it_was_even_if_the_kernel_raises(x):
    class Cached(torch.nn.BatchNorm1d):
        table = None

        def forward(self, x):
            self.table = torch.arange(8) if self.table is None else self.table
            return super().forward(x) + self.table

    def kernel(x):
        module(x)
        raise KeyError

    module = Cached(8)
    assert check(module, x, reference=module)
    with pytest.raises(KeyError):
        check(kernel, x, reference=module)
    assert module.table is None
    assert not module.running_mean.any() and not module.num_batches_tracked


VIEWS = [
    lambda x: x.transpose(0, -1),
    lambda x: x[..., 1:],
    lambda x: x[::2],
    lambda x: x[None],
    lambda x: x[-1:].squeeze(0) if x.dim() > 1 else x,
    lambda x: x.diagonal(0, 0, -1) if x.dim() > 1 else x,
    lambda x: x.flatten(),
    lambda x: x.chunk(2, -1)[-1],
    lambda x: x.unfold(0, min(len(x), 2), 2),
    lambda x: x.view(torch.int16) if x.stride(-1) == 1 else x,
]
views = st.lists(st.sampled_from(VIEWS), max_size=3)


@settings(max_examples=150, deadline=None)
@given(views, st.lists(st.tuples(views, st.integers(1, 9)), max_size=3), views)
def test_writes_through_any_views_are_read_through_any_others(given_as, writes, read_as):
    def through(x, steps):
        for step in steps:
            x = step(x) if x.numel() else x
        return x

    def function(x):
        for steps, number in writes:
            view = through(x, steps)
            view.mul_(number).add_(torch.arange(view.numel()).view(view.shape))
        return through(x, read_as)

    x = through(torch.arange(120, dtype=torch.int32).view(4, 5, 6) * 4099, given_as)
    assert check(function, x, reference=function)

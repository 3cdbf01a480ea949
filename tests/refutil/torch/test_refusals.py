"""What a reference may not do is listed with its lines, before the kernel runs."""

import pytest

from refutil.errors import UnsupportedOpError
from tests.support.needs import imported

torch = imported("torch")
from refutil.torch import TooLargeError, check  # noqa: E402


def never(*args):
    pytest.fail("the kernel ran")


def refusal(reference, *args, **options):
    with pytest.raises(UnsupportedOpError) as caught:
        check(never, *args or [torch.randn(5, 5)], reference=reference, **options)
    return str(caught.value)


def test_every_unsupported_op_is_listed_with_its_line():
    def reference(x):
        x = torch.linalg.svdvals(x)
        x = torch.nn.functional.dropout(x.exp())
        return torch.special.airy_ai(x)

    message, first = refusal(reference), reference.__code__.co_firstlineno
    names = "aten._linalg_svd", "aten.bernoulli_ (random)", "aten.special_airy_ai"
    for line, name in enumerate(names, first + 1):
        assert f"{name} at {__file__}:{line} " in message
    assert "Call .eval()" in message


def test_an_op_that_only_a_skipped_result_needs_is_not_refused():
    def function(x):
        return x.exp(), torch.rand_like(x)

    assert check(function, torch.randn(4), reference=function, skip=1)


def test_an_op_of_the_backward_pass_has_its_forward_line():
    def reference(x):
        bags = torch.nn.functional.embedding_bag(torch.tensor([[0, 1]]), x, mode="max")
        return bags.exp()

    line = reference.__code__.co_firstlineno + 1
    assert f"{__file__}:{line} " in refusal(reference, backward=True)


def test_a_kernel_in_the_reference_is_refused():
    @torch.library.custom_op("refutil_tests::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        pytest.fail("the op ran")

    assert "A kernel belongs in `fn`" in refusal(double)
    double.register_fake(torch.empty_like)
    assert "refutil_tests.double (not one of PyTorch's own ops)" in refusal(double)
    assert "access to a tensor's memory" in refusal(lambda x: torch.from_numpy(x.numpy()))
    assert "access to a tensor's memory" in refusal(lambda x: x + x.data_ptr())


def test_a_branch_or_a_shape_may_depend_on_values_that_rounding_cannot_change():
    def function(x, lengths):
        kept = x[: lengths.max()][x[: lengths.max()] > 0]
        return kept.exp() if x.abs().sum() > 1 else kept, lengths.tolist()

    assert check(function, torch.randn(20), torch.tensor([3, 17]), reference=function)
    in_doubt = torch.tensor([0.1, 0.2, 0.7])
    assert "rounding could change" in refusal(
        lambda x: x if x.exp().log().sum() > 1 else -x, in_doubt
    )


def test_a_result_that_nothing_wrote_is_refused():
    def reference(x, rows):
        out = torch.empty_like(x)
        for row in range(rows):
            out[row] = -x[row]
        return out

    x = torch.arange(6).view(3, 2)
    assert check(lambda x, _: -x, x, 3, reference=reference)
    assert "never written" in refusal(reference, x, 2)


@pytest.mark.parametrize(
    ("reference", "error", "words"),
    [
        (lambda x, i: x[i], IndexError, "index 7 is outside an axis of size 5"),
        (lambda x, i: x.index_select(0, i - 3), IndexError, "index -1 is outside"),
        (lambda x, i: i // (i - 2), ZeroDivisionError, "divided by zero"),
        (lambda x, i: torch.linalg.cholesky(-x @ x.T), ValueError, "not positive definite"),
        (lambda x, i: torch.linalg.inv(x * 0), ValueError, "singular"),
        (lambda x, i: x @ x[:2], RuntimeError, "dim"),
        (lambda x, i: None, ValueError, "nothing to check"),
        (lambda x, i: (x, "text"), TypeError, "returns a str as '1'"),
        (torch.nn.LazyLinear(2), ValueError, "call it once first"),
        (torch.ones(1), TypeError, "must be a function or a module"),
    ],
)
def test_a_reference_that_cannot_run_is_an_error(reference, error, words):
    with pytest.raises(error, match=words):
        check(never, torch.randn(5, 5), torch.tensor([2, 7]), reference=reference)


def test_a_sparse_argument_is_refused():
    assert "sparse_coo at argument 0" in refusal(torch.neg, torch.eye(2).to_sparse())


def test_a_reference_too_large_for_memory_is_refused_at_once():
    with pytest.raises(TooLargeError):
        check(never, torch.ones(10**6), reference=lambda x: x[:, None] * x)

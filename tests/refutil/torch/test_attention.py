"""FlashAttention's backward pass is right, though it rounds otherwise than the reference's."""

import pytest

from tests.support.needs import imported

torch = imported("torch")
from refutil.torch.checker import Expectation  # noqa: E402


def flash(bug=None):
    class Flash(torch.autograd.Function):
        @staticmethod
        def forward(context, q, k, v):
            scores = q.float() @ k.float().T / 4
            log_sum = scores.logsumexp(1, True)
            out = ((scores - log_sum).exp().to(q.dtype).float() @ v.float()).to(q.dtype)
            context.save_for_backward(q, k, v, out, log_sum)
            return out

        @staticmethod
        def backward(context, given):
            q, k, v, out, log_sum, g = (x.float() for x in (*context.saved_tensors, given))
            weights = (q @ k.T / 4 - log_sum).exp()
            terms = (out * g)[:, 1:] if bug == "a lost feature" else out * g
            delta = terms.sum(1, True) * {"no delta": 0, "delta 10% off": 1.1}.get(bug, 1)
            scores = (weights * (g @ v.T - delta)).to(given.dtype).float()
            scores = scores / (4.04 if bug == "a scale 1% off" else 4)
            return scores @ k, scores.T @ q, weights.to(given.dtype).float().T @ g

    return Flash.apply


def by_hand(q, k, v):
    weights = torch.einsum("id,jd->ij", q.float(), k.float()).div(4).softmax(1)
    return torch.einsum("ij,jd->id", weights, v.float()).to(q.dtype)


def built_in(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(*(x[None, None] for x in (q, k, v)))[
        0, 0
    ]


@pytest.mark.parametrize("reference", [by_hand, built_in])
@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        (torch.float32, 1, 0),
        (torch.float32, 0.3, 0.5),
        (torch.float32, 3, 0),
        (torch.bfloat16, 1, 0),
        (torch.float16, 0.3, 0.5),
    ],
)
def test_it_matches_and_its_bugs_do_not(reference, dtype, scale, offset):
    normal = torch.randn(3, 128, 16, generator=torch.Generator().manual_seed(0))
    expectation = Expectation(reference, list((normal * scale + offset).to(dtype)), backward=True)
    assert expectation.compare(flash())
    assert expectation.compare(built_in)
    for bug in "no delta", "delta 10% off", "a lost feature", "a scale 1% off":
        assert expectation.compare(flash(bug)).verdict == "mismatch", bug

"""Tests a Triton softmax, and finds the padding bug in its twin. With no GPU, Triton interprets."""

import os

import pytest

torch = pytest.importorskip("torch")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"  # before Triton is imported
triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402

from refutil.torch import assert_correct, assert_search_passes, search  # noqa: E402


@triton.jit
def softmax_kernel(x, out, n, row_stride, column_stride, FILL: tl.constexpr, BLOCK: tl.constexpr):
    """Each program takes one row. The lanes past its end load FILL."""
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    inside = columns < n
    values = tl.load(x + row * row_stride + columns * column_stride, mask=inside, other=FILL)
    powers = tl.exp(values - tl.max(values, 0))
    tl.store(out + row * n + columns, powers / tl.sum(powers, 0), mask=inside)


def softmax(x, fill=float("-inf")):
    m, n = x.shape
    out = x.new_empty(m, n)
    softmax_kernel[(m,)](x, out, n, *x.stride(), FILL=fill, BLOCK=triton.next_power_of_2(n))
    return out


def padded_with_zeros(x):
    """The twin: each lane past the end adds exp(0) to the sum."""
    return softmax(x, fill=0.0)


def reference(x):
    return torch.softmax(x, dim=1)


# The interpreter runs one row at a time, so keep the rows few.
CLAIMS = {"sizes": {"m": range(1, 6)}, "device": DEVICE}


@pytest.mark.parametrize("kernel", [softmax, padded_with_zeros])
def test_both_are_right_on_a_usual_input(kernel):
    x = torch.randn(8, 128, generator=torch.Generator().manual_seed(0))
    assert_correct(kernel, x.to(DEVICE), reference=reference)


def test_softmax():
    assert_search_passes(softmax, "m n", reference=reference, **CLAIMS)


def test_the_search_finds_the_padding_bug():
    result = search(padded_with_zeros, "m n", reference=reference, **CLAIMS)
    print(result)
    assert result.verdict == "mismatch"
    assert result.failure.sizes == {"m": 1, "n": 3}
    assert result.shared == ("n is not a power of two",)

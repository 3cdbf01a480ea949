"""Fourier transforms."""

import math
from collections.abc import Sequence

from refutil.numerics.maths import Traced, apply
from refutil.numerics.program import Value
from refutil.torch.expressions import cast, transposed
from refutil.torch.rules.registry import rule

Dims = Sequence[int]


def _transform(kind: str, out: Value, x: Traced, dims: Dims, normalization: int = 0) -> Traced:
    """`normalization` divides by nothing (0), the root of the length (1) or the length (2)."""
    dims = [dim % len(x.shape) for dim in dims]
    order = [*(axis for axis in range(len(x.shape)) if axis not in dims), *dims]
    lengths = tuple((out if kind == "irfft" else x).shape[axis] for axis in dims)
    if not dims:
        return x
    shape, options = [out.shape[axis] for axis in order], {"fft_type": kind, "fft_lengths": lengths}
    result = apply("fft", shape, transposed(x, order), dtype=out.dtype, **options)
    # The engine's inverse divides by the length, as NumPy's does.
    if power := kind.startswith("i") - normalization / 2:
        result *= cast(math.prod(lengths) ** power, out.dtype)
    return transposed(result, [order.index(axis) for axis in range(len(order))])


@rule("_fft_c2c")
def _complex_to_complex(
    out: Value, x: Traced, dims: Dims, normalization: int, forward: bool
) -> Traced:
    return _transform("fft" if forward else "ifft", out, x, dims, normalization)


@rule("_fft_r2c")
def _real_to_complex(
    out: Value, x: Traced, dims: Dims, normalization: int, onesided: bool
) -> Traced:
    if onesided:
        return _transform("rfft", out, x, dims, normalization)
    return _transform("fft", out, cast(x, out.dtype), dims, normalization)


rule("_fft_c2r")(
    lambda out, x, dims, normalization, _: _transform("irfft", out, x, dims, normalization)
)

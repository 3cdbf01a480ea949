"""Factorizations, Fourier transforms and batch normalization."""

from functools import partial

import numpy as np

from literal import dtypes
from refutil.stablehlo.conformance import values
from refutil.stablehlo.conformance.builder import Array, Builder, Shape, Tensor, Value, enum
from refutil.stablehlo.conformance.catalog import Form, cases, core, define, extra, large, rare
from refutil.stablehlo.conformance.families import _bodies as bodies
from refutil.stablehlo.conformance.type_sets import COMMON, COMPLEX, FLOAT, INEXACT, with_zero

_EPSILON = "1.250000e-01 : f32"  # large, so that ignoring it shows


def _triangle(p: Builder, batch: Shape, n: int) -> Array:
    """A well-conditioned lower triangle, in a wide type. A type of few bits gets whole numbers."""
    shape = (*batch, n, n)
    below = dtypes.widen(values.terms(p.rng, p.dtype, shape, 2 * n))
    if dtypes.bit_width(p.dtype) < 16:
        return np.asarray(np.tril(below, -1) + np.eye(n))
    return np.asarray(np.tril(below, -1) / n + np.eye(n) * p.rng.uniform(1, 2, shape))


@cases(
    "cholesky",
    with_zero(INEXACT),
    lower=core(n=4),
    upper=extra(n=5, is_lower=False),
    batched=extra(n=5, batch=(2, 3)),
    size_1=rare(n=1).only(COMMON),
    empty=rare(n=3, batch=(0,)).only(COMMON),
    large=large(n=131),
)
def _cholesky(p: Builder, n: int, batch: Shape = (), is_lower: bool = True) -> Value:
    """The other triangle of the result may hold anything, so the program clears it."""
    factor = _triangle(p, p.shape(*batch), *p.shape(n))
    a = p.argument(values.fitted(p.dtype, factor @ factor.conj().mT))
    mask = np.broadcast_to((np.tril if is_lower else np.triu)(np.ones(a.shape[-2:], bool)), a.shape)
    result = p.op("cholesky", a, lower=is_lower)
    return bodies.select(p, p.argument(mask), result, p.argument(np.zeros(a.shape), p.dtype))


@cases(
    "triangular_solve",
    with_zero(INEXACT),
    basic=core(n=4),
    upper=extra(n=5, is_lower=False),
    right_side=extra(n=5, is_left=False),
    transpose=extra(n=5, transpose="TRANSPOSE"),
    adjoint=extra(n=5, transpose="ADJOINT").only(COMPLEX),
    unit_diagonal=extra(n=5, is_unit=True),
    all_attributes=extra(n=5, batch=(2, 3), is_lower=False, is_left=False, transpose="ADJOINT"),
    size_1=rare(n=1).only(COMMON),
    empty=rare(n=3, batch=(0,)).only(COMMON),
    large=large(n=131, count=19),
)
def _triangular_solve(
    p: Builder,
    n: int,
    count: int = 3,
    batch: Shape = (),
    is_lower: bool = True,
    is_left: bool = True,
    is_unit: bool = False,
    transpose: str = "NO_TRANSPOSE",
) -> Value:
    batch, (n, count) = p.shape(*batch), p.shape(n, count)
    a = _triangle(p, batch, n)
    a = np.tril(a, -1) + np.eye(n) if is_unit else a
    a = a + np.triu(np.full((n, n), 3), 1)  # which must not be read
    a_given = p.argument(a if is_lower else a.mT, p.dtype)
    b = p.terms((*batch, n, count) if is_left else (*batch, count, n), 2)
    return p.op(
        "triangular_solve",
        a_given,
        b,
        shape=b.shape,
        left_side=is_left,
        lower=is_lower,
        unit_diagonal=is_unit,
        transpose_a=enum("transpose", transpose),
    )


def _fft(p: Builder, kind: str, lengths: Shape, batch: Shape = (3,)) -> Value:
    shape = p.shape(*batch, *lengths)
    lengths, halved = shape[len(batch) :], (*shape[:-1], shape[-1] // 2 + 1)
    transform = partial(p.op, "fft", fft_type=enum("fft_type", kind), fft_length=lengths)
    complex_type = np.result_type(p.dtype, np.complex64)
    if kind == "RFFT":
        return transform(p.terms(shape, 1), shape=halved, element=complex_type)
    if kind == "IRFFT":  # only the spectrum of a real signal has a defined inverse
        spectrum = np.fft.rfftn(p.rng.normal(size=shape), axes=range(len(batch), len(shape)))
        return transform(p.argument(spectrum, complex_type), shape=shape, element=p.dtype)
    return transform(p.terms(shape, 1))


def _fft_forms(kind: str) -> dict[str, Form]:
    forms = {
        "16": core(kind=kind, lengths=(16,)),
        "prime": extra(kind=kind, lengths=(13,)),
        "12_unbatched": extra(kind=kind, lengths=(12,), batch=()),
        "rank_2": extra(kind=kind, lengths=(4, 8)),
        "rank_3": extra(kind=kind, lengths=(3, 4, 5), batch=(2, 1)),
        "length_1": rare(kind=kind, lengths=(1,)),
        "length_2": rare(kind=kind, lengths=(2,)),
        "large": large(kind=kind, lengths=(1024,), batch=(7,)),
        "large_prime": large(kind=kind, lengths=(1031,)),
    }
    return {f"{kind.lower()}_{name}": form for name, form in forms.items()}


define("fft", COMPLEX, _fft, **_fft_forms("FFT"), **_fft_forms("IFFT"))
define("fft", ("float32", "float64"), _fft, **_fft_forms("RFFT"), **_fft_forms("IRFFT"))

_NORMS = {
    "basic": core(shape=(2, 3, 2), axis=1),
    "features_last": extra(shape=(3, 5, 7), axis=2),
    "features_first": extra(shape=(3, 11), axis=0),
    "large": large(shape=(5, 19, 23, 17), axis=3),
}


def _norm(p: Builder, op: str, shape: Shape, axis: int) -> list[Value]:
    shape = p.shape(*shape)

    def draw(shape: Shape, low: float = -1.0, high: float = 1.0) -> Value:
        return p.argument(values.ordinary(p.rng, p.dtype, shape, low, high))

    features = Tensor((shape[axis],), p.dtype)
    given = [draw(shape), draw(features.shape, 0.5, 1.5), draw(features.shape)]
    if op == "batch_norm_inference":
        given += [draw(features.shape), draw(features.shape, 0.5, 2)]
    elif op == "batch_norm_grad":
        given += [draw(features.shape, 0.5, 2), draw(shape)]
    results = [given[0].type] + [features] * 2 * (op != "batch_norm_inference")
    return p.variadic(op, given, results, epsilon=_EPSILON, feature_index=axis)


for _op in "batch_norm_grad", "batch_norm_inference", "batch_norm_training":
    define(_op, with_zero(FLOAT), partial(_norm, op=_op), **_NORMS)

"""Textbook factorizations that work in the type of their argument, as kernels would."""

import numpy as np


def cholesky(a, held=np.asarray):
    """By outer products, with a reciprocal square root. `held` rounds the trailing matrix."""
    a, factor = a.copy(), np.zeros_like(a)
    for k in range(len(a)):
        factor[k:, k] = column = a[k:, k] * (1 / np.sqrt(a[k, k].real))
        a[k:, k:] = held(a[k:, k:] - np.outer(column, column.conj()))
    return factor


def lu(a, held=np.asarray, pick=np.argmax):
    a, order, swaps = a.copy(), np.arange(len(a), dtype=np.int32), []
    for k in range(min(a.shape)):
        swaps.append(other := k + pick(abs(a[k:, k].real) + abs(a[k:, k].imag)))
        a[[k, other]], order[[k, other]] = a[[other, k]], order[[other, k]]
        a[k + 1 :, k] *= 1 / a[k, k]
        a[k + 1 :, k + 1 :] = held(a[k + 1 :, k + 1 :] - np.outer(a[k + 1 :, k], a[k, k + 1 :]))
    return a, np.int32(swaps), order


def back_substitute(upper, b):
    x = b.copy()
    for k in reversed(range(len(x))):
        x[k] *= 1 / upper[k, k]
        x[:k] -= np.outer(upper[:k, k], x[k])
    return x


def solve(a, b, held=np.asarray):
    packed, _, order = lu(a, held)
    lower = np.tril(packed, -1) + np.eye(len(a), dtype=a.dtype)
    return back_substitute(packed, back_substitute(lower[::-1, ::-1], b[order][::-1])[::-1])


def _serial_dot(vector, matrix):
    return np.cumsum(vector.conj()[:, None] * matrix, axis=0)[-1]


def householder_qr(a, held=np.asarray):
    """For real matrices, with LAPACK's signs but vectors of unit length."""
    r, q = a.copy(), np.eye(len(a), dtype=a.dtype)
    for k in range(min(len(a) - 1, a.shape[1])):
        v = r[k:, k].copy()
        if v[1:].any():
            v[0] += np.copysign(np.sqrt(_serial_dot(v, v[:, None])[0]), v[0])
            v /= np.sqrt(_serial_dot(v, v[:, None]))
            for each in r, q:
                each[k:] = held(each[k:] - 2 * np.outer(v, _serial_dot(v, each[k:])))
    return q.T[:, : min(a.shape)], np.triu(r[: min(a.shape)])


def gram_schmidt(a):
    """The modified form, whose R has a positive diagonal."""
    q, r = a.copy(), np.zeros((a.shape[1],) * 2, a.dtype)
    for k in range(len(r)):
        r[k, k] = np.sqrt(_serial_dot(q[:, k], q[:, k, None])[0].real)
        q[:, k] /= r[k, k]
        r[k, k + 1 :] = _serial_dot(q[:, k], q[:, k + 1 :])
        q[:, k + 1 :] -= np.outer(q[:, k], r[k, k + 1 :])
    return q, r

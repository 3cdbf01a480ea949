"""QR by Householder reflections, with LAPACK's signs and storage.

A reflector is I - tau v v^H, where v begins with 1. The rest of v is stored below R's diagonal.
"""

import numpy as np

from refutil.numerics.ensemble import Array, Runs, in_full
from refutil.numerics.factoring import Choices, as_stack, perturbed, product_error, unstacked
from refutil.numerics.live_node import LiveNode, Primitive
from refutil.numerics.summation import squared


class _Reflected:
    """A stack of matrices to which reflectors are applied in turn.

    Each reflection rounds every element that it changes. That noise is owed until the element is
    read as part of a pivot row or column, which costs far less than adding it at every step.
    """

    def __init__(self, node: LiveNode, matrices: Runs) -> None:
        self.node = node
        self.runs = (in_full(matrices) if node.rounds else matrices).copy()
        self._owed = np.zeros(matrices.shape[1:])  # in squared roundoffs

    def settle(self, step: int, rows: slice, columns: slice) -> None:
        if self.node.rounds:
            part, owed = self.runs[..., rows, columns], self._owed[..., rows, columns]
            part[...] = perturbed(self.node, part, self.node.unit * np.sqrt(owed), part[0], step)
            owed[...] = 0

    def reflect(self, step: int, first_column: int, vector: Runs, tau: Runs) -> None:
        """Changes the rows from `step` on."""
        block = self.runs[..., step:, first_column:]
        weights = _product(self.node, step, vector.conj().mT, block)
        change = tau[..., None, None] * vector * weights
        block -= change
        if self.node.rounds:
            # The change is the product of three factors, each of which is rounded too.
            rounded = squared(block[0]) * (change[0] != 0) + 4 * squared(change[0])
            self._owed[..., step:, first_column:] += rounded


def _product(node: LiveNode, step: int, lhs: Runs, rhs: Runs) -> Runs:
    result: Runs = lhs @ rhs
    if not (node.rounds and result.size):
        return result
    # The first term of v is by far its largest, and is part of every partial sum.
    first = lhs[0, ..., :1] @ rhs[0, ..., :1, :]
    error = product_error(node, lhs[0, ..., 1:], rhs[0, ..., 1:, :], first)
    error = np.hypot(error, node.unit * np.abs(result[0]))
    return perturbed(node, result, error, result[0], -step)


def _factored(node: LiveNode, matrix: Runs) -> tuple[Runs, Runs]:
    work = _Reflected(node, as_stack(matrix))
    packed, choices = work.runs, Choices(node, work.runs)
    taus = np.zeros((*packed.shape[:2], min(packed.shape[2:])), packed.dtype)
    for step in range(taus.shape[-1]):
        work.settle(step, slice(step, None), slice(step, step + 1))
        work.settle(step, slice(step, step + 1), slice(step + 1, None))
        column = packed[..., step:, step, None]
        image, vector, taus[..., step] = _reflector(node, step, column, choices)
        work.reflect(step, step + 1, vector, taus[..., step].conj())
        work.settle(step + 1, slice(step, step + 1), slice(step + 1, None))
        column[..., 0, 0], column[..., 1:, :] = image, vector[..., 1:, :]
    node.flips.note(choices.paths)
    return packed, taus


def _reflector(
    node: LiveNode, step: int, column: Runs, choices: Choices
) -> tuple[Runs, Runs, Runs]:
    """What the head of `column` becomes, v and tau.

    The image is real, and its sign is opposite to the head's. But a column that has nothing to
    clear is left alone. Rounding can flip either choice, and so the sign of a row of R.
    """
    head = column[..., 0, 0]
    scale = _power_of_two_near(np.abs(column[0]).max(axis=(-2, -1)))  # squares stay in range
    scaled = column / scale[..., None, None]
    norm = scale * np.sqrt(np.abs(_product(node, step + 1, scaled.conj().mT, scaled)[..., 0, 0]))
    rest = np.hypot(np.abs(column[..., 1:, 0]).max(axis=-1, initial=0), head.imag)
    reflects = choices.made(rest != 0, rest[0] == 0, rest)
    negative = np.signbit(head.real) & reflects
    negative = choices.made(negative, ~negative[0] & reflects[0], head.real)
    image = np.where(reflects, np.where(negative, norm, -norm), head)
    vector = np.where(reflects[..., None, None], column / (head - image)[..., None, None], 0)
    vector[..., 0, 0] = 1
    tau = np.where(reflects, (image - head) / image, 0)
    if node.rounds:
        # A kernel may take tau from v's length, and the image from the reflector itself. Either way
        # the reflector is not quite unitary.
        length = _product(node, ~step, vector.conj().mT, vector)[..., 0, 0].real
        ratio = length / squared(vector).sum(axis=(-2, -1))
        excess = perturbed(node, ratio, 4 * node.unit, head[0], step) - 1
        image, tau = image + excess * (image - head).real, tau + excess * tau
    return image, vector, tau


def _power_of_two_near(sizes: Array) -> Array:
    """1 for ordinary sizes, so that whole numbers stay whole."""
    exponent = np.frexp(sizes)[1]
    return np.asarray(np.ldexp(1.0, np.where(np.abs(exponent) > 200, exponent - 1, 0)))


def _multiplied_out(node: LiveNode, packed: Runs, taus: Runs, columns: int) -> Runs:
    """The first `columns` columns of the product of the reflectors."""
    identity = np.eye(packed.shape[-2], columns, dtype=packed.dtype)
    work = _Reflected(node, np.broadcast_to(identity, (1, packed.shape[1], *identity.shape)))
    for step in reversed(range(taus.shape[-1])):
        vector = packed[..., step:, step, None].copy()
        vector[..., 0, 0] = 1
        work.reflect(step, step, vector, taus[..., step])
    work.settle(0, slice(None), slice(None))
    if not node.rounds:
        return work.runs
    # Other stable methods get a small element right only beside its column, whose length is 1.
    return perturbed(node, work.runs, node.unit * (work.runs[0] != 0), work.runs[0], 1)


def _geqrf(node: LiveNode, matrix: Runs) -> list[Runs]:
    return unstacked(node, *map(node.rounded, _factored(node, matrix)))


def _householder_product(node: LiveNode, packed: Runs, taus: Runs) -> list[Runs]:
    product = _multiplied_out(node, as_stack(packed), as_stack(taus, 1), packed.shape[-1])
    return unstacked(node, product)


def _qr(node: LiveNode, matrix: Runs) -> list[Runs]:
    packed, taus = map(node.rounded, _factored(node, matrix))
    columns = node.shape[-1]
    orthogonal = _multiplied_out(node, packed, taus, columns)
    return unstacked(node, orthogonal, np.triu(packed[..., :columns, :]))


PRIMITIVES: dict[str, Primitive] = {
    "geqrf": _geqrf,
    "householder_product": _householder_product,
    "qr": _qr,
}

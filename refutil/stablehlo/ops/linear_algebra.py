"""Cholesky's factorization, and triangular solves."""

import numpy as np

from refutil.numerics.program import Value
from refutil.stablehlo.step import BOOL, Rule, Step


def _cholesky(step: Step, matrix: Value) -> Value:
    def as_lower(value: Value) -> Value:
        rank = len(value.shape)
        if step.get("lower", False):
            return value
        return step.transposed(value, [*range(rank - 2), rank - 1, rank - 2])

    # The transpose of a Hermitian matrix is its conjugate, and so are their factors.
    lower = step.result("cholesky", as_lower(matrix))
    why = "meets a matrix that is not positive definite"
    lower = step.unspecified(lower, why, lambda: step.test("ne", lower, lower))
    upper = np.broadcast_to(~np.tri(step.shape[-1], dtype=bool), step.shape)
    why = "may leave anything in the other triangle"
    return as_lower(step.unspecified(lower, why, lambda: Value.constant(upper, BOOL)))


def _triangular_solve(step: Step, matrix: Value, rhs: Value) -> Value:
    flags = {name: step[name] for name in ("left_side", "lower", "unit_diagonal")}
    flags["transpose_a"] = step["transpose_a"] != "NO_TRANSPOSE"
    flags["conjugate_a"] = step["transpose_a"] == "ADJOINT"
    return step.result("triangular_solve", matrix, rhs, **flags)


RULES: dict[str, Rule] = {
    "stablehlo.cholesky": _cholesky,
    "stablehlo.triangular_solve": _triangular_solve,
}

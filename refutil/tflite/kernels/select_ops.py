"""SELECT and SELECT_V2."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.errors import NotApplicableError
from refutil.tflite.kernel import Context, Plan, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import require, require_type
from refutil.tflite.kernels._moves import ANY_TYPE, alike, moved
from refutil.tflite.samples import Draw, Sample, Samples

_IMAGE = (1, 3, 5, 7)


def _case(draw: Draw, name: str, condition: Shape, *shapes: Shape) -> Sample:
    places = draw.rng.permutation(int(np.prod(condition)))
    return draw.case(name, (places % 2 == 0).reshape(condition), *alike(draw, *shapes))


def _not_finite(draw: Draw) -> Samples:
    """The value that is not taken must play no part, as it would in c * x + (1 - c) * y."""
    if dtypes.is_float(draw.dtype):
        holds, taken = np.arange(19) % 2 == 0, draw.values((19,))
        left = np.resize([np.inf, -np.inf, np.nan], 19).astype(draw.dtype)
        yield draw.case("not_finite", holds, *np.where([holds, ~holds], taken, left))


def _samples(draw: Draw) -> Samples:
    yield _case(draw, "typical", _IMAGE, _IMAGE, _IMAGE)
    yield _case(draw, "by_rows", (5,), (5, 5), (5, 5))
    yield from _not_finite(draw)


@kernel(
    "SELECT",
    types=ANY_TYPE,
    typed_by="x",
    options_table="SelectOptions",
    floats="exact",
    samples=_samples,
)
def select(context: Context, condition: Tensor, x: Tensor, y: Tensor) -> Plan:
    """x where the condition holds, and y elsewhere. A vector of conditions picks whole rows."""
    require(
        condition.size == x.size == y.size == 1
        or (x.shape == y.shape and condition.shape in (x.shape, x.shape[:1], ())),
        f"x {x} and y {y} must have one shape, and condition {condition} that or its first size",
    )
    aligned = condition.shape + (1,) * (x.ndim - condition.ndim)
    return _selected(context, condition, aligned, x, y)


def _broadcasts(draw: Draw) -> Samples:
    yield _case(draw, "typical", _IMAGE, _IMAGE, _IMAGE)
    yield _case(draw, "by_columns", (5,), (5, 5), (5, 5))
    yield _case(draw, "broadcast_all", (3, 1, 7), (2, 1, 5, 1), (5, 7))
    yield _case(draw, "scalar", (3, 19), (3, 19), ())
    yield from _not_finite(draw)


@kernel(
    "SELECT_V2",
    types=ANY_TYPE,
    typed_by="x",
    options_table="SelectV2Options",
    floats="exact",
    samples=_broadcasts,
)
def select_v2(context: Context, condition: Tensor, x: Tensor, y: Tensor) -> Plan:
    """x where the condition holds, and y elsewhere. All three broadcast."""
    return _selected(context, condition, condition.shape, x, y)


def _selected(context: Context, condition: Tensor, aligned: Shape, x: Tensor, y: Tensor) -> Plan:
    require_type("condition", condition, "bool")
    require_type("y", y, x.dtype.name)
    try:
        shape = np.broadcast_shapes(aligned, x.shape, y.shape)
    except ValueError:
        raise NotApplicableError(
            f"condition {condition}, x {x} and y {y} do not broadcast"
        ) from None
    if np.prod(shape) == 1 and context.outputs and context.outputs[0].size == 1:
        shape = context.outputs[0].shape  # for one value, LiteRT keeps the declared rank

    def compute(holds: NDArray[Any], first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
        return np.where(holds.reshape(aligned), first, second).reshape(shape)

    return moved(context, shape, compute, x=x, y=y)

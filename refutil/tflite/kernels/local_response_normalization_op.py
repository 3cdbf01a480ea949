"""LOCAL_RESPONSE_NORMALIZATION, across channels."""

from typing import Any

import numpy as np

from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import float32_option, require, require_rank
from refutil.tflite.samples import Draw, Samples


def _slid(sums: Traced) -> Traced:
    """A kernel may slide one running sum along the channels, which keeps every earlier error."""
    kept = maths.exactly(lambda x: np.sqrt(np.cumsum(x * x, axis=-1)), sums.shape, sums)
    return maths.approximate(lambda x, _: +x, Budget(0, lambda size, x, kept: kept), sums, kept)


def _in_floats(input: Traced, *, radius: int, bias: float, alpha: float, beta: float) -> Traced:
    window: dict[str, Any] = {
        "window_dimensions": (1, 1, 1, 2 * radius + 1),
        "padding": ((0, 0), (0, 0), (0, 0), (radius, radius)),
    }
    sums = maths.apply("reduce_window_sum", input.shape, input * input, **window)
    base = bias + alpha * _slid(sums)
    return input * maths.elementwise("pow")(base, -beta)


def _samples(draw: Draw) -> Samples:
    cases = {
        "alexnet": (2, 2.0, 1e-2, 0.75),
        "square_root": (5, 1.0, 1.0, 0.5),
        "reciprocal": (1, 3.0, 0.5, 1.0),
        "whole_row": (20, 0.0, 1.0, 0.5),
    }
    for name, (radius, bias, alpha, beta) in cases.items():
        input = draw.values((1, 2, 3, 19))
        yield draw.case(name, input, radius=radius, bias=bias, alpha=alpha, beta=beta)


@kernel(
    "LOCAL_RESPONSE_NORMALIZATION",
    types=["float32"],
    options_table="LocalResponseNormalizationOptions",
    floats=_in_floats,
    samples=_samples,
)
def local_response_normalization(
    context: Context,
    input: Tensor,
    *,
    radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
) -> Plan:
    """x / (bias + alpha * sum(x * x)) ** beta, summed over the channels within `radius`."""
    require_rank("input", input, 4)
    is_whole = isinstance(radius, int | np.integer)
    require(is_whole and radius >= 0, f"radius must be an integer, not negative; got {radius!r}")
    given = {"bias": bias, "alpha": alpha, "beta": beta}
    settings = {name: float32_option(name, value) for name, value in given.items()}
    settings["radius"] = min(radius, input.shape[3])
    return Plan(input.shape, input.dtype, settings=settings)

"""EXP and LOG."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.quant import Quantization
from refutil.tflite.kernel import Context, Plan, Tensor, Trait, kernel
from refutil.tflite.kernels._checks import per_tensor
from refutil.tflite.kernels._lookup import TABLES, lookup_plan
from refutil.tflite.kernels._lookup_samples import for_any_libm, fused_apart
from refutil.tflite.kernels._unary import like_libm
from refutil.tflite.kernels._unary_samples import MATRIX, directed_cases, positive_cases
from refutil.tflite.samples import Draw, Samples

_TYPES = ["float32", "float16", "int8", "int16"]
# XNNPACK takes 2 to the power of x * log2(e), and rounds that product.
_EXP_BUDGET = Budget(extra=lambda size, x: size * np.abs(x) / 2)
# XNNPACK's error does not shrink with the result around x = 1.
_LOG_BUDGET = Budget(2, lambda size, x: 2.0)

_exp = partial(like_libm, np.exp)


def _log(x: NDArray[Any], least: Any = 0) -> NDArray[Any]:
    return np.where(x > 0, like_libm(np.log, x), least)


def _exp_samples(draw: Draw) -> Samples:
    if not draw.quantized:
        yield from directed_cases(draw)
        normal = -np.log(np.finfo(draw.dtype).smallest_normal) * 0.97
        yield draw.case("far_from_zero", draw.values(MATRIX, within=normal))
        return
    low, high = draw.ends
    # The greatest input, its zero point, and the greatest output. The first is as in a softmax.
    cases = {"negative": (4, high, 1), "typical": (2, -9, 60), "saturation": (4, 11, 3)}
    for name, (reach, zero_point, largest) in cases.items():
        source = draw.quantization(reach, zero_point * draw.has_zero_points)
        output = Quantization(draw.scale_near(2 * largest / draw.steps), low * draw.has_zero_points)
        yield for_any_libm(draw.case(name, draw.operand(MATRIX, source), output=output), _exp)
    yield from fused_apart(draw, (16, 2**20), partial(for_any_libm, function=_exp))


def _log_samples(draw: Draw) -> Samples:
    if not draw.quantized:
        yield from positive_cases(draw)
        yield draw.case("near_one", draw.values(MATRIX, around=1, within=0.1))
        return
    output = draw.quantization(4)
    for case in positive_cases(draw):
        fitted = replace(case, output=draw.quantization(1) if case.name == "saturation" else output)
        yield for_any_libm(fitted, _log)
    yield for_any_libm(draw.case("negative", draw.operand(MATRIX), output=output), _log)
    yield from fused_apart(draw, (8, 4), partial(for_any_libm, function=_log))


@kernel(
    "EXP",
    types=_TYPES,
    options_table="ExpOptions",
    rules=TABLES,
    floats=partial(maths.approximate, np.exp, _EXP_BUDGET),
    samples=_exp_samples,
    traits=Trait.APPROXIMATES_ELEMENTS,
)
def exp(context: Context, input: Tensor) -> Plan:
    """e to the power of x."""
    return lookup_plan(context, input, _exp)


@kernel(
    "LOG",
    types=_TYPES,
    rules=TABLES,
    floats=partial(maths.approximate, np.log, _LOG_BUDGET),
    samples=_log_samples,
    traits=Trait.APPROXIMATES_ELEMENTS,
)
def log(context: Context, input: Tensor) -> Plan:
    """The natural logarithm. Quantized, an x that is not positive gives the least output."""
    if dtypes.is_float(input.dtype):
        return Plan(input.shape, input.dtype)
    output = per_tensor("output", context)
    least = (dtypes.integer_range(input.dtype)[0] - output.zero_point) * np.float32(output.scale)
    return lookup_plan(context, input, partial(_log, least=least))

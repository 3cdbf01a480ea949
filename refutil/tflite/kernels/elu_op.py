"""ELU."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.quant import Quantization, Quantized, Rule
from refutil.tflite.kernel import Context, Plan, Rules, Tensor, Trait, kernel
from refutil.tflite.kernels._lookup import FUSED_EVEN, TABLE_AWAY, TABLE_EVEN, lookup_plan
from refutil.tflite.kernels._unary import like_libm
from refutil.tflite.kernels._unary_samples import unary_cases
from refutil.tflite.samples import Draw, Samples

TABLE_FROM_EXP = Rule("table-from-exp", "table-away, with exp(x) rounded before 1 is subtracted")

_RULES = Rules(TABLE_AWAY, xnnpack=TABLE_EVEN, tflm=TABLE_FROM_EXP, xnnpack_arm64=FUSED_EVEN)
# Many kernels subtract 1 from exp(x). Where x is positive, it is only copied.
_BUDGET = Budget(0, lambda size, x: (x < 0) * (2 * size + 0.5))


def _elu(x: NDArray[Any]) -> NDArray[Any]:
    return np.where(x < 0, like_libm(np.expm1, x), x)


def _from_exp(x: NDArray[Any]) -> NDArray[Any]:
    return np.where(x < 0, like_libm(np.exp, x) - 1, x)


def _samples(draw: Draw) -> Samples:
    # In the usual ranges, this rule parts from table-away only where C libraries do too.
    yield from unary_cases(draw, without=[TABLE_FROM_EXP])
    if draw.quantized:
        tiny = Quantization(2.0**-27, draw.quantization().zero_point)
        values = draw.values((5, 21), tiny.zero_point)
        yield draw.case("tiny_scales", Quantized(values, tiny), output=tiny)


@kernel(
    "ELU",
    types=["float32", "float16", "int8"],
    rules={"8-bit": _RULES},
    floats=partial(maths.approximate, _elu, _BUDGET),
    samples=_samples,
    traits=Trait.APPROXIMATES_ELEMENTS,
)
def elu(context: Context, input: Tensor) -> Plan:
    """x if x >= 0, otherwise exp(x) - 1."""
    by_exp = not dtypes.is_float(input.dtype) and context.choose("8-bit").rule == TABLE_FROM_EXP
    return lookup_plan(context, input, _from_exp if by_exp else _elu)

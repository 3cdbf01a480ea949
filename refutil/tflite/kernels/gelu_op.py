"""GELU."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.numerics import maths
from refutil.numerics.budgets import Budget
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Context, Plan, Tensor, Trait, kernel
from refutil.tflite.kernels._lookup import TABLES, lookup_plan
from refutil.tflite.kernels._lookup_samples import for_any_libm, fused_apart
from refutil.tflite.kernels._unary import like_libm
from refutil.tflite.kernels._unary_samples import MATRIX, directed_cases
from refutil.tflite.samples import Draw, Sample, Samples

# Kernels multiply x by 1 + erf or 1 + tanh, whose error stays as the sum cancels.
_BUDGET = Budget(1, lambda size, x: 1.5 * np.minimum(np.abs(x), 8))

_erfc = np.vectorize(math.erfc, otypes=[np.float64])  # NumPy has none


def _gelu(x: NDArray[Any], approximate: bool = False) -> NDArray[Any]:
    """In the type of x, step by step as LiteRT fills its tables."""
    if not approximate:
        return np.asarray(0.5 * x * like_libm(_erfc, x * -math.sqrt(0.5)))
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
    return np.asarray(0.5 * x * (1 + like_libm(np.tanh, inner)))


def _in_floats(x: Traced, approximate: bool) -> Traced:
    return maths.approximate(partial(_gelu, approximate=approximate), _BUDGET, x)


def _steadied(sample: Sample) -> Sample:
    return for_any_libm(sample, partial(_gelu, **sample.options), size=np.abs)


def _samples(draw: Draw) -> Samples:
    for prefix, approximate in {"": False, "tanh_": True}.items():
        cases = list(directed_cases(draw))
        if draw.dtype == np.float32:  # in float16, the tanh of XNNPACK stops short of 1
            cases.append(draw.case("far_from_zero", draw.values(MATRIX, within=100)))
        for each in cases:
            case = replace(each, name=prefix + each.name, options={"approximate": approximate})
            yield _steadied(case) if draw.quantized else case
    yield from fused_apart(draw, (8, 0.5), _steadied)


@kernel(
    "GELU",
    types=["float32", "float16", "uint8", "int8", "int16"],
    options_table="GeluOptions",
    rules=TABLES,
    floats=_in_floats,
    samples=_samples,
    traits=Trait.APPROXIMATES_ELEMENTS,
)
def gelu(context: Context, input: Tensor, *, approximate: bool = False) -> Plan:
    """x times the normal distribution function of x, or with `approximate` its form with tanh."""
    function = partial(_gelu, approximate=approximate)
    return lookup_plan(context, input, function, approximate=approximate)

"""Sample cases for ops that look their results up, which hold whatever the C library.

Runtimes fill their tables with that library's functions, whose last bits vary with it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.quant import Quantized, Rule
from refutil.quant.tables import Function
from refutil.tflite.kernels._lookup import FUSED_512, TABLE_512, tabulated
from refutil.tflite.samples import Draw, Sample, Samples

_LIBM_ERROR = 2.0**-22  # two to four ULPs
# An entry for int16 rises with the samples at it and midway, and falls with the next one.
_SIGNS = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, -1, 1]])
_TRIES = 500  # each succeeds about one time in thirty, or more often


def for_any_libm(sample: Sample, function: Function, size: Function | None = None) -> Sample:
    """The sample without the inputs whose results hang on the last bits of `function`.

    Its error is in proportion to `size(x)`, or else to itself.
    """
    (input,), rules, output = sample.operands, sample.prepare()[0].rules, sample.output
    assert isinstance(input, Quantized)
    assert output and rules
    values, source = np.asarray(input.values), input.quantization
    centred = dtypes.widen(values) - source.zero_point

    def result(rule: Rule, signs: NDArray[Any]) -> NDArray[Any]:
        def perturbed(x: NDArray[Any]) -> NDArray[Any]:
            errors = np.resize(signs * _LIBM_ERROR, x.shape) * (size or function)(x)
            return np.asarray(function(x) + errors, x.dtype)

        return tabulated(perturbed, source, output, rule)(centred)

    spreads = [
        np.ptp([result(rule, signs) for signs in (*_SIGNS, *-_SIGNS)], axis=0)
        for rule in rules.known
    ]
    steady = ~np.any(spreads, axis=0)
    values = np.where(steady, values, next(iter(values[steady]), source.zero_point))
    return replace(sample, operands=(Quantized(values, source),))


def fused_apart(
    draw: Draw,
    reaches: tuple[float, float],
    steadied: Callable[[Sample], Sample] = lambda sample: sample,
    least: int = -(2**15),
) -> Samples:
    """For int16, a case that tries each entry of a table that fused multiply-adds change.

    `reaches` are about the greatest input and output.
    """
    if draw.dtype != np.int16:
        return
    values = np.arange(least, 2**15, 128).astype(np.int16)
    for _ in range(_TRIES):
        source, output = map(draw.quantization, reaches)
        case = draw.case("fused_rounding", Quantized(values, source), output=output)
        if _parts(case) and _parts(case := steadied(case)):
            yield case
            return


def _parts(sample: Sample) -> bool:
    return not np.array_equal(sample.result(TABLE_512), sample.result(FUSED_512))

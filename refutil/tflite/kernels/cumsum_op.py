"""CUMSUM."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.quant import DOUBLE_ROUNDING_AWAY
from refutil.tflite.kernel import Constant, Context, Plan, Rules, Tensor, kernel
from refutil.tflite.kernels._checks import axis_of, require, require_type
from refutil.tflite.kernels._reduction import scales_of_sum
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import Draw, Sample, Samples, int32s, saturating

_LEFT_SHIFT = 19  # of each int8 term: 20 bits as in ADD, and then halved


@dataclass(frozen=True)
class _Scan:
    axis: int
    exclusive: bool
    reverse: bool

    def terms(self, values: NDArray[Any]) -> NDArray[Any]:
        """What each place adds to the sum: if `exclusive`, the value before it."""
        if not self.exclusive:
            return values
        moved = np.roll(values, -1 if self.reverse else 1, self.axis)
        np.moveaxis(moved, self.axis, 0)[slice(-1, None) if self.reverse else slice(1)] = 0
        return moved

    def sums(self, values: NDArray[Any], zero_point: int = 0) -> NDArray[Any]:
        flipped = (self.axis,) if self.reverse else ()
        terms = self.terms(values.astype(np.int64) - zero_point)
        return np.flip(np.flip(terms, flipped).cumsum(self.axis), flipped)


def _in_floats(input: Traced, _: Traced, *, scan: _Scan) -> Traced:
    terms = maths.exactly(scan.terms, input.shape, input)
    return maths.apply("cumsum", input.shape, terms, axis=scan.axis, reverse=scan.reverse)


def _samples(draw: Draw) -> Samples:
    def case(draw: Draw, rows: int, name: str, axis: int = 1, **options: Any) -> Sample:
        source = draw.quantization(zero_point=0) if draw.quantized else None
        within = draw.steps // 2**6 if draw.dtype in (np.int32, np.int64) else None
        input = draw.operand((rows, 5, 19), source, within)
        return draw.case(name, input, int32s(axis), **options)

    yield case(draw, 2, "typical")
    yield case(draw, 2, "last_axis", axis=-1)
    yield case(draw, 3, "exclusive", axis=0, exclusive=True)
    yield case(draw, 2, "reverse", reverse=True)
    yield case(draw, 2, "exclusive_reverse", exclusive=True, reverse=True)
    if draw.quantized:
        yield saturating(case(draw, 2, "saturation"))
        yield draw.case("zero_point", draw.operand((3, 19)), int32s(0))
        yield from rules_apart(draw, partial(case, name="rounding"), 1, pool=16)


@kernel(
    "CUMSUM",
    types=["float32", "int8", "int32", "int64"],
    options_table="CumsumOptions",
    rules={"int8": Rules(DOUBLE_ROUNDING_AWAY)},
    floats=_in_floats,
    samples=_samples,
)
def cumsum(
    context: Context,
    input: Tensor,
    axis: Constant,
    *,
    exclusive: bool = False,
    reverse: bool = False,
) -> Plan:
    """Running sums along an axis, each without its own element if `exclusive`."""
    require_type("axis", axis, "int32")
    require(axis.size == 1, f"axis must be one number, got {axis}")
    scan = _Scan(axis_of("input", input, axis.data.item()), exclusive, reverse)
    if input.dtype != np.int8:
        return Plan(input.shape, input.dtype, scan.sums, settings={"scan": scan})
    source, output = scales_of_sum(context, input)
    choice, scales = context.choose("int8"), (source.scale, 2.0**-_LEFT_SHIFT, output.scale)
    scale = choice.requantization.prepare(*scales)
    offsets = {"input_offset": -source.zero_point, "output_offset": output.zero_point}
    return Plan(
        input.shape,
        input.dtype,
        partial(scan.sums, zero_point=source.zero_point),
        lambda sums: scale(sums << _LEFT_SHIFT) + output.zero_point,
        dtypes.integer_range(input.dtype),
        offsets | {"left_shift": _LEFT_SHIFT} | choice.requantization.parameters(*scales),
        choice=choice,
    )

"""RSQRT."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.numerics import maths
from refutil.quant import DOUBLE_ROUNDING_AWAY, Quantization, Quantized
from refutil.quant.transcendental import inverse_square_root
from refutil.tflite.kernel import Context, Plan, Rules, Tensor, Trait, kernel
from refutil.tflite.kernels._checks import per_tensor, require
from refutil.tflite.kernels._lookup import FUSED_512, TABLE_512, tabulated
from refutil.tflite.kernels._lookup_samples import fused_apart
from refutil.tflite.kernels._unary import Derived, quantized_plan
from refutil.tflite.kernels._unary_samples import positive_cases
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import Draw, Sample, Samples

_AWAY = DOUBLE_ROUNDING_AWAY
# Some releases multiply the root of the input's scale by the output's in float32.
_IN_FLOAT32 = [_AWAY.with_precision("float32-product")]
_FRACTION_BITS = 20  # of the integer's reciprocal square root


def _samples(draw: Draw) -> Samples:
    """No input is negative: quantized, the runtimes refuse that."""
    if not draw.quantized:
        yield from positive_cases(draw)
        return
    low, high = draw.ends

    def case(
        draw: Draw, rows: int, name: str = "rounding", zero_point: int = low, full: int = 4
    ) -> Sample:
        """Results saturate for inputs under `full` steps."""
        zero_point *= draw.has_zero_points
        source = draw.quantization(zero_point=zero_point)
        largest = 1 / math.sqrt(full * source.scale)
        output = Quantization(draw.scale_near(largest / (high - zero_point)), zero_point)
        steps = np.geomspace(1, high - zero_point + 1, 15 * rows).round() - 1
        values = (draw.rng.permutation(steps) + zero_point).astype(draw.dtype).reshape(rows, 15)
        return draw.case(name, Quantized(values, source), output=output)

    yield case(draw, 7, "typical")
    yield case(draw, 7, "saturation", full=high // 4)
    yield case(draw, 7, "zero_point_middle", zero_point=-7)
    yield from rules_apart(draw, case, rows=5, pool=64, without=[FUSED_512])
    yield from fused_apart(draw, (8, 4), least=0)


@kernel(
    "RSQRT",
    types=["float32", "int8", "int16"],
    rules={
        "int8": Rules(_AWAY, others=_IN_FLOAT32),
        "int16": Rules(TABLE_512, litert_arm64=FUSED_512, tflm=_AWAY, others=_IN_FLOAT32),
    },
    floats=maths.elementwise("rsqrt"),
    samples=_samples,
    traits=Trait.APPROXIMATES_ROOT,
)
def rsqrt(context: Context, input: Tensor) -> Plan:
    """1 / sqrt(x). Quantized, 0 gives the greatest output, and x must not be negative."""
    if input.dtype == np.float32:
        return Plan(input.shape, input.dtype)
    source, output = per_tensor("input", input), per_tensor("output", context)
    choice = context.choose(input.dtype.name)
    parameters: dict[str, Any] = {}
    if choice.rule in (TABLE_512, FUSED_512):
        largest = np.float32(output.scale) * 32767
        function = tabulated(
            lambda x: np.where(x > 0, 1 / np.sqrt(x), largest), source, output, choice.rule
        )
    else:
        function, parameters = _by_newton(choice.requantization, source.scale, output.scale)

    def steps(values: NDArray[Any]) -> NDArray[Any]:
        x = dtypes.widen(values) - source.zero_point
        require(x.min(initial=0) >= 0, "input is quantized, so it must not be negative")
        return function(x)

    parameters["input_zero_point"] = source.zero_point
    return quantized_plan(context, input, output, steps, parameters, choice)


def _by_newton(rule: quant.Requantization, input_scale: float, output_scale: float) -> Derived:
    real = np.float64 if rule.precision == "float64" else np.float32
    scale = 1 / float(np.sqrt(real(input_scale)) * real(output_scale))
    multiplier, shift = map(int, quant.quantize_multiplier(scale))

    def times(x: Any, multiplier: Any, shift: Any) -> NDArray[Any]:
        if rule in (_AWAY, *_IN_FLOAT32):  # which depends on how the scale is split
            return quant.multiply_by_quantized_multiplier(x, multiplier, shift)
        return rule(x, np.ldexp(np.float64(multiplier), shift - 31))

    def function(x: NDArray[Any]) -> NDArray[Any]:
        root, exponent = inverse_square_root(x)
        fixed = times(1, root, exponent + _FRACTION_BITS)
        return np.where(x > 0, times(fixed, multiplier, shift - _FRACTION_BITS), 2**16)

    return function, {"output_multiplier": multiplier, "output_shift": shift}

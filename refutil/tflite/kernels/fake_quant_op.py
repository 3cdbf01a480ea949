"""FAKE_QUANT."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil import quant
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Context, Plan, Tensor, kernel
from refutil.tflite.kernels._checks import float32_option, require
from refutil.tflite.kernels._unary_samples import MATRIX
from refutil.tflite.samples import Draw, Samples


def _in_floats(x: Traced, scale: float, low: float, high: float) -> Traced:
    def level(values: NDArray[Any]) -> NDArray[Any]:
        """In float32, which decides the side of a tie. NaN takes the lowest level."""
        clamped = np.fmin(np.fmax(values.astype(np.float32), low), high)
        return quant.round_half_away((clamped - low) * (1 / np.float32(scale)))

    return maths.apply("step_function", x.shape, x, function=level) * scale + low


def _samples(draw: Draw) -> Samples:
    yield draw.case("typical", draw.values(MATRIX), min=-5.3, max=6.1)
    yield draw.case("short", draw.values((3,)))
    yield draw.case("no_negatives", draw.values(MATRIX), min=0.0, max=6.0)
    yield draw.case("no_positives", draw.values(MATRIX), min=-6.0, max=0.0)
    for bits in 2, 4, 16:
        yield draw.case(f"bits_{bits}", draw.values(MATRIX), min=-3.1, max=7.0, num_bits=bits)
    eighths = np.round(draw.values(MATRIX, within=20)) / 8
    yield draw.case("ties", eighths, min=-1.625, max=2.125, num_bits=4)


@kernel(
    "FAKE_QUANT",
    types=["float32"],
    options_table="FakeQuantOptions",
    floats=_in_floats,
    samples=_samples,
)
def fake_quant(
    context: Context,
    input: Tensor,
    *,
    min: float = -6.0,
    max: float = 6.0,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> Plan:
    """The nearest of 2**num_bits levels from min to max, which are moved so that 0 is one."""
    low, high = float32_option("min", min), float32_option("max", max)
    require(low <= 0 <= high and low < high, f"[min, max] must hold 0 and more, got [{min}, {max}]")
    require(num_bits in range(1, 17), f"num_bits must be from 1 to 16, got {num_bits}")
    require(not narrow_range, "narrow_range is for weights, and no runtime takes it")
    steps = 2**num_bits - 1
    scale = (np.float32(high) - low) / steps
    below = quant.round_half_away(np.minimum(-low / scale, steps))
    settings = {"scale": scale, "low": -below * scale, "high": (steps - below) * scale}
    return Plan(input.shape, input.dtype, settings={k: float(v) for k, v in settings.items()})

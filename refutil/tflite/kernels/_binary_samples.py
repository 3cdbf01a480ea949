"""The sample cases that ops of two inputs share."""

import math
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.quant import Quantization, Quantized
from refutil.tflite.kernel import EIGHT_BIT, Shape
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import FUSED, REACH, Draw, Sample, Samples, past_int16, saturating

SHAPE = (1, 3, 5, 7)  # 105 elements leave a tail after vectors of 2 to 64
SHAPES: dict[str, tuple[Shape, Shape]] = {
    "typical": (SHAPE, SHAPE),
    "short": ((3,), (3,)),
    "broadcast_scalar_first": ((1,), (3, 7)),
    "broadcast_scalar_second": ((3, 7), (1,)),
    "broadcast_channels": ((1, 2, 2, 19), (19,)),
    "broadcast_both": ((2, 1, 3, 1), (1, 3, 1, 5)),
}
# Kernels broadcast with a loop for each axis, and a shortcut where the axes within it match or
# hold one value. The smaller shape is tried as the first input and as the second.
_IMAGES = (3, 4, 2, 5)
_BROADCASTS: dict[str, tuple[Shape, Shape]] = {
    "value": ((1, 1, 1, 1), _IMAGES),
    "pixel": ((1, 1, 1, 5), _IMAGES),
    "row": ((3, 1, 2, 5), _IMAGES),
    "column": ((3, 4, 1, 5), _IMAGES),
    "image": ((1, 4, 2, 5), _IMAGES),
    "by_pixel": ((3, 4, 2, 1), _IMAGES),
    "by_row": ((1, 4, 1, 1), _IMAGES),
    "by_step": ((2, 4, 1, 1), (2, 4, 1, 5)),
    "by_image": ((3, 1, 1, 1), _IMAGES),
}
ROWS, POOL = 47, 2048
# An eighth of the last bit after the left shift.
_HAIRS = {"uint8": 2.0**-23, "int8": 2.0**-23, "int16": 2.0**-18}


def binary_cases(draw: Draw) -> Samples:
    """For ops that compare or choose, so operands are often equal or next to each other."""
    shared = draw.shared_quantization()
    for name, shapes in SHAPES.items():
        first, second = (draw.values(shape) for shape in shapes)
        second.flat[::2] = draw.rng.choice(first.ravel(), second.flat[::2].size)
        if shapes[0] == shapes[1]:
            second.flat[::3] = first.flat[::3]
        yield draw.case(name, *(Quantized(x, shared) if shared else x for x in (first, second)))
    yield draw.case("close", *(draw.operand(SHAPE, shared, within=2) for _ in range(2)))
    if not (draw.quantized and draw.kernel.rules):
        return
    for end, extreme in draw.extreme_zero_points():
        yield _nearly_equal(draw, ROWS, f"zero_points_{end}", extreme.zero_point)
    yield _nearly_equal(draw, ROWS, "scales_differ")
    yield from rules_apart(draw, _nearly_equal, ROWS, POOL)


def loop_cases(draw: Draw, shared: Quantization | None = None) -> Samples:
    """A length that leaves no tail, and each loop of a broadcast, for int8 kernels."""
    if draw.dtype != np.int8:
        return
    shapes: dict[str, tuple[Shape, Shape]] = {"whole_vectors": ((4, 32), (4, 32))}
    for name, (smaller, larger) in _BROADCASTS.items():
        shapes[f"broadcast_{name}_first"] = smaller, larger
        shapes[f"broadcast_{name}_second"] = larger, smaller
    for name, pair in shapes.items():
        yield draw.case(name, *(draw.operand(shape, shared) for shape in pair))


def sum_cases(draw: Draw, sign: int) -> Samples:
    """For input1 + sign * input2."""
    yield from arithmetic_cases(draw, 2 ** (8 * draw.dtype.itemsize - 2) - 1, may_wrap=sign > 0)
    if not draw.quantized:
        return
    for name, reaches in {"first": (REACH / 50, REACH), "second": (REACH, REACH / 50)}.items():
        operands = (draw.operand(SHAPE, draw.quantization(reach)) for reach in reaches)
        yield draw.case(f"{name}_finer", *operands)
    shared = draw.quantization()
    yield draw.case("equal_scales", *(draw.operand(SHAPE, shared) for _ in "12"), output=shared)

    def rounding(draw: Draw, rows: int) -> Sample:
        # Small inputs make for a fine output and a short shift, so earlier roundings show.
        within = None if draw.ties else draw.steps // 16
        scales = draw.quantization(), draw.quantization(REACH / 2)
        operands = (draw.operand((rows,), each, within) for each in scales)
        return draw.case("rounding", *operands, pot_scale_int16=not draw.ties)

    yield from rules_apart(draw, rounding, ROWS, POOL, with_rivals=True)
    yield from _beside_ties(draw, sign)
    yield from _input_roundings(draw, sign)
    if draw.dtype == np.int16:
        yield from _powers_of_two(draw, sign)
    yield from loop_cases(draw)


def arithmetic_cases(draw: Draw, widest: int, may_wrap: bool) -> Samples:
    """Plain integers stay within `widest`, as C leaves their overflow undefined."""
    plain_integers = dtypes.is_integer(draw.dtype) and not draw.quantized

    def case(name: str, within: float | None, shapes: Any = (SHAPE, SHAPE), **more: Any) -> Sample:
        return draw.case(name, *(draw.operand(shape, within=within) for shape in shapes), **more)

    for name, shapes in SHAPES.items():
        yield case(name, widest if plain_integers else None, shapes)
    for activation in FUSED:
        yield case(activation.lower(), REACH if plain_integers else None, activation=activation)
    if not draw.quantized:
        return
    yield saturating(case("saturation", None))
    yield saturating(case("saturation_relu", None, activation="RELU"))
    if draw.dtype in EIGHT_BIT:
        # LiteRT's own vector loops wrap here, in ADD and MUL: seven elements avoid them.
        shape = (7,) if may_wrap else SHAPE
        shared = draw.quantization()
        yield past_int16(draw.case("past_int16", *(draw.operand(shape, shared) for _ in "12")))
    yield case("small_inputs", math.isqrt(draw.steps) // 3)
    extremes = product(draw.extreme_zero_points(), draw.extreme_zero_points())
    for (end1, first), (end2, second) in extremes:
        operands = draw.operand(SHAPE, first), draw.operand(SHAPE, second)
        yield draw.case(f"zero_points_{end1}_{end2}", *operands)


def nonzero(operand: NDArray[Any] | Quantized) -> NDArray[Any] | Quantized:
    """With the next value in the place of each zero, which must not be the greatest."""
    if not isinstance(operand, Quantized):
        return np.asarray(operand + (operand == 0))
    values, quantization = np.asarray(operand.values), operand.quantization
    return Quantized(values + (values == quantization.zero_point), quantization)


def _beside_ties(draw: Draw, sign: int) -> Samples:
    """Odd sums times a hair more or less than a half, which shows the first rounding's last bit.

    A sum of n misses its tie by n / 16 of that bit.
    """
    hair = _HAIRS[draw.dtype.name]
    shared = replace(draw, ties=True).quantization()
    sums = np.arange(-ROWS, ROWS - 1, 2)
    second = draw.rng.integers(-40, 40, ROWS)
    first = sums - sign * second
    operands = [
        Quantized((x + shared.zero_point).astype(draw.dtype), shared) for x in (first, second)
    ]
    for side, factor in {"below": 1 + hair, "above": 1 - hair}.items():
        output = Quantization(2 * shared.scale * factor, shared.zero_point)
        yield draw.case(f"just_{side}_ties", *operands, output=output, pot_scale_int16=False)


def _input_roundings(draw: Draw, sign: int) -> Samples:
    """Sums that miss a tie only by the last bits of the finer input's own rescale.

    Its scale is a hair over a quarter of the other's, which adds 1/64 of such a bit for each step.
    Every odd value is tried, in a positive sum and in a negative one.
    """
    hair = _HAIRS[draw.dtype.name]
    coarse = replace(draw, ties=True).quantization()
    fine = Quantization(coarse.scale / 4 * (1 + hair), draw.quantization().zero_point)
    output = Quantization(coarse.scale / 2, draw.quantization().zero_point)
    odd = np.tile(np.arange(-103, 104, 2), 2)
    offsets = np.repeat([1, -1], odd.size // 2) * draw.rng.integers(3, 30, odd.size)
    cancelling = odd // 4 * -sign
    finer, coarser = (
        Quantized((x + each.zero_point).astype(draw.dtype), each)
        for x, each in ((odd, fine), (cancelling + offsets, coarse))
    )
    for name, operands in {"first": (finer, coarser), "second": (coarser, finer)}.items():
        yield draw.case(f"{name}_rescale", *operands, output=output, pot_scale_int16=False)


def _powers_of_two(draw: Draw, sign: int) -> Samples:
    """LiteRT's other path for int16, and scales on either side of its test for that path."""

    def case(name: str, scales: tuple[float, ...], shapes: Any = None, **options: Any) -> Sample:
        *inputs, output = map(Quantization, scales)
        operands = map(draw.operand, shapes or (SHAPE, SHAPE), inputs)
        return draw.case(name, *operands, output=output, **options)

    def rounding(draw: Draw, rows: int) -> Sample:
        return case("pot_rounding", (2**-13, 2**-11, 2**-11), ((rows,), (rows,)))

    yield from rules_apart(draw, rounding, ROWS, POOL)
    yield case("pot_second_finer", (2**-11, 2**-12, 2**-11))
    yield case("pot_relu6", (2**-12, 2**-15, 2**-12), activation="RELU6")
    yield case("pot_scale_one", (0.5, 1, 1))
    yield case("pot_nearly", (2**-12 * 1.0004, 2**-11, 2**-11 * 0.9996))
    yield case("pot_not_quite", (2**-12 * 1.002, 2**-11, 2**-11))
    yield case("pot_output_only", (draw.scale_near(0.5), draw.scale_near(0.5), 1))
    yield case("pot_inputs_only", (0.5, 1, draw.scale_near(1)))
    yield case("pot_turned_off", (2**-12, 2**-11, 2**-11), pot_scale_int16=False)
    if sign < 0:  # LiteRT aborts on such an ADD
        yield case("pot_broadcast", (2**-11, 2**-13, 2**-11), SHAPES["broadcast_both"])


def _nearly_equal(
    draw: Draw, rows: int, name: str = "rounding", zero_point: int | None = None
) -> Sample:
    """Real values within a step or two. Scales are under 1, from which runtimes abort."""
    reach = draw.steps / 2**11
    first, second = (draw.quantization(reach * factor, zero_point) for factor in (1, 2))
    values = draw.values((rows,))
    real = quant.dequantize(values, first) + second.scale * draw.rng.normal(size=rows)
    near = quant.quantize(real.astype(np.float32), second, draw.dtype)
    return draw.case(name, Quantized(values, first), Quantized(near, second))

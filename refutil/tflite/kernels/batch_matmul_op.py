"""BATCH_MATMUL."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.errors import NotApplicableError
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.quant import (
    DOUBLE_ROUNDING_AWAY,
    FLOAT32_EVEN,
    SINGLE_ROUNDING_16,
    Quantization,
    Quantized,
    Rule,
)
from refutil.tflite.kernel import Context, Plan, Rules, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import per_tensor, quantization_of, require, require_type
from refutil.tflite.kernels._hybrid import (
    hybrid_rules,
    hybrid_variant,
    is_hybrid,
    real_weights,
    rounded_input,
    weight_scales,
)
from refutil.tflite.rule_solver import rules_apart
from refutil.tflite.samples import Draw, Sample, Samples, past_int16, saturating

_AWAY, _NARROW = DOUBLE_ROUNDING_AWAY, SINGLE_ROUNDING_16
# Earlier releases of the runtimes multiply the two scales in float32.
_EARLIER = {each: [each.with_precision("float32-product")] for each in (_AWAY, _NARROW)}

_CASES: dict[str, tuple[Shape, Shape, dict[str, Any]]] = {
    "typical": ((2, 5, 7), (2, 7, 19), {}),
    "matrices": ((3, 19), (19, 5), {}),
    "adj_x": ((2, 7, 3), (2, 7, 5), {"adj_x": True}),
    "adj_y": ((1, 2, 4, 9), (1, 2, 4, 9), {"adj_y": True}),
    "both_adjoint": ((5, 5), (5, 5), {"adj_x": True, "adj_y": True}),
    "shared_y": ((2, 3, 2, 7), (7, 5), {}),
    "broadcast": ((2, 1, 3, 4), (3, 4, 5), {}),
    "deep": ((2, 259), (259, 5), {}),
}
_DEPTH = 603


@dataclass(frozen=True)
class _Product:
    """Which operands are transposed, and the result's shape."""

    adj_x: bool
    adj_y: bool
    shape: Shape

    @classmethod
    def of(cls, x: Tensor, y: Tensor, adj_x: bool, adj_y: bool) -> "_Product":
        require(min(x.ndim, y.ndim) >= 2, f"x {x} and y {y} must have at least 2 dimensions")
        rows, depth = x.shape[-2:][:: -1 if adj_x else 1]
        y_depth, columns = y.shape[-2:][:: -1 if adj_y else 1]
        require(depth == y_depth, f"x {x} has rows of {depth}, but y {y} has columns of {y_depth}")
        try:
            batches = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
        except ValueError:
            raise NotApplicableError(f"the batches of x {x} and y {y} do not broadcast") from None
        return cls(adj_x, adj_y, (*batches, rows, columns))

    def exact(
        self, x: NDArray[Any], y: NDArray[Any], zero_points: tuple[int, int] = (0, 0)
    ) -> NDArray[np.int64]:
        """float64 holds every sum of up to 2**23 products of int16s."""
        x, y = (each - np.float64(zero) for each, zero in zip((x, y), zero_points, strict=True))
        x, y = _transposed(x) if self.adj_x else x, _transposed(y) if self.adj_y else y
        return np.asarray(x @ y).astype(np.int64)


def _transposed(matrices: NDArray[Any]) -> NDArray[Any]:
    return matrices.swapaxes(-1, -2)


def _in_floats(
    x: Traced, y: Traced, *, product: _Product, hybrid: tuple[Rule, Quantization] | None = None
) -> Traced:
    batches = product.shape[:-2]
    if product.adj_x:
        x = maths.exactly(_transposed, (*x.shape[:-2], *x.shape[:-3:-1]), x)
    if hybrid:
        x, y = rounded_input(x, hybrid[0]), real_weights(y, hybrid[1])

    def broadcast(operand: Traced) -> Traced:
        shape = (*batches, *operand.shape[-2:])
        return maths.exactly(partial(np.broadcast_to, shape=shape), shape, operand)

    rank, leading = len(batches), tuple(range(len(batches)))
    numbers = (((rank + 1,), (rank + product.adj_y,)), (leading, leading))
    return maths.apply(
        "dot_general", product.shape, broadcast(x), broadcast(y), dimension_numbers=numbers
    )


def _samples(draw: Draw) -> Samples:
    widens = draw.output_dtype == np.int32

    def case(
        draw: Draw, name: str, x: Shape, y: Shape, within: int | None = None, **options: Any
    ) -> Sample:
        source, weights = (
            draw.quantization(zero_point=zero) if draw.quantized else None
            for zero in (0 if widens else None, 0)
        )
        operands = draw.operand(x, source, within), draw.operand(y, weights, within)
        return draw.case(name, *operands, **options)

    def rounding(draw: Draw, rows: int) -> Sample:
        # Small sums keep the shift short, so that there are many ties.
        return case(draw, "rounding", (rows, 3, 2), (rows, 2, 19), draw.steps // 16)

    for name, (x, y, options) in _CASES.items():
        yield case(draw, name, x, y, **options)
    if widens or not draw.quantized:
        return
    yield saturating(case(draw, "saturation", *_CASES["typical"][:2]))
    if draw.has_zero_points:
        yield draw.case("y_zero_point", draw.operand((2, 5, 7)), draw.operand((2, 7, 19)))
    yield from rules_apart(draw, rounding, 2, pool=32)
    if draw.has_zero_points:
        yield past_int16(case(draw, "past_int16", *_CASES["deep"][:2]))
        yield _largest_sums(draw)


def _largest_sums(draw: Draw) -> Sample:
    """The largest products, which share a sign, so that sums pass 2**24."""
    low, high = draw.ends
    x = draw.values((2, _DEPTH), around=high, within=4)
    y = np.tile(np.array([high, -high, high], draw.dtype), (_DEPTH, 1))
    source, weights = (draw.quantization(zero_point=zero) for zero in (low, 0))
    return draw.case("largest_sums", Quantized(x, source), Quantized(y, weights))


@kernel(
    "BATCH_MATMUL",
    types=["float32", "float16", "int8", "int8->int32", "int16"],
    options_table="BatchMatMulOptions",
    rules={
        "int8": Rules(_AWAY, xnnpack=FLOAT32_EVEN, others=_EARLIER[_AWAY]),
        "int16": Rules(_NARROW, others=_EARLIER[_NARROW]),
        **hybrid_rules(delegated=True),
    },
    floats=_in_floats,
    samples=_samples,
)
def batch_matmul(
    context: Context,
    x: Tensor,
    y: Tensor,
    *,
    adj_x: bool = False,
    adj_y: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> Plan:
    """x @ y, with batches that broadcast. An int32 result is the sum of the stored products."""
    require_type("y", y, *dict.fromkeys([x.dtype.name, "int8"]))
    product = _Product.of(x, y, adj_x, adj_y)
    if is_hybrid(x, y):
        weights = weight_scales("y", y, axis=y.ndim - 1 - adj_y)
        choice = context.choose(hybrid_variant(asymmetric_quantize_inputs))
        settings = {"product": product, "hybrid": (choice.rule, weights)}
        return Plan(product.shape, x.dtype, choice=choice, settings=settings)
    if dtypes.is_float(x.dtype):
        require_type("y", y, x.dtype.name)
        return Plan(product.shape, x.dtype, settings={"product": product})
    if context.dtype == np.int32:
        return Plan(product.shape, context.dtype, product.exact)
    source, output = per_tensor("x", x), per_tensor("output", context)
    weights = quantization_of("y", y)
    columns, y_zero = y.ndim - 1 - adj_y, weights.zero_points[0]
    require(
        not weights.per_channel or (weights.axis == columns and not any(weights.zero_points)),
        f"y must have one scale, or scales along axis {columns} and zero points of 0",
    )
    require(x.dtype == np.int8 or not y_zero, "x is int16, so the zero point of y must be 0")
    choice = context.delegated_if(not y_zero).choose(x.dtype.name)
    scales = source.scale, weights.scales if weights.per_channel else weights.scale, output.scale
    scale = choice.requantization.prepare(*scales)
    offsets = {
        "x_offset": -source.zero_point,
        "y_offset": -y_zero,
        "output_offset": output.zero_point,
    }
    return Plan(
        product.shape,
        context.dtype,
        partial(product.exact, zero_points=(source.zero_point, y_zero)),
        lambda sums: scale(sums) + output.zero_point,
        dtypes.integer_range(context.dtype),
        offsets | choice.requantization.parameters(*scales),
        choice=choice,
    )

"""What ADD, SUB, MUL and their kin share."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.quant import DOUBLE_ROUNDING_AWAY, Quantization, Requantization, Rule
from refutil.quant.fixed_point import Integers
from refutil.quant.rules import Rescale
from refutil.tflite.kernel import EIGHT_BIT, QUANTIZED, Context, Plan, Rules, Tensor
from refutil.tflite.kernels._checks import broadcast_shape, per_tensor, require
from refutil.tflite.kernels._limits import FUSED_SUM, INFINITIES, activated_float, activation_range
from refutil.tflite.kernels._vector_add import VECTOR_ADD, vector_loop

Binary: TypeAlias = Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]
Scales: TypeAlias = tuple[Quantization, Quantization, Quantization]
Derived: TypeAlias = tuple[Binary, dict[str, int]]

POWER_OF_TWO = Rule(
    "power-of-two", "the finer input is shifted right, with ties away from zero, before combining"
)


def sum_rules(litert: Rule) -> dict[str, Rules]:
    """The rules of ADD or SUB, given that of LiteRT's optimized kernel on the general path."""
    return INFINITIES | {
        "8-bit": Rules(DOUBLE_ROUNDING_AWAY, litert=litert, xnnpack=FUSED_SUM),
        "int16": Rules(DOUBLE_ROUNDING_AWAY, litert=litert),
        "int16, power-of-two scales": Rules(POWER_OF_TWO, tflm=DOUBLE_ROUNDING_AWAY),
    }


def is_plain(context: Context, input1: Tensor, input2: Tensor) -> bool:
    """Whether the numbers stand for themselves. int16 does if nothing has a scale."""
    if input1.dtype == np.int16:
        return not any(each.quantization for each in (input1, input2, context))
    return input1.dtype not in QUANTIZED


def unquantized(
    function: Binary, context: Context, input1: Tensor, input2: Tensor, activation: str
) -> Plan:
    """Floats and plain integers. Integers wrap before the activation clamps them."""
    shape = broadcast_shape(input1, input2)
    if dtypes.is_float(input1.dtype):
        return activated_float(context, shape, activation)
    return Plan(
        shape, input1.dtype, function, limits=quant.activation_range(activation, input1.dtype)
    )


def quantizations(context: Context, input1: Tensor, input2: Tensor, *, strict: bool) -> Scales:
    """If `strict`, a zero point of int16 must be 0."""
    read = partial(per_tensor, symmetric=strict)
    return read("input1", input1), read("input2", input2), read("output", context)


def offsets(scales: Scales) -> dict[str, int]:
    first, second, output = scales
    return {
        "input1_offset": -first.zero_point,
        "input2_offset": -second.zero_point,
        "output_offset": output.zero_point,
    }


def require_divisor(values: NDArray[Any]) -> NDArray[Any]:
    require(values.all(), "input2 must not hold a zero, as only floats can be divided by it")
    return values


def add_or_sub(
    function: np.ufunc,
    context: Context,
    input1: Tensor,
    input2: Tensor,
    activation: str,
    pot_scale_int16: bool,
) -> Plan:
    """Quantized ADD or SUB."""
    if (input1.quantization is None) != (input2.quantization is None):
        return _with_unscaled_zeros(function, context, input1, input2, activation, pot_scale_int16)
    shape = broadcast_shape(input1, input2)
    # Only LiteRT insists that int16 is symmetric.
    lenient = context.profile in ("tflm", "single-rounding") or context.override is not None
    scales = quantizations(context, input1, input2, strict=not lenient)
    context = context.delegated_if(all(2**-10 <= each < 2**8 for each in _float32_ratios(scales)))
    choice = context.choose(_variant(context, scales, pot_scale_int16))
    rule = choice.rule
    if rule == FUSED_SUM:
        compute, parameters = _fused(function, scales)
    elif rule == POWER_OF_TWO:
        compute, parameters = _power_of_two(function, scales)
    else:
        rounding = rule if isinstance(rule, Requantization) else DOUBLE_ROUNDING_AWAY
        compute, parameters = _general(function, scales, context.dtype, rounding)
    compute = _tabulated(compute, context.dtype, math.prod(shape))
    if rule == VECTOR_ADD:
        compute = _with_vector_loop(compute, scales, input1, input2)
    return Plan(
        shape,
        context.dtype,
        compute,
        limits=activation_range(context, activation, rule),
        parameters=offsets(scales) | parameters,
        choice=choice,
    )


def _with_unscaled_zeros(
    function: np.ufunc, context: Context, input1: Tensor, input2: Tensor, *options: Any
) -> Plan:
    """The converter gives a FILL of int16 zeros no scale. Zeros mean the same at any scale."""
    slot = int(input2.quantization is None)
    why_not = f"input{slot + 1} is {input1.dtype}, so it needs a scale and a zero point"
    require(input1.dtype == np.int16, why_not)
    shared = input1.quantization or input2.quantization
    first, second = (replace(each, quantization=shared) for each in (input1, input2))
    plan = add_or_sub(function, context, first, second, *options)

    def compute(*operands: NDArray[Any]) -> Any:
        require(not operands[slot].any(), f"{why_not}, unless it holds only zeros")
        return plan.computed(*operands)

    return replace(plan, compute=compute)


def _variant(context: Context, scales: Scales, pot_scale_int16: bool) -> str:
    if context.dtype != np.int16:
        return "8-bit"
    if pot_scale_int16 and all(is_power_of_two(each.scale) for each in scales):
        return "int16, power-of-two scales"
    return "int16"


def _float32_ratios(scales: Scales) -> list[float]:
    *inputs, output = (each.scale for each in scales)
    return [float(dtypes.round_to(scale / output, np.float32)) for scale in inputs]


def _tabulated(compute: Binary, dtype: dtypes.DType, size: int) -> Binary:
    """Looks up 8-bit results in a table of every pair, if there are enough to repay building it."""
    if dtype not in EIGHT_BIT or size < 4096:
        return compute

    @cache
    def table() -> NDArray[Any]:
        every = np.arange(256, dtype=np.uint8).view(dtype)
        return compute(every[:, None], every).ravel()

    def look_up(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
        pairs: NDArray[np.uint16] = first.view(np.uint8) * np.uint16(256) + second.view(np.uint8)
        return table().take(pairs)

    return look_up


def _with_vector_loop(tail: Binary, scales: Scales, input1: Tensor, input2: Tensor) -> Binary:
    whole, for_input = vector_loop(input1.shape, input2.shape, input1.dtype)
    vector, _ = _general(np.add, scales, input1.dtype, DOUBLE_ROUNDING_AWAY, for_input)
    vector = _tabulated(vector, input1.dtype, whole.size)
    return lambda first, second: np.where(whole, vector(first, second), tail(first, second))


def _general(
    function: np.ufunc,
    scales: Scales,
    dtype: dtypes.DType,
    rule: Requantization,
    for_input: Callable[[float], Rescale] | None = None,
) -> Derived:
    """Shifts both inputs left, brings them to twice the larger scale, combines and rescales.

    `for_input` rescales the inputs, if `rule` does not.
    """
    output, left_shift = scales[2], 15 if dtype == np.int16 else 20
    terms, unit, parameters = at_common_scale(scales, left_shift, for_input or rule.prepare)
    rescale = rule.prepare(unit, 1.0, output.scale)

    def compute(input1: NDArray[Any], input2: NDArray[Any]) -> NDArray[Any]:
        return rescale(function(*terms(input1, input2)).astype(np.int32)) + output.zero_point

    return compute, parameters | DOUBLE_ROUNDING_AWAY.parameters(unit, 1.0, output.scale)


def at_common_scale(
    scales: Scales, left_shift: int, for_input: Callable[[float], Rescale]
) -> tuple[Callable[..., list[Integers]], float, dict[str, int]]:
    """A function that rescales both inputs to one unit; that unit; and the parameters.

    The unit is twice the larger scale, less `left_shift` bits.
    """
    inputs = scales[:2]
    common = 2 * max(each.scale for each in inputs)
    rescales = [for_input(each.scale / common) for each in inputs]

    def terms(*operands: NDArray[Any]) -> list[Integers]:
        return [
            rescale((values.astype(np.int32) - each.zero_point) << left_shift)
            for values, each, rescale in zip(operands, inputs, rescales, strict=True)
        ]

    parameters = {"left_shift": left_shift}
    for name, each in zip(("input1", "input2"), inputs, strict=True):
        multiplier, shift = quant.quantize_multiplier(each.scale / common)
        parameters |= {f"{name}_multiplier": int(multiplier), f"{name}_shift": int(shift)}
    return terms, common / 2**left_shift, parameters


def _fused(function: np.ufunc, scales: Scales) -> Derived:
    first, second, output = scales
    ratios = _float32_ratios(scales)
    shift = 21 - math.frexp(max(ratios))[1]
    multiplier1, multiplier2 = (round(ratio * 2**shift) for ratio in ratios)

    def compute(input1: NDArray[Any], input2: NDArray[Any]) -> NDArray[Any]:
        term1 = (input1.astype(np.int64) - first.zero_point) * multiplier1
        term2 = (input2.astype(np.int64) - second.zero_point) * multiplier2
        return quant.rounding_shift_right(function(term1, term2), shift) + output.zero_point

    multipliers = {"input1_multiplier": multiplier1, "input2_multiplier": multiplier2}
    return compute, multipliers | {"output_shift": -shift}


def _power_of_two(function: np.ufunc, scales: Scales) -> Derived:
    require(not any(offsets(scales).values()), "on the power-of-two path, zero points must be 0")
    first, second, output = (round(math.log2(each.scale)) for each in scales)
    require(
        max(first, second) == output,
        "with pot_scale_int16 and power-of-two scales, one input must have the output's scale and "
        f"the other none coarser; got 2**{first} and 2**{second} into 2**{output}",
    )

    def compute(input1: NDArray[Any], input2: NDArray[Any]) -> NDArray[Any]:
        term1 = quant.rounding_divide_by_pot(input1, output - first)
        term2 = quant.rounding_divide_by_pot(input2, output - second)
        return np.asarray(function(term1, term2))

    return compute, {"input1_shift": first - output, "input2_shift": second - output}


def is_power_of_two(scale: float) -> bool:
    """To within 1e-3 in the exponent, computed in float32 as LiteRT does."""
    exponent = np.float32(math.log(scale)) * (np.float32(1) / np.float32(math.log(2)))
    return bool(abs(exponent - np.rint(exponent)) < np.float32(1e-3))

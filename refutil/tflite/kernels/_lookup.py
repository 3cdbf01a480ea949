"""Quantized ops that look their results up in a table, which Prepare fills in float32."""

from typing import Any

import numpy as np

from literal import dtypes
from refutil import quant
from refutil.quant import Quantization, Rule, tables
from refutil.quant.fixed_point import Integers
from refutil.quant.tables import Function
from refutil.tflite.kernel import Context, Plan, Rules, Tensor
from refutil.tflite.kernels._checks import per_tensor
from refutil.tflite.kernels._multiply_add import fused, unfused
from refutil.tflite.kernels._unary import like_libm, quantized_plan

TABLE_AWAY = Rule("table-away", "the function of each input in float32, with ties away from zero")
TABLE_EVEN = Rule("table-even", "the function rounded once to float32, then with ties to even")
FUSED_EVEN = Rule("table-even-fused", "table-even, with the zero point in a fused multiply-add")
TABLE_512 = Rule("table-512", "straight lines between 513 float32 samples of the function")
FUSED_512 = Rule("table-512-fused", "table-512, built with fused multiply-adds")

TABLES = {"8-bit": Rules(TABLE_AWAY), "int16": Rules(TABLE_512, litert_arm64=FUSED_512)}

_FAR_OUT = 2.0**100  # saturates, and leaves float32 room to add and subtract


def lookup_plan(context: Context, input: Tensor, function: Function, **settings: Any) -> Plan:
    """`function` takes and gives float32. `settings` are for the maths of a float op."""
    if dtypes.is_float(input.dtype):
        return Plan(input.shape, input.dtype, settings=settings)
    source, output = per_tensor("input", input), per_tensor("output", context)
    choice = context.choose("int16" if input.dtype == np.int16 else "8-bit")
    steps = tabulated(function, source, output, choice.rule)
    return quantized_plan(
        context,
        input,
        output,
        lambda values: steps(dtypes.widen(values) - source.zero_point),
        {"input_zero_point": source.zero_point},
        choice,
    )


def tabulated(
    function: Function, source: Quantization, output: Quantization, rule: Rule
) -> Function:
    """From steps of the input to steps of the output, both without their zero points."""
    with np.errstate(all="ignore"):
        if rule in (TABLE_512, FUSED_512):
            table = _int16_table(function, source.scale, output.scale, rule)
            return lambda centred: tables.look_up_int16(table, centred)
        table = _byte_table(function, source.scale, output, rule)
    return lambda centred: table[centred + 255]


def _byte_table(function: Function, scale: float, output: Quantization, rule: Rule) -> Integers:
    x = np.arange(-255, 256, dtype=np.float32) * scale
    per_unit = 1 / np.float32(output.scale)
    if rule not in (TABLE_EVEN, FUSED_EVEN):
        return quant.round_half_away(np.clip(function(x) * per_unit, -512, 512)).astype(np.int64)
    multiply_add = fused if rule == FUSED_EVEN else unfused
    steps = multiply_add(like_libm(function, x), per_unit, output.zero_point)
    return np.asarray(np.rint(steps.clip(-512, 512)) - output.zero_point, np.int64)


def _int16_table(
    function: Function, input_scale: float, output_scale: float, rule: Rule
) -> Integers:
    ends = np.array([-(2**15), 2**15 - 1], np.float32)
    (first, last), (least, greatest) = ends * input_scale, ends * output_scale
    step = (last - first) / 512
    product = np.float64 if rule == FUSED_512 else np.float32  # float64 holds it exactly
    starts = (first + np.arange(513, dtype=product) * step).astype(np.float32)
    points = np.append(np.stack([starts[:-1], starts[:-1] + step / 2], axis=1), [starts[-1], last])
    samples = function(points).astype(product) * (2**16 / (greatest - least))
    table = tables.from_samples(np.clip(samples[:-1], -_FAR_OUT, _FAR_OUT), "float32")
    # The last entry is taken at the very end, which the 512 steps may miss by a rounding.
    table[-1] = quant.round_half_away(np.clip(np.float32(samples[-1]), -(2**15), 2**15 - 1))
    return table

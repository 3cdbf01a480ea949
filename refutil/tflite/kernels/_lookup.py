"""Quantized ops that look their results up in a table, which Prepare fills in float32."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.quant import Quantization, Quantized, Rule, tables
from refutil.quant.fixed_point import Integers
from refutil.quant.tables import Function
from refutil.tflite.kernel import Context, Plan, Rules, Tensor
from refutil.tflite.kernels._checks import per_tensor
from refutil.tflite.kernels._unary import like_libm, quantized_plan
from refutil.tflite.samples import Sample

TABLE_AWAY = Rule("table-away", "the function of each input in float32, with ties away from zero")
TABLE_EVEN = Rule("table-even", "the function rounded once to float32, then with ties to even")
TABLE_512 = Rule("table-512", "straight lines between 513 float32 samples of the function")

TABLES = {"8-bit": Rules(TABLE_AWAY), "int16": Rules(TABLE_512)}

_FAR_OUT = 2.0**100  # saturates, and leaves float32 room to add and subtract
_LIBM_ERROR = 2.0**-22  # two to four ULPs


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
        if rule == TABLE_512:
            table = _int16_table(function, np.float32(source.scale), np.float32(output.scale))
            return lambda centred: tables.look_up_int16(table, centred)
        table = _byte_table(function, source.scale, output, rule)
    return lambda centred: table[centred + 255]


def _byte_table(function: Function, scale: float, output: Quantization, rule: Rule) -> Integers:
    x = np.arange(-255, 256, dtype=np.float32) * scale
    real = like_libm(function, x) if rule == TABLE_EVEN else function(x)
    scaled = np.clip(real * (1 / np.float32(output.scale)), -512, 512)
    if rule == TABLE_EVEN:
        return np.asarray(np.rint(scaled + output.zero_point) - output.zero_point, np.int64)
    return quant.round_half_away(scaled).astype(np.int64)


def _int16_table(function: Function, input_scale: np.float32, output_scale: np.float32) -> Integers:
    first, last = input_scale * -32768, input_scale * 32767
    step = (last - first) / 512
    starts = first + np.arange(513, dtype=np.float32) * step
    points = np.append(np.stack([starts[:-1], starts[:-1] + step / 2], axis=1), starts[-1])
    per_unit = 65536 / (output_scale * 32767 + output_scale * 32768)
    samples = np.clip(function(np.append(points, last)) * per_unit, -_FAR_OUT, _FAR_OUT)
    table = tables.int16_table(lambda _: samples[:-1] / 2**15, 0, 1, "float32")
    # The last entry is taken at the very end, which the 512 steps may miss by a rounding.
    table[-1] = np.clip(quant.round_half_away(samples[-1]), -(2**15), 2**15 - 1)
    return table


def for_any_libm(sample: Sample, function: Function) -> Sample:
    """The sample without the inputs whose results hang on the last bits of `function`.

    Runtimes fill their tables with the C library's functions, and those bits vary with it.
    """
    (input,), rule = sample.operands, sample.prepare()[0].rule
    assert isinstance(input, Quantized) and sample.output and rule
    source, output = input.quantization, sample.output
    centred = dtypes.widen(input.values) - source.zero_point

    def result(errors: NDArray[Any]) -> NDArray[Any]:
        def perturbed(x: NDArray[Any]) -> NDArray[Any]:
            return np.asarray(function(x) * np.resize(1 + errors, x.shape), x.dtype)

        return tabulated(perturbed, source, output, rule)(centred)

    # An entry for int16 rises with the samples at it and midway, and falls with the next one.
    signs = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, -1, 1]])
    results = np.array([result(each * _LIBM_ERROR) for each in (*signs, *-signs)])
    steady = (results == results[0]).all(axis=0)
    values = np.where(steady, input.values, input.values[steady][0])
    return replace(sample, operands=(Quantized(values, source),))

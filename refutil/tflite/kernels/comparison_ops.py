"""EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER and GREATER_EQUAL."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil import ops
from refutil.quant import DOUBLE_ROUNDING_AWAY, Quantization, Requantization, Rule
from refutil.tflite.kernel import QUANTIZED, Context, Kernel, Plan, Rules, Tensor, kernel
from refutil.tflite.kernels._binary_samples import binary_cases
from refutil.tflite.kernels._checks import EVERY_TYPE, broadcast_shape, per_tensor

EXACT = Rule("exact", "the real values are compared, with no rounding")

_LEFT_SHIFT = 8  # runtimes round both sides to multiples of 2**-8, so near values may tie
_ROUNDED = Rules(DOUBLE_ROUNDING_AWAY, others=[EXACT])
_LARGE = "a scale of 1 or more"  # runtimes abort, or compare garbage


def _comparison(opcode: str, relation: np.ufunc, symbol: str) -> Kernel:
    def prepare(context: Context, input1: Tensor, input2: Tensor) -> Plan:
        shape = broadcast_shape(input1, input2)
        quantized = input1.quantization or input2.quantization
        if not quantized or input1.dtype not in QUANTIZED:
            return Plan(shape, context.dtype, relation)
        first = per_tensor("input1", input1, symmetric=False)
        second = per_tensor("input2", input2, symmetric=False)
        variant = "int16" if input1.dtype == np.int16 else "8-bit"
        choice = context.choose(variant if max(first.scale, second.scale) < 1 else _LARGE)
        rule = choice.rule

        def compute(lhs: NDArray[Any], rhs: NDArray[Any]) -> NDArray[Any]:
            return ops.apply_binary(relation, _real(lhs, first, rule), _real(rhs, second, rule))

        parameters = _parameters("input1", first, rule) | _parameters("input2", second, rule)
        return Plan(shape, context.dtype, compute, parameters=parameters, choice=choice)

    prepare.__name__, prepare.__doc__ = opcode.lower(), f"input1 {symbol} input2, broadcast."
    orders = relation not in (np.equal, np.not_equal)
    return kernel(
        opcode,
        types=[
            f"{name}->bool" for name in (*EVERY_TYPE, "float16") if not (orders and name == "bool")
        ],
        options_table=f"{opcode.title().replace('_', '')}Options",
        rules={
            "8-bit": _ROUNDED,
            "int16": Rules(EXACT) if orders else _ROUNDED,
            _LARGE: Rules(EXACT),
        },
        samples=binary_cases,
    )(prepare)


def _real(values: NDArray[Any], quantization: Quantization, rule: Rule) -> NDArray[Any]:
    """The real values, in a unit that depends on the rule alone."""
    centred = values.astype(np.int64) - quantization.zero_point
    if isinstance(rule, Requantization):
        return rule(centred << _LEFT_SHIFT, quantization.scale)
    return centred * quantization.scale


def _parameters(name: str, quantization: Quantization, rule: Rule) -> dict[str, Any]:
    parameters = {f"{name}_offset": -quantization.zero_point}
    if isinstance(rule, Requantization):
        derived = rule.parameters(quantization.scale)
        parameters |= {key.replace("output", name): value for key, value in derived.items()}
        parameters["left_shift"] = _LEFT_SHIFT
    return parameters


equal = _comparison("EQUAL", np.equal, "==")
not_equal = _comparison("NOT_EQUAL", np.not_equal, "!=")
less = _comparison("LESS", np.less, "<")
less_equal = _comparison("LESS_EQUAL", np.less_equal, "<=")
greater = _comparison("GREATER", np.greater, ">")
greater_equal = _comparison("GREATER_EQUAL", np.greater_equal, ">=")

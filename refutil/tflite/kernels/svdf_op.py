"""SVDF."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.quant import DOUBLE_ROUNDING_AWAY
from refutil.tflite.kernel import Constant, Context, Plan, Rules, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import per_tensor, require, require_positive, require_type
from refutil.tflite.kernels._recurrent import (
    FLOAT_OR_HYBRID,
    HYBRID_RULES,
    HYBRID_WEIGHTS,
    Operands,
    Weighing,
    activated,
    integers,
    joined,
    multiplier_and_shift,
    operand,
    present,
    require_activation,
    require_layout,
    symmetric,
    with_states,
)
from refutil.tflite.kernels._recurrent_samples import svdf_cases
from refutil.tflite.plan import Variable

# Upstream's source reads as if the scales were worked out in float32. Its wheels use float64.
_INTEGER_RULES = Rules(
    DOUBLE_ROUNDING_AWAY, others=[DOUBLE_ROUNDING_AWAY.with_precision("float32")]
)


def _in_floats(
    *operands: Traced | None, weighing: Weighing, rank: int, activation: str
) -> list[Traced]:
    values = weighing.real(present(svdf.operands, operands))
    input, weights_time, state = values["input"], values["weights_time"], values["state"]
    batch, (filters, memory) = input.shape[0], weights_time.shape
    features = maths.dot_rows(weighing.rounded(input), values["weights_feature"])
    features = features.reshape(batch, filters, 1)
    history = maths.exactly(_shifted, (batch, filters, memory), state, features)
    terms = (history * weights_time).reshape(batch, filters // rank, rank * memory)
    if bias := values.get("bias"):
        biases = maths.exactly(lambda x: np.tile(x, batch), [batch * filters // rank], bias)
        terms = joined([biases.reshape(*terms.shape[:2], 1), terms], 2)
    output = activated(terms.sum(2).reshape(batch, filters // rank), activation)
    return [output, history.reshape(*state.shape)]


def _shifted(state: NDArray[Any], features: NDArray[Any]) -> NDArray[Any]:
    """Each filter forgets its oldest feature, and gains the new one."""
    return np.concatenate([state.reshape(*features.shape[:2], -1)[..., 1:], features], axis=2)


@kernel(
    "SVDF",
    types=["float32", "int8"],
    options_table="SVDFOptions",
    rules={"int8": _INTEGER_RULES, **HYBRID_RULES},
    floats=_in_floats,
    samples=svdf_cases,
    weights=HYBRID_WEIGHTS,
)
def svdf(
    context: Context,
    input: Tensor,
    weights_feature: Constant,
    weights_time: Constant,
    bias: Constant | None = None,
    state: Variable | None = None,
    *,
    rank: int = 1,
    activation: str = "NONE",
    asymmetric_quantize_inputs: bool = False,
) -> list[Plan]:
    """Filters the input, then each filter's last results. A unit sums `rank` filters."""
    operands = present(svdf.operands, [input, weights_feature, weights_time, bias, state])
    require_positive(rank=rank)
    require_activation(activation)
    batch, depth = operand(operands, "input", 2).shape
    filters, memory = operand(operands, "weights_time", 2).shape
    require(filters % rank == 0, f"rank {rank} must divide the number of filters, {filters}")
    is_float = input.dtype == np.float32
    require_type(
        "weights_time", weights_time, *(FLOAT_OR_HYBRID if is_float else ("int16", "int8"))
    )
    stored = weights_time.dtype.name
    layout: dict[str, tuple[Shape, list[str]]] = {
        "weights_feature": ((filters, depth), [stored if is_float else "int8"]),
        "weights_time": (weights_time.shape, [stored]),
        "state": ((batch, filters * memory), ["float32" if is_float else stored]),
    }
    if bias is not None:
        layout["bias"] = (filters // rank,), ["float32" if is_float else "int32"]
    require_layout(operands, layout)
    output = Plan((batch, filters // rank), context.dtype, has_memory=memory > 1)
    if is_float:
        weighing = Weighing.of(context, operands, asymmetric_quantize_inputs)
        settings = {"weighing": weighing, "rank": rank, "activation": activation}
        return with_states([replace(output, choice=weighing.choice, settings=settings)], operands)
    return with_states([_in_integers(context, operands, output, activation)], operands)


def _in_integers(context: Context, operands: Operands, output: Plan, activation: str) -> Plan:
    source, memories = (per_tensor(name, operands[name]) for name in ("input", "state"))
    (feature, feature_scale), (time, time_scale) = (
        symmetric(operands, name) for name in ("weights_feature", "weights_time")
    )
    bias = integers(operands["bias"]) if "bias" in operands else 0
    target, choice = per_tensor("output", context), context.choose("int8")
    scales = {
        "state": (source.scale, feature_scale, memories.scale),
        "output": (memories.scale, time_scale, target.scale),
    }
    to_state, to_output = (choice.requantization.prepare(*each) for each in scales.values())

    def compute(input: NDArray[Any], state: NDArray[Any]) -> list[NDArray[Any]]:
        features = to_state((dtypes.widen(input) - source.zero_point) @ feature.T)
        stored = quant.saturate(features + memories.zero_point, state.dtype)
        history = _shifted(state, stored[..., None])
        terms = (dtypes.widen(history) - memories.zero_point) * time
        # Every runtime wraps this sum of 16-bit products, as it does in a published model.
        sums = (terms.reshape(*output.shape, -1).sum(axis=2) + bias).astype(np.int32)
        return [to_output(dtypes.widen(sums)) + target.zero_point, history.reshape(state.shape)]

    parameters: dict[str, Any] = {}
    for name, each in scales.items():
        parameters |= multiplier_and_shift(name, choice.requantization, *each)
    limits = quant.activation_range(activation, context.dtype, target)
    return replace(output, compute=compute, limits=limits, parameters=parameters, choice=choice)

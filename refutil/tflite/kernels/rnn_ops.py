"""RNN, UNIDIRECTIONAL_SEQUENCE_RNN and BIDIRECTIONAL_SEQUENCE_RNN."""

from dataclasses import dataclass
from functools import partial

from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Constant, Context, Plan, Shape, Tensor, Trait, kernel
from refutil.tflite.kernels._checks import require_type
from refutil.tflite.kernels._recurrent import (
    FLOAT_OR_HYBRID,
    HYBRID_RULES,
    HYBRID_WEIGHTS,
    Operands,
    Values,
    Weighing,
    activated,
    by_name,
    operand,
    require_activation,
    require_layout,
)
from refutil.tflite.kernels._recurrent_samples import rnn_cases
from refutil.tflite.kernels._sequences import Time, both_ways, each_way, in_floats, one_way
from refutil.tflite.plan import Variable

_OPERANDS = {
    "weights": Constant,
    "recurrent_weights": Constant,
    "bias": Constant,
    "state": Variable,
}
_MATRICES = {"input": "weights", "aux_input": "aux_weights", "state": "recurrent_weights"}
_rnn_kernel = partial(
    kernel,
    types=["float32"],
    rules=HYBRID_RULES,
    floats=in_floats,
    weights=HYBRID_WEIGHTS,
    traits=Trait.FEEDS_BACK_OUTPUT,
)


@dataclass(frozen=True)
class _RnnCell:
    activation: str

    def units(self, operands: Operands, batch: int) -> int:
        require_activation(self.activation)
        weights = operand(operands, "weights", 2)
        require_type("weights", weights, *FLOAT_OR_HYBRID)
        units = weights.shape[0]
        layout: dict[str, tuple[Shape, list[str]]] = {
            "bias": ((units,), ["float32"]),
            "state": ((batch, units), ["float32"]),
        }
        for name in filter(operands.__contains__, _MATRICES):
            depth = units if name == "state" else operands[name].shape[-1]
            layout[_MATRICES[name]] = (units, depth), [weights.dtype.name]
        require_layout(operands, layout)
        return units

    def sums(self, values: Values, weighing: Weighing) -> Values:
        total = values["bias"]
        for name in filter(values.__contains__, _MATRICES):
            total = maths.dot_rows(weighing.rounded(values[name]), values[_MATRICES[name]], total)
        return {"total": total}

    def states(self, sums: Values, values: Values, weighing: Weighing) -> dict[str, Traced]:
        return {"state": activated(sums["total"], self.activation)}


@_rnn_kernel("RNN", options_table="RNNOptions", samples=rnn_cases)
@by_name(_OPERANDS)
def rnn(
    context: Context,
    operands: Operands,
    *,
    activation: str = "TANH",
    asymmetric_quantize_inputs: bool = False,
) -> list[Plan]:
    """activation(input @ weights.T + state @ recurrent_weights.T + bias), the new state."""
    return one_way(context, operands, _RnnCell(activation), Time(), asymmetric_quantize_inputs)


@_rnn_kernel("UNIDIRECTIONAL_SEQUENCE_RNN", options_table="SequenceRNNOptions", samples=rnn_cases)
@by_name(_OPERANDS)
def unidirectional_sequence_rnn(
    context: Context,
    operands: Operands,
    *,
    activation: str = "TANH",
    time_major: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> list[Plan]:
    """RNN at each step of a sequence, which is axis 0 if `time_major` and otherwise axis 1."""
    time = Time.of_sequence(time_major)
    return one_way(context, operands, _RnnCell(activation), time, asymmetric_quantize_inputs)


@_rnn_kernel(
    "BIDIRECTIONAL_SEQUENCE_RNN",
    options_table="BidirectionalSequenceRNNOptions",
    samples=rnn_cases,
    traits=Trait.FEEDS_BACK_OUTPUT | Trait.LISTS_ABSENT_OPERANDS,
)
@by_name(
    {
        **each_way(_OPERANDS),
        "aux_input": Tensor,
        **each_way({"aux_weights": Constant}),
    }
)
def bidirectional_sequence_rnn(
    context: Context,
    operands: Operands,
    *,
    activation: str = "TANH",
    time_major: bool = False,
    merge_outputs: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> list[Plan]:
    """An RNN forwards and another backwards. `merge_outputs` joins their rows."""
    cell = _RnnCell(activation)
    return both_ways(context, operands, cell, time_major, merge_outputs, asymmetric_quantize_inputs)

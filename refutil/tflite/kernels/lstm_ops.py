"""LSTM, UNIDIRECTIONAL_SEQUENCE_LSTM and BIDIRECTIONAL_SEQUENCE_LSTM."""

from functools import partial

import numpy as np

from refutil.tflite.graph import UnsupportedError
from refutil.tflite.kernel import Context, Plan, Tensor, Trait, kernel
from refutil.tflite.kernels._lstm import AUX_WEIGHTS, NORMS, STATES, WEIGHTS, LstmCell
from refutil.tflite.kernels._lstm_integers import SEQUENCE_RULES, STEP_RULES, integer_plan
from refutil.tflite.kernels._recurrent import (
    HYBRID_RULES,
    HYBRID_WEIGHTS,
    Operands,
    by_name,
    with_states,
)
from refutil.tflite.kernels._recurrent_samples import lstm_cases
from refutil.tflite.kernels._sequences import Time, both_ways, each_way, in_floats, one_way

_OPERANDS = WEIGHTS | STATES | NORMS
_lstm_kernel = partial(
    kernel,
    floats=in_floats,
    samples=lstm_cases,
    weights=HYBRID_WEIGHTS,
    traits=Trait.FEEDS_BACK_OUTPUT | Trait.LISTS_ABSENT_OPERANDS,
)


@_lstm_kernel(
    "LSTM", types=["float32", "int8"], options_table="LSTMOptions", rules=STEP_RULES | HYBRID_RULES
)
@by_name(_OPERANDS)
def lstm(
    context: Context,
    operands: Operands,
    *,
    activation: str = "TANH",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    kernel_type: str = "FULL",
    asymmetric_quantize_inputs: bool = False,
) -> list[Plan]:
    """One step. Without an input gate, the cell admits as much as it forgets. 0 clips nothing."""
    if kernel_type != "FULL":
        raise UnsupportedError(f"kernel_type must be FULL, got {kernel_type}")
    cell = LstmCell.checked(activation, cell_clip, proj_clip)
    return _plans(context, operands, cell, Time(), asymmetric_quantize_inputs)


@_lstm_kernel(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    types=["float32", "int8", "int16"],
    options_table="UnidirectionalSequenceLSTMOptions",
    rules=SEQUENCE_RULES | HYBRID_RULES,
    ignores=["diagonal_recurrent_tensors"],  # runtimes go by the weights' shapes
)
@by_name(_OPERANDS)
def unidirectional_sequence_lstm(
    context: Context,
    operands: Operands,
    *,
    activation: str = "TANH",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    time_major: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> list[Plan]:
    """LSTM at each step of a sequence, which is axis 0 if `time_major` and otherwise axis 1."""
    cell = LstmCell.checked(activation, cell_clip, proj_clip)
    return _plans(context, operands, cell, Time.of_sequence(time_major), asymmetric_quantize_inputs)


@_lstm_kernel(
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    types=["float32"],
    options_table="BidirectionalSequenceLSTMOptions",
    rules=HYBRID_RULES,
)
@by_name({**each_way(WEIGHTS), **each_way(STATES), "aux_input": Tensor, **each_way(AUX_WEIGHTS)})
def bidirectional_sequence_lstm(
    context: Context,
    operands: Operands,
    *,
    activation: str = "TANH",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    time_major: bool = True,
    merge_outputs: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> list[Plan]:
    """An LSTM forwards and another backwards. `merge_outputs` joins their rows."""
    cell = LstmCell.checked(activation, cell_clip, proj_clip)
    return both_ways(context, operands, cell, time_major, merge_outputs, asymmetric_quantize_inputs)


def _plans(
    context: Context, operands: Operands, cell: LstmCell, time: Time, asymmetric: bool
) -> list[Plan]:
    if context.dtype == np.float32:
        return one_way(context, operands, cell, time, asymmetric)
    return with_states([integer_plan(context, operands, cell, time)], operands)

"""The LSTM cell: its operands, the shapes that they must have, and its maths in floats."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Constant, Shape, Tensor
from refutil.tflite.kernels._checks import float32_option, require, require_type
from refutil.tflite.kernels._recurrent import (
    FLOAT_OR_HYBRID,
    Operands,
    Values,
    Weighing,
    activated,
    clamped,
    operand,
    require_activation,
    require_layout,
)
from refutil.tflite.kernels.sigmoid_ops import float_logistic
from refutil.tflite.plan import Variable

GATES = "input", "forget", "cell", "output"
WEIGHTS: dict[str, type[Tensor]] = dict.fromkeys(
    [
        *(f"{source}_to_{gate}_weights" for source in ("input", "recurrent") for gate in GATES),
        *(f"cell_to_{gate}_weights" for gate in GATES if gate != "cell"),
        *(f"{gate}_gate_bias" for gate in GATES),
        *("projection_weights", "projection_bias"),
    ],
    Constant,
)
STATES: dict[str, type[Tensor]] = {"output_state": Variable, "cell_state": Variable}
NORMS: dict[str, type[Tensor]] = {f"{gate}_layer_norm_coefficients": Constant for gate in GATES}
AUX_WEIGHTS: dict[str, type[Tensor]] = {f"aux_input_to_{gate}_weights": Constant for gate in GATES}

_SOURCES = {"input": "input", "aux_input": "aux_input", "output_state": "recurrent"}
_VARIANCE_FLOOR = 1e-8


@dataclass(frozen=True)
class LstmCell:
    """An LSTM's options, which make it a `Cell`."""

    activation: str
    cell_clip: float
    proj_clip: float

    @classmethod
    def checked(cls, activation: str, cell_clip: float, proj_clip: float) -> "LstmCell":
        require_activation(activation)
        clips = float32_option("cell_clip", cell_clip), float32_option("proj_clip", proj_clip)
        require(min(clips) >= 0, f"cell_clip and proj_clip must not be negative, got {clips}")
        return cls(activation, *clips)

    def units(self, operands: Operands, batch: int) -> int:
        """The operands of the output gate say which parts the cell has."""
        input = operands["input"]
        weights = operand(operands, "input_to_output_weights", 2)
        cells, has_projection = weights.shape[0], "projection_weights" in operands
        outputs = operand(operands, "projection_weights", 2).shape[0] if has_projection else cells
        if input.dtype == np.float32:
            require_type("input_to_output_weights", weights, *FLOAT_OR_HYBRID)
            matrix = peephole = [weights.dtype.name]
            bias = wide = ["float32"]
        else:
            matrix, peephole, wide = ["int8"], ["int16"], ["int16"]
            bias = ["int32" if input.dtype == np.int8 else "int64"]
        layout: dict[str, tuple[Shape, list[str]]] = {
            "output_state": ((batch, outputs), [input.dtype.name]),
            "cell_state": ((batch, cells), wide),
        }
        for gate in GATES if "input_to_input_weights" in operands else GATES[1:]:
            layout[f"input_to_{gate}_weights"] = (cells, input.shape[-1]), matrix
            layout[f"{gate}_gate_bias"] = (cells,), bias
            layout[recurrent := f"recurrent_to_{gate}_weights"] = (cells, outputs), matrix
            if operand(operands, recurrent).ndim == 1 and input.dtype == np.float32:
                require(cells == outputs, f"{recurrent} is a diagonal, so it needs {cells} outputs")
                layout[recurrent] = (cells,), ["float32"]
            if "cell_to_output_weights" in operands and gate != "cell":
                layout[f"cell_to_{gate}_weights"] = (cells,), peephole
            if "output_layer_norm_coefficients" in operands:
                layout[f"{gate}_layer_norm_coefficients"] = (cells,), wide
            if "aux_input" in operands:
                shape = cells, operands["aux_input"].shape[-1]
                layout[f"aux_input_to_{gate}_weights"] = shape, matrix
        if has_projection:
            layout["projection_weights"] = (outputs, cells), matrix
            if "projection_bias" in operands:
                layout["projection_bias"] = (outputs,), bias
        require_layout(operands, layout)
        return outputs

    def sums(self, values: Values, weighing: Weighing) -> Values:
        rows = {name: weighing.rounded(values[name]) for name in _SOURCES if name in values}
        gates = (gate for gate in GATES if f"input_to_{gate}_weights" in values)
        return {gate: _sum(values, rows, gate) for gate in gates}

    def states(self, sums: Values, values: Values, weighing: Weighing) -> dict[str, Traced]:
        gate, cell = partial(_gate, values, sums), values["cell_state"]
        forget = float_logistic(gate("forget", cell))
        admit = float_logistic(gate("input", cell)) if "input" in sums else 1 - forget
        candidate = activated(gate("cell", cell), self.activation)
        cell = _clipped(forget * cell + admit * candidate, self.cell_clip)
        hidden = float_logistic(gate("output", cell)) * activated(cell, self.activation)
        if weights := values.get("projection_weights"):
            bias = [values["projection_bias"]] if "projection_bias" in values else []
            hidden = _clipped(
                maths.dot_rows(weighing.rounded(hidden), weights, *bias), self.proj_clip
            )
        return {"output_state": hidden, "cell_state": cell}


def _sum(values: Values, rows: Values, gate: str) -> Traced:
    """`rows` are the values that meet a matrix. With layer norm, the bias comes later."""
    sums = [] if f"{gate}_layer_norm_coefficients" in values else [values[f"{gate}_gate_bias"]]
    for name in rows:
        weights = values[f"{_SOURCES[name]}_to_{gate}_weights"]
        if len(weights.shape) == 1:
            sums = [sums[0] + values[name] * weights]
        else:
            sums = [maths.dot_rows(rows[name], weights, *sums)]
    return sums[0]


def _gate(values: Values, sums: Values, gate: str, cell: Traced) -> Traced:
    """Before its activation."""
    total, norm = sums[gate], values.get(f"{gate}_layer_norm_coefficients")
    if peephole := values.get(f"cell_to_{gate}_weights"):
        total = total + cell * peephole
    if not norm:
        return total
    centred = total - maths.mean(total, 1)
    deviation = maths.sqrt(maths.mean(centred * centred, 1) + _VARIANCE_FLOOR)
    return centred * (1 / deviation) * norm + values[f"{gate}_gate_bias"]


def _clipped(x: Traced, clip: float) -> Traced:
    return clamped(x, -clip, clip) if clip else x

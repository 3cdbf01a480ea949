"""Runs a float cell through time: for one step, along a sequence, or along it both ways."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Context, Plan, Shape, Tensor
from refutil.tflite.kernels._checks import require, require_type
from refutil.tflite.kernels._recurrent import (
    SEQUENCES,
    Operands,
    Values,
    Weighing,
    joined,
    operand,
    with_states,
)

_WAYS = "fw_", "bw_"


class Cell(Protocol):
    def units(self, operands: Operands, batch: int) -> int:
        """Checks the operands, and gives the length of a row of the output."""

    def sums(self, values: Values, weighing: Weighing) -> Values:
        """What the weights make of the inputs and of the first state, each row by itself."""

    def states(self, sums: Values, values: Values, weighing: Weighing) -> dict[str, Traced]:
        """From one step's sums and the old states to the new ones. The first is its output."""


@dataclass(frozen=True)
class Time:
    """How an op's input runs through time. Without an `axis`, it is one step."""

    axis: int | None = None
    backwards: bool = False

    @classmethod
    def of_sequence(cls, time_major: bool, backwards: bool = False) -> "Time":
        return cls(0 if time_major else 1, backwards)

    def batch_size(self, operands: Operands) -> int:
        input = operand(operands, "input", 2 if self.axis is None else 3)
        return input.shape[1 if self.axis == 0 else 0]

    def output_shape(self, cell: Cell, operands: Operands) -> Shape:
        units = cell.units(operands, self.batch_size(operands))
        return (*operands["input"].shape[:-1], units)

    def stacked(self, sequence: NDArray[Any]) -> NDArray[Any]:
        """One matrix, with the rows of each step under those of the step that runs before it."""
        steps = sequence[None] if self.axis is None else np.moveaxis(sequence, self.axis, 0)
        return steps[:: -1 if self.backwards else 1].reshape(-1, sequence.shape[-1])

    def unstacked(self, rows: NDArray[Any], batch: int) -> NDArray[Any]:
        steps = rows.reshape(-1, batch, rows.shape[-1])[:: -1 if self.backwards else 1]
        return rows if self.axis is None else np.moveaxis(steps, 0, self.axis)


@dataclass(frozen=True, eq=False)
class _Pass:
    """One cell's way through time. `sources` has the op's name for each of the cell's operands.

    With the output that a device `gave`, each step starts from the device's step before. So one
    step's rounding never flips the next one's, and the sums of all steps can be taken at once.
    """

    cell: Cell
    time: Time
    weighing: Weighing
    sources: dict[str, str]
    gave: NDArray[Any] | None = None

    def __call__(self, of_op: Values) -> list[Traced]:
        """The outputs of all steps, and then each last state."""
        cell, time, weighing = self.cell, self.time, self.weighing
        values = weighing.real({name: of_op[each] for name, each in self.sources.items()})
        *leading, _ = values["input"].shape
        batch, count, now = leading[time.axis == 0], math.prod(leading), dict(values)
        fed_back, *_ = states = [name for name in values if name.endswith("state")]
        for name in states:
            now[name] = now[name].reshape(batch, math.prod(now[name].shape) // batch)
        inputs = {
            name: maths.exactly(time.stacked, (count, values[name].shape[-1]), values[name])
            for name in SEQUENCES
            if name in values
        }
        if self.gave is not None:
            given = Traced.constant(time.stacked(self.gave), self.gave.dtype)
            inputs[fed_back] = _rows(joined([now[fed_back], given], 0), 0, count)
            all_sums = cell.sums(now | inputs, weighing)
        outputs = []
        for start in range(0, count, batch):
            if self.gave is None:
                step = {name: _rows(each, start, batch) for name, each in inputs.items()}
                sums = cell.sums(now | step, weighing)
            else:
                sums = {name: _rows(each, start, batch) for name, each in all_sums.items()}
            now |= cell.states(sums, now, weighing)
            outputs.append(now[fed_back])
        if self.gave is not None:
            now[fed_back] = _rows(given, count - batch, batch)
        rows = joined(outputs, 0)
        output = maths.exactly(lambda x: time.unstacked(x, batch), (*leading, rows.shape[1]), rows)
        return [output, *(now[name].reshape(*values[name].shape) for name in states)]


def _rows(matrix: Traced, start: int, count: int) -> Traced:
    return maths.exactly(lambda x: x[start : start + count], (count, matrix.shape[1]), matrix)


def in_floats(
    *operands: Traced | None, names: Sequence[str], passes: Sequence[_Pass], merged: bool
) -> list[Traced]:
    """The float maths of every op that this file plans."""
    values = dict(zip(names, filter(None, operands), strict=True))
    results = [each(values) for each in passes]
    outputs = [output for output, *_ in results]
    states = [state for _, *last in results for state in last]
    return [joined(outputs, 2), *states] if merged else [*outputs, *states]


def one_way(
    context: Context, operands: Operands, cell: Cell, time: Time, asymmetric: bool
) -> list[Plan]:
    return _plans(context, operands, cell, {time: {name: name for name in operands}}, asymmetric)


def each_way(kinds: Mapping[str, type[Tensor]]) -> dict[str, type[Tensor]]:
    """These operands of the forward pass, and then those of the backward one."""
    return {prefix + name: kind for prefix in _WAYS for name, kind in kinds.items()}


def both_ways(
    context: Context,
    operands: Operands,
    cell: Cell,
    time_major: bool,
    merged: bool,
    asymmetric: bool,
) -> list[Plan]:
    """An `aux_input` with weights goes to both passes. Without, it is the backward one's input."""
    is_shared = any("_aux_" in name for name in operands)
    if "aux_input" in operands:
        input, aux = operand(operands, "input", 3), operand(operands, "aux_input", 3)
        require(aux.shape[:2] == input.shape[:2], f"aux_input {aux} must be as long as {input}")
        require_type("aux_input", aux, "float32")
    ways = {}
    for prefix in _WAYS:
        sources = {"input": "input"}
        if "aux_input" in operands and (is_shared or prefix == "bw_"):
            sources["aux_input" if is_shared else "input"] = "aux_input"
        sources |= {name.removeprefix(prefix): name for name in operands if name.startswith(prefix)}
        ways[Time.of_sequence(time_major, backwards=prefix == "bw_")] = sources
    return _plans(context, operands, cell, ways, asymmetric, merged)


def _plans(
    context: Context,
    operands: Operands,
    cell: Cell,
    ways: dict[Time, dict[str, str]],
    asymmetric: bool,
    merged: bool = False,
) -> list[Plan]:
    passes, shapes = [], []
    for time, sources in ways.items():
        own = {name: operands[each] for name, each in sources.items()}
        shapes.append(time.output_shape(cell, own))
        passes.append(_Pass(cell, time, Weighing.of(context, own, asymmetric), sources))
    forward_units = shapes[0][-1]
    if merged:
        shapes = [(*shapes[0][:-1], sum(shape[-1] for shape in shapes))]
    given = [context.dumped(position, shape) for position, shape in enumerate(shapes)]
    if merged:
        given = [None] * 2 if given[0] is None else [*np.split(given[0], [forward_units], -1)]
    passes = [replace(each, gave=output) for each, output in zip(passes, given, strict=True)]
    settings = {"names": list(operands), "passes": passes, "merged": merged}
    choice = passes[0].weighing.choice
    plans = [Plan(shape, context.dtype, choice=choice, settings=settings) for shape in shapes]
    return with_states(plans, operands)

"""Runs a float cell through time: for one step, along a sequence, or along it both ways."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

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

    def __call__(self, values: Values, weighing: Weighing) -> dict[str, Traced]:
        """From one step's inputs, the weights and the states to the new states.

        The first of them is the step's output.
        """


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

    def at(self, sequence: Traced, moment: int) -> Traced:
        shape = [size for axis, size in enumerate(sequence.shape) if axis != self.axis]
        return maths.exactly(lambda x: x.take(moment, self.axis), shape, sequence)


@dataclass(frozen=True)
class _Pass:
    """One cell's way through time. `sources` has the op's name for each of the cell's operands."""

    cell: Cell
    time: Time
    weighing: Weighing
    sources: dict[str, str]

    def __call__(self, of_op: Values) -> list[Traced]:
        """The outputs of all steps, and then each last state."""
        values = self.weighing.real({name: of_op[each] for name, each in self.sources.items()})
        shape, axis, now = values["input"].shape, self.time.axis, dict(values)
        batch = shape[1 if axis == 0 else 0]
        for name in (name for name in values if name.endswith("state")):
            now[name] = now[name].reshape(batch, math.prod(now[name].shape) // batch)
        if axis is None:
            output, *_ = (states := self.cell(now, self.weighing)).values()
        else:
            outputs, order = [], -1 if self.time.backwards else 1
            for moment in range(shape[axis])[::order]:
                now |= {n: self.time.at(values[n], moment) for n in SEQUENCES if n in values}
                now |= (states := self.cell(now, self.weighing))
                hidden, *_ = states.values()
                outputs.append(hidden.reshape(*hidden.shape[:axis], 1, *hidden.shape[axis:]))
            output = joined(outputs[::order], axis)
        return [output, *(each.reshape(*values[name].shape) for name, each in states.items())]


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
    if merged:
        shapes = [(*shapes[0][:-1], sum(shape[-1] for shape in shapes))]
    settings = {"names": list(operands), "passes": passes, "merged": merged}
    choice = passes[0].weighing.choice
    plans = [Plan(shape, context.dtype, choice=choice, settings=settings) for shape in shapes]
    return with_states(plans, operands)

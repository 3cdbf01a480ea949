"""Feeds random operands straight to the ops that no random input of the model has exercised."""

from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike, NDArray

from literal import dtypes
from refutil.tflite import registry
from refutil.tflite.backends import Backend, BackendError, Deployment
from refutil.tflite.checker.coverage import unproved
from refutil.tflite.checker.on_backend import check_on_backend
from refutil.tflite.checker.result import CheckResult
from refutil.tflite.checker.standard import Standard
from refutil.tflite.checker.verdicts import OpResult, combined
from refutil.tflite.checker.wording import listed
from refutil.tflite.graph import Graph
from refutil.tflite.machine import callees, keeps_state
from refutil.tflite.streams import varied_streams

_ROUNDS = 4  # of the varied inputs, as an op that picks a few values may need many draws
_HINT = "This shows only in a copy of the model that gives the op random operands."


def with_rewired(
    result: CheckResult,
    backend: str | Backend,
    standard: Standard,
    skipped: Set[int],
    seed: int,
) -> CheckResult:
    """`result`, with what the copy adds to it."""
    if any(op.verdict == "mismatch" for op in result.ops):
        return result
    model = result.graph
    copy, positions = model, set()
    for op in result.ops:
        is_open = op.unseen_faults or unproved(model, op)
        if op.passed and is_open and op.index not in skipped:
            copy = _with_own_operands(copy, op.index)
            positions |= {op.index} if copy.ops[op.index] is not model.ops[op.index] else set()
    if not positions:
        return result
    others = set(range(len(model.ops))) - positions
    deployment = Deployment(backend if isinstance(backend, str) else _refusing(backend), copy)
    streams = (
        each
        for turn in range(_ROUNDS)
        for each in varied_streams(copy, seed + turn, 1, standard.is_half)
    )
    found = check_on_backend(copy, deployment, streams, standard, others, proved=others)
    ops = tuple(
        _merged(own, new) if own.index in positions else own
        for own, new in zip(result.ops, found.ops, strict=True)
    )
    changed = [new.index for own, new in zip(result.ops, ops, strict=True) if own is not new]
    if not changed:
        return result
    note = f"{listed('Op', changed)} also got random operands, in a copy of the model."
    return replace(result, ops=ops, notes=(*result.notes, note))


def _with_own_operands(model: Graph, position: int) -> Graph:
    """The op reads new inputs of the model. Shapes, axes and state keep their sources."""
    op = model.ops[position]
    kernel = registry.by_opcode().get(op.name)
    if keeps_state(model, *callees(op)) or set(op.inputs) & set(model.variables):
        return model
    tensors, operands = list(model.tensors), list(op.inputs)
    for slot, index in enumerate(op.inputs):
        if index is None or index in model.fixed:
            continue
        # A control op gets only other conditions: a number may decide whether a loop ends.
        if not kernel.is_constant(slot) if kernel else dtypes.is_bool(tensors[index].dtype):
            operands[slot] = len(tensors)
            tensors.append(replace(tensors[index], name=f"operand_{slot}_of_op_{position}"))
    added = range(len(model.tensors), len(tensors))
    if not added:
        return model
    copy = replace(model, tensors=tuple(tensors), inputs=(*model.inputs, *added), signatures=())
    return copy.with_op(position, inputs=tuple(operands))


def _merged(own: OpResult, rewired: OpResult) -> OpResult:
    if rewired.verdict == "mismatch" and not rewired.together:
        return replace(rewired, hint=_HINT)
    return combined(own, rewired) if rewired.passed and not rewired.doubt else own


def _refusing(backend: Backend) -> Backend:
    """A backend that was written for just the model's own inputs may raise anything."""

    def run(model: bytes, inputs: list[NDArray[Any]]) -> Sequence[ArrayLike]:
        try:
            return backend(model, inputs)
        except Exception as error:
            raise BackendError(str(error)) from error

    return run

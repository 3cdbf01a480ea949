"""`check`, and its assertion form."""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from literal.comparison.assertions import assert_ok
from refutil.tflite.backends import Backend, Deployment
from refutil.tflite.checker.dumps import Dump, Dumps, find_dumps
from refutil.tflite.checker.judge import judge_all
from refutil.tflite.checker.on_backend import check_on_backend
from refutil.tflite.checker.result import CheckResult
from refutil.tflite.checker.rewiring import with_rewired
from refutil.tflite.checker.standard import Standard
from refutil.tflite.checker.unrolling import unroll
from refutil.tflite.checker.verdicts import OpResult, settled
from refutil.tflite.checker.wording import listed
from refutil.tflite.graph import Graph
from refutil.tflite.inputs import checked_inputs
from refutil.tflite.machine import callees, keeps_state, reachable
from refutil.tflite.reader import Model
from refutil.tflite.signatures import entry_point
from refutil.tflite.streams import Stream, check_count, steps_to_fill, varied_streams

# pytest and unittest leave these frames out, so a traceback ends in the user's test.
__tracebackhide__ = True
__unittest = True

_NO_STREAM = "The backend has no `stream` method, so only one time step was run."
_OPEN_SIZES = "the random inputs have size 1 where the model leaves a size open; give larger ones"


def check(
    model: Model,
    dumps: Dumps | Sequence[Dumps] | None = None,
    *,
    backend: str | Backend | None = None,
    inputs: Sequence[ArrayLike] | None = None,
    steps: int | Stream | None = None,
    seed: int = 0,
    profile: str | None = None,
    precision: str = "float32",
    signature: str | None = None,
    skip: Iterable[str | int] | str = (),
) -> CheckResult:
    """Recomputes each op from the device's own inputs to it, and gives it a verdict.

    Args:
        dumps: arrays by tensor index or name, or the path of an archive or a folder of them. For
            a model that keeps state, a list of those, with one for each time step since a reset.
        backend: in place of `dumps`, a runtime's name or a callable to run the model on.
        inputs: the model's inputs, at every time step. By default a backend gets random ones from
            `seed`, and further ones while those leave an op unproved.
        steps: the number of time steps or, in place of `inputs`, a list of the inputs of each.
            By default a backend runs as many as it takes to fill the model's state.
        profile: if given, only its rules pass.
        precision: "float16" if the device may compute the model's float32 ops in that type.
        signature: the entry point to check, if not the model's main graph.
        skip: ops that may be unchecked or wrong, by opcode, index or their output's name.
    """
    if (dumps is None) == (backend is None):
        raise TypeError("give either dumps or a backend")
    standard = Standard(profile, precision)
    graph = entry_point(model, signature)
    skipped = _skipped(graph, [skip] if isinstance(skip, str) else skip)
    is_random = False
    if backend is None:
        by_step = [dumps] if isinstance(dumps, str | os.PathLike | Mapping) else dumps
        if not isinstance(by_step, list | tuple):
            raise TypeError(
                f"dumps must map tensor indices or names to arrays, got {type(dumps).__name__}"
            )
        count, stream = _time_steps(inputs, steps, len(by_step))
        if count != len(by_step):
            raise ValueError(f"there are {count} time steps, but dumps of {len(by_step)}")
        found = [find_dumps(graph, each) for each in by_step]
        if stream:
            found = [_with_inputs(graph, *each) for each in zip(found, stream, strict=True)]
        unrolled, values = unroll(graph, found)
        result = CheckResult(graph, tuple(judge_all(unrolled, values, standard)))
        visited: Set[int] = unrolled.visited
    else:
        deployment = Deployment(backend, graph)
        usual = steps_to_fill(graph, seed) if steps is None and deployment.streams else 1
        count, stream = _time_steps(inputs, steps, usual)
        is_random = stream is None
        candidates = varied_streams(graph, seed, count) if stream is None else [stream]
        result, visited = check_on_backend(graph, deployment, candidates, standard, skipped)
        if is_random:
            result, visited = with_rewired(result, visited, backend, standard, skipped, seed)
        if is_random and result.error and _has_open_sizes(graph):
            result = replace(result, error=f"{result.error} ({_OPEN_SIZES})")
        if keeps_state(graph, 0) and not deployment.streams:
            result = replace(result, notes=(*result.notes, _NO_STREAM))
    ops = (_with_branches(graph, op, visited, is_random) for op in result.ops)
    return replace(
        result, ops=tuple(replace(settled(op), skipped=op.index in skipped) for op in ops)
    )


def assert_correct(
    model: Model, dumps: Dumps | Sequence[Dumps] | None = None, **options: Any
) -> None:
    """Raises AssertionError with the report, unless `check` with these arguments is ok."""
    assert_ok(check(model, dumps, **options))


def _time_steps(
    inputs: Sequence[ArrayLike] | None, steps: int | Stream | None, usual: int
) -> tuple[int, Stream | None]:
    """Their number, and their inputs if those are given."""
    if isinstance(steps, list | tuple):
        if inputs is not None:
            raise TypeError("give either inputs or a list of steps")
        count = len(steps)
    elif isinstance(steps, int | np.integer | None) and not isinstance(steps, bool):
        count = usual if steps is None else int(steps)
    else:
        raise TypeError(f"steps must be a number or a list, got {type(steps).__name__}")
    check_count(count)
    if isinstance(steps, list | tuple):
        return count, steps
    return count, None if inputs is None else [inputs] * count


def _has_open_sizes(graph: Graph) -> bool:
    """Besides the batch size, which may always be 1."""
    tensors = (graph.tensors[index] for index in graph.inputs)
    return any((-1, 1) in zip(x.open_shape[1:], x.shape[1:], strict=True) for x in tensors)


def _with_inputs(
    graph: Graph, dumps: dict[int, Dump], inputs: Sequence[ArrayLike]
) -> dict[int, Dump]:
    for index in dumps.keys() & graph.inputs:
        raise ValueError(f"tensor {index} is both among the dumps and given as an input; keep one")
    arrays = dict(zip(graph.inputs, checked_inputs(graph, inputs), strict=True))
    return dumps | find_dumps(graph, arrays)


def _with_branches(graph: Graph, op: OpResult, visited: Set[int], is_random: bool) -> OpResult:
    """A pass covers the inputs that the user chose, but random ones have to cover the model."""
    missed = {number for number, _ in reachable(graph, *callees(graph.ops[op.index]))} - visited
    if not (missed and op.passed):
        return op
    subgraphs = listed("subgraph", missed)
    if is_random:
        return op.doubting(f"no random input ran {subgraphs}: give inputs that do")
    return replace(op, reason="; ".join(filter(None, [op.reason, f"{subgraphs} did not run"])))


def _skipped(graph: Graph, names: Iterable[str | int]) -> set[int]:
    skipped = set()
    for name in map(str, names):
        found = {
            position
            for position, op in enumerate(graph.ops)
            if name in (str(position), op.name, op.name.lower(), op.name.removeprefix("CUSTOM:"))
        } or {
            position
            for position, op in enumerate(graph.ops)
            if name and name in (graph.tensors[index].name for index in op.outputs)
        }
        if not found:
            known = ", ".join(sorted({op.name for op in graph.ops}))
            raise ValueError(f"there is no op {name!r} to skip; the model's ops are {known}")
        skipped |= found
    for position in filter(graph.makes_weights, reversed(range(len(graph.ops)))) if skipped else ():
        if (readers := graph.readers(position)) and skipped.issuperset(readers):
            skipped.add(position)
    return skipped

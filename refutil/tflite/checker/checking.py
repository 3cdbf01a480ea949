"""`check`, and its assertion form."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from typing import Any

from literal.comparison.assertions import assert_ok
from refutil.tflite.backends import Backend, Deployment
from refutil.tflite.checker.coverage import with_coverage
from refutil.tflite.checker.from_dumps import check_dumps
from refutil.tflite.checker.on_backend import check_on_backend
from refutil.tflite.checker.result import CheckResult
from refutil.tflite.checker.rewiring import with_rewired
from refutil.tflite.checker.standard import Standard
from refutil.tflite.checker.time_steps import (
    dumps_by_step,
    given_steps,
    has_state,
    repeated,
    unfilled_note,
)
from refutil.tflite.checker.verdicts import settled
from refutil.tflite.dumps.sources import Dumps
from refutil.tflite.graph import Graph
from refutil.tflite.machine import keeps_state
from refutil.tflite.random_draws import fewest_inputs
from refutil.tflite.reader import Model, load
from refutil.tflite.signatures import (
    Inputs,
    entry_point,
    in_order,
    subgraph_of,
    subgraphs_by_signature,
)
from refutil.tflite.streams import (
    MOST_BY_DEFAULT,
    Stream,
    steps_to_fill,
    varied_streams,
)

# pytest and unittest leave these frames out, so a traceback ends in the user's test.
__tracebackhide__ = True
__unittest = True

_NO_STREAM = "The backend has no `stream` method, so only one time step was run."
_LONG_STATE = f"the state takes over {MOST_BY_DEFAULT} time steps to fill: give their number"


def check(
    model: Model,
    dumps: Dumps | Sequence[Dumps] | None = None,
    *,
    backend: str | Backend | None = None,
    inputs: Inputs | None = None,
    steps: int | Sequence[Inputs] | None = None,
    seed: int = 0,
    profile: str | None = None,
    precision: str | None = None,
    signature: str | None = None,
    skip: Iterable[str | int] | str | int = (),
    run: int | None = None,
) -> CheckResult:
    """Recomputes each op from the device's own inputs to it, and gives it a verdict.

    Args:
        dumps: arrays by tensor index or name, or the path of a log, an archive or a folder of
            them. For a model that keeps state, a list with one for each time step since a reset.
        backend: in place of `dumps`, a runtime's name or a callable to run the model on.
        inputs: the model's inputs, at every time step. By default a backend gets random ones from
            `seed`, and further ones while those leave an op unproved.
        steps: the number of time steps or, in place of `inputs`, a list of the inputs of each.
            By default a backend runs as many as it takes to fill the model's state.
        profile: if given, only its rules pass.
        precision: "float16" if the device may compute the model's float32 ops in that type.
        signature: the entry point to check, if not the model's main graph.
        skip: ops that may be unchecked or wrong, by opcode, index or their output's name.
        run: the one run of a log to check, counting from 0 or, if negative, from its end.
    """
    if (dumps is None) == (backend is None):
        raise TypeError("give either dumps or a backend")
    if backend is not None and run is not None:
        raise TypeError("run chooses among the runs of a log, so it does not go with a backend")
    standard = Standard(profile, "float32" if precision is None else precision)
    model = load(model)
    graph = entry_point(model, signature)
    skipped = _skipped(graph, [skip] if isinstance(skip, str | int) else skip)
    count, given = given_steps(inputs, steps)
    stream = None if given is None else [in_order(model, signature, each) for each in given]
    is_random = backend is not None and stream is None

    def finish(result: CheckResult, count: int) -> CheckResult:
        ops = (settled(with_coverage(graph, op, is_random)) for op in result.ops)
        notes = unfilled_note(graph, count, seed), _other_signatures(model, signature)
        return replace(
            result,
            ops=tuple(replace(op, skipped=op.index in skipped) for op in ops),
            notes=() if result.error else tuple(filter(None, (*result.notes, *notes))),
            seed=seed if is_random else None,
        )

    if backend is None:
        return check_dumps(graph, dumps_by_step(dumps), count, stream, standard, run, finish)
    return finish(*_on_backend(graph, backend, count, stream, standard, skipped, seed))


def assert_correct(
    model: Model, dumps: Dumps | Sequence[Dumps] | None = None, **options: Any
) -> None:
    """Raises AssertionError with the report, unless `check` with these arguments is ok."""
    assert_ok(check(model, dumps, **options))


def _on_backend(
    graph: Graph,
    backend: str | Backend,
    count: int | None,
    stream: Stream | None,
    standard: Standard,
    skipped: Set[int],
    seed: int,
) -> tuple[CheckResult, int]:
    """The result, and the number of time steps."""
    deployment = Deployment(backend, graph)
    enough = count or (steps_to_fill(graph, seed) if deployment.streams else 1)
    count = enough or MOST_BY_DEFAULT
    given = repeated(stream, count)
    candidates = [given] if given else varied_streams(graph, seed, count, standard.is_half)
    fewest = fewest_inputs(graph)
    result = check_on_backend(graph, deployment, candidates, standard, skipped, fewest=fewest)
    if not given:
        result = with_rewired(result, backend, standard, skipped, seed)
    if keeps_state(graph, 0) and not deployment.streams:
        result = replace(result, notes=(*result.notes, _NO_STREAM))
    if not enough:
        ops = (op.doubting(_LONG_STATE) if has_state(graph, op.index) else op for op in result.ops)
        result = replace(result, ops=tuple(ops))
    return result, count


def _other_signatures(model: Graph, signature: str | None) -> str:
    number = subgraph_of(model, signature)
    others = [name for name, at in subgraphs_by_signature(model).items() if at != number]
    return f"Signatures that were not checked: {', '.join(others)}." if others else ""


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

"""`check`, and its assertion form."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike, NDArray

from literal.assertions import assert_ok
from refutil.tflite.backends import Backend, BackendError, run_backend
from refutil.tflite.checker.dump_faults import with_dump_faults
from refutil.tflite.checker.dumps import Dumps, read_dumps
from refutil.tflite.checker.judge import judge
from refutil.tflite.checker.result import CheckResult
from refutil.tflite.checker.stretches import cut
from refutil.tflite.checker.verdicts import OpResult, combined
from refutil.tflite.graph import Graph
from refutil.tflite.inputs import checked_inputs, random_inputs
from refutil.tflite.profiles import check_profile
from refutil.tflite.reader import Model, load
from refutil.tflite.steps import Values, constants

# pytest and unittest leave these frames out, so a traceback ends in the user's test.
__tracebackhide__ = True
__unittest = True


def check(
    model: Model,
    dumps: Dumps | None = None,
    *,
    backend: str | Backend | None = None,
    inputs: Sequence[ArrayLike] | None = None,
    seed: int = 0,
    profile: str | None = None,
    skip: Iterable[str | int] | str = (),
) -> CheckResult:
    """Recomputes each op from the device's own inputs to it, and gives it a verdict.

    Args:
        dumps: arrays by tensor index or name, or the path of an archive or a folder of them.
        backend: in place of `dumps`, a runtime's name or a callable to run the model on.
        inputs: the model's inputs. A backend gets random ones from `seed` by default.
        profile: if given, only its rules pass.
        skip: ops that may be unchecked or wrong, by opcode, index or their output's name.
    """
    if (dumps is None) == (backend is None):
        raise TypeError("give either dumps or a backend")
    if profile is not None:
        check_profile(profile)
    graph = load(model)
    skipped = _skipped(graph, [skip] if isinstance(skip, str) else skip)
    if backend is None:
        assert dumps is not None
        values = _with_inputs(graph, read_dumps(graph, dumps), inputs)
    else:
        given = random_inputs(graph, seed) if inputs is None else inputs
        try:
            values = read_dumps(graph, run_backend(backend, graph, given))
        except BackendError as error:
            line = " ".join(str(error).split())
            results = [_unchecked(graph, position, line) for position in range(len(graph.ops))]
            return CheckResult(graph, tuple(results), line)
    results = _verdicts(graph, values, profile)
    return CheckResult(graph, tuple(replace(op, skipped=op.index in skipped) for op in results))


def assert_correct(model: Model, dumps: Dumps | None = None, **options: Any) -> None:
    """Raises AssertionError with the report, unless `check` with these arguments is ok."""
    assert_ok(check(model, dumps, **options))


def _verdicts(graph: Graph, values: Values, profile: str | None) -> list[OpResult]:
    fixed = constants(graph).keys() - set(graph.inputs)
    dumps = {index: dump for index, dump in values.items() if index not in fixed}
    stretches, reasons = cut(graph, dumps)
    found = {position: _unchecked(graph, position, why) for position, why in reasons.items()}
    for stretch in stretches:
        for result in judge(stretch, profile):
            earlier = found.get(result.index)
            found[result.index] = combined(earlier, result) if earlier else result
    results = [found[position] for position in range(len(graph.ops))]
    dumped_constants = {index: dump for index, dump in values.items() if index in fixed}
    return with_dump_faults(graph, results, dumps, dumped_constants)


def _unchecked(graph: Graph, position: int, reason: str) -> OpResult:
    op = graph.ops[position]
    return OpResult(position, op.name, next(iter(op.outputs), None), "unchecked", reason=reason)


def _with_inputs(
    graph: Graph, dumps: dict[int, NDArray[Any]], inputs: Sequence[ArrayLike] | None
) -> Values:
    if inputs is None:
        return dumps
    for index in dumps.keys() & graph.inputs:
        raise ValueError(f"tensor {index} is both among the dumps and given as an input; keep one")
    return dumps | dict(zip(graph.inputs, checked_inputs(graph, inputs), strict=True))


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
    return skipped

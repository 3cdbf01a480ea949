"""`check`, and its assertion form."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike, NDArray

from literal.comparison.assertions import assert_ok
from refutil.tflite.backends import Backend, Deployment
from refutil.tflite.checker.dumps import Dumps, read_dumps
from refutil.tflite.checker.judge import judge_all
from refutil.tflite.checker.on_backend import check_on_backend
from refutil.tflite.checker.result import CheckResult
from refutil.tflite.checker.verdicts import settled
from refutil.tflite.graph import Graph
from refutil.tflite.inputs import checked_inputs, varied_inputs
from refutil.tflite.preparation import Values
from refutil.tflite.profiles import check_profile
from refutil.tflite.reader import Model, load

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
        inputs: the model's inputs. By default a backend gets random ones from `seed`, and
            further ones while those leave an op unproved.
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
        result = CheckResult(graph, tuple(judge_all(graph, values, profile)))
    else:
        candidates = varied_inputs(graph, seed) if inputs is None else [inputs]
        result = check_on_backend(graph, Deployment(backend, graph), candidates, profile, skipped)
    ops = (replace(settled(op), skipped=op.index in skipped) for op in result.ops)
    return replace(result, ops=tuple(ops))


def assert_correct(model: Model, dumps: Dumps | None = None, **options: Any) -> None:
    """Raises AssertionError with the report, unless `check` with these arguments is ok."""
    assert_ok(check(model, dumps, **options))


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

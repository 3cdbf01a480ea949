"""`check`, and its assertion form."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from functools import cache
from typing import Any

from numpy.typing import ArrayLike, NDArray

from literal.comparison.assertions import assert_ok
from literal.progress import progress_over
from refutil.tflite.backends import Backend, BackendError, Deployment
from refutil.tflite.checker.dump_faults import with_dump_faults
from refutil.tflite.checker.dumps import Dumps, read_dumps
from refutil.tflite.checker.evidence import is_saturated, is_thin
from refutil.tflite.checker.fusions import Fusions
from refutil.tflite.checker.judge import judge
from refutil.tflite.checker.result import CheckResult
from refutil.tflite.checker.stretches import cut
from refutil.tflite.checker.verdicts import OpResult, across_inputs, combined, settled
from refutil.tflite.graph import Graph
from refutil.tflite.inputs import checked_inputs, varied_inputs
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
        result = CheckResult(graph, tuple(_verdicts(graph, values, profile)))
    else:
        candidates = varied_inputs(graph, seed) if inputs is None else [inputs]
        result = _on_backend(graph, Deployment(backend, graph), candidates, profile, skipped)
    ops = (replace(settled(op), skipped=op.index in skipped) for op in result.ops)
    return replace(result, ops=tuple(ops))


def assert_correct(model: Model, dumps: Dumps | None = None, **options: Any) -> None:
    """Raises AssertionError with the report, unless `check` with these arguments is ok."""
    assert_ok(check(model, dumps, **options))


def _on_backend(
    graph: Graph,
    deployment: Deployment,
    candidates: Iterable[Sequence[ArrayLike]],
    profile: str | None,
    skipped: set[int],
) -> CheckResult:
    """Tries inputs until each op that we can compute is proved right, or one is proved wrong."""
    results: list[OpResult] = []
    proved: set[int] = set()
    outputs_seen: set[bytes] = set()
    count = 0
    for candidate in candidates:
        count += 1
        inputs = checked_inputs(graph, candidate)
        try:
            found, values, remark = _on_one_input(graph, deployment, inputs, profile, proved)
        except BackendError as error:
            ops = (_unchecked(graph, at, _one_line(error)) for at in range(len(graph.ops)))
            return CheckResult(graph, tuple(ops), _one_line(error), inputs=tuple(inputs))
        results = list(map(across_inputs, results, found)) if results else found
        passed = [op for op in found if op.passed and not op.doubt]
        proved |= {op.index for op in passed if not is_saturated(graph, op.index, values)}
        counted = [op for op in results if op.index not in skipped]
        # Fused ops can be stuck on a classifier's one right answer, but not on two.
        outputs = [values[index] for index in graph.outputs if index in values]
        outputs_seen.add(b"".join(each.tobytes() for each in outputs))
        may_be_stuck = graph.observable and len(outputs_seen) < 2 and all(map(is_thin, outputs))
        is_open = may_be_stuck or any(op.passed and op.index not in proved for op in counted)
        if not is_open or any(op.verdict == "mismatch" for op in counted):
            break
    notes = deployment.mended, remark, f"It took {count} random inputs." * (count > 1)
    return CheckResult(graph, tuple(results), None, tuple(filter(None, notes)), tuple(inputs))


def _on_one_input(
    graph: Graph,
    deployment: Deployment,
    inputs: list[NDArray[Any]],
    profile: str | None,
    proved: Set[int],
) -> tuple[list[OpResult], Values, str]:
    """The verdicts, the tensors and a remark. It raises only if the untouched file fails."""

    @cache
    def run(shown: Sequence[int]) -> Values:
        return read_dumps(graph, deployment.run(inputs, shown))

    untouched, fusions = run(()), Fusions(graph, run, profile)
    try:
        values, faults = run(graph.observable), fusions.faults()
    except BackendError as error:
        remark = "The backend runs the model, but cannot give its inner tensors as outputs"
        return _verdicts(graph, untouched, profile), untouched, f"{remark} ({_one_line(error)})."
    results = _verdicts(graph, values, profile, proved)
    for index, doubt in fusions.doubts().items():
        results[index] = replace(results[index], doubt=results[index].doubt or doubt)
    # Ops that are wrong by themselves are blamed alone, and account for any fusion with them.
    wrong = {each.index for each in results if each.verdict == "mismatch"}
    for fault in faults:
        if wrong.isdisjoint(fault.together or [fault.index]):
            results[fault.index] = fault
    return results, values, ""


def _one_line(error: BackendError) -> str:
    return " ".join(str(error).split())


def _verdicts(
    graph: Graph, values: Values, profile: str | None, proved: Set[int] = frozenset()
) -> list[OpResult]:
    """Ops that another input has `proved` may be left unchecked."""
    fixed = constants(graph).keys() - set(graph.inputs)
    dumps = {index: dump for index, dump in values.items() if index not in fixed}
    stretches, reasons = cut(graph, dumps)
    found = {position: _unchecked(graph, position, why) for position, why in reasons.items()}
    stretches = [each for each in stretches if not proved >= set(each.positions)]
    for stretch in progress_over(stretches, "checking"):
        for result in judge(stretch, profile):
            earlier = found.get(result.index)
            found[result.index] = combined(earlier, result) if earlier else result
    results = [found.get(at) or _unchecked(graph, at, "") for at in range(len(graph.ops))]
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

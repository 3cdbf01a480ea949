"""Checks a model on a backend, with as many inputs as it takes to prove each op."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from functools import cache
from typing import Any

from numpy.typing import ArrayLike, NDArray

from refutil.errors import NotApplicableError
from refutil.tflite.backends import BackendError, Deployment
from refutil.tflite.checker.dumps import read_dumps
from refutil.tflite.checker.evidence import is_saturated, is_thin
from refutil.tflite.checker.fusions import Fusions
from refutil.tflite.checker.judge import judge_all, unchecked
from refutil.tflite.checker.result import CheckResult
from refutil.tflite.checker.verdicts import OpResult, across_inputs
from refutil.tflite.graph import Graph, UnsupportedError
from refutil.tflite.inputs import checked_inputs
from refutil.tflite.preparation import Values
from refutil.tflite.runner import run_all


def check_on_backend(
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
            ops = (unchecked(graph, at, _one_line(error)) for at in range(len(graph.ops)))
            refusal = CheckResult(graph, tuple(ops), _one_line(error), inputs=tuple(inputs))
            if _is_out_of_domain(graph, inputs):
                continue
            return refusal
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
    if graph.ops and not results:
        return refusal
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
        return judge_all(graph, untouched, profile), untouched, f"{remark} ({_one_line(error)})."
    results = judge_all(graph, values, profile, proved)
    for index, doubt in fusions.doubts().items():
        results[index] = replace(results[index], doubt=results[index].doubt or doubt)
    # Ops that are wrong by themselves are blamed alone, and account for any fusion with them.
    wrong = {each.index for each in results if each.verdict == "mismatch"}
    for fault in faults:
        if wrong.isdisjoint(fault.together or [fault.index]):
            results[fault.index] = fault
    return results, values, ""


def _is_out_of_domain(graph: Graph, inputs: list[NDArray[Any]]) -> bool:
    """Whether our kernels refuse the input too, as RSQRT does a negative integer."""
    try:
        run_all(graph, inputs)
    except NotApplicableError as error:
        return not isinstance(error, UnsupportedError)
    return False


def _one_line(error: BackendError) -> str:
    return " ".join(str(error).split())

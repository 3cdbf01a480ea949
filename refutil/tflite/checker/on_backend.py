"""Checks a model on a backend, with as many inputs as it takes to prove each op."""

from collections.abc import Iterable, Sequence, Set
from functools import cache
from typing import Any

from numpy.typing import NDArray

from refutil.errors import NotApplicableError
from refutil.tflite.backends import BackendError, Deployment
from refutil.tflite.backends.drivers import Steps
from refutil.tflite.checker.coverage import unproved
from refutil.tflite.checker.evidence import is_saturated, is_thin
from refutil.tflite.checker.folding import unchecked
from refutil.tflite.checker.fusions import Fusions
from refutil.tflite.checker.judge import judge_all
from refutil.tflite.checker.result import CheckResult
from refutil.tflite.checker.standard import Standard
from refutil.tflite.checker.unrolled import Unrolled
from refutil.tflite.checker.unrolling import read_again, unroll
from refutil.tflite.checker.verdicts import OpResult, across_inputs
from refutil.tflite.dumps.dump import Dump
from refutil.tflite.dumps.naming import find_dumps
from refutil.tflite.graph import Graph, UnsupportedError
from refutil.tflite.inputs import checked_inputs
from refutil.tflite.machine import callees
from refutil.tflite.preparation import Values
from refutil.tflite.session import Session
from refutil.tflite.streams import Stream


def check_on_backend(
    model: Graph,
    deployment: Deployment,
    candidates: Iterable[Stream],
    standard: Standard,
    skipped: Set[int],
    proved: Set[int] = frozenset(),
    fewest: int = 1,
) -> CheckResult:
    """Tries inputs until each op that we can compute is proved right, or one is proved wrong.

    The ops that are `proved` already are left out. All others get the `fewest` first inputs.
    """
    results: list[OpResult] = []
    outputs_seen: set[bytes] = set()
    obstacles: dict[int, OpResult] = {}
    count, left_out = 0, proved
    for candidate in candidates:
        count += 1
        steps = [checked_inputs(model, inputs) for inputs in candidate]
        given = tuple(map(tuple, steps))
        # An op that calls a subgraph is tried anew, as these inputs may take another branch.
        settled = {
            at for at in (proved if count > fewest else left_out) if not callees(model.ops[at])
        }
        try:
            found, graph, values, remark = _on_one_input(
                model, deployment, steps, standard, settled
            )
        except BackendError as error:
            ops = (unchecked(model, at, _one_line(error)) for at in range(len(model.ops)))
            refusal = CheckResult(
                model, tuple(ops), _one_line(error), steps=given, aborted=error.aborted
            )
            if _is_out_of_domain(model, steps):
                continue
            return refusal
        is_out_of_range = any(op.in_float16 in ("overflows", "underflows") for op in found)
        if results and standard.is_half and is_out_of_range:
            continue  # on an input that we made stronger or fainter than usual, which is no fault
        obstacles |= {op.index: op for op in found if op.verdict == "unchecked"}
        results = list(map(across_inputs, results, found)) if results else found
        by_step = [graph.at_step(values, step) for step in range(len(steps))]
        varies = [not graph.invariant.issuperset(graph.instances(op.outputs)) for op in model.ops]
        proved = proved | {
            op.index
            for op in found
            if op.passed
            and not results[op.index].doubt
            and not (varies[op.index] and all(is_saturated(model, op.index, x) for x in by_step))
        }
        counted = [op for op in results if op.index not in skipped]
        # Fused ops can be stuck on a classifier's one right answer, but not on two.
        outputs = [[each[index] for index in model.outputs if index in each] for each in by_step]
        outputs_seen |= {b"".join(each.tobytes() for each in step) for step in outputs}
        may_be_stuck = model.observable and len(outputs_seen) < 2 and all(map(is_thin, outputs[0]))
        is_open = may_be_stuck or any(op.passed and op.index not in proved for op in counted)
        is_open = is_open or any(not op.differs and unproved(model, op) for op in counted)
        if not (is_open or count < fewest) or any(op.verdict == "mismatch" for op in counted):
            break
    if model.ops and not results:
        return refusal
    # If only the inputs that we could not judge reached a subgraph, the reason is theirs.
    results = [
        obstacles.get(op.index, op) if op.passed and unproved(model, op) else op for op in results
    ]
    notes = deployment.mended, remark, f"It took {count} random inputs." * (count > 1)
    return CheckResult(model, tuple(results), None, tuple(filter(None, notes)), steps=given)


def _on_one_input(
    model: Graph, deployment: Deployment, steps: Steps, standard: Standard, proved: Set[int]
) -> tuple[list[OpResult], Unrolled, Values, str]:
    """The verdicts, the tensors and a remark. It raises only if the untouched file fails."""

    @cache
    def run(shown: Sequence[int]) -> list[dict[int, Dump]]:
        runs = zip(deployment.stream(steps, shown), steps, strict=True)
        return [find_dumps(model, values | _given_state(model, inputs)) for values, inputs in runs]

    untouched = run(())
    try:
        graph, values = unroll(model, run(model.observable))
        fusions = Fusions(graph, cache(lambda shown: read_again(graph, run(shown))), standard)
        faults = fusions.faults()
    except BackendError as error:
        graph, values = unroll(model, untouched)
        remark = "The backend runs the model, but cannot give its inner tensors as outputs"
        return judge_all(graph, values, standard), graph, values, f"{remark} ({_one_line(error)})."
    results = judge_all(graph, values, standard, proved)
    for index, doubt in fusions.doubts().items():
        if doubt:
            results[index] = results[index].doubting(results[index].doubt or doubt)
    # Ops that are wrong by themselves are blamed alone, and account for any fusion with them.
    wrong = {each.index for each in results if each.verdict == "mismatch"}
    for fault in faults:
        if wrong.isdisjoint(fault.together or [fault.index]):
            results[fault.index] = fault
    return results, graph, values, ""


def _given_state(model: Graph, inputs: Sequence[NDArray[Any]]) -> dict[int, NDArray[Any]]:
    """A variable that is an input comes back with the value that it had after the run."""
    pairs = zip(model.inputs, inputs, strict=True)
    return {index: values for index, values in pairs if model.tensors[index].is_variable}


def _is_out_of_domain(model: Graph, steps: Steps) -> bool:
    """Whether our kernels refuse the input too, as RSQRT does a negative integer."""
    session = Session(model)
    try:
        for inputs in steps:
            session.run(inputs)
    except NotApplicableError as error:
        return not isinstance(error, UnsupportedError)
    return False


def _one_line(error: BackendError) -> str:
    return " ".join(str(error).split())

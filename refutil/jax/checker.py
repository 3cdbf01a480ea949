"""Runs a function on the device, and judges it against a specification."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from literal import Comparison, compare
from literal.comparison.assertions import assert_ok
from literal.comparison.pairing import Problem
from refutil.jax.isolation import run_alone
from refutil.jax.results import names_of, plain
from refutil.jax.retracing import as_written_by
from refutil.jax.translation import traced
from refutil.jax.values import as_arguments, comparable
from refutil.numerics.diagnosis.faults import first_fault
from refutil.numerics.diagnosis.result import CheckResult, explained
from refutil.numerics.ensemble import Array
from refutil.numerics.error_model import ErrorModel
from refutil.numerics.interpreter import require_memory
from refutil.numerics.pieces.schedule import TooLargeError
from refutil.numerics.program import Program
from refutil.numerics.rewriting import with_results
from refutil.numerics.truth import Truth

# pytest and unittest leave these frames out, so a traceback ends in the user's test.
__tracebackhide__ = True
__unittest = True


def ground_truth(
    fn: Callable[..., Any],
    *args: Any,
    precision: str | None = None,
    accumulate: str | None = None,
    intermediates: str | None = None,
    floor: float | Mapping[Any, float] = 0.0,
) -> Any:
    """What `fn(*args)` returns, with a `literal.Bounded` in place of each array.

    `fn` is traced and then evaluated in NumPy, in float64 and exact integers, never through XLA.

    Three options each name a format ("bfloat16", "float16", "tf32" or "float32") to allow for where
    the declared type is finer: `precision` for the operands of dots and convolutions, `accumulate`
    (which also takes "fp22") for running sums, and `intermediates` for the arguments and the result
    of every operation. `floor` is an absolute error that always passes: for all float results, or
    as a dict for those that it names.
    """
    model, arguments = ErrorModel(precision, accumulate, intermediates), as_arguments(args)
    program, structure = traced(fn, arguments)
    floors = names_of(structure).floors(floor)
    return structure.unflatten(Truth(as_written_by(fn, arguments, program), model, floors).results)


def check(
    fn: Callable[..., Any],
    *args: Any,
    reference: Callable[..., Any],
    precision: str | None = None,
    accumulate: str | None = None,
    intermediates: str | None = None,
    floor: float | Mapping[Any, float] = 0.0,
    skip: str | int | Collection[str | int] = (),
    jit: bool = True,
) -> CheckResult:
    """Runs `fn` on the current device, and judges it by the ground truth of `reference`.

    `fn` is a black box, and `reference` a plain specification of it. Pass `reference=fn` to test
    the compiler and the backend instead. `skip` names results to leave out. With `jit=False`, `fn`
    is called on NumPy arrays, so JAX need not trace it. The other options are `ground_truth`'s.
    """
    return Expectation(
        reference,
        args,
        precision=precision,
        accumulate=accumulate,
        intermediates=intermediates,
        floor=floor,
        skip=skip,
        jit=jit,
    ).check(fn)


def assert_correct(
    fn: Callable[..., Any], *args: Any, reference: Callable[..., Any], **options: Any
) -> None:
    """Raises AssertionError, with the report, unless `check` finds a match with these options."""
    assert_ok(check(fn, *args, reference=reference, **options))


class Expectation:
    """A reference, traced on some arguments, by which any number of kernels can be judged."""

    def __init__(
        self,
        reference: Callable[..., Any],
        args: Sequence[Any],
        *,
        precision: str | None = None,
        accumulate: str | None = None,
        intermediates: str | None = None,
        floor: float | Mapping[Any, float] = 0.0,
        skip: str | int | Collection[str | int] = (),
        jit: bool = True,
    ) -> None:
        if not callable(reference):
            raise TypeError(
                f"reference must be a function, not a {type(reference).__name__}: pass a plain "
                "specification of fn, or fn itself to test the compiler and the backend"
            )
        self._reference, self._jit = reference, jit
        self._model = ErrorModel(precision, accumulate, intermediates)
        self._arguments = as_arguments(args)
        self._traced, self._structure = traced(reference, self._arguments)
        names = names_of(self._structure)
        self._kept, self._floors = names.kept(skip), names.floors(floor)
        written = as_written_by(reference, self._arguments, self._traced)
        self.program = with_results(written, self._kept)
        require_memory(self.program, self._model)

    @cached_property
    def truth(self) -> Truth:
        return Truth(self.program, self._model, [self._floors[each] for each in self._kept])

    def compare(self, fn: Callable[..., Any]) -> Comparison:
        """Runs `fn` and judges it, with no diagnosis."""
        return self._judged(fn)[0]

    def check(self, fn: Callable[..., Any]) -> CheckResult:
        comparison, actual = self._judged(fn)
        if actual is None:
            return CheckResult(comparison)
        result = explained(comparison, self.truth, actual)
        if self._reference == fn and result.verdict == "mismatch":
            return _with_fault(result, with_results(self._traced, self._kept), self._model)
        return result

    def _judged(self, fn: Callable[..., Any]) -> tuple[Comparison, list[Array] | None]:
        """With the results that were compared, if they have the reference's structure."""
        leaves, found = jax.tree.flatten(_run(fn, self._arguments, self._jit))
        if found != self._structure:
            reason = f"the structures differ: expected {self._structure}, actual {found}"
            return Comparison(0, (Problem("", reason),)), None
        actual = [np.asarray(leaves[each]) for each in self._kept]
        return compare(self._tree(self.truth.results), self._tree(actual)), actual

    def _tree(self, results: Sequence[Any]) -> Any:
        at, count = dict(zip(self._kept, results, strict=True)), self._structure.num_leaves
        return plain(self._structure.unflatten([at.get(each) for each in range(count)]))


def _run(fn: Callable[..., Any], arguments: Sequence[Any], jit: bool) -> Any:
    if not jit:
        return comparable(fn(*jax.tree.map(_own_copy, arguments)))
    try:
        return comparable(jax.jit(fn)(*arguments))
    except Exception as error:
        error.add_note("If JAX cannot trace the function under test, pass jit=False.")
        raise


def _own_copy(leaf: Any) -> Any:
    """A kernel may write into its arguments. A random key has no NumPy form."""
    return np.array(leaf) if isinstance(getattr(leaf, "dtype", None), np.dtype) else leaf


def _with_fault(result: CheckResult, program: Program, model: ErrorModel) -> CheckResult:
    try:
        fault = first_fault(program, model, run_alone, lambda node: node.origin.primitive.name)
    except TooLargeError:
        note = "The program is too large to run each primitive alone."
        return replace(result, notes=(*result.notes, note))
    note = (
        f"First primitive at fault: {fault.primitive} at {fault.source}: {fault.reason}"
        if fault
        else "Each primitive is right when run alone: suspect how they are fused or rewritten."
    )
    return replace(result, fault=fault, notes=(*result.notes, note))

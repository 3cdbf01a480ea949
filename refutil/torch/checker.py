"""Runs a kernel, and judges it against a PyTorch reference."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch

from literal import Comparison, compare
from literal.comparison.assertions import assert_ok
from literal.comparison.pairing import Problem
from literal.report.listing import first_few
from refutil.numerics.diagnosis.result import CheckResult, explained
from refutil.numerics.ensemble import Array
from refutil.numerics.error_model import ErrorModel
from refutil.numerics.interpreter import require_memory
from refutil.numerics.result_names import ResultNames
from refutil.numerics.rewriting import with_results
from refutil.numerics.truth import Truth
from refutil.torch import trees
from refutil.torch.arguments import Arguments
from refutil.torch.gradients import with_zeros_in_scale
from refutil.torch.preconditions import require_defined, require_preconditions
from refutil.torch.refusals import if_supported
from refutil.torch.running import GRAD_OUTPUT, run, watched_names
from refutil.torch.tracing import traced

# pytest and unittest leave these frames out, so a traceback ends in the user's test.
__tracebackhide__ = True
__unittest = True

_LEAF_ADVICE = "With backward, arguments require gradients. Work in place on x.clone(), not on x."


def ground_truth(
    fn: Callable[..., Any],
    *args: Any,
    backward: Any = False,
    precision: str | None = None,
    accumulate: str | None = None,
    intermediates: str | None = None,
    floor: float | Mapping[Any, float] = 0.0,
) -> Any:
    """What `fn(*args)` returns, with a `literal.Bounded` in place of each tensor.

    `fn` is traced and then evaluated in NumPy, in float64 and exact integers, never by PyTorch.

    With `backward`, or if `fn` changes a tensor in place, the result is a dict. It has "output";
    "grad" and "after", by the position of an argument or the name of a weight; and "grad_output",
    from which the backward pass started. `backward` is True, or gives those gradients.

    Three options each name a format ("bfloat16", "float16", "tf32" or "float32") to allow for where
    the declared type is finer: `precision` for the operands of dots and convolutions, `accumulate`
    (which also takes "fp22") for running sums, and `intermediates` for the arguments and the result
    of every operation. `floor` is an absolute error that always passes: for all float results, or
    as a dict for those that it names.
    """
    return Expectation(
        fn,
        args,
        backward=backward,
        precision=precision,
        accumulate=accumulate,
        intermediates=intermediates,
        floor=floor,
    ).ground_truth()


def check(
    fn: Callable[..., Any],
    *args: Any,
    reference: Callable[..., Any],
    backward: Any = False,
    precision: str | None = None,
    accumulate: str | None = None,
    intermediates: str | None = None,
    floor: float | Mapping[Any, float] = 0.0,
    skip: str | int | Collection[str | int] = (),
) -> CheckResult:
    """Runs `fn` on copies of the arguments, and judges it by the ground truth of `reference`.

    `fn` is a black box, and `reference` a plain specification of it: a function or a module. `fn`
    may change a tensor only where the reference does. `skip` names results to leave out, and
    "after.0" lets `fn` overwrite the first argument. The other options are `ground_truth`'s.
    """
    return Expectation(
        reference,
        args,
        backward=backward,
        precision=precision,
        accumulate=accumulate,
        intermediates=intermediates,
        floor=floor,
        skip=skip,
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
        backward: Any = False,
        precision: str | None = None,
        accumulate: str | None = None,
        intermediates: str | None = None,
        floor: float | Mapping[Any, float] = 0.0,
        skip: str | int | Collection[str | int] = (),
        has_strided_gradients: bool = False,
    ) -> None:
        if not callable(reference):
            raise TypeError(
                f"reference must be a function or a module, not a {type(reference).__name__}: pass "
                "a plain specification of fn, or fn itself to test PyTorch's own kernels"
            )
        self._model = ErrorModel(precision, accumulate, intermediates)
        self._backward, self._has_strided_gradients = backward is not False, has_strided_gradients
        self._arguments = Arguments(args, self._backward)
        with self._grad_mode():
            self._tracing = traced(reference, self._arguments, backward, self._model)
            if weights := self._arguments.weights_among(self._tracing.held.values()):
                self._arguments = Arguments(args, self._backward, weights)
                self._tracing = traced(reference, self._arguments, backward, self._model)
        self._leaves = list(trees.leaves(self._tracing.results))
        names = ResultNames([each.name for each in self._leaves])
        watched = watched_names(self._arguments, self._tracing)
        self._kept, self._unwatched = _after_skipping(names, watched, skip)
        self._floors = names.floors(floor)
        self.program = if_supported(with_results(self._tracing.program, self._kept))
        require_memory(self.program, self._model)
        require_preconditions(self.program)
        require_defined(self.program)

    @cached_property
    def truth(self) -> Truth:
        truth = Truth(self.program, self._model, [self._floors[each] for each in self._kept])
        if self._backward:
            truth.results = with_zeros_in_scale(
                [self._leaves[at] for at in self._kept], truth.results
            )
        return truth

    def ground_truth(self) -> Any:
        tree = self._tree(self.truth.results)
        if self._backward:
            output, starts = self._tracing.results["output"], self._tracing.output_gradients
            tree[GRAD_OUTPUT] = trees.rebuilt(output, starts.get)
        return tree

    def compare(self, fn: Callable[..., Any]) -> Comparison:
        """Runs `fn` and judges it, with no diagnosis."""
        comparison, _, problems, _ = self._judged(fn)
        return _with_problems(comparison, problems)

    def check(self, fn: Callable[..., Any]) -> CheckResult:
        comparison, actual, problems, hints = self._judged(fn)
        result = CheckResult(comparison)
        if actual is not None and (comparison.verdict == "mismatch" or not problems):
            result = explained(comparison, self.truth, actual)
        if comparison.verdict == "mismatch":
            result = replace(result, notes=(*result.notes, *hints))
        elif self._backward:
            names = [self._leaves[at].keys for at in self._kept]
            judged = first_few([keys[1] for keys in names if keys[0] == "grad"], 6) or "none"
            result = replace(result, notes=(*result.notes, f"The gradients judged: {judged}."))
        if problems:  # which no option or constant would put right
            return CheckResult(_with_problems(comparison, problems), notes=result.notes)
        return result

    def _judged(
        self, fn: Callable[..., Any]
    ) -> tuple[Comparison, list[Array] | None, list[Problem], list[str]]:
        """With the results that were compared, if they have the reference's structure."""
        with self._grad_mode():
            results, problems, hints = run(
                fn, self._arguments, self._tracing, self._unwatched, self._has_strided_gradients
            )
        found = {each.keys: each for each in trees.leaves(results)}
        wanted = [self._leaves[each].keys for each in self._kept]
        if not {*wanted} <= found.keys() <= {each.keys for each in self._leaves}:
            expected, given = _listed(self._leaves), _listed([*found.values()])
            reason = f"the structures differ: expected {expected}, actual {given}"
            unset = [x.name for x in self._leaves if x.keys in wanted and x.keys not in found]
            if unset and all(name.startswith("after.") for name in unset):
                reason = f"fn does not set what the reference does: {first_few(unset, 6)}"
            return Comparison(0, (Problem("", reason),)), None, problems, hints
        actual = [found[keys].value for keys in wanted]
        return compare(self._tree(self.truth.results), self._tree(actual)), actual, problems, hints

    def _tree(self, results: Sequence[Any]) -> Any:
        keys = (self._leaves[each].keys for each in self._kept)
        return trees.rebuilt(self._tracing.results, dict(zip(keys, results, strict=True)).get)

    @contextmanager
    def _grad_mode(self) -> Iterator[None]:
        """The caller's, but a backward pass needs gradients."""
        is_enabled = self._backward or torch.is_grad_enabled()
        is_inference = torch.is_inference_mode_enabled() and not self._backward
        with torch.inference_mode(is_inference), torch.set_grad_enabled(is_enabled):
            try:
                yield
            except RuntimeError as error:
                if self._backward and "leaf Variable that requires grad" in str(error):
                    error.add_note(_LEAF_ADVICE)
                raise


def _after_skipping(
    results: ResultNames, watched: Sequence[str], skip: str | int | Collection[str | int]
) -> tuple[list[int], list[str]]:
    """The positions of the results to judge, and the tensors that a kernel may then overwrite."""
    every = ResultNames(list(dict.fromkeys([*results.names, *(f"after.{x}" for x in watched)])))
    kept = every.kept(skip)
    if kept[0] >= len(results.names):
        raise ValueError("skip leaves no result to check")
    names = {every.names[at] for at in kept}
    unwatched = [each for each in watched if f"after.{each}" not in names]
    return [at for at in kept if at < len(results.names)], unwatched


def _listed(leaves: Sequence[trees.Leaf]) -> str:
    names = [each.name for each in leaves]
    return "one tensor" if names == [""] else f"the results {names}" if names else "no result"


def _with_problems(comparison: Comparison, problems: Sequence[Problem]) -> Comparison:
    return replace(comparison, failures=(*problems, *comparison.failures))

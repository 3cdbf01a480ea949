"""Runs a function on the device, and judges it against a specification."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from literal import Bounded, Comparison, compare
from literal.comparison.assertions import assert_ok
from literal.comparison.bounded import near_ties, typical_size
from literal.comparison.pairing import Problem
from refutil.jax.translation import as_arguments, traced
from refutil.numerics.diagnosis import Fault, first_fault, fitting_options
from refutil.numerics.error_model import ErrorModel
from refutil.numerics.program import Node
from refutil.numerics.tolerance import bounded_results

# pytest and unittest leave these frames out, so a traceback ends in the user's test.
__tracebackhide__ = True
__unittest = True

_MEANINGS = {
    "precision": "dot and convolution operands in {}",
    "accumulate": "sums accumulated in {}",
    "intermediates": "every value held in {}",
}


@dataclass(frozen=True, repr=False)
class CheckResult:
    """What `check` found. It is true only for a match.

    Attributes:
        would_match_with: options of `check`, any one of which turns this mismatch into a match.
        fault: the first primitive that is wrong by itself, if `fn` was its own reference.
    """

    comparison: Comparison
    would_match_with: dict[str, str] = field(default_factory=dict)
    fault: Fault | None = None
    _notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.comparison.ok

    @property
    def verdict(self) -> str:
        """One of "match", "mismatch" and, where the tolerance proves nothing, "inconclusive"."""
        return self.comparison.verdict

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join([str(self.comparison), *self._notes])

    def __repr__(self) -> str:
        return repr(self.comparison)

    def to_json(self) -> dict[str, Any]:
        return self.comparison.to_json() | {
            "would_match_with": self.would_match_with,
            "fault": self.fault and dataclasses.asdict(self.fault),
        }


def ground_truth(
    fn: Callable[..., Any],
    *args: Any,
    precision: str | None = None,
    accumulate: str | None = None,
    intermediates: str | None = None,
) -> Any:
    """What `fn(*args)` returns, with a `literal.Bounded` in place of each array.

    `fn` is traced and then evaluated in NumPy, in float64 and exact integers, never through XLA.

    Each option names a format ("bfloat16", "float16", "tf32" or "float32") to allow for where the
    declared type is finer: `precision` for the operands of dots and convolutions, `accumulate` for
    running sums, and `intermediates` for the arguments and the result of every operation.
    """
    model = ErrorModel(precision, accumulate, intermediates)
    program, results = traced(fn, as_arguments(args))
    return results.unflatten(bounded_results(program, model))


def check(
    fn: Callable[..., Any],
    *args: Any,
    reference: Callable[..., Any],
    precision: str | None = None,
    accumulate: str | None = None,
    intermediates: str | None = None,
) -> CheckResult:
    """Runs `fn` jitted on the current device, and judges it by the ground truth of `reference`.

    `fn` is a black box, and `reference` a plain specification of it. Pass `reference=fn` to test
    the compiler and the backend instead. The options are those of `ground_truth`.
    """
    if not callable(reference):
        raise TypeError(
            f"reference must be a function, not a {type(reference).__name__}: pass a plain "
            "specification of fn, or fn itself to test the compiler and the backend"
        )
    model, arguments = ErrorModel(precision, accumulate, intermediates), as_arguments(args)
    program, results = traced(reference, arguments)
    actual = jax.device_get(jax.jit(fn)(*arguments))
    if (structure := jax.tree.structure(actual)) != results:
        reason = f"the structures differ: expected {results}, actual {structure}"
        return CheckResult(Comparison(0, (Problem("", reason),)))
    truths, leaves = bounded_results(program, model), jax.tree.leaves(actual)
    comparison = compare(_plain(results.unflatten(truths)), _plain(actual))
    if comparison.verdict == "inconclusive":
        advice = "Try better-conditioned inputs, fewer steps or a wider type, or check it in parts."
        return CheckResult(comparison, _notes=(advice,))
    if comparison.ok:
        return CheckResult(comparison, _notes=_strength(truths))
    pairs = zip(truths, leaves, strict=True)
    if any((a.shape, a.dtype) != (b.shape, b.dtype) for a, b in pairs):
        return CheckResult(comparison)
    options = fitting_options(program, model, leaves)
    notes = _precision_notes(options)
    fault = None
    if reference == fn:
        fault = first_fault(program, model, _run_alone, lambda node: node.origin.primitive.name)
        notes.append(
            f"First primitive at fault: {fault.primitive} at {fault.source}: {fault.reason}"
            if fault
            else "Each primitive is right when run alone: suspect how they are fused or rewritten."
        )
    return CheckResult(comparison, options, fault, tuple(notes))


def assert_correct(
    fn: Callable[..., Any],
    *args: Any,
    reference: Callable[..., Any],
    precision: str | None = None,
    accumulate: str | None = None,
    intermediates: str | None = None,
) -> None:
    """Raises AssertionError, with the report, unless `check` finds a match."""
    options = {"precision": precision, "accumulate": accumulate, "intermediates": intermediates}
    assert_ok(check(fn, *args, reference=reference, **options))


def _run_alone(node: Node, arrays: list[Any]) -> list[Any]:
    equation = node.origin
    alone = jax.jit(lambda *operands: equation.primitive.bind(*operands, **equation.params))
    return jax.tree.leaves(jax.device_get(alone(*arrays)))


def _strength(truths: list[Bounded]) -> tuple[str, ...]:
    """How much a match shows, going by the result with the widest tolerance."""
    widest = max(typical_size(each.tolerance) / (each.scale or np.inf) for each in truths)
    ties = sum(np.count_nonzero(near_ties(each)) for each in truths)
    notes = {
        f"The tolerance is typically {widest:.2g} of an element's size.": widest,
        f"{ties:,} of them are near-ties, and may fall either way.": ties,
    }
    return tuple(note for note, applies in notes.items() if applies)


def _precision_notes(options: dict[str, str]) -> list[str]:
    if not options:
        return ["Lower precision does not explain this."]
    return [
        "The errors fit lower precision. If that is meant, and only then, pass one of:",
        *(f'  {key}="{name}"  ({_MEANINGS[key].format(name)})' for key, name in options.items()),
    ]


def _plain(tree: Any) -> Any:
    """The same tree, with each registered class as a dict, so that `compare` can walk it."""
    children, form = jax.tree.flatten_with_path(tree, is_leaf=lambda node: node is not tree)
    if jax.tree_util.treedef_is_leaf(form):
        return tree if children else None
    if isinstance(tree, dict | list | tuple):
        return jax.tree.unflatten(form, [_plain(child) for _, child in children])
    return {jax.tree_util.keystr(path, simple=True): _plain(child) for path, child in children}

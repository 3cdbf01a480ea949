"""Runs a kernel for real, and leaves the caller's tensors and modules as they were."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from literal.comparison.pairing import Problem
from literal.conversion import as_array
from refutil.torch import trees
from refutil.torch.arguments import Arguments
from refutil.torch.gradients import input_gradients
from refutil.torch.modules import SavedModules, module_of, state_of
from refutil.torch.storages import guarded_copy, is_overrun, over, poisoned_allocations
from refutil.torch.tracing import Tracing, results_of
from refutil.torch.watching import Watch

GRAD_OUTPUT = "grad_output"


class Run(NamedTuple):
    """`results` is a tree of arrays. `hints` may explain a mismatch."""

    results: Any
    problems: list[Problem]
    hints: list[str]


def watched_names(arguments: Arguments, tracing: Tracing) -> list[str]:
    """Of all that a kernel may change only where the reference does."""
    return [*arguments.tensors, *tracing.held, *[GRAD_OUTPUT] * bool(tracing.output_gradients)]


def run(
    fn: Callable[..., Any], arguments: Arguments, tracing: Tracing, unwatched: Collection[str]
) -> Run:
    """If `fn` is a module with its own weights, each stands for the reference's of that name."""
    copies, own = arguments.copies(), state_of(module_of(fn))
    inputs = copies | {name: own.get(name, real) for name, real in tracing.held.items()}
    starts = {
        keys: over(guarded_copy(each.untyped_storage()), each)
        for keys, each in tracing.output_gradients.items()
    }
    judged = [Watch(inputs), *(Watch({GRAD_OUTPUT: each}) for each in starts.values())]
    seen = set(map(id, inputs.values()))
    others = [each for each in (*tracing.held.values(), *own.values()) if id(each) not in seen]
    saved: list[SavedModules | Watch] = [
        SavedModules([module_of(fn), *tracing.modules]),
        Watch({str(at): each for at, each in enumerate(others)}),
        *judged,
    ]
    hints = list(_other_weights(tracing.held, own))
    try:
        with poisoned_allocations():
            output = fn(*arguments.with_tensors(copies))
            # Read now, since the backward pass may reuse the output's memory.
            arrays = _arrays(output)
            gradients = input_gradients(
                output, starts, {x: inputs[x] for x in tracing.differentiated}
            )
        problems = list(_overruns(results_of(output, gradients, {})))
        for watch in judged:
            problems += watch.changes([*tracing.written, *unwatched])
        if missing := [name for name, each in gradients.items() if each is None]:
            hints.append(f"fn gives no gradient for {', '.join(missing)}, which counts as zeros.")
            gradients |= {name: torch.zeros_like(inputs[name]) for name in missing}
        after = {name: inputs[name] for name in tracing.written}
        return Run(results_of(arrays, _arrays(gradients), _arrays(after)), problems, hints)
    finally:
        for each in saved:
            each.restore()


def _arrays(tree: Any) -> Any:
    arrays = {keys: np.array(_array(value)) for keys, _, value in trees.leaves(tree)}
    return trees.rebuilt(tree, arrays.__getitem__)


def _array(value: Any) -> Any:
    return value if isinstance(value, int | float | complex) else as_array(value)


def _overruns(results: Any) -> Iterator[Problem]:
    for keys, _, value in trees.leaves(results):
        if is_overrun(value):
            yield Problem(
                "".join(f"[{key!r}]" for key in keys), "fn wrote past the end of this result"
            )


def _other_weights(held: dict[str, Any], own: dict[str, Any]) -> Iterator[str]:
    pairs = ((name, real, own[name]) for name, real in held.items() if name in own)
    if names := [name for name, a, b in pairs if a is not b and not _are_equal(a, b)]:
        yield (
            f"fn has other values than the reference for {', '.join(names[:3])}"
            f"{f' and {len(names) - 3} more' if names[3:] else ''}. "
            "If that is not meant, call fn.load_state_dict(reference.state_dict()) first."
        )


def _are_equal(first: Any, second: Any) -> bool:
    return bool(np.array_equal(as_array(first), as_array(second)))

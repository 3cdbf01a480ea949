"""Runs a kernel for real, and leaves the caller's tensors and modules as they were."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import torch

from literal.comparison.pairing import Problem
from literal.conversion import as_array
from literal.report.listing import first_few
from refutil.torch import trees
from refutil.torch.arguments import Arguments
from refutil.torch.gradients import input_gradients
from refutil.torch.modules import SavedModules, modules_named_by, own_module, state_of, state_of_all
from refutil.torch.poisoning import is_overrun, is_partly_unwritten, poisoned_allocations
from refutil.torch.slots import Slots, kept_in, slots_of
from refutil.torch.storages import guarded_copy, over
from refutil.torch.tracing import Tracing, results_of
from refutil.torch.watching import Watch, leftovers, replacements

OUTPUT, GRAD_OUTPUT = "output", "grad_output"


class Run(NamedTuple):
    """`results` is a tree of arrays. `hints` may explain a mismatch."""

    results: Any
    problems: list[Problem]
    hints: list[str]


def watched_names(arguments: Arguments, tracing: Tracing) -> list[str]:
    """Of all that a kernel may change only where the reference does."""
    state = slots_of((), tracing.held | state_of_all(tracing.modules))
    backward = [OUTPUT, GRAD_OUTPUT] * bool(tracing.output_gradients)
    return [*arguments.slots, *state, *tracing.written, *backward]


def run(
    fn: Callable[..., Any],
    arguments: Arguments,
    tracing: Tracing,
    unwatched: Collection[str],
    has_strided_gradients: bool,
) -> Run:
    """If `fn` is a module with its own weights, each stands for the reference's of that name."""

    def state() -> Slots:
        shared = tracing.held | state_of_all(tracing.modules)
        own = {x: y for x, y in state_of(module).items() if x in shared or x in tracing.written}
        return slots_of((), shared | own)

    named, copies = modules_named_by(fn), arguments.copies(serials := count())
    module = own_module(fn, [*tracing.held.values(), *state_of_all(tracing.modules).values()])
    args, first_state = arguments.with_tensors(copies), state()
    inputs, first = copies | first_state, slots_of(args, {}) | first_state
    starts = {
        k: _copy(x, has_strided_gradients, next(serials))
        for k, x in tracing.output_gradients.items()
    }
    judged = [Watch(inputs), *(Watch({GRAD_OUTPUT: each}) for each in starts.values())]
    seen = set(map(id, inputs.values()))
    others = (*tracing.held.values(), *slots_of((), state_of_all(named)).values())
    saved: list[SavedModules | Watch] = [
        SavedModules([*named, *tracing.modules], tracing.optimizers),
        Watch({str(at): each for at, each in enumerate(others) if id(each) not in seen}),
        *judged,
    ]
    hints = list(_other_weights(tracing.held, first_state))
    try:
        with poisoned_allocations(serials) as allocated, _always_compiling():
            output = fn(*args)
            arrays = _arrays(output)
            if starts:
                judged += [Watch({OUTPUT: each.value}) for each in trees.leaves(output)]
            gradients = input_gradients(
                output, starts, {x: inputs[x] for x in tracing.differentiated}
            )
        final = slots_of(args, {}) | kept_in([*first_state, *tracing.written], state())
        made, allowed = results_of(output, gradients, {}), [*tracing.written, *unwatched]
        problems = [*_overruns(made, allocated), *replacements(first, final, allowed)]
        problems += leftovers(final, [x for x in tracing.removed if x not in unwatched])
        for watch in judged:
            problems += watch.changes(allowed)
        hints += _hints(made, gradients, has_strided_gradients)
        gradients |= {x: torch.zeros_like(inputs[x]) for x, y in gradients.items() if y is None}
        after = {name: final.get(name) for name in tracing.written if name not in tracing.removed}
        return Run(results_of(arrays, _arrays(gradients), _arrays(after)), problems, hints)
    finally:
        for each in saved:
            each.restore()


def _always_compiling() -> Any:
    """Past these limits a compiled function runs eagerly, and would pass without being tested."""
    return torch._dynamo.config.patch(recompile_limit=2**30, accumulated_recompile_limit=2**30)


def _copy(tensor: Any, has_gaps: bool, serial: int) -> Any:
    tensor = torch.stack([tensor, torch.ones_like(tensor)], -1)[..., 0] if has_gaps else tensor
    return over(guarded_copy(tensor, serial), tensor)


def _hints(made: Any, gradients: dict[str, Any], has_strided_gradients: bool) -> Iterator[str]:
    if any(is_partly_unwritten(each.value) for each in trees.leaves(made)):
        yield "A result still holds some of the garbage with which torch.empty was filled."
    if missing := [name for name, each in gradients.items() if each is None]:
        yield f"fn gives no gradient for {', '.join(missing)}, which counts as zeros."
        if not all(name[0].isdigit() for name in missing):
            yield "If fn has weights of its own, give them the reference's names, in one module."
    if gradients and has_strided_gradients:
        yield "The backward pass was given a gradient that is not contiguous, as autograd may."


def _arrays(tree: Any) -> Any:
    arrays = {keys: np.array(_array(value)) for keys, _, value in trees.leaves(tree)}
    return trees.rebuilt(tree, arrays.__getitem__)


def _array(value: Any) -> Any:
    return value if isinstance(value, int | float | complex) else as_array(value)


def _overruns(results: Any, allocated: Sequence[Any]) -> list[Problem]:
    problems = [
        Problem("".join(f"[{key!r}]" for key in keys), "fn wrote past the end of this result")
        for keys, _, value in trees.leaves(results)
        if is_overrun(value)
    ]
    return problems or [
        Problem("", f"fn wrote past the end of a {x.dtype}{list(x.shape)} that it allocated")
        for x in allocated
        if is_overrun(x)
    ]


def _other_weights(held: dict[str, Any], own: dict[str, Any]) -> Iterator[str]:
    pairs = ((name, real, own[name]) for name, real in held.items() if name in own)
    if names := [name for name, a, b in pairs if a is not b and not _are_equal(a, b)]:
        yield (
            f"fn has other values than the reference for {first_few(names, 3)}. "
            "If that is not meant, call fn.load_state_dict(reference.state_dict()) first."
        )


def _are_equal(first: Any, second: Any) -> bool:
    return bool(np.array_equal(as_array(first), as_array(second)))

"""Turns a call of a reference into a program, without letting PyTorch compute any value."""

import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import is_fake
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes

from refutil.numerics.error_model import ErrorModel
from refutil.numerics.maths import Traced
from refutil.numerics.program import Program
from refutil.torch import refusals, trees
from refutil.torch.arguments import Arguments
from refutil.torch.gradients import input_gradients, output_gradients
from refutil.torch.modules import saving_called_modules, state_of_all
from refutil.torch.recorder import Recorder
from refutil.torch.slots import kept_in, replaced, slots_of
from refutil.torch.sources import SourceLines
from refutil.torch.storages import place_of
from refutil.torch.trees import Keys

_NO_MEMORY = "Cannot access data pointer", "data is not allocated yet", ".numpy() is not supported"


@dataclass(frozen=True)
class Tracing:
    """What a reference does with some arguments.

    Attributes:
        results: a tree whose leaves are the results of `program`.
        held: by name, the tensors other than arguments that it uses, such as weights.
        modules: the outermost ones that it calls.
        optimizers: those that it steps.
        written: the names of what it changes, replaces or removes in its arguments and state.
        removed: those of them that it removes.
        differentiated: the names of those that get a gradient.
        output_gradients: what the backward pass starts from.
    """

    program: Program
    results: Any
    held: dict[str, Any]
    modules: list[Any]
    optimizers: list[Any]
    written: list[str]
    removed: list[str]
    differentiated: list[str]
    output_gradients: dict[Keys, Any]


def results_of(output: Any, grad: dict[str, Any], after: dict[str, Any]) -> Any:
    """The output alone, unless there is more to judge."""
    more = {name: part for name, part in [("grad", grad), ("after", after)] if part}
    return {"output": output, **more} if more else output


def traced(
    reference: Callable[..., Any], arguments: Arguments, backward: Any, model: ErrorModel
) -> Tracing:
    recorder, aliases = Recorder(SourceLines(inspect.currentframe()), model), arguments.aliases()
    with saving_called_modules(reference) as modules, _recording(recorder):
        fakes = {name: recorder.fake(real) for name, real in aliases.items()}
        args = arguments.with_tensors(fakes)
        given = slots_of(args, {})
        output = reference(*args)
        values, starts, grad = _values(recorder, output), {}, {}
        with _disable_current_modes():
            held = _named(recorder, modules.outermost)
            weights = {name: real for name, (real, _) in held.items() if real.is_leaf}
            if backward is not False:
                starts = output_gradients(output, backward)
        if starts:
            first = {keys: recorder.fake(real) for keys, real in starts.items()}
            grad = _gradients(recorder, output, first, fakes, weights)
        final_args = slots_of(args, {})
        final_state = slots_of((), weights | state_of_all(modules.outermost))
    held = _named(recorder, modules.outermost)
    reals = {name: real for name, (real, _) in held.items()}
    state = slots_of((), reals | state_of_all(modules.outermost))
    inputs = fakes | {name: fake for name, (_, fake) in held.items()}
    changed = {name: x for name, x in inputs.items() if recorder.is_changed(x)}
    # A new tensor in a module is state if it comes from the arguments, and otherwise a cache.
    new = [
        name
        for name, x in final_state.items()
        if name not in state and is_fake(x) and recorder.depends(x, aliases.values())
    ]
    final_state = kept_in([*state, *new], reals | final_state)
    changed |= replaced(given, final_args) | replaced(state, final_state)
    removed = [name for name, x in changed.items() if x is None]
    after = _values(recorder, {name: x for name, x in changed.items() if x is not None})
    results = results_of(values, grad, after)
    if not (leaves := [each.value for each in trees.leaves(results)]):
        raise ValueError(
            "the reference returns nothing and changes nothing: there is nothing to check"
        )
    program = recorder.program(leaves)
    return Tracing(
        program,
        results,
        reals,
        modules.outermost,
        modules.optimizers,
        [*changed],
        removed,
        [*grad],
        starts,
    )


def _values(recorder: Recorder, output: Any) -> Any:
    values = {}
    for keys, name, leaf in trees.leaves(output):
        if isinstance(leaf, torch.Tensor):
            values[keys] = recorder.value(leaf)
        elif isinstance(leaf, int | float | complex):
            values[keys] = Traced.constant(leaf, np.asarray(leaf).dtype)
        else:
            raise TypeError(
                f"the reference returns a {type(leaf).__name__}{f' as {name!r}' if name else ''}: "
                "return tensors or numbers, or dicts, tuples and lists of them"
            )
    return trees.rebuilt(output, values.__getitem__)


def _gradients(
    recorder: Recorder,
    output: Any,
    given: dict[Keys, Any],
    arguments: dict[str, Any],
    weights: dict[str, Any],
) -> dict[str, Traced]:
    """An argument that the output does not depend on has a gradient of zero."""
    inputs = {name: each for name, each in (arguments | weights).items() if each.requires_grad}
    return {
        name: recorder.value(torch.zeros_like(inputs[name]) if gradient is None else gradient)
        for name, gradient in input_gradients(output, given, inputs).items()
        if gradient is not None or name in arguments
    }


def _named(recorder: Recorder, modules: list[Any]) -> dict[str, tuple[Any, Any]]:
    """The held tensors and their fakes. `weight.data` is another object for the same elements."""
    state = {
        place_of(real): (name, real)
        for name, real in reversed(slots_of((), state_of_all(modules)).items())
        if not (is_fake(real) or refusals.refused_kind(real))
    }
    named: dict[str, tuple[Any, Any]] = {}
    for at, (real, fake) in enumerate(recorder.held.values()):
        name, owner = state.get(place_of(real), (f"captured_{at}", real))
        named.setdefault(name, (owner, fake))
    return named


@contextmanager
def _recording(recorder: Recorder) -> Iterator[None]:
    """With PyTorch's fused paths off, so that each layer comes as the ops that define it."""
    logger = logging.getLogger("torch._subclasses.fake_tensor")  # it logs what it also raises
    with ExitStack() as stack:
        for is_on, turn in [
            (torch._C._get_mkldnn_enabled(), torch._C._set_mkldnn_enabled),
            (torch._C._get_cudnn_enabled(), torch._C._set_cudnn_enabled),
            (torch.backends.mha.get_fastpath_enabled(), torch.backends.mha.set_fastpath_enabled),
            (not logger.disabled, lambda is_on: setattr(logger, "disabled", not is_on)),
        ]:
            stack.callback(turn, is_on)
            turn(False)
        stack.callback(torch.clear_autocast_cache)
        torch.clear_autocast_cache()
        stack.callback(recorder.restore_gradients)
        for context in [
            sdpa_kernel(SDPBackend.MATH),
            torch.compiler.set_stance("force_eager"),
            torch.autograd.set_multithreading_enabled(False),
            recorder.fakes,
            recorder,
            _Attributes(recorder),
        ]:
            stack.enter_context(context)
        try:
            yield
        except RuntimeError as error:
            if any(words in str(error) for words in _NO_MEMORY):
                raise recorder.refusal(refusals.MEMORY, recorder.lines.of(error)) from None
            raise


class _Attributes(TorchFunctionMode):  # type: ignore[misc]
    """Setting `.data` or `.grad` is no op, so the recorder would miss it on a real tensor."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        attribute = getattr(call, "__self__", None)
        if attribute is torch.Tensor.data:
            args = map(self._recorder.faked, args)
        elif attribute is torch.Tensor.grad and call.__name__ == "__set__":
            self._recorder.faked(args[0])  # which saves its gradient
        return call(*args, **kwargs or {})

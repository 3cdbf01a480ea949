"""Turns each op that a reference calls on fake tensors into nodes of `refutil.numerics`.

A fake tensor has a shape, a type and strides, but no values. So PyTorch says only what each result
looks like. Its values come from a rule, or from the ops that it decomposes into.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch._functorch import config as functorch_config
from torch._subclasses import fake_tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from literal import dtypes
from literal.tensors import from_tensor
from refutil.errors import UnsupportedOpError
from refutil.numerics.ensemble import Array, collapsed, varies
from refutil.numerics.error_model import ErrorModel
from refutil.numerics.interpreter import evaluate
from refutil.numerics.maths import Traced, apply, trace
from refutil.numerics.pivoting import with_hidden_choices
from refutil.numerics.primitives import unsupported
from refutil.numerics.program import Node, Program, Region, Value
from refutil.numerics.rewriting import pruned
from refutil.torch import refusals, variants
from refutil.torch.attention import with_stored_outputs
from refutil.torch.expressions import broadcast, cast
from refutil.torch.layouts import Layout
from refutil.torch.memory import Memory
from refutil.torch.rules import COMPOSITES, READERS, RULES, Refused
from refutil.torch.sources import SourceLines
from refutil.torch.storages import place_of
from refutil.torch.variants import tensors_in

_NO_SHAPE = (
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
    fake_tensor.UnsupportedOperatorException,
)
_MADE_OF_OTHERS = torch._C.DispatchKey.CompositeImplicitAutograd
_UNMARKED_VIEWS = "_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"
_MOST_RECURSION = 3  # two ops may each be defined by the other


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    """Enter it inside `fakes`. `held` has each real tensor that was used, with its fake."""

    supports_higher_order_operators = True

    def __init__(self, lines: SourceLines, model: ErrorModel) -> None:
        super().__init__()
        with functorch_config.patch(fake_tensor_allow_unsafe_data_ptr_access=False):
            self.fakes = fake_tensor.FakeTensorMode()
        self.memory, self.lines = Memory(), lines
        self._gradients: list[tuple[Any, Any]] = []
        self.held: dict[int, tuple[Any, Any]] = {}
        self._places: dict[int, tuple[int, Layout]] = {}
        self._model = model
        self._nodes: list[Node] = []
        self._known: dict[Traced, Array] = {}
        self._open_ops: list[Any] = []
        self._line = lines.current()

    def fake(self, real: Any) -> Any:
        """A fake tensor that holds what `real` does."""
        if kind := refusals.refused_kind(real):
            raise self.refusal(kind)
        with _disable_current_modes():
            fake = self.fakes.from_tensor(real, static_shapes=True)
        self.memory.stands_for(fake, real)
        self._places[id(fake)] = place_of(fake)
        return fake

    def is_changed(self, fake: Any) -> bool:
        """In its values, or as `t_` changes one."""
        return self.memory.is_written(fake) or place_of(fake) != self._places[id(fake)]

    def value(self, tensor: Any) -> Traced:
        value: Traced = self._built(lambda: self.memory.read(self.faked(tensor)))[0]
        return value

    def depends(self, fake: Any, reals: Iterable[Any]) -> bool:
        """Whether its values come from those of any of those tensors."""
        storages, value = _storages(list(reals)), self.value(fake)
        used = self.program([value]).body.parameters
        return any(self.memory.sources[each] in storages for each in used)

    def restore_gradients(self) -> None:
        """A reference that calls `backward` leaves fake ones on the weights."""
        for tensor, gradient in self._gradients:
            tensor.grad = gradient

    def program(self, results: Sequence[Value]) -> Program:
        """What is needed for those values, whether or not it is supported."""
        body = pruned(Region((), self._nodes, results))
        used = {*results, *(each for node in body.nodes for each in node.operands)}
        given = {value: array for value, array in self.memory.parameters.items() if value in used}
        body = with_stored_outputs(replace(body, parameters=[*given]), self._model)
        return Program(with_hidden_choices(body), [*given.values()])

    def refusal(self, what: str, line: str | None = None) -> UnsupportedOpError:
        """For something that tracing cannot go past. It lists what else was found so far."""
        earlier = unsupported(Region((), self._nodes, ()))
        return refusals.refusal([*earlier, (what, line or self.lines.current())])

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(op, torch._ops.HigherOrderOperator):
            raise self.refusal(op.name())
        if op.namespace == "prim":  # a question about a tensor, such as its device
            return op(*args, **kwargs or {})
        with self._recording(op):
            if op in (torch.ops.aten.lift_fresh.default, torch.ops.aten.lift_fresh_copy.default):
                return self._constant(*args)
            if torch.Tag.inplace_view in op.tags and not fake_tensor.is_fake(args[0]):
                raise Refused("of a tensor that is no argument")
            args, kwargs = pytree.tree_map_only(torch.Tensor, self.faked, (args, kwargs or {}))
            return self._recorded(op, args, kwargs)

    @contextmanager
    def _recording(self, op: Any) -> Iterator[None]:
        if not self._open_ops:
            self._line = self.lines.current()
        self._open_ops.append(op)
        try:
            yield
        except (Refused, *_NO_SHAPE) as error:
            raise self.refusal(self._name(error), self._line) from None
        finally:
            self._open_ops.pop()

    def _name(self, error: Exception | None = None) -> str:
        """Of the op that the user called, as what it decomposes into would mean little to them."""
        reason = str(error) if isinstance(error, Refused) else ""
        return refusals.op_name(self._open_ops[0], reason)

    def faked(self, tensor: Any) -> Any:
        if not isinstance(tensor, fake_tensor.FakeTensor):
            if id(tensor) not in self.held:
                self.held[id(tensor)] = tensor, self.fake(tensor)
                self._gradients += [(tensor, tensor.grad)] if tensor.is_leaf else []
            return self.held[id(tensor)][1]
        if tensor.fake_mode is not self.fakes:
            raise ValueError(
                f"the reference uses a tensor that it kept from an earlier check, at {self._line}. "
                "That tensor has no values. If the reference has a cache, fill it by a plain call "
                "before the first check."
            )
        return tensor

    def _constant(self, real: Any) -> Any:
        if fake_tensor.is_fake(real):
            return real
        with _disable_current_modes():
            array = np.array(from_tensor(real))
        fake = torch.empty_strided(real.shape, real.stride(), dtype=real.dtype, device=real.device)
        self._store([fake], lambda: Traced.constant(array, array.dtype, not array.ndim))
        return fake

    def _recorded(self, op: Any, args: Any, kwargs: Any) -> Any:
        name = None if refusals.is_custom(op) else op.overloadpacket.__name__
        if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), _MADE_OF_OTHERS):
            with self:  # as autograd would have done, but for inference mode
                return op._op_dk(_MADE_OF_OTHERS, *args, **kwargs)
        is_plain = not op._schema.is_mutable
        if is_plain and name in READERS:
            with self:
                if (result := READERS[name](self._exact, *args, **kwargs)) is not NotImplemented:
                    return result
        if torch.Tag.inplace_view in op.tags:
            return op(*args, **kwargs)
        if not is_plain and (plain := variants.functional_form(op)) is not None:
            return self._in_place(op, plain, args, kwargs)
        result = self._shaped(op, args, kwargs)
        if (op.is_view or name in _UNMARKED_VIEWS) and _storages(result) <= _storages(args):
            return result
        if is_plain:
            result = _in_new_storages(result, _storages(args, kwargs))
        if made := tensors_in(result) or variants.written_by(op, args, kwargs):
            self._define(op, name, made, result, args, kwargs)
        return result

    def _shaped(self, op: Any, args: Any, kwargs: Any) -> Any:
        """The op's fake results."""
        try:
            result = op(*args, **kwargs)
        except RuntimeError as error:
            if refusals.is_custom(op):  # which needs no fake kernel to run
                raise Refused() from error
            raise
        for kind in filter(None, map(refusals.refused_form, tensors_in(result))):
            raise Refused(f"it gives {kind}")
        return result

    def _in_place(self, op: Any, plain: Any, args: Any, kwargs: Any) -> Any:
        with self:
            values = list(
                map(self.value, tensors_in(plain(*args, **variants.without_outs(op, kwargs))))
            )
        result = self._shaped(op, args, kwargs)
        self._store(variants.written_by(op, args, kwargs), lambda: values)
        return result

    def _define(
        self, op: Any, name: str | None, made: Sequence[Any], result: Any, args: Any, kwargs: Any
    ) -> None:
        """Gives values to `made`, the tensors of `result`."""
        if not op._schema.is_mutable and not any(each.numel() for each in made):
            return
        try:
            if name in RULES and not op._schema.is_mutable:
                outs, given = _unless_single(list(map(_like, made))), self._values((args, kwargs))
                self._store(made, lambda: RULES[name](outs, *given[0], **given[1]))
            else:
                values = self._decomposed(op, name, result, args, kwargs)
                self._store(tensors_in(result), lambda: values)
        except Refused as error:
            reason, operands = self._name(error), [*map(self.value, tensors_in(args, kwargs))]
            spoiled = [*made, *variants.written_by(op, args, kwargs)]
            self._store(spoiled, lambda: [_unknown(reason, each, operands) for each in spoiled])

    def _values(self, tree: Any) -> Any:
        return pytree.tree_map_only(torch.Tensor, self.value, tree)

    def _decomposed(
        self, op: Any, name: str | None, result: Any, args: Any, kwargs: Any
    ) -> list[Traced | None]:
        """A value for each tensor of `result`. None stands for scratch space of another size."""
        definition = COMPOSITES.get(name or "") or variants.view_form(op)
        definition = definition or decomposition_table.get(op) or op.py_kernels.get(_MADE_OF_OTHERS)
        if definition is None or self._open_ops.count(op) > _MOST_RECURSION:
            raise Refused()
        with self:
            if (found := definition(*args, **kwargs)) is NotImplemented:
                raise Refused()
        pairs = zip(pytree.tree_leaves(result), pytree.tree_leaves(found), strict=False)
        return [
            self.value(each) if each is not None and each.numel() == made.numel() else None
            for made, each in pairs
            if isinstance(made, torch.Tensor)
        ]

    def _store(self, tensors: Sequence[Any], values: Callable[[], Any]) -> None:
        def stored() -> list[Traced]:
            found = values()
            found = [found] if isinstance(found, Traced) else found
            for tensor, value in zip(tensors, found, strict=True):
                if tensor.numel():
                    value = _unknown(self._name(), tensor, []) if value is None else value
                    self.memory.write(tensor, _fitted(value, _like(tensor)))
            return []

        self._built(stored)

    def _built(self, build: Callable[[], Traced | Sequence[Traced]]) -> Sequence[Any]:
        region = trace(build)
        self._nodes += [replace(node, source=self._line) for node in region.nodes]
        return region.results

    def _exact(self, tensor: Any) -> Array:
        """The true values of a tensor that a branch or a shape depends on."""
        if (value := self.value(tensor)) not in self._known:
            (runs,), _ = evaluate(refusals.if_supported(self.program([value])), self._model)
            if varies(collapsed(np.nan_to_num(runs))):
                raise Refused(refusals.ROUNDED)
            self._known[value] = dtypes.round_to(runs[0], value.dtype)
        return self._known[value]


def _like(tensor: Any) -> Value:
    return Value(tuple(tensor.shape), dtypes.element_type(tensor.dtype))


def _unless_single(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def _unknown(reason: str, tensor: Any, operands: Sequence[Traced]) -> Traced:
    """It is refused only if a result needs it, and then with everything else that is."""
    like = _like(tensor)
    return apply(reason, like.shape, *operands, dtype=like.dtype)


def _fitted(value: Traced, like: Value) -> Traced:
    value = cast(value, like.dtype)
    is_whole = math.prod(value.shape) == math.prod(like.shape)
    return value.reshape(*like.shape) if is_whole else broadcast(value, like.shape)


def _storages(*trees: Any) -> set[int]:
    return {each.untyped_storage()._cdata for each in tensors_in(trees)}


def _in_new_storages(result: Any, taken: set[int]) -> Any:
    """A fake kernel may return an operand, or a view, where the real one makes a new tensor."""

    def own(tensor: Any) -> Any:
        is_dense = torch._prims_common.is_non_overlapping_and_dense_or_false(tensor)
        if _storages(tensor) <= taken or not is_dense:
            tensor = torch.empty_like(tensor)
        taken.update(_storages(tensor))
        return tensor

    return pytree.tree_map_only(torch.Tensor, own, result)

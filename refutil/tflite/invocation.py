"""One op with the values of its operands, cut out of its graph so that it is easy to vary."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil import quant
from refutil.quant import Rule
from refutil.tflite import registry
from refutil.tflite.delegation import may_delegate
from refutil.tflite.graph import Graph, Op, Tensor
from refutil.tflite.kernel import Kernel, Trait
from refutil.tflite.plan import Plan
from refutil.tflite.preparation import Values, not_as_declared, operands_of, prepare
from refutil.tflite.profiles import DEFAULT_PROFILE


@dataclass(frozen=True, eq=False)
class Invocation:
    """It stands for output `part` of the op, and every operand has its `data`.

    An op that is invalid as given raises NotApplicableError on use.
    """

    op: Op
    operands: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    delegated: bool
    part: int = 0
    profile: str = DEFAULT_PROFILE
    rule: Rule | None = None
    intermediates: tuple[Tensor, ...] = ()
    dumps: Values = field(default_factory=dict)  # by the output's position; see `following`

    @classmethod
    def at(cls, graph: Graph, position: int, values: Values, **fields: Any) -> "Invocation":
        """Op `position`, on `values` and the graph's constants."""
        op = graph.ops[position]
        outputs = tuple(graph.tensors[index] for index in op.outputs)
        delegated = may_delegate(graph, op, registry.find(op.name))
        fields["intermediates"] = tuple(graph.tensors[index] for index in op.intermediates)
        return cls(op, tuple(operands_of(graph, op, values)), outputs, delegated, **fields)

    @property
    def kernel(self) -> Kernel:
        return registry.find(self.op.name)

    @property
    def output(self) -> Tensor:
        return self.outputs[self.part]

    @property
    def tensor(self) -> int:
        """The index of `output`."""
        return self.op.outputs[self.part]

    @cached_property
    def plan(self) -> Plan:
        if (plan := self._plans[self.part]).shape != self.output.shape:
            raise not_as_declared(plan, self.output)
        return plan

    @cached_property
    def arrays(self) -> dict[int, Any]:
        """What Eval takes, by slot."""
        slots = self.kernel.eval_slots(self.operands)
        return {slot: each.data for slot in slots if (each := self.operands[slot])}

    @cached_property
    def computed(self) -> Any:
        """What Eval gives before any rescaling, such as a convolution's sums."""
        return self.plan.computed(*self.arrays.values())

    @cached_property
    def unsaturated(self) -> NDArray[Any]:
        """The result in a wide type, before any clamp."""
        return self.plan.rescaled(self.computed)

    @cached_property
    def result(self) -> NDArray[Any]:
        return self.plan.saturate(self.unsaturated)

    @property
    def named(self) -> dict[str, Tensor]:
        """The operands that are present, under the kernel's names for them."""
        pairs = zip(self.kernel.operands, self.operands, strict=False)
        return {name: operand for name, operand in pairs if operand is not None}

    def values(self, name: str) -> NDArray[Any]:
        data = self.named[name].data
        assert data is not None
        return data

    def result_for(self, changes: Mapping[int, NDArray[Any]]) -> NDArray[Any]:
        """The result with other values for the operands in these slots."""
        if changes.keys() <= self.arrays.keys():
            return self.plan(*{**self.arrays, **changes}.values())
        operands = (
            replace(each, data=changes[slot]) if each and slot in changes else each
            for slot, each in enumerate(self.operands)
        )
        return replace(self, operands=tuple(operands)).result

    def changed(self, name: str, **changes: Any) -> "Invocation":
        """With some fields of one operand, or of each "output", changed."""
        if name == "output":
            return replace(self, outputs=tuple(replace(each, **changes) for each in self.outputs))
        operands = list(self.operands)
        slot = self.kernel.operands.index(name)
        operands[slot] = replace(self.named[name], **changes)
        return replace(self, operands=tuple(operands))

    def following(self, dumps: Values) -> "Invocation":
        """If the op feeds its float output back, each step then starts from the dumped one."""
        is_inexact = dtypes.is_inexact(self.outputs[0].dtype)
        if not (is_inexact and Trait.FEEDS_BACK_OUTPUT in self.kernel.traits):
            return self
        outputs = enumerate(self.op.outputs)
        return replace(self, dumps={part: dumps[i] for part, i in outputs if i in dumps})

    def with_values(self, name: str, data: NDArray[Any]) -> "Invocation":
        return self.changed(name, data=data, shape=data.shape, dtype=data.dtype)

    def with_rule(self, rule: Rule | None) -> "Invocation":
        call = replace(self, rule=rule)
        if self.plan.rescale is not None:  # the accumulators are the same under every rule
            vars(call)["computed"] = self.computed
        return call

    def of_part(self, part: int) -> "Invocation":
        """For another output. One Eval gives them all, so it is not run again."""
        call = replace(self, part=part)
        vars(call).update(_plans=self._plans, computed=self.computed)
        return call

    def with_options(self, **options: Any) -> "Invocation":
        return replace(self, op=replace(self.op, options={**self.op.options, **options}))

    def in_floats(self, reals: Mapping[int | None, NDArray[Any]] = {}) -> "Invocation":
        """The float op on the real numbers that the operands stand for, or on `reals` by tensor."""
        pairs = zip(self.op.inputs, self.operands, strict=True)
        operands = tuple(each and _in_floats(each, reals.get(index)) for index, each in pairs)
        outputs = tuple(map(_in_floats, self.outputs))
        return replace(self, operands=operands, outputs=outputs, rule=None)

    @cached_property
    def _plans(self) -> list[Plan]:
        how = {"profile": self.profile, "rule": self.rule, "delegated": self.delegated}
        in_model = {"intermediates": self.intermediates, "dumps": self.dumps}
        return prepare(self.op, self.operands, self.outputs, **in_model, **how)


def _in_floats(tensor: Tensor, values: NDArray[Any] | None = None) -> Tensor:
    if tensor.quantization is None or not dtypes.is_integer(tensor.dtype):
        return tensor if values is None else replace(tensor, data=values.astype(tensor.dtype))
    if values is None and tensor.data is not None:
        values = quant.dequantize(tensor.data, tensor.quantization).astype(np.float32)
    return replace(tensor, dtype=np.dtype(np.float32), quantization=None, data=values)

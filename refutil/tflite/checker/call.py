"""One op with the values of its operands, cut out of its graph so that it is easy to vary."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil import quant
from refutil.quant import Rule
from refutil.tflite import registry
from refutil.tflite.delegation import may_delegate
from refutil.tflite.graph import Graph, Op, Tensor
from refutil.tflite.plan import Plan
from refutil.tflite.profiles import DEFAULT_PROFILE
from refutil.tflite.steps import Step, Values, constants, prepare_step


@dataclass(frozen=True, eq=False)
class Call:
    """Every operand has its `data`. An op that is invalid as given raises ValueError on use."""

    op: Op
    operands: tuple[Tensor | None, ...]
    output: Tensor
    profile: str = DEFAULT_PROFILE
    rule: Rule | None = None
    delegated: bool = True

    @classmethod
    def at(
        cls,
        graph: Graph,
        position: int,
        values: Values,
        *,
        profile: str = DEFAULT_PROFILE,
        rule: Rule | None = None,
    ) -> "Call":
        """Op `position`, on `values` and the graph's constants."""
        op = graph.ops[position]
        operands = [None if index is None else graph.tensors[index] for index in op.inputs]
        for slot, index in enumerate(op.inputs):
            if index is not None and index in values:
                operands[slot] = replace(graph.tensors[index], data=values[index])
        delegated = may_delegate(graph, op, registry.find(op.name))
        return cls(op, tuple(operands), graph.tensors[op.outputs[0]], profile, rule, delegated)

    @property
    def plan(self) -> Plan:
        return self._prepared[0].plan

    @cached_property
    def unsaturated(self) -> NDArray[Any]:
        """The result in a wide type, before any clamp."""
        rescale = self.plan.rescale
        return self._computed if rescale is None else np.asarray(rescale(self._computed))

    @cached_property
    def result(self) -> NDArray[Any]:
        return self.plan.saturate(self.unsaturated)

    @property
    def named(self) -> dict[str, Tensor]:
        """The operands that are present, under the kernel's names for them."""
        pairs = zip(registry.find(self.op.name).operands, self.operands, strict=False)
        return {name: operand for name, operand in pairs if operand is not None}

    def values(self, name: str) -> NDArray[Any]:
        data = self.named[name].data
        assert data is not None
        return data

    def result_for(self, changes: Mapping[int, NDArray[Any]]) -> NDArray[Any]:
        """The result with other values for the operands in these slots."""
        step, values = self._prepared
        if changes.keys() <= set(step.inputs):
            return step({**values, **changes})
        operands = (
            replace(each, data=changes[slot]) if each and slot in changes else each
            for slot, each in enumerate(self.operands)
        )
        return replace(self, operands=tuple(operands)).result

    def changed(self, name: str, **changes: Any) -> "Call":
        """With some fields of one operand, or of "output", changed."""
        if name == "output":
            return replace(self, output=replace(self.output, **changes))
        operands = list(self.operands)
        slot = registry.find(self.op.name).operands.index(name)
        operands[slot] = replace(self.named[name], **changes)
        return replace(self, operands=tuple(operands))

    def with_values(self, name: str, data: NDArray[Any]) -> "Call":
        return self.changed(name, data=data, shape=data.shape, dtype=data.dtype)

    def with_rule(self, rule: Rule | None) -> "Call":
        call = replace(self, rule=rule)
        if self.plan.rescale is not None:  # the accumulators are the same under every rule
            vars(call)["_computed"] = self._computed
        return call

    def with_options(self, **options: Any) -> "Call":
        return replace(self, op=replace(self.op, options={**self.op.options, **options}))

    def in_floats(self, real: bool = True) -> "Call":
        """The float op on the real numbers that `input` stands for, or else on its integers."""
        values, quantization = self.values("input"), self.named["input"].quantization
        data = quant.dequantize(values, quantization) if real and quantization else values
        call = replace(self, rule=None).with_values("input", data.astype(np.float32))
        call = call.changed("input", quantization=None)
        return call.changed("output", dtype=np.dtype(np.float32), quantization=None)

    @cached_property
    def _computed(self) -> NDArray[Any]:
        step, values = self._prepared
        return replace(step.plan, rescale=None).unsaturated(*step.operands(values))

    @cached_property
    def _prepared(self) -> tuple[Step, Values]:
        slots = tuple(None if each is None else slot for slot, each in enumerate(self.operands))
        tensors = (*(each or self.output for each in self.operands), self.output)
        graph = Graph(tensors, (replace(self.op, inputs=slots, outputs=(len(slots),)),), (), ())
        try:
            step = prepare_step(
                graph, 0, profile=self.profile, rule=self.rule, delegated=self.delegated
            )
        except ValueError as error:  # which blames "op 0"
            raise ValueError(str(error.__cause__)) from None
        return step, constants(graph)

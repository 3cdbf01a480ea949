"""What a layer's cases should show: how its rules differ, and both limits of its output."""

from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.errors import NotApplicableError
from refutil.quant import Rule
from refutil.tflite.invocation import Invocation
from refutil.tflite.plan import Plan
from refutil.tflite.rule_solver import rivals
from refutil.tflite.vectors.layers.cutting import Arrays, Layer
from refutil.tflite.vectors.vector import float_spec, invocations


class Goals:
    """Goals concern the first output. `plans` has the profile's rule first.

    `pairs` index `plans`, and `limits` are (sign, limit) for the lower and the upper one.
    """

    def __init__(self, layer: Layer, profile: str) -> None:
        self.layer, self.profile = layer, profile
        self.call = self.call_on(layer.inputs)
        plan = self.call.plan
        self.plans: dict[Rule | None, Plan] = {plan.rule: plan}
        known = plan.rules.known if plan.rules and not plan.chooses_only_infinities else ()
        for rule in [*known, *rivals(plan.rules)] if plan.rules and known else ():
            if rule not in self.plans:
                with suppress(NotApplicableError):
                    self.plans[rule] = self.call.with_rule(rule).plan
        numbered = combinations(enumerate(self.plans), 2)
        self.pairs = [(i, j) for (i, a), (j, b) in numbered if a in known or b in known]
        self.limits = self._limits()

    def call_on(self, inputs: Arrays) -> Invocation:
        return invocations(self.layer.model, inputs, profile=self.profile)[0]

    def operands(self, inputs: Arrays) -> Arrays:
        """What Eval takes."""
        model = self.layer.model
        values: dict[Any, NDArray[Any]] = dict(zip(model.inputs, inputs, strict=True))
        slots = self.call.arrays.items()
        return [values.get(model.ops[0].inputs[slot], own) for slot, own in slots]

    def results(self, inputs: Arrays) -> NDArray[Any]:
        """The output under each rule."""
        operands, first = self.operands(inputs), self.call.plan
        if first.rescale is None:
            return np.array([plan(*operands) for plan in self.plans.values()])
        sums = first.computed(*operands)
        return np.array([plan.saturate(plan.rescaled(sums)) for plan in self.plans.values()])

    def differences(self, results: NDArray[Any], tolerance: Any = None) -> NDArray[np.bool_]:
        """For each pair and each element, whether the two rules differ."""
        pairs = [(results[first], results[second]) for first, second in self.pairs]
        differs = [a != b if tolerance is None else np.abs(a - b) > tolerance for a, b in pairs]
        return np.array(differs, bool).reshape(len(self.pairs), *results.shape[1:])

    def told_apart(self, inputs: Arrays) -> NDArray[np.bool_]:
        is_float = dtypes.is_inexact(self.call.output.dtype)
        spec = float_spec(self.call_on(inputs)) if is_float else None
        differs = self.differences(self.results(inputs), spec and spec.abs)
        return np.asarray(differs.any(axis=tuple(range(1, differs.ndim))))

    def reached(self, inputs: Arrays) -> set[int]:
        """The signs of the limits that some output is at."""
        result = self.call.plan(*self.operands(inputs))
        return {sign for sign, limit in self.limits if np.any(result == limit)}

    def _limits(self) -> list[tuple[int, float]]:
        """A float has only those of its activation, and a plain integer has none."""
        plan, output = self.call.plan, self.call.output
        if dtypes.is_float(plan.dtype):
            ends = zip((-1, 1), plan.limits or (), strict=False)
            return [(sign, limit) for sign, limit in ends if abs(limit) < 2**15]
        if output.quantization is None:
            return []
        return list(zip((-1, 1), plan.limits or dtypes.integer_range(plan.dtype), strict=True))

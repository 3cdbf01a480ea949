"""What a kernel's Prepare step is given, and the plan that it returns for Eval."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.dtypes import DType
from refutil.quant import Quantization, Requantization, Rule
from refutil.tflite.graph import Shape, Tensor
from refutil.tflite.profiles import Rules


class Constant(Tensor):
    """An operand whose values Prepare needs. The plan keeps them, so Eval is not given them."""

    data: NDArray[Any]


@dataclass
class Context:
    """The output's type and quantization, and the choice of rule.

    A kernel clears `delegated`, before it asks for its rule, if XNNPACK would decline the op.
    """

    dtype: DType
    quantization: Quantization | None
    cases: Mapping[str, Rules]
    profile: str
    override: Rule | None
    delegated: bool = True
    rules: Rules | None = None
    chosen: Rule | None = None

    def rule(self, case: str) -> Rule:
        """The rule to follow in `case`, a key of the kernel's `rules`."""
        rules = self.cases[case] if self.delegated else self.cases[case].undelegated()
        rule = self.override or rules.by_profile[self.profile]
        requantizes = all(
            any(isinstance(each, Requantization) for each in group)
            for group in ([rule], rules.known)
        )
        if rule not in rules.known and not requantizes:
            known = ", ".join(map(str, rules.known))
            raise ValueError(f"rule {rule} does not apply to {case}; the rules are {known}")
        self.rules, self.chosen = rules, rule
        return rule

    def requantization(self, case: str) -> Requantization:
        """`rule`, for a case whose rules are all requantizations."""
        rule = self.rule(case)
        assert isinstance(rule, Requantization)
        return rule


@dataclass(frozen=True)
class Plan:
    """A prepared op. Calling it on the operands that are not `Constant` takes three steps:

    1. `compute(*operands)`, which never depends on the rule if there is a `rescale`;
    2. `rescale(values)`, which rounds and adds the zero point, and leaves `values` unchanged;
    3. `saturate(values)`, which clamps to `limits` and converts to `dtype`.

    `parameters` are the derived numbers that a kernel in C would take, and `implied_options` what
    a model must state although the operands decide it. The framework fills in `rule`, the one
    followed, and `rules`, all those known for this case.
    """

    shape: Shape
    dtype: DType
    compute: Callable[..., Any]
    rescale: Callable[[NDArray[Any]], NDArray[Any]] | None = None
    limits: tuple[float, float] | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    quantization: Quantization | None = None
    implied_options: Mapping[str, Any] = field(default_factory=dict)
    rule: Rule | None = None
    rules: Rules | None = None

    def __call__(self, *operands: NDArray[Any]) -> NDArray[Any]:
        return self.saturate(self.unsaturated(*operands))

    def unsaturated(self, *operands: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(all="ignore"):  # infinities and NaNs are results like any other
            values = np.asarray(self.compute(*operands))
        return values if self.rescale is None else np.asarray(self.rescale(values))

    def saturate(self, values: NDArray[Any]) -> NDArray[Any]:
        """A new array. Floats round once; integers with no `limits` wrap."""
        if self.limits is None:
            return dtypes.round_to(values, self.dtype)
        low, high = self.limits
        if values.dtype == np.int64:  # the usual case: `clip` and `round_to` are slow to start
            return np.asarray(np.minimum(np.maximum(values, low), high)).astype(self.dtype)
        return dtypes.round_to(values.clip(low, high), self.dtype)

"""What a kernel's Prepare is given, and the plan that it returns for Eval."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.dtypes import DType
from refutil.errors import NotApplicableError
from refutil.quant import Quantization, Requantization, Rule
from refutil.tflite.graph import Shape, Tensor
from refutil.tflite.profiles import DEFAULT_PROFILE, Choice, Rules

CLAMP_INFINITIES = Rule("clamp-infinities", "a float result is clamped to the largest of its type")
KEEP_INFINITIES = Rule("keep-infinities", "only a fused activation's own limits clamp an infinity")


class Constant(Tensor):
    """An operand whose values Prepare needs. The plan keeps them, so Eval is not given them."""

    data: NDArray[Any]


class Variable(Tensor):
    """An operand that holds state. Its new value is a further result, after the op's outputs."""


@dataclass(frozen=True)
class Context:
    """The first output's type and quantization, and all else that Prepare may depend on.

    Attributes:
        variants: the kernel's rules.
        override: a rule to follow in place of the profile's.
        delegated: whether XNNPACK takes the op, or else leaves it to LiteRT's own kernel.
        outputs: every output as the model declares it, if there is a model.
        intermediates: tensors that state the types and scales of values inside the op.
        dumps: by position, the outputs that a device gave, if the op `FEEDS_BACK_OUTPUT`.
    """

    dtype: DType
    quantization: Quantization | None
    variants: Mapping[str, Rules]
    profile: str = DEFAULT_PROFILE
    override: Rule | None = None
    delegated: bool = True
    outputs: Sequence[Tensor] = ()
    intermediates: Sequence[Tensor] = ()
    dumps: Mapping[int, NDArray[Any]] = field(default_factory=dict)

    def of_output(self, position: int) -> "Context":
        """With the type and quantization of another output."""
        for output in self.outputs[position : position + 1]:
            return replace(self, dtype=output.dtype, quantization=output.quantization)
        return self

    def dumped(self, position: int, shape: Shape) -> NDArray[Any] | None:
        """A device's values of an output, if they are known and have the right shape."""
        values = self.dumps.get(position)
        return values if values is not None and values.shape == shape else None

    def delegated_if(self, condition: object) -> "Context":
        return self if condition else replace(self, delegated=False)

    def choose(self, variant: str) -> Choice:
        """The rule to follow, for the plan's `choice`. `variant` is a key of the kernel's rules."""
        rules = self.variants[variant] if self.delegated else self.variants[variant].undelegated()
        rule = self.override or rules.by_profile[self.profile]
        requantizes = all(
            any(isinstance(each, Requantization) for each in group)
            for group in ([rule], rules.known)
        )
        if rule not in rules.known and not requantizes:
            known = ", ".join(map(str, rules.known))
            raise NotApplicableError(
                f"rule {rule} does not apply to {variant}; the rules are {known}"
            )
        return Choice(variant, rule, rules)


@dataclass(frozen=True)
class Plan:
    """How to compute one result. Called on the operands that are not `Constant`, it runs:

    1. `compute(*operands)`, which never depends on the rule if there is a `rescale`;
    2. `rescale(values)`, which rounds and adds the zero point, and leaves `values` unchanged;
    3. `saturate(values)`, which clamps to `limits` and converts to `dtype`.

    A float result needs no `compute`, as the kernel's float maths gives it. An op with several
    results has a plan for each, and the `compute` of the first gives them all.

    Attributes:
        parameters: the derived numbers that a kernel in C would take.
        quantization: the result's, if the op dictates it.
        implied_options: what a model must state although the operands decide it.
        choice: the rule that is followed, if runtimes differ.
        settings: the keyword arguments of the float maths.
        with_rounding: for an op that divides, its result under another rounding function.
        version: the op's version that a model must state, where a runtime goes by it.
        has_memory: false if the op has a state, but what that holds cannot reach any result.
        part: which of several results this is. The kernel fills it in.
    """

    shape: Shape
    dtype: DType
    compute: Callable[..., Any] | None = None
    rescale: Callable[[NDArray[Any]], NDArray[Any]] | None = None
    limits: tuple[float, float] | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    quantization: Quantization | None = None
    implied_options: Mapping[str, Any] = field(default_factory=dict)
    choice: Choice | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    with_rounding: Callable[..., NDArray[Any]] | None = None
    version: int = 1
    has_memory: bool = True
    part: int | None = None

    @property
    def rule(self) -> Rule | None:
        return self.choice.rule if self.choice else None

    @property
    def rules(self) -> Rules | None:
        return self.choice.rules if self.choice else None

    @property
    def chooses_only_infinities(self) -> bool:
        """Whether the rules agree on every result that does not overflow."""
        return self.rule in (CLAMP_INFINITIES, KEEP_INFINITIES)

    def __call__(self, *operands: NDArray[Any]) -> NDArray[Any]:
        return self.saturate(self.unsaturated(*operands))

    def computed(self, *operands: NDArray[Any]) -> Any:
        assert self.compute is not None
        with np.errstate(all="ignore"):  # infinities and NaNs are results like any other
            return self.compute(*operands)

    def rescaled(self, computed: Any) -> NDArray[Any]:
        values = np.asarray(computed if self.part is None else computed[self.part])
        return values if self.rescale is None else np.asarray(self.rescale(values))

    def unsaturated(self, *operands: NDArray[Any]) -> NDArray[Any]:
        return self.rescaled(self.computed(*operands))

    def saturate(self, values: NDArray[Any]) -> NDArray[Any]:
        """A new array. Floats round once; integers with no `limits` wrap."""
        if self.limits is None:
            return dtypes.round_to(values, self.dtype)
        low, high = self.limits
        if values.dtype == np.int64:  # the usual case: `clip` and `round_to` are slow to start
            return np.asarray(np.minimum(np.maximum(values, low), high)).astype(self.dtype)
        return dtypes.round_to(values.clip(low, high), self.dtype)


def evaluate(plans: Sequence[Plan], operands: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Every result of one op."""
    computed = plans[0].computed(*operands)
    return [plan.saturate(plan.rescaled(computed)) for plan in plans]

"""What the ops with state share: operands by name, their checks, and pieces of float maths."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeAlias

import numpy as np

from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.quant import ACTIVATIONS, Quantization, Requantization
from refutil.quant.fixed_point import Integers
from refutil.tflite.kernel import Context, Plan, Prepare, Shape, Tensor
from refutil.tflite.kernels._checks import per_tensor, require, require_rank, require_type
from refutil.tflite.kernels._hybrid import (
    hybrid_rules,
    hybrid_variant,
    is_hybrid,
    real_weights,
    rounded_input,
    weight_scales,
)
from refutil.tflite.profiles import Choice

Operands: TypeAlias = Mapping[str, Tensor]
Values: TypeAlias = Mapping[str, Traced]
"""The operands that are present, by name."""

SEQUENCES = "input", "aux_input"
FLOAT_OR_HYBRID = "float32", "int8", "uint8"
HYBRID_WEIGHTS = {"float32": ["int8"]}
HYBRID_RULES = hybrid_rules(delegated=False)

tanh, _minimum = map(maths.elementwise, ("tanh", "min"))


def by_name(kinds: Mapping[str, type[Tensor]]) -> Callable[[Prepare], Prepare]:
    """Lets a Prepare take its many operands as one mapping. `kinds` are those after `input`."""

    def decorate(prepare: Prepare) -> Prepare:
        @wraps(prepare)
        def positional(context: Context, *operands: Tensor | None, **options: Any) -> Any:
            return prepare(context, present(["input", *kinds], operands), **options)

        context, operands, *options = inspect.signature(prepare).parameters.values()
        first = operands.replace(name="input", annotation=Tensor)
        rest = (first.replace(name=n, annotation=kinds[n] | None, default=None) for n in kinds)
        vars(positional)["__signature__"] = inspect.Signature([context, first, *rest, *options])
        return positional

    return decorate


def present(names: Sequence[str], operands: Sequence[Any]) -> dict[str, Any]:
    return {name: each for name, each in zip(names, operands, strict=False) if each is not None}


def operand(operands: Operands, name: str, rank: int | None = None) -> Tensor:
    """One that must be there, and hold something."""
    require(name in operands, f"operand {name} is missing")
    require(operands[name].size, f"{name} must not be empty, got {operands[name]}")
    if rank is not None:
        require_rank(name, operands[name], rank)
    return operands[name]


def require_layout(operands: Operands, layout: Mapping[str, tuple[Shape, Sequence[str]]]) -> None:
    """Besides the inputs, there are just the operands in `layout`, with its shapes and types."""
    for name, (shape, types) in layout.items():
        tensor = operand(operands, name)
        # Runtimes ask only for the size of a state.
        fits = tensor.size == np.prod(shape) if name.endswith("state") else tensor.shape == shape
        require(fits, f"{name} must have shape {list(shape)}, got {tensor}")
        require_type(name, tensor, *types)
    for name in sorted(operands.keys() - layout.keys() - set(SEQUENCES)):
        require(False, f"{name} is given without the operands that go with it")


def integers(constant: Tensor) -> Integers:
    return np.asarray(constant.data, np.int64)


def symmetric(operands: Operands, name: str) -> tuple[Integers, float]:
    """The values of quantized weights, and their one scale."""
    quantization = per_tensor(name, operands[name])
    require(not quantization.zero_point, f"the zero point of {name} must be 0")
    return integers(operands[name]), quantization.scale


def multiplier_and_shift(name: str, rule: Requantization, *scales: float) -> dict[str, Any]:
    """The parameters NAME_multiplier and NAME_shift."""
    return {key.replace("output", name): each for key, each in rule.parameters(*scales).items()}


def require_activation(activation: str) -> None:
    known = [*ACTIVATIONS, "TANH"]
    require(
        activation in known, f"activation must be one of {', '.join(known)}, got {activation!r}"
    )


def activated(x: Traced, activation: str) -> Traced:
    return tanh(x) if activation == "TANH" else clamped(x, *ACTIVATIONS[activation])


def clamped(x: Traced, low: float, high: float) -> Traced:
    x = maths.maximum(x, low) if low > -np.inf else x
    return _minimum(x, high) if high < np.inf else x


def joined(parts: Sequence[Traced], axis: int) -> Traced:
    shape = list(parts[0].shape)
    shape[axis] = sum(each.shape[axis] for each in parts)
    return maths.apply("concatenate", shape, *parts, dimension=axis)


@dataclass(frozen=True)
class Weighing:
    """How a float op meets its weights. A hybrid one has their `scales`, and rounds its rows."""

    scales: Mapping[str, Quantization]
    choice: Choice | None

    @classmethod
    def of(cls, context: Context, operands: Operands, asymmetric: bool) -> "Weighing":
        hybrid = (name for name in operands if is_hybrid(operands["input"], operands[name]))
        scales = {name: weight_scales(name, operands[name]) for name in hybrid}
        return cls(scales, context.choose(hybrid_variant(asymmetric)) if scales else None)

    def real(self, values: Values) -> Values:
        return {**values, **{n: real_weights(values[n], each) for n, each in self.scales.items()}}

    def rounded(self, rows: Traced) -> Traced:
        return rounded_input(rows, self.choice.rule) if self.choice else rows


def with_states(output: Sequence[Plan], operands: Operands) -> list[Plan]:
    """The plans of the outputs, and then one for the new value of each state."""
    states = (each for name, each in operands.items() if name.endswith("state"))
    shared: dict[str, Any] = {"settings": output[0].settings, "choice": output[0].choice}
    return [*output, *(Plan(each.shape, each.dtype, **shared) for each in states)]

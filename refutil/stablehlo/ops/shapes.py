"""Ops that move elements, or make them from nothing."""

from collections.abc import Sequence

from literal import dtypes
from refutil import ops
from refutil.errors import NotApplicableError
from refutil.numerics.ensemble import Array
from refutil.numerics.program import Value
from refutil.stablehlo.ops.storage import in_expressed_types
from refutil.stablehlo.step import Rule, Step


def _constant(step: Step) -> Value:
    if not step.op.attributes["value"].startswith("dense<"):
        raise NotApplicableError("whose values are elided, or not dense")
    values = step["value"]
    first = values[(0,) * values.ndim]
    if not any(values.strides) or values.size == 1:
        return step.expanded(Value.constant(first, step.dtype, is_literal=True), step.shape)
    return Value.constant(values, step.dtype)


def _iota(step: Step, *_: Value) -> Value:
    """Each index is converted, so an integer wraps and a float rounds."""
    wide = Value(
        step.shape, step.dtype if step.dtype.itemsize > 1 else dtypes.element_type("int32")
    )
    (made,) = step.several("iota", [], [wide], shape=step.shape, dimension=step["iota_dimension"])
    return step.converted(made, step.dtype)


def _broadcast(step: Step, operand: Value) -> Value:
    rank = len(step.shape)
    return step.broadcast(operand, step.shape, range(rank - len(operand.shape), rank))


def _broadcast_in_dim(step: Step, operand: Value, *_: Value) -> Value:
    return step.broadcast(operand, step.shape, step["broadcast_dimensions"])


def _slice(step: Step, operand: Value) -> Value:
    names = "start_indices", "limit_indices", "strides"
    return step.result("slice", operand, **{name: step[name] for name in names})


def _real_dynamic_slice(step: Step, operand: Value, *bounds: Value) -> Value:
    """Its limits follow from its result's shape. Its starts are clamped, as in a dynamic slice."""

    def sliced(x: Array, starts: Array, strides: Array) -> Array:
        spans = [(n - 1) * int(stride) + 1 for n, stride in zip(step.shape, strides, strict=True)]
        window = ops.clamped_slice(x, starts.tolist(), spans)
        return ops.strided_slice(window, [0] * x.ndim, spans, strides.tolist())

    return step.result("exact", operand, bounds[0], bounds[2], function=sliced)


def _pad(step: Step, operand: Value, value: Value, *given: Value) -> Value:
    names = "edge_padding_low", "edge_padding_high", "interior_padding"
    sizes = [step.integers(x, "sizes") for x in given] or [step[name] for name in names]
    return step.result("pad", operand, value, padding_config=tuple(zip(*sizes, strict=True)))


def _tuple_element(step: Step, *leaves: Value) -> Sequence[Value]:
    before = (step.op.operands[0].type.members or ())[: step["index"]]
    return leaves[sum(len(each.leaves) for each in before) :][: len(step.results)]


def _bitcast(step: Step, operand: Value) -> Value:
    return step.result("bitcast_convert_type", operand)


def same(step: Step, *operands: Value) -> Sequence[Value]:
    return operands


_STABLEHLO: dict[str, Rule] = {
    "after_all": same,
    "bitcast_convert": _bitcast,
    "broadcast": _broadcast,
    "broadcast_in_dim": _broadcast_in_dim,
    "concatenate": lambda step, *xs: step.result("concatenate", *xs, dimension=step["dimension"]),
    "constant": _constant,
    "create_token": same,
    "dynamic_broadcast_in_dim": _broadcast_in_dim,
    "dynamic_iota": in_expressed_types(_iota),
    "dynamic_pad": _pad,
    "dynamic_reshape": lambda step, x, _: step.reshaped(x, step.shape),
    "dynamic_slice": lambda step, *xs: step.result("dynamic_slice", *xs, slice_sizes=step.shape),
    "dynamic_update_slice": lambda step, *xs: step.result("dynamic_update_slice", *xs),
    "get_dimension_size": lambda step, x: Value.constant(x.shape[step["dimension"]], step.dtype),
    "get_tuple_element": _tuple_element,
    "iota": in_expressed_types(_iota),
    "optimization_barrier": same,
    "pad": _pad,
    "real_dynamic_slice": _real_dynamic_slice,
    "reshape": lambda step, x: step.reshaped(x, step.shape),
    "reverse": lambda step, x: step.result("rev", x, dimensions=step["dimensions"]),
    "slice": _slice,
    "transpose": lambda step, x: step.transposed(x, step["permutation"]),
    "tuple": same,
}
RULES: dict[str, Rule] = {
    **{f"stablehlo.{name}": rule for name, rule in _STABLEHLO.items()},
    "chlo.constant": _constant,
    "sdy.constant": _constant,
    "sdy.reshard": same,
    "sdy.sharding_constraint": same,
}

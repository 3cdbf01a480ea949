"""Faults that an author of an integer kernel might make, each as a way to compute an op.

A fault applies to the kernels in its `where`, whether or not any case shows it. The list is
model-written: the checker's mistakes, and those that SIMD and fixed-point code invite.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from refutil import quant
from refutil.quant import DOUBLE_ROUNDING_AWAY, DOUBLE_ROUNDING_UP, Quantization, Requantization
from refutil.quant import rounding_divide_by_pot as shift_away
from refutil.quant import rounding_shift_right as shift_up
from refutil.tflite.checker.mistakes import MISTAKES
from refutil.tflite.invocation import Invocation

CONVOLUTIONS = {"CONV_2D int8", "DEPTHWISE_CONV_2D int8"}
WEIGHTED = CONVOLUTIONS | {"FULLY_CONNECTED int8"}
PRODUCTS = WEIGHTED | {"MUL int8"}
SUMS_8, SUMS_16 = {"ADD int8", "SUB int8"}, {"ADD int16", "SUB int16"}
BINARY_8 = SUMS_8 | {"MUL int8"}
BYTES = PRODUCTS | SUMS_8
KERNELS = BYTES | SUMS_16


@dataclass(frozen=True)
class Fault:
    """`compute` gives the faulty output, or None where the fault does not come into play."""

    name: str
    where: set[str]
    compute: Callable[[Invocation], np.ndarray | None]


FAULTS: list[Fault] = []


def fault(name, where):
    def register(compute):
        FAULTS.append(Fault(name, where, compute))
        return compute

    return register


# The checker's mistakes. Those of uint8 filters and of pools have no place in these kernels.

_WHERE = {
    **dict.fromkeys(["activation", "truncation", "wrap-around"], KERNELS),
    "bias": WEIGHTED,
    "zero-point": BYTES,
    "input1-zero-point": BINARY_8,
    "input2-zero-point": BINARY_8,
    "filter-zero-point": set(),
    "padded-with-0": CONVOLUTIONS,
    "per-tensor": WEIGHTED,
    **dict.fromkeys(["nchw-output", "nchw-input", "nchw"], CONVOLUTIONS),
}
for mistake in MISTAKES:
    if where := _WHERE.get(mistake.name, _WHERE.get(mistake.family)):
        fault(mistake.description, where)(mistake)


# Other rounding. int16 sums keep their power-of-two path, which has faults of its own below.


def under(rule, call):
    return call.with_rule(rule).result if isinstance(call.plan.rule, Requantization) else None


def named(name, call):
    return call.with_rule(next(r for r in call.plan.rules.known if r.name == name)).result


for rule in (*quant.REQUANTIZATIONS, quant.SINGLE_ROUNDING_16):
    # LiteRT's reference rounds twice, except in FULLY_CONNECTED.
    own = {DOUBLE_ROUNDING_AWAY: KERNELS - {"FULLY_CONNECTED int8"}}
    own[quant.FLOAT64_AWAY] = {"FULLY_CONNECTED int8"}
    fault(f"rule {rule}", KERNELS - own.get(rule, set()))(partial(under, rule))
fault("rule fused-21-bit", SUMS_8)(partial(named, "fused-21-bit"))


@fault("the scale is worked out in float32", KERNELS)
def _(call):
    rule = call.plan.rule
    return under(rule.with_precision("float32"), call) if isinstance(rule, Requantization) else None


def requantizer(name, where=KERNELS):
    """Registers `function(values, multiplier, left_shift, right_shift)` as the kernel's own."""

    def register(function):
        def for_scale(scale):
            multiplier, shift = quant.quantize_multiplier(scale)
            shifts = np.maximum(shift, 0), np.maximum(-shift, 0)
            return lambda values: function(values.astype(np.int64), multiplier, *shifts)

        fault(name, where)(partial(under, Requantization(name, name, for_scale)))

    return register


@requantizer("the high multiply truncates (SQDMULH for SQRDMULH)")
def _(x, multiplier, left, right):
    return shift_away((x << left) * multiplier >> 31, right)


@requantizer("gemmlowp's nudge is followed by a shift, not by its division")
def _(x, multiplier, left, right):
    wide = (x << left) * multiplier
    return shift_away(wide + np.where(wide >= 0, 2**30, 1 - 2**30) >> 31, right)


@requantizer("the right shift rounds ties to even")
def _(x, multiplier, left, right):
    return np.rint(shift_up((x << left) * multiplier, 31) / 2.0**right).astype(np.int64)


@requantizer("the right shift rounds ties toward zero")
def _(x, multiplier, left, right):
    high = shift_up((x << left) * multiplier, 31)
    return np.sign(high) * -shift_up(-np.abs(high), right)


@requantizer("the multiply keeps the high word without doubling, and shifts one bit less")
def _(x, multiplier, left, right):
    high = shift_up((x << left + (right == 0)) * multiplier, 32)
    return shift_away(high, np.maximum(right - 1, 0))


@requantizer("a left shift is ignored", PRODUCTS)
def _(x, multiplier, left, right):
    return shift_away(shift_up(x * multiplier, 31), right)


@requantizer("a left shift comes after the multiply", PRODUCTS)
def _(x, multiplier, left, right):
    return shift_away(shift_up(x * multiplier, 31), right) << left


# Vector loops. Weighted ops run them over channels, and the others over all elements.


def in_tail(call, lanes):
    count = call.output.shape[-1] if "filter" in call.named else call.output.size
    tail = np.arange(count) >= count - count % lanes
    return tail if "filter" in call.named else tail.reshape(call.output.shape)


def tail_dropped(lanes, call):
    if in_tail(call, lanes).all():  # too short for the vector loop, and so handled apart
        return None
    return np.where(in_tail(call, lanes), 0, call.result).astype(call.output.dtype)


def rounds_up_in(tail, lanes, call):
    if (other := under(DOUBLE_ROUNDING_UP, call)) is None:
        return None
    return np.where(in_tail(call, lanes) == tail, other, call.result)


for lanes in 4, 16:
    fault(f"the tail after vectors of {lanes} is dropped", KERNELS)(partial(tail_dropped, lanes))
fault("vectors of 16 round ties up; the tail is right", KERNELS)(partial(rounds_up_in, False, 16))
fault("vectors of 4 are right; the tail rounds ties up", KERNELS)(partial(rounds_up_in, True, 4))


@fault("a dot product drops its tail after vectors of 8", {"CONV_2D int8", "FULLY_CONNECTED int8"})
def _(call):
    weights = call.values("filter")
    depth = weights.shape[-1]
    return call.with_values(
        "filter", weights * (np.arange(depth) < (depth - depth % 8 or depth))
    ).result


@fault("pairs of products saturate in int16 (PMADDUBSW)", {"FULLY_CONNECTED int8"})
def _(call):
    weights = call.values("filter").astype(np.int64)
    unsigned = call.values("input").reshape(-1, 1, weights.shape[1]).astype(np.int64) + 128
    pairs = np.add.reduceat(unsigned * weights, np.arange(0, weights.shape[1], 2), axis=2)
    lost = (pairs - pairs.clip(-(2**15), 2**15 - 1)).sum(axis=2).reshape(call.output.shape)
    return call.plan.saturate(call.plan.rescale(call.plan.compute(call.values("input")) - lost))


# Types that are too narrow.


def each_input(change, call):
    for name in call.named.keys() & {"input", "input1", "input2"}:
        call = change(call, name, call.named[name].quantization)
    return call.result


@partial(partial, each_input)
def offset_added_in_int8(call, name, quantization):
    centred = (call.values(name).astype(int) - quantization.zero_point).astype(np.int8)
    return call.with_values(name, centred).changed(
        name, quantization=Quantization(quantization.scale)
    )


@partial(partial, each_input)
def offset_stored_in_int8(call, name, quantization):
    # An offset of 128 becomes -128. The nearest zero point that a model can state is 127.
    zero_point = 127 if quantization.zero_point == -128 else quantization.zero_point
    return call.changed(name, quantization=Quantization(quantization.scale, zero_point))


@partial(partial, each_input)
def offset_subtracted(call, name, quantization):
    zero_point = min(-quantization.zero_point, 127)
    return call.changed(name, quantization=Quantization(quantization.scale, zero_point))


fault("the input's offset is added in int8", BYTES)(offset_added_in_int8)
fault("the input's offset is stored in int8", BYTES)(offset_stored_in_int8)
fault("the input's offset has the wrong sign", BYTES)(offset_subtracted)


@fault("the accumulator has 16 bits", PRODUCTS)
def _(call):
    inputs = [call.values(name) for name in call.named if name.startswith("input")]
    sums = call.plan.compute(*inputs).astype(np.int16).astype(np.int32)
    return call.plan.saturate(call.plan.rescale(sums))


@fault("the bias is read as int16", WEIGHTED)
def _(call):
    if "bias" not in call.named:
        return None
    return call.with_values("bias", call.values("bias").astype(np.int16).astype(np.int32)).result


@fault("the result is cast to int16 before the clamp", BYTES)
def _(call):
    return call.plan.saturate(call.unsaturated.astype(np.int16))


@fault("the result saturates to int8 before the output's offset is added", BYTES)
def _(call):
    offset = call.output.quantization.zero_point
    return call.plan.saturate((call.unsaturated - offset).clip(-128, 127) + offset)


# Limits.


def limits(name, where=KERNELS):
    """Registers `function(activation, output_quantization, low, high) -> (low, high)`."""

    def register(function):
        def compute(call):
            activation = call.op.options["activation"]
            changed = function(activation, call.output.quantization, *call.plan.limits)
            return replace(call.plan, limits=changed).saturate(call.unsaturated)

        fault(name, where)(compute)

    return register


@limits("RELU clamps at 0, not at the zero point", BYTES)
def _(activation, output, low, high):
    return 0 if activation in ("RELU", "RELU6") else low, high


@limits("RELU6 has no upper limit", BYTES)
def _(activation, output, low, high):
    return low, 127 if activation == "RELU6" else high


@limits("RELU_N1_TO_1 is taken for RELU")
def _(activation, output, low, high):
    return output.zero_point if activation == "RELU_N1_TO_1" else low, high


@limits("the upper limit of RELU6 is truncated, not rounded")
def _(activation, output, low, high):
    return low, min(
        high, output.zero_point + int(6 / output.scale)
    ) if activation == "RELU6" else high


@limits("the least output is one above the type's least")
def _(activation, output, low, high):
    return low + (low in (-(2**7), -(2**15))), high


# Geometry.


def swapped(first, second, call):
    """The output's shape is given, so a kernel reads past the image, which here is padding."""
    options = call.op.options | {first: call.op.options[second], second: call.op.options[first]}
    return windows(call, options)


def windows(call, options, pads=("top", "left")):
    """The op with these strides and dilations, starting from the padding named in `pads`."""
    top, left = (call.plan.parameters[f"padding_{side}"] for side in pads)
    zero_point = call.named["input"].quantization.zero_point
    widths = (0, 0), (top, 32), (left, 32), (0, 0)
    padded = np.pad(call.values("input"), widths, constant_values=zero_point)
    options = {**options, "padding": "VALID"}
    tensors = [replace(call.named["input"], shape=padded.shape, data=None), *call.operands[1:]]
    (plan,) = call.kernel.prepare(tensors, options, output=call.output.quantization)
    return plan(padded)[:, : call.output.shape[1], : call.output.shape[2]]


fault("the two strides are swapped", CONVOLUTIONS)(partial(swapped, "stride_h", "stride_w"))
fault("the two dilations are swapped", CONVOLUTIONS)(
    partial(swapped, "dilation_h_factor", "dilation_w_factor")
)


@fault("dilation is ignored", CONVOLUTIONS)
def _(call):
    return windows(call, call.op.options | {"dilation_h_factor": 1, "dilation_w_factor": 1})


@fault("the odd row and column of SAME padding come first", CONVOLUTIONS)
def _(call):
    return windows(call, call.op.options, pads=("bottom", "right"))


@fault("the filter is flipped", CONVOLUTIONS)
def _(call):
    return call.with_values("filter", call.values("filter")[:, ::-1, ::-1]).result


@fault("every batch reads the first image", CONVOLUTIONS)
def _(call):
    return np.broadcast_to(call.result[:1], call.output.shape)


@fault("every group reads the first group's channels", {"CONV_2D int8"})
def _(call):
    images, depth = call.values("input"), call.named["filter"].shape[3]
    return call.with_values("input", images[..., np.arange(images.shape[3]) % depth]).result


@fault("output channel c reads input channel c % channels", {"DEPTHWISE_CONV_2D int8"})
def _(call):
    images = call.values("input")
    return call.with_values("input", np.tile(images, call.op.options["depth_multiplier"])).result


@fault("the weights are read as [depth, units]", {"FULLY_CONNECTED int8"})
def _(call):
    weights = call.values("filter")
    return call.with_values("filter", weights.reshape(weights.shape[::-1]).T).result


@fault("a broadcast input is repeated end to end", BINARY_8 | SUMS_16)
def _(call):
    for name in "input1", "input2":
        call = call.with_values(name, np.resize(call.values(name), call.output.shape))
    return call.result


@fault("the inputs trade places when the first is broadcast", {"SUB int8", "SUB int16"})
def _(call):
    first, second = call.operands
    return replace(call, operands=(second, first)).result if first.size < second.size else None


# ADD and SUB.


def general_path(call, left_shift, rescales=(DOUBLE_ROUNDING_AWAY,) * 2):
    first, second = (each.quantization for each in call.operands)
    output, common = call.output.quantization, 2 * max(first.scale, second.scale)
    terms = [
        rescale((x.data.astype(int) - q.zero_point) << left_shift, q.scale / common)
        for x, q, rescale in zip(call.operands, (first, second), rescales, strict=True)
    ]
    scale = common / (2**left_shift * output.scale)
    return call.plan.saturate(
        DOUBLE_ROUNDING_AWAY(combined(call, terms), scale) + output.zero_point
    )


def one_input_rescaled(position, function, call):
    def rescale(values, scale):
        multiplier, shift = quant.quantize_multiplier(scale)
        return function(values * multiplier, -shift)

    if not isinstance(call.plan.rule, Requantization):
        return None
    rescales = [rescale, DOUBLE_ROUNDING_AWAY][:: -1 if position == "second" else 1]
    return general_path(call, call.plan.parameters["left_shift"], rescales)


_INPUT_FAULTS = {
    "truncates its shift": lambda wide, right: shift_up(wide, 31) >> right,
    "truncates its multiply": lambda wide, right: shift_away(wide >> 31, right),
    "rounds ties up": lambda wide, right: shift_up(shift_up(wide, 31), right),
    "rounds once": lambda wide, right: shift_up(wide, 31 + right),
}
for position, (how, function) in product(("first", "second"), _INPUT_FAULTS.items()):
    fault(f"the {position} input's rescale {how}", SUMS_8 | SUMS_16)(
        partial(one_input_rescaled, position, function)
    )


def combined(call, terms):
    return (np.add if call.op.name == "ADD" else np.subtract)(*terms)


def exponents(call):
    return [math.log2(each.quantization.scale) for each in (*call.operands, call.output)]


def power_of_two_path(call, shift=shift_away):
    *inputs, output = map(round, exponents(call))
    terms = [
        shift(x.data.astype(int) << max(exponent - output, 0), max(output - exponent, 0))
        for x, exponent in zip(call.operands, inputs, strict=True)
    ]
    return call.plan.saturate(combined(call, terms))


def path(name):
    """Registers `function(exponents, flag) -> whether to take the power-of-two path`."""

    def register(function):
        def compute(call):
            chosen = function(np.array(exponents(call)), call.op.options["pot_scale_int16"])
            return power_of_two_path(call) if chosen else general_path(call, 15)

        fault(name, SUMS_16)(compute)

    return register


def whole(exponents, within=1e-3):
    return np.abs(exponents - np.round(exponents)) < within


fault("int8 inputs are shifted left by 15 bits, as for int16", SUMS_8)(
    partial(general_path, left_shift=15)
)
path("int16 always takes the general path")(lambda e, flag: False)
path("int16 takes the power-of-two path whenever the option is set")(lambda e, flag: flag)
path("pot_scale_int16 is ignored")(lambda e, flag: whole(e).all())
path("only the inputs' scales choose the path")(lambda e, flag: flag and whole(e[:2]).all())
path("only the output's scale chooses the path")(lambda e, flag: flag and whole(e[2]))
path("only exact powers of two count")(lambda e, flag: flag and whole(e, 1e-9).all())
path("the rounded exponents choose the path")(lambda e, flag: flag and np.round(e).all())


def other_shift(shift, call):
    return None if isinstance(call.plan.rule, Requantization) else power_of_two_path(call, shift)


fault("the power-of-two path truncates", SUMS_16)(partial(other_shift, np.right_shift))
fault("the power-of-two path rounds ties up", SUMS_16)(partial(other_shift, shift_up))

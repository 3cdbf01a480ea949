"""The usual mistakes, each as a way to compute an op wrongly.

call = Invocation.at(graph, position, values, profile="tflm")
wrong = {mistake.name: mistake(call) for mistake in MISTAKES}
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np

from literal.comparison.elementwise import agree
from refutil.errors import NotApplicableError
from refutil.tflite.checker import wrong_addresses as addresses
from refutil.tflite.checker import wrong_arithmetic as arithmetic
from refutil.tflite.checker.distortions import OFF_BY_128, REARRANGEMENTS, SIDES, SWAPS
from refutil.tflite.checker.wrong_addresses import INPUTS, Wrong
from refutil.tflite.invocation import Invocation

_Compute: TypeAlias = Callable[[Invocation], Wrong]


@dataclass(frozen=True)
class Explanation:
    """What may have gone wrong. `family` groups the forms of one mistake."""

    name: str
    family: str
    description: str

    def __str__(self) -> str:
        return self.description


@dataclass(frozen=True)
class Mistake(Explanation):
    """An explanation that gives the op's whole result."""

    compute: _Compute = field(compare=False, repr=False)

    def __call__(self, call: Invocation) -> Wrong:
        """The wrong result, or None if this op cannot make the mistake or it changes nothing."""
        right = call.result
        try:
            with np.errstate(all="ignore"):  # swapped bytes can be any float
                wrong = self.compute(call)
        except NotApplicableError:  # the op, so changed, is not one that a kernel takes
            return None
        return None if wrong is None or agree(right, wrong, None) else wrong


def _ignored(*names: str) -> _Compute:
    return partial(arithmetic.zero_points_ignored, names)


def _flipped(*names: str) -> _Compute:
    return partial(arithmetic.offsets_flipped, names)


_FAMILIES: dict[str, dict[str, tuple[str, _Compute]]] = {
    "activation": {"no-activation": ("the fused activation is left out", arithmetic.no_activation)},
    "bias": {"no-bias": ("the bias is missing", arithmetic.no_bias)},
    "padding": {
        "padded-with-0": (
            "the input is padded with 0, not with its zero point",
            partial(arithmetic.padded_with_zero, pooled=False),
        ),
        "padding-pooled": (
            "padding is pooled as values of 0, not left out",
            partial(arithmetic.padded_with_zero, pooled=True),
        ),
    },
    "zero-point": {
        "input-zero-point": ("the input's zero point is ignored", _ignored(*INPUTS)),
        "input1-zero-point": ("the first input's zero point is ignored", _ignored("input1")),
        "input2-zero-point": ("the second input's zero point is ignored", _ignored("input2")),
        "filter-zero-point": ("the filter's zero point is ignored", _ignored("filter")),
        "output-zero-point": ("the output's zero point is ignored", _ignored("output")),
        "output-zero-point-not-added": (
            "the output's zero point is ignored, except in the activation's limits",
            arithmetic.zero_point_not_added,
        ),
        "every-zero-point": ("every zero point is ignored", _ignored(*INPUTS, "filter", "output")),
    },
    "offset-sign": {
        "input-offset-sign": ("the input's offset has the wrong sign", _flipped(*INPUTS)),
        "input-offset-in-int8": (
            "the input's offset of 128 is kept in an int8, which makes it -128",
            arithmetic.offset_in_int8,
        ),
        "input1-offset-sign": ("the first input's offset has the wrong sign", _flipped("input1")),
        "input2-offset-sign": ("the second input's offset has the wrong sign", _flipped("input2")),
        "folded-offset-sign": (
            "the input's offset has the wrong sign where it is folded into the bias",
            arithmetic.folded_offset_flipped,
        ),
        "filter-offset-sign": ("the filter's offset has the wrong sign", _flipped("filter")),
        "output-offset-sign": ("the output's offset has the wrong sign", _flipped("output")),
        "output-zero-point-sign": (
            "the output's offset has the wrong sign, in the activation's limits too",
            arithmetic.output_zero_point_flipped,
        ),
        "every-offset-sign": (
            "every offset has the wrong sign",
            _flipped(*INPUTS, "filter", "output"),
        ),
    },
    "shift": {
        "shift-too-high": (
            "the output's shift is off by one, which doubles the result",
            partial(arithmetic.output_shifted, 1),
        ),
        "shift-too-low": (
            "the output's shift is off by one, which halves the result",
            partial(arithmetic.output_shifted, -1),
        ),
        "every-shift-too-high": (
            "the shifts of the inputs and the output are each one too far to the left",
            partial(arithmetic.every_shift, 1),
        ),
        "every-shift-too-low": (
            "the shifts of the inputs and the output are each one too far to the right",
            partial(arithmetic.every_shift, -1),
        ),
    },
    "padding-side": {
        "padding-top-left": (
            "SAME padding has its odd row and column at the top and left, not the bottom and right",
            partial(addresses.odd_padding_first, (1, 2)),
        ),
        "padding-top": (
            "SAME padding has its odd row at the top, not the bottom",
            partial(addresses.odd_padding_first, (1,)),
        ),
        "padding-left": (
            "SAME padding has its odd column on the left, not the right",
            partial(addresses.odd_padding_first, (2,)),
        ),
    },
    "per-tensor": {
        "first-scale": (
            "per-tensor for per-channel scales: the first serves every channel",
            partial(arithmetic.one_scale, lambda scales: scales[0]),
        ),
        "largest-scale": (
            "per-tensor for per-channel scales: the largest serves every channel",
            partial(arithmetic.one_scale, max),
        ),
    },
    "truncation": {
        "truncation-toward-zero": (
            "truncation toward zero in place of rounding",
            partial(arithmetic.truncated, arithmetic.toward_zero, np.trunc),
        ),
        "truncation-downward": (
            "truncation downward in place of rounding",
            partial(arithmetic.truncated, arithmetic.downward, np.floor),
        ),
        "truncating-shift": (
            "truncation in the right shift that follows the rounding multiply",
            partial(arithmetic.truncated, arithmetic.plain_shift, None),
        ),
    },
    "wrap-around": {
        "wrap-around": (
            "wrap-around in place of saturation",
            partial(arithmetic.wrapped, activated=False),
        ),
        "wrap-around-after-activation": (
            "wrap-around in place of saturation, after the activation",
            partial(arithmetic.wrapped, activated=True),
        ),
    },
    "signedness": {
        "input-signedness": (
            "the input's bytes are read with the wrong sign, as uint8 for int8 or the reverse",
            arithmetic.input_of_other_type,
        ),
        "input-zero-point-off-by-128": (
            "the input's zero point is off by 128, as when uint8 is taken for int8",
            arithmetic.input_zero_point_of_other_type,
        ),
        "filter-signedness": (
            "the filter's bytes are read with the wrong sign, as uint8 for int8 or the reverse",
            arithmetic.filter_of_other_type,
        ),
        "off-by-128-filter": (
            "the filter is off by 128, as when uint8 is taken for int8",
            partial(addresses.constant_distorted, OFF_BY_128, "filter"),
        ),
    },
}

_FILTER_ORDERS = {
    "OHWI": ("HWIO", "OIHW", "IHWO", "HWOI", "IOHW", "OWHI"),
    "HWC": ("CHW", "WHC"),
    "OI": ("IO",),
}


def _of_filter_axes() -> Iterator[Mistake]:
    for usual, others in _FILTER_ORDERS.items():
        for other in others:
            note = " (transposed)" * (usual == "OI")
            for verb in "read", "stored":
                yield Mistake(
                    f"filter-{verb}-as-{other.lower()}",
                    "filter-axes",
                    f"the filter is {verb} as {other}{note}, not {usual}",
                    partial(addresses.filter_reordered, usual, other, stored=verb == "stored"),
                )


def _of_distortions() -> Iterator[Mistake]:
    for swap in SWAPS:
        for name in "filter", "bias":
            compute = partial(addresses.constant_distorted, swap, name)
            yield Mistake(f"{swap.key}-{name}", swap.family, swap.of(f"the {name}"), compute)
    for each in REARRANGEMENTS:
        for side in SIDES:
            compute = partial(addresses.distorted, each, side)
            yield Mistake(each.name(side), each.family, each.description(side), compute)


MISTAKES = (
    *(
        Mistake(name, family, description, compute)
        for family, forms in _FAMILIES.items()
        for name, (description, compute) in forms.items()
    ),
    *_of_filter_axes(),
    *_of_distortions(),
)

"""Convolutions, their transposes, and the gradients of both."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from literal.dtypes import DType
from refutil.numerics.dataflow import is_narrow
from refutil.numerics.maths import Traced, apply
from refutil.numerics.program import Value
from refutil.torch.expressions import Shape, cast, flipped, full, moved, widened, working_type
from refutil.torch.rules.registry import rule

Sizes = Sequence[int]


class _Geometry(NamedTuple):
    """Of the plain convolution, from an image to its features. A transposed one goes back."""

    strides: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int

    @classmethod
    def of(cls, weight: Value, *sizes: Sizes, groups: int) -> Self:
        rank = len(weight.shape) - 2
        strides, padding, dilation = (tuple(each) * (rank // len(each)) for each in sizes)
        return cls(strides, padding, dilation, groups)

    def features(self, shape: Shape, dtype: DType, image: Traced, *rest: Traced) -> Traced:
        """`rest` is the weight, and any bias."""
        options: dict[str, Any] = {
            "strides": self.strides,
            "rhs_dilation": self.dilation,
            "groups": self.groups,
        }
        return _convolved(shape, dtype, self.padding, image, *rest, **options)

    def image(
        self, shape: Shape, dtype: DType, features: Traced, weight: Traced, *bias: Traced
    ) -> Traced:
        outputs, inputs, *taps = weight.shape
        weight = moved(weight.reshape(self.groups, outputs // self.groups, inputs, *taps), 1, 2)
        weight = weight.reshape(self.groups * inputs, outputs // self.groups, *taps)
        weight = flipped(weight, *range(2, len(shape)))
        low = [d * (n - 1) - p for d, n, p in zip(self.dilation, taps, self.padding, strict=True)]
        options: dict[str, Any] = {
            "lhs_dilation": self.strides,
            "rhs_dilation": self.dilation,
            "groups": self.groups,
        }
        return _convolved(shape, dtype, low, features, weight, *bias, **options)

    def weight(self, shape: Shape, image: Traced, features: Traced) -> Traced:
        """The gradient, which sums over the batch: so batch and channels change places."""
        options: dict[str, Any] = {
            "strides": self.dilation,
            "rhs_dilation": self.strides,
            "groups": self.groups,
        }
        return _convolved(shape, image.dtype, self.padding, image, features, **options, swaps=True)


def _convolved(
    shape: Shape,
    dtype: DType,
    low: Sizes,
    lhs: Traced,
    rhs: Traced,
    *bias: Traced,
    groups: int,
    rhs_dilation: Sizes,
    strides: Sizes = (),
    lhs_dilation: Sizes = (),
    swaps: bool = False,
) -> Traced:
    """The padding at the far end is whatever gives that shape."""
    if not (math.prod(lhs.shape) and math.prod(rhs.shape) and math.prod(shape)):
        return full(shape, 0, dtype)
    spatial, ones = range(2, len(shape)), (1,) * len(low)
    strides, lhs_dilation = tuple(strides or ones), tuple(lhs_dilation or ones)
    padding = []
    for at, axis in enumerate(spatial):
        reach = (shape[axis] - 1) * strides[at] + (rhs.shape[axis] - 1) * rhs_dilation[at]
        padding.append((low[at], reach - (lhs.shape[axis] - 1) * lhs_dilation[at] - low[at]))
    return apply(
        "conv_general_dilated",
        shape,
        lhs,
        rhs,
        *bias,
        dtype=dtype,
        window_strides=strides,
        padding=tuple(padding),
        lhs_dilation=lhs_dilation,
        rhs_dilation=tuple(rhs_dilation),
        dimension_numbers=((1, 0, *spatial) if swaps else (0, 1, *spatial),) * 3,
        feature_group_count=1 if swaps else groups,
        batch_group_count=groups if swaps else 1,
    )


@rule("convolution _convolution")
def _convolution(
    out: Value,
    x: Traced,
    weight: Traced,
    bias: Traced | None,
    strides: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    _output_padding: Sizes,
    groups: int,
    *_: bool,
) -> Traced:
    geometry = _Geometry.of(weight, strides, padding, dilation, groups=groups)
    convolve = geometry.image if transposed else geometry.features
    if bias is None:
        return convolve(out.shape, out.dtype, x, weight)
    dtype = working_type(out.dtype)
    bias = cast(bias, dtype).reshape(1, *bias.shape, *[1] * len(geometry.strides))
    if is_narrow(out.dtype):
        return convolve(out.shape, dtype, x, weight) + bias
    return convolve(out.shape, dtype, x, weight, bias)


@rule("convolution_backward")
def _gradients(
    outs: Value | list[Value],
    gradient: Traced,
    x: Traced,
    weight: Traced,
    _bias_sizes: Sizes | None,
    strides: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    _output_padding: Sizes,
    groups: int,
    wanted: Sequence[bool],
) -> list[Traced]:
    geometry = _Geometry.of(weight, strides, padding, dilation, groups=groups)
    back = geometry.features if transposed else geometry.image
    every = [
        back(x.shape, x.dtype, gradient, weight),
        geometry.weight(weight.shape, *((gradient, x) if transposed else (x, gradient))),
        widened(gradient).sum(0, *range(2, len(x.shape))),
    ]
    is_whole = isinstance(outs, list) and len(outs) == len(every)
    return [each for each, is_wanted in zip(every, wanted, strict=True) if is_wanted or is_whole]

"""The geometry that the convolutions share."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil import ops
from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.tflite.graph import check_shape
from refutil.tflite.kernel import Shape, Tensor
from refutil.tflite.kernels._checks import require, require_positive, require_rank
from refutil.tflite.kernels._weighted import Products, SumOfProducts, flat


def window(
    sizes: Shape, filter: Tensor, strides: Shape, dilation: Shape, padding: str
) -> ops.Window:
    """The filter's places on an NHWC image of shape `sizes`."""
    require(padding in ("SAME", "VALID"), f"padding must be SAME or VALID, got {padding!r}")
    require_positive(
        stride_h=strides[0],
        stride_w=strides[1],
        dilation_h_factor=dilation[0],
        dilation_w_factor=dilation[1],
    )
    found = ops.Window.over(sizes[1:3], filter.shape[1:3], strides, padding, None, dilation)
    check_shape(_padded_shape(sizes, found))
    return found


def padding_parameters(found: ops.Window) -> dict[str, int]:
    (top, bottom, _), (left, right, _) = found.pad_config
    return {
        "padding_top": top,
        "padding_bottom": bottom,
        "padding_left": left,
        "padding_right": right,
    }


def require_images(input: Tensor, filter: Tensor) -> None:
    require_rank("input", input, 4)
    require_rank("filter", filter, 4)
    require(all(input.shape[1:]), f"input must have rows, columns and channels, got {input}")


def convolution(
    input: Tensor, filter: Tensor, layout: str, strides: Shape, dilation: Shape, padding: str
) -> Products:
    """An NHWC input under a filter laid out as `layout`, in as many groups as its depth implies."""
    found = window(input.shape, filter, strides, dilation, padding)
    channels, depth = (filter.shape[layout.index(letter)] for letter in "OI")
    convolve = partial(
        ops.convolver,
        rhs_shape=filter.shape,
        strides=strides,
        rhs_dilation=dilation,
        dimension_numbers=("NHWC", layout, "NHWC"),
        feature_group_count=input.shape[3] // depth,
    )
    if found.pads:  # this is quicker, and no integer weight can tell zeros from padding
        padded = _padded_shape(input.shape, found)
        function: SumOfProducts = partial(_after_padding, convolve(padded), padded, found)
    else:
        function = convolve(input.shape, padding=padding)
    shape = (input.shape[0], *found.counts, channels)
    settings: dict[str, Any] = {"shape": shape, "layout": layout, "padding": padding}
    settings |= {"window_strides": strides, "rhs_dilation": dilation}
    return Products(
        function, shape, layout.index("O"), padding_parameters(found), settings=settings
    )


def in_floats(input: Traced, filter: Traced, bias: Traced | None = None, **settings: Any) -> Traced:
    if hybrid := settings.pop("hybrid", None):
        input, filter = hybrid.operands(input, filter)
    return maths.convolve(settings.pop("shape"), input, filter, *flat(bias), **settings)


def _padded_shape(shape: Shape, found: ops.Window) -> Shape:
    rows, columns = map(sum, found.pad_config)
    return shape[0], shape[1] + rows, shape[2] + columns, shape[3]


def _after_padding(
    convolve: SumOfProducts,
    shape: Shape,
    found: ops.Window,
    image: NDArray[Any],
    filter: NDArray[Any],
) -> NDArray[Any]:
    (top, _, _), (left, _, _) = found.pad_config
    padded = np.zeros(shape, image.dtype)
    padded[:, top : top + image.shape[1], left : left + image.shape[2]] = image
    return convolve(padded, filter)

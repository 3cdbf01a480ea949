"""ReferenceUtil's matrix product and convolutions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from literal import dtypes
from literal.xla.arrays import Array2D, Array3D, Array4D
from refutil import ops
from refutil.ops import DimensionNumbers, Padding
from refutil.reference_util.operands import of_rank, widened


class Convolutions:
    @staticmethod
    def MatmulArray2D(lhs: object, rhs: object, *, dtype: DTypeLike | None = None) -> Array2D:
        """`dtype` widens the result, as int8 to int32. It must hold every value of each operand."""
        operands = of_rank(2, lhs=lhs, rhs=rhs)
        if dtype is not None:
            operands = widened(dtypes.element_type(dtype), **operands)
        return Array2D(ops.in_wide_type(ops.matmul, **operands))

    @staticmethod
    def ConvArray3D(lhs: object, rhs: object, kernel_stride: int, padding: Padding) -> Array3D:
        """Input and output are (batch, feature, width); the kernel is (output, input, width)."""
        return Array3D(_convolve(3, lhs, rhs, _one("kernel_stride", kernel_stride), padding))

    @staticmethod
    def ConvArray3DGeneralDimensionsDilated(
        lhs: object,
        rhs: object,
        kernel_stride: int,
        padding: Padding,
        lhs_dilation: int,
        rhs_dilation: int,
        dnums: DimensionNumbers,
    ) -> Array3D:
        dilations = _one("lhs_dilation", lhs_dilation), _one("rhs_dilation", rhs_dilation)
        options = _one("kernel_stride", kernel_stride), padding, *dilations, dnums
        return Array3D(_convolve(3, lhs, rhs, *options))

    @staticmethod
    def ConvArray4D(
        lhs: object, rhs: object, kernel_stride: Sequence[int], padding: Padding
    ) -> Array4D:
        """Input and output are NCHW, and the kernel OIHW."""
        return Array4D(_convolve(4, lhs, rhs, kernel_stride, padding))

    @staticmethod
    def ConvArray4DGeneralDimensions(
        lhs: object,
        rhs: object,
        kernel_stride: Sequence[int],
        padding: Padding,
        dimension_numbers: DimensionNumbers,
    ) -> Array4D:
        """The dimension numbers are JAX's, such as ("NHWC", "HWIO", "NHWC")."""
        options = kernel_stride, padding, None, None, dimension_numbers
        return Array4D(_convolve(4, lhs, rhs, *options))

    @staticmethod
    def ConvArray4DGeneralDimensionsDilated(
        lhs: object,
        rhs: object,
        kernel_stride: Sequence[int],
        padding: Padding,
        lhs_dilation: Sequence[int],
        rhs_dilation: Sequence[int],
        dnums: DimensionNumbers,
    ) -> Array4D:
        """`lhs_dilation` spreads the input and `rhs_dilation` the kernel, before "SAME" pads."""
        options = kernel_stride, padding, lhs_dilation, rhs_dilation, dnums
        return Array4D(_convolve(4, lhs, rhs, *options))

    @staticmethod
    def SeparableConvArray4D(
        input: object,
        depthwise_weights: object,
        pointwise_weights: object,
        kernel_stride: Sequence[int],
        padding: Padding,
    ) -> Array4D:
        """The weights are [M, C, H, W] and [O, C * M, 1, 1], whose channel is c * M + m."""
        operands = of_rank(
            4, input=input, depthwise_weights=depthwise_weights, pointwise_weights=pointwise_weights
        )

        def separable(images: NDArray[Any], *weights: NDArray[Any]) -> NDArray[Any]:
            return ops.convolve(images, _merged(*weights), kernel_stride, padding)

        return Array4D(ops.in_wide_type(separable, **operands))


def _convolve(rank: int, lhs: object, rhs: object, *options: Any) -> NDArray[Any]:
    operands = of_rank(rank, lhs=lhs, rhs=rhs)
    return ops.in_wide_type(lambda x, kernel: ops.convolve(x, kernel, *options), **operands)


def _one(name: str, step: int) -> list[int]:
    if not isinstance(step, int | np.integer):
        raise TypeError(f"{name} must be one integer in 3D, got {step!r}")
    return [step]


def _merged(depthwise: NDArray[Any], pointwise: NDArray[Any]) -> NDArray[Any]:
    multiplier, channels = depthwise.shape[:2]
    if pointwise.shape[1:] != (channels * multiplier, 1, 1):
        raise ValueError(
            f"depthwise_weights of shape {depthwise.shape} need pointwise_weights of shape "
            f"(outputs, {channels * multiplier}, 1, 1), got {pointwise.shape}"
        )
    mixing = pointwise.reshape(len(pointwise), channels, multiplier)
    return np.asarray(np.einsum("ocm,mchw->ochw", mixing, depthwise))

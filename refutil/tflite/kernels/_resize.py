"""What the two RESIZE ops share: where each output pixel lies in the input, and sample cases."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refutil.tflite.graph import check_shape
from refutil.tflite.kernel import Constant, Shape, Tensor
from refutil.tflite.kernels._checks import require, require_rank, require_type
from refutil.tflite.samples import Draw, Samples, int32s

MODES: dict[str, dict[str, Any]] = {
    "plain": {},
    "align_corners": {"align_corners": True},
    "half_pixel_centers": {"half_pixel_centers": True},
}
_GEOMETRIES: dict[str, tuple[Shape, Shape]] = {
    "double": ((1, 2, 3, 19), (4, 6)),
    "larger": ((2, 3, 4, 3), (7, 9)),
    "smaller": ((1, 7, 9, 3), (3, 5)),
    "one_row": ((1, 4, 1, 5), (1, 3)),
}


@dataclass(frozen=True)
class Stretch:
    """How the height or the width goes from `old` pixels to `new`."""

    axis: int
    old: int
    new: int
    align_corners: bool
    half_pixel_centers: bool

    @property
    def spans(self) -> tuple[int, int]:
        """A length in the input, and the length in the output that it becomes."""
        inset = self.align_corners and self.new > 1
        return self.old - inset, self.new - inset

    @property
    def scale(self) -> np.float32:
        return np.float32(self.spans[0]) / np.float32(self.spans[1])

    @property
    def offset(self) -> np.float32:
        """Of a pixel's centre from its index."""
        return np.float32(0.5 * self.half_pixel_centers)

    @property
    def centres(self) -> NDArray[np.float32]:
        """Of the output's pixels."""
        return np.arange(self.new, dtype=np.float32) + self.offset

    def take(self, image: NDArray[Any], indices: NDArray[Any]) -> NDArray[Any]:
        """An index past an edge gives the pixel on that edge."""
        return image.take(indices.astype(np.intp), self.axis, mode="clip")

    def along(self, values: NDArray[Any]) -> NDArray[Any]:
        """A value for each new pixel, shaped to broadcast over an image."""
        return values.reshape(-1, *[1] * (3 - self.axis))


def stretches(
    input: Tensor, size: Constant, align_corners: bool, half_pixel_centers: bool
) -> tuple[Shape, Stretch, Stretch]:
    """The output's shape, and what becomes of the height and of the width."""
    require_rank("input", input, 4)
    require_type("size", size, "int32")
    new = size.data.tolist()
    require(size.shape == (2,) and min(new) > 0, f"size must be two positive numbers, got {new}")
    require(all(input.shape[1:3]), f"input must have at least one pixel, got {input}")
    check_shape(shape := (input.shape[0], *new, input.shape[3]))
    rows, columns = (
        Stretch(axis, input.shape[axis], new[axis - 1], align_corners, half_pixel_centers)
        for axis in (1, 2)
    )
    return shape, rows, columns


def resize_cases(draw: Draw) -> Samples:
    for mode, options in MODES.items():
        for name, (shape, size) in _GEOMETRIES.items():
            yield draw.case(f"{name}_{mode}", draw.operand(shape), int32s(size), **options)

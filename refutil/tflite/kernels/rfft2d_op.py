"""RFFT2D."""

import numpy as np

from refutil.numerics import maths
from refutil.numerics.maths import Traced
from refutil.tflite.kernel import Constant, Context, Plan, Shape, Tensor, kernel
from refutil.tflite.kernels._checks import require, require_type
from refutil.tflite.samples import Draw, Samples, int32s

_CASES: dict[str, tuple[Shape, Shape]] = {
    "audio_frames": ((3, 1, 400), (1, 512)),
    "matrix": ((8, 16), (8, 16)),
    "padded": ((2, 3, 5), (4, 8)),
    "cropped": ((2, 3, 7, 9), (4, 4)),
    "two_columns": ((8, 2), (8, 2)),
}


def _in_floats(input: Traced, _: Traced, *, shape: Shape, lengths: Shape) -> Traced:
    dtype = np.dtype(np.complex64)
    return maths.apply("fft", shape, input, dtype=dtype, fft_type="rfft", fft_lengths=lengths)


def _samples(draw: Draw) -> Samples:
    for name, (shape, lengths) in _CASES.items():
        yield draw.case(name, draw.values(shape), int32s(lengths))


@kernel(
    "RFFT2D",
    types=["float32->complex64"],
    options_table="Rfft2dOptions",
    floats=_in_floats,
    samples=_samples,
)
def rfft2d(context: Context, input: Tensor, fft_length: Constant) -> Plan:
    """The Fourier transform of the last two axes, cropped or padded with zeros to `fft_length`.

    Of the last axis it gives the first half and one more, as the rest mirrors them.
    """
    require(input.ndim >= 2, f"input must have at least 2 dimensions, got {input}")
    require_type("fft_length", fft_length, "int32")
    lengths = fft_length.data.tolist()
    require(
        fft_length.shape == (2,) and all(each > 0 and each.bit_count() == 1 for each in lengths),
        f"fft_length must be two powers of two, got {lengths}",
    )
    shape = (*input.shape[:-2], lengths[0], lengths[1] // 2 + 1)
    return Plan(shape, context.dtype, settings={"shape": shape, "lengths": tuple(lengths)})

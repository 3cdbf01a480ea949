"""The products of NVIDIA's matrix units (tensor cores), bit for bit.

The arithmetic is from Khattak and Mikaitis, "Accurate Models of NVIDIA Tensor Cores".
"""

from collections.abc import Mapping
from operator import index
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from literal import dtypes
from refutil.ops._arguments import Array


class MatrixUnit(NamedTuple):
    """It adds `block` products at a time, each cut to `bits` below the largest one's exponent."""

    block: int
    bits: int

    @property
    def sum_bits(self) -> int:
        """The fraction bits of its running sum."""
        return min(self.bits, 23)


_HALVES, _FLOAT8 = ("float16", "bfloat16"), ("float8_e4m3fn", "float8_e5m2")
# By GPU and operand format: only what has been compared with results recorded on hardware.
MATRIX_UNITS: Mapping[tuple[str, str], MatrixUnit] = {
    (gpu, name): unit
    for gpus, names, unit in [
        (["V100"], ["float16"], MatrixUnit(block=4, bits=23)),
        (["A100", "Ada"], _HALVES, MatrixUnit(block=8, bits=24)),
        (["A100"], ["tf32"], MatrixUnit(block=4, bits=24)),
        (["H100", "B200"], _HALVES, MatrixUnit(block=16, bits=25)),
        (["H100", "B200"], ["tf32"], MatrixUnit(block=8, bits=25)),
        (["Ada"], _FLOAT8, MatrixUnit(block=16, bits=13)),
        (["H100"], _FLOAT8, MatrixUnit(block=32, bits=13)),
    ]
    for gpu in gpus
    for name in names
}

_FLOAT32 = np.dtype(np.float32)
_TF32_BITS = np.uint32(0xFFFFE000)
_NO_EXPONENT = -400  # of a zero: so low that its product with anything is below all others
_SLAB = 2**12  # results whose block of products stays in cache


def gpu_matmul(
    lhs: ArrayLike,
    rhs: ArrayLike,
    addend: ArrayLike = 0.0,
    *,
    gpu: str,
    operands: DTypeLike | None = None,
    promote_every: int | None = None,
) -> Array:
    """`lhs @ rhs + addend` in float32, as the matrix units of `gpu` compute it.

    Args:
        lhs, rhs: matrices, or stacks of them that broadcast as in `np.matmul`.
        addend: what the running sum starts from. It is rounded to float32, and broadcast.
        gpu: "V100", "A100", "Ada", "H100" or "B200".
        operands: the format to convert `lhs` and `rhs` to: a float type, to which they are rounded,
            or "tf32", which drops the low 13 bits of a float32. By default it is their own type,
            or "tf32" for float32.
        promote_every: the unit sums this many terms from zero, and that sum is added to a float32
            register, rounding to nearest. The register starts from `addend`.
    """
    lhs, rhs, addend = _real("lhs", lhs), _real("rhs", rhs), _real("addend", addend)
    name = _format_name(lhs, rhs, operands)
    unit, shape = _recorded_unit(gpu, name), _result_shape(lhs, rhs)
    if promote_every is not None and _whole(promote_every) < 1:
        raise ValueError(f"promote_every must be at least 1, got {promote_every}")
    try:
        result = np.broadcast_to(dtypes.round_to(addend, _FLOAT32), shape).copy()
    except ValueError:
        raise ValueError(
            f"an addend of shape {addend.shape} does not broadcast to the product's, {shape}"
        ) from None
    with np.errstate(all="ignore"):
        # The summed axis comes first, and then axes that broadcast to the result's.
        lhs, rhs = (each[(None,) * (len(shape) - each.ndim)] for each in (lhs, rhs))
        left = _Factors.of(np.moveaxis(lhs, -1, 0)[..., None], name)
        right = _Factors.of(np.moveaxis(rhs, -2, 0)[..., None, :], name)
        height = max(_SLAB * shape[-2] // max(result.size, 1), 1)
        for row in range(0, shape[-2], height):
            rows = np.s_[..., row : row + height, :]
            slab, register = left.at(rows), result[rows]
            if promote_every is None:
                register[...] = _accumulate(unit, slab, right, register)
                continue
            for first in range(0, lhs.shape[-1], promote_every):
                terms = slice(first, first + promote_every)
                zeros = np.zeros_like(register)
                register += _accumulate(unit, slab.at(terms), right.at(terms), zeros)
    return result


class _Factors(NamedTuple):
    values: Array
    exponents: Array

    @staticmethod
    def of(operand: Array, name: str) -> "_Factors":
        dtype = _FLOAT32 if name == "tf32" else dtypes.element_type(name)
        stored = dtypes.round_to(operand, dtype)
        if name == "tf32":  # a NaN whose payload is all in the low bits stays a NaN
            cut = (dtypes.bits(stored) & _TF32_BITS).view(_FLOAT32)
            stored = np.where(np.isnan(stored), stored, cut)
        values = stored.astype(np.float64, order="C")
        return _Factors(values, _exponents(values, dtype))

    def at(self, where: slice | tuple[object, ...]) -> "_Factors":
        return _Factors(*(each[where] for each in self))  # type: ignore[index]


def _accumulate(unit: MatrixUnit, left: _Factors, right: _Factors, total: Array) -> Array:
    """float64 holds every product, and the sum of a block once it is cut, exactly."""
    for first in range(0, len(left.values), unit.block):
        a, b = (each.at(slice(first, first + unit.block)) for each in (left, right))
        top = np.maximum((a.exponents + b.exponents).max(axis=0), _exponents(total, _FLOAT32))
        scale = np.ldexp(1.0, unit.bits - top)
        terms = a.values * b.values
        terms *= scale
        exact = (np.trunc(terms, out=terms).sum(axis=0) + np.trunc(total * scale)) / scale
        scale = np.ldexp(1.0, unit.sum_bits - _exponents(exact, _FLOAT32))
        total = (np.trunc(exact * scale) / scale + 0.0).astype(_FLOAT32)  # + 0.0 turns -0 into +0
    return total


def _exponents(values: Array, dtype: dtypes.DType) -> Array:
    """A subnormal has the least normal exponent."""
    exponents = np.maximum(np.frexp(values)[1] - 1, int(dtypes.finfo(dtype).minexp))
    return np.where(values == 0, _NO_EXPONENT, exponents).astype(np.int16)


def _real(name: str, values: ArrayLike) -> Array:
    array = np.asarray(values)
    if dtypes.is_complex(dtypes.element_type(array.dtype)):
        raise TypeError(f"{name} must be real, got {array.dtype}")
    return array


def _whole(promote_every: int) -> int:
    try:
        return index(promote_every)
    except TypeError:
        raise TypeError(f"promote_every must be an integer, got {promote_every!r}") from None


def _format_name(lhs: Array, rhs: Array, operands: DTypeLike | None) -> str:
    if operands is not None:
        return operands if isinstance(operands, str) else dtypes.element_type(operands).name
    if lhs.dtype.name != rhs.dtype.name:
        raise TypeError(
            f"lhs is {lhs.dtype} and rhs is {rhs.dtype}, and no product of two formats was "
            "recorded: pass `operands` to convert both to one"
        )
    return "tf32" if lhs.dtype.name == "float32" else str(lhs.dtype.name)


def _recorded_unit(gpu: str, name: str) -> MatrixUnit:
    gpus = list(dict.fromkeys(each for each, _ in MATRIX_UNITS))
    if gpu not in gpus:
        raise ValueError(f"gpu must be one of {gpus}, not {gpu!r}")
    if (gpu, name) not in MATRIX_UNITS:
        names = [each for model, each in MATRIX_UNITS if model == gpu]
        raise ValueError(
            f"there is no verified model of {name} products on {gpu}: `operands` may be {names}"
        )
    return MATRIX_UNITS[gpu, name]


def _result_shape(lhs: Array, rhs: Array) -> tuple[int, ...]:
    refusal = ValueError(f"cannot multiply matrices of shapes {lhs.shape} and {rhs.shape}")
    if min(lhs.ndim, rhs.ndim) < 2 or lhs.shape[-1] != rhs.shape[-2]:
        raise refusal
    try:
        return (*np.broadcast_shapes(lhs.shape[:-2], rhs.shape[:-2]), lhs.shape[-2], rhs.shape[-1])
    except ValueError:
        raise refusal from None

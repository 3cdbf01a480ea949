"""Random inputs for a layer. Plain integers, which may be indices or sizes, stay as they were."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.tflite.graph import QUANTIZED, Tensor
from refutil.tflite.kernels._hybrid_samples import parting_rows
from refutil.tflite.vectors.layers.cutting import Arrays, Layer


def is_free(tensor: Tensor) -> bool:
    """Whether any values will do."""
    return dtypes.is_float(tensor.dtype) or bool(tensor.dtype in QUANTIZED and tensor.quantization)


def around(layer: Layer, rng: np.random.Generator) -> Arrays:
    """The typical inputs with noise, so that none of the weights meets only zeros."""
    return _drawn(layer, lambda old, low, high: old + _noise(rng, old.shape, low, high) / 8)


def uniform(layer: Layer, rng: np.random.Generator, spread: float = 1) -> Arrays:
    """Over the whole range. For floats, that is `spread` times the typical one."""

    def draw(old: NDArray[Any], low: float, high: float) -> NDArray[Any]:
        return (low + high) / 2 + _noise(rng, old.shape, low, high) * spread

    return _drawn(layer, draw)


def in_bands(layer: Layer, rng: np.random.Generator, axis: int) -> Arrays:
    """Along the axis, a third of the places are at the top of the range and a third at the bottom.

    Windows and averages then reach the ends too.
    """

    def draw(old: NDArray[Any], low: float, high: float) -> NDArray[Any]:
        values = np.atleast_1d((low + high) / 2 + _noise(rng, old.shape, low, high))
        lines = np.moveaxis(values, min(axis, values.ndim - 1), 0)
        third = -(-len(lines) // 3)
        lines[:third], lines[max(len(lines) - third, 1) :] = high, low
        return values.reshape(old.shape)

    return _drawn(layer, draw)


def on_halves(layer: Layer, rng: np.random.Generator, symmetric: bool) -> Arrays:
    """Floats that are ties once a hybrid op has quantized them, in the one way or the other."""

    def draw(old: NDArray[Any], low: float, high: float) -> NDArray[Any]:
        length = old.shape[-1] if old.ndim in (2, 3) else old.size
        rows = parting_rows(rng, 2 * old.size // length, length)[int(not symmetric) :: 2]
        return np.reshape(rows * 2 ** np.round(np.log2(high / rows.max(initial=1))), old.shape)

    return _drawn(layer, draw)


def _noise(
    rng: np.random.Generator, shape: tuple[int, ...], low: float, high: float
) -> NDArray[np.float64]:
    return rng.uniform(-0.51, 0.51, shape) * (high - low)


def _drawn(layer: Layer, draw: Callable[[NDArray[Any], float, float], NDArray[Any]]) -> Arrays:
    def new(tensor: Tensor, old: NDArray[Any]) -> NDArray[Any]:
        if not is_free(tensor):
            return old
        wide = old.astype(np.float64)
        if dtypes.is_float(old.dtype):
            peak = float(np.abs(wide[np.isfinite(wide)]).max(initial=0)) or 1.0
            return dtypes.round_to(np.asarray(draw(wide, -peak, peak)), old.dtype)
        ends = dtypes.integer_range(old.dtype)
        return np.asarray(np.clip(np.rint(draw(wide, *ends)), *ends)).astype(old.dtype)

    tensors = (layer.model.tensors[index] for index in layer.model.inputs)
    return list(map(new, tensors, layer.inputs))

"""How far rounding in float32 can move each result of an op, given its operands."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from refutil.tflite.checker.call import Call

Floats: TypeAlias = NDArray[Any]

_UNIT = 2.0**-24  # one rounding errs by at most this share of its result
_TINY = 2.0**-126  # anything smaller may be flushed to zero
_DEVIATIONS = 4  # of _UNIT each: seven standard deviations of a uniform error
_LIBRARY = 8  # roundings that exp, log, tanh or pow is worth
_SELECTIONS = ("MAXIMUM", "MINIMUM", "MAX_POOL_2D", "RELU", "RELU6", "RELU_N1_TO_1")


def rounding_error(call: Call) -> Floats:
    """The bound on each value before its activation. It is 0 for an op that only copies."""
    if call.output.dtype == np.float32 and call.op.name in _SELECTIONS:
        return np.where((call.result != 0) & (np.abs(call.result) < _TINY), _TINY, 0)
    if call.output.dtype != np.float32 or call.op.name not in _ROUNDINGS:
        return np.zeros(call.output.shape)
    with np.errstate(all="ignore"):
        size = np.abs(dtypes.widen(call.unsaturated))
        error = _UNIT * _ROUNDINGS[call.op.name](call, size) + 3 * _TINY  # two operands too
    return np.where(np.isfinite(error) & np.isfinite(size), error, 0)


def _growth(count: int, repeats: int) -> float:
    """What `count` roundings add up to: they tend to cancel, except those of equal terms."""
    return min(count, _DEVIATIONS * float(np.sqrt(count * repeats)))


def _repeats(rows: Floats) -> int:
    """The most times that one magnitude other than zero occurs in a row."""
    sizes = np.sort(np.abs(rows), axis=-1)
    starts = np.ones(sizes.shape, bool)
    starts[..., 1:] = (sizes[..., 1:] != sizes[..., :-1]) | (sizes[..., 1:] == 0)
    return int(np.diff(np.flatnonzero(starts), append=starts.size).max(initial=1))


def _magnitudes(values: Floats) -> Floats:
    """A subnormal operand may be read as zero, which is worth 1 / _UNIT roundings of it."""
    size = np.abs(values)
    return np.where(size < _TINY, size / np.float32(_UNIT), size)


def _largest_partial_sum(call: Call, size: Floats) -> Floats:
    """In any order, none exceeds the sum of the terms of one sign."""
    for name in call.named.keys() & {"input", "filter", "bias"}:
        call = call.with_values(name, _magnitudes(call.values(name)))
    return np.asarray((call.unsaturated + size) / 2)


def _weighted_sum(call: Call, size: Floats) -> Floats:
    weights = call.values("filter")
    if call.op.name == "DEPTHWISE_CONV_2D":
        weights = np.moveaxis(weights, 3, 0)
    rows = weights.reshape(len(weights), -1)
    repeats = min(_repeats(rows), _repeats(call.values("input").ravel()))
    # The two more are for the products, which together err as one partial sum of each sign does.
    return (_growth(rows.shape[1], repeats) + 2) * _largest_partial_sum(call, size)


def _average(call: Call, size: Floats) -> Floats:
    values = call.values("input")
    if call.op.name == "MEAN":
        count = values.size // max(size.size, 1)
    else:
        height, width = call.op.options["filter_height"], call.op.options["filter_width"]
        count = min(height, values.shape[1]) * min(width, values.shape[2])
    return (_growth(count, _repeats(values.ravel())) + 2) * _largest_partial_sum(call, size)


def _positive_sum(terms: Floats) -> Floats:
    """Roundings of each row's sum. Terms near its last digit are lost, and all in one direction."""
    shares = terms / (_UNIT * terms.sum(-1, keepdims=True) + _TINY)
    lost = np.where(shares < 8, np.minimum(shares, 1), 0).sum(-1, keepdims=True)
    return np.asarray(_growth(terms.shape[-1], _repeats(terms)) + lost)


def _exponentials(call: Call) -> tuple[Floats, Floats]:
    """Roundings of each exponential, whose argument's error it magnifies, and of their sum."""
    logits = call.op.options.get("beta", 1.0) * dtypes.widen(call.values("input"))
    below = logits.max(-1, keepdims=True) - logits
    terms, each = np.exp(-below), _LIBRARY + 3 * np.minimum(below, 1000)
    return each, np.average(each, -1, terms, keepdims=True) + _positive_sum(terms)


def _softmax(call: Call, size: Floats) -> Floats:
    each, total = _exponentials(call)
    return np.asarray((each + total + 2) * size + _TINY / _UNIT)


def _log_softmax(call: Call, size: Floats) -> Floats:
    peak = np.abs(call.values("input").max(-1, keepdims=True))
    return np.asarray(_exponentials(call)[1] + _LIBRARY * size + peak)


def _l2_normalization(call: Call, size: Floats) -> Floats:
    return np.asarray((_positive_sum(dtypes.widen(call.values("input")) ** 2) / 2 + 4) * size)


def _product(call: Call, size: Floats) -> Floats:
    first, second = (dtypes.widen(_magnitudes(call.values(name))) for name in call.named)
    return np.asarray(2 * first * second)


def _power(call: Call, size: Floats) -> Floats:
    """A whole power may be taken by repeated multiplication."""
    return np.asarray((_LIBRARY + np.minimum(np.abs(call.values("input2")), 256)) * size)


def _dequantize(call: Call, size: Floats) -> Floats:
    """The zero point may be scaled on its own."""
    if (quantization := call.named["input"].quantization) is None:
        return np.zeros_like(size)
    scale, zero_point = quantization.along(size.shape)
    return np.asarray(2 * (size + np.abs(scale * zero_point)))


# The error in units of _UNIT, from the call and the magnitude of its result.
_ROUNDINGS: dict[str, Callable[[Call, Floats], Floats]] = {
    **dict.fromkeys(
        ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"), _weighted_sum
    ),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MEAN"), _average),
    **dict.fromkeys(("ADD", "SUB", "LEAKY_RELU"), lambda call, size: 2 * size),
    "MUL": _product,
    "POW": _power,
    "DEQUANTIZE": _dequantize,
    "SOFTMAX": _softmax,
    "LOG_SOFTMAX": _log_softmax,
    "L2_NORMALIZATION": _l2_normalization,
    "TANH": lambda call, size: _LIBRARY * size,
    "LOGISTIC": lambda call, size: _LIBRARY * size + 2,  # it may be 0.5 + 0.5 * tanh(x / 2)
}

"""How JAX makes keys and counters for Threefry.

A program holds a typed key as one uint64, whose high half is the key's first word. So an array of
keys is sliced, gathered and carried like any other.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn

from refutil.numerics.ensemble import Array
from refutil.numerics.primitives.random_bits import threefry_2x32

Shape = tuple[int, ...]


def is_key(dtype: Any) -> bool:
    return bool(jax.numpy.issubdtype(dtype, jax.dtypes.prng_key))


def is_threefry(dtype: Any) -> bool:
    return str(dtype) == "key<fry>"


def wrapped(words: Array) -> Array:
    """Keys from their words, which lie along the last axis."""
    return _joined(words[..., 0], words[..., 1])


def unwrapped(keys: Array) -> Array:
    return np.stack(_halves(keys), -1)


def generator(equation: JaxprEqn) -> Callable[..., Sequence[Array]] | None:
    """The function that gives the results of an equation on keys; None for any other equation."""
    params = equation.params
    match equation.primitive.name:
        case "random_wrap":
            return lambda words: [wrapped(words)]
        case "random_unwrap":
            return lambda keys: [unwrapped(keys)]
        case "random_seed":
            aval: Any = equation.invars[0].aval
            is_wide = aval.dtype.itemsize == 8
            return lambda seeds: [seeds.astype(np.uint64 if is_wide else np.uint32)]
        case "random_fold_in":
            return lambda keys, data: [_joined(*threefry_2x32(*_halves(keys), 0, data))]
        case "random_split":
            split = partial(_split, _is_partitionable(equation))
            return lambda keys: [split(keys, params["shape"])]
        case "random_bits":
            options = params["shape"], params["bit_width"], params.get("num_streams", 1)
            bits = partial(_bits, _is_partitionable(equation))
            return lambda keys: bits(keys, *options)
        case "iota_2x32_shape":
            return lambda: _halves(_counters(params["shape"]))
    return None


def _is_partitionable(equation: JaxprEqn) -> bool:
    """The setting that held where the equation was traced, which is the one that JAX compiles."""
    with equation.ctx.manager:
        return bool(jax.config.values["jax_threefry_partitionable"])


def _split(partitionable: bool, keys: Array, shape: Shape) -> Array:
    if partitionable:
        return _joined(*_hashed_places(keys, shape))
    return wrapped(_word_sequence(keys, 2 * prod(shape)).reshape(*keys.shape, *shape, 2))


def _bits(partitionable: bool, keys: Array, shape: Shape, width: int, streams: int) -> list[Array]:
    """Where `width` is under 32, the interpreter keeps the low bits of each result."""
    if streams > 1:
        return _streams(partitionable, keys, shape, width, streams)
    if partitionable:
        first, second = _hashed_places(keys, shape)
        return [_joined(first, second) if width == 64 else first ^ second]
    size = prod(shape)
    words = _word_sequence(keys, -(-size * width // 32))
    if width == 64:
        bits = _joined(words[..., :size], words[..., size:])
    else:
        bits = words.astype("<u4").view(f"<u{width // 8}")[..., :size]
    return [bits.reshape(*keys.shape, *shape)]


def _streams(partitionable: bool, keys: Array, shape: Shape, width: int, count: int) -> list[Array]:
    """Several arrays from one key. A key gives two words an element, and is split for more."""
    pairs = count if width == 64 else count // 2
    sources = [keys] if pairs == 1 else np.moveaxis(_split(partitionable, keys, (pairs,)), -1, 0)
    words: list[Array] = []
    for source in sources:
        if partitionable:
            words += _hashed_places(source, shape)
        else:
            (both,) = _bits(False, source, (2, *shape), 32, 1)
            words += list(np.moveaxis(both, keys.ndim, 0))
    return list(map(_joined, words[::2], words[1::2])) if width == 64 else words


def _hashed_places(keys: Array, shape: Shape) -> tuple[Array, Array]:
    """For each key, the hash of each element's flat index."""
    return threefry_2x32(*_halves(keys[..., *[None] * len(shape)]), *_halves(_counters(shape)))


def _word_sequence(keys: Array, count: int) -> Array:
    """The older layout, which pairs the first half of the indices with the second."""
    counters = np.pad(np.arange(count), (0, count % 2)).reshape(2, -1)
    return np.concatenate(threefry_2x32(*_halves(keys[..., None]), *counters), -1)[..., :count]


def _counters(shape: Shape) -> Array:
    return np.arange(prod(shape), dtype=np.uint64).reshape(shape)


def _halves(values: Array) -> tuple[Array, Array]:
    return np.asarray(values >> 32).astype(np.uint32), np.asarray(values).astype(np.uint32)


def _joined(high: Array, low: Array) -> Array:
    return np.asarray(high.astype(np.uint64) << 32 | low.astype(np.uint64))

"""Counter-based random bits. Each front end says how its framework makes keys and counters."""

import numpy as np
from numpy.typing import ArrayLike

from refutil.numerics import near_ties
from refutil.numerics.ensemble import Array, Runs, aligned, per_run
from refutil.numerics.live_node import LiveNode, Primitive

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_KEY_PARITY = np.uint32(0x1BD11BDA)
_ROUNDS = 20


def threefry_2x32(
    key0: ArrayLike, key1: ArrayLike, counter0: ArrayLike, counter1: ArrayLike
) -> tuple[Array, Array]:
    """The hash of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", on 32-bit words."""
    words = [np.asarray(each).astype(np.uint32) for each in (key0, key1, counter0, counter1)]
    schedule = words[0], words[1], words[0] ^ words[1] ^ _KEY_PARITY
    first, second = (each.copy() for each in np.broadcast_arrays(*words)[2:])
    for done in range(_ROUNDS + 1):
        if done % 4 == 0:
            injection = done // 4
            first += schedule[injection % 3]
            second += schedule[(injection + 1) % 3]
            second += injection
        if done < _ROUNDS:
            rotation = _ROTATIONS[done % len(_ROTATIONS)]
            first += second
            wrapped = second >> (32 - rotation)
            second <<= rotation
            second |= wrapped
            second ^= first
    return first, second


def _generated(node: LiveNode, *operands: Runs) -> list[Runs]:
    """`generate(*arrays)` gives all the results, which have one shape, stacked."""
    return list(per_run(node["generate"], *operands).swapaxes(0, 1))


PRIMITIVES: dict[str, Primitive] = {
    # A sampler's constant in two forms, which differ by a rounding and so make no near-tie.
    "either_rounding": lambda node, first, second: near_ties.either(first, second),
    "generate": _generated,
    "threefry2x32": lambda node, *operands: threefry_2x32(*aligned(*operands)),
}

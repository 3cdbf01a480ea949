"""a * b + c in float32, which compilers for 64-bit Arm fuse, and those for x86-64 do not."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

MultiplyAdd: TypeAlias = Callable[[Any, Any, Any], NDArray[np.float32]]


def unfused(a: Any, b: Any, c: Any) -> NDArray[np.float32]:
    return np.asarray(np.float32(a) * np.float32(b) + np.float32(c))


def fused(a: Any, b: Any, c: Any) -> NDArray[np.float32]:
    product, term = np.float32(a).astype(np.float64) * np.float32(b), np.float32(c)
    total = np.asarray(product + term)
    # An inexact sum is made odd, so that it cannot pass for a tie of float32.
    rest = total - product
    lost = (product - (total - rest)) + (term - rest)
    moves = (np.abs(lost) > 0) & (total.view(np.int64) % 2 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, lost)), total).astype(np.float32)

"""Inputs for the sample cases of hybrid ops."""

import numpy as np
from numpy.typing import NDArray


def parting_rows(rng: np.random.Generator, count: int, length: int) -> NDArray[np.float32]:
    """Rows on which the ways to quantize an input differ, given two rows of 8 values or more.

    Half of the values are ties: in even rows for the symmetric rules, in odd rows for the others.
    """
    ends = np.resize([[-100, 127], [-100, 155]], (count, 2))
    steps = (rng.integers(-200, 254, (count, length)) / 2).astype(np.float32)
    below_half = np.nextafter(np.float32(0.5), np.float32(0))
    directed = np.hstack([ends, np.tile([below_half, 2.5, -4.5], (count, 1))])
    steps[:, :5] = directed[:, :length]
    return steps / np.float32(16)


def one_sided_rows(rng: np.random.Generator, length: int) -> NDArray[np.float32]:
    """Three rows: of zeros, which fit no scale, and well above and well below 0."""
    return (rng.uniform(1, 2, (3, length)) * [[0], [1], [-1]]).astype(np.float32)

"""`assert_near` against `np.testing.assert_allclose`."""

import contextlib
import tracemalloc

import numpy as np

from benchmarks.timing import best_times
from literal import ErrorSpec, assert_near

ABS, REL = 1e-5, 1e-5


def arrays(shape, failing_share=0.0):
    rng = np.random.default_rng(0)
    expected = rng.standard_normal(shape, np.float32)
    actual = expected * (1 + rng.standard_normal(shape, np.float32) * np.float32(3e-7))
    actual[rng.random(shape) < failing_share] += 0.01
    return expected, actual


def rivals(expected, actual, fails=False):
    """Each builds its whole failure message."""
    spec = ErrorSpec(ABS, REL)
    outcome = (lambda: contextlib.suppress(AssertionError)) if fails else contextlib.nullcontext

    def ours():
        with outcome():
            assert_near(expected, actual, spec)

    def numpy():
        with outcome():
            np.testing.assert_allclose(actual, expected, rtol=REL, atol=ABS)

    return ours, numpy


def peak_mebibytes(function):
    tracemalloc.start()
    function()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 2**20


def main():
    cases = {
        "2^24 float32, all pass": (rivals(*arrays(2**24)), 1),
        "2^24 float32, 1% fail": (rivals(*arrays(2**24, 0.01), fails=True), 1),
        "3x3 float32, all pass": (rivals(*arrays((3, 3))), 2000),
    }
    for name, (pair, calls) in cases.items():
        ours, numpy = best_times(*pair, rounds=7, calls=calls)
        memory = " and ".join(f"{peak_mebibytes(rival):.1f}" for rival in pair)
        print(f"{name}: {numpy / ours:.1f}x as fast ({ours * 1e3:.3g} ms); {memory} MiB extra")
    small, large = best_times(rivals(*arrays(10**7))[0], rivals(*arrays(10**8))[0])
    print(f"10^8 values take {large / small:.1f}x as long as 10^7")


if __name__ == "__main__":
    main()

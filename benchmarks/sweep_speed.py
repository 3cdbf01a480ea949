"""Times a full float32 sweep of np.tanh against a plain one-core loop that finds the worst error.

python -m benchmarks.sweep_speed [--workers N] [--rounds N]
"""

import argparse

import numpy as np

from benchmarks.timing import best_times
from refutil import sweep

BLOCK = 2**15  # the plain loop's fastest size, of the powers of two from 2^14 to 2^22


def plain_loop():
    worst = 0.0
    with np.errstate(all="ignore"):
        for start in range(0, 2**32, BLOCK):
            x = np.arange(start, start + BLOCK, dtype=np.uint32).view(np.float32)
            expected = np.tanh(x.astype(np.float64))
            errors = np.abs(np.tanh(x) - expected) / np.spacing(np.abs(expected).astype(np.float32))
            worst = np.fmax.reduce(errors, initial=worst)
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    worst = {}

    def plain():
        worst["plain"] = plain_loop()

    def swept():
        result = sweep.check(np.tanh, "float32", max_ulp=4, workers=args.workers)
        assert result.ok and result.count == 2**32
        worst["sweep"] = result.max_ulp

    plain_time, sweep_time = best_times(plain, swept, rounds=args.rounds)
    print(f"plain loop  {plain_time:5.1f} s  worst error {worst['plain']:.6f} ULP")
    print(f"sweep       {sweep_time:5.1f} s  worst error {worst['sweep']:.6f} ULP")
    print(f"ratio       {sweep_time / plain_time:5.2f}")
    assert abs(worst["plain"] - worst["sweep"]) < 1e-6


if __name__ == "__main__":
    main()

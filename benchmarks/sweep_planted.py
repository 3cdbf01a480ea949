"""Plants one wrong result among all 2^32 float32 inputs, and checks that a sweep finds it alone.

python -m benchmarks.sweep_planted [--bits 0x3f1d2c4b] [--workers N]
"""

import argparse
import random

import numpy as np

from refutil import sweep

BOUND = 2
PLANTED_ULPS = 4


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bits", type=lambda text: int(text, 0), help="default: drawn at random")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    finite = random.randrange(0x7F800000) | random.getrandbits(1) << 31
    bits = finite if args.bits is None else args.bits

    def tanh(x):
        result = np.tanh(x)
        result.view(np.uint32)[x.view(np.uint32) == bits] += PLANTED_ULPS
        return result

    result = sweep.check(tanh, "float32", max_ulp=BOUND, workers=args.workers)
    print(f"Planted at {bits:#010x}\n\n{result}")
    assert result.count == 2**32 and result.failures == 1
    assert result.worst[0].bits == (f"{bits:#010x}",)


if __name__ == "__main__":
    main()

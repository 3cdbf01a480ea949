"""Judges eager PyTorch on its own list of ops and sample inputs, `op_db`.

Run it as `python -m benchmarks.torch_op_db [--backward] [--dtype bfloat16] [op ...]`.
An op matches if every sample does. Otherwise it takes the worst verdict of any sample.
"""

import argparse
import random
import warnings
from collections import Counter

import torch
from torch.testing._internal.common_methods_invocations import op_db

from refutil.errors import UnsupportedOpError
from refutil.torch.checker import Expectation

VERDICTS = "error", "mismatch", "refused", "inconclusive", "match"
OPS = {op.full_name: op for op in op_db}


def ops_for(dtype, backward=False):
    """Those that PyTorch can run on a CPU in that type. The jiterator's need a GPU."""
    return [
        op
        for name, op in OPS.items()
        if not name.startswith("jiterator")
        and dtype in (op.supported_backward_dtypes if backward else op.supported_dtypes)("cpu")
        and (op.supports_autograd or not backward)
    ]


def samples(op, dtype, most=None, backward=False):
    every = list(op.sample_inputs("cpu", dtype, requires_grad=backward))
    return every if most is None or len(every) <= most else random.Random(0).sample(every, most)


def judged(op, sample, backward=False, change=lambda result: result):
    """The verdict and its reason. `change` is applied to what eager PyTorch gives."""

    def call(first, args, kwargs):
        return op(first, *args, **kwargs)

    arguments = sample.input, sample.args, sample.kwargs
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            expectation = Expectation(call, arguments, backward=backward)
            comparison = expectation.compare(lambda *args: change(call(*args)))
        except UnsupportedOpError as error:
            return "refused", str(error).splitlines()[1].strip().split(" at ")[0]
        except ValueError as error:
            if "nothing to check" in str(error) or "no result of the reference has" in str(error):
                return "refused", str(error)
            raise
    return comparison.verdict, comparison.reason


def verdict_of(op, dtype=torch.float32, backward=False, most=None):
    """The worst verdict, with a reason, and the count of each."""
    found = []
    for sample in samples(op, dtype, most, backward):
        try:
            verdict, reason = judged(op, sample, backward)
        except Exception as error:
            verdict, reason = "error", f"{type(error).__name__}: {str(error)[:200]}"
        found.append((verdict, f"{reason} | {sample.summary()[:300]}" if reason else ""))
    worst = min(found, key=lambda each: VERDICTS.index(each[0]), default=("refused", "no samples"))
    return *worst, Counter(verdict for verdict, _ in found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--backward", action="store_true")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--most", type=int, help="samples of each op")
    options = parser.parse_args()
    dtype, totals = getattr(torch, options.dtype), Counter()
    for op in [OPS[name] for name in options.names] or ops_for(dtype, options.backward):
        verdict, reason, counts = verdict_of(op, dtype, options.backward, options.most)
        totals[verdict] += 1
        if verdict != "match":
            print(verdict, op.full_name, f"{counts[verdict]}/{counts.total()}:", repr(reason))
    for verdict, count in totals.most_common():
        print(f"{count:4} {verdict} ({count / totals.total():.1%})")


if __name__ == "__main__":
    main()

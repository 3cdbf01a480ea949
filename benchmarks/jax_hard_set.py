"""Wrong verdicts on a set of kernels in three types: ours, beside two rules in common use.

python -m benchmarks.jax_hard_set [SET.py]

A set has `cases(seed)`, as benchmarks/held_out_workloads.py does, which is the default.
"""

import runpy
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import jax
import numpy as np
from tqdm import tqdm

from literal import compare
from refutil.jax import ground_truth

SEEDS = range(5)
TORCH = {"float32": (1.3e-6, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float16": (1e-3, 1e-5)}
RULES = "`torch.testing` defaults", "Twice the eager error", "**Derived**"

jitted = cache(jax.jit)


def leaves(tree):
    return [np.asarray(each, np.float64) for each in jax.tree.leaves(tree)]


def largest_errors(truth, result):
    pairs = zip(jax.tree.leaves(truth), leaves(result), strict=True)
    return np.array([np.abs(given - each.value).max() for each, given in pairs])


def trials(cases, seed):
    """Yields each kernel's group and name, whether it is a bug, and which rules pass it."""
    eager_errors = {}
    for name, type_name, reference, args, correct, buggy in cases(seed):
        workload, style = name.split("/")
        truth = ground_truth(reference, *args)
        eager = reference(*jax.tree.map(jax.numpy.asarray, args))
        # FlashAttention's rule goes by the reference in the inputs' type, which comes first.
        allowed = eager_errors.setdefault((workload, type_name), 2 * largest_errors(truth, eager))
        group = "float32" if type_name == "float32" else f"16-bit, {style}"
        for variant, kernel in (correct | buggy).items():
            actual = jitted(kernel)(*args)
            pairs = zip(leaves(actual), leaves(eager), strict=True)
            passes = (
                all(np.allclose(*pair, *TORCH[type_name]) for pair in pairs),
                (largest_errors(truth, actual) <= allowed).all(),
                compare(truth, actual).ok,
            )
            yield group, f"{name}, {type_name}, {variant}", variant in buggy, passes


def main(path):
    cases = runpy.run_path(path)["cases"]
    runs, wrong, ours = Counter(), Counter(), Counter()
    for seed in tqdm(SEEDS, disable=None, leave=False):
        for group, title, is_bug, passes in trials(cases, seed):
            for row in group, "All":
                runs[row, is_bug] += 1
                wrong.update(
                    (row, is_bug, rule)
                    for rule, ok in zip(RULES, passes, strict=True)
                    if ok == is_bug
                )
            ours[f"{'Missed' if is_bug else 'False alarm'}: {title}"] += passes[-1] == is_bug
    print(f"| Reference | Rule | Right kernels that fail | Bugs that pass |\n{'|---' * 4}|")
    for row in sorted({row for row, _ in runs}, key=lambda row: row == "All"):
        for rule in RULES:
            counts = ((wrong[row, bug, rule], runs[row, bug]) for bug in (False, True))
            cells = (f"{count} of {total:,} ({count / total:.1%})" for count, total in counts)
            print(f"| {row} | {rule} | {' | '.join(cells)} |")
    print("", *(f"{what}: {count} of {len(SEEDS)}" for what, count in (+ours).items()), sep="\n")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else str(Path(__file__).with_name("held_out_workloads.py")))

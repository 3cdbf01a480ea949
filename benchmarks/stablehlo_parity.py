"""Whether a JAX function, lowered to StableHLO, gives the verdicts that it gives as a function.

python -m benchmarks.stablehlo_parity [SEEDS]
"""

import sys
from collections import Counter
from functools import cache
from itertools import product

import jax
import numpy as np
from tqdm import tqdm

import refutil.jax
import refutil.stablehlo
from benchmarks import held_out_workloads
from benchmarks.jax_detection import TYPES
from benchmarks.jax_workloads import WORKLOADS
from literal import compare

jitted = cache(jax.jit)


def workloads(seed):
    """Yields what `held_out_workloads.cases` does, for both sets."""
    for (title, workload), (type_name, dtype) in product(WORKLOADS.items(), TYPES.items()):
        args = [each.astype(dtype) for each in workload.draw(np.random.default_rng(seed))]
        bugs = workload.bugs | (workload.float32_bugs if type_name == "float32" else {})
        yield title, type_name, workload.specification, args, workload.correct, bugs
    yield from held_out_workloads.cases(seed)


def verdicts(reference, args, kernels):
    """Yields each kernel's name, its verdict by the function, and its verdict by the program."""
    of_function = jax.tree.leaves(refutil.jax.ground_truth(reference, *args))
    program = jax.jit(reference, keep_unused=True).lower(*args).as_text()
    of_program = refutil.stablehlo.ground_truth(program, *args)
    for name, kernel in ({"as specified": reference} | kernels).items():
        actual = jax.tree.leaves(jitted(kernel)(*args))
        yield name, compare(of_function, actual).verdict, compare(of_program, actual).verdict


def main(seeds):
    runs, same, others = Counter(), Counter(), Counter()
    cases = (case for seed in range(seeds) for case in workloads(seed))
    for title, type_name, reference, args, correct, bugs in tqdm(cases, disable=None, leave=False):
        for name, first, second in verdicts(reference, args, correct | bugs):
            row = type_name, "bugs" if name in bugs else "right kernels"
            runs[row] += 1
            same[row] += first == second
            others[f"{title}, {type_name}, {name}: {first}, then {second}"] += first != second
    print("| Type | Results | With the same verdict |\n|---|---|--:|")
    for row in sorted(runs):
        print(f"| {' | '.join(row)} | {same[row]} of {runs[row]} |")
    print("", *(f"{what}: {count} of {seeds}" for what, count in (+others).items()), sep="\n")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)

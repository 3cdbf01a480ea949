"""False alarms and bugs caught: derived tolerances beside fixed ones.

python -m benchmarks.jax_detection [FIRST_SEED]
"""

import sys
from collections import Counter
from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from benchmarks.jax_workloads import WORKLOADS
from literal import compare
from refutil.jax import ground_truth

SEEDS = 10
TYPES = {"float32": jnp.float32, "bfloat16": jnp.bfloat16}
# (rtol, atol) in float32, then in bfloat16
FIXED = {
    "`assert_allclose` defaults": ((1e-7, 0), (1e-7, 0)),
    "`torch.testing` defaults": ((1.3e-6, 1e-5), (1.6e-2, 1e-5)),
    "JAX's test defaults": ((1e-6, 1e-6), (1e-2, 1e-2)),
    "1e-3": ((1e-3, 1e-3), (1e-3, 1e-3)),
    "1e-2": ((1e-2, 1e-2), (1e-2, 1e-2)),
    "1e-1": ((1e-1, 1e-1), (1e-1, 1e-1)),
}
DERIVED = "**Derived**"


def rejections(truth, actual, type_name, is_bug):
    """Whether each rule rejects `actual`. An inconclusive result counts against ours both ways."""
    close = partial(np.allclose, np.asarray(actual, np.float64), truth.value)
    found = {name: not close(*bounds[type_name == "bfloat16"]) for name, bounds in FIXED.items()}
    verdict = compare(truth, actual).verdict
    return found | {DERIVED: verdict == "mismatch" if is_bug else verdict != "match"}


def trials(workload, type_name, seeds):
    """Yields each kernel's name, whether it is a bug, and the rejections, for each seed."""
    bugs = workload.bugs | (workload.float32_bugs if type_name == "float32" else {})
    kernels = {"as specified": workload.specification} | workload.correct | bugs
    jitted = {name: jax.jit(kernel) for name, kernel in kernels.items()}
    for seed in seeds:
        args = [
            each.astype(TYPES[type_name]) for each in workload.draw(np.random.default_rng(seed))
        ]
        truth = ground_truth(workload.specification, *args)
        for name, kernel in jitted.items():
            yield name, name in bugs, rejections(truth, kernel(*args), type_name, name in bugs)


def main(first_seed):
    seeds = range(first_seed, first_seed + SEEDS)
    runs, rejected, errors = Counter(), Counter(), Counter()
    for title, type_name in tqdm(list(product(WORKLOADS, TYPES)), disable=None, leave=False):
        for name, is_bug, found in trials(WORKLOADS[title], type_name, seeds):
            runs[is_bug, type_name] += 1
            rejected.update((rule, is_bug, type_name) for rule in found if found[rule])
            if found[DERIVED] != is_bug:
                errors[
                    f"{'Missed' if is_bug else 'False alarm'}: {title}, {type_name}, {name}"
                ] += 1
    columns = list(product((False, True), TYPES))
    print(f"{len(WORKLOADS)} workloads, seeds {seeds[0]} to {seeds[-1]}\n")
    headings = [
        f"{'Caught' if bug else 'False alarms'} of {runs[bug, t]} ({t})" for bug, t in columns
    ]
    print(f"| Tolerance | {' | '.join(headings)} | All bugs |\n{'|---' * 6}|")
    for rule in (*FIXED, DERIVED):
        caught = sum(rejected[rule, True, t] for t in TYPES) / sum(runs[True, t] for t in TYPES)
        cells = " | ".join(str(rejected[rule, *column]) for column in columns)
        print(f"| {rule} | {cells} | {caught:.1%} |")
    print("", *(f"{what}: {count} of {SEEDS}" for what, count in errors.items()), sep="\n")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)

"""Verdicts on JAX's own Pallas kernels, as they are and with their scale off by 1%.

python -m benchmarks.pallas_kernels [--seed SEED] [PART_OF_A_NAME ...]
"""

import argparse
from functools import partial

import jax
import jax.numpy as jnp

from benchmarks.pallas_workloads import WORKLOADS, rounded_once
from refutil.jax import check

FACTORS = 1, 1.01, 0.99
COLUMNS = "Kernel", "Type", "Right", "Its errors fit", "Scale +1%", "Scale -1%"


def trials(workload, seed):
    """Yields a type's name, and a result for each of FACTORS."""
    kernels = [partial(workload.kernel, factor) for factor in FACTORS]
    for name, dtype, reference in [
        ("float32", jnp.float32, workload.reference),
        ("bfloat16", jnp.bfloat16, workload.reference),
        ("bfloat16, float32 reference", jnp.bfloat16, rounded_once(workload.reference)),
    ]:
        args = workload.draw(dtype, seed)
        yield name, [check(kernel, *args, reference=reference) for kernel in kernels]


def described(result):
    changes = (f": {each.fitting:.4g} for {each.number:.4g}" for each in result.constants)
    return result.verdict + next(changes, "")


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main(parts, seed):
    print_row(*COLUMNS)
    print_row(*["---"] * len(COLUMNS))
    for title, build in WORKLOADS.items():
        if parts and not any(part in title for part in parts):
            continue
        try:
            workload = build()
        except ModuleNotFoundError:
            print_row(title, "", f"not in JAX {jax.__version__}", "", "", "")
            continue
        for name, (right, *wrong) in trials(workload, seed):
            print_row(title, name, described(right), right.precision or "", *map(described, wrong))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help="run only the kernels with one of these in a name")
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))

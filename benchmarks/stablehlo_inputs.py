"""How many of the workloads' planted bugs are caught on drawn arguments, in float32.

The peer is the inputs that each workload was written with. The bugs are model-labelled.
"""

from collections import Counter

import jax
import numpy as np

from benchmarks import held_out_workloads, jax_workloads
from literal import compare
from refutil.stablehlo import drawn_arguments, ground_truth


def workloads():
    for name, dtype, reference, arguments, _, bugs in held_out_workloads.cases():
        if dtype == "float32":
            yield name, reference, arguments, bugs
    for name, work in jax_workloads.WORKLOADS.items():
        arguments = list(map(jax.numpy.asarray, work.draw(np.random.default_rng(0))))
        yield name, work.specification, arguments, work.bugs


def verdict(truth, kernel, arguments):
    return compare(truth, jax.tree.leaves(jax.jit(kernel)(*arguments))).verdict


def main():
    counts = {"drawn": Counter(), "own": Counter()}
    for name, reference, own, bugs in workloads():
        program = jax.export.export(jax.jit(reference))(*own)
        for kind, arguments in ("drawn", drawn_arguments(program)), ("own", own):
            truth = ground_truth(program, *arguments)
            missed = [x for x, bug in bugs.items() if verdict(truth, bug, arguments) != "mismatch"]
            matches = verdict(truth, reference, arguments) == "match"
            counts[kind].update(programs=1, matches=matches, bugs=len(bugs), missed=len(missed))
            if missed or not matches:
                print(f"{name}, {kind} inputs: XLA matches: {matches}; missed: {missed}")
    for kind, count in counts.items():
        print(
            f"{kind} inputs: XLA matches on {count['matches']} of {count['programs']} programs, "
            f"and {count['bugs'] - count['missed']} of {count['bugs']} bugs are caught"
        )


if __name__ == "__main__":
    main()

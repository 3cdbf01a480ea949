"""How often a layer's solved cases tell rules apart and reach both limits, against random inputs.

python -m benchmarks.layer_vectors MODEL.tflite ...
"""

import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import combinations, groupby

import numpy as np

from refutil import tflite
from refutil.errors import NotApplicableError
from refutil.tflite.graph import QUANTIZED
from refutil.tflite.random_draws import random_values
from refutil.tflite.vectors.vector import invocations

PROFILE = "tflm"


def shown(model, cases):
    """The pairs of known rules that these inputs tell apart, and the limits that they reach."""
    pairs, limits = set(), set()
    for inputs in cases:
        call = invocations(model, inputs, profile=PROFILE)[0]
        try:
            results = {call.plan.rule.name: call.result}
        except NotApplicableError:  # such as a random input to RSQRT that is negative
            continue
        for rule in call.plan.rules.known:
            with suppress(NotApplicableError):
                results[rule.name] = call.with_rule(rule).result
        for first, second in combinations(sorted(results), 2):
            if np.any(results[first] != results[second]):
                pairs.add((first, second))
        limits |= {limit for limit in call.plan.limits or () if np.any(call.result == limit)}
    return pairs, limits


def tallies(vectors, rng):
    """For one layer. Random inputs get as many cases as the solver made."""
    model = vectors[0].model
    tensors = [model.tensors[index] for index in model.inputs]
    kinds = {
        "solved": [each.inputs for each in vectors],
        "random": [[random_values(tensor, rng) for tensor in tensors] for _ in vectors],
        "typical": [vectors[0].inputs],
    }
    for kind, cases in kinds.items():
        pairs, limits = shown(model, cases)
        yield kind, {"layers": 1, "pairs told apart": len(pairs), "both limits": len(limits) == 2}


def main(paths):
    totals = {kind: Counter() for kind in ("solved", "random", "typical")}
    rng = np.random.default_rng(0)
    for path in paths:
        start = time.perf_counter()
        vectors = tflite.make_layer_vectors(path, PROFILE).vectors
        print(f"{path}: {len(vectors)} cases in {time.perf_counter() - start:.1f} s")
        for _, members in groupby(vectors, lambda each: each.layer):
            first, *rest = members
            if first.choice and first.expected.dtype in QUANTIZED and first.plan().limits:
                for kind, counts in tallies([first, *rest], rng):
                    totals[kind].update({name: int(count) for name, count in counts.items()})
    for kind, counts in totals.items():
        print(f"{kind:8}", ", ".join(f"{name}: {count}" for name, count in counts.items()))


if __name__ == "__main__":
    main(sys.argv[1:])

"""Plants one small fault in a real model, and counts the trials in which only its op is blamed.

Each trial runs on each LiteRT runtime. The wrong bias or weight is written into the model.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from refutil import tflite
from refutil.tflite.backends import run_backend
from refutil.tflite.invocation import Invocation

RUNTIMES = "litert-ref", "litert", "xnnpack"
LEAST_CHANGED = 5


def with_constant(graph, position, name, data):
    slot = ["input", "filter", "bias"].index(name)
    return graph.with_tensor(graph.ops[position].inputs[slot], data=data)


def shift_bias(rng, graph, position, call, inputs):
    """By half a step of the output; for floats, of the output were it quantized to 8 bits."""
    if "bias" not in call.named:
        return None
    bias = call.values("bias").copy()
    channel = rng.integers(bias.size)
    if output := call.output.quantization:
        scales = np.broadcast_to(call.named["filter"].quantization.scales, bias.shape)
        step = output.scale / (call.named["input"].quantization.scale * scales[channel])
        bias[channel] += round(min(step / 2, 2**29))
    else:
        bias[channel] += np.ptp(call.result) / 255 / 2
    return with_constant(graph, position, "bias", bias), inputs


def zero_weight(rng, graph, position, call, inputs):
    if "filter" not in call.named:
        return None
    weights = call.values("filter").copy()
    weights.flat[rng.integers(weights.size)] = 0
    return with_constant(graph, position, "filter", weights), inputs


def planted(plant, models, runtime, seed):
    """Draws until the fault changes enough outputs. Returns the model, the op and the dumps."""
    rng = np.random.default_rng(seed)
    while True:
        graph = models[rng.integers(len(models))]
        inputs = tflite.random_inputs(graph, rng.integers(2**32))
        clean = run_backend(runtime, graph, inputs)
        position = int(rng.integers(len(graph.ops)))
        call = Invocation.at(graph, position, clean, profile=runtime)
        if faulty := plant(rng, graph, position, call, inputs):
            dumps = run_backend(runtime, *faulty)
            (output,) = graph.ops[position].outputs
            if np.count_nonzero(dumps[output] != clean[output]) >= LEAST_CHANGED:
                return graph, position, dumps


def trial(plant, models, runtime, seed):
    """Whether just the faulty op was blamed, and whether no cause was named, as none is listed."""
    graph, position, dumps = planted(plant, models, runtime, seed)
    result = tflite.check(graph, dumps)
    blamed = [op.index for op in result.mismatches]
    return blamed == [position], not any(op.causes for op in result.ops)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help=".tflite files")
    parser.add_argument("--trials", type=int, default=100)
    args = parser.parse_args()
    models = [tflite.load(path) for path in args.models]
    missed = False
    print(f"{'fault':8} {'runtime':11} {'blamed alone':>12} {'no cause':>12}")
    for fault, plant in ("bias", shift_bias), ("weight", zero_weight):
        for runtime in RUNTIMES:
            outcomes = list(map(partial(trial, plant, models, runtime), range(args.trials)))
            blamed, unnamed = map(sum, zip(*outcomes, strict=True))
            print(f"{fault:8} {runtime:11} {blamed:12} {unnamed:12}", flush=True)
            for seed, outcome in enumerate(outcomes):
                if not all(outcome):
                    print(f"  seed {seed}: blamed alone {outcome[0]}, no cause {outcome[1]}")
            missed |= blamed < args.trials
    raise SystemExit(missed)


if __name__ == "__main__":
    main()

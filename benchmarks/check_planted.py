"""Plants one small fault in a real model, and counts the trials in which only its op is blamed.

Each trial runs on each LiteRT runtime. A wrong bias or weight is written into the model. A
mistake in a kernel is computed from the runtime's inputs to the op, and the runtime goes on from
that result.
"""

import argparse
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from refutil import tflite
from refutil.tflite.backends import run_backend
from refutil.tflite.checker.mistakes import MISTAKES
from refutil.tflite.invocation import Invocation

RUNTIMES = "litert-ref", "litert", "xnnpack"
FAMILIES = list(dict.fromkeys(mistake.family for mistake in MISTAKES))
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


def make_mistake(mistake, rng, graph, position, call, inputs):
    if (wrong := mistake(call)) is None:
        return None
    ops = graph.ops[:position] + graph.ops[position + 1 :]
    (output,) = graph.ops[position].outputs
    outputs = tuple(index for index in graph.outputs if index != output)
    return replace(graph, ops=ops, inputs=(*graph.inputs, output), outputs=outputs), [
        *inputs,
        wrong,
    ]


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


def trial(fault, models, runtime, seed):
    """Whether just the faulty op was blamed, and whether the causes named were right."""
    family = None
    if fault == "mistake":
        family = FAMILIES[seed % len(FAMILIES)]
        variants = [mistake for mistake in MISTAKES if mistake.family == family]

        def plant(rng, *place):
            return make_mistake(variants[rng.integers(len(variants))], rng, *place)
    else:
        plant = {"bias": shift_bias, "weight": zero_weight}[fault]
    graph, position, dumps = planted(plant, models, runtime, seed)
    result = tflite.check(graph, dumps)
    blamed = [op.index for op in result.mismatches]
    named = {cause.mistake.family for op in result.ops for cause in op.causes}
    return blamed == [position], family in named if family else not named


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help=".tflite files")
    parser.add_argument("--trials", type=int, default=100)
    args = parser.parse_args()
    models = [tflite.load(path) for path in args.models]
    missed = False
    print(f"{'fault':8} {'runtime':11} {'blamed alone':>12} {'cause right':>12}")
    for fault in "bias", "weight", "mistake":
        for runtime in RUNTIMES:
            outcomes = list(map(partial(trial, fault, models, runtime), range(args.trials)))
            blamed, named = (Counter(column)[True] for column in zip(*outcomes, strict=True))
            print(f"{fault:8} {runtime:11} {blamed:12} {named:12}", flush=True)
            for seed, outcome in enumerate(outcomes):
                if not all(outcome):
                    print(f"  seed {seed}: blamed alone {outcome[0]}, cause right {outcome[1]}")
            missed |= blamed < args.trials
    raise SystemExit(missed)


if __name__ == "__main__":
    main()

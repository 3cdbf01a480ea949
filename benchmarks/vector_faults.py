"""Counts the kernel faults that the vectors catch, beside random data of the same size.

A fault counts as caught for a seed if some case shows it in every kernel that can have it.
Exits 1 if the vectors miss any.
"""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np

from benchmarks.kernel_faults import FAULTS, KERNELS
from literal import compare
from refutil import tflite
from refutil.quant import Quantization
from refutil.tflite.invocation import Invocation


def random_values(rng, tensor, least=None):
    limits = np.iinfo(tensor.dtype)
    return rng.integers(least or limits.min, limits.max, tensor.shape, tensor.dtype, endpoint=True)


def with_random_inputs(rng, call):
    """The vector's own model, with its chosen scales, zero points and weights."""
    for name, tensor in call.named.items():
        if name.startswith("input"):
            call = call.with_values(name, random_values(rng, tensor))
    return call


def with_random_everything(rng, call):
    """The vector's shapes and options. The output is calibrated on the results, as is usual."""
    call = with_random_inputs(rng, call)
    is_byte = call.output.dtype == np.int8
    for name, tensor in call.named.items():
        if name == "bias":
            biases = rng.integers(-(2**13), 2**13, tensor.shape, np.int32)
            call = call.changed(name, data=biases, quantization=None)
            continue
        old = tensor.quantization
        scales = 2 ** rng.uniform(-3, 0, len(old.scales)) / (16 if is_byte else 4096)
        zero_point = rng.integers(-128, 128) if is_byte and name != "filter" else 0
        call = call.changed(name, quantization=Quantization(scales, zero_point, old.axis))
        if name == "filter":
            call = call.with_values(name, random_values(rng, tensor, least=-127))
    real = call.changed("output", quantization=Quantization(3e-5)).unsaturated * 3e-5
    low, high = min(real.min(), 0), max(real.max(), 0)
    output = (
        Quantization((high - low) / 255, round(-128 - 255 * low / (high - low)))
        if is_byte
        else Quantization(max(-low, high) / 32767)
    )
    return call.changed("output", quantization=output)


DATA = {
    "vectors": lambda rng, call: call,
    "random inputs": with_random_inputs,
    "all random": with_random_everything,
}


def cases(kernel, seed):
    for vector in tflite.make_vectors(*kernel.split(), seed=seed):
        yield Invocation.at(
            vector.model, 0, dict(zip(vector.model.inputs, vector.inputs, strict=True))
        )


def shows(fault, call):
    wrong = fault.compute(call)
    return wrong is not None and not compare(call.result, wrong)


def misses(seed, data=DATA):
    """Yields (kind of data, fault, kernel) for each fault that no case shows."""
    rng = np.random.default_rng(seed)
    for kernel in sorted(KERNELS):
        directed = list(cases(kernel, seed))
        for kind, change in data.items():
            calls = [change(rng, replace(call)) for call in directed]
            for fault in FAULTS:
                if kernel in fault.where and not any(shows(fault, call) for call in calls):
                    yield kind, fault.name, kernel


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    missed = [(seed, *miss) for seed in seeds for miss in misses(seed)]
    by_fault = Counter(key[1:] for key in {miss[:3] for miss in missed})

    def row(title, cells):
        print(f"{title:<80}" + "".join(f"{cell:>15}" for cell in cells))

    row(f"Seeds of {len(seeds)} on which the fault is caught in every kernel", DATA)
    for fault in FAULTS:
        row(fault.name, [len(seeds) - by_fault[kind, fault.name] for kind in DATA])
    print()
    always = [sum(not by_fault[kind, fault.name] for fault in FAULTS) for kind in DATA]
    row(f"Faults of {len(FAULTS)} caught on every seed", always)
    trials = len(seeds) * sum(len(fault.where) for fault in FAULTS)
    counts = Counter(kind for _, kind, _, _ in missed)
    row(f"Faulty kernels of {trials} (fault, kernel, seed) that pass", [counts[k] for k in DATA])
    for seed, kind, name, kernel in missed:
        if kind == "vectors":
            print(f"MISSED in {kernel}, seed {seed}: {name}")
    return bool(counts["vectors"])


if __name__ == "__main__":
    raise SystemExit(main())

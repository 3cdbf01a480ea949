"""Random cases of the ops with state, and their results over several invocations."""

from dataclasses import replace

import numpy as np

from refutil import tflite
from refutil.quant import Quantized
from refutil.tflite import registry
from refutil.tflite.backends import BACKENDS
from refutil.tflite.kernel import unpack
from refutil.tflite.kernels._recurrent_samples import Layer
from refutil.tflite.samples import Draw
from tests.support.tflite import backend

OPCODES = [
    opcode
    for opcode, kernel in registry.by_opcode().items()
    if any(map(kernel.is_variable, range(len(kernel.operands))))
]


def draw_for(opcode, dtype, rng, hybrid=False):
    dtype, ties = np.dtype(dtype), rng.random() < 0.5
    return Draw(registry.find(opcode), dtype, dtype, rng, dtype.kind == "i", ties, "int8" * hybrid)


def random_layer(rng, parts=(), **fields):
    """It has each of `parts` one time in two."""
    sizes = (int(rng.integers(1, most + 1)) for most in (3, 6, 36, 36, 36))
    return replace(Layer(*sizes, [each for each in parts if rng.random() < 0.5]), **fields)


def model_of(sample, profile="litert-ref"):
    arguments = {"output": sample.output, "profile": profile, **sample.options}
    return tflite.one_op_model(sample.kernel.opcode, *sample.operands, **arguments)


def with_operands(sample, **changes):
    named = dict(zip(sample.kernel.operands, sample.operands, strict=False)) | changes
    return replace(sample, operands=sample.kernel.in_order([], named))


def operand_of(sample, name):
    return sample.operands[sample.kernel.operands.index(name)]


def shuffled_steps(inputs, rng, count=3):
    return [[rng.permuted(each) for each in inputs] for _ in range(count)]


def on_runtime(runtime, graph, steps):
    """The outputs of each invocation."""
    found = backend(runtime)
    return (BACKENDS[found] if isinstance(found, str) else found).stream(
        tflite.to_bytes(graph), steps
    )


def on_kernel(profile, sample, steps):
    """Likewise, by calling the kernel on the state that it last gave, which starts at zero."""
    kernel, operands = sample.kernel, list(sample.operands)
    slots = kernel.eval_slots(operands)
    states = [slot for slot in slots if kernel.is_variable(slot)]
    outputs = []

    def store(slots, arrays):
        for slot, array in zip(slots, arrays, strict=True):
            quantization = unpack(operands[slot])[1]
            operands[slot] = Quantized(array, quantization) if quantization else array

    tensors, _ = kernel.split(operands)
    store(states, [tensors[slot].zeros() for slot in states])
    for inputs in steps:
        store([slot for slot in slots if slot not in states], inputs)
        results = kernel(*operands, output=sample.output, profile=profile, **sample.options)
        store(states, results[-len(states) :])
        outputs.append(results[: -len(states)])
    return outputs

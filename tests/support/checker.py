"""Random one-op models of every opcode, and a small network, for the checker's tests."""

import re
from dataclasses import replace
from functools import lru_cache

import numpy as np

from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite.invocation import Invocation
from tests.support import recurrent
from tests.support.runtime_faults import lacks
from tests.support.tflite_cases import CASES

# These differ from other cases only for a kernel, and test_samples.py runs them on every runtime.
_NOTHING_NEW = re.compile(
    r"_one_(batch|scale)$|_clamped_\d|^broadcast_(?!scalar).*_(first|second)"
    r"|^(3x3|deep|multiplier|pointwise|row(?!_blocks))_(?!.*rounding)"
)
_vectors_of = lru_cache(32)(tflite.make_vectors)  # each runtime is given the same ones


def random_models(rng, opcode, types, runtime=None):
    """One-op models with their inputs: the op's own samples, and one of random geometry."""
    source, result = map(str, types)
    if opcode in recurrent.OPCODES:  # slow, and test_recurrent_ops.py checks their other cases
        draw = recurrent.draw_for(opcode, source, rng)
        yield recurrent.model_of(next(draw.kernel.samples(draw)))
        return
    seed = int(rng.integers(2**32))
    for vector in _vectors_of(opcode, source, seed=seed, output_dtype=result):
        if not (lacks(runtime, opcode, vector.case) or _NOTHING_NEW.search(vector.case)):
            yield vector.model, vector.inputs
    if opcode == "ONE_HOT":  # an op that ignores an input of False cannot be told from a right one
        yield _with_constants(vector.model, *vector.inputs)
    if opcode in CASES and (opcode != "MUL" or source == result):
        operands, arguments = CASES[opcode](
            rng, source if source == result else f"{source}->{result}"
        )
        yield tflite.one_op_model(opcode, *operands, **arguments)


def _with_constants(model, first, *others):
    for index, values in zip(model.inputs[1:], others, strict=True):
        model = model.with_tensor(index, data=values)
    return replace(model, inputs=model.inputs[:1]), [first]


def network(dtype="int8"):
    """CONV_2D, DEPTHWISE_CONV_2D, ADD, RESHAPE, FULLY_CONNECTED and SOFTMAX, with many ties."""
    rng, builder = np.random.default_rng(0), tflite.Builder()
    quantized = dtype == "int8"

    def steps(scale, zero_point):
        return Quantization(scale, zero_point) if quantized else None

    def weights(*shape, axis=0):
        if not quantized:
            arrays = rng.normal(0, 0.3, shape), rng.normal(0, 1, shape[axis])
            return [builder.constant(np.float32(each)) for each in arrays]
        scales = Quantization(2.0 ** -(np.arange(shape[axis]) % 2 + 2), 0, axis)
        filter = Quantized(rng.integers(-3, 4, shape, np.int8), scales)
        bias = rng.integers(-200, 200, shape[axis], np.int32)
        return builder.constant(filter), builder.constant(bias)

    x = builder.input((1, 6, 6, 3), dtype, steps(2**-4, 5), name="image")
    a = builder.op("CONV_2D", x, *weights(8, 3, 3, 3), output=steps(2**-3, -20), activation="RELU")
    b = builder.op("DEPTHWISE_CONV_2D", a, *weights(1, 3, 3, 8, axis=3), output=steps(2**-2, 3))
    c = builder.op("ADD", a, b, output=steps(2**-1, -7), name="sum")
    d = builder.op("RESHAPE", c, builder.constant(np.int32([9, 32])))
    e = builder.op("FULLY_CONNECTED", d, *weights(10, 32), output=steps(1.0, 0))
    return builder.build(builder.op("SOFTMAX", e, beta=0.0625))


def simulate(graph, change=None, profile="litert-ref", inputs=None):
    """A device's dumps. `change` maps an op's index to a function from its call to its result."""
    values = dict(zip(graph.inputs, inputs or tflite.random_inputs(graph), strict=True))
    for position, op in enumerate(graph.ops):
        call = Invocation.at(graph, position, values, profile=profile)
        values[op.outputs[0]] = np.array((change or {}).get(position, lambda c: c.result)(call))
    return values


def keep(graph, dumps, *positions):
    """The dumps of the inputs and of these ops' outputs."""
    wanted = [*graph.inputs, *(graph.ops[position].outputs[0] for position in positions)]
    return {index: dumps[index] for index in wanted}


def verdicts(result):
    return [op.verdict for op in result.ops]


def blamed(result):
    return [op.index for op in result.ops if not op.passed]


def matches(op):
    """Whether the op's dump was right, even if its input proves nothing."""
    return op.passed or (op.verdict == "unchecked" and bool(op.doubt))

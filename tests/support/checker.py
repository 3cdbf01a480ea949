"""Random one-op models of every opcode, and a small network, for the checker's tests."""

import numpy as np

from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite import registry
from refutil.tflite.checker.call import Call
from tests.support.tflite import (
    pick,
    random_activation,
    random_broadcast,
    random_operand,
    random_quantization,
    random_values,
)
from tests.support.tflite_cases import CASES, QUANTIZED


def _operand(rng, dtype, shape=None):
    shape = tuple(rng.integers(1, 9, rng.integers(1, 5))) if shape is None else shape
    return rng.random(shape) < 0.5 if dtype == "bool" else random_operand(rng, shape, dtype)


def _shape(operand):
    return np.shape(getattr(operand, "values", operand))


def _like(rng, operand, shape):
    if isinstance(operand, Quantized):
        return Quantized(random_values(rng, shape, operand.values.dtype), operand.quantization)
    return _operand(rng, operand.dtype.name, shape)


def _unary(rng, dtype):
    return [_operand(rng, dtype)], {}


def _rescaling(rng, dtype):
    operand = _operand(rng, dtype)
    if dtype not in QUANTIZED:
        return [operand], {}
    scale = operand.quantization.scale * rng.uniform(0.3, 3)
    return [operand], {"output": Quantization(scale, random_quantization(rng, dtype).zero_point)}


def _curve(rng, dtype):
    if dtype != "int16":
        return _unary(rng, dtype)
    scale = pick(rng, [2**-12, 2 ** rng.uniform(-14, -10)])
    return [Quantized(random_values(rng, (4, 50), dtype), Quantization(scale))], {}


def _binary(rng, dtype):
    first, second = random_broadcast(rng)
    operand = _operand(rng, dtype, first)
    return [operand, _like(rng, operand, second)], {}


def _power(rng, dtype):
    (base, exponent), _ = _binary(rng, dtype)
    return [np.abs(base), exponent] if dtype == "float32" else [base % 8, exponent % 6], {}


def _pool(rng, dtype):
    sizes = rng.integers(1, 4, 4).tolist()
    options = dict(
        zip(["filter_height", "filter_width", "stride_h", "stride_w"], sizes, strict=True)
    )
    options |= {"padding": pick(rng, ["SAME", "VALID"]), "activation": random_activation(rng)}
    return [_operand(rng, dtype, (1, *rng.integers(3, 9, 3)))], options


def _with_constant(constant):
    def draw(rng, dtype):
        operand = _operand(rng, dtype)
        return [operand, *map(np.int32, constant(rng, _shape(operand)))], {}

    return draw


def _concatenation(rng, dtype):
    operand = _operand(rng, dtype)
    return [operand, _like(rng, operand, _shape(operand))], {"axis": -1}


def _sparse_to_dense(rng, dtype):
    values = random_values(rng, 4, dtype)
    return [np.int32([1, 4, 6]), np.int32([8]), values[1:], values[0]], {}


_COMPARISONS = "EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"
_OTHER_CASES = {
    **dict.fromkeys(["CAST", "FLOOR", "L2_NORMALIZATION", "LOG_SOFTMAX", "LOGICAL_NOT"], _unary),
    **dict.fromkeys(["RELU", "RELU6", "RELU_N1_TO_1", "LEAKY_RELU"], _rescaling),
    **dict.fromkeys(["LOGISTIC", "TANH", "SOFTMAX"], _curve),
    **dict.fromkeys(["MAXIMUM", "MINIMUM", "LOGICAL_AND", "LOGICAL_OR", *_COMPARISONS], _binary),
    **dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D"], _pool),
    **dict.fromkeys(["ARG_MAX", "ARG_MIN"], _with_constant(lambda rng, shape: [len(shape) - 1])),
    "POW": _power,
    "PAD": _with_constant(lambda rng, shape: [rng.integers(0, 3, (len(shape), 2))]),
    "RESHAPE": _with_constant(lambda rng, shape: [[-1]]),
    "TRANSPOSE": _with_constant(lambda rng, shape: [rng.permutation(len(shape))]),
    "STRIDED_SLICE": _with_constant(
        lambda rng, shape: [np.zeros(len(shape)), shape, rng.integers(1, 3, len(shape))]
    ),
    "CONCATENATION": _concatenation,
    "SPARSE_TO_DENSE": _sparse_to_dense,
}


def random_model(rng, opcode, types):
    """A one-op model and its inputs. `types` is one of the kernel's pairs."""
    source, result = map(str, types)
    if opcode in CASES:
        operands, arguments = CASES[opcode](
            rng, source if source == result else f"{source}->{result}"
        )
    else:
        operands, arguments = _OTHER_CASES[opcode](rng, source)
        arguments |= {"output_type" if opcode.startswith("ARG") else "dtype": result}
    return tflite.one_op_model(opcode, *operands, **arguments)


def opcodes_and_types():
    return [
        (opcode, types)
        for opcode, kernel in registry.by_opcode().items()
        for types in kernel.types
        if opcode != "MUL" or types[0] == types[1]
    ]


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
        call = Call.at(graph, position, values, profile=profile)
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

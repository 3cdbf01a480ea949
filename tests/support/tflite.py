"""Runs one-op models on the real runtimes, and draws their operands."""

import os
import zlib

import numpy as np
import pytest

from literal import dtypes
from literal.comparison.assertions import assert_equal
from literal.comparison.compare import compare
from refutil import tflite
from refutil.quant import ACTIVATIONS, Quantization, Quantized
from refutil.tflite import registry
from refutil.tflite.backends import run_backend
from tests.support import arm

TFLM = pytest.param("tflm", marks=pytest.mark.needs("tflm"))
LITERT = ["litert-ref", "litert", "xnnpack"]
RUNTIMES = [*LITERT, TFLM]
REFERENCE_RUNTIMES = ["litert-ref", TFLM]
ARM = [pytest.param(name, marks=pytest.mark.needs("arm64")) for name in arm.DRIVERS]


def backend(runtime):
    """What `tflite.check` and `run_backend` take, for the name of an x86 or an Arm runtime."""
    return arm.runtime(runtime) if runtime in arm.DRIVERS else runtime


def runtimes_and_types(types, tflm_lacks=("uint8",), runtimes=RUNTIMES):
    """Parameters for "runtime, dtype", without the types that TFLM has no kernel for."""
    return [
        (runtime, dtype)
        if isinstance(runtime, str)
        else pytest.param(*runtime.values, dtype, marks=runtime.marks)
        for runtime in runtimes
        for dtype in types
        if not (runtime is TFLM and dtype in tflm_lacks)
    ]


def generators(count, *key):
    """`count` seeded generators; REFUTIL_CAMPAIGN=100 makes that a hundred times as many."""
    for trial in range(count * int(os.environ.get("REFUTIL_CAMPAIGN", "1"))):
        yield np.random.default_rng([zlib.crc32(repr(key).encode()), trial])


def on_runtime(runtime, opcode, *operands, **arguments):
    """What the runtime gives for the arguments of a kernel call. May raise BackendError."""
    graph, inputs = tflite.one_op_model(opcode, *operands, profile=runtime, **arguments)
    return run_backend(backend(runtime), graph, inputs)[graph.outputs[0]]


def assert_matches(runtime, opcode, *operands, spec=None, **arguments):
    """The kernel, called directly and through a model's bytes, gives what the runtime gives.

    Bit for bit, unless there is a `spec`. Returns the kernel's result.
    """
    expected = registry.find(opcode)(*operands, profile=runtime, **arguments)
    graph, inputs = tflite.one_op_model(opcode, *operands, profile=runtime, **arguments)
    assert_equal(expected, tflite.run(tflite.to_bytes(graph), inputs, runtime)[0])
    actual = run_backend(backend(runtime), graph, inputs)[graph.outputs[0]]
    result = compare(expected, actual, spec)
    assert result.ok, f"{opcode} on {runtime}\n{graph.tensors}\n{arguments}\n{result}"
    return expected


def pick(rng, choices):
    choices = list(choices)
    return choices[rng.integers(len(choices))]


def random_activation(rng):
    return pick(rng, ACTIVATIONS)


def random_scale(rng, ties=False, low=-8, high=0):
    """Between 2**low and 2**high. With `ties`, a power of two, so that halves are common."""
    return 2.0 ** (rng.integers(low, high + 1) if ties else rng.uniform(low, high))


def random_zero_point(rng, dtype):
    """0 for wide types; otherwise an end of the range one time in four."""
    if np.dtype(dtype).itemsize > 1:
        return 0
    low, high = dtypes.integer_range(np.dtype(dtype))
    return pick(rng, [low, high]) if rng.random() < 0.25 else int(rng.integers(low, high + 1))


def random_quantization(rng, dtype, ties=False, low=-8, high=0):
    return Quantization(random_scale(rng, ties, low, high), random_zero_point(rng, dtype))


def random_values(rng, shape, dtype):
    """Normal floats, or integers over the type's range (int16's at most), often at its ends."""
    dtype = np.dtype(dtype)
    if dtypes.is_float(dtype):
        return np.asarray(3 * rng.standard_normal(shape)).astype(dtype)
    low, high = dtypes.integer_range(np.dtype("int16") if dtype.itemsize > 2 else dtype)
    margin = (high - low) // 16
    values = rng.integers(low - margin, high + margin + 1, shape)
    return np.asarray(np.clip(values, low, high)).astype(dtype)


def random_operand(rng, shape, dtype, ties=False):
    """Quantized if its type is uint8, int8 or int16."""
    values = random_values(rng, shape, dtype)
    if values.dtype.name in ("uint8", "int8", "int16"):
        return Quantized(values, random_quantization(rng, dtype, ties))
    return values


def random_broadcast(rng, max_rank=4):
    """Two shapes that broadcast; they are equal one time in three."""
    shape = rng.integers(1, 8, rng.integers(1, max_rank + 1))
    if rng.random() < 1 / 3:
        return tuple(shape), tuple(shape)
    first, second = (np.where(rng.random(len(shape)) < 0.3, 1, shape) for _ in range(2))
    shapes = tuple(first), tuple(second[rng.integers(len(shape) + 1) :])
    return shapes if rng.random() < 0.5 else shapes[::-1]


def every_value(dtype):
    low, high = dtypes.integer_range(np.dtype(dtype))
    return np.arange(low, high + 1).astype(dtype)


def every_pair(dtype):
    """Two 256 x 256 arrays that hold every pair of 8-bit values."""
    return np.meshgrid(every_value(dtype), every_value(dtype), indexing="ij")

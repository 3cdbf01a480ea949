"""The ops that move values, on random one-op models."""

import numpy as np
import pytest

from literal import dtypes
from refutil import tflite
from refutil.tflite import registry
from tests.support.checker import matches
from tests.support.layout_cases import CASES, ROUNDING, assert_agrees
from tests.support.runtime_faults.layout import ERRATIC, REFUSED
from tests.support.tflite import ARM, LITERT, TFLM, generators, pick


def types_on(runtime, opcode):
    """The operand types that the runtime is expected to run, and to get right."""
    return sorted(
        {
            source.name
            for source, result in registry.find(opcode).types
            if (runtime, opcode, f"{source}->{result}") not in REFUSED
            and runtime not in ERRATIC.get((opcode, source.name, result.name), ())
        }
    )


def random_model(rng, opcode, dtype):
    operands, options = CASES[opcode](rng, dtype)
    return tflite.one_op_model(opcode, *operands, **options)


@pytest.mark.parametrize(
    ("runtime", "opcode"),
    [(runtime, opcode) for runtime in LITERT for opcode in CASES]
    + [pytest.param("tflm", op, marks=TFLM.marks) for op in CASES if types_on("tflm", op)],
)
def test_random_models(runtime, opcode):
    for dtype in (types := types_on(runtime, opcode)):
        for rng in generators(-(-8 // len(types)), runtime, opcode, dtype):
            assert_agrees(runtime, *random_model(rng, opcode, dtype))


@pytest.mark.parametrize("runtime", ARM)
def test_random_models_on_arm(runtime):
    for opcode in CASES:
        types = types_on(runtime.removesuffix("-arm64"), opcode)
        for rng in generators(1, runtime, opcode):
            assert_agrees(runtime, *random_model(rng, opcode, pick(rng, types)))


@pytest.mark.parametrize("opcode", CASES)
def test_one_wrong_bit_of_a_moved_float_is_a_mismatch(opcode):
    """In each output in turn. A float that is computed is wrong by a thousandth."""
    dtype = "int32" if opcode == "BROADCAST_ARGS" else "float32"
    for vector in tflite.make_vectors(opcode, dtype)[-2:]:
        graph = vector.model
        dumps = dict(
            zip([*graph.inputs, *graph.outputs], [*vector.inputs, *vector.outputs], strict=True)
        )
        assert matches(tflite.check(graph, dumps).ops[0])
        for index in graph.outputs:
            wrong = dumps[index].copy()
            at = np.abs(wrong).argmax()
            if not dtypes.is_float(wrong.dtype):
                wrong.flat[at] += 1
            elif opcode in ROUNDING:
                wrong.flat[at] *= 1.001
            else:
                wrong.flat[at] = np.nextafter(
                    wrong.flat[at] or np.float32(1e-30), np.float32(np.inf)
                )
            (op,) = tflite.check(graph, dumps | {index: wrong}).ops
            assert op.verdict == "mismatch", (vector.name, op)

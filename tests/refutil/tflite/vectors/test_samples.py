"""Every op and type on the real runtimes. REFUTIL_CAMPAIGN=100 tries a hundred seeds."""

import os
from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest

from literal import compare
from refutil import tflite
from refutil.tflite import registry
from refutil.tflite.backends import BACKENDS, BackendError
from tests.support.runtime_faults import ALIKE, FAULTY

SEEDS = range(int(os.environ.get("REFUTIL_CAMPAIGN", "1")))
LITERT = {"litert-ref", "litert", "xnnpack"}
EVERY_OP_AND_TYPE = [
    (opcode, source.name, result.name)
    for opcode, each in registry.by_opcode().items()
    for source, result in each.types
]

# The runtimes that round alike, as measured on them: the kernels' own tables play no part.
CAMPS = {
    ("CONV_2D", "int8"): [{"litert-ref", "tflm"}, {"litert"}, {"xnnpack"}],
    ("DEPTHWISE_CONV_2D", "int8"): [{"litert-ref", "tflm"}, {"litert"}, {"xnnpack"}],
    ("FULLY_CONNECTED", "int8"): [{"litert-ref"}, {"litert"}, {"xnnpack"}, {"tflm"}],
    ("MUL", "int8"): [{"litert-ref", "litert", "tflm"}, {"xnnpack"}],
    ("ADD", "int8"): [{"litert-ref", "tflm"}, {"litert"}, {"xnnpack"}],
    ("SUB", "int8"): [{"litert-ref", "litert", "tflm"}, {"xnnpack"}],
    ("ADD", "int16"): [{"litert-ref"}, {"litert", "xnnpack"}, {"tflm"}],
    ("SUB", "int16"): [LITERT, {"tflm"}],
}


def outputs_on(runtime, vectors, models):
    """None for a case that the runtime refuses."""
    for vector, model in zip(vectors, models, strict=True):
        try:
            yield BACKENDS[runtime](model, vector.inputs)[0]
        except BackendError as error:
            assert not error.aborted, f"{vector.name}: {error}"
            yield None


def failures(vectors, expected, actual):
    cases = zip(vectors, expected, actual, strict=True)
    return [v.name for v, wanted, got in cases if got is None or not compare(wanted, got, v.spec)]


def assert_rules_differ(vectors):
    variants = defaultdict(list)
    for vector in vectors:
        if vector.choice:
            variants[frozenset(vector.choice.rules.known)].append(vector)
    for known, cases in variants.items():
        rules = [rule for rule in known if rule.name not in ALIKE.get(cases[0].op, ())]
        # The cases made for the purpose go first, and usually settle it.
        cases.sort(key=lambda vector: "rounding" not in vector.case)
        pairs = set(combinations(rules, 2))
        for vector in cases:
            results = {r: vector.plan(r)(*vector.inputs) for pair in pairs for r in pair}
            pairs = {(a, b) for a, b in pairs if np.array_equal(results[a], results[b])}
        assert not pairs, f"{cases[0].name}: no case parts {[tuple(map(str, p)) for p in pairs]}"


@pytest.mark.needs("tflm")
@pytest.mark.parametrize(("op", "dtype", "output_dtype"), EVERY_OP_AND_TYPE)
def test_vectors_on_the_real_runtimes(op, dtype, output_dtype):
    for seed in SEEDS:
        vectors = tflite.make_vectors(op, dtype, seed=seed, output_dtype=output_dtype)
        assert len({each.name for each in vectors}) == len(vectors) > 0
        assert max(each.size for v in vectors for each in v.model.tensors) <= 2048
        assert_rules_differ(vectors)
        models = [tflite.to_bytes(each.model) for each in vectors]
        actual = {name: list(outputs_on(name, vectors, models)) for name in BACKENDS}
        running = [name for name in BACKENDS if any(each is not None for each in actual[name])]
        assert running
        expected = {name: [v.plan(profile=name)(*v.inputs) for v in vectors] for name in running}
        failed = {name: failures(vectors, expected[name], actual[name]) for name in running}
        faulty = FAULTY.get((op, dtype, output_dtype), set())
        assert {name for name in running if failed[name]} == faulty, failed
        for camp in CAMPS.get((op, dtype), []) if dtype == output_dtype else []:
            for made_for in camp:
                passing = {
                    n for n in BACKENDS if not failures(vectors, expected[made_for], actual[n])
                }
                assert passing == camp, f"seed {seed}, made for {made_for}"


@pytest.mark.parametrize(("op", "dtype"), CAMPS)
def test_cases_reach_every_limit(op, dtype):
    vectors = {each.case: each for each in tflite.make_vectors(op, dtype, seed=1)}
    for case in "saturation", "relu_n1_to_1", "relu6":
        plan = vectors[case].plan()
        values = plan.unsaturated(*vectors[case].inputs)
        low, high = plan.limits
        assert values.min() < low
        assert values.max() > high
        assert ((low < values) & (values < high)).any()
    if dtype == "int8":
        for tensor in 0, -1:
            zero_points = {
                v.model.tensors[tensor].quantization.zero_point for v in vectors.values()
            }
            assert {-128, 127} <= zero_points

"""Every op and type on the real runtimes. REFUTIL_CAMPAIGN=100 tries a hundred seeds."""

import os
import re
from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest

from refutil import tflite
from refutil.tflite import registry
from refutil.tflite.backends import BACKENDS, BackendError
from refutil.tflite.graph import QUANTIZED
from refutil.tflite.vectors.vector import invocations
from tests.support import arm
from tests.support.runtime_faults import ALIKE, ERRATIC, FAULTY, WRONG_CASES, lacks
from tests.support.runtime_faults.layout import ONLY_INSIDE

SEEDS = range(int(os.environ.get("REFUTIL_CAMPAIGN", "1")))
TWIN = re.compile(r"_one_(batch|scale)$")
LITERT = {"litert-ref", "litert", "xnnpack"}
EVERY_OP_AND_TYPE = [
    (opcode, source.name, result.name)
    for opcode, each in registry.by_opcode().items()
    for source, result in each.types
    if (opcode, source.name) not in ONLY_INSIDE
]
QUANTIZED_OPS_AND_TYPES = [
    each for each in EVERY_OP_AND_TYPE if {dtype.name for dtype in QUANTIZED} & set(each)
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


def outputs_on(backend, vectors):
    """None for a case that the runtime refuses."""
    for vector in vectors:
        try:
            yield backend(tflite.to_bytes(vector.model), vector.inputs)
        except BackendError as error:
            assert not error.aborted, f"{vector.name}: {error}"
            yield None


def results(vector, **how):
    return [call.result for call in invocations(vector.model, vector.inputs, **how)]


def failures(vectors, profile, actual):
    return [
        vector.name
        for vector, got in zip(vectors, actual, strict=True)
        if not (
            lacks(profile, vector.op, vector.case)
            if got is None
            else vector.compare(got, results(vector, profile=profile)).ok
            != ((profile, vector.op, vector.case) in WRONG_CASES)
        )
    ]


def faulty_runtimes(vectors, actual):
    """Of those that run any case, the ones that fail some, with the names of those cases."""
    running = [name for name in actual if any(each is not None for each in actual[name])]
    return {name: found for name in running if (found := failures(vectors, name, actual[name]))}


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
            given = {rule: results(vector, rule=rule) for rule in set().union(*pairs)}
            pairs = {(a, b) for a, b in pairs if all(map(np.array_equal, given[a], given[b]))}
        assert not pairs, f"{cases[0].name}: no case parts {[tuple(map(str, p)) for p in pairs]}"


@pytest.mark.needs("tflm")
@pytest.mark.parametrize(("op", "dtype", "output_dtype"), EVERY_OP_AND_TYPE)
def test_vectors_on_the_real_runtimes(op, dtype, output_dtype):
    for seed in SEEDS:
        vectors = tflite.make_vectors(op, dtype, seed=seed, output_dtype=output_dtype)
        assert len({each.name for each in vectors}) == len(vectors) > 0
        assert max(each.size for v in vectors for each in v.model.tensors) <= 2048
        assert_rules_differ(vectors)
        actual = {name: list(outputs_on(backend, vectors)) for name, backend in BACKENDS.items()}
        assert any(each is not None for outputs in actual.values() for each in outputs)
        failed, key = faulty_runtimes(vectors, actual), (op, dtype, output_dtype)
        assert failed.keys() - ERRATIC.get(key, set()) == FAULTY.get(key, set()), failed
        for camp in CAMPS.get((op, dtype), []) if dtype == output_dtype else []:
            for made_for in camp:
                passing = {n for n in BACKENDS if not failures(vectors, made_for, actual[n])}
                assert passing == camp, f"seed {seed}, made for {made_for}"


@pytest.mark.needs("arm64")
@pytest.mark.parametrize(("op", "dtype", "output_dtype"), QUANTIZED_OPS_AND_TYPES)
def test_vectors_on_arm(op, dtype, output_dtype):
    key = op, dtype, output_dtype
    on_x86 = {name for name, x86 in arm.DRIVERS.items() if x86 in FAULTY.get(key, ())}
    for seed in SEEDS:
        vectors = tflite.make_vectors(op, dtype, seed=seed, output_dtype=output_dtype)
        if len(SEEDS) == 1:  # QEMU is slow, so of the twins only those of rounding run every time
            vectors = [x for x in vectors if "rounding" in x.case or not TWIN.search(x.case)]
        actual = {name: list(outputs_on(arm.runtime(name), vectors)) for name in arm.DRIVERS}
        for name, x86 in arm.DRIVERS.items():
            if all(each is None for each in actual[name]):
                assert all(each is None for each in outputs_on(BACKENDS[x86], vectors))
        failed = faulty_runtimes(vectors, actual)
        assert failed.keys() == on_x86, failed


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

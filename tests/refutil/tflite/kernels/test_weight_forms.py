"""Hybrid, packed, blockwise and sparse weights."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest

from literal import compare, dtypes
from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels, registry
from refutil.tflite.backends import BackendError, run_backend
from refutil.tflite.kernel import unpack
from refutil.tflite.kernels._weighted_samples import pruned
from refutil.tflite.vectors.vector import float_spec, invocations
from tests.support.runtime_faults.weights import WEIGHTS_FAULTY
from tests.support.tflite import (
    ARM,
    LITERT,
    TFLM,
    assert_matches,
    backend,
    generators,
    on_runtime,
    pick,
)
from tests.support.tflite_cases import CASES, weighted

FC = "FULLY_CONNECTED"
FLOATS = ["float32", "float16"]
EVERY_LITERT = [*LITERT, *ARM]
HYBRID = [
    *((FC, dtype) for dtype in ("int8", "uint8", "int4", "int2")),
    *(("CONV_2D", dtype) for dtype in ("int8", "uint8", "int4")),
    *(("DEPTHWISE_CONV_2D", "int8"), ("TRANSPOSE_CONV", "int8")),
]
VECTOR_SETS = [
    (opcode, dtype, weights)
    for opcode, kernel in registry.by_opcode().items()
    for dtype, forms in kernel.weights.items()
    for weights in forms
]


def integers(rng, shape, dtype):
    """int8 has no -128, as converters write it. Early ones declared such bytes uint8."""
    low, high = dtypes.integer_range(dtypes.element_type(dtype.lstrip("u")))
    return rng.integers(max(low, -127), high + 1, shape).astype(dtypes.element_type(dtype))


def activations(rng, shape):
    """Normal values, those of a ReLU, ties, nearly all zeros, or all far from zero."""
    normal = rng.standard_normal(shape)
    ties = rng.integers(-200, 255, shape) / 2
    ties.reshape(-1)[:2] = [pick(rng, [127, 155]), -100][: ties.size]
    kinds = [normal, np.maximum(normal, 0), ties, normal * (rng.random(shape) < 0.05), normal + 9]
    return np.float32(pick(rng, kinds) * 2.0 ** rng.integers(-8, 4))


def hybrid_layer(rng, opcode, dtype):
    operands, arguments = CASES[opcode](rng, "float32")
    at, axis = registry.find(opcode).typed_by, 3 * (opcode == "DEPTHWISE_CONV_2D")
    input, filter = operands[at], operands[1]
    # LiteRT needs a scale for each channel in a convolution that is not a plain one.
    is_plain = opcode == FC or (opcode == "CONV_2D" and input.shape[3] == filter.shape[3])
    if dtype == "uint8" and not is_plain:
        return hybrid_layer(rng, opcode, dtype)
    count = 1 if is_plain and (dtype == "uint8" or rng.random() < 0.5) else filter.shape[axis]
    weights = Quantization(rng.uniform(0.001, 0.02, count), 0, axis)
    operands[at] = activations(rng, input.shape)
    operands[1] = Quantized(integers(rng, filter.shape, dtype), weights)
    if opcode == FC:
        arguments["asymmetric_quantize_inputs"] = bool(rng.integers(2))
    return operands, arguments


def assert_close(runtime, opcode, *operands, **arguments):
    """Within the tolerance that is derived for the runtime's own rule."""
    graph, inputs = tflite.one_op_model(opcode, *operands, **arguments)
    graph = tflite.load(tflite.to_bytes(graph))
    (call,) = invocations(graph, inputs, profile=runtime)
    actual = run_backend(backend(runtime), graph, inputs)[graph.outputs[0]]
    result = compare(call.result, actual, float_spec(call))
    assert result.ok, (
        f"{call.plan.choice[:2]}\n{[str(t) for t in graph.tensors]}\n{arguments}\n{result}"
    )


@pytest.mark.parametrize("runtime", EVERY_LITERT)
@pytest.mark.parametrize(("opcode", "dtype"), HYBRID)
def test_random_hybrid_models(opcode, dtype, runtime):
    for rng in generators(6, opcode, dtype, "hybrid"):
        operands, arguments = hybrid_layer(rng, opcode, dtype)
        assert_close(runtime, opcode, *operands, **arguments)


@pytest.mark.parametrize("slot", [1, 2], ids=["filter", "bias"])
def test_xnnpack_leaves_a_hybrid_op_whose_weights_are_an_input(slot):
    typical, *_ = made_once(FC, "float32", "int8")
    index = typical.model.ops[0].inputs[slot]
    graph = replace(typical.model.with_tensor(index, data=None), inputs=(0, index))
    dumps = run_backend("xnnpack", graph, [*typical.inputs, typical.model.tensors[index].data])
    (op,) = tflite.check(graph, dumps, profile="xnnpack").ops
    assert op.verdict == "close"
    assert "asymmetric-even" not in op.runtimes


def blockwise_layer(rng):
    units, size, count = rng.integers(4, 20), pick(rng, [16, 32, 64, 256]), rng.integers(2, 9)
    scales = Quantization(np.float16(rng.uniform(0.01, 0.2, (units, count))), block_size=size)
    filter = Quantized(integers(rng, (units, size * count), "int4"), scales)
    bias = np.float32(rng.standard_normal(units)) if rng.random() < 0.5 else None
    return activations(rng, (rng.integers(1, 6), size * count)), filter, bias


@pytest.mark.parametrize("runtime", ["litert", "xnnpack", *ARM])
def test_random_blockwise_models(runtime):
    for rng in generators(8, "blocks"):
        assert_close(runtime, FC, *blockwise_layer(rng), activation=pick(rng, ["NONE", "RELU"]))


def sparse_layer(rng, dtype, filter_type, width):
    units, depth = rng.integers(1, 20), width * rng.integers(1, 20)
    shapes = (rng.integers(1, 7), depth), (units, depth)
    (input, filter, bias), arguments = weighted(rng, dtype, *shapes, 0, "int32")
    if dtype != filter_type:
        scales = Quantization(rng.uniform(0.001, 0.02, pick(rng, [1, units])))
        input, filter = (
            activations(rng, input.shape),
            Quantized(integers(rng, shapes[1], "int8"), scales),
        )
        arguments["asymmetric_quantize_inputs"] = bool(rng.integers(2))
    while not unpack(sparse := pruned(rng, filter, (1, width)))[0].any():
        unpack(filter)[0].flat[0] = 1  # LiteRT takes a tensor with no bytes for a computed one
    return [input, sparse, bias], arguments


@pytest.mark.parametrize("runtime", EVERY_LITERT)
@pytest.mark.parametrize(
    "form",
    [
        ("float32", "float32", 1),
        ("float32", "float32", 4),
        ("float32", "int8", 16),
        ("int8", "int8", 16),
    ],
    ids=str,
)
def test_random_sparse_models(form, runtime):
    for rng in generators(5, form):
        operands, arguments = sparse_layer(rng, *form)
        assert_close(runtime, FC, *operands, **arguments)


def with_packed_filter(rng, opcode, dtype, filter_type):
    operands, arguments = CASES[opcode](rng, dtype)
    filter, output = operands[1], arguments["output"]
    operands[1] = replace(filter, values=integers(rng, filter.values.shape, filter_type))
    if np.abs(filter.values).max() > 2:
        operands[2:] = [None if bias is None else bias // 16 for bias in operands[2:]]
        arguments["output"] = Quantization(output.scale / 16, output.zero_point)
    return operands, arguments


@pytest.mark.parametrize("runtime", EVERY_LITERT)
@pytest.mark.parametrize(
    ("opcode", "dtype", "filter_type"),
    [
        *((FC, dtype, narrow) for dtype in ("int8", "int16") for narrow in ("int4", "int2")),
        *(("CONV_2D", "int8", "int4"), ("CONV_2D", "int16", "int4")),
        ("DEPTHWISE_CONV_2D", "int8", "int4"),
    ],
)
def test_random_models_with_packed_filters(opcode, dtype, filter_type, runtime):
    for rng in generators(6, opcode, dtype, filter_type):
        operands, arguments = with_packed_filter(rng, opcode, dtype, filter_type)
        assert_matches(runtime, opcode, *operands, **arguments)


@pytest.mark.needs("tflm")
@pytest.mark.parametrize("opcode", [FC, "CONV_2D", "DEPTHWISE_CONV_2D"])
def test_int4_filters_on_tflm(opcode):
    for rng in generators(8, opcode, "int4 on tflm"):
        operands, arguments = with_packed_filter(rng, opcode, "int8", "int4")
        if opcode == FC:  # TFLM takes only one scale
            one_scale = Quantization(operands[1].quantization.scales[0])
            operands[1] = replace(operands[1], quantization=one_scale)
        assert_matches("tflm", opcode, *operands, **arguments)


@pytest.mark.parametrize("runtime", [*LITERT, TFLM])
def test_random_embeddings(runtime):
    for rng in generators(16, "embeddings"):
        dtype = pick(rng, ["int8"] if runtime == "tflm" else ["int8", "uint8", "int4", "int2"])
        rows, columns = rng.integers(1, 30), 4 * rng.integers(1, 9)
        counts = [1] if runtime == "tflm" else [1, rows]
        scales = Quantization(rng.uniform(0.01, 1, pick(rng, counts)))
        if dtype in ("int4", "int2") and rng.random() < 0.5:
            scales = Quantization(np.float16(rng.random(rows * columns // 4)), block_size=4)
        table = Quantized(integers(rng, (rows, columns), dtype), scales)
        output = "float32" if runtime == "tflm" or dtype == "uint8" else pick(rng, FLOATS)
        lookup = np.int32(rng.integers(rows, size=rng.integers(1, 9)))
        assert_matches(runtime, "EMBEDDING_LOOKUP", lookup, table, dtype=output)


@pytest.mark.parametrize(("opcode", "dtype", "weights"), VECTOR_SETS)
def test_vectors(opcode, dtype, weights, tmp_path):
    """They pass where they should, and a kernel that follows any other rule fails."""
    vectors = made_once(opcode, dtype, weights)
    assert max(each.size for vector in vectors for each in vector.model.tensors) <= 2048
    tflite.write_vectors(tmp_path, vectors)
    result = tflite.check_vectors(tmp_path, "xnnpack")
    assert result.ok, result
    assert f"{dtype} with {weights} weights" in str(result)
    if dtype != "float32" or weights == "sparse":
        return
    for vector in (each for each in vectors if "rounding" in each.case):
        results = [vector.plan(rule)(*vector.inputs) for rule in vector.plan().rules.known]
        assert not any(vector.compare([a], [b]) for a, b in combinations(results, 2)), vector


@pytest.mark.parametrize("runtime", ["litert-ref", "litert", TFLM, *ARM])
@pytest.mark.parametrize(("opcode", "dtype", "weights"), VECTOR_SETS)
def test_vectors_on_the_other_runtimes(opcode, dtype, weights, runtime):
    wrong = []
    for vector in made_once(opcode, dtype, weights):
        try:
            actual = run_backend(backend(runtime), vector.model, vector.inputs)
        except BackendError as error:
            assert not error.aborted, error
            assert runtime == "tflm" or (runtime, weights) == ("litert-ref", "int4-blocks"), error
            continue
        if not vector.fits([actual[index] for index in vector.model.outputs], runtime):
            wrong.append(vector.case)
    assert bool(wrong) == (runtime in WEIGHTS_FAULTY.get((opcode, dtype, weights), ())), wrong


@cache
def made_once(opcode, dtype, weights):
    return tflite.make_vectors(opcode, dtype, "xnnpack", weights=weights)


def test_the_rule_is_named_where_only_the_stored_output_is_clamped(tmp_path):
    vectors = tflite.make_vectors(FC, "float32", "litert", seed=2, weights="int8")
    (relu6,) = (each for each in vectors if each.case == "relu6")
    (delegated,) = tflite.run(relu6.model, relu6.inputs, "xnnpack")
    assert ((relu6.spec.abs == 0) & (delegated != relu6.expected)).any()
    tflite.write_vectors(tmp_path, vectors)
    (found,) = tflite.check_vectors(tmp_path, "xnnpack").sets
    assert not found.ok
    assert set(map(str, found.findings)) == {"asymmetric-even"}
    assert found.matching_profiles == ("xnnpack", "xnnpack-arm64")


def test_a_header_has_a_filter_as_it_is_stored(tmp_path):
    vector, *_ = tflite.make_vectors(FC, weights="int4")
    tflite.write_vectors(tmp_path, [vector])
    header = (tmp_path / f"{vector.name}.h").read_text()
    assert f"int8_t {vector.name}_filter[361]" in header
    assert f"int8_t {vector.name}_filter_packed[181]" in header
    with pytest.raises(ValueError, match="has int4, int2, sparse-int8 weights; not int3"):
        tflite.make_vectors(FC, weights="int3")


@pytest.mark.parametrize("dtype", ["int8", "int4"])
@pytest.mark.parametrize("depth", [40, 1024])
def test_the_least_fault_in_a_hybrid_op_is_a_mismatch(dtype, depth):
    rng = np.random.default_rng(depth)
    input, weights = np.float32(rng.standard_normal((2, depth))), integers(rng, (16, depth), dtype)
    filter = Quantized(weights, Quantization(0.01))
    graph, inputs = tflite.one_op_model(FC, input, filter)

    def verdict(input, filter):
        dumps = {
            graph.inputs[0]: inputs[0],
            graph.outputs[0]: on_runtime("litert", FC, input, filter),
        }
        return tflite.check(graph, dumps).ops[0].verdict

    assert verdict(input, filter) in ("exact", "close")
    wrong, place = weights.astype(np.int8), np.argsort(np.abs(input[0]))[depth // 2]
    wrong[3, place] ^= 1
    assert verdict(input, replace(filter, values=wrong.astype(weights.dtype))) == "mismatch"
    nudged = input.copy()
    nudged[0, place] += np.abs(input[0]).max() / 127
    assert verdict(nudged, filter) == "mismatch"


def ones(*shape, dtype="int8", quantization=Quantization(1)):  # noqa: B008
    return Quantized(np.ones(shape, dtypes.element_type(dtype)), quantization)


ROWS, IMAGE = np.ones((1, 4), np.float32), np.ones((1, 2, 2, 4), np.float32)
BLOCKS = Quantization([1, 2], block_size=4)


@pytest.mark.parametrize(
    ("name", "operands", "arguments", "message"),
    [
        ("fully_connected", [ROWS, np.ones((2, 4), "int8")], {}, "it needs a scale"),
        ("fully_connected", [ROWS, ones(2, 4, dtype="int16")], {}, "filter must be float32 or"),
        ("fully_connected", [ROWS, ones(2, 4), np.int32([1, 2])], {}, "bias must be float32"),
        ("fully_connected", [ROWS, ones(2, 4, quantization=Quantization(1, 3))], {}, "must be 0"),
        (
            "fully_connected",
            [ROWS, ones(2, 4, quantization=Quantization([1] * 4, axis=1))],
            {},
            "scales along axis 0",
        ),
        (
            "fully_connected",
            [ones(1, 4), ones(2, 4, dtype="int4", quantization=BLOCKS)],
            {"output": Quantization(1)},
            "filter has blocks, so the input must be float32",
        ),
        (
            "fully_connected",
            [ones(1, 4), ones(2, 4, dtype="int4", quantization=Quantization(1, 1))],
            {"output": Quantization(1)},
            "zero point must be 0",
        ),
        ("conv_2d", [IMAGE, ones(2, 1, 1, 4, quantization=BLOCKS)], {}, "scales along axis 0"),
        ("depthwise_conv_2d", [IMAGE, ones(1, 1, 1, 4, dtype="int4")], {}, "float32 or int8"),
        ("densify", [ROWS], {}, "must be a sparse constant"),
        ("embedding_lookup", [np.int32([1]), ROWS], {}, "the index 1, but value has 1 rows"),
        ("embedding_lookup", [np.int32([-1]), ones(2, 2)], {}, "the index -1"),
        ("embedding_lookup", [np.int32([[0]]), ROWS], {}, "lookup must have 1 dimensions"),
        ("embedding_lookup", [np.int32([0]), ROWS[0]], {}, "at least 2 dimensions"),
        ("embedding_lookup", [np.int32([0]), ones(2, 4, quantization=BLOCKS)], {}, "one scale"),
    ],
)
def test_bad_operands(name, operands, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(kernels, name)(*operands, **arguments)

"""A kernel that misreads its weights or mishandles a hybrid input fails the vectors and `check`."""

from dataclasses import replace

import numpy as np
import pytest

from refutil import quant, tflite
from refutil.quant import Quantization

FC, CONV, DEPTHWISE = "FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"


def filter_of(graph):
    return graph.tensors[graph.ops[0].inputs[1]]


def with_filter(graph, **changes):
    return graph.with_tensor(graph.ops[0].inputs[1], **changes)


def swapped_nibbles(graph, input):
    values = filter_of(graph).data
    pairs = np.pad(values.ravel().astype(np.int8), (0, values.size % 2)).reshape(-1, 2)
    swapped = pairs[:, ::-1].ravel()[: values.size].reshape(values.shape)
    return with_filter(graph, data=swapped.astype(values.dtype)), input


def no_sign_extension(graph, input):
    nibbles = filter_of(graph).data.astype(np.int8) & 15
    return with_filter(graph, data=nibbles, dtype=nibbles.dtype), input


def first_scale(graph, input):
    return with_filter(
        graph, quantization=Quantization(filter_of(graph).quantization.scales[0])
    ), input


def block_scales_by_column(graph, input):
    filter = filter_of(graph)
    scales = np.reshape(filter.quantization.scales, (-1, filter.shape[0])).T
    blocks = Quantization(scales, block_size=filter.quantization.block_size)
    return with_filter(graph, quantization=blocks), input


def sparse_read_as_dense(graph, input):
    values = filter_of(graph).data
    stored_first = values.ravel()[np.argsort(values.ravel() == 0, kind="stable")]
    return with_filter(graph, data=stored_first.reshape(values.shape)), input


def always_symmetric(graph, input):
    (op,) = graph.ops
    op = replace(op, options={**op.options, "asymmetric_quantize_inputs": False})
    return replace(graph, ops=(op,)), input


def input_not_quantized(graph, input):
    real = quant.dequantize(filter_of(graph).data, filter_of(graph).quantization)
    return with_filter(graph, data=real, dtype=real.dtype, quantization=None), input


def away(steps):
    return np.trunc(steps + np.copysign(np.float32(0.5), steps))


def failed_cases(opcode, dtype, weights, fault):
    """Each vector that the faulty kernel fails, with its dumps."""
    for vector in tflite.make_vectors(opcode, dtype, "litert", weights=weights):
        graph, input = fault(vector.model, *vector.inputs)
        (output,) = tflite.run(graph, [input], "litert")
        if not vector.compare([output]):
            yield vector, {graph.inputs[0]: vector.inputs[0], graph.outputs[0]: output}


FAULTS = [
    *((op, "int8", "int4", swapped_nibbles) for op in (FC, CONV, DEPTHWISE)),
    *((op, "int8", "int4", no_sign_extension) for op in (FC, CONV, DEPTHWISE)),
    *((FC, "float32", form, swapped_nibbles) for form in ("int4", "int2", "int4-blocks")),
    *((op, "float32", "int8", first_scale) for op in (FC, CONV, DEPTHWISE, "TRANSPOSE_CONV")),
    (CONV, "float32", "int4", swapped_nibbles),
    (FC, "float32", "int4-blocks", block_scales_by_column),
    (FC, "float32", "sparse", sparse_read_as_dense),
    (FC, "float32", "sparse-int8", sparse_read_as_dense),
    (FC, "int8", "sparse-int8", sparse_read_as_dense),
    (FC, "float32", "int8", always_symmetric),
]


@pytest.mark.parametrize(("opcode", "dtype", "weights", "fault"), FAULTS)
def test_a_fault_fails_a_vector_and_fits_no_rule(opcode, dtype, weights, fault):
    vector, dumps = next(failed_cases(opcode, dtype, weights, fault))
    assert tflite.check(vector.model, dumps).ops[0].verdict == "mismatch"


@pytest.mark.parametrize(
    ("rounding", "axis", "verdict"),
    [(away, -1, "close"), (np.trunc, -1, "mismatch"), (away, None, "mismatch")],
    ids=["right", "truncated", "one scale for all rows"],
)
def test_each_row_of_the_input_must_be_rounded_by_its_own_scale(rounding, axis, verdict):
    typical, *_ = tflite.make_vectors(FC, "float32", weights="int8")
    (input,) = typical.inputs
    scale = np.abs(input).max(axis, keepdims=True) / np.float32(127)
    graph, rounded = input_not_quantized(typical.model, rounding(input / scale) * scale)
    (output,) = tflite.run(graph, [rounded])
    assert typical.compare([output]).ok == (verdict == "close")
    dumps = {graph.inputs[0]: input, graph.outputs[0]: output}
    assert tflite.check(typical.model, dumps).ops[0].verdict == verdict


@pytest.mark.parametrize("opcode", [FC, CONV, DEPTHWISE, "TRANSPOSE_CONV"])
def test_an_input_that_is_not_quantized_fits_no_profile(opcode):
    """GPU delegates dequantize the weights, so with no profile it is a rule that `check` names."""
    vector, dumps = next(failed_cases(opcode, "float32", "int8", input_not_quantized))
    for profile in tflite.PROFILES:
        assert tflite.check(vector.model, dumps, profile=profile).ops[0].verdict == "mismatch"
    result = tflite.check(vector.model, dumps)
    assert (result.ops[0].runtimes, result.ops[0].profiles) == ({"unquantized-input": ()}, ())
    assert "unquantized-input" in str(result)

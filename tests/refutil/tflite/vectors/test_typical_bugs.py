"""Bugs that random data seldom shows. On every seed, each fails the case that is made for it."""

from functools import cache, partial

import numpy as np
import pytest

from refutil import tflite
from refutil.tflite.kernels import _hybrid
from refutil.tflite.vectors.vector import invocations

SEEDS = range(3)
vectors_of = cache(tflite.make_vectors)


def operands(vector):
    given = dict(zip(vector.model.inputs, vector.inputs, strict=True))
    return [given.get(i, vector.model.tensors[i].data) for i in vector.model.ops[0].inputs]


def rerun(vector, graph=None, inputs=None):
    return [call.result for call in invocations(graph or vector.model, inputs or vector.inputs)]


def suppression(vector, *, least_side=0, overlaps=np.greater_equal, counts=np.greater):
    """Of equal scores, it takes the earlier first."""
    boxes, scores, most, iou_threshold, score_threshold = operands(vector)
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas, kept = (high - low).prod(1), []
    for box in np.argsort(-scores, kind="stable"):
        sides = np.minimum(high[box], high[kept]) - np.maximum(low[box], low[kept])
        shared = np.maximum(sides, least_side).prod(1)
        is_hidden = overlaps(shared / (areas[box] + areas[kept] - shared), iou_threshold).any()
        if counts(scores[box], score_threshold) and not is_hidden and len(kept) < most:
            kept.append(box)
    return [np.int32(kept + [0] * (most - len(kept))), np.int32(len(kept))]


def nearest_to_even(vector):
    image, size = operands(vector)
    for axis, new in enumerate(size, 1):
        image = image.take(np.rint(np.linspace(0, image.shape[axis] - 1, new)).astype(int), axis)
    return [image]


def indices_of_8_bits(vector, slot=1):
    inputs = list(vector.inputs)
    inputs[slot] = inputs[slot] % 256
    return rerun(vector, inputs=inputs)


def indices_read_as_int32(vector):
    values, indices = vector.inputs
    halves = indices.ravel().view(np.int32)[: indices.size].reshape(indices.shape)
    ends = values.shape[: indices.shape[-1] if vector.op == "GATHER_ND" else 1]
    return rerun(vector, inputs=[values, halves.astype(np.int64) % ends])


def results_of_8_bits(vector):
    return [*vector.outputs[:-1], vector.outputs[-1] % 256]


def depth_of_32(vector):
    x, y = vector.inputs
    return [x[:, :32] @ y[:32]]


def each_listed_axis_divides(vector):
    x, axes = operands(vector)
    return [x.sum(tuple(set(axes % x.ndim))) / np.float32(np.take(x.shape, axes).prod())]


def blended(vector):
    condition, x, y = vector.inputs
    return [condition * x + ~condition * y]


def always_tanh(vector):
    options = {**vector.model.ops[0].options, "activation": "TANH"}
    return rerun(vector, vector.model.with_op(0, options=options))


def on_input(function):
    return lambda vector: [function(*vector.inputs)]


NMS, LSTMS = "NON_MAX_SUPPRESSION_V4", ["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"]
BUGS = [
    (NMS, "diagonally_apart", partial(suppression, least_side=-np.inf)),
    (NMS, "at_thresholds", partial(suppression, overlaps=np.greater)),
    (NMS, "at_thresholds", partial(suppression, counts=np.greater_equal)),
    ("RESIZE_NEAREST_NEIGHBOR", "ties", nearest_to_even),
    ("SQRT", "zero", on_input(lambda x: x * (1 / np.sqrt(x)))),
    *((op, "long_axis", indices_of_8_bits) for op in ("GATHER", "GATHER_ND")),
    *((op, "int64_indices", indices_read_as_int32) for op in ("GATHER", "GATHER_ND")),
    ("EMBEDDING_LOOKUP", "long_axis", partial(indices_of_8_bits, slot=0)),
    *((op, "long_axis", results_of_8_bits) for op in ("TOPK_V2", "ARG_MAX", "ARG_MIN")),
    ("BATCH_MATMUL", "deep", depth_of_32),
    ("MEAN", "repeated_axes", each_listed_axis_divides),
    *((op, "not_finite", blended) for op in ("SELECT", "SELECT_V2")),
    *((op, "relu", always_tanh) for op in (*LSTMS, "BIDIRECTIONAL_SEQUENCE_LSTM")),
    ("ROUND", "halves", on_input(lambda x: np.where(x % 1 == 0.5, x + np.sign(x) / 2, np.rint(x)))),
    ("GREATER_EQUAL", "typical", on_input(np.greater)),
    ("LESS", "typical", on_input(np.less_equal)),
]


def case_of(op, case, seed):
    (vector,) = (each for each in vectors_of(op, "float32", seed=seed) if each.case == case)
    return vector


@pytest.mark.parametrize(("op", "case", "kernel"), BUGS)
def test_a_bug_fails_its_case(op, case, kernel):
    for seed in SEEDS:
        vector = case_of(op, case, seed)
        with np.errstate(all="ignore"):
            outputs = kernel(vector)
        kinds = [[(x.shape, x.dtype) for x in side] for side in (outputs, vector.outputs)]
        assert kinds[0] == kinds[1]
        assert not vector.compare(outputs)


def test_a_stable_sort_fails_only_the_ties_and_is_explained():
    vectors = vectors_of(NMS, "float32", seed=0)
    (ties,) = (each for each in vectors if not each.compare(suppression(each)))
    assert ties.case == "ties"
    graph = ties.model
    dumps = dict(zip(graph.inputs + graph.outputs, ties.inputs + suppression(ties), strict=True))
    (op,) = tflite.check(graph, dumps).ops
    assert (op.verdict, op.runtimes) == ("explained", {"ties-by-index": ()})


@pytest.mark.parametrize("op", ["FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"])
def test_int4_weights_reach_minus_8(op):
    for seed in SEEDS:
        typical, *_ = vectors = vectors_of(op, "int8", seed=seed, weights="int4")
        filter = typical.model.ops[0].inputs[1]

        def passes(vector, filter=filter):
            data = vector.model.tensors[filter].data
            clamped = np.maximum(data.astype(np.int8), -7).astype(data.dtype)
            return vector.compare(rerun(vector, vector.model.with_tensor(filter, data=clamped)))

        assert not all(map(passes, vectors))


HYBRIDS = ["FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D", "SVDF", "RNN", *LSTMS]


def one_sided_cases(op, seed):
    vectors = vectors_of(op, "float32", seed=seed, weights="int8")
    found = [each for each in vectors if "one_sided" in each.case]
    assert {each.choice.rule for each in found} == {each.choice.rule for each in vectors}
    return found


@pytest.mark.parametrize("op", HYBRIDS)
def test_a_batch_of_zeros_must_not_be_divided_by_its_peak(op):
    for vector in one_sided_cases(op, 0):
        (input, *_), (output, *states) = vector.inputs, vector.outputs
        peaks = np.abs(input).max(tuple(range(1, input.ndim)))
        with np.errstate(invalid="ignore"):
            assert not vector.compare([(output.T * (peaks / peaks)).T, *states])


@pytest.mark.parametrize("op", HYBRIDS)
def test_an_asymmetric_range_must_hold_0(op, monkeypatch):
    cases = [each for seed in SEEDS for each in one_sided_cases(op, seed)]
    cases = [each for each in cases if each.choice.rule.name.startswith("asymmetric")]
    monkeypatch.setattr(_hybrid, "_ends", lambda x: (x.min(1)[:, None], x.max(1)[:, None]))
    assert cases
    for vector in cases:
        assert not vector.compare(rerun(vector)), vector.name


def test_a_header_has_the_size_of_a_block(tmp_path):
    vector, *_ = tflite.make_vectors("FULLY_CONNECTED", "float32", weights="int4-blocks")
    tflite.write_vectors(tmp_path, [vector])
    header = (tmp_path / f"{vector.name}.h").read_text()
    (line,) = (each for each in header.splitlines() if f"{vector.name}_filter_block_size" in each)
    assert "32" in line.partition("block_size")[2]

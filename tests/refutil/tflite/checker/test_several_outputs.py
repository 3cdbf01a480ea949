"""An op with several outputs passes only if each of them does."""

import numpy as np
import pytest

from refutil import tflite
from refutil.quant import Quantization
from tests.support.checker import blamed, verdicts
from tests.support.tflite import RUNTIMES


def gated(dtype):
    """The first half of the channels times the logistic function of the second."""
    builder, scale = tflite.Builder(), Quantization(2**-4, 3) if dtype == "int8" else None
    x = builder.input((1, 4, 4, 16), dtype, scale)
    value, gate = builder.op("SPLIT", builder.constant(np.int32(3)), x, num_splits=2)
    graph = builder.build(builder.op("MUL", value, builder.op("LOGISTIC", gate), output=scale))
    dumps = tflite.run_all(graph, tflite.random_inputs(graph))
    return graph, {index: dumps[index] for index in (x, *graph.computed)}


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_runtime_passes(runtime, dtype):
    tflite.assert_correct(gated(dtype)[0], backend=runtime)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("part", [0, 1])
def test_a_fault_in_either_output_is_blamed_on_the_op(dtype, part):
    graph, dumps = gated(dtype)
    index = graph.ops[0].outputs[part]
    result = tflite.check(graph, dumps | {index: dumps[index][..., ::-1]})
    assert (result.ops[0].verdict, result.ops[0].tensor) == ("mismatch", index)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_outputs_that_are_not_dumped_are_judged_by_what_follows(dtype):
    graph, dumps = gated(dtype)
    (x,), (y,) = graph.inputs, graph.outputs
    assert tflite.check(graph, {x: dumps[x], y: dumps[y]})
    (swapped,) = tflite.run(graph, [np.roll(dumps[x], 8, axis=3)])
    assert verdicts(tflite.check(graph, {x: dumps[x], y: swapped})) == ["mismatch"] * 3


def test_one_right_output_does_not_vouch_for_another():
    graph, dumps = gated("int8")
    value, gate = graph.ops[0].outputs
    result = tflite.check(graph, {index: dumps[index] for index in (*graph.inputs, value)})
    assert blamed(result) == [0, 1, 2]
    assert f"no dump of tensor {gate}" in result.ops[0].reason


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_vectors_store_and_test_every_output(tmp_path, dtype):
    def last_output_reversed(model, inputs):
        *others, last = tflite.run(model, inputs)
        return [*others, np.flip(last)]

    made = {each.name: each for each in tflite.make_vectors("SPLIT", dtype)}
    tflite.write_vectors(tmp_path, made.values())
    for vector in tflite.read_vectors(tmp_path):
        assert vector.compare(made[vector.name].outputs)
        assert len(vector.outputs) == vector.model.ops[0].options["num_splits"]
        last = f"{vector.name}_output{len(vector.outputs) - 1}["
        assert last in (tmp_path / f"{vector.name}.h").read_text()
    assert tflite.check_vectors(tmp_path, "litert")
    (found,) = tflite.check_vectors(tmp_path, last_output_reversed).sets
    assert len(found.failures) == len(made)


def test_a_split_into_one_part_is_still_a_list():
    builder = tflite.Builder()
    axis, x = builder.constant(np.int32(0)), builder.input((4,), "float32")
    assert builder.op("SPLIT", axis, x) == [2]

import flatbuffers
import numpy as np
import pytest

from refutil import tflite
from tests.support.checker import blamed, network, simulate
from tests.support.control_models import nudged

NETWORK = network()


def written(graph, dumps, earlier_inputs=()):
    """In the layout of TFLM's layer_by_layer_schema.fbs."""
    builder = flatbuffers.Builder()

    def table(numbers, offsets):
        builder.StartObject(7)
        for slot, number in numbers.items():
            builder.PrependUint32Slot(slot, number % 2**32, 0)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        return builder.EndObject()

    def vector(tables):
        builder.StartVector(4, len(tables), 4)
        for each in reversed(tables):
            builder.PrependUOffsetTRelative(each)
        return builder.EndVector()

    def tensor(position, index, values):
        content = builder.CreateByteVector(values.tobytes())
        return table({0: position, 1: index, 5: values.nbytes}, {4: content})

    inputs = [tensor(0, -1, each) for each in earlier_inputs]
    inputs += [tensor(at, index, dumps[index]) for at, index in enumerate(graph.inputs)]
    main = table({}, {0: vector([tensor(-1, index, dumps[index]) for index in graph.computed])})
    other = table({1: 1}, {0: vector([tensor(-1, 3, np.int8([1]))])})
    builder.Finish(table({}, {0: vector(inputs), 1: vector([other, main])}))
    return bytes(builder.Output())


@pytest.fixture
def check(tmp_path):
    def run(data, graph=NETWORK):
        (tmp_path / "debug.out").write_bytes(data)
        return tflite.check(graph, tmp_path / "debug.out")

    return run


def test_right_and_wrong_tensors(check):
    dumps = simulate(NETWORK)
    assert check(written(NETWORK, dumps, [-dumps[0]])).ok
    faulty = simulate(NETWORK, {2: lambda call: nudged(call.result)})
    assert blamed(check(written(NETWORK, faulty))) == [2]


def test_random_bytes_as_floats(check):
    graph, (zeros,) = tflite.one_op_model("NEG", np.zeros(4096, np.float32))
    values = np.frombuffer(np.random.default_rng(0).bytes(zeros.nbytes), np.float32)
    assert check(written(graph, {graph.inputs[0]: values, graph.outputs[0]: -values}), graph).ok


def test_another_models_file(check):
    graph, inputs = tflite.one_op_model("NEG", np.float32([1, 2]))
    with pytest.raises(ValueError, match="not this model's"):
        check(written(graph, simulate(graph, inputs=inputs)))


@pytest.mark.slow
def test_a_damaged_file_is_an_error_or_a_result(check, damaged_copies):
    data = written(NETWORK, simulate(NETWORK, {2: lambda call: nudged(call.result)}))
    for copy in damaged_copies(data, 60):
        try:
            assert not check(copy).ok
        except ValueError as error:
            assert "debug.out" in str(error)

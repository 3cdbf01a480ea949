"""Mistakes are made by a convolution written here, which shares no code with the checker's."""

import numpy as np
import pytest

from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite.checker.mistakes import MISTAKES
from refutil.tflite.invocation import Invocation
from tests.support.checker import blamed, keep, network, simulate
from tests.support.tflite import generators
from tests.support.tflite_cases import CASES

RNG = np.random.default_rng(0)
IMAGE = RNG.integers(-128, 128, (1, 6, 5, 2), np.int8)
FILTER = RNG.integers(-9, 10, (3, 3, 3, 2), np.int8)
BIAS, SCALES = np.int32([300, -200, 90]), 2.0 ** np.array([-4, -3, -5])
GRAPH, _ = tflite.one_op_model(
    "CONV_2D",
    Quantized(IMAGE, Quantization(1, 7)),
    Quantized(FILTER, Quantization(SCALES)),
    BIAS,
    output=Quantization(1, -9),
    activation="RELU",
)


def convolve(
    image=IMAGE, pad=7, zero=7, bias=BIAS, scales=SCALES, whole=np.rint, out=-9, low=-9, high=127
):
    padded = np.pad(image[0].astype(int), [(1, 1), (1, 1), (0, 0)], constant_values=pad) - zero
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1))
    sums = np.einsum("yxcij,oijc->yxo", windows, FILTER) + bias
    return np.clip(whole(sums * scales).astype(int) + out, low, high).astype(np.int8)[None]


AS_PLANES = IMAGE.reshape(1, 2, 6, 5).transpose(0, 2, 3, 1)
WRONG = {
    "no-activation": convolve(low=-128),
    "no-bias": convolve(bias=0),
    "input-zero-point": convolve(pad=0, zero=0),
    "output-zero-point": convolve(out=0, low=0),
    "output-zero-point-not-added": convolve(out=0),
    "every-zero-point": convolve(pad=0, zero=0, out=0, low=0),
    "padded-with-0": convolve(pad=0),
    "first-scale": convolve(scales=SCALES[0]),
    "largest-scale": convolve(scales=SCALES[1]),
    "truncation-toward-zero": convolve(whole=np.trunc),
    "wrap-around": convolve(low=None, high=2**20),
    "wrap-around-after-activation": convolve(high=None),
    "nchw-output": convolve().transpose(0, 3, 1, 2),
    "nchw-input": convolve(AS_PLANES),
    "nchw": convolve(AS_PLANES).transpose(0, 3, 1, 2).ravel(),
}


def causes(output):
    (op,) = tflite.check(GRAPH, {0: IMAGE, "output0": output}).ops
    assert op.verdict == "mismatch"
    return [cause.mistake.name for cause in op.causes]


def test_the_convolution_is_right_without_a_mistake():
    assert tflite.check(GRAPH, {0: IMAGE, "output0": convolve()})


@pytest.mark.parametrize("name", WRONG)
def test_a_mistake_is_named_only_if_it_reproduces_the_dump(name):
    # Behind a RELU, the two directions of truncation differ in no value.
    alternatives = ["truncation-downward"] if name == "truncation-toward-zero" else []
    assert causes(WRONG[name]) == [name, *alternatives]
    nearly = WRONG[name].copy()
    nearly.flat[40] ^= 4
    assert causes(nearly) == []


def test_two_mistakes_at_once_name_neither():
    assert causes(convolve(bias=0, pad=0)) == []


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize("dumped", [range(6), [2, 5]])
def test_a_cause_is_placed_in_its_op(dtype, dumped):
    graph = network(dtype)
    faulty = graph.with_tensor(5, data=np.zeros_like(graph.tensors[5].data))
    result = tflite.check(graph, keep(graph, simulate(faulty, profile="xnnpack"), *dumped))
    assert blamed(result) == ([1] if len(dumped) == 6 else [0, 1, 2])
    assert [(each.index, each.mistake.name) for each in result.ops[1].causes] == [(1, "no-bias")]


@pytest.mark.parametrize(
    ("name", "options", "wrong"),
    [
        ("truncation-toward-zero", {}, [-1]),
        ("truncation-downward", {"stride_h": 2}, [-2]),
        ("padding-pooled", {"padding": "SAME"}, [-2, -1, -1, -1]),
    ],
)
def test_mistakes_in_a_pool(name, options, wrong):
    image = Quantized(np.int8([-1, -2, -1, -3]).reshape(1, 2, 2, 1), Quantization(1))
    graph, inputs = tflite.one_op_model("AVERAGE_POOL_2D", image, **options)
    call = Invocation.at(graph, 0, {0: inputs[0]})
    (mistake,) = (each for each in MISTAKES if each.name == name)
    assert mistake.compute(call).ravel().tolist() == wrong


@pytest.mark.parametrize("opcode", CASES)
def test_a_mistake_gives_a_different_result_of_the_same_type_or_none(opcode):
    for rng in generators(3, opcode):
        operands, arguments = CASES[opcode](
            rng, "uint8->float32" if opcode[:3] == "DEQ" else "uint8"
        )
        graph, inputs = tflite.one_op_model(opcode, *operands, **arguments)
        call = Invocation.at(graph, 0, dict(zip(graph.inputs, inputs, strict=True)))
        for wrong in (mistake(call) for mistake in MISTAKES):
            if wrong is not None:
                assert (wrong.dtype, wrong.shape) == (call.result.dtype, call.result.shape)
                assert (wrong != call.result).any()


def test_an_offset_of_128_may_have_wrapped_or_have_the_wrong_sign():
    graph = GRAPH.with_tensor(0, quantization=Quantization(1, -128))
    graph = graph.with_tensor(graph.outputs[0], quantization=Quantization(8, -9))
    wrapped = convolve(pad=128, zero=128, scales=SCALES / 8)
    (op,) = tflite.check(graph, {0: IMAGE, "output0": wrapped}).ops
    assert {"input-offset-sign", "input-offset-in-int8"} <= {x.mistake.name for x in op.causes}
    assert causes(convolve(pad=-7, zero=-7)) == ["input-offset-sign"]

"""A kernel that computes the real function and rounds it passes. A careless one does not."""

import numpy as np
import pytest

from refutil import tflite
from refutil.quant import Quantization, Quantized

FUNCTIONS = {"RSQRT": lambda x: x**-0.5, "SQRT": np.sqrt, "LOG": np.log}


def on_positive_inputs(op, dtype, reach):
    """The input's steps, the real results in steps, and a function from steps to a verdict."""
    high, zero_point = np.iinfo(dtype).max, -128 * (dtype == "int8")
    steps = np.arange(1, high - zero_point + 1)
    source = Quantization(reach / steps[-1], zero_point)
    real = FUNCTIONS[op](steps * source.scale)
    output = Quantization(np.abs(real).max() / steps[-1], zero_point)
    input = (steps + zero_point).astype(dtype)
    graph, _ = tflite.one_op_model(op, Quantized(input, source), output=output)

    def verdict(result):
        dump = np.clip(result + zero_point, -high - 1, high).astype(dtype)
        return tflite.check(graph, {graph.inputs[0]: input, graph.outputs[0]: dump}).ops[0].verdict

    return steps, real / output.scale, verdict


@pytest.mark.parametrize("reach", [4, 100])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("op", ["SQRT", "RSQRT"])
def test_a_root_may_be_correctly_rounded(op, dtype, reach):
    _, real, verdict = on_positive_inputs(op, dtype, reach)
    assert verdict(np.rint(real)) in ("exact", "explained", "close")
    wrong = {
        "rounded up": np.ceil(real),
        "biased": np.rint(real + 0.3),
        "a step high": np.rint(real) + 1,
        "a step low": np.rint(real) - 1,
        "shifted": np.rint(np.append(real[1:], real[-1])),
    }
    if op == "RSQRT":  # every runtime truncates SQRT
        wrong["truncated"] = np.trunc(real)
    assert {name: verdict(each) for name, each in wrong.items()} == dict.fromkeys(wrong, "mismatch")


def test_the_error_of_a_table_near_0_excuses_none_further_on():
    steps, real, verdict = on_positive_inputs("LOG", "int16", 100)
    assert verdict(np.rint(real)) == "close"
    assert verdict(np.rint(np.where(steps == 130, real[255], real))) == "mismatch"


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("half", [False, True])
def test_nearest_pixels_may_be_found_in_exact_arithmetic(dtype, half):
    old, new = (2, 41) if half else (26, 22)
    image = np.arange(1, 8 * old + 1).reshape(1, old, 2, 4).astype(dtype)
    graph, _ = tflite.one_op_model(
        "RESIZE_NEAREST_NEIGHBOR", image, np.int32([new, 2]), half_pixel_centers=half
    )

    def checked(places):
        dumps = {graph.inputs[0]: image, graph.outputs[0]: image[:, places]}
        return tflite.check(graph, dumps).ops[0]

    exact = (2 * np.arange(new) + half) * old // (2 * new)
    assert (checked(exact).verdict, checked(exact).runtimes) == ("explained", {"exact-step": ()})
    assert checked(np.roll(exact, 1)).verdict == "mismatch"

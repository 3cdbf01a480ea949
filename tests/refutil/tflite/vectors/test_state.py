"""The vectors of ops with state test a later step: the state goes in, and comes out."""

import re
import subprocess

import numpy as np
import pytest

from refutil import tflite
from refutil.tflite import registry
from tests.support.recurrent import OPCODES

WITH_STATE = [
    (opcode, dtype.name) for opcode in OPCODES for dtype, _ in registry.find(opcode).types
]


@pytest.mark.parametrize(("opcode", "dtype"), WITH_STATE)
def test_a_kernel_that_ignores_a_state_or_does_not_store_it_fails(opcode, dtype):
    vector, *_ = tflite.make_vectors(opcode, dtype)
    model = vector.model
    assert vector.compare(tflite.run(model, vector.inputs))
    states = [index for index, each in enumerate(model.tensors) if each.is_variable]
    assert states
    for index in states:
        cleared, stale = list(vector.inputs), list(vector.outputs)
        cleared[model.inputs.index(index)] = model.tensors[index].zeros()
        assert not vector.compare(tflite.run(model, cleared)[: len(model.ops[0].outputs)])
        stale[model.outputs.index(index)] = vector.inputs[model.inputs.index(index)]
        assert not vector.compare(stale)


@pytest.mark.needs("tflm")
def test_a_folder_tells_the_arithmetics_of_an_lstm_apart(cli, tmp_path):
    vectors = tflite.make_vectors("UNIDIRECTIONAL_SEQUENCE_LSTM", profile="tflm")
    plain = [each for each in vectors if "plain" in each.choice.variant]
    tflite.write_vectors(tmp_path, plain)
    done = cli("check", tmp_path, "--backend", "tflm")
    assert (done.status, "behaves as: tflm\n" in done.out) == (0, True)
    done = cli("check", tmp_path, "--backend", "litert")
    assert (done.status, "rule: fixed-point\n" in done.out) == (1, True)


SVDF_IN_C = r"""
static int32_t rescaled(int64_t x, int32_t multiplier, int shift, int32_t low, int32_t high) {
    x = (x * (1 << (shift > 0 ? shift : 0)) * multiplier + (1 << 30)) >> 31;
    x = shift < 0 ? (x + (1 << (-shift - 1)) - (x < 0)) >> -shift : x;
    return x < low ? low : x > high ? high : x;
}
#define CHECK(v)                                                                             \
    for (int at = 0; at < v##_output0_size; at++) {                                          \
        int depth = v##_input0_shape[1], memory = v##_weights_time_shape[1];                 \
        int units = v##_output0_shape[1], row = at / units, sum = v##_bias[at % units];      \
        for (int r = 0; r < v##_rank; r++) {                                                 \
            int filter = at % units * v##_rank + r, first = (at * v##_rank + r) * memory;    \
            int feature = 0;                                                                 \
            for (int d = 0; d < depth; d++)                                                  \
                feature += (v##_input0[row * depth + d] + v##_input_offset) *                \
                           v##_weights_feature[filter * depth + d];                          \
            feature = rescaled(feature, v##_state_multiplier, v##_state_shift, -32768, 32767); \
            for (int m = 0; m < memory; m++) {                                               \
                int kept = m + 1 < memory ? v##_input1[first + m + 1] : feature;             \
                failed |= kept != v##_output1[first + m];                                    \
                sum += kept * v##_weights_time[filter * memory + m];                         \
            }                                                                                \
        }                                                                                    \
        failed |= v##_output0[at] != v##_output_offset + rescaled(                           \
            sum, v##_output_multiplier, v##_output_shift,                                    \
            v##_activation_min - v##_output_offset, v##_activation_max - v##_output_offset); \
    }
"""


@pytest.mark.needs("gcc")
@pytest.mark.parametrize(("offset", "status"), [("m + 1]", 0), ("m]", 1)])
def test_the_headers_have_all_that_an_svdf_in_c_needs(cli, tmp_path, offset, status):
    names = cli("vectors", "SVDF", "--profile", "tflm", "--out", tmp_path).out.split()
    lines = [*(f'#include "{name}.h"' for name in names), SVDF_IN_C.replace("m + 1]", offset)]
    lines += ["int main(void) { int failed = 0;", *(f"CHECK({name})" for name in names)]
    (tmp_path / "svdf.c").write_text("\n".join([*lines, "return failed; }\n"]))
    subprocess.run(["gcc", "-std=c99", "svdf.c", "-o", "svdf"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "svdf"]).returncode == status


def test_an_lstm_has_its_multipliers_and_a_float_op_its_activation(tmp_path):
    lstm, *_ = tflite.make_vectors("UNIDIRECTIONAL_SEQUENCE_LSTM", profile="tflm")
    numbers, op = lstm.plan().parameters, lstm.model.ops[0]
    input, weights, hidden = (
        lstm.model.tensors[op.inputs[slot]].quantization.scale for slot in (0, 2, 18)
    )
    scales = {"input_to_forget": input * weights * 2**12, "hidden": 2**-30 / hidden}
    for name, scale in scales.items():
        held = np.ldexp(float(numbers[f"{name}_multiplier"]), numbers[f"{name}_shift"] - 31)
        assert held == pytest.approx(scale, rel=2e-7)
    tflite.write_vectors(tmp_path, [lstm, *tflite.make_vectors("RNN", "float32")])
    headers = "".join(path.read_text() for path in tmp_path.glob("*.h"))
    for name, value in (
        (f"{lstm.name}_cell_scale_power", -11),
        ("typical_activation", 4),
        ("no_activation_activation", 0),
    ):
        assert re.search(rf"{name} \(?{value}\)?\n", headers)

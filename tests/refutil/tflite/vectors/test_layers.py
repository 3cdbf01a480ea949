"""Vectors for the layers of a model."""

import re
import subprocess
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from refutil import quant, tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite.backends import run_backend
from refutil.tflite.vectors.layers import making
from refutil.tflite.vectors.layers.taps import taps_of
from refutil.tflite.vectors.vector import invocations
from tests.support import control_models
from tests.support.folders import contents
from tests.support.needs import MODELS, require
from tests.support.tflite_models import small_network


def passes(vector, backend):
    values = run_backend(backend, vector.model, vector.inputs)
    return bool(vector.compare([values[index] for index in vector.model.outputs]))


def of_layer(vectors, index):
    return [each for each in vectors if each.layer.endswith(f"_op{index}")]


@pytest.fixture(scope="module")
def network():
    return small_network()


@pytest.fixture(scope="module")
def vectors(network):
    return tflite.make_layer_vectors(network).vectors


@pytest.fixture
def path(network, tmp_path):
    (tmp_path / "net.tflite").write_bytes(tflite.to_bytes(network))
    return tmp_path / "net.tflite"


def test_a_typical_case_is_the_layer_as_the_model_runs_it(network):
    inputs = tflite.random_inputs(network, 5)
    values = run_backend("litert-ref", network, inputs)
    made = tflite.make_layer_vectors(network, inputs=inputs)
    assert made.left_out == []
    for index, op in enumerate(network.ops):
        typical, *others = of_layer(made.vectors, index)
        assert others
        np.testing.assert_array_equal(typical.inputs[0], values[op.inputs[0]])
        np.testing.assert_array_equal(typical.expected, values[op.outputs[0]])


@pytest.mark.parametrize("profile", ["litert-ref", "litert", "xnnpack", "tflm"])
def test_the_cases_pass_on_their_own_runtime(cli, path, tmp_path, profile):
    require(*["tflm"] * (profile == "tflm"))
    assert cli("vectors", path, "--profile", profile, "--out", tmp_path / "out").status == 0
    done = cli("check", tmp_path / "out", "--backend", profile)
    assert done.status == 0, done.out


@pytest.mark.parametrize(("index", "backend"), [(1, "litert"), (1, "xnnpack"), (4, "litert")])
def test_a_runtime_that_rounds_otherwise_fails_the_solved_cases_alone(vectors, index, backend):
    typical, *solved = of_layer(vectors, index)
    assert passes(typical, backend)
    assert not all(passes(each, backend) for each in solved)


def test_float_inputs_lie_on_the_ties_of_quantize(vectors):
    _, rounding, *_ = of_layer(vectors, 0)
    steps = rounding.inputs[0] / np.float32(0.03)
    assert np.abs(steps % 1 - 0.5).max() < 1e-3
    assert not passes(rounding, "xnnpack")


def layer(opcode, shape, filter_shape, axis=0, dtype=np.int8, **options):
    rng = np.random.default_rng(1)
    channels, zero_point = filter_shape[axis], 3 * (dtype == np.int8)
    scales = Quantization(rng.uniform(0.002, 0.004, channels), 0, axis)
    filter = Quantized(rng.integers(-127, 128, filter_shape, np.int8), scales)
    input = Quantized(np.zeros(shape, dtype), Quantization(0.05, zero_point))
    bias = rng.integers(-999, 999, channels).astype(np.int32 if dtype == np.int8 else np.int64)
    named = {"input": input, "filter": filter, "bias": bias}
    return tflite.one_op_model(opcode, output=Quantization(0.031, -zero_point), **named, **options)[
        0
    ]


WEIGHTED = {
    "convolution": layer("CONV_2D", (2, 7, 6, 3), (5, 3, 2, 3), stride_h=2, dilation_w_factor=2),
    "groups": layer("CONV_2D", (1, 4, 4, 6), (4, 2, 2, 3)),
    "depthwise": layer("DEPTHWISE_CONV_2D", (1, 6, 6, 5), (1, 3, 3, 10), axis=3, stride_w=2),
    "transposed": layer(
        "TRANSPOSE_CONV",
        (1, 3, 4, 8),
        (4, 3, 3, 8),
        output_shape=np.int32([1, 6, 4, 4]),
        stride_h=2,
    ),
    "one row": layer("FULLY_CONNECTED", (1, 40), (24, 40)),
}


@pytest.mark.parametrize("name", WEIGHTED)
def test_rules_that_differ_on_any_sum_in_range_are_told_apart(name):
    model = WEIGHTED[name]
    cases = tflite.make_layer_vectors(model).vectors
    scales = model.tensors[model.ops[0].inputs[1]].quantization.scales
    sums = np.arange(-60_000, 60_000)[:, None]  # past both limits in every channel
    every = {
        x: np.clip(x(sums, np.float32(0.05), scales, np.float32(0.031)) - 3, -128, 127)
        for x in quant.REQUANTIZATIONS
    }
    shown = {x: np.array([each.plan(x)(*each.inputs) for each in cases]) for x in every}
    possible = [(a, b) for a, b in combinations(every, 2) if np.any(every[a] != every[b])]
    assert len(possible) >= 6
    assert [(a, b) for a, b in combinations(every, 2) if np.any(shown[a] != shown[b])] == possible


@pytest.mark.parametrize("name", [*WEIGHTED, "int16"])
def test_saturation_goes_past_both_limits(name):
    model = WEIGHTED.get(name) or layer("FULLY_CONNECTED", (1, 40), (3, 40), dtype=np.int16)
    cases = [x for x in tflite.make_layer_vectors(model).vectors if "saturation" in x.case]
    results = np.array([each.plan().unsaturated(*each.inputs) for each in cases])
    low, high = cases[0].plan().limits
    assert results.min() < low and results.max() > high
    assert all(passes(each, "litert-ref") for each in cases)


@pytest.mark.parametrize(
    "op",
    ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL", "MEAN"],
)
def test_the_solvers_taps_are_the_ops_own_derivatives(op):
    rng = np.random.default_rng(0)
    for vector in tflite.make_vectors(op, "int8"):
        call = invocations(vector.model, vector.inputs)[0]
        first, *others = vector.inputs
        changed = rng.integers(-128, 128, first.shape, np.int8)
        change = call.plan.computed(changed, *others) - call.plan.computed(first, *others)
        at = tuple(map(int, rng.integers(change.shape)))
        indices, weights = taps_of(call)(at)
        assert change[at] == weights @ (changed.astype(int) - first).ravel()[indices], vector


def test_an_average_lands_on_ties_of_both_signs():
    input = Quantized(np.zeros((1, 10, 10, 16), np.int8), Quantization(0.1))
    model, _ = tflite.one_op_model("AVERAGE_POOL_2D", input, filter_height=10, filter_width=10)
    _, rounding, saturation = tflite.make_layer_vectors(model).vectors
    sums = rounding.inputs[0].sum(axis=(0, 1, 2))
    assert set(np.sign(sums[sums % 100 == 50])) == {-1, 1}
    assert {-128, 127} <= set(saturation.expected.ravel())


def test_a_small_add_finds_the_one_pair_in_65536_on_which_xnnpack_differs():
    first, second = (
        Quantized(np.zeros(4, np.int8), Quantization(x, 5)) for x in (0.0311377, 0.0173291)
    )
    model, _ = tflite.one_op_model("ADD", first, second, output=Quantization(0.0402))
    typical, *solved = tflite.make_layer_vectors(model).vectors
    assert passes(typical, "xnnpack")
    assert not all(passes(each, "xnnpack") for each in solved)
    assert {-128, 127} <= set(solved[-1].expected)


def test_a_hybrid_layer_has_ties_and_shares_a_table_with_the_ops_cases():
    sample, *_ = tflite.make_vectors("FULLY_CONNECTED", "float32", weights="int8")
    typical, *solved = tflite.make_layer_vectors(sample.model).vectors
    assert typical.table == sample.table
    assert any("rounding" in each.case for each in solved)
    assert all(passes(each, "litert-ref") for each in solved)


def test_a_layer_with_state_is_tested_at_a_later_step():
    sample, *_ = tflite.make_vectors("SVDF")
    model = replace(sample.model, inputs=sample.model.inputs[:1], outputs=sample.model.outputs[:1])
    typical, *_ = cases = tflite.make_layer_vectors(model).vectors
    assert len(typical.outputs) == 2 and typical.inputs[1].any()
    assert all(passes(each, "litert-ref") for each in cases)


@pytest.mark.parametrize("build", [control_models.branching, control_models.looping])
def test_every_op_of_every_subgraph_has_cases_or_a_reason(build):
    model = build()
    made = tflite.make_layer_vectors(model)
    assert [each.op for each in made.left_out] in (["IF"], ["WHILE"])
    assert len({x.layer for x in made.vectors}) + 1 == sum(len(x.ops) for x in model.graphs)
    assert all(passes(each, "litert-ref") for each in made.vectors)


def test_an_op_with_no_kernel_is_listed_and_the_later_ones_have_cases(network):
    made = tflite.make_layer_vectors(network.with_op(2, name="HASHTABLE", options={}))
    assert list(map(str, made.left_out)) == ["op 2 (HASHTABLE): no kernel"]
    assert of_layer(made.vectors, 3)


def test_the_command_says_what_it_left_out(cli, tmp_path):
    (path := tmp_path / "loop.tflite").write_bytes(tflite.to_bytes(control_models.looping()))
    done = cli("vectors", path, "--out", tmp_path / "out")
    assert done.status == 0
    assert re.fullmatch(r"no vectors for op \d+ \(WHILE\): it calls a subgraph.*\n", done.err)
    assert sorted(done.out.split()) == [each.name for each in tflite.read_vectors(tmp_path / "out")]
    done = cli("vectors", path, "--op", "WHILE", "1:0", "--out", tmp_path / "none")
    assert (done.status, "WHILE can have no vectors" in done.err) == (2, True)


def test_the_command_takes_the_models_input_from_a_file(cli, network, path, tmp_path):
    np.save(tmp_path / "image.npy", image := tflite.random_inputs(network, 3)[0])
    cli("vectors", path, "--op", 0, "--input", tmp_path / "image.npy", "--out", tmp_path / "out")
    typical = next(x for x in tflite.read_vectors(tmp_path / "out") if "typical" in x.case)
    np.testing.assert_array_equal(typical.inputs[0], image)


def test_an_op_whose_operands_decide_its_shape_has_them_as_constants():
    model, _ = tflite.one_op_model("WHERE", np.array([True, False, True]))
    model = replace(model.with_tensor(0, data=None), inputs=(0,))
    (typical,) = tflite.make_layer_vectors(model, inputs=[np.array([False, True, True])]).vectors
    assert typical.expected.tolist() == [[1], [2]]
    assert passes(typical, "litert-ref")


def test_picked_layers_have_the_same_cases_as_in_the_whole_model(network, vectors):
    picked = tflite.make_layer_vectors(network, ops=[4, "conv_2d"]).vectors
    for own, whole in zip(picked, of_layer(vectors, 1) + of_layer(vectors, 4), strict=True):
        assert own.name == whole.name
        np.testing.assert_array_equal(own.inputs, whole.inputs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--op", "6"], "there is no op '6' to pick; the model has ops 0 to 5"),
        (["--op", "1", "SOFTMAX"], "there is no op 'SOFTMAX' to pick"),
        (["--dtype", "int8"], "are for an op"),
        (["--profile", "cmsis"], "unknown profile"),
        (["--input", "absent.npy"], "absent.npy"),
    ],
)
def test_bad_arguments_write_nothing(cli, path, tmp_path, arguments, message):
    done = cli("vectors", path, *arguments, "--out", tmp_path / "out")
    assert (done.status, message in done.err) == (2, True), done.err
    assert not (tmp_path / "out").exists()


def test_a_missing_model_is_not_taken_for_an_op(cli, tmp_path):
    assert "No such file" in cli("vectors", "absent.tflite", "--out", tmp_path).err
    assert "are for a model" in cli("vectors", "ADD", "--op", "1", "--out", tmp_path).err


def test_layers_past_the_size_limit_are_refused(network, monkeypatch):
    monkeypatch.setattr(making, "MAX_BYTES", 500)
    with pytest.raises(ValueError, match="pick fewer layers"):
        tflite.make_layer_vectors(network)
    assert tflite.make_layer_vectors(network, ops=4).vectors


def test_two_models_of_one_name_keep_their_own_cases(cli, network, path, tmp_path):
    first = cli("vectors", path, "--op", "1", "--out", tmp_path / "out").out.split()
    path.write_bytes(tflite.to_bytes(network.with_op(1, options={"activation": "RELU"})))
    second = cli("vectors", path, "--op", "1", "--out", tmp_path / "out").out.split()
    assert len(tflite.read_vectors(tmp_path / "out")) == len(first) + len(second)


@pytest.mark.needs("gcc")
def test_names_stay_text_and_weights_stand_once_in_c(cli, network, tmp_path):
    odd = '9 ..%s"*\\ ??= é\n#error'
    tensors = tuple(replace(each, name=f"*/ {odd}") for each in network.tensors)
    (path := tmp_path / f"{odd}.tflite").write_bytes(
        tflite.to_bytes(replace(network, tensors=tensors))
    )
    names = cli("vectors", path, "--out", folder := tmp_path / "out").out.split()
    files = contents(folder)
    assert all(re.fullmatch(r"[a-z0-9_]+\.\w+", name) for name in files)
    assert sum(len(re.findall(rb"int8_t \w+_filter\[", each)) for each in files.values()) == 2
    conv = next(name for name in names if name.startswith("conv"))
    (tmp_path / "test.c").write_text(f"""#include "refutil_index.h"
        int main(void) {{
            const sub_int8_case *c = &sub_int8_cases[0];
            return c->input1_size != 4 || c->input1[2] != 50 || {conv}_filter_size != 72 ||
                   conv_2d_int8_cases[1].filter != {conv}_filter;
        }}
    """)
    flags = "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{folder}"
    subprocess.run(["gcc", *flags, "test.c", "-o", "test"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "test"]).returncode == 0


def test_a_constant_first_operand_keeps_its_number_in_c(tmp_path):
    builder = tflite.Builder()
    x = builder.input([3], "int8", Quantization(0.1))
    constant = builder.constant(Quantized(np.int8([7, 8, 9]), Quantization(0.1)))
    model = builder.build(builder.op("SUB", constant, x, output=Quantization(0.2)))
    typical, *_ = tflite.make_layer_vectors(model, inputs=[np.int8([1, 2, 3])]).vectors
    tflite.write_vectors(tmp_path, [typical])
    text = "".join(path.read_text() for path in tmp_path.glob("*.h"))
    inputs = re.findall(r"_(input\d)\[3\] REFUTIL_UNUSED = {\s*(.*?)\s*}", text)
    assert sorted(inputs) == [("input0", "7, 8, 9"), ("input1", "1, 2, 3")]


@pytest.mark.needs("models", "tflm")
def test_each_convolution_of_a_real_model_tells_the_runtimes_apart():
    made = tflite.make_layer_vectors(MODELS / "kws_ref_model.tflite", "tflm")
    assert all(passes(each, "tflm") for each in made.vectors)
    for index in range(9):
        assert not all(passes(each, "xnnpack") for each in of_layer(made.vectors, index))

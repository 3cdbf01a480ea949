"""SVDF, the RNNs and the LSTMs, over several invocations on the real runtimes."""

from dataclasses import replace

import numpy as np
import pytest

from literal import ErrorSpec, assert_equal, compare
from refutil import tflite
from refutil.errors import NotApplicableError
from refutil.quant import Quantization, Quantized, dequantize
from refutil.tflite import kernels
from refutil.tflite.backends import BACKENDS, BackendError, Deployment, run_backend
from refutil.tflite.kernels._recurrent_samples import Layer, lstm_case, rnn_case, svdf_case
from tests.support.needs import ZOO
from tests.support.recurrent import (
    draw_for,
    model_of,
    on_kernel,
    on_runtime,
    operand_of,
    random_layer,
    shuffled_steps,
    with_operands,
)
from tests.support.tflite import ARM, LITERT, RUNTIMES, TFLM, backend, generators, pick

SEQUENCE_LSTM, TWO_LSTMS = "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"
SEQUENCE_RNN, TWO_RNNS = "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN"
LSTM_PARTS = "coupled", "peepholes", "norms", "projection"
CURVES = "TANH", "RELU", "RELU6", "RELU_N1_TO_1"


def comparison(runtime, sample, rng, profile=None):
    """Of three invocations: bit for bit, unless they are floats."""
    graph, inputs = model_of(sample, profile or runtime)
    steps = shuffled_steps(inputs, rng)
    expected = on_kernel(profile or runtime, sample, steps)
    spec = ErrorSpec(2e-5, 2e-5) if sample.dtype == np.float32 else None
    return compare(expected, [list(each) for each in on_runtime(runtime, graph, steps)], spec)


def assert_streams_alike(runtime, sample, rng):
    result = comparison(runtime, sample, rng)
    assert result.ok, f"{model_of(sample)[0].tensors}\n{sample.options}\n{result}"


def coin(rng):
    return bool(rng.random() < 0.5)


def lstm_layer(rng, parts, **fields):
    """LiteRT overruns its buffers if a projection widens the rows."""
    layer = random_layer(rng, parts, **fields)
    return replace(layer, outputs=min(layer.outputs, layer.cells))


def lstm_options(opcode, rng):
    clips = {name: rng.uniform(0.2, 2) * coin(rng) for name in ("cell_clip", "proj_clip")}
    return clips if opcode == "LSTM" else {"time_major": coin(rng), **clips}


def with_cell_scale(sample, scale):
    values = operand_of(sample, "cell_state").values
    return with_operands(sample, cell_state=Quantized(values, Quantization(scale)))


@pytest.mark.parametrize("runtime", [*RUNTIMES, *ARM])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_svdf(runtime, dtype):
    for rng in generators(8, "SVDF", runtime, dtype):
        is_float = dtype == "float32"
        options = {"rank": int(rng.integers(1, 4))}
        if is_float:
            options["activation"] = pick(rng, ["NONE", *CURVES])
            options["asymmetric_quantize_inputs"] = coin(rng)
        draw = draw_for("SVDF", dtype, rng, hybrid=is_float and runtime != "tflm" and coin(rng))
        sample = svdf_case(draw, "", random_layer(rng), **options)
        if runtime != "tflm" and coin(rng):
            sample = with_operands(sample, bias=None)
        assert_streams_alike(runtime, sample, rng)


@pytest.mark.needs("tflm")
def test_svdf_with_an_int8_memory():
    for rng in generators(12, "SVDF", "int8 memory"):
        sample = svdf_case(draw_for("SVDF", "int8", rng), "", random_layer(rng), "int8", rank=2)
        zero_point, shape = int(rng.integers(-9, 9)), operand_of(sample, "state").values.shape
        wide = Quantization(4 * operand_of(sample, "state").quantization.scale, zero_point)
        state = Quantized(np.full(shape, zero_point, np.int8), wide)
        assert_streams_alike(
            "tflm", with_operands(sample, state=state, **bias_for(sample, wide)), rng
        )


def bias_for(sample, memory):
    """TFLM wants its scale to be the product of those of the memory and the time weights."""
    unit = Quantization(memory.scale * operand_of(sample, "weights_time").quantization.scale)
    return {"bias": Quantized(operand_of(sample, "bias").values, unit)}


@pytest.mark.parametrize("runtime", [*LITERT, ARM[0]])
@pytest.mark.parametrize("opcode", ["RNN", SEQUENCE_RNN, TWO_RNNS])
def test_rnns(runtime, opcode):
    for rng in generators(6, opcode, runtime):
        options = {"activation": pick(rng, ["NONE", *CURVES])}
        options |= {"asymmetric_quantize_inputs": coin(rng)}
        if opcode != "RNN":
            options["time_major"] = coin(rng)
        layer, hybrid = random_layer(rng), coin(rng)
        if opcode == TWO_RNNS:  # only in the forms that LiteRT gets right
            options["merge_outputs"], by_time = coin(rng), options["time_major"]
            parts = pick(rng, [[], ["aux"], *[["backward_input"]] * by_time])
            layer, hybrid = replace(layer, parts=parts), hybrid and not by_time
        sample = rnn_case(draw_for(opcode, "float32", rng, hybrid), "", layer, **options)
        assert_streams_alike(runtime, sample, rng)


@pytest.mark.parametrize("runtime", [*LITERT, ARM[0]])
@pytest.mark.parametrize("opcode", ["LSTM", SEQUENCE_LSTM, TWO_LSTMS])
def test_float_and_hybrid_lstms(runtime, opcode):
    for rng in generators(5, opcode, runtime):
        options = lstm_options(opcode, rng) | {"activation": pick(rng, CURVES)}
        layer = lstm_layer(rng, LSTM_PARTS)
        if opcode == SEQUENCE_LSTM and "projection" not in layer.parts and coin(rng):
            layer = replace(layer, parts=[*layer.parts, "diagonal"])
        if opcode == TWO_LSTMS:
            options["merge_outputs"] = coin(rng) and (options["time_major"] or layer.batch == 1)
            parts = {*layer.parts, pick(rng, ["", "aux", "backward_input"])} - {"norms"}
            layer = replace(layer, parts=parts)
        options["asymmetric_quantize_inputs"] = coin(rng)
        sample = lstm_case(draw_for(opcode, "float32", rng, coin(rng)), "", layer, **options)
        assert_streams_alike(runtime, sample, rng)


@pytest.mark.parametrize(
    ("runtime", "dtype"),
    [
        *((runtime, "int8") for runtime in LITERT),
        *(pytest.param(*each.values, "int8", marks=each.marks) for each in ARM),
        *(pytest.param("tflm", name, marks=TFLM.marks) for name in ("float32", "int8", "int16")),
    ],
)
def test_plain_lstms_at_every_cell_scale(runtime, dtype):
    for rng in generators(2, "plain", runtime, dtype):
        for power in range(-15, -8):
            draw, options = draw_for(SEQUENCE_LSTM, dtype, rng), lstm_options(SEQUENCE_LSTM, rng)
            sample = lstm_case(draw, "", random_layer(rng), **options)
            if dtype != "float32":
                sample = with_cell_scale(sample, 2.0**power)
            assert_streams_alike(runtime, sample, rng)


@pytest.mark.parametrize("runtime", [*LITERT, *ARM])
@pytest.mark.parametrize("opcode", ["LSTM", SEQUENCE_LSTM])
def test_integer_lstms_with_further_parts(runtime, opcode):
    for rng in generators(10, opcode, "int8", runtime):
        layer = lstm_layer(rng, LSTM_PARTS, steps=12)
        if "peepholes" in layer.parts:  # LiteRT takes their length from the output
            layer = replace(layer, outputs=layer.cells)
        sample = lstm_case(draw_for(opcode, "int8", rng), "", layer, **lstm_options(opcode, rng))
        assert_streams_alike(runtime, sample, rng)


@pytest.mark.parametrize("runtime", ["litert", TFLM, ARM[0]])
def test_the_last_bits_of_the_multipliers(runtime):
    """They show only in a state of 16 bits, in about one element of 30,000."""
    layer = Layer(batch=2000, steps=1, depth=12, cells=35, outputs=35)
    parts = [[]] if runtime == "tflm" else [[], LSTM_PARTS[1:]]
    for rng in generators(2, "last bits"):
        svdf, lstm = (
            replace(draw_for(opcode, "int8", rng), ties=False) for opcode in ("SVDF", SEQUENCE_LSTM)
        )
        lstms = (lstm_case(lstm, "", replace(layer, parts=each), time_major=True) for each in parts)
        for sample in svdf_case(svdf, "", layer), *lstms:
            graph, inputs = model_of(sample)
            actual = run_backend(backend(runtime), graph, inputs)
            expected = tflite.run_all(graph, inputs, runtime)
            assert_equal({index: expected[index] for index in actual}, actual)


@pytest.mark.needs("zoo")
@pytest.mark.parametrize("runtime", [*RUNTIMES, *ARM])
@pytest.mark.parametrize(("name", "count"), [("trained_lstm_int8", 4), ("keyword_scrambled", 50)])
def test_published_models_in_every_tensor_of_every_step(runtime, name, count):
    """The sums of the second overflow int32."""
    graph = tflite.load(ZOO / "published" / f"{name}.tflite")
    steps = [tflite.random_inputs(graph, seed=seed) for seed in range(count)]
    session = tflite.Session(graph, runtime)
    streamed = Deployment(backend(runtime), graph).stream(steps, graph.observable)
    for inputs, actual in zip(steps, streamed, strict=True):
        expected = session.run_all(inputs)
        assert_equal({index: expected[index] for index in actual}, actual)


@pytest.mark.parametrize("profile", ["litert", "litert-arm64", "tflm", "single-rounding"])
def test_an_integer_lstm_is_near_the_float_one(profile):
    """No runtime is the oracle here, so it also covers peepholes with a narrower projection."""
    for parts in [], ["peepholes", "projection"], ["coupled", "norms"]:
        rng = np.random.default_rng(0)
        layer = Layer(steps=6, cells=16, outputs=5, parts=parts)
        sample = lstm_case(draw_for(SEQUENCE_LSTM, "int8", rng), "", layer)
        reals = [each and dequantize(each.values, each.quantization) for each in sample.operands]
        arguments = {"output": sample.output, "profile": profile, **sample.options}
        stored, *_ = kernels.unidirectional_sequence_lstm(*sample.operands, **arguments)
        expected = kernels.unidirectional_sequence_lstm(*reals)[0]
        assert np.abs(dequantize(stored, sample.output) - expected).max() < 0.04


def _no_relu(rng):
    sample = svdf_case(draw_for("SVDF", "int8", rng), "", Layer())
    return replace(sample, output=Quantization(sample.output.scale, 0))


def _wrapping_memory(rng):
    sample = svdf_case(draw_for("SVDF", "int8", rng), "", Layer(), "int8")
    memory = Quantization(0.01, 50)
    state = Quantized(operand_of(sample, "state").values, memory)
    return with_operands(sample, state=state, **bias_for(sample, memory))


def _narrow_aux_input(rng):
    sample = _case(rnn_case, TWO_RNNS, options={"time_major": True}, parts=["aux"])(rng)
    names = "aux_input", "fw_aux_weights", "bw_aux_weights"
    return with_operands(sample, **{name: operand_of(sample, name)[..., :10] for name in names})


def _case(make, opcode, dtype="float32", options=None, hybrid=False, **layer):
    return lambda rng: make(
        draw_for(opcode, dtype, rng, hybrid), "", Layer(**layer), **options or {}
    )


@pytest.mark.parametrize(
    "case",
    [
        _case(svdf_case, "SVDF", hybrid=True),
        _case(svdf_case, "SVDF", "int8"),
        _case(rnn_case, TWO_RNNS, parts=["aux"]),
        _case(lstm_case, "LSTM", hybrid=True, parts=LSTM_PARTS),
        _case(lstm_case, "LSTM", "int8", parts=LSTM_PARTS),
        _case(lstm_case, SEQUENCE_LSTM, parts=LSTM_PARTS),
        _case(rnn_case, SEQUENCE_RNN, batch=1, steps=60),  # its last state forgets its first
    ],
)
def test_check_passes_a_runtime_and_fails_one_that_forgets_its_state(case):
    class Forgetful:
        __call__ = BACKENDS["litert"]

        def stream(self, model, steps):
            return [self(model, inputs) for inputs in steps]

    graph, _ = model_of(case(np.random.default_rng(0)))
    assert tflite.check(graph, backend="litert").ok
    assert tflite.check(graph, backend=Forgetful()).ops[0].verdict == "mismatch"


@pytest.mark.parametrize(
    ("runtime", "case"),
    [
        ("litert", _no_relu),
        pytest.param("tflm", _no_relu, marks=TFLM.marks),
        pytest.param("tflm", _wrapping_memory, marks=TFLM.marks),
        ("litert", _case(lstm_case, SEQUENCE_LSTM, options={"activation": "NONE"})),
        ("litert", _case(lstm_case, "LSTM", "int8", outputs=4, parts=["peepholes", "projection"])),
        pytest.param(
            "tflm",
            _case(lstm_case, SEQUENCE_LSTM, options={"activation": "RELU"}),
            marks=TFLM.marks,
        ),
        ("litert", _narrow_aux_input),
        ("litert", _case(rnn_case, TWO_RNNS, parts=["backward_input"])),
        ("litert", _case(rnn_case, TWO_RNNS, options={"time_major": True}, hybrid=True)),
    ],
)
def test_the_silent_faults_of_the_runtimes(runtime, case):
    rng = np.random.default_rng(0)
    assert not comparison(runtime, case(rng), rng).ok


@pytest.mark.needs("tflm")
@pytest.mark.parametrize("part", [*LSTM_PARTS, "diagonal"])
def test_tflm_takes_only_a_plain_lstm(part):
    rng = np.random.default_rng(0)
    with pytest.raises(BackendError, match="refused"):
        comparison("tflm", _case(lstm_case, SEQUENCE_LSTM, parts=[part])(rng), rng)


ONES = np.ones((9, 11), np.float32)
FLOAT_LSTM, INT8_LSTM = (_case(lstm_case, SEQUENCE_LSTM, name) for name in ("float32", "int8"))
FLOAT_SVDF, INT8_SVDF = (_case(svdf_case, "SVDF", name) for name in ("float32", "int8"))


@pytest.mark.parametrize(
    ("case", "changes", "message"),
    [
        (FLOAT_LSTM, {"cell_state": None}, "operand cell_state is missing"),
        (FLOAT_LSTM, {"input_to_input_weights": None}, "input_gate_bias is given without"),
        (FLOAT_LSTM, {"cell_to_output_weights": ONES[:, 0]}, "cell_to_input_weights is missing"),
        (FLOAT_LSTM, {"recurrent_to_cell_weights": ONES}, r"must have shape \[9, 9\]"),
        (FLOAT_LSTM, {"output_state": ONES}, r"output_state must have shape \[2, 9\]"),
        (FLOAT_LSTM, {"input": ONES}, "input must have 3 dimensions"),
        (FLOAT_LSTM, {"input": np.ones((2, 0, 11), np.float32)}, "input must not be empty"),
        (FLOAT_LSTM, {"input_to_cell_weights": np.int8(ONES)}, "must be float32, got int8"),
        (FLOAT_LSTM, {"cell_clip": -1.0}, "must not be negative"),
        (FLOAT_LSTM, {"activation": "SIGN_BIT"}, "activation must be one of"),
        (INT8_LSTM, {"activation": "RELU"}, "activation is TANH"),
        (INT8_LSTM, {"intermediates": [tflite.Tensor((0,), np.dtype("int8"))]}, "5 intermediates"),
        (
            INT8_LSTM,
            {"cell_state": Quantized(np.zeros((2, 9), np.int16), Quantization(0.001))},
            "the scale of cell_state",
        ),
        (
            INT8_LSTM,
            {"input_to_cell_weights": Quantized(np.int8(ONES), Quantization(0.1, 3))},
            "zero point of input_to_cell_weights must be 0",
        ),
        (_case(lstm_case, "LSTM"), {"kernel_type": "BASIC"}, "kernel_type must be FULL"),
        (FLOAT_SVDF, {"rank": 2}, "rank 2 must divide"),
        (FLOAT_SVDF, {"rank": 0}, "rank must be a positive integer"),
        (FLOAT_SVDF, {"state": ONES}, r"state must have shape \[2, 27\]"),
        (INT8_SVDF, {"weights_feature": ONES}, "weights_feature must be int8"),
        (_case(rnn_case, "RNN"), {"bias": ONES[0]}, r"bias must have shape \[9\]"),
        (_case(rnn_case, TWO_RNNS, parts=["aux"]), {"aux_input": None}, "aux_weights is given"),
    ],
)
def test_bad_operands_are_refused(case, changes, message):
    sample = case(np.random.default_rng(0))
    operands = {name: each for name, each in changes.items() if name in sample.kernel.operands}
    options = {name: each for name, each in changes.items() if name not in operands}
    with pytest.raises(NotApplicableError, match=message):
        replace(with_operands(sample, **operands), options=sample.options | options).prepare()


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_an_svdf_with_a_memory_of_1_needs_no_further_step(dtype):
    sample = _case(svdf_case, "SVDF", dtype, steps=1)(np.random.default_rng(0))
    result = tflite.check(model_of(sample)[0], backend="litert")
    assert result.ok, result

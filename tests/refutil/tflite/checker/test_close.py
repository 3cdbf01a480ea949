"""The bounds on floats and on quantized approximations."""

import math

import ml_dtypes
import numpy as np
import pytest

from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite.backends import run_backend
from tests.support.checker import blamed, matches, network, simulate, verdicts
from tests.support.tflite import LITERT, RUNTIMES, every_value

FLOATS = network("float32")
DATA = {
    "normal": lambda rng, shape: 3 * rng.normal(size=shape),
    "constant": lambda rng, shape: np.full(shape, 0.1),
    "offset": lambda rng, shape: 100 + rng.normal(size=shape),
    "heavy-tailed": lambda rng, shape: rng.normal(size=shape) * np.exp(3 * rng.normal(size=shape)),
    "few values": lambda rng, shape: rng.choice([0.3, -1.7, 2.9], shape),
    "short numbers": lambda rng, shape: rng.integers(256, size=shape) / 64,
    "subnormal": lambda rng, shape: 1e-38 * rng.normal(size=shape),
}


def float_cases(kind):
    rng = np.random.default_rng(0)

    def draw(*shape):
        return np.float32(DATA[kind](rng, shape))

    rows = "SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION", "TANH", "LOGISTIC", "LEAKY_RELU", "RELU"
    return [
        ("FULLY_CONNECTED", draw(2, 2000), draw(4, 2000), draw(4)),
        ("DEPTHWISE_CONV_2D", draw(1, 6, 6, 4), draw(1, 5, 5, 4), draw(4)),
        ("MEAN", draw(1, 60, 60, 2), np.int32([1, 2])),
        ("AVERAGE_POOL_2D", draw(1, 6, 6, 4)),
        *((opcode, draw(2, 3000)) for opcode in (*rows, "HARD_SWISH")),
        *((opcode, draw(200), draw(200)) for opcode in ("ADD", "MUL", "MAXIMUM")),
    ]


@pytest.mark.parametrize("kind", DATA)
def test_the_bounds_hold_on_hard_data(kind):
    for case in float_cases(kind):
        graph, inputs = tflite.one_op_model(*case)
        for runtime in LITERT:
            (op,) = tflite.check(graph, backend=runtime, inputs=inputs).ops
            assert matches(op), (case[0], runtime, op)
            assert op.passed or kind in ("constant", "offset", "subnormal")


def test_no_float_op_may_be_off_by_a_ten_thousandth_of_its_peak():
    for case in float_cases("normal"):
        graph, inputs = tflite.one_op_model(*case)
        dumps = simulate(graph, inputs=inputs)
        output = dumps[graph.outputs[0]].ravel()
        output[np.abs(output).argmax()] *= np.float32(1.001 if case[0] == "MEAN" else 1.0002)
        assert tflite.check(graph, dumps).ops[0].verdict == "mismatch", case[0]


def relu6_values(rng, *shape):
    return np.float32(np.clip(3 * rng.normal(size=shape), 0, 6))


def assert_only_the_runtimes_pass(graph, x, wrong):
    assert tflite.check(graph, {0: x, graph.outputs[0]: np.float32(wrong)}).mismatches
    for runtime in LITERT:
        tflite.assert_correct(graph, backend=runtime, inputs=[x])


@pytest.mark.parametrize("units", [4, 64])
@pytest.mark.parametrize("seed", range(3))
def test_a_deep_fully_connected_with_float16_operands_is_a_mismatch(units, seed):
    rng = np.random.default_rng(seed)
    x = relu6_values(rng, 1, 4096)
    weights = np.float32(np.rint(35 * rng.normal(size=(units, 4096))).clip(-127, 127) * 0.0007)
    graph, _ = tflite.one_op_model("FULLY_CONNECTED", x, weights)
    assert_only_the_runtimes_pass(
        graph, x, np.float64(np.float16(x)) @ np.float64(np.float16(weights)).T
    )


@pytest.mark.parametrize("channels", [1, 32])
@pytest.mark.parametrize("seed", range(3))
def test_a_large_mean_that_divides_by_one_too_few_is_a_mismatch(channels, seed):
    x = relu6_values(np.random.default_rng(seed), 1, 64, 64, channels)
    graph, _ = tflite.one_op_model("MEAN", x, np.int32([1, 2]))
    assert_only_the_runtimes_pass(graph, x, x.sum((1, 2), np.float64) / (64 * 64 - 1))


def ramp(low, high, *shape):
    return np.linspace(low, high, math.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 1), (0, 2**16 - 1)])
@pytest.mark.parametrize("size", [16, 64, 160])  # the last is large enough to be sampled first
def test_the_sum_of_a_ramp_may_round_the_same_way_at_every_step(low, high, size):
    image, window = ramp(low, high, 1, size, size, 16), size // 2
    pool = dict.fromkeys(["filter_height", "filter_width", "stride_h", "stride_w"], window)
    weights = np.ones((1, size, size, 16), np.float32)
    for graph, inputs in (
        tflite.one_op_model("MEAN", image, np.int32([1, 2])),
        tflite.one_op_model("AVERAGE_POOL_2D", image, **pool),
        tflite.one_op_model("DEPTHWISE_CONV_2D", image, weights, ramp(0, 1, 16), padding="VALID"),
        tflite.one_op_model(
            "FULLY_CONNECTED", image[0, ..., :4].T.reshape(4, -1), weights.reshape(16, -1)
        ),
    ):
        for runtime in LITERT:
            (op,) = tflite.check(graph, run_backend(runtime, graph, inputs)).ops
            assert matches(op) or (low == -high and op.verdict == "unchecked")  # the terms cancel


def test_a_mean_of_whole_numbers_may_divide_each_term_first():
    x = np.float32(np.random.default_rng(0).integers(-128, 128, (1, 7, 7, 64)))
    terms = x.reshape(49, 64) * np.float32(1 / 49)
    for graph, _ in (
        tflite.one_op_model("MEAN", x, np.int32([1, 2]), keep_dims=True),
        tflite.one_op_model("AVERAGE_POOL_2D", x, filter_height=7, filter_width=7),
    ):
        tflite.assert_correct(graph, {0: x, graph.outputs[0]: np.cumsum(terms, axis=0)[-1]})


def test_a_softmax_may_apply_beta_before_it_subtracts_the_maximum():
    x = np.float32(20 + np.random.default_rng(0).normal(size=(30, 20)))
    graph, _ = tflite.one_op_model("SOFTMAX", x, beta=0.7)
    scaled = x * np.float32(0.7)
    exponentials = np.exp(scaled - scaled.max(axis=1, keepdims=True))
    tflite.assert_correct(graph, {0: x, 1: exponentials / exponentials.sum(axis=1, keepdims=True)})


def test_a_large_error_is_never_close_though_rounding_could_cause_it():
    x = np.float32(np.random.default_rng(0).choice([0.1, 0.9], (1, 512, 512, 1)))
    graph, _ = tflite.one_op_model("MEAN", x, np.int32([1, 2]))
    (mean,) = tflite.run(graph, [x])
    for error, verdict in (1e-6, "close"), (2e-3, "unchecked"), (0.2, "mismatch"):
        assert verdicts(tflite.check(graph, {0: x, 2: mean * np.float32(1 + error)})) == [verdict]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_bias_far_above_the_products_may_come_first_or_last(runtime):
    rng = np.random.default_rng(0)
    x, weights = (np.float32(rng.choice([0.3, 1.1, -0.7], (rows, 500))) for rows in (8, 64))
    bias = np.float32(1000 * rng.normal(size=64))
    graph, inputs = tflite.one_op_model("FULLY_CONNECTED", x, weights, bias)
    tflite.assert_correct(graph, backend=runtime, inputs=inputs)


@pytest.mark.parametrize("narrow", [np.float16, ml_dtypes.bfloat16])
def test_narrow_weights_are_a_mismatch(narrow):
    faulty = FLOATS.with_tensor(4, data=FLOATS.tensors[4].data.astype(narrow).astype(np.float32))
    dumps = run_backend("xnnpack", faulty, tflite.random_inputs(FLOATS))
    assert blamed(tflite.check(FLOATS, dumps)) == [1]


@pytest.mark.parametrize("value", [1e-12, np.nan, np.inf])
def test_what_the_activation_clamps_has_no_tolerance(value):
    def leak(call):
        result = call.result.copy()
        result.flat[call.unsaturated.argmin()] = value
        return result

    assert tflite.check(FLOATS, simulate(FLOATS, {0: leak})).ops[0].verdict == "mismatch"


def test_an_op_that_copies_has_no_tolerance():
    dumps = simulate(FLOATS, {3: lambda call: np.nextafter(call.result, np.float32(0))})
    assert blamed(tflite.check(FLOATS, dumps)) == [3]


@pytest.mark.parametrize(
    ("opcode", "function"), [("TANH", np.tanh), ("LOGISTIC", lambda x: 1 / (1 + np.exp(-x)))]
)
def test_a_better_approximation_is_close_and_a_worse_one_is_not(opcode, function):
    values = every_value("int16")
    graph, inputs = tflite.one_op_model(opcode, Quantized(values, Quantization(2**-12)))
    real = np.clip(function(values / 2**12) * 2**15, -(2**15), 2**15 - 1)
    worst = max(np.abs(run_backend(each, graph, inputs)[1] - real).max() for each in LITERT)
    result = np.int16(np.rint(real))
    assert tflite.check(graph, {0: values, 1: result}).ops[0].verdict == "close"
    assert not tflite.check(graph, {0: values, 1: result}, profile="tflm")
    for beyond, verdict in (0, "close"), (1, "mismatch"):
        result[33000] = np.floor(real[33000] + worst) + beyond
        assert tflite.check(graph, {0: values, 1: result}).ops[0].verdict == verdict


@pytest.mark.parametrize(
    "opcode", ["SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION", "LOGISTIC", "TANH"]
)
def test_an_8_bit_approximation_may_not_truncate(opcode):
    values = np.random.default_rng(0).integers(-128, 128, (40, 10), np.int8)
    graph, inputs = tflite.one_op_model(opcode, Quantized(values, Quantization(0.02)))
    real = getattr(tflite.kernels, opcode.lower())(np.float32(values * 0.02))
    output = graph.tensors[1].quantization
    steps = np.clip(real / output.scale + output.zero_point, -128, 127)
    assert tflite.check(graph, {0: inputs[0], 1: np.int8(np.rint(steps))})
    result = tflite.check(graph, {0: inputs[0], 1: np.int8(np.floor(steps))})
    assert result.ops[0].verdict == "mismatch"
    assert "steps from the real function" in str(result)


def test_the_error_on_a_rows_peak_excuses_none_on_its_small_results():
    rng = np.random.default_rng(0)
    logits = np.int16(rng.normal(0, 2000, (1, 1000)))
    logits[0, 7] = 20_000
    graph, inputs = tflite.one_op_model("SOFTMAX", Quantized(logits, Quantization(2**-10)))
    real = np.int16(
        np.minimum(np.rint(2**15 * tflite.kernels.softmax(logits / np.float32(2**10))), 32767)
    )
    assert tflite.check(graph, {0: inputs[0], 1: real}).ops[0].verdict == "close"
    real[0, 100] += 10
    assert tflite.check(graph, {0: inputs[0], 1: real}).ops[0].verdict == "mismatch"


def test_a_tiny_scale_does_not_loosen_l2_normalization():
    values = np.int8([[1, -2, 2, 0] * 8])
    graph, _ = tflite.one_op_model("L2_NORMALIZATION", Quantized(values, Quantization(2**-26)))
    assert not tflite.check(graph, {0: values, 1: np.full_like(values, 5)})


def test_infinities_follow_the_runtime():
    graph, inputs = tflite.one_op_model("ADD", [1.0, 2.0], [0.0, -np.inf])
    for runtime, verdict, other in (
        ("xnnpack", "explained", "litert"),
        ("litert", "exact", "xnnpack"),
    ):
        dumps = run_backend(runtime, graph, inputs)
        result = tflite.check(graph, dumps)
        assert result.ops[0].verdict == verdict
        assert runtime in result.profiles
        assert other not in result.profiles
        assert tflite.check(graph, dumps, profile=runtime)
        assert not tflite.check(graph, dumps, profile=other)
    assert not tflite.check(graph, {0: inputs[0], 1: inputs[1], 2: np.float32([2, -np.inf])})


@pytest.mark.parametrize("runtime", LITERT)
def test_float16_weights_raise_no_alarm_though_a_runtime_folds_them(runtime):
    builder = tflite.Builder()
    x = builder.input((2, 8), "float32")
    stored = builder.constant(np.float16(np.random.default_rng(0).normal(size=(5, 8))))
    graph = builder.build(builder.op("FULLY_CONNECTED", x, builder.op("DEQUANTIZE", stored)))
    tflite.assert_correct(graph, backend=runtime)
    faulty = graph.with_tensor(stored, data=graph.tensors[stored].data[::-1])
    assert not tflite.check(graph, run_backend(runtime, faulty, tflite.random_inputs(graph)))


def test_nan_in_and_nan_out_proves_nothing():
    dumps = simulate(FLOATS, {1: lambda call: np.full_like(call.result, np.nan)})
    assert verdicts(tflite.check(FLOATS, dumps))[:4] == ["exact", "mismatch"] + ["unchecked"] * 2
    graph, _ = tflite.one_op_model("MAXIMUM", np.zeros(32, np.int8), np.zeros(32, np.int8))
    erased = dict.fromkeys(range(3), np.full(32, -1, np.int8))
    assert "0xff" in tflite.check(graph, erased).ops[0].reason


def test_floats_printed_with_six_decimals_get_a_hint():
    dumps = {index: np.float32(np.float64(x).round(6)) for index, x in simulate(FLOATS).items()}
    assert "printed with %f" in str(tflite.check(FLOATS, dumps))


@pytest.mark.parametrize(
    "error",
    [
        lambda x: 8,
        lambda x: -2,
        lambda x: 8 * np.sign(x),
        lambda x: 8 * (-1) ** np.arange(x.size),
        lambda x: 6 * ((x > 2000) & (x < 6000)),
    ],
    ids=["8 high", "2 low", "too large", "noisy", "biased in one range"],
)
@pytest.mark.parametrize("count", [512, 2**16])
def test_an_approximation_may_not_be_biased_though_no_error_is_too_large(error, count):
    values = np.linspace(-12000, 12000, count).astype(np.int16)
    graph, _ = tflite.one_op_model("TANH", Quantized(values, Quantization(2**-12)))
    right = np.int16(np.rint(np.tanh(values / 2**12) * 2**15))
    assert tflite.check(graph, {0: values, 1: right}).ops[0].verdict == "close"
    result = tflite.check(graph, {0: values, 1: np.int16(right + error(values))})
    assert result.ops[0].verdict == "mismatch"
    assert "where the runtimes' kernels come within" in str(result)


def test_a_few_values_cannot_tell_a_bias_from_chance():
    values = np.int16([-5000, 300, 2500, 7000])
    graph, inputs = tflite.one_op_model("TANH", Quantized(values, Quantization(2**-12)))
    assert not tflite.check(graph, {0: values, 1: tflite.run(graph, inputs)[0] + np.int16(8)})


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("opcode", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
@pytest.mark.parametrize("stride", [2, 3], ids=["delegated", "declined"])
def test_a_pool_of_an_infinity_follows_the_runtime(runtime, opcode, stride):
    image = np.float32(np.random.default_rng(0).normal(size=(1, 6, 6, 2)))
    image[0, 0, 0, 0], image[0, :2, :2, 1] = np.inf, -np.inf
    options = {"stride_h": stride, "stride_w": stride}
    graph, inputs = tflite.one_op_model(opcode, image, **options)
    largest = np.inf if (runtime, stride) == ("xnnpack", 2) else np.finfo(np.float32).max
    assert tflite.run(graph, inputs, runtime)[0][0, 0, 0].tolist() == [largest, -largest]
    for profile in None, runtime:
        tflite.assert_correct(graph, backend=runtime, inputs=inputs, profile=profile)


def test_a_huge_filter_is_not_padded_out_in_search_of_a_cause():
    image = Quantized(np.ones((1, 5, 6, 1), np.int8), Quantization(1))
    graph, inputs = tflite.one_op_model(
        "AVERAGE_POOL_2D", image, filter_height=2**30, padding="SAME"
    )
    assert not tflite.check(graph, {0: inputs[0], 1: 2 * inputs[0]})

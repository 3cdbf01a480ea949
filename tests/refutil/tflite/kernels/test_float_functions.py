"""Float functions of each element: right runtimes pass at every size, and formula bugs do not."""

import numpy as np
import pytest

from literal import ErrorSpec
from refutil import quant, tflite
from refutil.tflite import kernels
from tests.support.agreement import verdict_on
from tests.support.checker import matches
from tests.support.tflite import (
    ARM,
    RUNTIMES,
    TFLM,
    assert_matches,
    backend,
    generators,
    random_broadcast,
    random_values,
)

# The largest magnitude at which every runtime is right.
UNARY = {
    **dict.fromkeys(["ABS", "NEG", "SIGN", "CEIL", "FLOOR", "ROUND", "ELU", "GELU"], 1e38),
    "RELU_0_TO_1": 1e38,
    "SQUARE": 1e38,
    "SQRT": 1e37,
    "LOG": 1e38,
    "EXP": 87,
    "SIN": 1e5,
    "COS": 1e5,
}
BINARY = ["DIV", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD"]
TFLM_LACKS = {"SIGN", "GELU", "RELU_0_TO_1", "ATAN2", "FAKE_QUANT"}


def on_each_runtime(opcodes):
    return [
        pytest.param(opcode, each.values[0], marks=each.marks)
        if hasattr(each, "marks")
        else (opcode, each)
        for opcode in opcodes
        for each in [*RUNTIMES, *ARM]
        if not (each is TFLM and opcode in TFLM_LACKS)
    ]


def check(device, opcode, *operands, **options):
    """`device` is a runtime's name, or a function of the operands."""
    graph, inputs = tflite.one_op_model(opcode, *operands, **options)
    run = backend(device) if isinstance(device, str) else lambda *_: [np.float32(device(*operands))]
    return tflite.check(graph, backend=run, inputs=inputs)


def assert_passes(*case, **options):
    result = check(*case, **options)
    assert not result.error, result
    assert matches(result.ops[0]), result


def of_every_size(rng, least, greatest, count=1000):
    sizes = np.exp(rng.uniform(np.log(least), np.log(greatest), count))
    return np.float32(sizes * rng.choice([-1, 1], count))


@pytest.mark.parametrize(("opcode", "runtime"), on_each_runtime(UNARY))
def test_unary_ops_at_every_size(opcode, runtime):
    for rng in generators(1, opcode, runtime):
        for ends in (1e-37, UNARY[opcode]), (1e-6, 1e-2), (0.1, 20), (0.99, 1.01):
            x = of_every_size(rng, *ends)
            for options in [{}, {"approximate": True}] if opcode == "GELU" else [{}]:
                assert_passes(runtime, opcode, x, **options)


@pytest.mark.parametrize(("opcode", "runtime"), on_each_runtime(UNARY))
def test_unary_ops_on_special_values(opcode, runtime):
    special = [0, -0.0, -np.inf, np.inf, np.nan]
    if runtime.startswith("xnnpack"):  # without its faults
        special = special[: {"EXP": 4, "LOG": 3}.get(opcode)]
    assert_passes(runtime, opcode, np.float32([*special, -2.5, -0.3, 0.3, 0.7, 1.5, 4]))


@pytest.mark.parametrize(
    ("opcode", "x"),
    [("EXP", 88.5), ("LOG", 3e38), ("SIN", 1e9), ("COS", 1e9)],
)
def test_the_faults_of_xnnpack_are_reported(opcode, x):
    operand = np.float32([x, 0.5, 2] * 16)
    assert_passes("litert", opcode, operand)
    assert check("xnnpack", opcode, operand).ops[0].verdict == "mismatch"


@pytest.mark.parametrize(("opcode", "runtime"), on_each_runtime(BINARY))
def test_binary_ops(opcode, runtime):
    for rng in generators(2, opcode, runtime):
        operands = [random_values(rng, shape, "float32") for shape in random_broadcast(rng)]
        assert_matches(runtime, opcode, *operands, spec=ErrorSpec(rel=4e-7))
        assert_passes(runtime, opcode, *(of_every_size(rng, 1e-15, 1e15) for _ in "12"))


@pytest.mark.parametrize("runtime", [*RUNTIMES, *ARM])
def test_float_division_by_zero(runtime):
    assert_passes(runtime, "DIV", np.float32([1, -1, 0, 3, 5]), np.float32([0, 0, 0, 7, np.inf]))


@pytest.mark.parametrize(("opcode", "runtime"), on_each_runtime(["ATAN2", "ADD_N", "PRELU"]))
def test_ops_of_several_operands_of_one_shape(opcode, runtime):
    for rng in generators(2, opcode, runtime):
        count = rng.integers(2, 12) if opcode == "ADD_N" else 2
        assert_passes(runtime, opcode, *(of_every_size(rng, 1e-4, 1e4) for _ in range(count)))


@pytest.mark.parametrize(("opcode", "runtime"), on_each_runtime(["FAKE_QUANT"]))
def test_fake_quant(opcode, runtime):
    for rng in generators(4, runtime):
        options = {"min": -rng.uniform(0, 6), "max": rng.uniform(0, 6)}
        x = random_values(rng, (2000,), "float32")
        assert_passes(runtime, opcode, x, num_bits=int(rng.integers(2, 17)), **options)


X = np.arange(-64, 65, dtype=np.float32) / 16
Y = np.resize(np.float32([1.5, -0.7, 2.25]), X.shape)
POSITIVE = X + np.float32(4.1)
BUGS = {
    "tanh for erf": ("GELU", [X], lambda x: kernels.gelu(x, approximate=True)),
    "sigmoid for erf": ("GELU", [X], lambda x: x / (1 + np.exp(-1.702 * x))),
    "ties away": ("ROUND", [X], quant.round_half_away),
    "floor plus one": ("CEIL", [X], lambda x: np.floor(x) + 1),
    "truncated quotient": ("FLOOR_DIV", [X, Y], lambda x, y: np.trunc(x / y)),
    "sign of the dividend": ("FLOOR_MOD", [X, Y], np.fmod),
    "short log2(e)": ("EXP", [X], lambda x: np.exp2(x * 1.4427)),
    "epsilon in the logarithm": ("LOG", [POSITIVE], lambda x: np.log(x + 1e-6)),
    "epsilon in the root": ("SQRT", [POSITIVE], lambda x: np.sqrt(x + 1e-6)),
    "epsilon in the divisor": ("DIV", [X, Y], lambda x, y: x / (y + 1e-5)),
    "short pi": ("COS", [X], lambda x: np.sin(x + 3.1416 / 2)),
    "short turn": ("SIN", [X], lambda x: np.sin(x % 6.2832)),
    "selu's alpha": ("ELU", [X], lambda x: np.where(x < 0, 1.6733 * np.expm1(x), x)),
    "positive zero": ("SIGN", [X], lambda x: np.copysign(1, x)),
    "one quadrant": ("ATAN2", [X, Y], lambda y, x: np.arctan(y / x)),
    "maximum": ("PRELU", [X, Y], lambda x, alpha: np.maximum(x, alpha * x)),
    "last term lost": ("ADD_N", [X, Y, Y / 1000], lambda x, y, _: x + y),
    "no nudge": ("FAKE_QUANT", [X], lambda x: np.round((x + 6) * 255 / 12) * 12 / 255 - 6),
}


@pytest.mark.parametrize("bug", BUGS)
def test_formula_bugs_are_blamed(bug):
    opcode, operands, wrong = BUGS[bug]
    assert_passes("litert-ref", opcode, *operands)
    assert check(wrong, opcode, *operands).ops[0].verdict == "mismatch"


@pytest.mark.parametrize(("opcode", "operands"), [("SQRT", [X]), ("FLOOR_MOD", [X, Y])])
def test_an_op_is_proved_although_a_gross_fault_in_it_would_give_nan(opcode, operands):
    assert check("litert-ref", opcode, *operands).ok


@pytest.mark.parametrize("opcode", ["EXP", "LOG", "GELU", "ELU", "SQRT", "SIN", "COS"])
def test_float16_tensors_are_judged_at_their_own_precision(opcode):
    x = np.float16(POSITIVE if opcode in ("LOG", "SQRT") else X)
    assert check("xnnpack", opcode, x).ok
    right = getattr(kernels, opcode.lower())(x)
    assert verdict_on(right * 1.02, opcode, x) == "mismatch"


def test_exact_gelu_does_not_pass_for_the_tanh_form():
    assert check(kernels.gelu, "GELU", X, approximate=True).ops[0].verdict == "mismatch"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min": 1.0}, "must hold 0"),
        ({"min": 0.0, "max": 0.0}, "must hold 0"),
        ({"num_bits": 17}, "from 1 to 16"),
        ({"narrow_range": True}, "no runtime takes it"),
    ],
)
def test_fake_quant_refuses_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        kernels.fake_quant(X, **options)


def test_atan2_does_not_broadcast():
    with pytest.raises(ValueError, match="input2 must be like input1"):
        kernels.atan2(X, X[:1])

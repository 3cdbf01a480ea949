import operator

import numpy as np
import pytest

from literal import assert_equal
from refutil.quant import Quantization, Quantized
from refutil.tflite import PROFILES, kernels, registry
from refutil.tflite.backends import BackendError
from refutil.tflite.kernels.comparison_ops import EXACT
from tests.support.tflite import (
    REFERENCE_RUNTIMES,
    RUNTIMES,
    assert_matches,
    every_pair,
    generators,
    on_runtime,
    random_broadcast,
    random_quantization,
    runtimes_and_types,
)

RELATIONS = {
    "EQUAL": operator.eq,
    "NOT_EQUAL": operator.ne,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
}
EQUALITIES = ["EQUAL", "NOT_EQUAL"]


@pytest.mark.parametrize(("runtime", "dtype"), runtimes_and_types(["uint8", "int8"]))
def test_every_pair(runtime, dtype):
    for opcode in RELATIONS:
        for rng in generators(2, runtime, dtype, opcode):
            ties = rng.random() < 0.5
            scales = [random_quantization(rng, dtype, ties, -12, -1) for _ in range(2)]
            first, second = every_pair(dtype)
            operands = (first, second) if rng.random() < 0.5 else (first[:, :1], second[0])
            assert_matches(runtime, opcode, *map(Quantized, operands, scales))


@pytest.mark.parametrize(
    ("runtime", "dtype"), runtimes_and_types(["float32", "int32", "int64", "bool"])
)
def test_plain_values(runtime, dtype):
    choices = {
        "float32": [-np.inf, -0.0, 0.0, 1.0, np.nan],
        "int32": [-(2**31), 0, 2**31 - 2, 2**31 - 1],
        "int64": [-(2**63), 0, 2**63 - 2, 2**63 - 1],
        "bool": [False, True],
    }[dtype]
    for opcode in EQUALITIES if dtype == "bool" else RELATIONS:
        for rng in generators(1, runtime, dtype, opcode):
            operands = [rng.choice(np.array(choices, dtype), s) for s in random_broadcast(rng)]
            assert_matches(runtime, opcode, *operands)


@pytest.mark.parametrize("opcode", RELATIONS)
def test_int16(opcode):
    for rng in generators(2, opcode):
        operands = rng.integers(-40, 40, (2, 500), dtype=np.int16)
        scales = [random_quantization(rng, "int16", False, -10, -4) for _ in range(2)]
        scales = scales if opcode in EQUALITIES else scales[:1] * 2
        assert_matches("litert-ref", opcode, *map(Quantized, operands, scales))
        if opcode != "NOT_EQUAL":  # LiteRT leaves that output unwritten
            assert_matches("litert-ref", opcode, *operands)
        assert_equal(RELATIONS[opcode](*operands), registry.find(opcode)(*operands))


def test_int16_is_ordered_by_real_value_where_litert_ignores_the_scales():
    half, two = (
        Quantized(np.int16([50]), Quantization(0.01)),
        Quantized(np.int16([4]), Quantization(0.5)),
    )
    assert kernels.less(half, two).tolist() == [True]
    assert on_runtime("litert-ref", "LESS", half, two).tolist() == [False]


def test_int16_greater_is_right_under_the_tflm_profile():
    # TFLM never sets this kernel's multipliers, so its own answer changes from run to run.
    first, second = (Quantized(np.int16(each), Quantization(0.5)) for each in ([2, 0], [0, 2]))
    assert kernels.greater(first, second, profile="tflm").tolist() == [True, False]


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("scales", [(1.5, 1.5), (1.0, 1.0), (3.0, 0.25)])
def test_scales_of_1_or_more_give_the_right_answer(profile, scales):
    first, second = every_pair("int8")
    operands = map(Quantized, (first, second), map(Quantization, scales))
    expected = first * scales[0] < second * scales[1]
    assert_equal(expected, kernels.less(*operands, profile=profile))


def test_litert_is_wrong_at_scale_1_5():
    operands = [Quantized(each, Quantization(1.5)) for each in every_pair("int8")]
    assert (on_runtime("litert-ref", "LESS", *operands) != kernels.less(*operands)).sum() == 16_256


@pytest.mark.parametrize("runtime", REFERENCE_RUNTIMES)
def test_runtimes_abort_at_scale_1(runtime):
    x = Quantized(np.int8([1]), Quantization(1.0))
    with pytest.raises(BackendError) as error:
        on_runtime(runtime, "LESS", x, x)
    assert error.value.aborted


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_values_within_1_256th_may_tie_unless_the_rule_is_exact(runtime):
    low, high = (Quantized(np.int8([n]), Quantization(2**-12)) for n in (1, 2))
    assert assert_matches(runtime, "LESS", low, high).tolist() == [False]
    assert kernels.less(low, high, rule=EXACT).tolist() == [True]


def test_refusals():
    with pytest.raises(ValueError, match="input2 is int8, so it needs a scale"):
        kernels.less(Quantized(np.int8([1]), Quantization(0.5)), np.int8([1]))
    with pytest.raises(ValueError, match="input2 must have the type of input1, int32"):
        kernels.equal([1], [1.0])
    with pytest.raises(ValueError, match="do not broadcast"):
        kernels.greater([1, 2], [1, 2, 3])
    with pytest.raises(ValueError, match="got bool"):
        kernels.less([True], [False])

import ctypes
import json
import math
import subprocess
import sys
import tracemalloc

import jax
import jax.numpy as jnp
import ml_dtypes
import mpmath
import numpy as np
import pytest
import scipy.special

from literal import dtypes
from refutil import sweep
from refutil.sweep import Kind, SweepError
from refutil.sweep.cases import worst_cases
from refutil.sweep.inputs import Inputs
from refutil.sweep.job import Job
from refutil.sweep.scoring import UlpSpec

TINY16 = 2.0**-14
SUBNORMALS16 = 2046


def rounded(function):
    """`function` in float64, rounded once to its operands' type."""
    return lambda *xs: dtypes.round_to(function(*map(dtypes.widen, xs)), xs[0].dtype)


def planted(function, at, value):
    """`function`, but with `value` where the first operand has the bits `at`."""

    def wrong(*operands):
        result = function(*operands)
        result[dtypes.bits(operands[0]) == at] = value
        return result

    return wrong


def flush(x):
    return np.where(np.abs(x) < TINY16, np.copysign(np.float16(0), x), x)


FLOATS = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"]


@pytest.mark.parametrize("dtype", [*FLOATS, "float8_e8m0fnu"])
def test_a_correctly_rounded_function_is_within_half_an_ulp(dtype):
    result = sweep.check(rounded(np.sqrt), dtype, max_ulp=0.5, reference="sqrt")
    assert result and result.exhaustive and result.count == 256**result.inputs.dtype.itemsize
    assert 0.4 < result.max_ulp <= 0.5 and result.worst[0].confirmed
    assert sum(result.histogram.values()) == result.count


def test_one_wrong_input_is_found_and_measured():
    result = sweep.check(
        planted(rounded(np.tanh), 0x3C00, 0.75), "float16", max_ulp=1, reference="tanh"
    )
    assert not result and result.failures == 1
    worst = result.worst[0]
    assert (worst.input, worst.bits, worst.actual, worst.ok) == (1, ("0x3c00",), 0.75, False)
    assert result.max_ulp == pytest.approx((math.tanh(1) - 0.75) * 2**11)
    assert result.histogram[64] == 1 and result.worst[1].ok


@pytest.mark.parametrize(
    ("at", "value", "kind"),
    [
        (0x3C00, np.nan, Kind.NAN),
        (0x7C01, 1, Kind.NAN),  # a signalling NaN
        (0xFFFF, 1, Kind.NAN),  # the last input
        (0x3C00, np.inf, Kind.INFINITY),
        (0x7C00, 65504, Kind.INFINITY),
        (0x8000, 0, Kind.ZERO_SIGN),
        (0x0100, 0, Kind.FLUSHED_RESULT),
    ],
)
def test_no_bound_excuses_a_special_value(at, value, kind):
    result = sweep.check(planted(np.copy, at, value), "float16", max_ulp=1e30, reference="identity")
    assert not result.ok and result.failures == result.counts[kind] == 1
    assert (result.worst[0].kind, result.worst[0].bits) == (kind, (f"{at:#06x}",))
    assert kind.label in str(result)
    assert result.max_ulp == (math.inf if kind >= Kind.INFINITY else 0)
    json.dumps(result.to_json(), allow_nan=False)


def test_the_sign_of_zero_can_be_ignored():
    function = planted(np.copy, 0x8000, 0)
    assert sweep.check(function, "float16", max_ulp=0, reference="identity", ignore_zero_sign=True)


@pytest.mark.parametrize(
    ("function", "reference", "kind"),
    [
        (flush, "identity", Kind.FLUSHED_RESULT),
        (lambda x: rounded(np.log)(flush(x)), "log", Kind.FLUSHED_INPUT),
    ],
)
def test_flushes_are_counted_apart_and_fail_unless_allowed(function, reference, kind):
    strict = sweep.check(function, "float16", max_ulp=0.5, reference=reference)
    assert not strict and strict.failures == strict.flushed == strict.counts[kind] == SUBNORMALS16
    assert strict.max_ulp <= 0.5
    allowed = sweep.check(function, "float16", max_ulp=0.5, reference=reference, allow_flush=True)
    assert allowed and allowed.flushed == SUBNORMALS16 and "(allowed)" in str(allowed)


@pytest.mark.parametrize(("at", "value"), [(0x0400, 0), (0x0100, 1), (0x8100, 0), (0x0100, 2e-5)])
def test_allowing_flushes_allows_nothing_else(at, value):
    function = planted(flush, at, value)
    result = sweep.check(function, "float16", max_ulp=1, reference="identity", allow_flush=True)
    assert result.failures == 1 and result.worst[0].bits == (f"{at:#06x}",)


def test_either_operand_may_be_flushed():
    def multiply(x, y):
        wide = dtypes.widen(y)
        return rounded(np.multiply)(x, np.where(np.abs(wide) < TINY16, wide * 0, wide))

    result = sweep.check(multiply, "float8_e5m2", max_ulp=0.5, allow_flush=True)
    assert result and result.counts[Kind.FLUSHED_INPUT]


@pytest.mark.parametrize("signalling_gives", [1, np.nan])
def test_power_may_or_may_not_ignore_a_signalling_nan(signalling_gives):
    def power(x, y):
        result = rounded(lambda x, y: np.power(x * 1, y * 1))(x, y)
        result[(dtypes.bits(x) == nan) & (y == 0)] = signalling_gives
        return result

    nan = 0x7D
    assert sweep.check(power, "float8_e5m2", max_ulp=0.5)
    nan = 0x7E  # quiet
    assert sweep.check(power, "float8_e5m2", max_ulp=0.5).ok == (signalling_gives == 1)


def test_one_wrong_pair_of_integers_is_found():
    def add(x, y):
        return x + y + ((x == -7) & (y == 100))

    assert sweep.check(np.add, "int8", max_ulp=0)
    result = sweep.check(add, "int8", max_ulp=0)
    assert (result.count, result.failures, result.max_ulp) == (65536, 1, 1)
    assert result.to_json()["worst"][0]["input"] == [-7, 100]


def test_a_reference_of_ones_own_does_not_wrap():
    saturating = {"max_ulp": 0, "reference": lambda x, y: np.clip(x + y, 0, 255)}
    assert sweep.check(lambda x, y: x + np.minimum(y, ~x), "uint8", **saturating)
    assert sweep.check(np.add, "uint8", **saturating).failures == 255 * 256 // 2
    assert not sweep.check(np.add, "uint8", max_ulp=0, reference=lambda x, y: x + y)


def test_a_cast_is_scored_in_its_result_type():
    options = {"max_ulp": 0.5, "reference": "identity", "result_dtype": "bfloat16", "sample": 2000}
    assert sweep.check(lambda x: x.astype(ml_dtypes.bfloat16), "float32", **options)

    def truncate(x):
        return (x.view(np.uint32) >> 16).astype(np.uint16).view(ml_dtypes.bfloat16)

    result = sweep.check(truncate, "float32", **options)
    assert 0.99 < result.max_finite_ulp < 1
    assert result.counts[Kind.NAN] and result.counts[Kind.INFINITY]  # lost payloads and overflows


def test_a_sample_says_so():
    result = sweep.check(np.sqrt, "float32", max_ulp=0.5, sample=1000)
    assert result and not result.exhaustive and result.to_json()["exhaustive"] is False
    assert "a sample of 1,000 float32 inputs (of 4,294,967,296)" in repr(result)


def test_a_jitted_function_finds_its_reference_by_name():
    result = sweep.check(jax.jit(jnp.arctan), "bfloat16", max_ulp=1, allow_flush=True)
    assert result and result.reference == "atan"


def test_overwriting_an_operand_hides_nothing():
    def zero(x):
        x[:] = 0
        return x

    def double(x):
        x *= 2
        return x

    assert sweep.check(zero, "uint8", max_ulp=0, reference="identity").failures == 255
    assert sweep.check(double, "float16", max_ulp=0, reference=double)
    assert not sweep.check(np.copy, "float16", max_ulp=0, reference=double)


def test_mpmath_overrules_a_double_rounding():
    # In float64, this input's logarithm lies exactly between two float32 values.
    float32 = np.dtype(np.float32)
    job = Job(rounded(np.log), "log", Inputs(float32, 1), UlpSpec(float32, 0.5))
    assert job.run(range(0x41170000, 0x41180000))[1].counts[Kind.TIE] == 1
    job = Job(rounded(np.log), "log", Inputs(float32, 1), UlpSpec(float32, 0.5 + 2**-50))
    _, tally = job.run(range(0x41170000, 0x41180000))
    assert tally.failures == 0
    worst, second, *_ = worst_cases(job, tally)
    assert worst.bits == ("0x41178feb",) and 0.5 < worst.ulp < 0.500001 and not worst.ok
    assert second.ok and tally.failures == tally.histogram()[1] == 1


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: np.exp(x) - 1,
        lambda x: np.log1p(np.exp(x)),
        lambda x: np.exp(x) / (1 + np.exp(x)),
        lambda x: 0.5 * x * (1 + scipy.special.erf(x / np.sqrt(2))),
        lambda x: 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x))),
        lambda x: np.where(x < 0, x * (1 + scipy.special.erf(x.astype(np.float64))), x),
    ],
)
def test_a_reference_that_fails_in_float64_is_refused(formula):
    with pytest.raises(ValueError, match="reference is itself inaccurate in float64"):
        sweep.check(rounded(formula), "bfloat16", max_ulp=0.5, reference=formula)


@pytest.mark.parametrize(
    ("formula", "confirmed"),
    [
        (lambda x: 1 / (1 + np.exp(-x)), True),
        (lambda x: np.exp(np.exp(x)), True),
        (lambda x: np.exp(np.asarray(x)), False),
        (np.vectorize(math.erf), False),
        (lambda x: np.floor(x * 0.1) / 3, False),
    ],
)
def test_a_sound_reference_is_confirmed_where_mpmath_can_follow_it(formula, confirmed):
    result = sweep.check(rounded(formula), "bfloat16", max_ulp=0.5, reference=formula, sample=2000)
    assert result and result.worst[0].confirmed == confirmed


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (lambda x: np.tanh(dtypes.widen(x)), {}, TypeError, "returned float64, not float16"),
        (lambda x: x[:1], {}, ValueError, r"returned shape \(1,\)"),
        (lambda x: x[:, None], {}, ValueError, "returned shape"),
        (lambda x: None, {}, TypeError, "returned NoneType"),
        (lambda x: np.ma.masked_all_like(x), {}, SweepError, "masked"),
        (lambda x: sys.exit(0), {}, SweepError, "raised SystemExit"),
        (math.tanh, {}, SweepError, r"called with float16\[4096\], raised TypeError"),
        (np.tanh, {"reference": jnp.tanh}, TypeError, "reference returned float32"),
        (np.tanh, {"reference": lambda x: x.sum()}, ValueError, "reference returned shape"),
        (np.tanh, {"reference": "tahn"}, ValueError, "did you mean tan"),
        (lambda x: x, {"reference": None}, ValueError, "'<lambda>', so say which"),
        (np.tanh, {"reference": "add"}, ValueError, "function takes 1 operand, not 2"),
        (np.add, {"reference": "add", "dtype": "float32"}, ValueError, "take a sample"),
        (np.tanh, {"dtype": "int64"}, TypeError, "8, 16 or 32 bits"),
        (np.tanh, {"dtype": "int4"}, TypeError, "8, 16 or 32 bits"),
        (np.tanh, {"max_ulp": math.nan}, ValueError, "max_ulp"),
        (np.tanh, {"max_ulp": math.inf}, ValueError, "max_ulp"),
        (np.tanh, {"max_ulp": -1}, ValueError, "max_ulp"),
        (np.tanh, {"sample": 0}, ValueError, "sample must be 1 or more"),
        (np.tanh, {"sample": 0.5}, TypeError, "sample must be an integer"),
        (np.tanh, {"workers": 0}, ValueError, "workers"),
    ],
)
def test_misuse_is_an_error(function, options, error, message):
    with pytest.raises(error, match=message):
        sweep.check(function, **{"dtype": "float16", "max_ulp": 1, "reference": "tanh", **options})


FLUSH_MODE = """
#ifdef __aarch64__
void set_flush(int on) { __asm__ volatile("msr fpcr, %0" : : "r"((long)on << 24)); }
#else
void set_flush(int on) { __builtin_ia32_ldmxcsr(on ? 0x9FC0 : 0x1F80); }
#endif
"""


@pytest.mark.needs("gcc")
def test_a_cpu_left_flushing_is_an_error(tmp_path):
    build = ["gcc", "-shared", "-xc", "-", "-o", tmp_path / "mode.so"]
    subprocess.run(build, input=FLUSH_MODE, text=True, check=True)
    set_flush = ctypes.CDLL(str(tmp_path / "mode.so")).set_flush

    def sqrt(x):
        set_flush(1)
        return np.sqrt(x)

    try:
        with pytest.raises(SweepError, match="subnormals as zero"):
            sweep.check(sqrt, "float32", max_ulp=0.5, sample=100, workers=1)
    finally:
        set_flush(0)


def test_the_assertion_raises_the_report():
    assert sweep.assert_accurate(np.negative, "int8", max_ulp=0) is None
    with pytest.raises(AssertionError, match="Mismatch: negative against the reference abs on all"):
        sweep.assert_accurate(np.negative, "int8", max_ulp=0, reference="abs")


def test_memory_does_not_grow_with_the_failures():
    tracemalloc.start()
    try:
        result = sweep.check(
            np.sqrt, "float32", max_ulp=0, reference="abs", sample=2**23, workers=1
        )
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.failures > 8_000_000 and peak < 2**25  # their inputs alone would take that


@pytest.mark.parametrize(("dtype", "arity"), [("float16", 1), ("int8", 1), ("float8_e4m3fn", 2)])
def test_the_plot_marks_the_one_wrong_input(dtype, arity):
    def wrong(*operands):
        hit = np.all([operand == 1 for operand in operands], axis=0)
        return np.where(hit, operands[0] + operands[0], operands[0])

    result = sweep.check(wrong, dtype, max_ulp=0, reference=lambda x, *_: x, arity=arity)
    axes = result.plot().axes[0]
    one = dtypes.bits(np.ones(1, dtypes.element_type(dtype))).item()
    if arity == 1:
        assert axes.lines[1].get_xydata().tolist() == [[one, result.max_ulp]]
    else:
        assert axes.collections[1].get_offsets().tolist() == [[one, one]]


def test_half_an_ulp_demands_ties_to_even():
    def cast(x, nudge=0.0):
        return (x.astype(np.float64) * (1 + nudge)).astype("float8_e4m3fn")

    def ties_away(x):
        return np.where(np.abs(x) < 448, cast(x, 2.0**-30), cast(x))

    def check(function, max_ulp=0.5, reference="identity"):
        options = {"reference": reference, "result_dtype": "float8_e4m3fn"}
        return sweep.check(function, "float16", max_ulp=max_ulp, **options)

    assert check(cast) and check(ties_away, 0.501)
    for reference in "identity", lambda x: x:
        result = check(ties_away, reference=reference)
        assert (result.ok, result.failures, result.counts[sweep.Kind.TIE]) == (False, 126, 126)
    assert "126  tie rounded the wrong way" in str(result)


def test_an_integer_to_float_cast_has_ties_too():
    def check(nudge):
        options = {"reference": "identity", "result_dtype": "float16"}
        return sweep.check(lambda x: np.float16(x * nudge), "int16", max_ulp=0.5, **options)

    assert check(1.0) and not check(1 + 2.0**-30)


@pytest.mark.parametrize(
    ("name", "truth", "result_dtype"),
    [
        ("silu", lambda x: x / (1 + mpmath.exp(-x)), "bfloat16"),
        ("tanh", mpmath.tanh, "float8_e5m2"),
        ("sin", mpmath.sin, "bfloat16"),
    ],
)
def test_a_tie_that_only_float64_makes_goes_the_way_of_the_true_value(name, truth, result_dtype):
    float64 = sweep.references.NAMED[name].float64
    dtype = "float32" if name == "sin" else "bfloat16"

    def correctly_rounded(x):
        wide = x.astype(np.float64)
        values = float64(wide)
        steps = values / dtypes.ulp_size(values, dtypes.element_type(result_dtype))
        with mpmath.workprec(600):
            for row in np.flatnonzero(np.abs(steps) % 1 == 0.5):
                side = float(mpmath.sign(truth(mpmath.mpf(wide[row])) - values[row]))
                values[row] += side * abs(values[row]) * 2.0**-50
        return values.astype(result_dtype)

    options = {"max_ulp": 0.5, "reference": name, "result_dtype": result_dtype, "sample": 2**21}
    options["workers"] = 1  # mpmath has one precision for all threads
    assert sweep.check(correctly_rounded, dtype, **options)
    if name != "tanh":
        twice = sweep.check(lambda x: float64(np.float64(x)).astype(result_dtype), dtype, **options)
        assert twice.counts[Kind.TIE] >= max(twice.failures - 1, 1)  # 0 for 2^-134 may be a flush


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: np.exp(np.asarray(x)) - 1,
        lambda x: np.exp(np.asarray(x, np.float64)) - 1,
        lambda x: np.log(1 + np.exp(np.asarray(x, np.float64))),
        lambda x: np.sinh(np.array(x, float)) / np.cosh(np.array(x, float)),
        np.vectorize(lambda x: math.exp(min(x, 700)) - 1 if x < 700 else math.inf, otypes=[float]),
        pytest.param(
            lambda x: (1 - np.cos(np.asarray(x))) * 3,
            marks=pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="no longdouble"),
        ),
    ],
)
def test_a_flawed_reference_is_refused_though_mpmath_cannot_follow_it(reference):
    with pytest.raises(ValueError, match="itself inaccurate"):
        sweep.check(np.expm1, "float32", max_ulp=4, reference=reference, sample=1000)


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: np.expm1(np.asarray(x)),
        lambda x: np.rint(x * 0.1) / 0.1,
        lambda x: np.floor(x / 3 * 3),
        lambda x: np.where(np.abs(np.asarray(x)) < 1e-20, x * 0, np.tanh(np.asarray(x))),
        lambda x: np.exp(np.clip(np.asarray(x), -80, 80)),
        lambda x: np.float64(np.tanh(np.float32(x))),
    ],
)
def test_any_other_such_reference_is_said_to_be_taken_on_trust(reference):
    def function(x):
        return np.float32(reference(np.float64(x)))

    result = sweep.check(function, "float32", max_ulp=1, reference=reference, sample=1000)
    assert result.ok and result.to_json()["trusted"]
    assert "the reference <lambda> (taken on trust) on" in repr(result)
    followed = sweep.check(np.tanh, "float32", max_ulp=4, reference=np.tanh, sample=1000)
    assert "trust" not in str(followed)

"""Ops that are checked together, because some tensors were not dumped."""

import numpy as np
import pytest

from refutil import quant, tflite
from refutil.quant import Quantization
from refutil.tflite.checker import segments
from tests.support.checker import blamed, keep, network, simulate, verdicts

NETWORK, FLOATS = network(), network("float32")


def under(rule):
    return lambda call: call.with_rule(rule).result


def scaled(factor):
    return lambda call: call.result * np.float32(factor)


def jittered(call):
    """As another order of summation might leave it."""
    return np.where(call.result == 0, 0, np.nextafter(call.result, np.float32("inf")))


@pytest.mark.parametrize("profile", list(tflite.PROFILES))
def test_each_profile_passes_from_end_to_end(profile):
    result = tflite.check(NETWORK, keep(NETWORK, simulate(NETWORK, profile=profile), 5))
    assert result.ok
    assert profile in result.profiles
    assert result.ops[0].together == tuple(range(6))


def test_a_fault_is_blamed_on_its_segment_alone():
    dumps = simulate(NETWORK, {1: lambda call: call.result ^ 1})
    result = tflite.check(NETWORK, keep(NETWORK, dumps, 0, 3, 5))
    assert verdicts(result) == ["exact", *["mismatch"] * 3, "exact", "exact"]
    assert "dump tensors 6-7" in str(result)


def test_ops_after_the_last_dump_are_unchecked():
    assert blamed(tflite.check(NETWORK, keep(NETWORK, simulate(NETWORK), 2))) == [3, 4, 5]


def test_an_unsupported_op_hides_only_what_no_other_dump_covers():
    graph = NETWORK.with_op(2, name="CUSTOM:Mine")
    result = tflite.check(graph, keep(NETWORK, simulate(NETWORK), 1, 4, 5), skip="Mine")
    assert verdicts(result) == ["exact", "exact", *["unchecked"] * 3, "exact"]
    assert not result.ok


@pytest.mark.parametrize("last", [2, 4])
def test_a_rule_for_each_op_is_found(last):
    dumps = keep(NETWORK, simulate(NETWORK, {0: under(quant.FLOAT32_EVEN)}), last, 5)
    result = tflite.check(NETWORK, dumps)
    assert result.ok
    assert (result.ops[0].rules, result.profiles) == (("float32-even",), ())
    assert not tflite.check(NETWORK, dumps, profile="litert-ref")


def test_an_op_that_leads_to_two_dumps_must_follow_one_rule():
    builder = tflite.Builder()
    x = builder.input([256], "int8", Quantization(1))
    y = builder.op("QUANTIZE", x, output=Quantization(2))
    graph = builder.build(*(builder.op("MAXIMUM", y, y) for _ in range(2)))
    values = np.arange(-128, 128).astype(np.int8)
    up, even = np.int8(np.floor(values / 2 + 0.5)), np.int8(np.rint(values / 2))
    assert tflite.check(graph, {0: values, 2: even, 3: even})
    assert blamed(tflite.check(graph, {0: values, 2: up, 3: even})) == [0]


def test_a_long_segment_takes_few_runs(monkeypatch):
    def chain(size):
        builder = tflite.Builder()
        x = builder.input([size], "int8", Quantization(1))
        for step in range(12):
            x = builder.op("QUANTIZE", x, output=Quantization(2 - step % 2))
        return builder.build(x)

    graph, runs, run = chain(64), [], segments.Segment.run
    monkeypatch.setattr(segments.Segment, "run", lambda *a: runs.append(a) or run(*a))
    dumps = keep(graph, simulate(graph, {11: lambda call: call.result ^ 1}), 11)
    assert verdicts(tflite.check(graph, dumps)) == ["mismatch"] * 12
    assert len(runs) < 20


def test_floats_pass_with_rounding_noise_and_fail_with_a_small_fault():
    noisy = simulate(FLOATS, dict.fromkeys([0, 1, 2, 4], jittered))
    assert verdicts(tflite.check(FLOATS, keep(FLOATS, noisy, 5))) == ["close"] * 6
    faulty = simulate(FLOATS, {1: scaled(1.0002)})
    assert verdicts(tflite.check(FLOATS, keep(FLOATS, faulty, 5))) == ["mismatch"] * 6


def test_floats_that_are_then_floored_are_never_close():
    builder = tflite.Builder()
    x = builder.input([64], "float32")
    graph = builder.build(builder.op("FLOOR", builder.op("MUL", x, x)))
    values = np.sqrt(np.arange(64, dtype=np.float32))  # so each square is all but a whole number
    for error, verdict in (0, "exact"), (1, "unchecked"), (9, "mismatch"):
        dumps = {0: values, 2: np.floor(values**2) - error}
        assert verdicts(tflite.check(graph, dumps)) == [verdict] * 2
    values = np.arange(64, dtype=np.float32)  # these squares are exact, so no rounding excuses it
    assert verdicts(tflite.check(graph, {0: values, 2: values**2 - 1})) == ["mismatch"] * 2


def test_a_segment_that_magnifies_rounding_errors_proves_nothing():
    builder = tflite.Builder()
    x = builder.input([64], "float32")
    large = builder.constant(np.float32([3e6]))
    graph = builder.build(builder.op("SUB", builder.op("ADD", x, large), large))
    values = np.linspace(10, 20, 64, dtype=np.float32)
    assert verdicts(tflite.check(graph, {0: values, 3: values + 0.01})) == ["unchecked"] * 2


def test_an_approximation_does_not_lend_its_tolerance_to_other_ops():
    builder = tflite.Builder()
    x = builder.input([512], "int16", Quantization(2**-11))
    graph = builder.build(builder.op("TANH", builder.op("RELU", x, output=Quantization(2**-12))))
    inputs = [np.arange(512, dtype=np.int16)]
    dumps = simulate(graph, {1: lambda call: call.result + 1}, inputs=inputs)
    assert verdicts(tflite.check(graph, dumps)) == ["exact", "close"]
    assert verdicts(tflite.check(graph, keep(graph, dumps, 1))) == ["unchecked"] * 2
    dumps = simulate(graph, {1: lambda call: call.result + 40}, inputs=inputs)
    assert verdicts(tflite.check(graph, keep(graph, dumps, 1))) == ["mismatch"] * 2

"""Single ops, each between two dumps."""

import json
from dataclasses import replace

import numpy as np
import pytest

from refutil import quant, tflite
from refutil.quant import Quantization, Quantized
from tests.support.checker import blamed, network, simulate, verdicts

NETWORK = network()


def nudged(call, where=(0, 2, 3, 1)):
    result = call.result.copy()
    result[where] += np.where(result[where] > 0, -1, 1).astype(result.dtype)
    return result


def test_the_default_profile_is_exact():
    result = tflite.check(NETWORK, simulate(NETWORK))
    assert result.ok
    assert verdicts(result) == ["exact"] * 6
    assert result.conclusion == "PASS: 6 exact. Rounds as litert-ref."


@pytest.mark.parametrize(
    "alike",
    [("litert",), ("litert-arm64",), ("xnnpack", "xnnpack-arm64"), ("tflm",), ("single-rounding",)],
)
def test_other_profiles_are_explained_and_told_apart(alike):
    dumps = simulate(NETWORK, profile=alike[0])
    result = tflite.check(NETWORK, dumps)
    assert set(verdicts(result)) == {"exact", "explained"}
    assert result.profiles == alike
    for demanded in tflite.PROFILES:
        assert tflite.check(NETWORK, dumps, profile=demanded).ok == (demanded in alike)


def test_every_rule_that_fits_is_named_with_its_runtimes():
    arguments = (
        Quantized(np.int8([[2], [6]]), Quantization(0.25)),
        Quantized(np.int8([[1]]), Quantization(1)),
    )
    graph, (x,) = tflite.one_op_model("FULLY_CONNECTED", *arguments, output=Quantization(1))
    (op,) = tflite.check(graph, {0: x, "output0": [[1], [2]]}).ops
    assert "float32-even" not in op.rules
    assert op.runtimes["float64-away"] == ("litert-ref",)
    assert op.profiles == ("litert-ref", "litert", "tflm", "single-rounding", "litert-arm64")
    (op,) = tflite.check(graph, {0: x, "output0": [[0], [2]]}).ops
    assert (op.verdict, op.runtimes) == (
        "explained",
        {"float32-even": ("xnnpack", "xnnpack-arm64")},
    )


def test_a_demanded_profile_says_which_rule_fits_instead():
    result = tflite.check(NETWORK, simulate(NETWORK, profile="xnnpack"), profile="tflm")
    assert (result.ops[0].verdict, result.ops[0].rules) == ("mismatch", ("float32-even",))
    assert "fits float32-even (xnnpack, xnnpack-arm64)" in str(result)


@pytest.mark.parametrize("profile", list(tflite.PROFILES))
@pytest.mark.parametrize("position", [0, 1, 2])
def test_one_step_in_one_element_is_blamed_on_its_op_alone(profile, position):
    result = tflite.check(NETWORK, simulate(NETWORK, {position: nudged}, profile))
    assert not result
    assert blamed(result) == [position]
    assert result.ops[position].comparison.mismatch_count == 1
    assert result.ops[position].causes == ()


def test_the_report_names_the_channel():
    dumps = simulate(NETWORK, {1: lambda call: nudged(call, (..., 5))}, "xnnpack")
    assert "Where: only channel 5\n" in str(tflite.check(NETWORK, dumps))


def test_a_mixture_of_rules_within_a_tensor_fails():
    def mixed(call):
        other = call.with_rule(quant.FLOAT32_EVEN).result
        return np.concatenate([call.result[:, :3], other[:, 3:]], axis=1)

    assert blamed(tflite.check(NETWORK, simulate(NETWORK, {1: mixed}))) == [1]


def test_an_op_that_only_some_profiles_can_prepare():
    operands = [Quantized(np.int16([100, -7]), Quantization(2**-10))] * 2
    graph, inputs = tflite.one_op_model(
        "ADD", *operands, output=Quantization(2**-8), profile="tflm"
    )
    dumps = tflite.run_all(graph, inputs, "tflm")
    assert verdicts(tflite.check(graph, dumps)) == ["explained"]
    (op,) = tflite.check(graph, dumps, profile="litert-ref").ops
    assert op.verdict == "unchecked"
    assert "power-of-two" in op.reason


class TestUnsupportedAndSkipped:
    graph = NETWORK.with_op(2, name="CUSTOM:Mine")
    dumps = simulate(NETWORK)

    def test_the_ops_around_it_are_still_checked(self):
        result = tflite.check(self.graph, self.dumps)
        assert not result.ok
        assert verdicts(result) == ["exact", "exact", "unchecked", "exact", "exact", "exact"]

    @pytest.mark.parametrize("skip", ["Mine", ["CUSTOM:Mine"], [2], ["2"], ["sum"]])
    def test_skipping_it(self, skip):
        result = tflite.check(self.graph, self.dumps, skip=skip)
        assert result.ok
        assert [op.skipped for op in result.ops] == [position == 2 for position in range(6)]

    def test_skipping_excuses_no_other_op(self):
        dumps = simulate(NETWORK, {0: nudged})
        assert not tflite.check(self.graph, dumps, skip="Mine")
        assert tflite.check(self.graph, dumps, skip=["Mine", "CONV_2D"])

    @pytest.mark.parametrize("name", ["CONV", "", "6", "image"])
    def test_a_name_that_matches_no_op_is_an_error(self, name):
        with pytest.raises(ValueError, match=r"no op .* to skip"):
            tflite.check(NETWORK, self.dumps, skip=[name])

    def test_nothing_checked_is_no_pass(self):
        assert not tflite.check(NETWORK, {}, skip=range(6))
        empty = replace(NETWORK, ops=(), outputs=NETWORK.inputs)
        assert "no op was checked" in str(tflite.check(empty, {0: self.dumps[0]}))
        assert not tflite.check(empty, {0: self.dumps[0]})


def test_a_tensor_that_is_written_twice_is_refused():
    with pytest.raises(ValueError, match=r"op 1 .* writes tensor 3"):
        tflite.check(NETWORK.with_op(1, outputs=(3,)), {})


def test_json_is_strict():
    graph = network("float32")
    dumps = simulate(graph, {0: lambda call: call.result * np.float32("nan")})
    result = json.loads(json.dumps(tflite.check(graph, dumps).to_json(), allow_nan=False))
    assert result["ok"] is False
    first = result["ops"][0]
    assert [first[key] for key in ("index", "op", "verdict", "rules")] == [
        0,
        "CONV_2D",
        "mismatch",
        [],
    ]


def test_the_assertion_form():
    assert tflite.assert_correct(NETWORK, simulate(NETWORK)) is None
    with pytest.raises(AssertionError, match="FAIL: mismatch in op 2, ADD"):
        tflite.assert_correct(NETWORK, simulate(NETWORK, {2: nudged}))


@pytest.mark.parametrize("arguments", [{}, {"dumps": {}, "backend": "xnnpack"}, {"dumps": [1]}])
def test_misuse(arguments):
    with pytest.raises(TypeError):
        tflite.check(NETWORK, **arguments)


def test_an_opcode_to_skip_may_be_in_lower_case():
    graph = network()
    dumps = simulate(graph, {5: lambda call: ~call.result})
    assert not tflite.check(graph, dumps)
    assert tflite.check(graph, dumps, skip="softmax")

"""What a case asks of a kernel comes from the case itself, and a check can skip by it."""

import json
from dataclasses import replace

import numpy as np
import pytest

from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite.backends import BackendError
from refutil.tflite.vectors.features import FEATURES
from refutil.tflite.vectors.vector import vector_of
from tests.support.needs import ROOT


def ones(*shape, dtype=np.int8, scales=0.1, zero_point=0, axis=0, times=1):
    return Quantized(np.full(shape, times, dtype), Quantization(scales, zero_point, axis))


def asks(opcode, *operands, scale=1.0, **options):
    output = Quantization(scale) if isinstance(operands[0], Quantized) else None
    model, inputs = tflite.one_op_model(opcode, *operands, output=output, **options)
    return set(vector_of("groups_broadcast", model, inputs, "litert-ref", 0).asks)


IMAGE, FILTER, BIAS = ones(1, 5, 5, 4), ones(2, 3, 3, 4), np.zeros(2, np.int32)
WIDE = ones(1, 600, dtype=np.int16, times=32767)
HUGE_BIAS = np.full(2, 2**40)


@pytest.mark.parametrize(
    ("expected", "opcode", "operands", "options"),
    [
        ("", "CONV_2D", [IMAGE, FILTER, BIAS], {}),
        ("per_channel", "CONV_2D", [IMAGE, ones(2, 3, 3, 4, scales=[0.1, 0.2]), BIAS], {}),
        ("groups", "CONV_2D", [IMAGE, ones(2, 3, 3, 2), BIAS], {}),
        ("dilation", "CONV_2D", [IMAGE, FILTER, BIAS], {"dilation_w_factor": 2}),
        ("uneven_padding", "CONV_2D", [IMAGE, ones(2, 3, 2, 4), BIAS], {}),
        ("batches", "CONV_2D", [ones(2, 5, 5, 4), FILTER, BIAS], {}),
        ("activation", "CONV_2D", [IMAGE, FILTER, BIAS], {"activation": "RELU"}),
        ("no_bias", "CONV_2D", [IMAGE, FILTER], {}),
        ("left_shift", "CONV_2D", [IMAGE, FILTER, BIAS], {"scale": 0.005}),
        ("", "DEPTHWISE_CONV_2D", [ones(1, 5, 5, 2), ones(1, 3, 3, 2), BIAS], {}),
        ("depth_multiplier", "DEPTHWISE_CONV_2D", [ones(1, 5, 5, 1), ones(1, 3, 3, 2), BIAS], {}),
        ("batches", "FULLY_CONNECTED", [ones(1, 8), ones(2, 4), BIAS], {}),
        ("filter_offset", "FULLY_CONNECTED", [ones(1, 4), ones(2, 4, zero_point=3), BIAS], {}),
        ("int32_bias", "FULLY_CONNECTED", [WIDE, ones(2, 600), BIAS], {}),
        ("int64_bias", "FULLY_CONNECTED", [WIDE, ones(2, 600), HUGE_BIAS], {}),
        (
            "int64_bias int64_sums",
            "FULLY_CONNECTED",
            [WIDE, ones(2, 600, times=127), HUGE_BIAS],
            {},
        ),
        ("", "ADD", [ones(1, 3), ones(3)], {}),
        ("broadcast", "ADD", [ones(2, 3), ones(3)], {}),
        ("high_rank", "ADD", [ones(1, 1, 1, 1, 3), ones(3)], {}),
        ("power_of_two", "ADD", [ones(3, dtype=np.int16, scales=1)] * 2, {"pot_scale_int16": True}),
        ("", "BATCH_MATMUL", [ones(2, 3, 4), ones(2, 4, 5)], {}),
        ("broadcast", "BATCH_MATMUL", [ones(2, 3, 4), ones(4, 5)], {}),
        ("", "CONCATENATION", [ones(3, dtype=np.uint8)] * 2, {"scale": 0.1}),
        ("mixed_scales", "CONCATENATION", [ones(3, dtype=np.uint8)] * 2, {}),
        ("", "GATHER", [np.float32([1, 2]), np.int32([1])], {}),
        ("int64_indices", "GATHER", [np.float32([1, 2]), np.int64([1])], {}),
        ("not_finite", "NEG", [np.float32([1, np.nan])], {}),
    ],
)
def test_a_case_asks_for_just_what_it_has(expected, opcode, operands, options):
    assert asks(opcode, *operands, **options) == set(expected.split())


@pytest.mark.needs("tflm")
def test_the_features_of_an_lstm_are_what_tflm_refuses(tmp_path):
    parts = {"coupled_gates", "peepholes", "projection", "layer_norm"}
    vectors = tflite.make_vectors("UNIDIRECTIONAL_SEQUENCE_LSTM", profile="tflm")
    assert parts <= {feature for each in vectors for feature in each.asks}
    tflite.write_vectors(tmp_path, vectors)
    (found,) = tflite.check_vectors(tmp_path, "tflm").sets
    refused = {each.name for each in found.failures if isinstance(each.cause, BackendError)}
    assert refused == {each.name for each in vectors if parts & set(each.asks)}


@pytest.mark.parametrize(
    ("op", "dtype", "asking"),
    [("SVDF", "int8", []), ("LSTM", "int8", []), ("LSTM", "float32", ["relu", "relu_one_batch"])],
)
def test_an_activation_that_changes_nothing_is_not_asked_for(op, dtype, asking):
    assert [x.case for x in tflite.make_vectors(op, dtype) if "activation" in x.asks] == asking


def test_the_docs_list_every_feature():
    page = (ROOT / "docs/vectors.md").read_text(encoding="utf-8")
    assert [name for name in FEATURES if f"`{name}`" not in page] == []


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("features")
    vectors = [*tflite.make_vectors("MAXIMUM"), *tflite.make_vectors("PAD")]
    tflite.write_vectors(folder, [replace(x, case=f"n{at}") for at, x in enumerate(vectors)])
    return folder


def without_broadcasts(model, inputs):
    if len({each.size for each in inputs}) > 1 and tflite.load(model).ops[0].name == "MAXIMUM":
        raise BackendError("the shapes differ")
    return tflite.run(model, inputs)


def test_a_backend_passes_once_what_it_lacks_is_skipped(folder):
    result = tflite.check_vectors(folder, without_broadcasts)
    assert not result
    assert "the shapes differ (asks: broadcast" in str(result)
    failed = [each.name for each in result.sets[0].failures]
    result = tflite.check_vectors(folder, without_broadcasts, skip="broadcast")
    assert result
    assert set(failed) <= set(result.sets[0].skipped)
    assert str(result).endswith(f"; {len(result.sets[0].skipped)} more skipped")
    assert not tflite.check_vectors(folder, without_broadcasts, skip=["groups", "PAD"])


def test_the_command_skips_and_shows_features(cli, folder):
    done = cli(
        "check", folder, "--backend", "litert", "--skip", "broadcast", "--skip=pad", "--json"
    )
    maxima, pads = json.loads(done.out)["sets"]
    assert done.status == 0
    assert maxima["skipped"] == [name for name, x in maxima["asks"].items() if "broadcast" in x]
    assert maxima["cases"] == len(maxima["asks"]) - len(maxima["skipped"]) > 0
    assert (pads["cases"], pads["matching_profiles"]) == (0, [])


@pytest.mark.parametrize(
    ("skips", "message"),
    [(["MAXIMUM", "PAD"], "every case is skipped"), (["grops"], "cannot skip 'grops'")],
)
def test_skipping_everything_or_an_unknown_word_is_no_pass(cli, folder, skips, message):
    done = cli("check", folder, "--backend", "litert", *(f"--skip={each}" for each in skips))
    assert (done.status, message in done.err) == (2, True)

"""Published and freshly converted models, on the real runtimes and on devices with a fault."""

import os

import pytest

from refutil import tflite
from refutil.tflite.streams import random_stream
from tests.support.control_models import Device
from tests.support.needs import ZOO
from tests.support.tflite import RUNTIMES

pytestmark = pytest.mark.needs("zoo")

CONVERTED = {
    "conv1d": "16x8 dynamic f16 float int8",
    "lstm": "dynamic f16 float",
    "mobilenetv3": "dynamic f16 float int8",
    "transformer": "16x8 dynamic f16 float int8",
}
NAMES = [f"{name}_{kind}" for name, kinds in CONVERTED.items() for kind in kinds.split()] + [
    "deeplabv3_mnv2_dm05_pascal_quant",
    "dtln_model_quant_1",
    "face_detection_full_range_sparse",
    "hand_recrop",
    "keyword_scrambled",
    "kws_ref_model_float32",
    "mobilenet_v1_0.25_128_quant",
    "okay_nabu",
    "selfie_segmentation",
    "trained_lstm",
    "trained_lstm_int8",
]
ON_TFLM = {
    *("conv1d_float", "conv1d_int8", "lstm_float", "mobilenetv3_float", "mobilenetv3_int8"),
    *("hand_recrop", "keyword_scrambled", "okay_nabu", "trained_lstm", "trained_lstm_int8"),
}
STATE_OPS = {"CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"}
CUSTOM = "Convolution2DTransposeBias"
# Fewer steps than fill its state, which saturates at once.
OPTIONS = {"keyword_scrambled": {"steps": 4}, "selfie_segmentation": {"skip": CUSTOM}}


def load(name):
    (path,) = ZOO.glob(f"*/{name}.tflite")
    return tflite.load(path)


def test_no_model_is_left_out():
    assert sorted(path.stem for path in ZOO.glob("*/*.tflite")) == sorted(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_every_model_runs(name):
    graph = load(name)
    if name == "selfie_segmentation":
        with pytest.raises(tflite.UnsupportedError, match=rf"^1 unsupported op.*{CUSTOM}"):
            tflite.run(graph, tflite.random_inputs(graph))
    else:
        outputs = tflite.run(graph, tflite.random_inputs(graph))
        assert [each.shape for each in outputs] == [graph.tensors[i].shape for i in graph.outputs]


def is_refused(name, runtime):
    if runtime == "tflm":
        return name not in ON_TFLM
    # Only XNNPACK has the custom op. LiteRT aborts on a SUB whose operand has no scale.
    return name == "transformer_16x8" or (name == "selfie_segmentation" and runtime != "xnnpack")


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", NAMES)
def test_every_model_checks_clean_on_each_runtime_that_runs_it(name, runtime):
    graph = load(name)
    result = tflite.check(graph, backend=runtime, profile=runtime, **OPTIONS.get(name, {}))
    assert bool(result.error) == is_refused(name, runtime), result.error
    if runtime == "tflm" and name.startswith("conv1d") and not result.error:
        # TFLM keeps the declared batch size, and so drops half of the values.
        assert [op.op for op in result.mismatches] == ["SPACE_TO_BATCH_ND"]
    else:
        assert result.ok or result.error, result


def positions(graph):
    """The first op of each kind, or every op in a campaign."""
    kinds = {}
    for position, op in enumerate(graph.ops):
        kind = op.name, *(graph.tensors[index].dtype for index in op.outputs)
        kinds.setdefault(position if "REFUTIL_CAMPAIGN" in os.environ else kind, position)
    return [at for at in kinds.values() if graph.ops[at].name not in ("VAR_HANDLE", "CALL_ONCE")]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *((name, 1) for name in NAMES if name.startswith(("lstm", "transformer"))),
        *((name, 1) for name in ["conv1d_dynamic", "dtln_model_quant_1", "kws_ref_model_float32"]),
        *((name, 2) for name in ["trained_lstm", "trained_lstm_int8", "keyword_scrambled"]),
        ("okay_nabu", 3),
    ],
)
def test_a_fault_in_one_op_is_blamed_on_it(name, count):
    graph = load(name)
    steps = list(random_stream(graph, 0, count))
    for position in positions(graph):
        op = graph.ops[position]
        if graph.makes_weights(position):
            continue  # no runtime shows its result, so the op that reads it shares the blame
        for in_state in [False, True] if set(op.inputs) & set(graph.variables) else [False]:
            dumps = Device(position, in_state=in_state).dumps(graph, steps)
            wrong = tflite.check(graph, dumps).mismatches
            blamed = {each.index for each in wrong if not graph.makes_weights(each.index)}
            assert position in blamed, op.name
            # Nothing can be dumped between the writing of a variable and its reading.
            if op.name.endswith("_VARIABLE"):
                assert {graph.ops[at].name for at in blamed} <= STATE_OPS
            else:
                assert blamed == {position}, op.name

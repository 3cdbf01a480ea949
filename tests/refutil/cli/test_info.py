import json

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from refutil import tflite
from tests.support import control_models
from tests.support.checker import network
from tests.support.needs import MODELS, ZOO


@pytest.fixture
def info(cli, tmp_path):
    def run(graph, *flags):
        (tmp_path / "model.tflite").write_bytes(tflite.to_bytes(graph))
        status, out, err = cli("info", tmp_path / "model.tflite", *flags)
        assert (status, err) == (0, "")
        return out

    return run


def test_ops_and_tensors(info):
    rows = [line.split() for line in info(network().with_tensor(7, name="a\x1b[2J")).splitlines()]
    assert ["0", "CONV_2D", "0,1,2", "3", "padding=SAME", "activation=RELU"] in rows
    assert ["0", "input", "int8[1,6,6,3]", "108", "0.0625", "5", "image"] in rows
    assert ["7", "int8[1,6,6,8]", "288", "0.5", "-7", r"a\x1b[2J"] in rows
    assert " ".join(rows[-1]) == "refutil can run every op."


def test_what_cannot_run_is_listed_with_its_subgraph():
    graph = control_models.branching()
    inner = graph.subgraphs[0].with_op(0, name="CUSTOM:Mine")
    found = tflite.info(tflite.Graph(graph.tensors, graph.ops, (0,), graph.outputs, (inner,)))
    assert found.unsupported == {(1, 0): "no kernel"}
    assert "subgraph 1, op 0 (CUSTOM:Mine): no kernel" in str(found)
    assert list(tflite.info(network().with_op(0, options={"stride_h": 0})).unsupported) == [(0, 0)]


@pytest.mark.needs("models")
def test_it_agrees_with_litert(cli):
    path = MODELS / "kws_ref_model.tflite"
    (graph,) = json.loads(cli("info", path, "--json").out)["subgraphs"]
    details = Interpreter(str(path)).get_tensor_details()
    for ours, theirs in zip(graph["tensors"], details, strict=True):
        assert (ours["name"], ours["shape"]) == (theirs["name"], theirs["shape"].tolist())
        assert ours["dtype"] == np.dtype(theirs["dtype"]).name
        for field in "scales", "zero_points":
            stated = theirs["quantization_parameters"][field].tolist()
            assert (ours["quantization"] or {field: []})[field] == stated


@pytest.mark.needs("zoo")
def test_only_the_zoos_custom_op_is_listed(cli):
    found = {path.stem: tflite.info(path) for path in ZOO.glob("*/*.tflite")}
    assert [name for name, each in found.items() if each.unsupported] == ["selfie_segmentation"]
    for each in found.values():
        json.dumps(each.to_json(), allow_nan=False)

import numpy as np
import pytest

from refutil import tflite
from tests.support.checker import blamed, keep, network, simulate, verdicts

NETWORK = network()
DUMPS = simulate(NETWORK)


def test_names_indices_lists_and_flat_arrays():
    assert tflite.check(NETWORK, {NETWORK.tensors[i].name: d for i, d in DUMPS.items()})
    assert tflite.check(NETWORK, {np.int64(i): d.tolist() for i, d in DUMPS.items()})
    assert tflite.check(NETWORK, {f"{i:03}": d.ravel() for i, d in DUMPS.items()})
    assert tflite.check(NETWORK, {i: d.reshape(-1, d.shape[-1]) for i, d in DUMPS.items()})


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"sum": DUMPS[7]}, "dump 'sum': dump 7 also holds tensor 7"),
        ({"total": DUMPS[7]}, "'total' is neither the name of a tensor nor an index from 0 to 13"),
        ({-1: DUMPS[13]}, "neither"),
        ({14: DUMPS[13]}, "neither"),
        (
            {7: DUMPS[7].ravel()[1:]},
            r"dump 7: it holds int8\[287\], but tensor 7 is int8\[1,6,6,8\]",
        ),
        ({7: DUMPS[7].view(np.uint8)}, "it holds uint8"),
        ({9: DUMPS[9].reshape(32, 9)}, r"it holds int8\[32,9\]"),
        ({13: [300] * 90}, "dump 13: .*300"),
    ],
)
def test_bad_dumps(extra, message):
    with pytest.raises(ValueError, match=message):
        tflite.check(NETWORK, DUMPS | extra)


def test_ambiguous_names():
    with pytest.raises(ValueError, match="could be tensor 6 or tensor 7"):
        tflite.check(NETWORK.with_tensor(6, name="sum"), {"sum": DUMPS[7]})
    numbered = NETWORK.with_tensor(6, name="7")
    with pytest.raises(ValueError, match="leading 0"):
        tflite.check(numbered, {"7": DUMPS[7]})
    assert tflite.check(numbered, DUMPS)
    assert tflite.check(numbered, {f"0{index}": dump for index, dump in DUMPS.items()})


@pytest.mark.parametrize("dumps", [{}, keep(NETWORK, DUMPS), {13: DUMPS[13]}])
def test_too_few_dumps_check_nothing(dumps):
    result = tflite.check(NETWORK, dumps)
    assert not result.ok
    assert verdicts(result) == ["unchecked"] * 6


def test_a_missing_input_may_be_given_apart():
    dumps = {index: dump for index, dump in DUMPS.items() if index}
    result = tflite.check(NETWORK, dumps)
    assert blamed(result) == [0]
    assert result.ops[0].reason == "no dump of input tensor 0"
    assert tflite.check(NETWORK, dumps, inputs=[DUMPS[0]])
    with pytest.raises(ValueError, match="both among the dumps"):
        tflite.check(NETWORK, DUMPS, inputs=[DUMPS[0]])


def test_a_dumped_constant_never_replaces_the_models():
    inputs = tflite.random_inputs(NETWORK)
    assert tflite.check(NETWORK, tflite.run_all(NETWORK, inputs))
    faulty = NETWORK.with_tensor(5, data=NETWORK.tensors[5].data + 50)
    for dumps in tflite.run_all(faulty, inputs), DUMPS | {5: faulty.tensors[5].data}:
        result = tflite.check(NETWORK, dumps)
        assert blamed(result) == [1]
        assert "Tensor 5 is a constant, and its dump differs" in str(result)


def test_all_zeros_prove_nothing():
    graph, inputs = tflite.one_op_model("ADD", *np.zeros((2, 8), np.float32))
    assert verdicts(tflite.check(graph, tflite.run_all(graph, inputs))) == ["unchecked"]
    result = tflite.check(NETWORK, DUMPS | {6: np.zeros_like(DUMPS[6])})
    assert result.ops[1].verdict == "mismatch"
    assert "all zeros" in str(result)


def test_a_reused_arena_is_suspected():
    overwritten = DUMPS[3].copy()
    overwritten.ravel()[16:106] = DUMPS[12].ravel()
    result = tflite.check(NETWORK, DUMPS | {3: overwritten})
    assert "tensor 12" in result.ops[0].hint
    assert "arena" in str(result)


def test_a_copy_of_a_wrong_tensor_is_no_sign_of_reuse():
    result = tflite.check(NETWORK, simulate(NETWORK, {2: lambda call: call.result ^ 1}))
    assert blamed(result) == [2]
    assert "arena" not in str(result)

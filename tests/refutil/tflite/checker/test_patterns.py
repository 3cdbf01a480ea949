"""What is said of a wrong dump that no cause reproduces."""

import numpy as np
import pytest

from refutil import tflite
from tests.support.bring_up import network
from tests.support.checker import simulate

GRAPH = network()


def checked(change, position=1, graph=GRAPH):
    """`change(values, call)` edits the op's result, which later ops then read."""

    def wrong(call):
        values = call.result.copy()
        change(values, call)
        return values

    result = tflite.check(graph, simulate(graph, {position: wrong}))
    assert [(op.index, op.causes) for op in result.mismatches] == [(position, ())]
    return result


def patterns(change, position=1, graph=GRAPH):
    found = checked(change, position, graph).to_json()["ops"][position]["patterns"]
    return [{key: each[key] for key in each.keys() - {"description"}} for each in found]


def filled(where, value):
    return lambda values, _: values.reshape(-1).__setitem__(where, value)


def flipped(where):
    def change(values, _):
        values.reshape(-1)[where] ^= 0x55

    return change


def test_a_stale_cache_line_is_traced_to_the_tensor_that_was_there():
    def stale(values, call):
        values.reshape(-1)[96:128] = call.values("input").reshape(-1)[200:232]

    source = {"source_tensor": GRAPH.ops[0].outputs[0], "source_offset": 200}
    assert patterns(stale) == [
        {"name": "run", "offset": 96, "length": 32, "cache_line": 32, **source}
    ]
    report = str(checked(stale))
    assert "Pattern: only one run of 32 bytes is wrong, at offset 96; it fills 32-byte" in report
    assert "Cause" not in report


def test_a_run_is_counted_in_bytes():
    found = patterns(filled(slice(19, 30), 0), graph=network("float32"))
    assert found == [{"name": "run", "offset": 76, "length": 44, "byte": 0}]


def test_a_byte_that_is_right_by_chance_does_not_hide_a_cache_line():
    assert "it all but fills 64-byte cache lines, from byte 64 to 191" in str(
        checked(flipped(np.r_[65:100, 103:192]))
    )


def test_a_tail_is_what_a_vector_loop_leaves():
    assert patterns(flipped(slice(176, None)), 3) == [
        {"name": "tail", "offset": 176, "length": 4},
        {"name": "leftover", "lanes": [8, 16]},
    ]


def test_a_channel_that_was_never_written():
    unwritten = {"name": "unwritten-channels", "value": 0}
    assert patterns(filled(slice(5, None, 32), 0)) == [unwritten | {"channels": [5]}]
    assert patterns(filled(np.arange(180) % 6 >= 4, 0), 3) == [
        unwritten | {"channels": [4, 5]},
        {"name": "leftover", "lanes": [4]},
    ]


def test_an_op_that_did_nothing():
    assert patterns(filled(slice(None), 127)) == [{"name": "constant", "value": 127}]
    assert patterns(lambda values, call: np.copyto(values, call.values("input"))) == [
        {"name": "copy", "source_tensor": GRAPH.ops[0].outputs[0], "source_offset": 0}
    ]


def test_errors_of_one_step_are_counted_by_direction():
    def nudged(values, _):
        values.reshape(-1)[[3, 200, 450, 700, 941]] += np.int8([1, 1, -1, 1, 1])

    assert patterns(nudged) == [{"name": "one-step", "high": 4, "low": 1}]


@pytest.mark.parametrize(
    "where",
    [np.r_[0:32, 800:832], np.arange(7, 960, 37), slice(None), [40, 41], slice(5, None, 32)],
    ids=["two runs", "scattered", "everywhere", "too few", "a channel that varies"],
)
def test_no_pattern_is_made_up(where):
    assert patterns(flipped(where)) == []


def test_nearly_all_of_a_tensor_is_no_tail_unless_it_was_never_written():
    def scrambled(values, call):
        values.flat[32:] ^= np.random.default_rng(0).integers(1, 99, values.size - 32, np.int8)

    def unwritten(values, call):
        values.flat[32:] = 0

    assert patterns(scrambled) == []
    assert patterns(unwritten)[0]["name"] == "tail"

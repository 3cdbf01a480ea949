import json
import textwrap
from itertools import product

import numpy as np
import pytest

from refutil import tflite
from refutil.tflite.dumps import sources
from tests.support import control_models
from tests.support.checker import blamed, network, simulate, verdicts
from tests.support.control_models import Device, nudged

NETWORK = network()
FIRST, SECOND = (simulate(NETWORK, inputs=tflite.random_inputs(NETWORK, seed)) for seed in (0, 1))
FAULTY = simulate(NETWORK, {2: lambda call: nudged(call.result)})
BOOT = (
    "\xff\xfe\0\0rst:0x1 (POWERON_RESET),boot:0x13\n*** Booting v3.6.0 ***\ntensor arena: 4096\n"
    "Input tensor 0: 1 6 6 3\ntensor 13 has 90 values\nOutput tensor 13 shape: 9 10\n42\n"
    "Output tensor 0: -128 7\ntensor 13: 0x20001000\nTensor 13: dims [9, 10]\n"
)


def numbers(values, separator=" "):
    return separator.join(map(str, values.ravel().tolist()))


def plain(index, values):
    return f"tensor {index} {numbers(values)}\n"


def rows(values, width=16):
    return [values.ravel()[at : at + width] for at in range(0, values.size, width)]


def log(dumps, form=plain):
    return "".join(form(*each) for each in dumps.items())


@pytest.fixture
def check(tmp_path):
    def run(text, graph=NETWORK, name="serial.log", **options):
        (tmp_path / name).write_bytes(text.encode("latin-1"))
        return tflite.check(graph, tmp_path / name, **options)

    return run


FORMS = {
    "plain": plain,
    "crlf": lambda i, x: plain(i, x).replace("\n", "\r\n"),
    "doubled cr": lambda i, x: plain(i, x).replace("\n", "\r\r\n"),
    "cr": lambda i, x: plain(i, x).replace("\n", "\r"),
    "timestamp": lambda i, x: f"[2026-03-01 12:00:{i:02}.125] {plain(i, x)}",
    "zephyr": lambda i, x: f"[00:00:0{i}.000,000] \x1b[0m<inf> ml: {plain(i, x)}\x1b[0m",
    "esp-idf": lambda i, x: f"\x1b[0;32mI ({i * 99}) ml: tensor {i} {numbers(x)}\x1b[0m\n",
    "rtt": lambda i, x: f"00> {plain(i, x)}00> \n",
    "commas": lambda i, x: f"Tensor {i}: {numbers(x, ', ')},\n",
    "brackets": lambda i, x: f"tensor[{i}] = [{numbers(x, ',')}]\n",
    "labelled": lambda i, x: f"TENSOR_{i} (conv:0, {list(x.shape)}, size={x.size}): {numbers(x)}\n",
    "ended": lambda i, x: f"tensor {i} {numbers(x)} END\n{i}\n",
    "unsigned": lambda i, x: plain(i, x.view(np.uint8)),
    "0x": lambda i, x: f"tensor {i} {' '.join(map(hex, x.tobytes()))}\n",
    "%02x": lambda i, x: f"tensor {i}: {x.tobytes().hex(' ')}\n",
    "%02x of a char": lambda i, x: (
        f"tensor {i} " + "".join(f"{each % 2**32:02x} " for each in x.ravel().tolist()) + "\n"
    ),
    "hex string": lambda i, x: f"tensor {i} {x.tobytes().hex().upper()}\n",
    "wrapped": lambda i, x: textwrap.fill(plain(i, x), break_on_hyphens=False) + "\n",
    "a value a line": lambda i, x: f"tensor {i}\n" + numbers(x, "\r\n") + "\ndone\n7\n",
    "chunks": lambda i, x: "".join(plain(i, row) + "wifi: beacon 5\n" for row in rows(x)),
    "stamped rows": lambda i, x: (
        f"[{i}.5] <inf> Dump of tensor {i}:\n"
        + "".join(f"[{i}.{at}] <inf> {numbers(row)}\n" for at, row in enumerate(rows(x)))
    ),
    "size in a heading": lambda i, x: f"Tensor {i} ({x.size} bytes)\n{numbers(x)}\n",
    "banners": lambda i, x: f"=== Tensor {i} ===\n{numbers(x)}\n=== end of tensor {i} ===\n",
    "json": lambda i, x: json.dumps({"tensor": i, "data": x.ravel().tolist()}) + "\n",
    "indexed": lambda i, x: (
        f"tensor {i}:\n" + "".join(f"[{k}] = {v}\n" for k, v in enumerate(x.flat))
    ),
    "twice": lambda i, x: plain(i, x) * (1 + bool(i)),
    "xxd -p": lambda i, x: f"tensor {i}\n" + "".join(f"{x.tobytes().hex()}\n" for x in rows(x, 26)),
    "hexdump -C": lambda i, x: (
        f"tensor {i}\n"
        + "".join(
            f"{16 * at:08x}  {row.tobytes().hex(' ')}  |12 a|\n" for at, row in enumerate(rows(x))
        )
    ),
    "hexdump": lambda i, x: (
        f"tensor {i}:\n"
        + "".join(f"{16 * at:04x}: {row.tobytes().hex(' ')}\n" for at, row in enumerate(rows(x)))
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_ways_of_printing(check, form):
    assert check(BOOT + log(FIRST, FORMS[form])).conclusion.startswith("PASS: 6 exact")
    result = check(BOOT + log(FAULTY, FORMS[form]))
    assert blamed(result) == [2]
    assert result.ops[2].comparison.mismatch_count == 1
    assert "no checksums" in result.conclusion


@pytest.mark.parametrize(
    "text",
    [
        lambda x: " ".join(f"{each:.9g}" for each in x.ravel()),
        lambda x: " ".join(float(each).hex() for each in x.ravel()),
        lambda x: " ".join(f"{each:08x}" for each in x.ravel().view(np.uint32)),
        lambda x: " ".join(map(hex, x.ravel().view(np.uint32))),
        lambda x: x.tobytes().hex(" "),
    ],
)
def test_ways_of_printing_floats(check, text):
    graph = network("float32")
    result = check(log(simulate(graph), lambda i, x: f"tensor {i} {text(x)}\n"), graph)
    assert verdicts(result) == ["exact"] * 6


@pytest.mark.parametrize("name", ["3.txt", "capture.bin", "putty", "sum.log"])
def test_a_log_may_have_any_name(check, name):
    assert check(log(FIRST), name=name).ok


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda line: line[:-40] + "\n", "truncated"),
        (lambda line: line[:-1] + " 0\n", "holds 289 values"),
        (lambda line: line[:50] + "\0" + line[51:], "among its values"),
        (lambda line: line[:50] + "\xf8" + line[51:], "among its values"),
        (lambda line: line[:-1] + "000 300\n", "cannot hold"),
        (lambda line: line[:500] + "E (77) wdt: reset\n" + line[500:], "line 8"),
        (lambda line: line.replace("tensor", "tensr"), "stray numbers"),
        (lambda line: line.replace("tensor 9", "tensor 99"), "stray numbers"),
        (lambda line: "tensor 9:" + " ovf" * 288 + "\n", "no values follow"),
    ],
)
def test_a_damaged_line_leaves_its_own_ops_unchecked(check, damage, why):
    text = "\n\n\n" + log(FAULTY, lambda i, x: damage(plain(i, x)) if i == 9 else plain(i, x))
    result = check(text)
    assert verdicts(result) == ["exact", "exact", "mismatch", "unchecked", "unchecked", "exact"]
    assert "line 8" in result.ops[3].reason
    assert why in result.ops[3].reason


# A log that starts with the input is taken to print it first.
@pytest.mark.parametrize(
    ("start", "is_input_last"), [*product(range(6), [False, True]), (6, False)]
)
@pytest.mark.parametrize("end", range(7))
def test_the_runs_of_a_log_that_is_cut_at_both_ends_are_never_mixed(
    check, start, end, is_input_last
):
    graph, places = NETWORK, {index: index for index in FIRST}
    if is_input_last:  # as in old models, dumped in the order of their indices
        graph = tflite.Graph([*graph.tensors, graph.tensors[0]], graph.ops, [14], graph.outputs)
        graph, places[0] = graph.with_op(0, inputs=(14, *graph.ops[0].inputs[1:])), 14
    runs = [dict(sorted((places[i], x) for i, x in each.items())) for each in (FIRST, SECOND)]
    lines = (log(runs[0]) + log(runs[1]) + log(runs[0])).splitlines(keepends=True)
    text = "".join(lines[start : len(lines) - end])
    if start + end == 7:
        with pytest.raises(ValueError, match="cannot tell whether its runs start with"):
            check(text, graph)
        return
    result = check(text, graph)
    assert [each.ok for each in result.runs][1:] == [True, not end]
    assert not result.mismatches


def test_values_that_another_message_parts_from_their_name(check):
    text = log(FAULTY).replace("tensor 7 ", "tensor 7: W (12) wifi: beacon timeout\n")
    assert [op.index for op in check(text).mismatches] == [2]


def test_digits_alone_in_a_log_of_both_decimal_and_hex(check):
    graph, _ = tflite.one_op_model("MAXIMUM", np.int8([0, 0]), np.int8([0, 0]))
    first, second, result = (*graph.inputs, *graph.outputs)
    text = f"tensor {first} 0c f0\ntensor {second} -1 12\ntensor {result} 12 12\n"
    assert "decimal or in hex" in check(text, graph).ops[0].reason


@pytest.mark.parametrize("runs", [1, 2])
def test_each_op_may_print_its_inputs_too(check, runs):
    graph = tflite.Graph([*NETWORK.tensors, NETWORK.tensors[0]], NETWORK.ops, [14], NETWORK.outputs)
    graph = graph.with_op(0, inputs=(14, *graph.ops[0].inputs[1:]))
    values = FIRST | {14: FIRST[0]}
    indices = [i for op in graph.ops for i in op.inputs + op.outputs if i in values]
    result = check("".join(plain(index, values[index]) for index in indices) * runs, graph)
    assert (result.ok, len(result.runs) or 1) == (True, runs)


def test_weights_may_be_dumped_once_before_the_runs(check):
    bias = NETWORK.tensors[5].data
    for dumped, blame in (bias, []), (bias + 1, [1]):
        result = check(plain(5, dumped) + log(FIRST) + log(SECOND))
        assert [blamed(each) for each in result.runs] == [blame, []]


def test_too_few_digits_are_not_taken_for_float16(check):
    graph = network("float32")
    for form in "%f", "%g":
        text = log(simulate(graph), lambda i, x, form=form: plain(i, np.strings.mod(form, x)))
        assert f"printed with {form}?" in str(result := check(text, graph))
        assert result.ops[3].passed
        assert not any(op.in_float16 for op in result.ops)


def test_a_run_whose_input_was_lost_joins_no_other(check):
    text = log(FIRST) + log(SECOND).partition("\n")[2] + log(FIRST)
    assert [blamed(each) for each in check(text).runs] == [[], [0], []]


def test_each_run_may_be_given_its_own_input(check):
    text = "".join(log(each).partition("\n")[2] for each in (FIRST, SECOND))
    assert check(text, steps=[[FIRST[0]], [SECOND[0]]]).ok
    assert [each.ok for each in check(text, inputs=[FIRST[0]]).runs] == [True, False]


def test_the_runs_of_a_model_with_state_are_time_steps(check):
    graph = control_models.accumulating()
    steps = [tflite.random_inputs(graph, seed) for seed in range(3)]
    result = check("".join(map(log, Device().dumps(graph, steps))), graph)
    assert result.ok
    two = "".join(map(log, Device().dumps(graph, steps[:2])))
    assert "ends after 2 of the 3 runs" in str(cut_short := check(two, graph))
    assert (cut_short.ok, check(two, graph, steps=2).ok) == (False, True)
    assert "3 runs were taken as the time steps" in result.conclusion
    assert check("".join(map(log, Device(4).dumps(graph, steps))), graph).mismatches


def test_a_tensor_that_the_model_lacks_is_named(check):
    assert "Line 8 names tensor 77" in check(log(FIRST) + "tensor 77 1 2 3\n").conclusion


def test_a_file_with_no_dumps(check, monkeypatch):
    for text in "", "hello\n", log(FIRST).encode("utf-16").decode("latin-1"):
        with pytest.raises(ValueError, match=r"serial.log: it has no line from .* UTF-16"):
            check(text)
    monkeypatch.setattr(sources, "MAX_LOG_BYTES", 999)
    with pytest.raises(ValueError, match="limit"):
        check(log(FIRST))


def test_one_file_that_is_named_after_its_tensor(check):
    result = check(numbers(FIRST[3]), name="3.txt", inputs=[FIRST[0]])
    assert verdicts(result)[:2] == ["exact", "unchecked"]


def test_the_command(cli, tmp_path):
    (model := tmp_path / "model.tflite").write_bytes(tflite.to_bytes(NETWORK))
    (path := tmp_path / "serial.log").write_text(log(FAULTY) + log(SECOND))
    status, out, _ = cli("check", model, "--dumps", path)
    assert status == 1
    assert "That is run 0 of 2 in the log; run 1 passed." in out
    assert cli("check", model, "--dumps", path, "--run", -1).status == 0
    assert cli("check", model, "--dumps", path, "--dumps", path).status == 2
    assert cli("check", model, "--backend", "litert", "--run", 0).status == 2

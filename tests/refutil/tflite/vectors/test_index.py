"""The index header: it lists the whole folder, and nothing short of right outputs passes in C."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from refutil import tflite
from tests.support.folders import contents, failing_at
from tests.support.needs import ROOT, require

pytestmark = pytest.mark.needs("gcc")

INDEX = "refutil_index.h"
WARNINGS = "-Wall", "-Wextra", "-pedantic", "-Werror"
SETS = {
    "fully_connected_int16": ("FULLY_CONNECTED", "int16"),  # its bias has either of two types
    "svdf_int8": ("SVDF", "int8"),
    "softmax_float32": ("SOFTMAX", "float32"),
    "floor_float16": ("FLOOR", "float16"),
    "rfft2d_float32_to_complex64": ("RFFT2D", "float32"),
    "less_int8_to_bool": ("LESS", "int8"),
    "split_int8": ("SPLIT", "int8"),
    "pad_int8": ("PAD", "int8"),
}


def build(folder, body, *flags, compiler=("gcc", "-std=c99")):
    source = folder.parent / "test.c"
    source.write_text(f'#include "{INDEX}"\n#include <stdio.h>\nint main(void) {{ {body} }}\n')
    command = [*compiler, *WARNINGS, *flags, f"-I{folder}", source, "-o", source.with_suffix("")]
    return subprocess.run(command, capture_output=True, text=True)


def printed(folder, body, *flags):
    done = build(folder, body, *flags)
    assert done.returncode == 0, done.stderr
    return subprocess.check_output([folder.parent / "test"], text=True).split()


def each_case(table, statements):
    loop = f"for (int i = 0; i < {table}_count; i++)"
    return f"{loop} {{ const {table}_case *c = &{table}_cases[i]; {statements} }}"


def listed(folder, *tables):
    return sorted(printed(folder, "".join(each_case(x, "puts(c->name);") for x in tables)))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index") / "vectors"
    for op, dtype in SETS.values():
        vectors = tflite.make_vectors(op, dtype)
        tflite.write_vectors(folder, vectors[:3] + vectors[3:][-4:])
    return folder


@pytest.fixture
def pads(tmp_path):
    tflite.write_vectors(tmp_path / "vectors", tflite.make_vectors("PAD"))
    return tmp_path / "vectors"


def test_the_tables_list_every_case_with_its_features(made):
    vectors = tflite.read_vectors(made)
    assert listed(made, *SETS) == sorted(each.name for each in vectors)
    skipping = "if (c->asks & (REFUTIL_BROADCAST | REFUTIL_INT32_BIAS)) puts(c->name);"
    asking = sorted(x.name for x in vectors if {"broadcast", "int32_bias"} & set(x.asks))
    assert sorted(printed(made, "".join(each_case(x, skipping) for x in SETS))) == asking != []


@pytest.mark.parametrize(
    "compiler", [("g++", "-std=c++17", "-xc++"), ("arm-none-eabi-gcc", "-std=c99")], ids=str
)
def test_it_compiles_without_warnings(made, compiler):
    require("cortex-m" if "arm" in compiler[0] else "gcc")
    done = build(made, "return 0;", "-c", "-O1", compiler=compiler)
    assert done.returncode == 0, done.stderr


def test_a_row_has_the_values_of_the_cases_own_header(made):
    name = "fully_connected_int16_litert_ref_seed0_typical"
    claims = [
        f"c->filter == {name}_filter && c->filter_size == {name}_filter_size",
        f"c->filter_rank == 2 && (size_t)c->filter_shape[1] == {name}_filter_shape[1]",
        f"c->bias == {name}_bias && c->bias_itemsize == 8",
        f"c->activation_min == {name}_activation_min && c->activation_min == -32768",
        'strcmp(c->profile, "litert-ref") == 0 && strcmp(c->rule, "float64-away") == 0',
    ]
    body = f'if (!strcmp(c->name, "{name}")) printf("%d", {" && ".join(claims)});'
    assert printed(made, each_case("fully_connected_int16", body)) == ["1"]


def test_a_bias_that_no_case_has_is_still_a_member(tmp_path):
    vectors = [x for x in tflite.make_vectors("FULLY_CONNECTED") if "no_bias" in x.asks]
    tflite.write_vectors(tmp_path / "vectors", vectors[:1])
    body = 'const int32_t *bias = fully_connected_int8_cases[0].bias; printf("%d", bias == NULL);'
    assert printed(tmp_path / "vectors", body) == ["1"]


# By table: the type of the last output, its name, the others, a harmless change and wrong ones.
CHANGES = {
    "svdf_int8": ("int16_t", "output1", "c->output0,", "+= 0", ["^= 256"]),
    "less_int8_to_bool": ("bool", "output0", "", "^= 0", ["^= 1"]),
    "floor_float16": ("uint16_t", "output0", "", "+= 0", ["^= 1", "= 0x7e00"]),
    "rfft2d_float32_to_complex64": ("float", "output0", "", "+= 0", ["+= 0.5f"]),
    "softmax_float32": (
        *("float", "output0", "", "*= 1.00000012f"),
        ["+= 0.001f", "= refutil_from_bits(0x7fc00000)", "= refutil_from_bits(0x7f800000)"],
    ),
}


@pytest.mark.parametrize("flags", [["-O0"], ["-Ofast"]], ids=str)
def test_one_wrong_value_fails_a_case(made, flags):
    blocks, expected = [], []
    for table, (kind, output, others, harmless, wrong) in CHANGES.items():
        for change in harmless, *wrong:
            steps = f"""
                static {kind} y[2 * {table}_max_{output}_size];
                const size_t bytes = (size_t)(c->{output}_size * c->{output}_itemsize);
                memcpy(y, c->{output}, bytes);
                y[(bytes - 1) / sizeof *y] {change};
                const bool is_right = {table}_check(&t, c, {others} y);
                if (!is_right && t.element != c->{output}_size - 1) return 1;
            """
            verdict = 'puts(refutil_passed(&t) ? "pass" : t.failed == t.run ? "fail" : "mixed");'
            blocks.append(f"{{ static refutil_tally t; {each_case(table, steps)} {verdict} }}")
            expected.append("pass" if change == harmless else "fail")
    assert printed(made, "\n".join(blocks), *flags) == expected


@pytest.mark.parametrize("flags", [["-O0"], ["-Ofast"]], ids=str)
def test_after_poison_any_one_unwritten_value_fails_a_case(made, flags):
    blocks = []
    for table, (kind, output, others, *_) in CHANGES.items():
        steps = f"""
            static {kind} wrong[2 * {table}_max_{output}_size], y[2 * {table}_max_{output}_size];
            const size_t width = (size_t)c->{output}_itemsize;
            memcpy(wrong, c->{output}, width * (size_t)c->{output}_size);
            {table}_poison(c, {"first, " * bool(others)}wrong);
            for (size_t at = 0; at < width * (size_t)c->{output}_size; at += width) {{
                memcpy(y, c->{output}, width * (size_t)c->{output}_size);
                memcpy((char *)y + at, (char *)wrong + at, width);
                {table}_check(&t, c, {others} y);
            }}
        """
        verdict = 'printf("%d ", t.run > 0 && t.failed == t.run);'
        blocks.append(f"{{ static refutil_tally t; {each_case(table, steps)} {verdict} }}")
    body = "static int8_t first[svdf_int8_max_output0_size];" + "\n".join(blocks)
    assert printed(made, body, *flags) == ["1"] * len(CHANGES)


@pytest.mark.parametrize(
    "path", ["docs/vectors.md", "docs/cmsis-nn.md", "examples/c_kernels/test_kernels.c"]
)
def test_each_documented_loop_poisons_its_buffer(path):
    text = (ROOT / path).read_text(encoding="utf-8")
    calls = re.findall(r"_int8_(poison|check)\(", text)
    assert calls == ["poison", "check"] * text.count("_cases[i]") != []


def test_a_loop_that_checks_no_case_does_not_pass(pads):
    assert printed(pads, 'static refutil_tally t; printf("%d", refutil_passed(&t));') == ["0"]


@pytest.mark.parametrize(
    "flags",
    [["-O1"], ["-fdata-sections", "-Wl,--gc-sections"], ["-DREFUTIL_ONLY_PAD_INT8"]],
    ids=str,
)
def test_a_test_of_one_op_does_not_carry_the_others(made, flags):
    assert printed(made, each_case("pad_int8", "puts(c->name);"), *flags)
    assert b"svdf_int8" not in (made.parent / "test").read_bytes()


def test_profiles_seeds_and_released_cases_share_a_table(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "released_folder", tmp_path / "vectors")
    released = contents(folder)
    for profile, seed in ("tflm", 0), ("litert-ref", 1):
        tflite.write_vectors(folder, tflite.make_vectors("SOFTMAX", "float32", profile, seed)[:2])
    assert released.items() < contents(folder).items()
    names = [each.name for each in tflite.read_vectors(folder)]
    assert len(names) == 6
    assert listed(folder, "mul_int8", "softmax_float32") == names
    body = 'if (c->input0[2] == mul_int8_litert_ref_seed0_short_input0[2]) puts("same");'
    old_header = "-include", folder / "mul_int8_litert_ref_seed0_short.h"
    assert printed(folder, each_case("mul_int8", body), *old_header) == ["same"]


def test_commands_that_run_at_once_list_each_others_cases(tmp_path):
    folder = tmp_path / "vectors"
    command = [sys.executable, "-m", "refutil", "vectors", "PAD", "--out", folder, "--seed"]
    running = [
        subprocess.Popen([*command, seed], stdout=subprocess.PIPE, text=True) for seed in "01"
    ]
    names = [name for each in running for name in each.communicate()[0].split()]
    assert listed(folder, "pad_int8") == sorted(names)


def test_a_missing_case_stops_the_build_even_after_another_set_is_added(cli, pads):
    for path in pads.glob("*_image.*"):
        path.unlink()
    assert build(pads, "return 0;").returncode != 0
    message = "the case pad_int8_litert_ref_seed0_image is missing"
    assert message in cli("vectors", "SPLIT", "--out", pads).err
    assert message in build(pads, "return 0;").stderr
    assert tflite.write_vectors(pads, tflite.make_vectors("PAD")) == []
    assert build(pads, "return 0;").returncode == 0


def test_an_index_that_is_older_than_a_case_does_not_compile(cli, pads):
    old = (pads / INDEX).read_bytes()
    tflite.write_vectors(pads, [replace(tflite.make_vectors("PAD", seed=1)[0], seed=0)])
    (pads / INDEX).write_bytes(old)
    assert "has changed since this header was written" in build(pads, "return 0;").stderr
    assert cli("check", pads, "--backend", "litert").status == 2


def test_check_refuses_an_index_that_lacks_cases_that_were_copied_in(cli, pads, tmp_path):
    tflite.write_vectors(tmp_path / "more", tflite.make_vectors("PAD", seed=1))
    shutil.copytree(tmp_path / "more", pads, dirs_exist_ok=True)
    done = cli("check", pads, "--backend", "litert")
    assert (done.status, "refutil_index.h: it is stale" in done.err) == (2, True)
    assert cli("vectors", "PAD", "--out", pads).status == 0
    assert cli("check", pads, "--backend", "litert").status == 0


def test_an_interrupt_leaves_no_index_that_compiles_without_the_new_cases(pads, monkeypatch):
    monkeypatch.setattr(Path, "replace", failing_at(4, KeyboardInterrupt, Path.replace))
    with pytest.raises(KeyboardInterrupt):
        tflite.write_vectors(pads, tflite.make_vectors("PAD", seed=1))
    assert build(pads, "return 0;").returncode != 0


def test_an_edited_index_is_not_replaced_and_foreign_files_are_not_listed(pads):
    names = listed(pads, "pad_int8")
    (pads / "mine.tflite").write_bytes(b"mine")
    (pads / "mine.safetensors").write_bytes(b"mine")
    tflite.write_vectors(pads, [])
    assert listed(pads, "pad_int8") == names
    (pads / INDEX).write_text((pads / INDEX).read_text() + "/* mine */\n")
    before = contents(pads)
    with pytest.raises(ValueError, match=f"{INDEX}: refutil did not write this file"):
        tflite.write_vectors(pads, tflite.make_vectors("SPLIT"))
    assert contents(pads) == before

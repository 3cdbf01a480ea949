"""Text as programs print it and people save it."""

import numpy as np
import pytest

from literal import compare
from literal.c_header import render_header
from literal.files import named_arrays
from literal.files.formats import text, text_code, text_lines
from tests.support.files import read_array
from tests.support.values import corner_values, same_bits

VALUES = [[1, -2], [3, 40]]


@pytest.fixture
def read(tmp_path):
    def run(content, dtype, shape=None, name="x.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_array(tmp_path / name, dtype, shape)

    return run


@pytest.fixture
def compare_texts(cli, tmp_path):
    def run(first, second, *flags, suffix=".csv"):
        paths = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
        for path, content in zip(paths, (first, second), strict=True):
            path.write_text(content)
        return cli("compare", *paths, "--dtype", "float32", *flags)

    return run


@pytest.mark.parametrize(
    ("content", "dtype"),
    [
        ("1.0f, -2.f, 0x1.8p+1f, 4e1F", "float32"),
        ("1u -2L 3ULL 0x28u", "int32"),
        ("0x01 0xfe 0x3 0x28", "int8"),
        ("0x1 0xfffffffe 0x3 0x28", "int8"),
        ("0x1 0xFFFE 0x3 0x28", "int16"),
        (
            "// weights, 2 by 2\n#include <stdint.h>\n#define N 4\n"
            "alignas(16) const int8_t w_1[2][2] = { /* row 0,\n 7 */ {1, -2},\n {3, 40}, // 5\n};\n"
            "const unsigned int w_1_len = 4;\n",
            "int8",
        ),
        ("float w[] = {1, -2, 3, 40};", "float32"),
        ("std::vector<float> w = {1, -2, 3, 40};", "float32"),
        (repr(np.float32(VALUES)), "float32"),
        (repr(np.int64(VALUES)), "int8"),
        (repr(list(np.int8(VALUES).ravel())), "int8"),
        ("w = np.array([[1, -2], [3, 40]])", "int8"),
        ("Array([[ 1., -2.],\n       [ 3., 40.]], dtype=float32, weak_type=True)", "float32"),
        (
            "Parameter containing:\ntensor([[ 1., -2.],\n [ 3., 40.]], device='cuda:0',\n"
            " dtype=torch.bfloat16, grad_fn=<AddBackward0>)",
            "bfloat16",
        ),
        ("tf.Tensor(\n[[ 1 -2]\n [ 3 40]], shape=(2, 2), dtype=int32)", "int32"),
        (
            "<tf.Tensor: shape=(4,), dtype=int32, numpy=\narray([1, -2, 3, 40], dtype=int32)>",
            "int32",
        ),
        ("a,b\n1,-2\n3,40\n", "int8"),
        ('Results\n\n"time [s]";"Column 2"\n1;-2\n3;40', "float32"),
        ("output:\n1 -2 3 40\n", "int8"),
    ],
)
@pytest.mark.parametrize("name", ["x.txt", "x.log", "x.csv", "x.h"])
def test_text_as_programs_print_it(content, dtype, name, read):
    assert read(content, dtype, (2, 2), name).astype(float).tolist() == VALUES


def test_each_c_librarys_nan_and_infinity(read):
    found = read("-nan(ind) nan(snan) 1.#QNAN0 -1.#IND00 -1.#INF INFINITY NAN", "float32")
    assert same_bits(found, np.float32([-np.nan, np.nan, np.nan, -np.nan, -np.inf, np.inf, np.nan]))


def test_a_float_literal_in_a_double_is_rounded_as_c_rounds_it(read):
    assert read("0.1f 0.1", "float64").tolist() == [float(np.float32(0.1)), 0.1]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int32", "uint64", "bool"])
def test_our_own_header_reads_back(dtype, read):
    values = corner_values(dtype, 40)
    values = values[values == values]
    header = render_header("case", {"w": values}, {"shift": 3})
    assert same_bits(read(header, dtype, name="case.h"), values)


@pytest.mark.parametrize(
    ("content", "dtype", "words"),
    [
        (",a,b\n0,1,-2\n1,3,40\n", "int8", "pandas's index column"),
        (",0,1\n0,1,-2\n1,3,40\n", "int8", "pandas's index column"),
        ("0,1\n1,-2\n3,40\n", "int8", "first row counts from 0"),
        ("n,a,b\n0,5,-2\n1,3,40\n", "int8", "first column counts from 0"),
        ("a,b,c\n1,2,\n3,4,\n", "float32", "line 2 has 2 values, under a header of 3 names"),
        ("NA,NA\n1,2\n3,4\n", "float32", "cannot read 'NA'"),
        ('1\n""\n2\n3\n4', "float32", "line 2 has an empty field"),
        ("1 2 3 4".encode("utf-16"), "int8", "UTF-16"),
        ("1 2 3 4".encode("utf-16-le"), "int8", "UTF-16"),
        ("0x1fe 0 0 0", "int8", "int8 cannot hold 0x1fe"),
        ("0\n0\n0xfffffffe 0", "uint8", "line 3: uint8 cannot hold"),
        ("0x3c00 0 0 0", "float16", "cannot read '0x3c00'"),
        ("int a[] = {1, 2};\nint b[] = {3, 4};", "int8", r"defines 2 arrays \(a, b\)"),
        ("int a[8] = {1, 2, 3, 4};", "int8", "declares 8 values, but lists 4"),
        ("#define N 8\nint a[N] = {1, 2, 3, 4};", "int8", "declares 8 values"),
        ("int32_t a[] = {0xfe, 2, 3, 4};", "int8", "int8 cannot hold 254"),
        ("int a[] = {1 -2, 3, 4};", "int8", "lacks a comma"),
        ("ff\n10\n20\n30\n40", "uint8", "cannot read 'ff'"),
        ("int a[] = {1, 2, 3, 010};", "int8", "octal"),
        ("int a[] = {1, 2, 3, 4", "int8", "never closed"),
        ("[[1, 2, 3], [4]]", "int8", "unequal lengths"),
        ("[1, 2, , 3, 4]", "int8", "empty field"),
        ("[1] 2 3 4", "int8", "inside and outside"),
        ("array([1, 2, 3, 4], dtype=float16)", "float32", "holds float16, not float32"),
        (repr(np.arange(2000)), "int32", "left out when it was printed"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_text_that_is_not_read_names_the_cause(content, dtype, words, read):
    with pytest.raises(ValueError, match=rf"x\.csv: .*{words}"):
        read(content, dtype, (2, 2), "x.csv")


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ("1,2,3\n4,5,6", "1,2\n3,4\n5,6", "the shapes differ"),
        ("1,2,3\n4,5,6", "1,2,3,4,5,6", "the shapes differ"),
        ("[[1,2,3],[4,5,6]]", "[[1,2],[3,4],[5,6]]", "the shapes differ"),
        ("1 2 3\n4", "1\n2 3 4", "its rows are not as long"),
        ("1,2\n,\n3,4", "1,2\n3,4\n,", "its rows are not as long"),
        ("1.0,\n3.0,4.0", "1.0,3.0\n4.0,", "line 1 has an empty field"),
        ("1.0,3.0\n4.0,", "1.0,3.0\n4.0,", "line 2 has an empty field"),
        ("[1 2 3; 4 5 6]", "[1 2; 3 4; 5 6]", "the shapes differ"),
        ("int a[1][4] = {1,2,3,4};", "int a[2][2] = {1,2,3,4};", "the shapes differ"),
        ("int a[] = {1};\nfloat s = 0.5f;", "int a[] = {1};\nfloat s = 2;", "has 2, not 0.5f"),
        ("x\n1.5\n\n2.5\n", "x\n1.5\n2.5\n\n", "its rows are not as long"),
        ("1,5", "1,05", "comma inside a number"),
        ("0,5", "-0,5", "comma inside a number"),
        ("a,b\n1,2", "b,a\n1,2", "its header is not that of"),
        ("0,1\n5,6\n7,8", "5,6\n7,8", "a.csv: it holds 6 values"),
    ],
)
def test_texts_that_differ_in_their_rows_do_not_match(first, second, words, compare_texts):
    done = compare_texts(first, second)
    assert done.status in (1, 2)
    assert words in done.out + done.err


def test_two_tabs_enclose_an_empty_field(compare_texts):
    assert "empty field" in compare_texts("1\t\t3", "1\t3\t", suffix=".tsv").err


@pytest.mark.parametrize(
    ("first", "second", "flags"),
    [
        ("a,b\n1,2\n3,4\n", "1 2\n\n3 4", []),
        ("1,2,3", "1\n2\n3\n", []),
        ("1, 2, 3,\n4", "1 2 3\n4", []),
        ("1,2,3\n4,5,6", "1,2\n3,4\n5,6", ["--shape", "6"]),
    ],
)
def test_texts_with_the_same_rows_match(first, second, flags, compare_texts):
    assert compare_texts(first, second, *flags).status == 0


@pytest.mark.parametrize(
    ("name", "content", "status"),
    [
        ("x.csv", "0,1,2,3\n4,5,6,7", 0),
        ("x.csv", "0,1,2,3,4,5,6,7", 0),
        ("x.txt", "0 1 2\n3 4 5\n6 7", 0),
        ("x.csv", "0,1\n2,3\n4,5\n6,7", 2),
        ("x.txt", "0 1\n2 3\n4 5\n6 7", 2),
        ("x.txt", "[[[0 1] [2 3]] [[4 5] [6 7]]]", 2),
    ],
)
def test_rows_must_fit_the_other_files_shape(name, content, status, cli, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(8).reshape(2, 4))
    (tmp_path / name).write_text(content)
    assert cli("compare", tmp_path / "x.npy", tmp_path / name).status == status
    assert cli("compare", tmp_path / name, tmp_path / "x.npy").status == status


@pytest.mark.parametrize("width", [1, 7, 210])
@pytest.mark.parametrize("form", ["{}\n", "{},\n", "[{}],\n"])
def test_where_the_text_is_cut_into_pieces_does_not_matter(width, form, tmp_path, monkeypatch):
    values = np.random.default_rng(0).normal(size=210).astype(np.float32).reshape(-1, width)
    content = "".join(form.format(", ".join(map(str, row))) for row in values)
    (tmp_path / "x.csv").write_text(content)
    (stored,) = named_arrays.open_arrays(tmp_path / "x.csv").values()
    _, layout = stored.read_with_layout("float32", None)
    monkeypatch.setattr(text, "_CHUNK_SIZE", 37)
    monkeypatch.setattr(text_lines, "_LONG_LINE", 20)
    monkeypatch.setattr(text_code, "_PIECE_SIZE", 37)
    found, in_pieces = stored.read_with_layout("float32", values.shape)
    assert compare(values, found)
    assert in_pieces == layout
    (tmp_path / "x.csv").write_text(content + "1, oops")
    with pytest.raises(ValueError, match=f"line {len(values) + 1}: cannot read 'oops'"):
        stored.read("float32")

import re
import subprocess

import numpy as np
import pytest

from literal import ErrorSpec, compare, dtypes
from literal.c_header import render_header
from literal.files.formats import raw
from tests.support.values import corner_values

pytestmark = pytest.mark.needs("gcc")

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
COMPILERS = [["gcc", "-std=c99", "-x", "c"], ["g++", "-std=c++17", "-x", "c++"]]
both_languages = pytest.mark.parametrize("compiler", COMPILERS, ids=["c99", "c++17"])


def run_program(compiler, folder, headers, body):
    includes = "#include <stdio.h>\n"
    for number, header in enumerate(headers):
        (folder / f"{number}.h").write_text(header, encoding="ascii")
        includes += f'#include "{number}.h"\n' * 2
    (folder / "main.c").write_text(f"{includes}int main(void) {{\n{body}\nreturn 0;\n}}\n")
    subprocess.run([*compiler, *STRICT, "-fsyntax-only", "0.h"], cwd=folder, check=True)
    subprocess.run([*compiler, *STRICT, "main.c", "-o", "main"], cwd=folder, check=True)
    return subprocess.check_output([folder / "main"])


@both_languages
def test_every_type_reaches_c_bit_for_bit(compiler, tmp_path):
    arrays = {
        dtype.name: corner_values(dtype, 40).reshape(4, 10).T for dtype in dtypes.ELEMENT_TYPES
    }
    body = "".join(f"fwrite(case_{name}, sizeof case_{name}, 1, stdout);\n" for name in arrays)
    data = run_program(compiler, tmp_path, [render_header("case", arrays)], body)
    for array in arrays.values():
        read = raw.decode(data[: array.nbytes], array.dtype).reshape(array.shape)
        data = data[array.nbytes :]
        assert compare(array, read, ErrorSpec())
        numbers = ~np.isnan(dtypes.widen(array))
        assert compare(array[numbers], read[numbers])
    assert not data


@both_languages
def test_shapes_and_constants(compiler, tmp_path):
    arrays = {"w": np.ones((2, 3)), "one": np.int8(7), "none": np.ones((4, 0))}
    header = render_header("case", arrays, {"shift": -3, "low": -(2**31), "scale": 0.5})
    body = """printf("%d %d %d %d, %d %d %d, %d %d, %d %ld %g", case_w_size, case_w_rank,
        (int)case_w_shape[0], (int)case_w_shape[1], case_one_size, case_one_rank, case_one[0],
        case_none_size, (int)case_none_shape[0], 1-case_shift, (long)case_low, case_scale);"""
    printed = run_program(compiler, tmp_path, [header], body)
    assert printed == b"6 2 2 3, 1 0 7, 0 4, 4 -2147483648 0.5"


NAMES = [
    "w",
    "W",
    "w_shape",
    "w size",
    "a-b",
    "a_b",
    "a.b",
    "a_b_2",
    "",
    "é",
    "中",
    "*/ x",
    "??/\n",
]
NAMES += ["t", "assert", "cast", "MAX", "PI", "0", "x\\", "_w", "w_"]


@both_languages
def test_any_name_gives_a_valid_and_distinct_identifier(compiler, tmp_path):
    arrays = {name: np.int8(number) for number, name in enumerate(NAMES)}
    prefixes = ["case", "3 d", "static", "int8", "INT8", "M", "*/"]
    headers = [render_header(prefix, arrays, {"w": 99}) for prefix in prefixes]
    found = re.findall(r"const int8_t (\w+)\[", "".join(headers))
    body = "".join(f"putchar({name}[0]);" for name in ["case_a_b", "case_t", "case_w", *found])
    printed = run_program(compiler, tmp_path, headers, body)
    assert list(printed) == [5, 13, 0, *list(range(len(NAMES))) * len(prefixes)]

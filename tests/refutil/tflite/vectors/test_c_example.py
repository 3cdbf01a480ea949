"""examples/c_kernels passes its generated vectors, and fails them once its rounding is wrong."""

import shutil
import subprocess
import sys

import pytest

from refutil import tflite
from tests.support.needs import ROOT, require

HALF = "right > 0 ? (INT64_C(1) << (right - 1)) - (high < 0) : 0"
WRONG_ROUNDINGS = {
    "ties up": (" - (high < 0)", ""),
    "truncating shift": (HALF, "0"),
    "truncating multiply": ("(product + (INT64_C(1) << 30))", "product"),
    "single rounding": (
        "(high + half) >> right",
        "0 * half + ((product + (INT64_C(1) << (30 + right))) >> (31 + right))",
    ),
}


def make(folder):
    command = ["make", "-s", "-C", folder, f"REFUTIL={sys.executable} -m refutil", "CC=gcc"]
    return subprocess.run([*command, "CFLAGS=-O0"], capture_output=True, text=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    require("gcc")
    folder = tmp_path_factory.mktemp("example") / "c_kernels"
    shutil.copytree(ROOT / "examples/c_kernels", folder, ignore=shutil.ignore_patterns("build"))
    return folder, make(folder)


def test_the_kernels_pass(built):
    folder, done = built
    convs, subs = (len(list(folder.glob(f"build/*/{op}_*.h"))) for op in ("conv", "sub"))
    assert done.returncode == 0, done.stdout + done.stderr
    skipped = sum("high_rank" in each.asks for each in tflite.make_vectors("SUB"))
    assert done.stdout.splitlines() == [
        f"CONV_2D: {convs} of {convs} cases pass, 0 skipped",
        f"SUB: {subs - skipped} of {subs - skipped} cases pass, {skipped} skipped",
    ]


@pytest.mark.parametrize("rounding", WRONG_ROUNDINGS)
def test_a_wrong_rounding_fails_both_kernels(built, tmp_path, rounding):
    folder = shutil.copytree(built[0], tmp_path / "c_kernels")
    source, (right, wrong) = (folder / "kernels.c").read_text(), WRONG_ROUNDINGS[rounding]
    assert source.count(right) == 1
    (folder / "kernels.c").write_text(source.replace(right, wrong))
    done = make(folder)
    assert done.returncode != 0
    assert "FAIL sub_int8" in done.stdout, done.stderr
    assert "FAIL conv_2d_int8" in done.stdout

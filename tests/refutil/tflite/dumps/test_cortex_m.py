"""The firmware of docs/check.md, on a Cortex-M4 under QEMU."""

import subprocess
from pathlib import Path

import pytest

from tests.support.needs import ROOT
from tests.test_docs import BLOCK

BOARD = ROOT / "tests/support/cortex_m"


def serial_log(*flags):
    compiler = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-Os", "-nostartfiles"]
    board = [
        "--specs=nano.specs",
        "--specs=nosys.specs",
        "-T",
        BOARD / "board.ld",
        BOARD / "board.c",
    ]
    subprocess.run([*compiler, *board, *flags, "firmware.c", "-o", "firmware.elf"], check=True)
    machine = ["-M", "mps2-an386", "-display", "none", "-nic", "none", "-no-reboot"]
    subprocess.run(
        ["qemu-system-arm", *machine, "-serial", "file:serial.log", "-kernel", "firmware.elf"],
        check=True,
        timeout=60,
    )
    return "serial.log"


@pytest.mark.needs("cortex-m")
def test_the_firmware_example(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = BLOCK.findall((ROOT / "docs/check.md").read_text(encoding="utf-8"))
    exec(next(block for _, language, _, block, _ in blocks if language == "python"), {})
    source = next(block for _, _, file, block, _ in blocks if file == "firmware.c")
    assert cli("capture", "model.tflite", "--out", "dump.h").status == 0
    for function in "refutil_dump(", "refutil_dump_checksum(":
        Path("firmware.c").write_text(source.replace("refutil_dump(", function))
        status, out, _ = cli("check", "model.tflite", "--dumps", serial_log("-DPADDING=0"))
        assert status == 1
        assert "FAIL: mismatch in op 0, CONV_2D: the input is padded with 0" in out
        assert cli("check", "model.tflite", "--dumps", serial_log("-DPADDING=-20")).status == 0

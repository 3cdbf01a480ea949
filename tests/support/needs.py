"""What a test may need that a user's machine may lack."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MODELS = ROOT.parent / "shared" / "models"
ZOO = ROOT.parent / "shared" / "zoo"
TENSOR_CORES = ROOT.parent / "shared" / "tensor-cores"
DUMPS = ROOT.parent / "shared" / "dumps"
ARM64 = ROOT / ".venv" / "arm64"  # `make arm64` fills it

_PRESENT = {
    "gcc": lambda: all(shutil.which(program) for program in ("gcc", "g++", "make")),
    "cortex-m": lambda: all(map(shutil.which, ["arm-none-eabi-gcc", "qemu-system-arm"])),
    "models": MODELS.is_dir,
    "zoo": ZOO.is_dir,
    "dumps": DUMPS.is_dir,
    "arm64": lambda: (ARM64 / "installed").exists() and shutil.which("qemu-aarch64-static"),
    "tensor-cores": TENSOR_CORES.is_dir,
    "iree": lambda: importlib.util.find_spec("iree") is not None,
    "torch": lambda: importlib.util.find_spec("torch") is not None,
    "triton": lambda: importlib.util.find_spec("triton") is not None,
    "tflm": lambda: importlib.util.find_spec("tflite_micro") is not None,
}


def require(*needs):
    """Skips the running test or module if something is absent, or fails it when CI is set."""
    for need in needs:
        if not _PRESENT[need]():
            if os.environ.get("CI"):
                pytest.fail(f"needs {need}")
            pytest.skip(f"needs {need}", allow_module_level=True)


def imported(module):
    """A heavy peer, for a test file that cannot do without it."""
    require(module.partition(".")[0])
    return importlib.import_module(module)

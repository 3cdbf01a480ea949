"""LiteRT's aarch64 wheel under QEMU, as backends. `make arm64` installs it."""

import atexit
import os
import shutil
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from refutil import tflite
from refutil.tflite.backends.drivers import run_request
from refutil.tflite.backends.runtime import Runtime
from refutil.worker import Worker
from tests.support.needs import ARM64, require

DRIVERS = {"litert-arm64": "litert", "xnnpack-arm64": "xnnpack"}


class Core(NamedTuple):
    """QEMU's name for a core, and what Linux says of it, by which the runtimes pick kernels."""

    name: str
    part: int
    features: str = "fp asimd evtstrm crc32 cpuid"


A53 = Core("cortex-a53", 0xD03)
A72 = Core("cortex-a72", 0xD08)
A76 = Core("cortex-a76", 0xD0B, f"{A72.features} atomics fphp asimdhp asimdrdm asimddp")


def runtime(profile, core=A72):
    """The backend for "litert-arm64" or "xnnpack-arm64"."""
    require("arm64")
    return Runtime(DRIVERS[profile], _worker(core))


def in_float16(model, inputs):
    """A backend: XNNPACK on a core with float16 arithmetic, told that the model allows it.

    The tensors stay float32, and the ops that XNNPACK declines are computed so.
    """
    graph = tflite.load(model)
    metadata = (*graph.metadata, (b"reduced_precision_support", b"fp16accfp16"))
    return runtime("xnnpack-arm64", A76)(tflite.to_bytes(replace(graph, metadata=metadata)), inputs)


@cache
def _worker(core):
    # QEMU looks for every file under this folder first.
    root = Path(tempfile.mkdtemp(prefix="refutil-arm64-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    for name in "lib", "usr":
        (root / name).symlink_to(ARM64 / name)
    (root / "proc").mkdir()
    (root / "proc" / "cpuinfo").write_text(_cpuinfo(core))
    qemu = ["qemu-aarch64-static", "-cpu", core.name, "-L", str(root)]
    qemu += ["-E", f"PYTHONPATH={ARM64 / 'wheels'}", "-E", "OPENBLAS_NUM_THREADS=1"]
    return Worker(run_request, quiet=True, python=[*qemu, str(ARM64 / "usr/bin/python3"), "-s"])


def _cpuinfo(core):
    """LiteRT crashes on the host's, and wants an entry for each of the host's processors."""
    entry = (
        f"Features\t: {core.features}\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
        f"CPU variant\t: 0x0\nCPU part\t: {core.part:#x}\nCPU revision\t: 3\n"
    )
    return "".join(f"processor\t: {number}\n{entry}\n" for number in range(os.cpu_count()))

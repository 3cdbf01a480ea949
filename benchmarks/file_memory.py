"""Peak memory of the jobs that read and write large files, beside the size of their data."""

import os
import subprocess
import sys
import tempfile
import time

_VALUES = "np.random.default_rng(0).standard_normal(({}, 1000), np.float32)"
_SAVE = "import numpy as np; from literal import golden; golden.save({!r}, {{'x': {}}})"
_REFUTIL = "-m", "refutil"
# Each job's name, the megabytes of float32 in its data, and Python's arguments.
JOBS = [
    ("golden.save", 400, ["-c", _SAVE.format("large.safetensors", _VALUES.format(100_000))]),
    ("golden.save", 40, ["-c", _SAVE.format("x.safetensors", _VALUES.format(10_000))]),
    *(
        (
            f"export as {to}",
            40,
            [*_REFUTIL, "export", "x.safetensors", "--format", to, "--out", out],
        )
        for to, out in {"npy": "x.npy", "bin": "x.bin", "csv": "x.csv", "c": "x.h"}.items()
    ),
    ("compare .npy with .csv", 40, [*_REFUTIL, "compare", "x.npy", "x.csv"]),
    ("compare two .csv", 40, [*_REFUTIL, "compare", "x.csv", "x.csv", "--dtype", "float32"]),
]


def peak_mib(arguments: list[str], folder: str) -> float:
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL
    ) as job:
        _, status, usage = os.wait4(job.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    print("| Job | Data | Peak | Twice the data, and 200 MiB | Time |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, megabytes, arguments in JOBS:
            start = time.perf_counter()
            peak, allowed = peak_mib(arguments, folder), 2 * megabytes * 1e6 / 2**20 + 200
            seconds = time.perf_counter() - start
            sizes = f"{megabytes} MB | {peak:.0f} MiB | {allowed:.0f} MiB"
            print(f"| {name} | {sizes} | {seconds:.1f} s |")


if __name__ == "__main__":
    main()

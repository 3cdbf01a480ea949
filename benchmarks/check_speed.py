"""Times `refutil check` from dumps against `refutil run`, as commands and within one process."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import best_times
from literal.files import named_arrays
from refutil import tflite
from refutil.tflite.backends import run_backend

COMMAND = Path(sys.executable).with_name("refutil")


def command(*arguments):
    return partial(subprocess.run, [COMMAND, *arguments], check=True, stdout=subprocess.DEVNULL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a .tflite file")
    model = parser.parse_args().model
    inputs = tflite.random_inputs(model)
    dumps = run_backend("xnnpack", model, inputs)
    with tempfile.TemporaryDirectory() as folder:
        named_arrays.write_arrays(folder, {str(index): dump for index, dump in dumps.items()})
        rivals = {
            "commands": (command("check", model, "--dumps", folder), command("run", model)),
            "functions": (partial(tflite.check, model, folder), partial(tflite.run, model, inputs)),
        }
        for name, pair in rivals.items():
            check, run = best_times(*pair)
            print(
                f"{name:9}  check {check:.3f} s, run {run:.3f} s: {check / run:.1f} times as long"
            )


if __name__ == "__main__":
    main()

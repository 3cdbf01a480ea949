"""Run a TFLite model on the reference kernels.

Prints the model's outputs. With no --input, the inputs are random.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal.files import named_arrays
from literal.report.rendering import type_and_shape
from literal.report.strict_json import json_number
from refutil.cli._model import STEP, add_input_flags, read_steps
from refutil.cli._output import add_json_flag, print_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="a .tflite file")
    add_input_flags(parser)
    parser.add_argument(
        "--profile",
        metavar="P",
        default="litert-ref",
        help="whose arithmetic: litert-ref (default), litert, xnnpack, litert-arm64, "
        "xnnpack-arm64, tflm or single-rounding",
    )
    parser.add_argument(
        "--out",
        metavar="PATH",
        help="save every tensor under its index: in an .npz, a golden .safetensors or a folder",
    )
    add_json_flag(parser)


Outputs: TypeAlias = list[tuple[int, str, NDArray[Any]]]


@dataclass(frozen=True)
class _Result:
    profile: str
    steps: list[Outputs]

    def __str__(self) -> str:
        return "\n".join(
            f"time step {step}, " * (len(self.steps) > 1)
            + f"tensor {index} {name!r}: {type_and_shape(values.dtype, values.shape)}\n"
            + np.array2string(values, max_line_width=100, separator=", ")
            for step, outputs in enumerate(self.steps)
            for index, name, values in outputs
        )

    def to_json(self) -> dict[str, Any]:
        outputs = [
            {
                "index": index,
                "name": name,
                "dtype": values.dtype.name,
                "shape": list(values.shape),
                "values": [json_number(value) for value in values.ravel().tolist()],
            }
            | ({"step": step} if len(self.steps) > 1 else {})
            for step, outputs in enumerate(self.steps)
            for index, name, values in outputs
        ]
        return {"ok": True, "profile": self.profile, "outputs": outputs}


def run(args: argparse.Namespace) -> int:
    from refutil import tflite
    from refutil.tflite.runner import Runner
    from refutil.tflite.signatures import entry_point
    from refutil.tflite.streams import check_count, random_stream

    model = tflite.load(args.model)
    graph = entry_point(model, args.signature)
    Runner(graph, args.profile).validate(0)  # unsupported ops matter more than a wrong input
    provenance = {"command": "refutil run", "profile": args.profile}
    stream, count = read_steps(model, args), check_count(1 if args.steps is None else args.steps)
    if not stream:
        provenance["seed"] = args.seed or 0
        stream = list(random_stream(graph, provenance["seed"], count))
    elif len(stream) == 1:
        stream *= count
    if args.out and len(stream) > 1 and STEP not in args.out:
        raise ValueError(f"--out needs {STEP} in its name, to save each time step on its own")
    session, steps = tflite.Session(graph, args.profile), []
    for step, inputs in enumerate(stream):
        values = session.run_all(inputs)
        if args.out:
            tensors = {str(index): values[index] for index in sorted(values)}
            path, sources = args.out.replace(STEP, str(step)), [args.model, *(args.input or [])]
            named_arrays.write_arrays(path, tensors, provenance, sources)
        steps.append([(index, graph.tensors[index].name, values[index]) for index in graph.outputs])
    print_report(_Result(args.profile, steps), args)
    return 0

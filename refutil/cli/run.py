"""Run a TFLite model on the reference kernels.

Prints the model's outputs. With no --input, the inputs are random.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal.files import named_arrays
from literal.report.rendering import type_and_shape
from literal.report.strict_json import json_number
from refutil.cli._model import add_input_flags, read_inputs
from refutil.cli._output import add_json_flag, print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="a .tflite file")
    add_input_flags(parser)
    parser.add_argument(
        "--profile",
        metavar="P",
        default="litert-ref",
        help="whose arithmetic: litert-ref (default), litert, xnnpack, tflm or single-rounding",
    )
    parser.add_argument(
        "--out",
        metavar="PATH",
        help="save every tensor under its index: in an .npz, a golden .safetensors or a folder",
    )
    add_json_flag(parser)


@dataclass(frozen=True)
class _Outputs:
    profile: str
    outputs: list[tuple[int, str, NDArray[Any]]]
    ok: bool = True

    def __str__(self) -> str:
        return "\n".join(
            f"tensor {index} {name!r}: {type_and_shape(values.dtype, values.shape)}\n"
            + np.array2string(values, max_line_width=100, separator=", ")
            for index, name, values in self.outputs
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
            for index, name, values in self.outputs
        ]
        return {"ok": self.ok, "profile": self.profile, "outputs": outputs}


def run(args: argparse.Namespace) -> int:
    from refutil import tflite
    from refutil.tflite.runner import prepared

    graph = tflite.load(args.model)
    prepared(graph, args.profile)  # unsupported ops matter more than a wrong input
    provenance = {"command": "refutil run", "profile": args.profile}
    if args.input:
        inputs = read_inputs(graph, args.input)
    else:
        provenance["seed"] = args.seed or 0
        inputs = tflite.random_inputs(graph, provenance["seed"])
    values = tflite.run_all(graph, inputs, args.profile)
    if args.out:
        tensors = {str(index): values[index] for index in sorted(values)}
        named_arrays.write_arrays(args.out, tensors, provenance, [args.model, *(args.input or [])])
    outputs = [(index, graph.tensors[index].name, values[index]) for index in graph.outputs]
    return print_result(_Outputs(args.profile, outputs), args)

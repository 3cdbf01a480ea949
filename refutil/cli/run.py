"""Run a TFLite model on the reference kernels, or find a StableHLO program's true results.

Prints the outputs, and for a program their tolerances. With no --input, the inputs are random.
"""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import Bounded, dtypes, golden
from literal.dtypes import DType
from literal.files import named_arrays
from literal.files.atomic import names_a_folder, refuse_to_replace, write_atomically
from literal.report.rendering import type_and_shape
from literal.report.strict_json import json_number
from refutil.cli import _program
from refutil.cli._model import STEP, add_input_flags, read_steps
from refutil.cli._output import add_json_flag, print_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", type=Path, help="a .tflite file, or a StableHLO program"
    )
    add_input_flags(parser)
    parser.add_argument(
        "--profile",
        metavar="P",
        help="whose arithmetic: litert-ref (default), litert, xnnpack, litert-arm64, "
        "xnnpack-arm64, tflm or single-rounding",
    )
    parser.add_argument(
        "--out",
        metavar="PATH",
        help="save every tensor under its index: in an .npz, a golden .safetensors or a folder; "
        "for a program, save its inputs, results and tolerances in a golden .safetensors",
    )
    _program.add_tolerance_flags(parser).add_argument(
        "--precision", metavar="FORMAT", help="allow for dot operands in this format, such as tf32"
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
            _array_json(index, name, values.dtype, values)
            | ({"step": step} if len(self.steps) > 1 else {})
            for step, outputs in enumerate(self.steps)
            for index, name, values in outputs
        ]
        return {"ok": True, "profile": self.profile, "outputs": outputs}


@dataclass(frozen=True)
class _Truth:
    seed: int | None
    results: Sequence[Bounded]

    def __str__(self) -> str:
        return "\n".join(
            f"result {index}: {type_and_shape(each.dtype, each.shape)}, {_tolerance(each)}\n"
            + np.array2string(_shown(each), max_line_width=100, separator=", ")
            for index, each in enumerate(self.results)
        )

    def to_json(self) -> dict[str, Any]:
        outputs = [
            _array_json(index, f"output{index}", each.dtype, each.value)
            | {"tolerances": [json_number(x) for x in each.tolerance.ravel().tolist()]}
            for index, each in enumerate(self.results)
        ]
        return {"ok": True, "seed": self.seed, "outputs": outputs}


def _tolerance(truth: Bounded) -> str:
    widest = truth.tolerance.max(initial=0)
    return f"with tolerances of up to {widest:.2g}" if widest else "exact"


def _shown(truth: Bounded) -> NDArray[Any]:
    return dtypes.round_to(truth.value, truth.dtype)


def _array_json(index: int, name: str, dtype: DType, values: NDArray[Any]) -> dict[str, Any]:
    return {
        "index": index,
        "name": name,
        "dtype": dtype.name,
        "shape": list(values.shape),
        "values": [json_number(value) for value in values.ravel().tolist()],
    }


def run(args: argparse.Namespace) -> int:
    if _program.is_program(args.model):
        _program.refuse_flags(args, ["steps", "signature", "profile"], "a StableHLO program")
        return _run_program(args)
    own = ["precision", "accumulate", "intermediates", "floor"]
    _program.refuse_flags(args, own, "a TFLite model")
    return _run_model(args, "litert-ref" if args.profile is None else args.profile)


def _run_program(args: argparse.Namespace) -> int:
    if args.out is not None:
        if names_a_folder(args.out) or Path(args.out).suffix.lower() != golden.SUFFIX:
            raise ValueError(
                f"{args.out}: only a golden holds tolerances, so name a {golden.SUFFIX} file; "
                "refutil export converts that to other formats"
            )
        refuse_to_replace([args.out], [args.model, *(args.input or [])])
    arguments, options = _program.read_inputs(args), _program.tolerance_options(args)
    from refutil.numerics.error_model import ErrorModel
    from refutil.stablehlo.subject import Subject

    floor = options.pop("floor")
    subject = Subject.of(args.model, arguments, ErrorModel(**options), floor, seed=args.seed)
    if doubt := subject.doubt():
        print(f"refutil run: warning: {doubt}; --input gives it your own", file=sys.stderr)
    if args.out is not None:
        write_atomically(args.out, subject.case("refutil run").golden())
    print_report(_Truth(subject.seed, subject.reference.results), args)
    return 0


def _run_model(args: argparse.Namespace, profile: str) -> int:
    from refutil import tflite
    from refutil.tflite.runner import Runner
    from refutil.tflite.signatures import entry_point
    from refutil.tflite.streams import check_count, random_stream

    model = tflite.load(args.model)
    graph = entry_point(model, args.signature)
    Runner(graph, profile).validate(0)  # unsupported ops matter more than a wrong input
    provenance: dict[str, Any] = {"command": "refutil run", "profile": profile}
    stream, count = read_steps(model, args), check_count(1 if args.steps is None else args.steps)
    if not stream:
        provenance["seed"] = args.seed or 0
        stream = list(random_stream(graph, provenance["seed"], count))
    elif len(stream) == 1:
        stream *= count
    if args.out and len(stream) > 1 and STEP not in args.out:
        raise ValueError(f"--out needs {STEP} in its name, to save each time step on its own")
    session, steps = tflite.Session(graph, profile), []
    for step, inputs in enumerate(stream):
        values = session.run_all(inputs)
        if args.out:
            tensors = {str(index): values[index] for index in sorted(values)}
            path, sources = args.out.replace(STEP, str(step)), [args.model, *(args.input or [])]
            named_arrays.write_arrays(path, tensors, provenance, sources)
        steps.append([(index, graph.tensors[index].name, values[index]) for index in graph.outputs])
    print_report(_Result(profile, steps), args)
    return 0

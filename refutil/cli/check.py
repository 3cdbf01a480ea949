"""Find the op of a TFLite model that a device gets wrong, and name the cause.

Recomputes each op from the device's own inputs to it, under every known rounding rule. The
tensors come from dumps, or from running the model on a backend.
"""

import argparse
from pathlib import Path

from refutil.cli._output import add_json_flag, print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path, help="a .tflite file")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--dumps",
        metavar="PATH",
        type=Path,
        help="an archive or a folder of files, each named by a tensor's index or name",
    )
    source.add_argument("--backend", metavar="B", help="litert-ref, litert, xnnpack or tflm")
    given = parser.add_mutually_exclusive_group()
    given.add_argument(
        "--input",
        metavar="FILE",
        type=Path,
        action="extend",
        nargs="+",
        help="a file for each of the model's inputs, in order",
    )
    given.add_argument("--seed", type=int, metavar="N", help="of a backend's random inputs (0)")
    add("--profile", metavar="P", help="pass only this profile's rounding, such as tflm")
    add(
        "--skip",
        metavar="OP",
        action="append",
        default=[],
        help="an opcode, op index or output name that may be unchecked or wrong; repeatable",
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from literal.files import read_array
    from refutil import tflite

    if args.dumps and args.seed is not None:
        raise ValueError("--seed is for --backend: dumps bring their own inputs")
    graph = tflite.load(args.model)
    inputs = None
    if args.input:
        tensors = [graph.tensors[index] for index in graph.inputs]
        if len(args.input) != len(tensors):
            raise ValueError(f"the model takes {len(tensors)} input(s), got {len(args.input)}")
        inputs = [read_array(f, t.dtype, t.shape) for f, t in zip(args.input, tensors, strict=True)]
    result = tflite.check(
        graph,
        args.dumps,
        backend=args.backend,
        inputs=inputs,
        seed=args.seed or 0,
        profile=args.profile,
        skip=args.skip,
    )
    return print_result(result, args)

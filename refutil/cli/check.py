"""Find the op of a TFLite model that a device gets wrong, and name the cause.

Recomputes each op from the device's own inputs to it, under every known rounding rule. The
tensors come from dumps, or from running the model on a backend.

Given a folder from `refutil vectors`, it runs every case on the backend and names the rule that
the backend follows for each op. It exits 0 only if every case gives its stored output.
"""

import argparse
from pathlib import Path

from refutil.cli._model import add_input_flags, for_each_step, read_steps
from refutil.cli._output import add_json_flag, print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path, help="a .tflite file, or a folder of vectors")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--dumps",
        metavar="PATH",
        type=Path,
        action="append",
        help="a serial log, the output of TFLM's layer_by_layer, or an archive or a folder of "
        "files that are each named by a tensor's index or name; "
        "for a model that keeps state, repeat it for each time step, or put {step} in its name",
    )
    source.add_argument("--backend", metavar="B", help="litert-ref, litert, xnnpack or tflm")
    add(
        "--run",
        metavar="N",
        type=int,
        dest="logged_run",
        help="check only this run of a log, counting from 0; -1 is the last",
    )
    add_input_flags(parser)
    add("--profile", metavar="P", help="pass only this profile's rounding, such as tflm")
    add(
        "--precision",
        metavar="TYPE",
        help="float16 if the device computes float32 ops so, as GPU delegates do (default float32)",
    )
    add(
        "--skip",
        metavar="OP",
        action="append",
        default=[],
        help="an opcode, op index or output name that may be unchecked or wrong; for vectors, "
        "an opcode or a feature such as groups, whose cases are left out; repeatable",
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from refutil import tflite

    if args.model.is_dir():
        given = args.dumps, args.input, args.seed, args.steps, args.signature, args.precision
        if any(each is not None for each in (*given, args.logged_run)):
            raise ValueError("a folder of vectors takes only --backend, --profile, --skip, --json")
        found = tflite.check_vectors(args.model, args.backend, args.profile, skip=args.skip)
        return print_result(found, args)
    if args.dumps and args.seed is not None:
        raise ValueError("--seed is for --backend: dumps bring their own inputs")
    graph = tflite.load(args.model)
    stream = read_steps(graph, args)
    result = tflite.check(
        graph,
        args.dumps and for_each_step(args.dumps),
        backend=args.backend,
        inputs=stream[0] if len(stream) == 1 else None,
        steps=stream if len(stream) > 1 else args.steps,
        seed=args.seed or 0,
        profile=args.profile,
        precision="float32" if args.precision is None else args.precision,
        signature=args.signature,
        skip=args.skip,
        run=args.logged_run,
    )
    return print_result(result, args)

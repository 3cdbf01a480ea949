"""Find the op of a TFLite model or a StableHLO program that a backend gets wrong.

For a model, it recomputes each op from the device's own inputs to it, under every known rounding
rule. The tensors come from dumps, or from running the model on a backend.

Given a folder from `refutil vectors`, it runs every case on the backend and names the rule that
the backend follows for each op. It exits 0 only if every case gives its stored output.

Given a StableHLO program, it runs that on the backend and judges the results by the program's own
truth. It names the first op at fault, and --reduce shrinks a failure to a bug report.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from refutil.cli import _program
from refutil.cli._model import add_input_flags, for_each_step, read_steps
from refutil.cli._output import add_json_flag, print_result

if TYPE_CHECKING:
    from refutil.stablehlo.result import ProgramResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        metavar="MODEL",
        type=Path,
        help="a .tflite file, a folder of vectors, or a StableHLO program as text, bytecode or "
        "a jax.export artifact",
    )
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
    source.add_argument(
        "--backend",
        metavar="B",
        help="litert-ref, litert, xnnpack or tflm; "
        "for a program, xla, xla:PLATFORM, iree or MODULE:FUNCTION",
    )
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
        help="float16 if the device computes float32 ops so, as GPU delegates do (default "
        "float32); for a program, the format of dot and convolution operands, such as tf32",
    )
    add(
        "--skip",
        metavar="OP",
        action="append",
        default=[],
        help="an opcode, op index or output name that may be unchecked or wrong; for vectors, "
        "an opcode or a feature such as groups, whose cases are left out; for a program, the index "
        "of a result; repeatable",
    )
    add = _program.add_tolerance_flags(parser).add_argument
    add("--timeout", type=float, metavar="S", help="seconds to compile and run it (default 120)")
    add(
        "--results-only",
        action="store_const",
        const=True,
        help="do not also try each op by itself, which finds errors that later ops hide",
    )
    add("--reduce", metavar="OUT", help="write the fewest ops that still fail into this folder")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    is_for_programs = (args.backend or "").partition(":")[0] in ("xla", "iree")
    if _program.is_program(args.model) or (is_for_programs and args.model.suffix != ".tflite"):
        return _check_program(args)
    own = ["accumulate", "intermediates", "floor", "timeout", "results_only", "reduce"]
    _program.refuse_flags(args, own, "a TFLite model or its vectors")
    return _check_model(args)


def _check_program(args: argparse.Namespace) -> int:
    others = ["dumps", "logged_run", "steps", "signature", "profile"]
    _program.refuse_flags(args, others, "a StableHLO program")
    arguments = _program.read_inputs(args)
    from refutil.stablehlo.cases import check_folder
    from refutil.stablehlo.checker import check

    if args.reduce is not None:
        check_folder(args.reduce, args.input or [])
    result = check(
        args.model,
        *arguments,
        backend=args.backend,
        skip=args.skip,
        seed=args.seed,
        timeout=args.timeout,
        each_op=not args.results_only,
        reduce=args.reduce,
        **_program.tolerance_options(args),
    )
    return print_result(replace(result, notes=(*result.notes, *_advice(result, args))), args)


def _advice(result: "ProgramResult", args: argparse.Namespace) -> Iterator[str]:
    if flags := [f"--{name} {chosen}" for name, chosen in result.would_match_with.items()]:
        yield f"On the command line, that lower precision is {' or '.join(flags)}."
    if result.verdict == "inconclusive" and result.seed is not None:
        yield "--input gives it your own inputs, and --seed draws others."
    if result.verdict in ("mismatch", "crashed") and args.reduce is None:
        yield "--reduce OUT shrinks the program to the fewest ops that still fail."
    if result.case is None and args.reduce is not None:
        yield "There is no mismatch or crash to reduce, so nothing was written."


def _check_model(args: argparse.Namespace) -> int:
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
        precision=args.precision,
        signature=args.signature,
        skip=args.skip,
        run=args.logged_run,
    )
    return print_result(result, args)

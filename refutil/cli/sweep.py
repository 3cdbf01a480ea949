"""Run a function on every input of a type, and score it in ULPs.

FUNCTION takes one or two 1-D NumPy arrays and returns an array of the same shape and type.
It gets tensors if it is PyTorch's own, or if the type is spelled like torch.bfloat16.
MODULE may be a file in the working directory.
"""

import argparse
import sys
from pathlib import Path

from literal.report.figures import plot_format
from refutil.cli._output import add_json_flag, print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("function", metavar="MODULE:FUNCTION")
    add(
        "--dtype",
        required=True,
        metavar="T",
        help="a float or integer type of 8, 16 or 32 bits, or float64 with --sample",
    )
    add("--max-ulp", required=True, type=float, metavar="N", help="the largest error that passes")
    add(
        "--reference",
        metavar="NAME",
        help="a named reference, or a MODULE:FUNCTION in float64 (default: the function's name)",
    )
    add("--sample", type=int, metavar="N", help="only N inputs, the special values among them")
    add("--allow-flush", action="store_true", help="accept zero for a subnormal input or result")
    add("--ignore-zero-sign", action="store_true", help="accept either zero for the other")
    add("--result-dtype", metavar="T", help="the type that the function returns, if it differs")
    add("--arity", type=int, choices=(1, 2), help="the number of operands, if no signature shows")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, metavar="N", help="processes (default: one a core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    add("--timeout", type=float, metavar="S", help="seconds that one call may take (default 120)")
    add("--plot", type=Path, metavar="FILE", help="draw error against input (.png, .svg, .pdf)")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from refutil.processes.loading import Imported
    from refutil.sweep import SweepError, check, dask_executor, process_executor
    from refutil.sweep.job import DEFAULT_TIMEOUT

    if args.plot:
        plot_format(args.plot)  # a bad path must not show only after a long sweep
    local = args.scheduler is None
    sys.path.insert(0, folder := str(Path.cwd()))
    try:
        function, reference = Imported(args.function, by_name=local), args.reference
        if ":" in (reference or ""):
            reference = Imported(reference, by_name=local)
        workers = process_executor(args.workers) if local else dask_executor(args.scheduler)
        with workers as executor:
            result = check(
                function,
                args.dtype,
                max_ulp=args.max_ulp,
                reference=reference,
                sample=args.sample,
                allow_flush=args.allow_flush,
                ignore_zero_sign=args.ignore_zero_sign,
                result_dtype=args.result_dtype,
                arity=args.arity,
                executor=executor,
                timeout=DEFAULT_TIMEOUT if args.timeout is None else args.timeout,
            )
    except SweepError as error:
        raise ValueError(f"no verdict: {error}") from error
    finally:
        sys.path.remove(folder)
    status = print_result(result, args)
    if args.plot:
        result.plot(args.plot)
    return status

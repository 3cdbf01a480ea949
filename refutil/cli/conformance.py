"""Try a backend on every StableHLO op, in every type that the op takes.

It prints a table of op against type. The run passes if some case is right, and every case that is
wrong, refused or crashed is in the file of known failures. With --out it runs no backend, and
writes the cases as programs and goldens.
"""

import argparse
import json
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from literal.extras import import_extra
from refutil.cli._output import add_json_flag, print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, job = parser.add_argument, parser.add_mutually_exclusive_group(required=True).add_argument
    job("--backend", metavar="B", help="xla, xla:PLATFORM, iree or MODULE:FUNCTION")
    job("--out", type=Path, metavar="DIR", help="write each case as a program and a golden")
    job("--list", action="store_true", help="print the names of the cases")
    add("--full", action="store_true", help="try every form of each op in every type")
    for name, example in ("op", "'reduce*'"), ("type", "f32,int8"), ("case", "'*-large'"):
        add(
            f"--{name}",
            action="extend",
            type=lambda text: [each.strip() for each in text.split(",")],
            default=[],
            metavar="NAMES",
            help=f"only these {name}s: names or patterns, such as {example}",
        )
    add("--seed", type=int, default=0, metavar="N", help="draw other values (default 0)")
    add("--known", metavar="FILE", help="failures that do not fail the run")
    add("--update-known", action="store_true", help="make that file list this run's failures")
    add("--reduce", type=Path, metavar="DIR", help="write a reduced case for each new failure")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, metavar="N", help="processes (default: one a core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    add("--timeout", type=float, metavar="S", help="seconds that one case may take (default 120)")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    for package in "jax", "scipy":
        import_extra(package, "stablehlo")
    from refutil.stablehlo import conformance
    from refutil.sweep import SweepError, dask_executor

    if not args.backend and (args.known or args.update_known or args.reduce or args.timeout):
        raise ValueError("--known, --update-known, --reduce and --timeout need --backend")
    chosen: dict[str, Any] = {
        "full": args.full,
        "ops": args.op,
        "types": args.type,
        "cases": args.case,
    }
    if args.list:
        names = conformance.case_names(**chosen)
        print(json.dumps({"cases": names}, indent=2) if args.json else "\n".join(names))
        return 0
    try:
        with dask_executor(args.scheduler) if args.scheduler else nullcontext() as executor:
            chosen |= {"seed": args.seed, "executor": executor, "workers": args.workers}
            return _write(args, chosen) if args.out else _run(args, chosen)
    except SweepError as error:
        raise ValueError(f"no verdict: {error}") from error


def _run(args: argparse.Namespace, chosen: dict[str, Any]) -> int:
    from refutil.stablehlo import conformance

    result = conformance.run(
        args.backend,
        known=args.known,
        update_known=args.update_known,
        reduce=args.reduce,
        timeout=args.timeout,
        **chosen,
    )
    return print_result(result, args)


def _write(args: argparse.Namespace, chosen: dict[str, Any]) -> int:
    from refutil.stablehlo import conformance

    folders = conformance.write(args.out, **chosen)
    summary = f"Wrote {len(folders):,} case{'s' * (len(folders) != 1)} to {args.out}"
    print(json.dumps({"folders": list(map(str, folders))}, indent=2) if args.json else summary)
    return 0

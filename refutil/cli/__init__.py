"""The `refutil` command.

Each public module here is a subcommand: its docstring is the help, `add_arguments(parser)`
declares its flags and `run(args)` returns the exit status.
"""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence

from literal.extras import MissingExtraError

BAD_INPUT = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 on a match, 1 on a mismatch and 2 on bad input."""
    args = _parser().parse_args(argv)
    try:
        return int(args.run(args))
    except (ValueError, TypeError, OSError, MemoryError, MissingExtraError) as error:
        print(f"refutil {args.command}: error: {_one_line(error)}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print(f"refutil {args.command}: interrupted", file=sys.stderr)
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="refutil",
        description="Reference results, comparisons and golden values for ML kernels.",
        epilog="Exit status: 0 on a match, 1 on a mismatch, 2 on bad input.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(__path__):
        if found.name.startswith("_"):
            continue
        module = importlib.import_module(f"{__name__}.{found.name}")
        description = module.__doc__ or ""
        command = commands.add_parser(
            found.name, help=description.partition("\n")[0], description=description
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split()) or type(error).__name__

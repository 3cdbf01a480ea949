"""Prints a result in the same way for every command."""

import argparse
import json
from typing import Any, Protocol


class Result(Protocol):
    @property
    def ok(self) -> bool: ...

    def to_json(self) -> dict[str, Any]: ...


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def print_result(result: Result, args: argparse.Namespace, **more: object) -> int:
    """Prints `result`, with `more` fields if as JSON, and returns the exit status."""
    print(json.dumps(result.to_json() | more, indent=2, allow_nan=False) if args.json else result)
    return 0 if result.ok else 1

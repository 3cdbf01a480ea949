"""Prints a result in the same way for every command."""

import argparse
import json
from typing import Any, Protocol


class Report(Protocol):
    def to_json(self) -> dict[str, Any]: ...


class Result(Report, Protocol):
    @property
    def ok(self) -> bool: ...


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def print_report(report: Report, args: argparse.Namespace, **more: object) -> None:
    """With `more` fields if as JSON."""
    print(json.dumps(report.to_json() | more, indent=2, allow_nan=False) if args.json else report)


def print_result(result: Result, args: argparse.Namespace, **more: object) -> int:
    """As `print_report`, and returns the exit status."""
    print_report(result, args, **more)
    return 0 if result.ok else 1

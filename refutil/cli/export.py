"""Convert a golden file to a C header, or to .npy, .csv or .bin files."""

import argparse
import sys
from pathlib import Path

from literal import exporting
from literal.files import named_arrays


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("golden", metavar="GOLDEN", type=Path)
    parser.add_argument("--format", required=True, choices=["c", *named_arrays.WRITERS])
    parser.add_argument(
        "--out",
        required=True,
        metavar="PATH",
        help="a folder; or a file, for the header or for a golden's only array",
    )


def run(args: argparse.Namespace) -> int:
    if args.format == "c":
        exporting.export_header(args.golden, args.out)
    elif left_out := exporting.export_arrays(args.golden, args.out, args.format):
        print(f"{args.out} cannot hold {left_out}; export to a folder to keep it", file=sys.stderr)
    return 0

"""List a TFLite model's ops and tensors, and the ops that refutil cannot run."""

import argparse
from pathlib import Path

from refutil.cli._output import add_json_flag, print_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="a .tflite file")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from refutil import tflite

    print_report(tflite.info(args.model), args)
    return 0

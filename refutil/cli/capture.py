"""Write a C header with which firmware prints a TFLite model's tensors for `refutil check`.

The header is C99 and allocates nothing. It prints numbered and checksummed lines through your
putchar, computes a test input, and can print only a checksum for each tensor.
"""

import argparse
from pathlib import Path

from literal.files.atomic import refuse_to_replace, write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path, help="a .tflite file")
    add("--out", metavar="FILE", required=True, help="the header to write, such as dump.h")
    add("--signature", metavar="NAME", help="an entry point other than the main")


def run(args: argparse.Namespace) -> int:
    from refutil import tflite

    refuse_to_replace([args.out], [args.model])
    header = tflite.capture_header(args.model, signature=args.signature)
    write_atomically(args.out, header.text.encode())
    print(header)
    return 0

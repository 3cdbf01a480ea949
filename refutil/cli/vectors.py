"""Write directed test vectors for a TFLite op: models, golden files and C headers.

Prints the name of each case. `refutil check DIR --backend B` runs the folder.
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("op", metavar="OP", help="such as SUB or CONV_2D")
    add("--dtype", metavar="T", default="int8", help="the input's type (default: int8)")
    add("--output-dtype", metavar="T", help="the output's type, for an op that has a choice")
    add("--weights", metavar="W", default="", help="another form of filter, such as int4 or sparse")
    add(
        "--profile",
        metavar="P",
        default="litert-ref",
        help="whose rounding to expect, such as tflm (default: litert-ref)",
    )
    add("--seed", metavar="N", type=int, default=0, help="default: 0")
    add("--out", metavar="DIR", type=Path, required=True, help="other vectors in it are kept")


def run(args: argparse.Namespace) -> int:
    from refutil import tflite

    vectors = tflite.make_vectors(
        args.op,
        args.dtype,
        args.profile,
        args.seed,
        output_dtype=args.output_dtype,
        weights=args.weights,
    )
    tflite.write_vectors(args.out, vectors)
    print("\n".join(vector.name for vector in vectors))
    return 0

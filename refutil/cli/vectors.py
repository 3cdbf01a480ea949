"""Write directed test vectors for a TFLite op, or for the layers of your own model.

Each case is a model, a golden file and a C header, and refutil_index.h has a table of them all.
Prints the name of each case. `refutil check DIR --backend B` runs the folder.
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from refutil.cli._model import read_steps

if TYPE_CHECKING:
    from refutil.tflite import Vector


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="OP|MODEL", help="an op such as SUB or CONV_2D, or a .tflite file")
    add(
        "--profile",
        metavar="P",
        default="litert-ref",
        help="whose rounding to expect, such as tflm (default: litert-ref)",
    )
    add("--seed", metavar="N", type=int, default=0, help="default: 0")
    add("--out", metavar="DIR", type=Path, required=True, help="other vectors in it are kept")
    add = parser.add_argument_group("for an op").add_argument
    add("--dtype", metavar="T", help="the input's type (default: int8)")
    add("--output-dtype", metavar="T", help="the output's type, for an op that has a choice")
    add("--weights", metavar="W", help="another form of filter, such as int4 or sparse")
    add = parser.add_argument_group("for a model").add_argument
    add(
        "--op",
        metavar="OP",
        action="extend",
        nargs="+",
        help="the layers to take, each by its index or opcode (default: all)",
    )
    add(
        "--input",
        metavar="FILE",
        type=Path,
        action="extend",
        nargs="+",
        help="the model's inputs, which give each layer its typical case (default: random)",
    )
    parser.set_defaults(signature=None, steps=None)


def run(args: argparse.Namespace) -> int:
    from refutil import tflite

    is_op = args.source.upper() in tflite.registry.by_opcode()
    is_model = not is_op and (not args.source.isidentifier() or Path(args.source).is_file())
    vectors = _of_model(args) if is_model else _of_op(args)
    for name in tflite.write_vectors(args.out, vectors):
        print(
            f"{args.out}: the case {name} is missing or damaged, "
            "so refutil_index.h will not compile until you make its vectors again",
            file=sys.stderr,
        )
    print("\n".join(vector.name for vector in vectors))
    return 0


def _of_op(args: argparse.Namespace) -> list["Vector"]:
    from refutil import tflite

    if args.op or args.input:
        raise ValueError(f"--op and --input are for a model, and {args.source} is no model's file")
    return tflite.make_vectors(
        args.source,
        "int8" if args.dtype is None else args.dtype,
        args.profile,
        args.seed,
        output_dtype=args.output_dtype,
        weights=args.weights or "",
    )


def _of_model(args: argparse.Namespace) -> list["Vector"]:
    from refutil import tflite

    if any(each is not None for each in (args.dtype, args.output_dtype, args.weights)):
        raise ValueError("--dtype, --output-dtype and --weights are for an op: a model has its own")
    runs = read_steps(tflite.load(args.source), args) if args.input else []
    if len(runs) > 1:
        raise ValueError("--input takes the inputs of one run of the model, and these are more")
    made = tflite.make_layer_vectors(
        args.source, args.profile, args.seed, ops=args.op or (), inputs=runs[0] if runs else None
    )
    for each in made.left_out:
        print(f"no vectors for {each}", file=sys.stderr)
    return made.vectors

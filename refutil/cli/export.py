"""Convert a golden file to a C header, or to .npy, .csv or .bin files."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from literal import Bounded, compare, dtypes, files, golden
from literal.atomic import write_atomically
from literal.c_header import render_header


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("golden", metavar="GOLDEN", type=Path)
    parser.add_argument("--format", required=True, choices=["c", *files.ENCODERS])
    parser.add_argument(
        "--out",
        required=True,
        metavar="PATH",
        type=Path,
        help="the header; otherwise a folder with a file per array, or one array's file",
    )


def run(args: argparse.Namespace) -> int:
    loaded = golden.load(args.golden)
    arrays, out = _plain_arrays(loaded), args.out
    if out.exists() and out.samefile(args.golden):
        raise ValueError(f"{out}: --out would overwrite the golden file")
    if args.format == "c":
        header = render_header(args.golden.stem, arrays, _bounds(loaded))
        write_atomically(out / f"{args.golden.stem}.h" if out.is_dir() else out, header.encode())
    elif out.suffix.lower() != f".{args.format}":
        files.write_folder(out, arrays, args.format)
    elif len(arrays) == 1:
        write_atomically(out, files.ENCODERS[args.format](*arrays.values()))
    else:
        raise ValueError(f"{args.golden}: it holds {len(arrays)} arrays, so --out must be a folder")
    return 0


def _plain_arrays(loaded: golden.Golden) -> dict[str, Any]:
    """The arrays, and beside them any tolerance that is an array too."""
    arrays, tolerances = dict(loaded), {}
    for name, value in loaded.items():
        if isinstance(value, Bounded):
            result = compare(value, dtypes.round_to(value.value, value.dtype))
            if result.verdict == "inconclusive":
                raise ValueError(f"the array {name!r} would pass wrong results. {result}")
            arrays[name], tolerances[f"{name}.tolerance"] = value.value, value.tolerance
            if value.alternatives is not None:
                tolerances[f"{name}.alternatives"] = value.alternatives
    if loaded.spec is not None and np.ndim(loaded.spec.abs):
        tolerances["spec.abs"] = loaded.spec.abs
    for name in arrays.keys() & tolerances.keys():
        raise ValueError(f"the array {name!r} has the name that a tolerance would be exported as")
    return arrays | tolerances


def _bounds(loaded: golden.Golden) -> dict[str, Any]:
    if loaded.spec is None:
        return {}
    bounds = {f"spec_{name}": getattr(loaded.spec, name) for name in ("abs", "rel", "ulp")}
    return {name: np.float64(bound) for name, bound in bounds.items() if not np.ndim(bound)}

"""Compare two files of arrays.

Reads .npy, .npz, golden .safetensors, raw little-endian .bin, numbers as text (.txt, .csv,
.log, .h), and folders of these. With no bound it tests equality, or uses the ErrorSpec of a golden
EXPECTED.
"""

import argparse
import re
from pathlib import Path
from typing import Any

from literal import Bounded, ErrorSpec, compare, dtypes, golden
from literal.files import named_arrays
from literal.files.atomic import refuse_to_replace
from literal.files.shaping import read_alike, read_as
from literal.files.stored import StoredArray
from literal.report.figures import plot_format
from refutil.cli._output import add_json_flag, print_result

_BOUNDS = {
    "abs": "allowed absolute error",
    "rel": "allowed error relative to the expected value",
    "ulp": "allowed error in steps of ACTUAL's type",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("expected", metavar="EXPECTED", type=Path)
    parser.add_argument("actual", metavar="ACTUAL", type=Path)
    for name, meaning in _BOUNDS.items():
        parser.add_argument(f"--{name}", type=number, metavar="N", help=meaning)
    parser.add_argument("--dtype", metavar="T", help="type of a file that lacks one, such as int8")
    parser.add_argument("--shape", type=shape, help="shape of a file that lacks one, such as 2,3")
    parser.add_argument(
        "--no-check-dtype",
        dest="check_dtype",
        action="store_false",
        help="admit differing types, such as a wider reference",
    )
    parser.add_argument("--plot", metavar="FILE", help="draw the error map, such as errors.png")
    add_json_flag(parser)


def number(text: str) -> float:
    return int(text) if text.isdecimal() else float(text)


def shape(text: str) -> tuple[int, ...]:
    sizes = tuple(int(size) for size in re.split(r"[x,\s]", text.strip("[]()")) if size)
    if min(sizes, default=0) < 0:
        raise ValueError
    return sizes


def run(args: argparse.Namespace) -> int:
    bounds = {name: bound for name in _BOUNDS if (bound := getattr(args, name)) is not None}
    spec = ErrorSpec(**bounds) if bounds else None
    if args.plot:
        plot_format(args.plot)
        refuse_to_replace([args.plot], [args.expected, args.actual])
    expected, stored_spec = _open_expected(args.expected)
    if bounds and any(isinstance(each, Bounded) for each in expected.values()):
        raise ValueError(f"{args.expected}: it brings its own tolerances: give no bound")
    actual = named_arrays.open_arrays(args.actual)
    sides = _read_sides(_without_inputs(expected, actual), actual, args)
    spec = spec or stored_spec
    comparison = compare(*sides, spec, check_dtype=args.check_dtype)
    if args.plot:
        comparison.plot(args.plot)
    if stored_spec and not (bounds or args.json):
        print(f"Using {spec} from {args.expected}")
    return print_result(comparison, args, spec=spec and spec.to_json())


def _open_expected(path: Path) -> tuple[dict[str, Any], ErrorSpec | None]:
    if path.suffix.lower() != golden.SUFFIX:
        return named_arrays.open_arrays(path), None
    loaded = golden.load(path, allow_plain=True)
    if not loaded:
        raise ValueError(f"{path}: it holds no arrays")
    return loaded, loaded.spec


def _without_inputs(expected: dict[str, Any], actual: dict[str, Any]) -> dict[str, Any]:
    """A program's golden holds its inputs too, which ACTUAL need not repeat."""
    inputs = expected.provenance.get("inputs") if isinstance(expected, golden.Golden) else None
    if not isinstance(inputs, list) or not any(isinstance(x, Bounded) for x in expected.values()):
        return expected
    return {
        name: each
        for name, each in expected.items()
        if name in actual or name not in inputs or isinstance(each, Bounded)
    }


def _read_sides(
    expected: dict[str, Any], actual: dict[str, Any], args: argparse.Namespace
) -> tuple[Any, Any]:
    """Two arrays, or two dicts of them if both paths hold arrays by name."""
    if named_arrays.is_collection(args.expected) and named_arrays.is_collection(args.actual):
        shared = [name for name in expected if name in actual]
        for name in shared:
            expected[name], actual[name] = _read_pair(expected[name], actual[name], args)
        return expected, actual
    for path, side in (args.expected, expected), (args.actual, actual):
        if len(side) > 1:
            raise ValueError(
                f"{path}: it holds {len(side)} arrays but the other file holds one; "
                "compare it with an archive or a folder of files with the same names"
            )
    (only_expected,), (only_actual,) = expected.values(), actual.values()
    return _read_pair(only_expected, only_actual, args)


def _read_pair(expected: Any, actual: StoredArray, args: argparse.Namespace) -> tuple[Any, Any]:
    flags = {"dtype": args.dtype and dtypes.element_type(args.dtype), "shape": args.shape}
    given: dict[str, Any] = {}
    for name, flag in flags.items():
        told = [value for side in (expected, actual) if (value := getattr(side, name)) is not None]
        if flag is not None and len(told) == 2 and flag not in told:
            raise ValueError(f"{actual.source}: its {name} is {told[1]}, but --{name} says {flag}")
        given[name] = next(iter(told), None) if flag is None else flag
    if isinstance(expected, StoredArray):
        return read_alike(expected, actual, **given)
    return expected, read_as(actual, **given)[0]

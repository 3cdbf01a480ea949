"""The flags of the commands that take a StableHLO program."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from literal import Bounded, golden
from literal.extras import import_extra
from literal.files import named_arrays
from literal.files.stored import StoredArray, known_array
from refutil.cli._model import named

if TYPE_CHECKING:
    from refutil.stablehlo.module import Module

_TFLITE_MAGIC = b"TFL3"  # after a flatbuffer's first four bytes
_PROGRAM_SUFFIXES = (".mlir", ".mlirbc", ".stablehlo")


def is_program(path: Path) -> bool:
    """Whether a file is for the StableHLO front end. A damaged model goes by its suffix."""
    if path.suffix.lower() in _PROGRAM_SUFFIXES:
        return True
    if path.suffix.lower() == ".tflite" or not path.is_file():
        return False
    data = path.read_bytes()
    return data[4:8] != _TFLITE_MAGIC and (b"ML\xefR" in data or b"func.func" in data)


def add_tolerance_flags(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """But for --precision, which a model may have too."""
    group = parser.add_argument_group("for a StableHLO program")
    add = group.add_argument
    add("--accumulate", metavar="FORMAT", help="allow for running sums in this format, or in fp22")
    add("--intermediates", metavar="FORMAT", help="allow for every value in this format")
    add(
        "--floor",
        metavar="[RESULT=]N",
        action="append",
        help="an absolute error that always passes, in every result or in the one with that index",
    )
    return group


def refuse_flags(args: argparse.Namespace, names: Iterable[str], what: str) -> None:
    for name in names:
        if getattr(args, name) not in (None, []):
            flag = name.removeprefix("logged_").replace("_", "-")
            raise ValueError(f"--{flag} does not apply to {what}")


def read_inputs(args: argparse.Namespace) -> list[NDArray[Any]]:
    """The arguments that --input gives the program."""
    for module in "jax", "scipy":
        import_extra(module, "stablehlo")
    from refutil.stablehlo.harness import without_checks
    from refutil.stablehlo.reading import read

    return _read_inputs(without_checks(read(args.model))[0], args.input) if args.input else []


def tolerance_options(args: argparse.Namespace) -> dict[str, Any]:
    formats = {name: getattr(args, name) for name in ("precision", "accumulate", "intermediates")}
    return formats | {"floor": _floor(args.floor or ["0"])}


def _floor(flags: Sequence[str]) -> float | dict[str, float]:
    try:
        floors = {name: float(n) for name, _, n in (each.rpartition("=") for each in flags)}
    except ValueError:
        raise ValueError(f"--floor takes N or RESULT=N, not {' '.join(flags)}") from None
    if len(floors) < len(flags) or ("" in floors and len(floors) > 1):
        raise ValueError("give --floor once for all results, or once for each of some")
    return floors.get("", floors)


def _read_inputs(module: "Module", paths: Sequence[Path]) -> list[NDArray[Any]]:
    """A file for each argument, or one archive. Raw and text files take the argument's type."""
    from refutil.stablehlo.cases import input_name
    from refutil.stablehlo.translation import translated

    types = module.argument_types
    if not all(each.is_array for each in types):
        translated(module)  # which says what is unsupported
    is_archive = len(paths) == 1 and named_arrays.is_collection(paths[0])
    if not types or (len(paths) != len(types) and not is_archive):
        raise ValueError(f"the program takes {len(types)} input(s), got {len(paths)} file(s)")
    files, arrays = [(path, _opened(path)) for path in paths], []
    if is_archive and input_name(len(types)) in files[0][1]:
        raise ValueError(f"{paths[0]}: it holds more than the program's {len(types)} input(s)")
    for position, declared in enumerate(types):
        path, held = files[0 if is_archive else position]
        names = [input_name(position), str(position), f"arg{position}", f"arr_{position}"]
        is_only = len(held) == 1 and len(files) == len(types)
        stored = next(iter(held.values())) if is_only else named(path, held, names)
        arrays.append(stored.read(declared.dtype, declared.shape))
    return arrays


def _opened(path: Path) -> dict[str, StoredArray]:
    """A golden may hold the expected values too."""
    if path.suffix.lower() != golden.SUFFIX or path.is_dir():
        return named_arrays.open_arrays(path, whole=False)
    arrays = golden.load(path, allow_plain=True).items()
    return {
        name: known_array(f"{path}[{name!r}]", array)
        for name, array in arrays
        if not isinstance(array, Bounded)
    }

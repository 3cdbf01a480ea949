"""The flags of the commands that run a TFLite model."""

import argparse
import itertools
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from literal.files import named_arrays
from literal.files.stored import StoredArray

if TYPE_CHECKING:
    from refutil.tflite import Graph

STEP = "{step}"


def add_input_flags(parser: argparse.ArgumentParser) -> None:
    given = parser.add_mutually_exclusive_group()
    given.add_argument(
        "--input",
        metavar="FILE",
        type=Path,
        action="extend",
        nargs="+",
        help="a file for each input, in order, or one archive that holds them all; "
        "further ones are for further time steps",
    )
    given.add_argument("--seed", type=int, metavar="N", help="of the random inputs (default 0)")
    parser.add_argument(
        "--steps", type=int, metavar="N", help="how many times to run a model that keeps state"
    )
    parser.add_argument("--signature", metavar="NAME", help="an entry point other than the main")


def for_each_step(paths: Sequence[Path]) -> list[Path]:
    """A name with {step} stands for the files that are numbered from 0, up to the first gap."""
    found = []
    for path in paths:
        numbered = (Path(str(path).replace(STEP, str(step))) for step in itertools.count())
        found.append(next(numbered))
        found += itertools.takewhile(Path.exists, numbered) if STEP in str(path) else ()
    return found


def read_steps(model: "Graph", args: argparse.Namespace) -> list[list[NDArray[Any]]]:
    """The inputs of each time step: a file for each input, or an archive for each step."""
    from refutil.tflite.signatures import find_signature, subgraphs_by_signature

    if not (paths := args.input):
        return []
    graph, aliases = model, {}
    if args.signature or 0 in subgraphs_by_signature(model).values():
        number, names, _ = find_signature(model, args.signature)
        graph, aliases = model.graphs[number], {i: x for x, i in names.items()}
    opened = cache(partial(named_arrays.open_arrays, whole=False))
    are_archives = all(named_arrays.is_collection(path) and len(opened(path)) > 1 for path in paths)
    count = 1 if are_archives else len(graph.inputs)
    if not count or len(paths) % count:
        raise ValueError(f"the model takes {len(graph.inputs)} input(s), got {len(paths)} file(s)")
    files = [(path, opened(path)) for path in paths]
    starts = range(0, len(paths), count)
    steps = [_read_inputs(graph, aliases, files[at : at + count]) for at in starts]
    if len(steps) > 1 and args.steps not in (None, len(steps)):
        raise ValueError(f"--steps is {args.steps}, but --input has {len(steps)} time steps")
    return steps


def _read_inputs(
    graph: "Graph", aliases: Mapping[int, str], files: Sequence[tuple[Path, dict[str, StoredArray]]]
) -> list[NDArray[Any]]:
    """The model's inputs. Raw and text files take their type and shape from the model."""
    from refutil.tflite.inputs import checked_input, read_as

    arrays = []
    for position, index in enumerate(graph.inputs):
        tensor, (path, held) = graph.tensors[index], files[min(position, len(files) - 1)]
        if len(held) == 1 and len(files) == len(graph.inputs):
            (stored,) = held.values()
        else:
            names = [tensor.name, aliases.get(index, ""), str(index), f"input{position}"]
            stored = named(path, held, names)
        values = read_as(stored, tensor)
        arrays.append(checked_input(f"{stored.source}: input {position}", tensor, values))
    return arrays


def named(path: Path, arrays: dict[str, StoredArray], names: list[str]) -> StoredArray:
    names = [name for name in dict.fromkeys(names) if name]
    found = [name for name in names if name in arrays]
    if len(found) != 1:
        raise ValueError(
            f"{path}: expected one array named {' or '.join(map(repr, names))}, found {len(found)}"
        )
    return arrays[found[0]]

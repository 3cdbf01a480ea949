"""Finds the tensor that each dump's name stands for."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from literal.files.stored import StoredArray
from refutil.tflite.dumps.dump import Dump
from refutil.tflite.graph import Graph

# Not "layer_22" or "22_conv", whose number may as well count ops.
_LABELLED = re.compile(r"(?i)(?<![a-z])(?:tensor|t)[-_ #]?(\d{1,19})(?!\d)")


def find_dumps(graph: Graph, dumps: Mapping[Any, Any]) -> dict[int, Dump]:
    """Each dump by its tensor's index."""
    if not isinstance(dumps, Mapping):
        raise TypeError(
            f"dumps must map tensor indices or names to arrays, got {type(dumps).__name__}"
        )
    by_name = defaultdict(list)
    for index, tensor in enumerate(graph.tensors):
        by_name[tensor.name].append(index)
    found: dict[int, Dump] = {}
    for key, content in dumps.items():
        source = content.source if isinstance(content, StoredArray) else f"dump {key!r}"
        index = _index(graph, by_name, key, source)
        if index in found:
            raise ValueError(f"{source}: {found[index].source} also holds tensor {index}; keep one")
        found[index] = Dump(index, source, content)
    return {index: dump for index, dump in found.items() if not graph.tensors[index].unsupported}


def _index(graph: Graph, by_name: Mapping[str, Sequence[int]], key: object, source: str) -> int:
    if isinstance(key, bool) or not isinstance(key, int | np.integer | str):
        raise TypeError(f"{source}: a key must be a tensor's index or name")
    found = set(by_name.get(key, ())) if isinstance(key, str) and key else set()
    name = str(key)
    numbers = [name] if name.isdecimal() and len(name) < 20 else []
    numbers += [] if found else _LABELLED.findall(name.rpartition("/")[2])
    found.update(number for number in map(int, numbers) if number < len(graph.tensors))
    if not found:
        raise ValueError(
            f"{source}: {key!r} is neither the name of a tensor nor an index from 0 to "
            f"{len(graph.tensors) - 1}, as in 3 or tensor_3"
        )
    if len(found) > 1:
        first, second, *_ = sorted(found)
        raise ValueError(
            f"{source}: {key!r} could be tensor {first} or tensor {second}; "
            f"give its index{', with a leading 0' if name.isdecimal() else ''}"
        )
    return found.pop()

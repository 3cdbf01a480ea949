"""Opens whatever holds dumps."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from literal.files import named_arrays
from refutil.tflite.dumps.dump import Dump
from refutil.tflite.dumps.naming import find_dumps
from refutil.tflite.graph import Graph

Dumps: TypeAlias = Mapping[Any, Any] | str | os.PathLike[str]
"""Arrays by tensor index or name, or the path of an archive or a folder of them."""


def open_dumps(graph: Graph, dumps: Dumps) -> dict[int, Dump]:
    if isinstance(dumps, str | os.PathLike):
        dumps = named_arrays.open_arrays(dumps, whole=False)  # the verdicts say what is missing
    return find_dumps(graph, dumps)

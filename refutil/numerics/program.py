"""The program form that every front end produces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from literal import dtypes
from literal.dtypes import DType
from refutil.numerics.ensemble import Array, held


@dataclass(frozen=True, eq=False)
class Value:
    """A parameter, a node's result or, if it has `data`, a constant.

    `is_literal` marks a number from the source, such as 0.1, which its type may hold only roughly.
    """

    shape: tuple[int, ...]
    dtype: DType
    data: Array | None = field(default=None, repr=False)
    is_literal: bool = False

    @classmethod
    def constant(cls, values: ArrayLike, dtype: DType, is_literal: bool = False) -> Self:
        return cls(np.shape(values), dtype, held(dtypes.round_to(values, dtype), dtype), is_literal)


@dataclass(frozen=True, eq=False)
class Node:
    """One use of a primitive. `regions` are the bodies of a call, branch, loop or reduction.

    `source` is the user's line. `origin` is the front end's own object for the node; nodes that
    share one are the same code, reached by different calls, and so round alike.
    """

    primitive: str
    operands: Sequence[Value]
    results: Sequence[Value]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    regions: Sequence["Region"] = ()
    source: str = ""
    origin: Any = field(default_factory=object)


@dataclass(frozen=True, eq=False)
class Region:
    """A function: nodes in the order in which they run."""

    parameters: Sequence[Value]
    nodes: Sequence[Node]
    results: Sequence[Value]

    def walk(self) -> Iterator[Node]:
        """Every node, at any depth."""
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.walk()


@dataclass(frozen=True)
class Program:
    """A function with the arguments to run it on."""

    body: Region
    arguments: Sequence[Array]

"""A kernel with a hidden bug, and how benchmarks/search_detection.py runs it."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from refutil.search.axes import parse
from refutil.search.space import Space


@dataclass(frozen=True)
class Case:
    """`kernel(*args, bug=False)` is right. With `bug=True` it is right on the usual input.

    The usual input is contiguous, with normal values and axes of 64 unless `usual` says otherwise.
    `claims` are options that say what the arguments are, such as indices. None hints at the bug.
    """

    axes: str
    reference: Callable
    kernel: Callable
    framework: str
    usual: dict
    claims: dict

    def search(self, bug, **options):
        kernel = partial(self.kernel, bug=bug)
        return self._front_end.search(
            kernel, self.axes, reference=self.reference, **self.claims | options
        )

    def check(self, bug, arguments):
        kernel, backward = partial(self.kernel, bug=bug), self.claims.get("backward")
        options = {"backward": True} if backward else {}
        return self._front_end.check(kernel, *arguments, reference=self.reference, **options)

    def usual_input(self):
        sizes = dict.fromkeys(parse(self.axes).names, 64) | self.usual
        drawing = {key: self.claims[key] for key in self.claims.keys() & {"dtypes", "makers"}}
        space = Space(self.axes, **drawing)
        return space.arrays(space.plain_trial(sizes, space.types[0], seed=0))

    def is_bug(self, result):
        """Whether the search failed the kernel for its bug: the twin must pass the same input."""
        return result.verdict == "mismatch" and self.check(False, result.arguments).ok

    @property
    def _front_end(self):
        return importlib.import_module(f"refutil.{self.framework}")


def collector(cases, framework="torch"):
    """A decorator that adds a kernel to `cases`. Its docstring names the bug."""

    def case(axes, reference, usual=None, **claims):
        def add(kernel):
            cases[kernel.__name__] = Case(axes, reference, kernel, framework, usual or {}, claims)
            return kernel

        return add

    return case

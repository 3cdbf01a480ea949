"""What a search needs of PyTorch or JAX."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from literal import Comparison
from refutil.numerics.diagnosis.result import CheckResult
from refutil.numerics.program import Program
from refutil.numerics.truth import Truth


class Expectation(Protocol):
    """A reference, traced on some arguments. Its truth is worked out on first use."""

    @property
    def program(self) -> Program: ...

    @property
    def truth(self) -> Truth: ...

    def compare(self, fn: Callable[..., Any]) -> Comparison: ...

    def check(self, fn: Callable[..., Any]) -> CheckResult: ...


@dataclass(frozen=True)
class Framework:
    """One framework, with the reference and the options of one search.

    Attributes:
        argument: makes an argument of an array, in the layout that is named.
        expect: traces the reference on such arguments.
        run_reference: the reference, in a form that can take the kernel's place.
        refuses_values: whether an op that can be traced may raise for some values when it is run.
    """

    argument: Callable[[Any, str], Any]
    expect: Callable[[Sequence[Any]], Expectation]
    run_reference: Callable[..., Any]
    refuses_values: bool

"""The definition of an op that computes nothing itself: it calls subgraphs, or moves state."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from refutil.errors import NotApplicableError


class Control:
    """One op, defined by `function(machine, *operands, **options)`, which returns its outputs.

    It works on the values of any `Machine`, so one definition serves to run a model and to
    unroll it for a check.
    """

    def __init__(
        self, function: Callable[..., list[Any]], opcode: str, table: str | None, writes_state: bool
    ) -> None:
        self.writes_state = writes_state
        self.opcode: str | None = opcode
        self.options_table, self.__doc__ = table, function.__doc__
        self._function, self._signature = function, inspect.signature(function)
        parameters = self._signature.parameters.values()
        self.options = {x.name: x.default for x in parameters if x.kind == x.KEYWORD_ONLY}

    def __call__(self, machine: Any, operands: list[Any], options: Mapping[str, Any]) -> list[Any]:
        known = {name: value for name, value in options.items() if name in self.options}
        try:
            self._signature.bind(machine, *operands)
        except TypeError:
            raise NotApplicableError(f"it cannot take {len(operands)} operand(s)") from None
        return self._function(machine, *operands, **known)

    def callees(self, options: Mapping[str, Any]) -> list[int]:
        """The subgraphs that the op may call."""
        given = {**self.options, **options}
        return [given[name] for name in self.options if name.endswith("subgraph_index")]


def control(
    opcode: str, options_table: str | None = None, *, writes_state: bool = False
) -> Callable[..., Control]:
    return lambda function: Control(function, opcode, options_table, writes_state)

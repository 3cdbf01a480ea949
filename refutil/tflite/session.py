"""Runs a model on the reference kernels."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, overload

from numpy.typing import ArrayLike, NDArray

from refutil.tflite.inputs import checked_inputs
from refutil.tflite.machine import Handle
from refutil.tflite.profiles import DEFAULT_PROFILE
from refutil.tflite.reader import Model, load
from refutil.tflite.runner import Runner
from refutil.tflite.signatures import Inputs, find_signature, in_order, subgraph_of

Tensors: TypeAlias = dict[int, NDArray[Any]]


class Session:
    """A model with its variables, which keep their values from one run to the next."""

    def __init__(self, model: Model, profile: str = DEFAULT_PROFILE) -> None:
        self.graph, self.profile = load(model), profile
        self.reset()

    def reset(self) -> None:
        """Returns to the state before the first run."""
        self._runner = Runner(self.graph, self.profile)

    @overload
    def run(
        self, inputs: Mapping[str, ArrayLike], signature: str | None = None
    ) -> dict[str, NDArray[Any]]: ...
    @overload
    def run(
        self, inputs: Sequence[ArrayLike], signature: str | None = None
    ) -> list[NDArray[Any]]: ...
    def run(self, inputs: Inputs, signature: str | None = None) -> Any:
        """The outputs: a list for a list of inputs, and by name for inputs by name.

        The names are those of `signature`, which by default is that of the main graph.
        """
        values = self.run_all(inputs, signature)
        if isinstance(inputs, Mapping):
            outputs = find_signature(self.graph, signature).outputs
            return {name: values[index] for name, index in outputs.items()}
        graph = self.graph.graphs[subgraph_of(self.graph, signature)]
        return [values[index] for index in graph.outputs]

    def run_all(self, inputs: Inputs, signature: str | None = None) -> Tensors:
        """Every tensor by its index. A run that fails leaves the state as it was."""
        runner, number = self._runner, subgraph_of(self.graph, signature)
        runner.validate(number)
        graph = runner.graphs[number]
        arrays = checked_inputs(graph, in_order(self.graph, signature, inputs))
        before = dict(runner.state), set(runner.called_once)
        try:
            values = runner.run(number, arrays)
        except BaseException:
            runner.state, runner.called_once = before
            raise
        values |= {index: values[index].copy() for index in graph.variables}
        return {index: each for index, each in values.items() if not isinstance(each, Handle)}


def run(
    model: Model, inputs: Inputs, profile: str = DEFAULT_PROFILE, *, signature: str | None = None
) -> Any:
    """The outputs of a new `Session`. A loaded graph is prepared once for each profile."""
    return Session(model, profile).run(inputs, signature)


def run_all(
    model: Model, inputs: Inputs, profile: str = DEFAULT_PROFILE, *, signature: str | None = None
) -> Tensors:
    """Every tensor by its index: constants, inputs, intermediates, variables and outputs."""
    return Session(model, profile).run_all(inputs, signature)

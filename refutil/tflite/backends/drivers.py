"""Runs a model on each real runtime. A worker loads this file, so it imports nothing of ours."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np


def encode(text: str, arrays: list[Any]) -> bytes:
    """A request or a reply, as an .npz."""
    np.savez(message := io.BytesIO(), np.array(text), *arrays)
    return message.getvalue()


def decode(message: bytes) -> tuple[str, list[Any]]:
    with np.load(io.BytesIO(message), allow_pickle=False) as archive:
        text, *arrays = archive.values()
    return str(text), arrays


def run_litert(resolver: str, model: bytes, inputs: list[Any]) -> list[Any]:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=model,
        num_threads=1,
        experimental_op_resolver_type=OpResolverType[resolver],
    )
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def run_tflm(model: bytes, inputs: list[Any]) -> list[Any]:
    from ai_edge_litert.schema_py_generated import Model
    from tflite_micro import runtime

    graph = Model.GetRootAs(model).Subgraphs(0)
    shapes = [graph.Tensors(index).ShapeAsNumpy() for index in range(graph.TensorsLength())]
    elements = sum(1 if isinstance(shape, int) else int(shape.prod()) for shape in shapes)
    # Every tensor at 8 bytes an element, and as much again for scratch.
    arena_size = min(2**20 + 1024 * len(shapes) + 16 * elements, 2**31 - 1)
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena_size)
    for position, array in enumerate(inputs):
        interpreter.set_input(array.copy(order="C"), position)
    interpreter.invoke()
    return [interpreter.get_output(position).copy() for position in range(graph.OutputsLength())]


class Driver(NamedTuple):
    """How to run a model, with the package that this imports and the extra that installs it."""

    run: Callable[[bytes, list[Any]], list[Any]]
    package: str = "ai_edge_litert"
    extra: str = "tflite"


DRIVERS = {
    "litert-ref": Driver(partial(run_litert, "BUILTIN_REF")),
    "litert": Driver(partial(run_litert, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")),
    "xnnpack": Driver(partial(run_litert, "AUTO")),
    "tflm": Driver(run_tflm, "tflite_micro", "tflm"),
}


def run_request(request: bytes) -> bytes:
    """From a driver's name, a model and its inputs, to why it was refused or else its outputs."""
    name, (model, *inputs) = decode(request)
    try:
        return encode("", DRIVERS[name].run(model.tobytes(), inputs))
    except Exception as error:  # the runtimes refuse with errors of many types
        return encode(str(error) or type(error).__name__, [])

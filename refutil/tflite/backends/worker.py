"""The script of a runtime's process: models come in on stdin and outputs go back on stdout."""

import io
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np


def send(stream: IO[bytes], text: str, arrays: list[Any]) -> None:
    """A message is its length and an .npz."""
    message = io.BytesIO()
    np.savez(message, np.array(text), *arrays)
    stream.write(message.tell().to_bytes(8) + message.getvalue())
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[str, list[Any]]:
    size = int.from_bytes(stream.read(8))
    message = stream.read(size)
    if not message or len(message) < size:
        raise EOFError
    with np.load(io.BytesIO(message)) as archive:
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


def serve() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the runtimes print
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        name, (model, *inputs) = receive(sys.stdin.buffer)
        try:
            refusal, outputs = "", DRIVERS[name].run(model.tobytes(), inputs)
        except Exception as error:
            refusal, outputs = str(error) or type(error).__name__, []
        send(replies, refusal, outputs)


if __name__ == "__main__":
    serve()

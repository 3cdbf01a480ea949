"""Runs a model on each real runtime. A worker loads this file, so it imports nothing of ours."""

import io
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Steps: TypeAlias = list[list[Any]]
"""The inputs, or the outputs, of successive runs of one interpreter."""


def encode(text: str, groups: Steps) -> bytes:
    """A request or a reply, as an .npz."""
    arrays = (_as_taken(np.asarray(array)) for group in groups for array in group)
    np.savez(message := io.BytesIO(), np.array(text), np.array(list(map(len, groups))), *arrays)
    return message.getvalue()


def _as_taken(array: Any) -> Any:
    """LiteRT takes integers of under 8 bits as bytes, and packs them itself."""
    wider = {"int2": np.int8, "int4": np.int8, "uint4": np.uint8}.get(array.dtype.name)
    return array.astype(wider) if wider else array


def decode(message: bytes) -> tuple[str, Steps]:
    with np.load(io.BytesIO(message), allow_pickle=False) as archive:
        arrays = iter(archive.values())
        text, counts = islice(arrays, 2)
        return str(text), [list(islice(arrays, count)) for count in counts]


def run_litert(resolver: str, model: bytes, steps: Steps) -> Steps:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=model,
        num_threads=1,
        experimental_op_resolver_type=OpResolverType[resolver],
    )
    results: list[Any] = []
    for inputs in steps:
        given = list(zip(interpreter.get_input_details(), inputs, strict=True))
        resized = [(each["index"], x.shape) for each, x in given if tuple(each["shape"]) != x.shape]
        for index, shape in resized:
            interpreter.resize_tensor_input(index, shape)
        if resized or not results:  # allocating clears the variable tensors
            interpreter.allocate_tensors()
        for details, array in given:
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        results.append([interpreter.get_tensor(each["index"]) for each in outputs])
    return results


def run_tflm(model: bytes, steps: Steps) -> Steps:
    from ai_edge_litert.schema_py_generated import Model
    from tflite_micro import runtime

    graph = Model.GetRootAs(model).Subgraphs(0)
    shapes = [graph.Tensors(index).ShapeAsNumpy() for index in range(graph.TensorsLength())]
    elements = sum(1 if isinstance(shape, int) else int(shape.prod()) for shape in shapes)
    # Every tensor at 8 bytes an element, and as much again for scratch.
    arena_size = min(2**20 + 1024 * len(shapes) + 16 * elements, 2**31 - 1)
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena_size)
    results = []
    for inputs in steps:
        for position, array in enumerate(inputs):
            interpreter.set_input(array.copy(order="C"), position)
        interpreter.invoke()
        results.append([interpreter.get_output(at).copy() for at in range(graph.OutputsLength())])
    return results


class Driver(NamedTuple):
    """How to run a model, with the package that this imports and the extra that installs it."""

    run: Callable[[bytes, Steps], Steps]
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
    name, ((model,), *steps) = decode(request)
    try:
        return encode("", DRIVERS[name].run(model.tobytes(), steps))
    except Exception as error:  # the runtimes refuse with errors of many types
        return encode(str(error) or type(error).__name__, [])

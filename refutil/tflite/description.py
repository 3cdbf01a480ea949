"""A model's ops and tensors, as text and as JSON."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from literal.report.rendering import aligned
from literal.report.strict_json import json_number
from refutil.errors import NotApplicableError
from refutil.quant import Quantization
from refutil.tflite import registry
from refutil.tflite.checker.wording import shortened
from refutil.tflite.graph import Graph, Op, Tensor, UnsupportedError
from refutil.tflite.packing import PACKED_BITS
from refutil.tflite.preparation import needed_to_prepare, prepare_at
from refutil.tflite.profiles import PROFILES
from refutil.tflite.reader import Model, load
from refutil.tflite.signatures import subgraphs_by_signature


@dataclass(frozen=True, repr=False)
class ModelInfo:
    """`unsupported` says why some ops cannot run, by their subgraph's number and their index."""

    model: Graph = field(compare=False)
    unsupported: dict[tuple[int, int], str]

    def __str__(self) -> str:
        graphs = self.model.graphs
        parts = [part for number in range(len(graphs)) for part in self._subgraph(number)]
        if not self.unsupported:
            return "\n\n".join([*parts, "refutil can run every op."])
        lines = [f"refutil cannot run {len(self.unsupported)} op(s):"]
        for (number, position), reason in self.unsupported.items():
            place = f"subgraph {number}, " * (len(graphs) > 1)
            lines.append(f"  {place}op {position} ({graphs[number].ops[position].name}): {reason}")
        return "\n\n".join([*parts, "\n".join(map(_printable, lines))])

    def to_json(self) -> dict[str, Any]:
        return {
            "signatures": subgraphs_by_signature(self.model),
            "subgraphs": [self._json(*each) for each in enumerate(self.model.graphs)],
        }

    def _json(self, number: int, graph: Graph) -> dict[str, Any]:
        ops = [
            {
                "index": position,
                "op": op.name,
                "inputs": list(op.inputs),
                "outputs": list(op.outputs),
                "options": {name: _plain(value) for name, value in op.options.items()},
                "unsupported": self.unsupported.get((number, position)),
            }
            for position, op in enumerate(graph.ops)
        ]
        tensors = [
            {
                "index": index,
                "name": tensor.name,
                "role": _role(graph, index),
                "dtype": None if tensor.unsupported else tensor.dtype.name,
                "shape": list(tensor.shape),
                "open_shape": list(tensor.open_shape),
                "bytes": _bytes(tensor),
                "quantization": (steps := tensor.quantization)
                and {"scales": steps.scales, "zero_points": steps.zero_points, "axis": steps.axis},
                "unsupported": tensor.unsupported or None,
            }
            for index, tensor in enumerate(graph.tensors)
        ]
        ends = {"inputs": list(graph.inputs), "outputs": list(graph.outputs)}
        return ends | {"ops": ops, "tensors": tensors}

    def _subgraph(self, number: int) -> Iterator[str]:
        graph = self.model.graphs[number]
        names = [x for x, at in subgraphs_by_signature(self.model).items() if at == number]
        title = f"Subgraph {number}" if self.model.subgraphs else "Model"
        title += "".join(f", signature {name!r}" for name in names)
        yield f"{title}: inputs {_indices(graph.inputs)}; outputs {_indices(graph.outputs)}"
        ops = [
            (str(at), _printable(op.name), _indices(op.inputs), _indices(op.outputs), _options(op))
            for at, op in enumerate(graph.ops)
        ]
        yield "\n".join(aligned([("op", "", "inputs", "outputs", "options"), *ops], right={0}))
        heading = "tensor", "role", "type", "bytes", "scale", "zero point", "name"
        tensors = [_tensor_row(graph, index) for index in range(len(graph.tensors))]
        yield "\n".join(aligned([heading, *tensors], right={0, 3}))


def info(model: Model) -> ModelInfo:
    """The ops and tensors of every subgraph, and the ops that we cannot run."""
    graph = load(model)
    reasons = {
        (number, position): _why_unsupported(each, position)
        for number, each in enumerate(graph.graphs)
        for position in range(len(each.ops))
    }
    return ModelInfo(graph, {place: reason for place, reason in reasons.items() if reason})


def _why_unsupported(graph: Graph, position: int) -> str:
    op = graph.ops[position]
    if op.name in registry.controls():
        return ""
    try:
        if not needed_to_prepare(graph, op):
            for profile in list(PROFILES)[1:]:  # one may take scales that the default refuses
                with suppress(NotApplicableError):
                    prepare_at(graph, position, profile=profile)
                    return ""
            prepare_at(graph, position)
    except NotApplicableError as error:
        operands = (graph.tensors[i] for i in op.inputs if i is not None and graph.varies(i))
        is_open = any(each.may_change_shape for each in operands)  # other shapes may suit the op
        return str(error) if isinstance(error, UnsupportedError) or not is_open else ""
    return ""


def _tensor_row(graph: Graph, index: int) -> tuple[str, ...]:
    tensor = graph.tensors[index]
    size = _bytes(tensor)
    return (
        str(index),
        _role(graph, index),
        tensor.unsupported.removeprefix("of type ")[:40] or tensor.open_type,
        "" if size is None else f"{size:,}",
        *_quantization(tensor.quantization),
        shortened(_printable(tensor.name)),
    )


def _role(graph: Graph, index: int) -> str:
    roles = {
        "input": index in graph.inputs,
        "output": index in graph.outputs,
        "variable": graph.tensors[index].is_variable,
        "constant": index in graph.stored_values,
    }
    return next((role for role, holds in roles.items() if holds), "")


def _bytes(tensor: Tensor) -> int | None:
    """None where a device's memory holds something other than the plain values."""
    is_plain = not (tensor.unsupported or tensor.sparsity or tensor.dtype.name in PACKED_BITS)
    return tensor.nbytes if is_plain else None


def _quantization(steps: Quantization | None) -> tuple[str, str]:
    if steps is None:
        return "", ""
    scales, least, most = steps.scales, min(steps.zero_points), max(steps.zero_points)
    several = f"{len(scales)} from {min(scales):.3g} to {max(scales):.3g}"
    zero_points = str(least) if least == most else f"{least} to {most}"
    return several if len(scales) > 1 else f"{scales[0]:.9g}", zero_points


def _options(op: Op) -> str:
    definition = registry.definition(op.name)
    usual = definition.options if definition else {}
    return " ".join(
        f"{name}={_printable(str(_plain(value)))}"
        for name, value in op.options.items()
        if name == "padding" or value != usual.get(name)
    )


def _plain(value: object) -> object:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return json_number(value) if isinstance(value, float) else value


def _indices(indices: Sequence[int | None]) -> str:
    return ",".join("-" if index is None else str(index) for index in indices) or "none"


def _printable(text: str) -> str:
    """So that a name in a model cannot send a terminal commands."""
    return text if text.isprintable() else repr(text)[1:-1]

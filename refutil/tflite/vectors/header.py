"""A vector as a C header: its arrays, and the numbers that a kernel takes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from literal.c_header import render_header
from refutil.tflite import packing, registry, schema
from refutil.tflite.graph import Tensor
from refutil.tflite.vectors.vector import Vector


def render_headers(vectors: Sequence[Vector]) -> list[str]:
    """The headers of one set define the same names, so that one macro in C can run them all.

    What a case lacks is 0, or an empty array.
    """
    contents = [_contents(vector) for vector in vectors]
    blanks = {
        name: np.zeros(0, np.asarray(value).dtype) if _is_array(value) else 0
        for each in contents
        for name, value in each.items()
    }
    return [_render(vector, blanks | each) for vector, each in zip(vectors, contents, strict=True)]


def _render(vector: Vector, contents: dict[str, Any]) -> str:
    arrays = {name: value for name, value in contents.items() if _is_array(value)}
    constants = {name: value for name, value in contents.items() if name not in arrays}
    choice = vector.choice
    lines = [f"{vector.op}, {vector.types}, as {vector.profile} computes it."]
    lines += [f"Rule {choice.rule}: {choice.rule.description}."] if choice else []
    comment = "".join(f"/* {line} */\n" for line in lines)
    return comment + render_header(vector.name, arrays, constants)


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray)


def _contents(vector: Vector) -> dict[str, Any]:
    plan = vector.plan()
    contents = _options(vector) | {_renumbered(name): v for name, v in plan.parameters.items()}
    for name, tensor in _named_tensors(vector).items():
        contents |= _described(name, tensor)
    if plan.limits is not None:
        limits = np.array(plan.limits, plan.dtype)
        contents |= {"activation_min": limits[0], "activation_max": limits[1]}
    for position, (spec, output) in enumerate(zip(vector.specs, vector.outputs, strict=True)):
        if spec is not None:
            contents[f"spec{position or ''}_abs"] = np.broadcast_to(
                np.float64(spec.abs), output.shape
            )
    return contents | vector.arrays


def _options(vector: Vector) -> dict[str, Any]:
    """Numbers, and enums by their numbers in the schema. The others show in shapes and types."""
    given = vector.model.ops[0].options
    options = {name: schema.enum_as_number(name, value) for name, value in given.items()}
    floats = {name: np.float32(v) for name, v in options.items() if isinstance(v, float)}
    return floats | {name: int(v) for name, v in options.items() if isinstance(v, int)}


def _renumbered(name: str) -> str:
    """TFLite counts a pair of inputs from 1. Here input1_shift must go with the array input1."""
    return re.sub(r"^input([12])", lambda match: f"input{int(match[1]) - 1}", name)


def _named_tensors(vector: Vector) -> dict[str, Tensor]:
    op, tensors = vector.model.ops[0], vector.model.tensors
    names = list(map(_renumbered, registry.find(op.name).operands))
    if names == ["inputs"]:
        names = [f"input{position}" for position in range(len(op.inputs))]
    named = zip(names, op.inputs, strict=False)
    operands = {name: tensors[index] for name, index in named if index is not None}
    return operands | {"output": tensors[op.outputs[0]]}


def _described(name: str, tensor: Tensor) -> dict[str, Any]:
    """A constant's values, and a quantization, with each offset signed as CMSIS-NN signs it."""
    described: dict[str, Any] = {} if tensor.data is None else {name: tensor.data}
    if tensor.data is not None and tensor.dtype.name in packing.PACKED_BITS:
        described[f"{name}_packed"] = np.frombuffer(packing.to_buffer(tensor.data), np.int8)
    if tensor.quantization is None or name == "bias":
        return described
    scales = np.array(tensor.quantization.scales, np.float32)
    zero_points = np.array(tensor.quantization.zero_points, np.int32)
    described |= {f"{name}_scale": scales, f"{name}_zero_point": zero_points}
    if tensor.quantization.block_size:
        described[f"{name}_block_size"] = tensor.quantization.block_size
    if len(set(tensor.quantization.zero_points)) == 1:
        described[f"{name}_offset"] = int(zero_points[0]) * (1 if name == "output" else -1)
    return described

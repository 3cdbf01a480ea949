"""A vector as a C header: its arrays, and the numbers that a kernel takes."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from literal.c_header import ARRAY_SUFFIXES, declarations, guarded
from refutil.tflite import packing, registry, schema
from refutil.tflite.graph import Tensor
from refutil.tflite.vectors.vector import Vector


class CaseHeader(NamedTuple):
    """`identifiers` are those of the arrays among `contents`."""

    files: Mapping[str, str]
    guard: str
    contents: Mapping[str, Any]
    identifiers: Mapping[str, str]


def render_headers(vectors: Sequence[Vector]) -> Iterator[CaseHeader]:
    """The headers of one set define the same names, so that one macro in C can run them all.

    What a case lacks is 0, or an empty array.
    """
    contents = list(map(contents_of, vectors))
    blanks = {
        name: np.zeros(0, np.asarray(value).dtype) if is_array(value) else 0
        for each in contents
        for name, value in each.items()
    }
    weights: dict[str, str] = {}
    for vector, own in zip(vectors, contents, strict=True):
        yield _render(vector, own, blanks, weights)


def include(file: str, guard: str) -> str:
    """It does not compile if the file has been written anew with other contents."""
    complaint = f'#error "{file} has changed since this header was written: run refutil vectors"'
    return f'#include "{file}"\n#ifndef {guard}\n{complaint}\n#endif'


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray)


def contents_of(vector: Vector) -> dict[str, Any]:
    """Each array and number of the case, by its name after the prefix."""
    plan = vector.plan()
    contents = _options(vector) | {_renumbered(name): v for name, v in plan.parameters.items()}
    for name, tensor in _named_tensors(vector).items():
        contents |= _described(name, tensor)
    if plan.limits is not None:
        limits = np.array(plan.limits, plan.dtype)
        contents |= {"activation_min": limits[0], "activation_max": limits[1]}
    return contents | _data(vector)


def _render(
    vector: Vector, own: dict[str, Any], blanks: dict[str, Any], weights: dict[str, str]
) -> CaseHeader:
    """`weights` has the guard of each header that cases share. The first case brings its file."""
    shared = _shared(vector, own)
    contents = {name: value for name, value in (blanks | own).items() if name not in shared}
    arrays = {name: value for name, value in contents.items() if is_array(value)}
    constants = {name: value for name, value in contents.items() if name not in arrays}
    parts, identifiers = declarations(vector.name, arrays, constants)
    files = {}
    if shared:
        prefix = f"weights_{_digest(shared)}"
        definitions, theirs = declarations(prefix, shared, {})
        if prefix not in weights:
            files[f"{prefix}.h"], weights[prefix] = guarded(definitions)
        aliases = _aliases(vector, shared, theirs)
        parts = [[include(f"{prefix}.h", weights[prefix])], [aliases], *parts]
        identifiers |= theirs
    choice = vector.choice
    lines = [f"{vector.op}, {vector.types}, as {vector.profile} computes it."]
    lines += [f"Rule {choice.rule}: {choice.rule.description}."] if choice else []
    text, guard = guarded(parts)
    files[f"{vector.name}.h"] = "".join(f"/* {line} */\n" for line in lines) + text
    return CaseHeader(files, guard, own, identifiers)


def _shared(vector: Vector, contents: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """The arrays that are the same in all the cases of a layer."""
    if not vector.layer:
        return {}
    varying = {name for name, value in _data(vector).items() if not _is_constant(vector, value)}
    return {n: v for n, v in contents.items() if is_array(v) and n not in varying}


def _is_constant(vector: Vector, array: NDArray[Any]) -> bool:
    return any(array is each for each in vector.model.constants.values())


def _digest(arrays: Mapping[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for name, array in arrays.items():
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()[:16]


def _aliases(vector: Vector, arrays: Mapping[str, object], theirs: Mapping[str, str]) -> str:
    _, own = declarations(vector.name, arrays, {})
    lines = (f"#define {own[x]}{end} {theirs[x]}{end}" for x in arrays for end in ARRAY_SUFFIXES)
    return "\n".join(lines)


def _data(vector: Vector) -> dict[str, NDArray[Any]]:
    """The tolerances, inputs and outputs."""
    specs = {
        f"spec{position or ''}_abs": np.broadcast_to(np.float64(spec.abs), output.shape)
        for position, (spec, output) in enumerate(zip(vector.specs, vector.outputs, strict=True))
        if spec is not None
    }
    inputs = {f"input{position}": each for position, each in enumerate(_inputs(vector))}
    return specs | vector.arrays | inputs


def _inputs(vector: Vector) -> list[NDArray[Any]]:
    """An operand that other cases take as an input keeps its number where it is a constant."""
    model = vector.model
    op, values = model.ops[0], {**model.constants}
    values.update(zip(model.inputs, vector.inputs, strict=True))
    read = [
        index
        for slot in registry.find(op.name).eval_slots(op.inputs)
        if (index := op.inputs[slot]) is not None
        and model.tensors[index].dtype.name not in packing.PACKED_BITS
    ]
    return [values[index] for index in sorted(read, key=lambda i: model.tensors[i].is_variable)]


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

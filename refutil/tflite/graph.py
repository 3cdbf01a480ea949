"""A model as plain, frozen values: change one with `dataclasses.replace`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.dtypes import DType
from literal.report.rendering import type_and_shape
from refutil.errors import NotApplicableError, UnsupportedOpError
from refutil.quant import Quantization
from refutil.tflite.sparsity import Sparsity

Shape: TypeAlias = tuple[int, ...]

EIGHT_BIT = frozenset({np.dtype(np.uint8), np.dtype(np.int8)})
QUANTIZED = EIGHT_BIT | {np.dtype(np.int16)}
"""The types whose tensors usually have a scale."""

MAX_ELEMENTS = 2**27
"""The most elements that a tensor may have."""

RESOURCE = "of type RESOURCE"
"""Why no kernel takes the handle of a resource variable."""


class UnsupportedError(UnsupportedOpError, NotApplicableError):
    """The model may be valid, but no kernel here computes it."""


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor's description, with its values in `data` if it is a constant.

    `unsupported` says why no kernel can take it (it holds strings, say); the writer
    then copies `stored`, its schema object and its buffer. `shape_signature` has -1 for each size
    that may change. `quantized_dimension` is what a file states where it means nothing, as for a
    single scale; it can still decide whether XNNPACK takes an op. A variable is state that
    an op keeps from one run to the next. `sparsity` is how a file stores `data`, which is dense.
    """

    shape: Shape
    dtype: DType
    quantization: Quantization | None = None
    data: NDArray[Any] | None = field(default=None, repr=False)
    name: str = ""
    unsupported: str = ""
    stored: Any = field(default=None, repr=False)
    shape_signature: Shape = field(default=(), repr=False)
    quantized_dimension: int = field(default=0, repr=False)
    is_variable: bool = field(default=False, repr=False)
    sparsity: Sparsity | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_shape(self.shape)
        if self.quantization is not None:
            self.quantization.check_fits(self.shape)
        if self.data is None:
            return
        if (self.data.shape, self.data.dtype) != (self.shape, self.dtype):
            raise ValueError(
                f"the data is {type_and_shape(self.data.dtype, self.data.shape)}, not {self}"
            )
        if not _is_immutable(self.data):
            # Prepared kernels are cached, so nobody may change a constant afterwards.
            frozen = np.ndarray(self.shape, self.dtype, self.data.tobytes())
            object.__setattr__(self, "data", frozen)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def open_shape(self) -> Shape:
        """The shape, with -1 for each size that may change."""
        if len(self.shape_signature) != self.ndim:
            return self.shape
        pairs = zip(self.shape_signature, self.shape, strict=True)
        return tuple(-1 if stated == -1 else size for stated, size in pairs)

    @property
    def may_change_shape(self) -> bool:
        """Converters declare no shape at all for the outputs of a custom op."""
        return not self.shape or -1 in self.open_shape

    def allows(self, shape: Shape) -> bool:
        pairs = zip(self.open_shape, shape, strict=False)
        return len(shape) == self.ndim and all(own in (-1, size) for own, size in pairs)

    def shape_for(self, count: int) -> Shape:
        """The shape that holds `count` values, if one size is open; else the declared one."""
        known = math.prod(size for size in self.open_shape if size != -1)
        if self.open_shape.count(-1) != 1 or not known or not count or count % known:
            return self.shape
        return tuple(count // known if size == -1 else size for size in self.open_shape)

    @property
    def is_resource(self) -> bool:
        """Whether it is the handle of a resource variable."""
        return self.unsupported == RESOURCE

    def zeros(self) -> NDArray[Any]:
        """The values that stand for 0."""
        if self.quantization is None or not dtypes.is_integer(self.dtype):
            return np.zeros(self.shape, self.dtype)
        return np.full(self.shape, self.quantization.along(self.shape)[1].astype(self.dtype))

    @property
    def open_type(self) -> str:
        """Such as int8[?,4], where the first size may change."""
        return type_and_shape(self.dtype, self.open_shape).replace("-1", "?")

    def __str__(self) -> str:
        return type_and_shape(self.dtype, self.shape)


@dataclass(frozen=True, eq=False)
class Op:
    """An operator. `inputs` and `outputs` index tensors; None is an operand left out.

    `options` go by the schema's names in snake case, with `activation` for the fused activation.
    An op that has no kernel keeps its schema object in `stored` instead, for the writer.
    `intermediates` index tensors that only state the scales of values inside the op.
    """

    name: str
    inputs: tuple[int | None, ...]
    outputs: tuple[int, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    version: int = 1
    stored: Any = field(default=None, repr=False)
    intermediates: tuple[int, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "options", MappingProxyType(dict(self.options)))


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Tensors, and ops in the order in which they run. Control flow calls `subgraphs`.

    `metadata` holds a model's named buffers, and `signatures` the schema's objects, for the
    writer. `source` is the file of a graph that was loaded; a changed copy has none.
    """

    tensors: tuple[Tensor, ...]
    ops: tuple[Op, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    subgraphs: tuple["Graph", ...] = ()
    metadata: tuple[tuple[bytes, bytes], ...] = ()
    signatures: tuple[Any, ...] = ()
    source: bytes | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        for name in "tensors", "ops", "inputs", "outputs":
            object.__setattr__(self, name, tuple(getattr(self, name)))
        self._check_indices("the model's inputs", self.inputs)
        self._check_indices("the model's outputs", self.outputs)
        for position, op in enumerate(self.ops):
            used = tuple(index for index in op.inputs if index is not None)
            self._check_indices(f"op {position} ({op.name})", used + op.outputs + op.intermediates)

    @property
    def graphs(self) -> tuple["Graph", ...]:
        """By the numbers that ops and signatures give them, in which this one is 0."""
        return self, *self.subgraphs

    @property
    def computed(self) -> tuple[int, ...]:
        """The tensors that ops write, in order."""
        return tuple(index for op in self.ops for index in op.outputs)

    @cached_property
    def variables(self) -> tuple[int, ...]:
        return tuple(
            at for at, each in enumerate(self.tensors) if each.is_variable and at not in self.inputs
        )

    @cached_property
    def stored_values(self) -> frozenset[int]:
        """The constants, with those that no kernel can read."""
        return frozenset(
            index
            for index, each in enumerate(self.tensors)
            if each.data is not None or (each.unsupported and each.stored and each.stored[1])
        )

    @cached_property
    def fixed(self) -> frozenset[int]:
        """The constants, and what depends on them alone, such as dequantized weights."""
        fixed = set(self.stored_values).difference(self.inputs, self.variables)
        for op in self.ops:
            if op.inputs and all(index is None or index in fixed for index in op.inputs):
                fixed.update(op.outputs)
        return frozenset(fixed)

    @cached_property
    def observable(self) -> tuple[int, ...]:
        """The tensors that a runtime can give as outputs besides the model's own, in order.

        It may fold the fixed ones and never write them, and it cannot return a resource's handle.
        """
        left_out = self.fixed | set(self.outputs)
        return tuple(
            index
            for index in dict.fromkeys(self.variables + self.computed)
            if index not in left_out and not self.tensors[index].unsupported
        )

    @cached_property
    def constants(self) -> Mapping[int, NDArray[Any]]:
        """The values of each constant tensor, by index."""
        return {at: each.data for at, each in enumerate(self.tensors) if each.data is not None}

    def readers(self, position: int) -> list[int]:
        """The ops that read a result of this one."""
        written = set(self.ops[position].outputs)
        return [at for at, op in enumerate(self.ops) if not written.isdisjoint(op.inputs)]

    def reads_state(self, position: int) -> bool:
        """Whether an operand of the op is a variable, or the handle of one."""
        operands = (self.tensors[index] for index in self.ops[position].inputs if index is not None)
        return any(each.is_variable or each.is_resource for each in operands)

    def makes_weights(self, position: int) -> bool:
        """Whether the op works on constants alone."""
        outputs = self.ops[position].outputs
        return bool(outputs) and self.fixed.issuperset(outputs)

    def varies(self, index: int) -> bool:
        """Whether the tensor's values are known only once the model runs."""
        return self.tensors[index].data is None or index in self.inputs

    def with_tensor(self, index: int, **changes: Any) -> "Graph":
        """The same graph, with some fields of one tensor changed."""
        tensors = list(self.tensors)
        tensors[index] = replace(tensors[index], **changes)
        return replace(self, tensors=tuple(tensors))

    def with_op(self, position: int, **changes: Any) -> "Graph":
        """The same graph, with some fields of one op changed."""
        ops = list(self.ops)
        ops[position] = replace(ops[position], **changes)
        return replace(self, ops=tuple(ops))

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(str(self.tensors[index]) for index in indices)
            for indices in (self.inputs, self.outputs)
        )
        return f"<Graph of {len(self.ops)} ops: {inputs} -> {outputs}>"

    def _check_indices(self, user: str, indices: tuple[int, ...]) -> None:
        for index in indices:
            if not 0 <= index < len(self.tensors):
                raise ValueError(
                    f"{user}: tensor {index} is out of range; there are {len(self.tensors)}"
                )


def _is_immutable(array: NDArray[Any]) -> bool:
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, bytes) and not array.flags.writeable


def check_shape(shape: Shape) -> None:
    if len(shape) > 32:
        raise NotApplicableError(f"a shape of {len(shape)} dimensions is past the limit of 32")
    if min(shape, default=0) < 0:
        raise NotApplicableError(f"shape {list(shape)} has a negative size")
    if math.prod(size or 1 for size in shape) > MAX_ELEMENTS:
        raise NotApplicableError(
            f"shape {list(shape)} is past the limit of {MAX_ELEMENTS:,} elements"
        )

"""Builds small models, working out each op's output shape."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from literal import dtypes
from refutil.quant import Quantization, Quantized
from refutil.tflite import registry
from refutil.tflite.graph import Graph, Op, Tensor
from refutil.tflite.kernel import Kernel, Operand, as_constant, unpack
from refutil.tflite.packing import PACKED_BITS
from refutil.tflite.plan import evaluate
from refutil.tflite.profiles import DEFAULT_PROFILE
from refutil.tflite.sparsity import Sparse


class Builder:
    """Each method adds a tensor and returns its index. Ops must be valid under `profile`."""

    def __init__(self, profile: str = DEFAULT_PROFILE) -> None:
        self._profile = profile
        self._tensors: list[Tensor] = []
        self._ops: list[Op] = []
        self._inputs: list[int] = []
        self._folded: dict[int, Tensor] = {}  # results of constants alone, with their values

    def input(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        quantization: Quantization | None = None,
        *,
        name: str = "",
    ) -> int:
        tensor = Tensor(tuple(map(int, shape)), dtypes.element_type(dtype), quantization)
        self._inputs.append(self._add(tensor, name or f"input{len(self._inputs)}"))
        return self._inputs[-1]

    def variable(self, like: Tensor) -> int:
        """State that an op keeps, which starts at zero."""
        return self._add(replace(like, is_variable=True), f"variable_{len(self._tensors)}")

    def constant(self, values: ArrayLike | Quantized | Sparse, *, name: str = "") -> int:
        return self._add(as_constant(values), name or f"constant_{len(self._tensors)}")

    def op(
        self,
        opcode: str,
        *operands: int | None,
        output: Quantization | None = None,
        dtype: DTypeLike | None = None,
        name: str = "",
        intermediates: Sequence[Tensor] = (),
        **options: Any,
    ) -> Any:
        """Takes what the op's kernel takes, with tensor indices for operands.

        An op with several outputs gives a list of indices.
        """
        kernel = registry.find(opcode)
        operands = kernel.in_order(operands, options)
        tensors = [None if index is None else self._tensor(index) for index in operands]
        how: dict[str, Any] = {"profile": self._profile, "intermediates": intermediates}
        plans = kernel.prepare(tensors, options, output=output, dtype=dtype, **how)
        options = {**kernel.options, **plans[0].implied_options, **options}
        self._give_bias_a_scale(kernel, operands)
        results = []
        for plan in plans[: len(plans) - sum(each.is_variable for each in tensors if each)]:
            tensor = Tensor(tuple(map(int, plan.shape)), plan.dtype, output or plan.quantization)
            numbered = f"{name}:{plan.part}" if name and plan.part else name
            results.append(self._add(tensor, numbered or f"{kernel.name}_{len(self._tensors)}"))
        version = plans[0].version
        inner = tuple(self._add(each, each.name) for each in intermediates)
        self._ops.append(
            Op(opcode, operands, tuple(results), options, version, intermediates=inner)
        )
        data: list[Any] = [each and each.data for each in tensors]
        if all(each.data is not None for each in tensors if each):
            folded = evaluate(plans, [data[slot] for slot in kernel.eval_slots(tensors)])
            for index, values in zip(results, folded, strict=True):
                self._folded[index] = replace(self._tensors[index], data=values)
        keeps_state = len(results) < len(plans)
        return results[0] if plans[0].part is None or (keeps_state and not results[1:]) else results

    def build(self, *outputs: int) -> Graph:
        if not outputs:
            raise ValueError("a model needs at least one output")
        return Graph(tuple(self._tensors), tuple(self._ops), tuple(self._inputs), outputs)

    def _add(self, tensor: Tensor, name: str) -> int:
        self._tensors.append(replace(tensor, name=name))
        return len(self._tensors) - 1

    def _tensor(self, index: int) -> Tensor:
        if not isinstance(index, int):
            raise TypeError("an operand is the index that input(), constant() or op() returned")
        if not 0 <= index < len(self._tensors):
            raise ValueError(f"tensor {index} is out of range; there are {len(self._tensors)}")
        return self._folded.get(index, self._tensors[index])

    def _give_bias_a_scale(self, kernel: Kernel, operands: Sequence[int | None]) -> None:
        """A bias is in units of input scale * filter scale, which runtimes want stated."""
        named = {n: i for n, i in zip(kernel.operands, operands, strict=False) if i is not None}
        if not {"input", "filter", "bias"} <= named.keys():
            return
        source, weights, bias = (self._tensors[named[n]] for n in ("input", "filter", "bias"))
        if source.quantization and weights.quantization and not bias.quantization:
            scales = np.multiply(source.quantization.scale, weights.quantization.scales)
            self._tensors[named["bias"]] = replace(bias, quantization=Quantization(scales))


def one_op_model(
    opcode: str, *operands: Operand, profile: str = DEFAULT_PROFILE, **arguments: Any
) -> tuple[Graph, list[NDArray[Any]]]:
    """A model and its inputs, from the arguments of a call to the op's kernel.

    Filters, biases, axes, packed integers and the like become constants; the rest become inputs.
    """
    builder = Builder(profile)
    kernel = registry.find(opcode)
    operands = kernel.in_order(operands, arguments)
    tensors, _ = kernel.split(operands)
    inputs, indices = [], list[int | None]()
    for tensor, operand in zip(tensors, operands, strict=True):
        if tensor is None or operand is None:
            indices.append(None)
        elif tensor.is_variable:
            indices.append(builder.variable(tensor))
        elif tensor.data is None and tensor.dtype.name not in PACKED_BITS:
            inputs.append(unpack(operand)[0])
            indices.append(builder.input(tensor.shape, tensor.dtype, tensor.quantization))
        else:
            indices.append(builder.constant(operand))
    outputs = np.ravel(builder.op(opcode, *indices, **arguments)).tolist()
    graph = builder.build(*outputs)
    for position, index in enumerate(outputs):
        graph = graph.with_tensor(index, name=f"output{position}")
    return graph, inputs

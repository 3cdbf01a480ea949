"""Makes an op's test vectors."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from literal import ErrorSpec, dtypes
from literal.dtypes import DType
from refutil.quant import Rule
from refutil.tflite import registry
from refutil.tflite.builder import one_op_model
from refutil.tflite.checker.call import Call
from refutil.tflite.checker.float_bounds import rounding_error
from refutil.tflite.checker.slack import Slack
from refutil.tflite.graph import Graph, UnsupportedError
from refutil.tflite.kernel import Kernel
from refutil.tflite.plan import Plan
from refutil.tflite.profiles import DEFAULT_PROFILE, check_profile
from refutil.tflite.runner import run
from refutil.tflite.steps import prepare_step
from refutil.tflite.vectors.drafts import Draft, Draw, is_quantized
from refutil.tflite.vectors.recipes import recipe_for

_WIDEST_TOLERANCE = 2.0**-17  # of the largest result; runtimes stay within a fifth of that


@dataclass(frozen=True, eq=False)
class Vector:
    """A model of one op, its inputs, and the output that `profile` gives, to within `spec`."""

    case: str
    model: Graph
    inputs: list[NDArray[Any]]
    expected: NDArray[Any]
    spec: ErrorSpec | None
    profile: str
    seed: int

    @property
    def op(self) -> str:
        return self.model.ops[0].name

    @property
    def types(self) -> str:
        """Such as "int8", or "float32 to int8"."""
        typed = self.model.ops[0].inputs[registry.find(self.op).typed_by]
        assert typed is not None
        source, result = self.model.tensors[typed].dtype, self.expected.dtype
        return source.name if source == result else f"{source} to {result}"

    @property
    def name(self) -> str:
        """The stem of the files, and the prefix in C. No two sets share one."""
        name = f"{self.op.lower()} {self.types} {self.profile} seed{self.seed} {self.case}"
        return name.replace(" ", "_").replace("-", "_")

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """input0, input1, ... and output0."""
        inputs = {f"input{position}": each for position, each in enumerate(self.inputs)}
        return inputs | {"output0": self.expected}

    def plan(self, rule: Rule | None = None, profile: str | None = None) -> Plan:
        """The prepared op, by default as the vector's own profile computes it."""
        return prepare_step(self.model, 0, profile=profile or self.profile, rule=rule).plan

    def __repr__(self) -> str:
        return f"<Vector {self.name}>"


def make_vectors(
    op: str,
    dtype: DTypeLike = "int8",
    profile: str = DEFAULT_PROFILE,
    seed: int = 0,
    *,
    output_dtype: DTypeLike | None = None,
) -> list[Vector]:
    """The op's cases. A seed gives every profile the same models and inputs.

    `output_dtype` is by default `dtype` or, if the op cannot give that, the first type that it can.
    """
    check_profile(profile)
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer):
        raise TypeError(f"the seed must be an integer, got {seed!r}")
    if not 0 <= seed < 2**64:
        raise ValueError(f"the seed must be from 0 to 2**64 - 1, got {seed}")
    kernel = _kernel(op)
    drafts = _drafts(kernel, *_types(kernel, dtype, output_dtype), int(seed))
    return [_vector(draft, profile, int(seed)) for draft in drafts]


def _kernel(op: str) -> Kernel:
    if not isinstance(op, str):
        raise TypeError(f'op must be a name, such as "SUB", got {op!r}')
    kernels = registry.by_opcode()
    if op.upper() not in kernels:
        raise UnsupportedError(f"unknown op {op!r}; the ops are {', '.join(sorted(kernels))}")
    return kernels[op.upper()]


def _types(kernel: Kernel, dtype: DTypeLike, output: DTypeLike | None) -> tuple[DType, DType]:
    source = dtypes.element_type(dtype)
    results = [result for each, result in kernel.types if each == source]
    if not results:
        known = ", ".join(dict.fromkeys(each.name for each, _ in kernel.types))
        raise UnsupportedError(f"{kernel.opcode} takes {known}; not {source}")
    if output is None:
        return source, source if source in results else results[0]
    if (result := dtypes.element_type(output)) not in results:
        known = ", ".join(map(str, results))
        raise UnsupportedError(f"{kernel.opcode} of {source} gives {known}; not {result}")
    return source, result


def _drafts(kernel: Kernel, dtype: DType, output_dtype: DType, seed: int) -> Iterator[Draft]:
    key = zlib.crc32(f"{kernel.opcode} {dtype} {output_dtype}".encode())
    rng = np.random.default_rng([key, seed])
    return recipe_for(kernel)(Draw(kernel, dtype, output_dtype, rng, is_quantized(dtype)))


def _vector(draft: Draft, profile: str, seed: int) -> Vector:
    assert draft.kernel.opcode
    arguments = {"output": draft.output, "dtype": draft.dtype, **draft.options}
    model, inputs = one_op_model(draft.kernel.opcode, *draft.operands, **arguments)
    (expected,) = run(model, inputs, profile)
    spec = float_spec(model, inputs, profile)
    return Vector(draft.name, model, inputs, expected, spec, profile, seed)


def float_spec(model: Graph, inputs: list[NDArray[Any]], profile: str) -> ErrorSpec | None:
    """Each element's own tolerance, as `check` derives it. None if the result is no float."""
    call = Call.at(model, 0, dict(zip(model.inputs, inputs, strict=True)), profile=profile)
    if not dtypes.is_float(call.output.dtype):
        return None
    # Where ours work in float32 and there is no zero point to scale apart, it rounds only once.
    if call.unsaturated.dtype != np.float64 and not any(x.quantization for x in model.tensors):
        return ErrorSpec(np.zeros(call.output.shape))
    bound = rounding_error(call) + np.abs(call.unsaturated) * 2.0**-24  # `expected` is rounded too
    slack = Slack(
        dtypes.widen(call.unsaturated), bound, call.plan.limits or (-np.inf, np.inf), True
    )
    widest = np.abs(call.unsaturated).max() * _WIDEST_TOLERANCE
    return ErrorSpec(np.minimum(slack.clamped_tolerance, widest))

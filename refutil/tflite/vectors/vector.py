"""Makes an op's test vectors."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from literal import Comparison, ErrorSpec, compare, dtypes
from literal.comparison.bounded import distance
from literal.dtypes import DType
from refutil.numerics.tolerance import bounded_results
from refutil.quant import Rule
from refutil.tflite import registry
from refutil.tflite.builder import one_op_model
from refutil.tflite.float_program import ERROR_MODEL, program_of
from refutil.tflite.graph import QUANTIZED, Graph, UnsupportedError
from refutil.tflite.invocation import Invocation
from refutil.tflite.kernel import Kernel, unpack
from refutil.tflite.plan import Plan
from refutil.tflite.preparation import prepare_at
from refutil.tflite.profiles import DEFAULT_PROFILE, Choice, check_profile
from refutil.tflite.samples import Draw, Sample
from refutil.tflite.vectors.features import features_of
from refutil.tflite.vectors.twins import twins

_EXACT = {"exact", "max", "neg", "reshape"}
_CORRECTLY_ROUNDED = ["add"], ["sub"], ["mul"]


@dataclass(frozen=True, eq=False)
class Vector:
    """A model of one op, its inputs, and the outputs that `profile` gives, to within `specs`.

    `layer` names the layer of a user's model that the op was cut from, if any.
    """

    case: str
    model: Graph
    inputs: list[NDArray[Any]]
    outputs: list[NDArray[Any]]
    specs: list[ErrorSpec | None]
    profile: str
    seed: int
    weights: str = ""
    layer: str = ""

    @property
    def expected(self) -> NDArray[Any]:
        """The first output, which for most ops is the only one."""
        return self.outputs[0]

    @property
    def spec(self) -> ErrorSpec | None:
        return self.specs[0]

    @property
    def op(self) -> str:
        return self.model.ops[0].name

    @property
    def types(self) -> str:
        """Such as "int8", "float32 to int8" or "float32 with int4 weights"."""
        typed = self.model.ops[0].inputs[registry.find(self.op).typed_by]
        assert typed is not None
        source, result = self.model.tensors[typed].dtype, self.expected.dtype
        types = source.name if source == result else f"{source} to {result}"
        return f"{types} with {self.weights} weights" if self.weights else types

    @property
    def name(self) -> str:
        """The stem of the files, and the prefix in C. No two sets share one."""
        return as_name(f"{self.table} {self.profile} seed{self.seed} {self.case}")

    @property
    def table(self) -> str:
        """The name of its table in the index header, such as conv_2d_int8."""
        return as_name(f"{self.op.lower()} {self.types}")

    @property
    def asks(self) -> tuple[str, ...]:
        """The features that a kernel needs for this case, such as "groups"."""
        return features_of(invocations(self.model, self.inputs, profile=self.profile)[0])

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """input0, input1, ... and output0, output1, ..."""
        sides = {"input": self.inputs, "output": self.outputs}
        return {f"{side}{at}": each for side in sides for at, each in enumerate(sides[side])}

    def compare(self, actual: Sequence[Any], expected: Sequence[Any] = ()) -> Comparison:
        """With the stored outputs, or with `expected`. It is that of the first output to fail."""
        found = list(map(compare, expected or self.outputs, actual, self.specs))
        return next((each for each in found if not each), found[0])

    def fits(self, actual: Sequence[Any], profile: str, rule: Rule | None = None) -> bool:
        """Whether these are the outputs that another profile or rule gives."""
        calls = invocations(self.model, self.inputs, profile=profile, rule=rule)
        expected = [call.result for call in calls]
        if self.compare(actual, expected):
            return True
        # A float that the stored rule clamps has no tolerance, but another may leave it in range.
        return bool(self.choice) and all(map(compare, expected, actual, map(float_spec, calls)))

    def plan(self, rule: Rule | None = None, profile: str | None = None) -> Plan:
        """The first output's plan, by default as the vector's own profile computes it."""
        return prepare_at(self.model, 0, profile=profile or self.profile, rule=rule).plans[0]

    @property
    def choice(self) -> Choice | None:
        """The rule that the case tests. No case overflows."""
        plan = self.plan()
        return None if plan.chooses_only_infinities else plan.choice

    def __repr__(self) -> str:
        return f"<Vector {self.name}>"


def as_name(words: str) -> str:
    return words.replace(" ", "_").replace("-", "_")


def make_vectors(
    op: str,
    dtype: DTypeLike = "int8",
    profile: str = DEFAULT_PROFILE,
    seed: int = 0,
    *,
    output_dtype: DTypeLike | None = None,
    weights: str = "",
) -> list[Vector]:
    """The op's cases. A seed gives every profile the same models and inputs.

    `output_dtype` is by default `dtype` or, if the op cannot give that, the first type that it can.
    `weights` names another form of the filter, such as "int8" for a hybrid op, or "int4".
    """
    check_profile(profile)
    check_seed(seed)
    kernel = _kernel(op)
    source, result = _types(kernel, dtype, output_dtype)
    if weights and weights not in (forms := kernel.weights.get(source.name, ())):
        known = ", ".join(forms) or "no other form of"
        raise UnsupportedError(f"{kernel.opcode} of {source} has {known} weights; not {weights}")
    samples = _samples(kernel, source, result, int(seed), weights)
    return [replace(_vector(sample, profile, int(seed)), weights=weights) for sample in samples]


def check_seed(seed: int) -> None:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer):
        raise TypeError(f"the seed must be an integer, got {seed!r}")
    if not 0 <= seed < 2**64:
        raise ValueError(f"the seed must be from 0 to 2**64 - 1, got {seed}")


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


def _samples(
    kernel: Kernel, dtype: DType, output_dtype: DType, seed: int, weights: str
) -> list[Sample]:
    assert kernel.samples is not None
    key = zlib.crc32(f"{kernel.opcode} {dtype} {output_dtype}".encode())
    rng = np.random.default_rng([key, seed])
    draw = Draw(kernel, dtype, output_dtype, rng, dtype in QUANTIZED, weights=weights)
    samples = list(kernel.samples(draw))
    return [*samples, *twins(draw, samples, lambda each: invocations(*_model(each))[0])]


def _vector(sample: Sample, profile: str, seed: int) -> Vector:
    return vector_of(sample.name, *_model(sample), profile, seed)


def _model(sample: Sample) -> tuple[Graph, list[NDArray[Any]]]:
    assert sample.kernel.opcode
    arguments = {"output": sample.output, "dtype": sample.dtype, **sample.options}
    model, inputs = one_op_model(sample.kernel.opcode, *sample.operands, **arguments)
    return _with_state_in_and_out(sample, model, inputs)


def vector_of(
    case: str, model: Graph, inputs: list[NDArray[Any]], profile: str, seed: int
) -> Vector:
    calls = invocations(model, inputs, profile=profile)
    outputs, specs = [call.result for call in calls], list(map(float_spec, calls))
    return Vector(case, model, inputs, outputs, specs, profile, seed)


def _with_state_in_and_out(
    sample: Sample, model: Graph, inputs: list[NDArray[Any]]
) -> tuple[Graph, list[NDArray[Any]]]:
    """Each variable becomes a further input and output, so that one run tests a later step."""
    pairs = zip(model.ops[0].inputs, sample.operands, strict=False)
    present = {index: each for index, each in pairs if index is not None and each is not None}
    state = {i: unpack(each)[0] for i, each in present.items() if model.tensors[i].is_variable}
    model = replace(model, inputs=(*model.inputs, *state), outputs=(*model.outputs, *state))
    return model, [*inputs, *state.values()]


def tightened(vector: Vector) -> Vector:
    """Early folders hold one tolerance for a whole result, which its small elements slip under."""
    if vector.spec is None or np.ndim(vector.spec.abs) == vector.expected.ndim:
        return vector
    derived = (
        float_spec(invocations(vector.model, vector.inputs, profile=vector.profile)[0])
        or vector.spec
    )
    return replace(
        vector, specs=[ErrorSpec(np.minimum(vector.spec.abs, derived.abs)), *vector.specs[1:]]
    )


def invocations(model: Graph, inputs: list[NDArray[Any]], **how: Any) -> list[Invocation]:
    """One for each output of a model of one op."""
    values = {index: model.tensors[index].zeros() for index in model.variables}
    values.update(zip(model.inputs, inputs, strict=True))
    if len(model.outputs) > len(model.ops[0].outputs):  # the new state is judged as an output
        tensors = tuple(replace(each, is_variable=False) for each in model.tensors)
        model = replace(model, tensors=tensors).with_op(0, outputs=model.outputs)
    first = Invocation.at(model, 0, values, **how)
    return [first, *map(first.of_part, range(1, len(model.outputs)))]


def float_spec(call: Invocation) -> ErrorSpec | None:
    """Each element's own tolerance, as `check` derives it. None if the result is no float."""
    if not dtypes.is_inexact(call.output.dtype):
        return None
    program = program_of([call])
    inexact = [node.primitive for node in program.body.nodes if node.primitive not in _EXACT]
    if inexact in _CORRECTLY_ROUNDED:
        return ErrorSpec(np.zeros(call.output.shape))  # IEEE 754 leaves one right result
    narrow = "float16" if call.output.dtype == np.float16 else None
    (truth,) = bounded_results(program, replace(ERROR_MODEL, approximates_in=narrow))
    stored_error = np.where(truth.tolerance > 0, distance(truth.value, call.result), 0)
    return ErrorSpec(truth.tolerance + stored_error)

"""The definition of an op: callable on arrays, and found by its opcode.

An op's file imports from here all that it needs to define one.
"""

import enum
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias, get_args

from numpy.typing import ArrayLike, DTypeLike, NDArray

from literal import dtypes
from literal.conversion import as_array
from literal.dtypes import DType
from refutil.errors import NotApplicableError
from refutil.numerics.interpreter import true_values
from refutil.numerics.maths import Traced, trace
from refutil.numerics.program import Program
from refutil.quant import Quantization, Quantized, Rule
from refutil.tflite.graph import EIGHT_BIT, QUANTIZED, Shape, Tensor, UnsupportedError, check_shape
from refutil.tflite.plan import Constant, Context, Plan, Variable, evaluate
from refutil.tflite.profiles import DEFAULT_PROFILE, Rules, check_profile
from refutil.tflite.sparsity import Sparse

__all__ = ["EIGHT_BIT", "QUANTIZED", "Constant", "Context", "Plan", "Rules", "Shape", "Tensor"]

Operand: TypeAlias = ArrayLike | Quantized | Sparse | None
Prepare: TypeAlias = Callable[..., Plan | Sequence[Plan]]
Maths: TypeAlias = Callable[..., Traced | Sequence[Traced]]

_XNNPACK_MOST_DIMENSIONS = 6


class Trait(enum.Flag):
    """What `check` and the `xnnpack` profile need to know of some ops."""

    NONE = 0
    APPROXIMATES_ELEMENTS = enum.auto()  # quantized, it only comes near its real function
    APPROXIMATES_ROWS = enum.auto()  # likewise, with a function of whole rows
    APPROXIMATES_ROOT = enum.auto()  # likewise, but an error at one input excuses none at another
    IGNORES_SCALE = enum.auto()  # that function is the same whatever the input's scale
    CONVERTS = enum.auto()  # it changes only how its numbers are stored
    READS_ONLY_SHAPES = enum.auto()  # the values of its operands play no part
    FEEDS_BACK_OUTPUT = enum.auto()  # its float maths goes on from `Context.dumped`
    LISTS_ABSENT_OPERANDS = enum.auto()  # runtimes count its operands, the absent last ones too
    XNNPACK_NEEDS_BIAS = enum.auto()
    XNNPACK_TAKES_ANY_WEIGHTS = enum.auto()  # a bias of any rank, and floats that are computed


class Kernel:
    """One op, defined by `prepare(context, *operands, **options)`, which is TFLite's Prepare.

    Args:
        opcode: the schema's name for the op, or None for a function that has no opcode.
        types: such as "int8", or "int8->bool" where the output's type differs.
        floats: for a float result, `floats(*operands, **plan.settings)` over `numerics.maths`,
            which gives the value and its tolerance; or "exact" if Eval only copies or selects.
        samples: a function from a `samples.Draw` to the op's sample cases.
        weights: by the input's type, other forms of the weights that `samples` can draw.
        options_table: the schema's table, such as "SubOptions".
        rules: for each variant of the op in which runtimes may differ, the rule of each profile.
        ignores: fields of the table that cannot change the result.
        typed_by: the operand that `types` speaks of, if not the first.
    """

    def __init__(
        self,
        prepare: Prepare,
        opcode: str | None,
        *,
        types: Iterable[str],
        floats: Maths | Literal["exact"] | None = None,
        samples: Callable[[Any], Iterable[Any]] | None = None,
        weights: Mapping[str, Sequence[str]] | None = None,
        options_table: str | None = None,
        rules: Mapping[str, Rules] | None = None,
        ignores: Iterable[str] = (),
        typed_by: str | None = None,
        traits: Trait = Trait.NONE,
    ) -> None:
        self._prepare, self.name, self.__doc__ = prepare, prepare.__name__, prepare.__doc__
        self.opcode, self.options_table, self.ignores = opcode, options_table, frozenset(ignores)
        self.floats, self.samples, self.rules, self.traits = floats, samples, rules or {}, traits
        self.weights = weights or {}
        self.types = tuple(map(_type_pair, types))
        _context, *parameters = inspect.signature(prepare, eval_str=True).parameters.values()
        self._operands = [each for each in parameters if each.kind != each.KEYWORD_ONLY]
        self.operands = tuple(each.name for each in self._operands)
        self.options = {each.name: each.default for each in parameters[len(self._operands) :]}
        self.typed_by = self.operands.index(typed_by) if typed_by else 0

    def missing_parts(self) -> list[str]:
        """What the definition lacks to be checked, and to have vectors."""
        gives_floats = any(dtypes.is_inexact(result) for _, result in self.types)
        missing = {
            "types": not self.types,
            "floats": gives_floats and not (callable(self.floats) or self.floats == "exact"),
            "samples": self.opcode and not self.samples,
            "options_table": self.opcode and self.options and not self.options_table,
        }
        return [part for part, is_missing in missing.items() if is_missing]

    def __repr__(self) -> str:
        options = [f"{name}={default!r}" for name, default in self.options.items()]
        return f"{self.name}({', '.join([*self.operands, *options])})"

    def __call__(
        self,
        *operands: Operand,
        output: Quantization | None = None,
        dtype: DTypeLike | None = None,
        profile: str = DEFAULT_PROFILE,
        rule: Rule | None = None,
        intermediates: Sequence[Tensor] = (),
        **options: Any,
    ) -> Any:
        """The result, or a list of several. `output` and `dtype` are its quantization and type."""
        tensors, arrays = self.split(self.in_order(operands, options))
        how: dict[str, Any] = {"profile": profile, "rule": rule, "intermediates": intermediates}
        plans = self.prepare(tensors, options, output=output, dtype=dtype, **how)
        results = evaluate(plans, arrays)
        return results[0] if plans[0].part is None else results

    def in_order(self, operands: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """`operands`, followed by those given by name, which are taken out of `keywords`."""
        named = [keywords.pop(name, None) for name in self.operands[len(operands) :]]
        ordered = [*operands, *named]
        if Trait.LISTS_ABSENT_OPERANDS in self.traits:
            return tuple(ordered)
        while ordered and ordered[-1] is None:  # some of LiteRT's kernels refuse a bias of index -1
            ordered.pop()
        return tuple(ordered)

    def split(self, operands: Sequence[Operand]) -> tuple[list[Tensor | None], list[NDArray[Any]]]:
        """What Prepare takes, and what Eval takes."""
        tensors: list[Tensor | None] = []
        arrays = []
        for position, operand in enumerate(operands):
            if operand is None:
                tensors.append(None)
                continue
            if self.is_constant(position):
                tensors.append(as_constant(operand))
                continue
            array, quantization = unpack(operand)
            is_variable = self.is_variable(position)
            tensors.append(Tensor(array.shape, array.dtype, quantization, is_variable=is_variable))
            arrays.append(array)
        return tensors, arrays

    def is_constant(self, position: int) -> bool:
        """Whether Prepare needs the values of this operand."""
        return self._is_annotated(position, Constant)

    def is_variable(self, position: int) -> bool:
        return self._is_annotated(position, Variable)

    def _is_annotated(self, position: int, kind: type) -> bool:
        annotation = self._parameter(position).annotation
        return kind in (annotation, *get_args(annotation))

    def eval_slots(self, operands: Sequence[object]) -> list[int]:
        """The positions of the operands that Eval takes."""
        return [
            at for at, each in enumerate(operands) if each is not None and not self.is_constant(at)
        ]

    def prepare(
        self,
        operands: Sequence[Tensor | None],
        options: Mapping[str, Any],
        *,
        output: Quantization | None = None,
        dtype: DTypeLike | None = None,
        profile: str = DEFAULT_PROFILE,
        rule: Rule | None = None,
        **in_model: Any,
    ) -> list[Plan]:
        """Validates the operands and plans each result. `in_model` has the rest of `Context`."""
        check_profile(profile)
        if not isinstance(output, Quantization | None):
            raise TypeError(f"output must be a Quantization, got {type(output).__name__}")
        if not isinstance(rule, Rule | None):
            raise TypeError(f"rule must be a Rule, such as quant.SINGLE_ROUNDING, got {rule!r}")
        declared = None if dtype is None else dtypes.element_type(dtype)
        result_type = self.output_type(operands, declared)
        context = Context(result_type, output, self.rules, profile, rule, **in_model).delegated_if(
            all(each.ndim <= _XNNPACK_MOST_DIMENSIONS for each in operands if each)
        )
        given = [self._as_declared(position, each) for position, each in enumerate(operands)]
        planned = self._prepare(context, *given, **self._known(options))
        first, *_ = plans = [planned] if isinstance(planned, Plan) else list(planned)
        for plan in plans:
            check_shape(plan.shape)
        if declared is not None and first.dtype != declared:
            raise NotApplicableError(
                f"the output is declared {declared}, but the op gives {first.dtype}"
            )
        if rule is not None and first.choice is None:
            raise NotApplicableError(
                f"rule {rule} does not apply: this op has no rounding to choose"
            )
        compute = self._float_eval(operands, first) if self.has_maths(first) else first.compute
        if isinstance(planned, Plan):
            return [first if compute is first.compute else replace(first, compute=compute)]
        return [replace(plan, compute=compute, part=part) for part, plan in enumerate(plans)]

    def has_maths(self, plan: Plan) -> bool:
        """Whether the plan's result comes from the float maths."""
        return callable(self.floats) and dtypes.is_inexact(plan.dtype)

    def maths(self, plan: Plan, operands: Sequence[Traced | None]) -> Traced | Sequence[Traced]:
        assert callable(self.floats)
        return self.floats(*operands, **plan.settings)

    def _float_eval(self, operands: Sequence[Tensor | None], plan: Plan) -> Callable[..., Any]:
        slots = self.eval_slots(operands)
        values: list[Any] = [
            each and (Traced(each.shape, each.dtype) if at in slots else traced_constant(each))
            for at, each in enumerate(operands)
        ]
        parameters = (each for at in slots if (each := values[at]))
        body = trace(lambda: self.maths(plan, values), *parameters)

        def compute(*arrays: NDArray[Any]) -> Any:
            results = true_values(Program(body, arrays))
            return results if len(results) > 1 else results[0]

        return compute

    def _parameter(self, position: int) -> inspect.Parameter:
        return self._operands[min(position, len(self._operands) - 1)]

    def output_type(self, operands: Sequence[Tensor | None], declared: DType | None) -> DType:
        """Checks the number of operands and their type against the kernel's table."""
        self._check_count(operands)
        typed = operands[self.typed_by]
        assert typed is not None
        results = [result for source, result in self.types if source == typed.dtype]
        if not results:
            known = ", ".join(dict.fromkeys(str(source) for source, _ in self.types))
            raise UnsupportedError(
                f"{self.operands[self.typed_by]} must be one of {known}, got {typed.dtype}"
            )
        if declared is None:
            return typed.dtype if typed.dtype in results else results[0]
        if declared not in results:
            known = " or ".join(map(str, results))
            raise UnsupportedError(f"the output for {typed.dtype} must be {known}, got {declared}")
        return declared

    def _check_count(self, operands: Sequence[Tensor | None]) -> None:
        variadic = self._operands[-1].kind == inspect.Parameter.VAR_POSITIONAL
        if len(operands) > len(self._operands) and not variadic:
            raise NotApplicableError(
                f"expected operands {', '.join(self.operands)}; got {len(operands)}"
            )
        for position in range(max(len(operands), len(self._operands))):
            parameter = self._parameter(position)
            absent = position >= len(operands) or operands[position] is None
            if absent and not self._is_annotated(position, type(None)):
                raise NotApplicableError(f"operand {parameter.name} is missing")

    def _as_declared(self, position: int, tensor: Tensor | None) -> Tensor | None:
        if tensor is None or not self.is_constant(position):
            return tensor
        if tensor.data is None:
            raise NotApplicableError(
                f"the values of {self.operands[position]} are needed: pass a constant"
            )
        return Constant(**vars(tensor))

    def _known(self, options: Mapping[str, Any]) -> dict[str, Any]:
        for name in sorted(options.keys() - self.options.keys() - self.ignores):
            known = ", ".join(self.options) or "none"
            raise UnsupportedError(f"option {name} is not supported; the options are: {known}")
        return {name: value for name, value in options.items() if name in self.options}


def kernel(opcode: str | None, **parts: Any) -> Callable[[Prepare], Kernel]:
    """Decorates an op's Prepare. `Kernel` explains the parts."""
    return lambda prepare: Kernel(prepare, opcode, **parts)


def traced_constant(tensor: Tensor) -> Traced:
    assert tensor.data is not None
    return Traced.constant(tensor.data, tensor.dtype)


def as_constant(operand: ArrayLike | Quantized | Sparse) -> Tensor:
    array, quantization = unpack(operand)
    sparsity = operand.sparsity if isinstance(operand, Sparse) else None
    return Tensor(array.shape, array.dtype, quantization, array, sparsity=sparsity)


def unpack(operand: ArrayLike | Quantized | Sparse) -> tuple[NDArray[Any], Quantization | None]:
    if isinstance(operand, Sparse):
        return unpack(operand.values)
    if isinstance(operand, Quantized):
        return as_array(operand.values), operand.quantization
    return as_array(operand), None


def _type_pair(text: str) -> tuple[DType, DType]:
    source, _, result = text.partition("->")
    return dtypes.element_type(source), dtypes.element_type(result or source)

"""Turns a Prepare function into a kernel: callable on arrays, and found by its opcode."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, get_args

from numpy.typing import ArrayLike, DTypeLike, NDArray

from literal import dtypes
from literal.conversion import as_array
from literal.dtypes import DType
from refutil.quant import Quantization, Quantized, Rule
from refutil.tflite.graph import Tensor, UnsupportedError, check_shape
from refutil.tflite.plan import Constant, Context, Plan
from refutil.tflite.profiles import DEFAULT_PROFILE, Rules, check_profile

Operand: TypeAlias = ArrayLike | Quantized | None
Prepare: TypeAlias = Callable[..., Plan]


class Kernel:
    """One op. `kernel` explains the fields."""

    def __init__(
        self,
        prepare: Prepare,
        opcode: str | None,
        types: Iterable[str],
        options_table: str | None,
        rules: Mapping[str, Rules],
        ignores: Iterable[str],
        typed_by: str | None,
    ) -> None:
        self._prepare = prepare
        self.__doc__ = prepare.__doc__
        self.name = prepare.__name__
        self.opcode = opcode
        self.options_table = options_table
        self.rules = rules
        self.ignores = frozenset(ignores)
        self.types = tuple(_type_pair(text) for text in types)
        _context, *parameters = inspect.signature(prepare, eval_str=True).parameters.values()
        self._operands = [each for each in parameters if each.kind != each.KEYWORD_ONLY]
        self.operands = tuple(each.name for each in self._operands)
        self.options = {each.name: each.default for each in parameters[len(self._operands) :]}
        self.typed_by = self.operands.index(typed_by) if typed_by else 0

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
        **options: Any,
    ) -> NDArray[Any]:
        """Computes the op. `output` and `dtype` are the result's quantization and type."""
        tensors, arrays = self.split(self.in_order(operands, options))
        plan = self.prepare(
            tensors, options, output=output, dtype=dtype, profile=profile, rule=rule
        )
        return plan(*arrays)

    def in_order(self, operands: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """`operands`, followed by those given by name, which are taken out of `keywords`."""
        named = [keywords.pop(name, None) for name in self.operands[len(operands) :]]
        ordered = [*operands, *named]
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
            array, quantization = unpack(operand)
            data = array if self.is_constant(position) else None
            tensors.append(Tensor(array.shape, array.dtype, quantization, data))
            if data is None:
                arrays.append(array)
        return tensors, arrays

    def is_constant(self, position: int) -> bool:
        """Whether Prepare needs the values of this operand."""
        annotation = self._operands[min(position, len(self._operands) - 1)].annotation
        return Constant in (annotation, *get_args(annotation))

    def prepare(
        self,
        operands: Sequence[Tensor | None],
        options: Mapping[str, Any],
        *,
        output: Quantization | None = None,
        dtype: DTypeLike | None = None,
        profile: str = DEFAULT_PROFILE,
        rule: Rule | None = None,
        delegated: bool = True,
    ) -> Plan:
        """Validates the operands and derives the parameters. `rule` overrides the profile's."""
        check_profile(profile)
        if not isinstance(output, Quantization | None):
            raise TypeError(f"output must be a Quantization, got {type(output).__name__}")
        if not isinstance(rule, Rule | None):
            raise TypeError(f"rule must be a Rule, such as quant.SINGLE_ROUNDING, got {rule!r}")
        declared = None if dtype is None else dtypes.element_type(dtype)
        result_type = self.output_type(operands, declared)
        context = Context(result_type, output, self.rules, profile, rule, delegated)
        given = [self._as_declared(position, each) for position, each in enumerate(operands)]
        plan = self._prepare(context, *given, **self._known(options))
        check_shape(plan.shape)
        if declared is not None and plan.dtype != declared:
            raise ValueError(f"the output is declared {declared}, but the op gives {plan.dtype}")
        if context.rules is None:
            if rule is not None:
                raise ValueError(f"rule {rule} does not apply: this op has no rounding to choose")
            return plan
        return replace(plan, rule=context.chosen, rules=context.rules)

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
            raise ValueError(f"expected operands {', '.join(self.operands)}; got {len(operands)}")
        for position in range(max(len(operands), len(self._operands))):
            parameter = self._operands[min(position, len(self._operands) - 1)]
            absent = position >= len(operands) or operands[position] is None
            if absent and parameter.default is not None:
                raise ValueError(f"operand {parameter.name} is missing")

    def _as_declared(self, position: int, tensor: Tensor | None) -> Tensor | None:
        if tensor is None or not self.is_constant(position):
            return tensor
        if tensor.data is None:
            raise ValueError(f"the values of {self.operands[position]} are needed: pass a constant")
        return Constant(tensor.shape, tensor.dtype, tensor.quantization, tensor.data, tensor.name)

    def _known(self, options: Mapping[str, Any]) -> dict[str, Any]:
        for name in sorted(options.keys() - self.options.keys() - self.ignores):
            known = ", ".join(self.options) or "none"
            raise UnsupportedError(f"option {name} is not supported; the options are: {known}")
        return {name: value for name, value in options.items() if name in self.options}


def kernel(
    opcode: str | None,
    *,
    types: Iterable[str],
    options_table: str | None = None,
    rules: Mapping[str, Rules] | None = None,
    ignores: Iterable[str] = (),
    typed_by: str | None = None,
) -> Callable[[Prepare], Kernel]:
    """Decorates `prepare(context, *operands, **options) -> Plan`.

    Args:
        opcode: the schema's name for the op, or None for a function that has no opcode.
        types: such as "int8", or "int8->bool" where the output's type differs.
        options_table: the schema's table, such as "SubOptions".
        rules: for each case in which runtimes may differ, the rule of each profile.
        ignores: fields of the table that cannot change the result.
        typed_by: the operand that `types` speaks of, if not the first.
    """
    return lambda prepare: Kernel(
        prepare, opcode, types, options_table, rules or {}, ignores, typed_by
    )


def unpack(operand: ArrayLike | Quantized) -> tuple[NDArray[Any], Quantization | None]:
    if isinstance(operand, Quantized):
        return as_array(operand.values), operand.quantization
    return as_array(operand), None


def _type_pair(text: str) -> tuple[DType, DType]:
    source, _, result = text.partition("->")
    return dtypes.element_type(source), dtypes.element_type(result or source)

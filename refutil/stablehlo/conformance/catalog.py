"""The list of all cases: each op in each of its types and forms."""

import difflib
import importlib
import pkgutil
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from literal import dtypes
from refutil.stablehlo.conformance import families
from refutil.stablehlo.conformance.builder import Array, Builder, Values
from refutil.stablehlo.conformance.type_sets import (
    COLUMNS,
    COMMON,
    INEXACT,
    QUANTIZED,
    SMALL_FLOAT,
    Types,
)
from refutil.stablehlo.element_types import MLIR_NAMES

Build: TypeAlias = Callable[..., Values]

_MAIN_TYPES = ("float32", "int32", "complex64", QUANTIZED)
# Compilers compute in these types by converting them, so few ops have code of their own for them.
_RARE_TYPES = set(SMALL_FLOAT) - {"float8_e4m3fn", "float8_e5m2"}
_OPS_OF_RARE_TYPES = ("convert", "bitcast_convert", "dot_general")


@dataclass(frozen=True)
class Form:
    """One way to try an op: the parameters of its function, and the types to try it in."""

    parameters: Mapping[str, Any]
    quick_types: Types | None  # None stands for the op's main type
    types: Types = COLUMNS
    has_special_data: bool = False

    def only(self, types: Types) -> "Form":
        return replace(self, types=tuple(each for each in self.types if each in types))


def core(**parameters: Any) -> Form:
    """A quick run tries it in every type."""
    return Form(parameters, COLUMNS)


def extra(**parameters: Any) -> Form:
    """A quick run tries it in the op's main type, and a full run in every type."""
    return Form(parameters, None)


def large(**parameters: Any) -> Form:
    """As `extra`, but only in the common types."""
    return Form(parameters, None, COMMON)


def rare(**parameters: Any) -> Form:
    """Only a full run tries it."""
    return Form(parameters, ())


class Program(NamedTuple):
    """`sizes` and `elements` are what shrinking may change: see Builder."""

    text: str
    arguments: list[Array]
    sizes: list[int]
    elements: list[Array]
    floor: float


@dataclass(frozen=True)
class Sample:
    """One case. Its name is `OP-TYPE-FORM`."""

    op: str
    type: str
    form: str
    is_quick: bool = field(repr=False, compare=False)
    _build: Build = field(repr=False, compare=False)
    _has_special_data: bool = field(repr=False, compare=False)

    @property
    def name(self) -> str:
        return f"{self.op}-{self.type}-{self.form}"

    def program(
        self, seed: int = 0, sizes: Sequence[int] = (), pinned: Sequence[Array] = ()
    ) -> Program:
        """Its values depend on the seed and its name alone."""
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        dtype = dtypes.element_type("float32" if self.type == QUANTIZED else self.type)
        builder = Builder(dtype, rng, sizes, pinned)
        builder.has_special_data = self._has_special_data
        with np.errstate(all="ignore"):
            text = builder.text(self._build(builder))
        return Program(text, builder.arguments, builder.sizes, builder.elements, builder.floor)


_SAMPLES: dict[str, Sample] = {}


def define(op: str, types: Types, build: Build, /, **forms: Form) -> None:
    """`build` takes a Builder and a form's parameters, and returns the program's results."""
    for name, form in forms.items():
        taken = [each for each in types if each in form.types]
        main = [each for each in (*_MAIN_TYPES, *taken) if each in taken][:1]
        for type in taken:
            is_quick = type in (main if form.quick_types is None else form.quick_types)
            bound = partial(build, **form.parameters)
            sample = Sample(op, type, name, is_quick, bound, form.has_special_data)
            assert sample.name not in _SAMPLES, sample.name
            _SAMPLES[sample.name] = sample


def cases(op: str, types: Types, /, **forms: Form) -> Callable[[Build], Build]:
    """`define` as a decorator."""

    def register(build: Build) -> Build:
        define(op, types, build, **forms)
        return build

    return register


def moves(op: str, types: Types, /, **forms: Form) -> Callable[[Build], Build]:
    """For an op that only moves values: its first form is tried on special values too."""
    name, first = next(iter(forms.items()))
    special = replace(first.only(INEXACT), quick_types=None, has_special_data=True)
    return cases(op, types, **{name: first, "special": special} | forms)


@cache
def all_samples() -> Mapping[str, Sample]:
    """By name, in the order of the table."""
    for found in pkgutil.iter_modules(families.__path__):
        importlib.import_module(f"{families.__name__}.{found.name}")
    ordered = sorted(_SAMPLES.values(), key=lambda s: ("." in s.op, s.op, COLUMNS.index(s.type)))
    return {each.name: each for each in ordered}


def select(
    *,
    full: bool = False,
    ops: str | Iterable[str] = (),
    types: str | Iterable[str] = (),
    names: str | Iterable[str] = (),
) -> list[Sample]:
    """The cases that pass every filter. A filter holds names or patterns such as `float8*`.

    A case that `names` picks is run even if it is not in the quick run. To stay quick, a run with
    no filter tries the rare types in a few ops only.
    """
    samples = all_samples()
    op_names = {each.op for each in samples.values()}
    chosen_ops = _matching("op", ops, {n: n for n in op_names} | _op_aliases(op_names))
    chosen_types = _matching("type", types, {n: n for n in COLUMNS} | _type_aliases())
    chosen_names = _matching("case", names, {n: n for n in samples})
    found = [
        each
        for each in samples.values()
        if (chosen_ops is None or each.op in chosen_ops)
        and (chosen_types is None or each.type in chosen_types)
        and ((full or each.is_quick) if chosen_names is None else each.name in chosen_names)
    ]
    if not found:
        raise ValueError("no case passes all the filters: an op may not take that type")
    if full or chosen_ops or chosen_types or chosen_names:
        return found
    return [x for x in found if x.type not in _RARE_TYPES or x.op in _OPS_OF_RARE_TYPES]


def _op_aliases(ops: set[str]) -> dict[str, str]:
    short = {op.removeprefix("chlo."): op for op in ops if op.removeprefix("chlo.") not in ops}
    return short | {f"stablehlo.{op}": op for op in ops if "." not in op}


def _type_aliases() -> dict[str, str]:
    return {MLIR_NAMES[dtypes.element_type(name)]: name for name in COLUMNS if name != QUANTIZED}


def _matching(
    what: str, patterns: str | Iterable[str], spellings: Mapping[str, str]
) -> set[str] | None:
    """None if there is no pattern. Other spellings count only when they are given in full."""
    found: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if pattern in spellings:
            found.add(spellings[pattern])
        elif matches := {name for name in spellings.values() if fnmatchcase(name, pattern)}:
            found |= matches
        else:
            near = difflib.get_close_matches(pattern, spellings, 1)
            hint = f"; did you mean {near[0]}?" if near else ""
            raise ValueError(f"no {what} matches {pattern!r}{hint}")
    return found or None

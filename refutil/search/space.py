"""The inputs that a kernel claims to take: a search's options, validated."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from literal.dtypes import DType, element_type
from refutil.search.axes import parse
from refutil.search.sizes import SizeOption, Sizes
from refutil.search.trial import CONTIGUOUS, Aspect, Trial
from refutil.search.values import KINDS, Draw, Maker, drawn, made

KindOption: TypeAlias = str | Collection[str] | Mapping[int, str | Collection[str]]
_Entry = TypeVar("_Entry")


class Space:
    """`layout_ranks` has the framework's layouts, each with the least rank at which it differs.

    Attributes:
        types: each choice of a type for every argument.
        kinds: for each aspect and argument, the kinds that it may have, plainest first.
    """

    def __init__(
        self,
        axes: str,
        sizes: Mapping[str, SizeOption] | None = None,
        dtypes: Any = "float32",
        values: KindOption | None = None,
        makers: Mapping[int, Maker] | None = None,
        layouts: KindOption | None = None,
        layout_ranks: Mapping[str, int] = {CONTIGUOUS: 0},
    ) -> None:
        self.axes = parse(axes)
        self.positions = range(len(self.axes.arguments))
        self.sizes = self._sizes({} if sizes is None else sizes)
        self.types = self._types(dtypes)
        self.makers = self._makers({} if makers is None else makers)
        named = zip(self._kinds("layouts", layouts, layout_ranks), self.axes.arguments, strict=True)
        self.kinds: dict[Aspect, list[list[str]]] = {
            "values": self._kinds("values", values, KINDS),
            "layouts": [
                [each for each in names if layout_ranks[each] <= len(axes)] or [CONTIGUOUS]
                for names, axes in named
            ],
        }

    @property
    def free_axes(self) -> list[str]:
        return [name for name, sizes in self.sizes.items() if not sizes.is_fixed]

    def plain_trial(self, sizes: dict[str, int], types: tuple[DType, ...], seed: int) -> Trial:
        values, layouts = (tuple(kinds[0] for kinds in each) for each in self.kinds.values())
        return Trial(tuple(sizes.items()), values, layouts, types, seed)

    def all_kinds(self, aspect: Aspect) -> list[str]:
        return list(dict.fromkeys(kind for kinds in self.kinds[aspect] for kind in kinds))

    def given(self, trial: Trial, aspect: Aspect, kind: str, positions: Iterable[int]) -> Trial:
        """The trial with that kind in those of the arguments that may have it."""
        kinds = self.kinds[aspect]
        return trial.with_kinds(aspect, {at: kind for at in positions if kind in kinds[at]})

    def extra_elements(self, trial: Trial) -> int:
        """How many more its arguments have than they do at the smallest sizes."""
        smallest = {name: sizes.allowed[0] for name, sizes in self.sizes.items()}
        own, least = (sum(map(math.prod, self.axes.shapes(x))) for x in (trial.sizes, smallest))
        return max(0, own - least)

    def arrays(self, trial: Trial) -> list[Any]:
        """Each argument has its own generator, so that a change to one leaves the others alone."""
        arrays = []
        for at, shape in enumerate(self.axes.shapes(trial.sizes)):
            rng = np.random.default_rng([trial.seed, at])
            array = drawn(trial.values[at], shape, trial.dtypes[at], rng)
            if at in self.makers:
                array = made(self.makers[at], Draw(array, trial.sizes, rng), at)
            arrays.append(array)
        return arrays

    def _sizes(self, option: Mapping[str, SizeOption]) -> dict[str, Sizes]:
        names = self.axes.names
        if not isinstance(option, Mapping):
            raise TypeError(f'sizes must be a dict by axis, such as {{"n": 64}}, not {option!r}')
        if unknown := [name for name in option if name not in names]:
            raise ValueError(f"sizes names {unknown[0]!r}, but the axes are {names}")
        return {name: Sizes.of(name, option[name]) if name in option else Sizes() for name in names}

    def _types(self, option: Any) -> list[tuple[DType, ...]]:
        def choice(entry: Any) -> tuple[DType, ...]:
            each = self._by_argument("dtypes", entry, "float32")
            if any(isinstance(dtype, list | tuple | set) for dtype in each):
                raise TypeError(
                    f"{entry!r} in dtypes gives an argument several types: list the choices, "
                    'such as [{0: "float16"}, {0: "bfloat16"}]'
                )
            return tuple(map(element_type, each))

        choices = option if isinstance(option, list | tuple) else [option]
        if not choices:
            raise ValueError("dtypes is empty, so there is nothing to try")
        return list(dict.fromkeys(map(choice, choices)))

    def _makers(self, option: Mapping[int, Maker]) -> Mapping[int, Maker]:
        if not (isinstance(option, Mapping) and all(map(callable, option.values()))):
            raise TypeError(
                "makers must be a dict from an argument's position to a function, such as "
                f"{{0: lambda draw: abs(draw.values)}}, not {option!r}"
            )
        self._require_positions("makers", option)
        return option

    def _kinds(
        self, aspect: Aspect, option: KindOption | None, known: Collection[str]
    ) -> list[list[str]]:
        def chosen(entry: Any) -> list[str]:
            names = list(entry) if isinstance(entry, list | tuple | set) else [entry]
            if not names or not all(isinstance(name, str) and name in known for name in names):
                raise ValueError(f"{aspect} must be one or more of {list(known)}, not {entry!r}")
            return [name for name in known if name in names]

        everything = list(known)
        entries = self._by_argument(aspect, everything if option is None else option, everything)
        return list(map(chosen, entries))

    def _by_argument(self, name: str, option: Any, default: _Entry) -> Sequence[_Entry]:
        """An option is for all arguments, or is a dict for some of them."""
        if not isinstance(option, Mapping):
            return [option for _ in self.positions]
        self._require_positions(name, option)
        return [option.get(at, default) for at in self.positions]

    def _require_positions(self, name: str, option: Mapping[Any, Any]) -> None:
        if unknown := [at for at in option if at not in self.positions]:
            raise ValueError(
                f"{name} names argument {unknown[0]!r}, but the positions in "
                f"{self.axes.text!r} are {list(self.positions)}"
            )

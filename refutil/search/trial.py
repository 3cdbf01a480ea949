"""One input of a search, as the few facts from which it is drawn."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

from literal.dtypes import DType
from refutil.search.values import NORMAL

CONTIGUOUS = "contiguous"
SEEDS = 10**4  # from which a trial's is drawn: few enough to read in a reproduction

# A field of a Trial that names something for each argument.
Aspect: TypeAlias = Literal["values", "layouts"]
ASPECTS: tuple[Aspect, ...] = ("values", "layouts")


@dataclass(frozen=True)
class Trial:
    """`values`, `layouts` and `dtypes` have an entry for each argument."""

    named_sizes: tuple[tuple[str, int], ...]
    values: tuple[str, ...]
    layouts: tuple[str, ...]
    dtypes: tuple[DType, ...]
    seed: int

    @property
    def sizes(self) -> dict[str, int]:
        return dict(self.named_sizes)

    def resized(self, sizes: dict[str, int]) -> Self:
        return replace(self, named_sizes=tuple((self.sizes | sizes).items()))

    def kinds(self, aspect: Aspect) -> tuple[str, ...]:
        return self.values if aspect == "values" else self.layouts

    def with_kinds(self, aspect: Aspect, changes: dict[int, str]) -> Self:
        kinds = tuple(changes.get(*each) for each in enumerate(self.kinds(aspect)))
        return replace(self, values=kinds) if aspect == "values" else replace(self, layouts=kinds)

    def summary(self) -> str:
        """Such as "m=2, n=3 in float32, argument 0 large and transposed"."""
        sizes = ", ".join(f"{axis}={size:,}" for axis, size in self.named_sizes)
        parts = [f"{sizes} in {type_names(self.dtypes)}".removeprefix(" in ")]
        for at, kinds in enumerate(zip(self.values, self.layouts, strict=True)):
            if unusual := [kind for kind in kinds if kind not in (NORMAL, CONTIGUOUS)]:
                parts.append(f"argument {at} {' and '.join(unusual)}")
        return ", ".join(parts)

    def to_json(self) -> dict[str, Any]:
        return {
            "sizes": self.sizes,
            "values": list(self.values),
            "layouts": list(self.layouts),
            "dtypes": [each.name for each in self.dtypes],
            "seed": self.seed,
        }


def type_names(types: tuple[DType, ...]) -> str:
    """One name if all arguments have that type, or else each argument's."""
    names = [each.name for each in types]
    return names[0] if len(set(names)) == 1 else f"({', '.join(names)})"

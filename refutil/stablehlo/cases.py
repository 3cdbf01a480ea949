"""A program with its inputs and expected values, as files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from literal import Bounded, golden
from literal.files import manifests
from literal.files.atomic import Contents, StrPath, refuse_to_replace
from refutil.numerics.ensemble import Array
from refutil.stablehlo.module import Module
from refutil.stablehlo.printing import text_of

STEM = "case"


def input_name(position: int) -> str:
    return f"input{position}"


def output_name(position: int) -> str:
    return f"output{position}"


def check_folder(folder: StrPath, sources: Iterable[StrPath]) -> None:
    """Raises if no case can go there, which should not show only after a long reduction."""
    if not os.fspath(folder):
        raise ValueError("the folder for the reduced case has no name")
    for path in Path(folder), *Path(folder).parents:
        if path.exists() and not path.is_dir():
            raise ValueError(f"{path}: it is a file, where a folder is needed")
    refuse_to_replace([Path(folder, STEM + each) for each in (".mlir", golden.SUFFIX)], sources)


@dataclass(frozen=True, eq=False)
class Case:
    """`expected` has the truth of each result, or None for one that is skipped.

    `provenance` goes into the golden, and says how the case was made.
    """

    module: Module
    arguments: Sequence[Array] = field(repr=False)
    expected: Sequence[Bounded | None] = field(repr=False)
    provenance: Mapping[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return text_of(self.module)

    def arrays(self) -> dict[str, Any]:
        """input0, input1 and so on, and then output0 and so on."""
        inputs = {input_name(at): each for at, each in enumerate(self.arguments)}
        return inputs | {
            output_name(at): each for at, each in enumerate(self.expected) if each is not None
        }

    def golden(self) -> bytes:
        inputs = list(map(input_name, range(len(self.arguments))))
        return golden.encode(self.arrays(), provenance={**self.provenance, "inputs": inputs})

    def files(self, stem: str = STEM) -> dict[str, Contents]:
        """The program and its golden, by file name."""
        text = f"{self._origins()}{self.text.rstrip()}\n"
        return {f"{stem}.mlir": text.encode(), f"{stem}{golden.SUFFIX}": self.golden()}

    def write(self, folder: StrPath, *, sources: Iterable[StrPath] = ()) -> list[Path]:
        """Returns the paths of `files`. It replaces only files that refutil wrote.

        Nor does it replace one of `sources`, the paths that the command reads.
        """
        files = self.files()
        manifests.write_recorded(Path(folder), STEM, files, {}, sources)
        return [Path(folder, name) for name in files]

    def _origins(self) -> str:
        """A program that was cut out of another has lost its source lines."""
        if self.module.text is not None:
            return ""
        lines = (f"// {op.name} is from {op.source}" for op in self.module.main.walk() if op.source)
        return "".join(f"{' '.join(line.split())}\n" for line in lines)

"""Vectors on disk: NAME.tflite, NAME.safetensors and NAME.h for each, and one index header."""

import hashlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from literal import Bounded, ErrorSpec, golden
from literal.c_header import is_unedited_header
from literal.files.atomic import move_into_place, refuse_foreign, staged
from literal.progress import progress_over
from refutil.tflite.profiles import check_profile
from refutil.tflite.reader import load
from refutil.tflite.vectors.header import CaseHeader, render_headers
from refutil.tflite.vectors.index import INDEX, contents_mark, render_index
from refutil.tflite.vectors.rows import Row, row_in_header, row_with_own_arrays
from refutil.tflite.vectors.vector import Vector, as_name, tightened
from refutil.tflite.writer import to_bytes

Provenances: TypeAlias = dict[str, dict[str, Any]]

_SOURCE = "refutil vectors"
_PLAIN_NAME = re.compile(r'[^"\\?\x00-\x1f]+')  # no other is safe in an #include
_LEADING_COMMENTS = re.compile(rb"/\* .* computes it\. \*/\n(/\* Rule .* \*/\n)?")


def write_vectors(folder: str | os.PathLike[str], vectors: Iterable[Vector]) -> list[str]:
    """Replaces only our own files of the same names: other ops, types, profiles and seeds stay.

    Each golden file lists the cases that were written with it, so that a missing one is noticed.
    The index header is written anew, for all the cases that the folder then holds.
    Returns the names of the cases that the folder has lost, without which that does not compile.
    """
    if Path(folder).is_file():
        raise ValueError(f"{folder}: it is a file, and vectors need a folder")
    written: Provenances = {}
    lost: list[str] = []
    partials: dict[Path, Path] = {}
    with ExitStack() as stack:

        def stage(files: Mapping[Path, bytes]) -> dict[Path, Path]:
            refuse_foreign(files, lambda path: path.read_bytes() == files[path] or _is_ours(path))
            return stack.enter_context(staged(files))

        # One case at a time, as the headers of a model's layers can be far larger than its arrays.
        for name, made, files in progress_over(_encoded(vectors), "cases"):
            written[name] = made
            partials |= stage({Path(folder, file): content for file, content in files.items()})
        with _alone_in(Path(folder)):
            if cases := _provenances(folder) | written:
                # It goes first: after an interrupt, it names files that are missing or outdated.
                rows, lost = _rows(folder, cases, partials.keys())
                index = render_index(rows, lost, _mark(cases))
                partials = stage({Path(folder, INDEX): index.encode()}) | partials
            move_into_place(partials)
    return lost


def check_index(folder: str | os.PathLike[str]) -> None:
    """Raises if there is an index header, and a test in C would run other cases than are here."""
    path = Path(folder, INDEX)
    if path.exists() and _mark(_provenances(folder)).encode() not in path.read_bytes():
        raise ValueError(
            f"{path}: it is stale, as cases were added, removed or replaced since it was written; "
            "run `refutil vectors` into this folder again, or delete the file"
        )


def read_vectors(folder: str | os.PathLike[str]) -> list[Vector]:
    """Every vector in the folder. A missing case, model or golden file is an error."""
    stems = {
        path.stem
        for path in Path(folder).iterdir()
        # macOS leaves a hidden ._NAME beside each file on a foreign disk.
        if path.suffix in (".tflite", golden.SUFFIX) and not path.name.startswith(".")
    }
    if not stems:
        raise ValueError(
            f"{folder}: it holds no vectors; `refutil vectors OP --out DIR` makes them"
        )
    read = [_read(Path(folder, f"{stem}.tflite")) for stem in sorted(stems)]
    present = {vector.name for vector, _ in read}
    for vector, cases in read:
        for name in sorted({replace(vector, case=case).name for case in cases} - present):
            raise ValueError(
                f"{folder}: it is not whole: the case {name} is missing; "
                "run `refutil vectors` again, or write just the cases you want to a new folder"
            )
    return [vector for vector, _ in read]


def by_set(vectors: Iterable[Vector]) -> dict[tuple[str, str, str], list[Vector]]:
    """The vectors of each op, type and profile."""
    sets = defaultdict(list)
    for vector in vectors:
        sets[vector.op, vector.types, vector.profile].append(vector)
    return sets


def _encoded(vectors: Iterable[Vector]) -> Iterator[tuple[str, dict[str, Any], dict[str, bytes]]]:
    """Each vector's name, its provenance and its files."""
    for members in by_set(vectors).values():
        for vector, header in zip(members, render_headers(members), strict=True):
            name, model = vector.name, to_bytes(vector.model)
            made = _provenance(vector, members, model, header)
            files = {name + golden.SUFFIX: golden.encode(*_stored(vector), made)}
            files[f"{name}.tflite"] = model
            yield name, made, files | {file: text.encode() for file, text in header.files.items()}


def _provenance(
    vector: Vector, members: Sequence[Vector], model: bytes, header: CaseHeader
) -> dict[str, Any]:
    optional = {"weights": vector.weights, "layer": vector.layer}
    return {
        "source": _SOURCE,
        "case": vector.case,
        "cases": [each.case for each in members if each.seed == vector.seed],
        "profile": vector.profile,
        "seed": vector.seed,
        "model_sha256": hashlib.sha256(model).hexdigest(),
        "row": row_in_header(vector, header),
    } | {key: value for key, value in optional.items() if value}


def _provenances(folder: str | os.PathLike[str]) -> Provenances:
    """That of each of our golden files, by its stem."""
    paths = Path(folder).glob(f"[!.]*{golden.SUFFIX}")
    found = {path.stem: golden.provenance_of(path) for path in paths}
    return {stem: made for stem, made in found.items() if made.get("source") == _SOURCE}


def _mark(cases: Provenances) -> str:
    return contents_mark({name: made.get("row", {}).get("guard") for name, made in cases.items()})


def _rows(
    folder: str | os.PathLike[str], cases: Provenances, new: Set[Path]
) -> tuple[dict[str, Row], list[str]]:
    """Also the cases that cannot be listed, which must not keep other sets from being written."""
    rows: dict[str, Row] = {}
    expected = set(cases)
    for name, made in cases.items():
        prefix = name.removesuffix(as_name(made["case"]))
        expected.update(prefix + as_name(case) for case in made.get("cases", ()))
        header = Path(folder, f"{name}.h")
        if "row" in made and _PLAIN_NAME.fullmatch(name) and (header in new or header.exists()):
            rows[name] = made["row"]
            continue
        # The header of an earlier release may lack identifiers that the table has.
        with suppress(ValueError):
            rows[name] = row_with_own_arrays(tightened(_read(header.with_suffix(".tflite"))[0]))
    return rows, sorted(expected - rows.keys())


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Two commands that `make -j` runs at once would each leave the other's cases unlisted."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network drives cannot lock a folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _stored(vector: Vector) -> tuple[Mapping[str, object], ErrorSpec | None]:
    """A golden has one spec, so each of several float outputs is stored with its own tolerance."""
    if len(vector.outputs) == 1:
        return vector.arrays, vector.spec
    pairs = enumerate(zip(vector.outputs, vector.specs, strict=True))
    bounded = {f"output{at}": Bounded(x, spec.abs, x.dtype) for at, (x, spec) in pairs if spec}
    return {**vector.arrays, **bounded}, None


def _is_ours(path: Path) -> bool:
    """Each kind of file shows by itself, or by its golden, that it is as we wrote it."""
    if path.suffix == ".h":
        with path.open("rb") as file:
            comments = _LEADING_COMMENTS.match(file.read(2**12))
            file.seek(comments.end() if comments else 0)
            return is_unedited_header(file)
    made = golden.provenance_of(path.with_suffix(golden.SUFFIX))
    return made.get("source") == _SOURCE and (
        path.suffix == golden.SUFFIX
        or made.get("model_sha256") == hashlib.sha256(path.read_bytes()).hexdigest()
    )


def _read(model_path: Path) -> tuple[Vector, list[str]]:
    """The vector, and the cases that were written with it. Early releases listed none."""
    golden_path = model_path.with_suffix(golden.SUFFIX)
    for path, partner in (model_path, golden_path), (golden_path, model_path):
        if not partner.exists():
            raise ValueError(f"{path}: it is no vector without {partner.name}")
    arrays, content = golden.load(golden_path), model_path.read_bytes()
    made = arrays.provenance
    if made.get("source") != _SOURCE:
        raise ValueError(f"{golden_path}: `{_SOURCE}` did not write it")
    if made["model_sha256"] != hashlib.sha256(content).hexdigest():
        raise ValueError(f"{model_path}: it is not the model that {golden_path.name} was made for")
    check_profile(made["profile"])
    model = load(content)
    inputs = [arrays[f"input{position}"] for position in range(len(model.inputs))]
    stored = [arrays[f"output{position}"] for position in range(len(model.outputs))]
    outputs = [x.value.astype(x.dtype) if isinstance(x, Bounded) else x for x in stored]
    specs = [ErrorSpec(x.tolerance) if isinstance(x, Bounded) else arrays.spec for x in stored]
    fields = made["case"], model, inputs, outputs, specs, made["profile"], made["seed"]
    return Vector(*fields, made.get("weights", ""), made.get("layer", "")), made.get("cases", [])

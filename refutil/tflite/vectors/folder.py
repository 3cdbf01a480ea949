"""Vectors on disk: NAME.tflite, NAME.safetensors and NAME.h for each."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from literal import golden
from literal.atomic import write_atomically
from refutil.tflite.profiles import check_profile
from refutil.tflite.reader import load
from refutil.tflite.vectors.header import render_headers
from refutil.tflite.vectors.vector import Vector
from refutil.tflite.writer import to_bytes

_SOURCE = "refutil vectors"


def write_vectors(folder: str | os.PathLike[str], vectors: Iterable[Vector]) -> None:
    """Replaces only files of the same names: other ops, types, profiles and seeds stay."""
    if Path(folder).is_file():
        raise ValueError(f"{folder}: it is a file, and vectors need a folder")
    for members in by_set(vectors).values():
        for vector, header in zip(members, render_headers(members), strict=True):
            model, path = to_bytes(vector.model), Path(folder, f"{vector.name}.tflite")
            provenance = {
                "source": _SOURCE,
                "case": vector.case,
                "profile": vector.profile,
                "seed": vector.seed,
                "model_sha256": hashlib.sha256(model).hexdigest(),
            }
            write_atomically(path, model)
            write_atomically(path.with_suffix(".h"), header.encode())
            golden_path = path.with_suffix(golden.SUFFIX)
            golden.save(golden_path, vector.arrays, vector.spec, provenance=provenance)


def read_vectors(folder: str | os.PathLike[str]) -> list[Vector]:
    """Every vector in the folder. A model or a golden file without its partner is an error."""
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
    return [_read(Path(folder, f"{stem}.tflite")) for stem in sorted(stems)]


def by_set(vectors: Iterable[Vector]) -> dict[tuple[str, str, str], list[Vector]]:
    """The vectors of each op, type and profile."""
    sets = defaultdict(list)
    for vector in vectors:
        sets[vector.op, vector.types, vector.profile].append(vector)
    return sets


def _read(model_path: Path) -> Vector:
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
    expected = arrays["output0"]
    return Vector(made["case"], model, inputs, expected, arrays.spec, made["profile"], made["seed"])

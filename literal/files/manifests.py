"""The hidden record, in a folder of arrays that we write, of which files make it whole.

docs/files.md defines it. Each job has a manifest of its own, so that several can write to
one folder at the same time.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path

from literal.files.atomic import (
    Contents,
    StrPath,
    move_into_place,
    refuse_foreign,
    refuse_to_replace,
    staged,
    write_atomically,
)

PATTERN = ".refutil-*.json"
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class _Manifest:
    """`files` has, for each file, the digests of the contents that we may have given it."""

    files: dict[str, list[str]] = field(default_factory=dict)
    array_names: dict[str, str] = field(default_factory=dict)
    finished: bool = True
    format: int = _FORMAT_VERSION


def write_recorded(
    folder: Path,
    job: str,
    files: Mapping[str, Contents],
    array_names: Mapping[str, str],
    sources: Iterable[StrPath] = (),
) -> None:
    """Writes `files`, and removes those that the same `job` wrote last time and no longer has.

    `array_names` holds the names that are too long for their files to spell. `sources` are the
    paths that the command reads.
    """
    path = folder / PATTERN.replace("*", hashlib.sha256(ascii(job).encode()).hexdigest()[:12])
    others = _manifests(folder)
    earlier = others.pop(path, _Manifest())
    stale = [
        file
        for file in (folder.iterdir() if earlier.files else ())
        if file.name in earlier.files
        and not any(file.name in each for each in (files, *(m.files for m in others.values())))
        and _digest(file) in earlier.files[file.name]
    ]
    refuse_to_replace([folder, *stale, *(folder / name for name in files)], sources)

    @cache
    def wrote(file: Path) -> bool:
        manifests = earlier, *others.values()
        known = {digest for each in manifests for digest in each.files.get(file.name, ())}
        return bool(known) and _digest(file) in known

    with staged({folder / name: contents for name, contents in files.items()}) as partials:
        new = {file.name: [_digest(partial)] for file, partial in partials.items()}
        moving = {}
        for file, partial in partials.items():
            if not file.is_file() or wrote(file) or _digest(file) not in new[file.name]:
                moving[file] = partial
            else:  # someone else's file has just these bytes: it serves, and stays theirs
                new[file.name] = []
        refuse_foreign(moving, wrote)
        either = {n: earlier.files.get(n, []) + new.get(n, []) for n in earlier.files | new}
        _save(path, _Manifest(either, finished=False))
        move_into_place(moving)
    for file in stale:
        file.unlink()
    _save(path, _Manifest(new, dict(array_names)))


def recorded_names(folder: Path, *, whole: bool) -> dict[str, str]:
    """The array's name for each file that cannot spell it. Raises if writing was cut short.

    With `whole`, it also raises if a recorded file is gone.
    """
    names: dict[str, str] = {}
    for path, manifest in _manifests(folder).items():
        if not manifest.finished:
            raise ValueError(
                f"{folder}: writing it was cut short, so it may mix old and new arrays; "
                "run the command that writes it again"
            )
        for name in manifest.files if whole else ():
            if not (folder / name).exists():
                raise ValueError(
                    f"{folder}: it is not whole: {name} is gone; "
                    f"write it again or, if that is meant, delete {path.name} from it"
                )
        names |= manifest.array_names
    return names


def _manifests(folder: Path) -> dict[Path, _Manifest]:
    return {path: _load(path) for path in sorted(folder.glob(PATTERN))}


def _load(path: Path) -> _Manifest:
    try:
        record = json.loads(path.read_bytes())
        if record["format"] <= _FORMAT_VERSION:
            files = {name: list(map(str, digests)) for name, digests in record["files"].items()}
            names = {file: str(name) for file, name in record["array_names"].items()}
            return _Manifest(files, names, record["finished"] is True)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise ValueError(f"{path}: it is damaged; delete it, and write the folder again") from None
    raise ValueError(f"{path}: a newer refutil wrote it: upgrade refutil")


def _save(path: Path, manifest: _Manifest) -> None:
    write_atomically(path, json.dumps(asdict(manifest), indent=1, sort_keys=True).encode())


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

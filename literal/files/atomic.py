"""Writes files whole or not at all."""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

from literal.progress import progress_over

StrPath: TypeAlias = str | os.PathLike[str]
Contents: TypeAlias = bytes | Callable[[IO[bytes]], object]
"""A file's bytes, or a function that writes them to an open file."""

PARTIAL_SUFFIX = ".partial"


def names_a_folder(path: StrPath) -> bool:
    """Whether `path` is a folder, or is spelled as one, with a final slash."""
    return os.fspath(path).endswith(("/", os.sep)) or Path(path).is_dir()


def write_atomically(path: StrPath, contents: Contents) -> None:
    """Creates the folders on the way. After a crash, `path` has its old or its new contents."""
    if names_a_folder(path):
        raise ValueError(f"{path}: it names a folder, where a file is needed")
    with staged({Path(path): contents}) as partials:
        move_into_place(partials)


@contextmanager
def staged(files: Mapping[Path, Contents]) -> Iterator[dict[Path, Path]]:
    """Writes each file under a hidden name beside its own, and gives those names.

    What the block does not move into place is removed, so a full disk or Ctrl-C changes nothing.
    """
    partials: dict[Path, Path] = {}
    try:
        for path, contents in (
            progress_over(files.items(), "files") if len(files) > 1 else files.items()
        ):
            with _errors_naming(path):
                target = Path(os.path.realpath(path))  # write through a symlink, not over it
                if target.exists() and not target.is_file():
                    raise ValueError(f"{path}: it exists and is not a regular file")
                if target.parent.is_file():
                    raise ValueError(f"{path.parent}: it is a file, where a folder is needed")
                target.parent.mkdir(parents=True, exist_ok=True)
                # Not tempfile, whose files only their owner can read.
                partials[path] = target.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
                with partials[path].open("xb") as file:
                    file.write(contents) if isinstance(contents, bytes) else contents(file)
                    file.flush()
                    os.fsync(file.fileno())
        yield partials
    finally:
        for partial in filter(os.path.exists, partials.values()):
            partial.unlink()


def move_into_place(partials: Mapping[Path, Path]) -> None:
    for path, partial in partials.items():
        with _errors_naming(path):
            partial.replace(os.path.realpath(path))


def refuse_to_replace(targets: Iterable[StrPath], sources: Iterable[StrPath]) -> None:
    """Raises if a target is, under any name, one of `sources` or something in such a folder."""
    read = {_identity(each) for source in sources for each in (source, *Path(source).rglob("*"))}
    read.discard(None)
    for target in targets:
        if _identity(target) in read:
            raise ValueError(f"{target}: this would overwrite what the command reads")


def refuse_foreign(paths: Iterable[Path], is_ours: Callable[[Path], bool]) -> None:
    """For files whose names we chose: raises if one exists and is not as we wrote it."""
    for path in paths:
        if os.path.lexists(path) and not (path.is_file() and is_ours(path)):
            raise ValueError(
                f"{path}: refutil did not write this file, or it has changed since, so it is not "
                "replaced; move it away, or write to another folder"
            )


def _identity(path: StrPath) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


@contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    """A full disk's error names no path, and others would name the hidden one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None

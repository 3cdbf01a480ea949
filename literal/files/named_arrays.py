"""Arrays by name, in an archive or a folder. The suffix decides."""

import hashlib
import io
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import quote, unquote

from literal import golden
from literal.conversion import as_array
from literal.files import listing, manifests
from literal.files.atomic import (
    Contents,
    StrPath,
    names_a_folder,
    refuse_to_replace,
    write_atomically,
)
from literal.files.formats import npy, raw, text
from literal.files.stored import UNTYPED_SUFFIXES, Opener, StoredArray, open_file, open_safetensors

MAX_UNPACKED_BYTES = 4 * 2**30
WRITERS = {"npy": npy.write, "csv": text.write, "bin": raw.write}

_EMPTY_NAME = "%"  # which encodes no other name
_LONGEST_STEM = 251  # with its suffix, the 255 bytes that file systems allow
_ZIP_SUFFIXES = (".npz", ".zip")
_ARCHIVE_SUFFIXES = (*_ZIP_SUFFIXES, golden.SUFFIX)
# What zipfile raises on damage, encryption or an unknown method.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


def is_collection(path: StrPath) -> bool:
    """Whether `path` holds arrays by name: an archive or a folder."""
    return Path(path).suffix.lower() in _ARCHIVE_SUFFIXES or Path(path).is_dir()


def open_arrays(path: StrPath, *, whole: bool = True) -> dict[str, StoredArray]:
    """The arrays of an archive or folder by name, or that of a single file under its stem.

    Unless `whole`, a folder that we wrote may since have lost some of its files.
    """
    path = Path(path)
    if path.is_dir():
        found = _by_name(path, _folder_members(path, whole))
    elif path.suffix.lower() in _ZIP_SUFFIXES:
        found = _by_name(path, _zip_members(path))
    elif path.suffix.lower() == golden.SUFFIX:
        found = open_safetensors(str(path), path.read_bytes())
    else:
        found = {path.stem: open_file(str(path), _opener(path))}
    if not found:
        raise ValueError(f"{path}: it holds no arrays")
    return found


def write_arrays(
    path: StrPath,
    arrays: Mapping[str, object],
    provenance: Mapping[str, object] | None = None,
    sources: Iterable[StrPath] = (),
) -> None:
    """Writes a golden file (with `provenance`) or an .npz, by suffix, or else a folder of .npy.

    Nothing among `sources`, the paths that the command reads, is replaced.
    """
    suffix = "" if names_a_folder(path) else Path(path).suffix.lower()
    if suffix in (".npy", *UNTYPED_SUFFIXES):
        raise ValueError(
            f"{path}: it could hold only one array; name an .npz, a golden or a folder"
        )
    if suffix not in (golden.SUFFIX, *_ZIP_SUFFIXES):
        write_folder(path, arrays, "npy", sources=sources)
        return
    refuse_to_replace([path], sources)
    if suffix == golden.SUFFIX:
        golden.save(path, arrays, provenance=provenance)
    else:
        write_atomically(path, partial(_write_zip, arrays))


def write_folder(
    folder: StrPath,
    arrays: Mapping[str, object],
    file_format: str,
    *,
    job: str = "",
    other_files: Mapping[str, bytes] | None = None,
    sources: Iterable[StrPath] = (),
) -> None:
    """Writes a file per array, in a format of WRITERS, in place of `job`'s earlier ones."""
    files: dict[str, Contents] = dict(other_files or {})
    long_names = {}
    for name, stem in _file_stems(arrays).items():
        if is_long := len(stem) > _LONGEST_STEM:
            stem = f"{stem[:100]}-{hashlib.sha256(stem.encode()).hexdigest()[:16]}"
        files[f"{stem}.{file_format}"] = partial(WRITERS[file_format], as_array(arrays[name]))
        if is_long:
            long_names[f"{stem}.{file_format}"] = name
    manifests.write_recorded(Path(folder), f"{job} {file_format}", files, long_names, sources)


def _write_zip(arrays: Mapping[str, object], file: IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, stem in _file_stems(arrays).items():
            array, entry = as_array(arrays[name]), zipfile.ZipInfo(f"{stem}.npy")
            entry.file_size = array.nbytes  # from which zipfile decides on ZIP64
            with archive.open(entry, "w") as member:
                npy.write(array, member)


def _file_stems(names: Iterable[str]) -> dict[str, str]:
    """Percent-encoded, so that none leaves its folder, hides, or differs only in case."""
    spellings = Counter(name.lower() for name in names)
    stems = {}
    for name in names:
        unsafe = r"%..|(^\.|[A-Z])" if spellings[name.lower()] > 1 else r"%..|(^\.)"
        stem = re.sub(unsafe, lambda m: f"%{ord(m[1]):02X}" if m[1] else m[0], quote(name, safe=""))
        stems[name] = stem or _EMPTY_NAME
    return stems


def _by_name(
    container: Path, members: Iterable[tuple[PurePosixPath, str | None, Opener]]
) -> dict[str, StoredArray]:
    """Each member is a file's path, its array's name if that path does not spell it, and itself."""
    found: dict[str, StoredArray] = {}
    for member, recorded, opener in members:
        if listing.is_apple_double(member, opener):
            continue
        stored = open_file(f"{container}/{member}", opener)
        stem = str(member).removesuffix(member.suffix)
        name = "" if stem == _EMPTY_NAME else unquote(stem)
        name = name if recorded is None else name.removesuffix(unquote(member.stem)) + recorded
        if name in found:
            raise ValueError(f"{stored.source}: {found[name].source} also holds {name!r}")
        found[name] = stored
    return found


def _folder_members(
    folder: Path, whole: bool
) -> Iterator[tuple[PurePosixPath, str | None, Opener]]:
    for member, recorded in listing.walk(folder, whole=whole):
        if not listing.is_data(member):
            continue
        if not (folder / member).is_file():
            raise ValueError(f"{folder / member}: it is a broken link, or not a regular file")
        yield member, recorded, _opener(folder / member)


def _zip_members(path: Path) -> list[tuple[PurePosixPath, None, Opener]]:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                entries = [each for each in archive.infolist() if not each.filename.endswith("/")]
                if sum(entry.file_size for entry in entries) <= MAX_UNPACKED_BYTES:
                    return [
                        (member, None, partial(io.BytesIO, archive.read(entry)))
                        for entry in entries
                        if listing.is_data(member := PurePosixPath(entry.filename))
                    ]
        except (*_ZIP_ERRORS, ValueError) as error:
            raise ValueError(
                f"{path}: it is truncated, damaged or not a zip file ({error})"
            ) from None
    raise ValueError(f"{path}: it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB; use a folder")


def _opener(path: Path) -> Opener:
    if path.is_file():
        return lambda: path.open("rb")
    return partial(io.BytesIO, path.read_bytes())  # a pipe can be read only once

"""Arrays on disk: one in a file, or several in an archive or a folder. The suffix decides."""

import io
import lzma
import math
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias
from urllib.parse import quote, unquote

from numpy.typing import DTypeLike, NDArray

from literal import dtypes, golden
from literal.atomic import write_atomically
from literal.bounded import Bounded
from literal.conversion import as_array
from literal.dtypes import DType
from literal.formats import npy, raw, text
from literal.report import type_and_shape

StrPath: TypeAlias = str | PathLike[str]

MAX_UNPACKED_BYTES = 4 * 2**30
ENCODERS = {"npy": npy.encode, "csv": text.encode, "bin": raw.encode}

_UNTYPED_DECODERS = {
    **dict.fromkeys((".bin", ".raw"), raw.decode),
    **dict.fromkeys((".txt", ".csv", ".tsv"), text.decode),
}
_EMPTY_NAME = "%"  # which encodes no other name
_ZIP_SUFFIXES = (".npz", ".zip")
_ARCHIVE_SUFFIXES = (*_ZIP_SUFFIXES, golden.SUFFIX)
# What zipfile raises on damage, encryption or an unknown method.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


@dataclass(frozen=True)
class StoredArray:
    """An array in a file. `dtype` and `shape` are None where the file does not tell them."""

    source: str
    dtype: DType | None
    shape: tuple[int, ...] | None
    decode: Callable[[DType], NDArray[Any]]

    def read(
        self, dtype: DTypeLike | None = None, shape: Sequence[int] | None = None
    ) -> NDArray[Any]:
        """`dtype` and `shape` supply what the file lacks; they never convert what it tells."""
        with _blaming(self.source):
            if self.dtype is not None:
                dtype = self.dtype
            elif dtype is None:
                raise ValueError("it does not say what type it holds: give --dtype")
            array = self.decode(dtypes.element_type(dtype))
            if self.shape is not None:
                return array
            if shape is None and not array.size:
                raise ValueError("it is empty")
            if shape is not None and array.size != math.prod(shape):
                raise ValueError(
                    f"it holds {array.size:,} values, but {type_and_shape(array.dtype, shape)} has "
                    f"{math.prod(shape):,}; is it truncated, or of another type or shape?"
                )
            return array if shape is None else array.reshape(shape)


def is_collection(path: StrPath) -> bool:
    """Whether `path` holds arrays by name: an archive or a folder."""
    return Path(path).suffix.lower() in _ARCHIVE_SUFFIXES or Path(path).is_dir()


def open_arrays(path: StrPath) -> dict[str, StoredArray]:
    """The arrays of an archive or folder by name, or that of a single file under its stem."""
    path = Path(path)
    if path.is_dir():
        names = sorted(file.relative_to(path).as_posix() for file in path.rglob("*"))
        files = [name for name in names if not (path / name).is_dir()]
        found = _by_name(path, files, lambda name: (path / name).read_bytes())
    elif path.suffix.lower() in _ZIP_SUFFIXES:
        found = _open_zip(path)
    elif path.suffix.lower() == golden.SUFFIX:
        found = _open_safetensors(str(path), path.read_bytes())
    else:
        found = {path.stem: _open_file(str(path), path.read_bytes())}
    if not found:
        raise ValueError(f"{path}: it holds no arrays")
    return found


def read_arrays(path: StrPath) -> dict[str, NDArray[Any]]:
    """Every array of an archive or folder whose files tell their types."""
    return {name: stored.read() for name, stored in open_arrays(path).items()}


def read_array(
    path: StrPath, dtype: DTypeLike | None = None, shape: Sequence[int] | None = None
) -> NDArray[Any]:
    """The one array in `path`. `dtype` and `shape` supply what a raw or text file lacks."""
    return _only(str(path), open_arrays(path)).read(dtype, shape)


def write_arrays(
    path: StrPath, arrays: Mapping[str, object], provenance: Mapping[str, object] | None = None
) -> None:
    """Writes a golden file (with `provenance`) or an .npz, by suffix, or else a folder of .npy."""
    suffix = Path(path).suffix.lower()
    if suffix == golden.SUFFIX:
        golden.save(path, arrays, provenance=provenance)
    elif suffix in _ZIP_SUFFIXES:
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w") as archive:
            for name, stem in _file_stems(arrays).items():
                archive.writestr(zipfile.ZipInfo(f"{stem}.npy"), npy.encode(as_array(arrays[name])))
        write_atomically(path, stream.getvalue())
    elif suffix == ".npy" or suffix in _UNTYPED_DECODERS:
        raise ValueError(
            f"{path}: it could hold only one array; name an .npz, a golden or a folder"
        )
    else:
        write_folder(path, arrays, "npy")


def write_folder(folder: StrPath, arrays: Mapping[str, object], file_format: str) -> None:
    """Writes a file per array, in one of the formats of ENCODERS."""
    for name, stem in _file_stems(arrays).items():
        data = ENCODERS[file_format](as_array(arrays[name]))
        write_atomically(Path(folder, f"{stem}.{file_format}"), data)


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
    container: Path, files: Iterable[str], read: Callable[[str], bytes]
) -> dict[str, StoredArray]:
    found: dict[str, StoredArray] = {}
    for file in files:
        member = PurePosixPath(file)
        if any(part.startswith(".") for part in member.parts):  # such as .DS_Store
            continue
        stored = _open_file(f"{container}/{file}", read(file))
        stem = file.removesuffix(member.suffix)
        name = "" if stem == _EMPTY_NAME else unquote(stem)
        if name in found:
            raise ValueError(f"{stored.source}: {found[name].source} also holds {name!r}")
        found[name] = stored
    return found


def _open_zip(path: Path) -> dict[str, StoredArray]:
    stream = io.BytesIO(path.read_bytes())
    try:
        with _blaming(str(path)), zipfile.ZipFile(stream) as archive:
            members = [member for member in archive.infolist() if not member.filename.endswith("/")]
            if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB; use a folder")
            contents = {member.filename: archive.read(member) for member in members}
    except _ZIP_ERRORS as error:
        raise ValueError(f"{path}: it is truncated, damaged or not a zip file ({error})") from None
    return _by_name(path, (member.filename for member in members), contents.__getitem__)


def _open_safetensors(source: str, data: bytes) -> dict[str, StoredArray]:
    with _blaming(source):
        arrays = golden.decode(data, allow_plain=True)
        if any(isinstance(array, Bounded) for array in arrays.values()):
            raise ValueError("it holds values with tolerances, which serve only as EXPECTED")
    return {name: _known(f"{source}[{name!r}]", array) for name, array in arrays.items()}


def _open_file(source: str, data: bytes) -> StoredArray:
    suffix = Path(source).suffix.lower()
    if suffix in _UNTYPED_DECODERS:
        return StoredArray(source, None, None, partial(_UNTYPED_DECODERS[suffix], data))
    if suffix == golden.SUFFIX:
        return _only(source, _open_safetensors(source, data))
    with _blaming(source):
        if suffix != ".npy":
            known = ", ".join([".npy", *_UNTYPED_DECODERS])
            raise ValueError(f"its suffix does not tell its format; use one of {known}")
        array = npy.decode(data)
    if array.dtype.kind != "V":
        return _known(source, array)
    return StoredArray(source, None, array.shape, partial(_restore_type, array))


def _known(source: str, array: NDArray[Any]) -> StoredArray:
    return StoredArray(source, array.dtype, array.shape, lambda _: array)


def _restore_type(void: NDArray[Any], dtype: DType) -> NDArray[Any]:
    if dtypes.is_numpy_type(dtype) or dtype.itemsize != void.itemsize:
        guess = "bfloat16" if void.itemsize == 2 else "a float8 or int4 type"
        raise ValueError(f"np.save lost its type, such as {guess} but not {dtype}: give --dtype")
    return raw.decode(void.tobytes(), dtype).reshape(void.shape)


def _only(source: str, found: Mapping[str, StoredArray]) -> StoredArray:
    if len(found) != 1:
        raise ValueError(f"{source}: it holds {len(found)} arrays, where one is needed")
    return next(iter(found.values()))


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{source}: {error}") from None

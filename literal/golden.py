"""Golden files: named arrays, their ErrorSpec and a checksum, in safetensors.

docs/golden-format.md defines the format. Every release must read what any earlier one wrote.
"""

import hashlib
import io
import json
from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import safetensors
from numpy.typing import NDArray

from literal import dtypes
from literal.comparison.bounded import Bounded
from literal.comparison.error_spec import ErrorSpec, LowPrecisionFPErrorSpec
from literal.comparison.probes import Probes
from literal.conversion import as_array
from literal.files.atomic import write_atomically
from literal.files.formats import raw, tensors
from literal.files.formats.blocks import in_blocks

FORMAT_VERSION = 2
SUFFIX = ".safetensors"

# One key holds everything, because the library writes several in random order.
_METADATA_KEY = "refutil"
_RESERVED = "__refutil__/"
_ABS = _RESERVED + "abs"
_TOLERANCE = _RESERVED + "tolerance/"
_ALTERNATIVES = _RESERVED + "alternatives/"
_PROBES = {part: f"{_RESERVED}probe_{part}/" for part in ("positions", "directions", "limits")}

_Tensors: TypeAlias = dict[str, NDArray[Any]]


class Golden(dict[str, Any]):
    """Arrays (or Bounded values) by name, with their `spec` and how they were made."""

    def __init__(
        self, arrays: Mapping[str, Any], spec: ErrorSpec | None, provenance: dict[str, Any]
    ) -> None:
        super().__init__(arrays)
        self.spec = spec
        self.provenance = provenance


def save(
    path: str | PathLike[str],
    arrays: Mapping[str, object],
    spec: ErrorSpec | None = None,
    *,
    provenance: Mapping[str, object] | None = None,
) -> None:
    """Writes a golden file, atomically. `provenance` says, as JSON, how the values were made."""
    write_atomically(path, _writer(arrays, spec, provenance))


def load(path: str | PathLike[str], *, allow_plain: bool = False) -> Golden:
    """Reads a golden file. Raises ValueError if it is damaged, or from a newer format.

    `allow_plain` admits a safetensors file that another program wrote, which has no checksum.
    """
    try:
        return decode(Path(path).read_bytes(), allow_plain=allow_plain)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def encode(
    arrays: Mapping[str, object],
    spec: ErrorSpec | None = None,
    provenance: Mapping[str, object] | None = None,
) -> bytes:
    _writer(arrays, spec, provenance)(stream := io.BytesIO())
    return stream.getvalue()


def provenance_of(path: Path) -> dict[str, Any]:
    """How a file says that it was made, or {}. Its arrays are neither read nor verified."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return dict(json.loads(file.metadata()[_METADATA_KEY])["provenance"])
    except (safetensors.SafetensorError, OSError, ValueError, KeyError, TypeError):
        return {}


def _writer(
    arrays: Mapping[str, object], spec: ErrorSpec | None, provenance: Mapping[str, object] | None
) -> Callable[[IO[bytes]], None]:
    _check_arguments(arrays, spec)
    plain: _Tensors = {}
    bounded = {}
    for name, value in arrays.items():
        if isinstance(value, Bounded):
            plain[name], plain[_TOLERANCE + name] = value.value, value.tolerance
            if value.alternatives is not None:
                plain[_ALTERNATIVES + name] = value.alternatives
            bounded[name] = value.settings()
            if (probes := value.probes) is not None:
                plain |= {key + name: getattr(probes, part) for part, key in _PROBES.items()}
                bounded[name]["probes"] = {"names": probes.names, "scatters": probes.scatters}
        else:
            plain[name] = as_array(value)
    if spec is not None and np.ndim(spec.abs):
        plain[_ABS] = spec.abs
    stored = {name: _to_carrier(array) for name, array in plain.items()}
    types = {name: a.dtype.name for name, a in plain.items() if a.dtype != stored[name].dtype}
    record = {
        # The oldest format that holds it all, so that older releases read what they can judge.
        "format": 2 if any("probes" in each for each in bounded.values()) else 1,
        "types": types,
        "bounded": bounded,
        "spec": None if spec is None else spec.to_json(),
        "provenance": provenance or {"source": "literal.golden.save"},
    }
    record = json.loads(json.dumps(record, default=dict))  # as a reader will see it
    record["checksum"] = _checksum(record, stored)
    return partial(tensors.write, stored, {_METADATA_KEY: _canonical(record)})


def decode(data: bytes, *, allow_plain: bool = False) -> Golden:
    stored, metadata = tensors.decode(data)
    if _METADATA_KEY not in metadata:
        if allow_plain and not any('"provenance":' in text for text in metadata.values()):
            return Golden(stored, None, {})
        raise ValueError("it lacks refutil's metadata: it is damaged, or is not a golden file")
    try:
        return _verified(json.loads(metadata[_METADATA_KEY]), stored)
    except (json.JSONDecodeError, RecursionError, KeyError, TypeError, AttributeError) as error:
        raise ValueError("it is damaged: its metadata is malformed") from error


def _check_arguments(arrays: Mapping[str, object], spec: ErrorSpec | None) -> None:
    if not isinstance(arrays, Mapping):
        raise TypeError(f"arrays must map names to arrays, not be a {type(arrays).__name__}")
    if not isinstance(spec, ErrorSpec | None):
        raise TypeError(f"spec must be an ErrorSpec, not {spec!r}")
    for name, value in arrays.items():
        if not isinstance(name, str):
            raise TypeError(f"an array's name must be a str, not {name!r}")
        if name == "__metadata__" or name.startswith(_RESERVED):
            raise ValueError(f"the name {name!r} is reserved by the file format")
        if isinstance(value, Bounded) and spec is not None:
            raise TypeError(f"{name!r} is a Bounded, which brings its own tolerance: pass no spec")


def _verified(record: dict[str, Any], stored: _Tensors) -> Golden:
    if record["format"] > FORMAT_VERSION:
        raise ValueError(
            f"it has golden format {record['format']}, newer than the {FORMAT_VERSION} that this "
            "refutil reads: upgrade refutil"
        )
    if record.pop("checksum") != _checksum(record, stored):
        raise ValueError("it is damaged: its checksum does not match its contents")
    for name, dtype in record["types"].items():
        stored[name] = _from_carrier(stored[name], dtypes.element_type(dtype))
    arrays: dict[str, Any] = {
        name: array for name, array in stored.items() if not name.startswith(_RESERVED)
    }
    for name, settings in record["bounded"].items():
        tolerance, others = stored[_TOLERANCE + name], stored.get(_ALTERNATIVES + name)
        if probes := settings.get("probes"):
            parts: dict[str, Any] = {part: stored[key + name] for part, key in _PROBES.items()}
            settings["probes"] = Probes(**parts, **probes)
        arrays[name] = Bounded(arrays[name], tolerance, alternatives=others, **settings)
    spec = None if record["spec"] is None else _spec(record["spec"], stored)
    return Golden(arrays, spec, record["provenance"])


def _spec(settings: dict[str, Any], stored: _Tensors) -> ErrorSpec:
    fields: dict[str, Any] = {
        name: np.inf if value == "inf" else value for name, value in settings.items()
    }
    if _ABS in stored:
        fields["abs"] = stored[_ABS]
    if low := fields.get("low_precision_fp_error_spec"):
        fields["low_precision_fp_error_spec"] = LowPrecisionFPErrorSpec(**low)
    return ErrorSpec(**fields)


def _to_carrier(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype in tensors.TYPES.values():
        return array
    if dtypes.is_complex(array.dtype):
        return array[..., None].view(dtypes.part_type(array.dtype))
    return dtypes.bits(array) if dtypes.is_float(array.dtype) else array.astype(np.int8)


def _from_carrier(carrier: NDArray[Any], dtype: dtypes.DType) -> NDArray[Any]:
    if dtypes.is_complex(dtype):
        return carrier.reshape(-1).view(dtype).reshape(carrier.shape[:-1])
    return carrier.view(dtype) if dtypes.is_float(dtype) else carrier.astype(dtype)


def _checksum(record: dict[str, Any], stored: _Tensors) -> str:
    digest = hashlib.sha256(_canonical(record).encode())
    for name, array in sorted(stored.items()):
        digest.update(_canonical([name, array.dtype.name, array.shape]).encode())
        for block in in_blocks(array, "checksum"):
            digest.update(raw.encode(block))
    return digest.hexdigest()


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)

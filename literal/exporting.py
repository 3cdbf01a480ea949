"""A golden file in other forms, with all that decides what matches it."""

import json
import os
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes, golden
from literal.c_header import is_unedited_header, write_header
from literal.comparison.bounded import Bounded
from literal.comparison.compare import compare
from literal.comparison.error_spec import ErrorSpec, LowPrecisionFPErrorSpec
from literal.files import named_arrays
from literal.files.atomic import (
    StrPath,
    names_a_folder,
    refuse_foreign,
    refuse_to_replace,
    write_atomically,
)
from literal.files.formats.blocks import in_blocks
from literal.files.listing import SPEC_SUFFIX


def export_header(source: Path, out: StrPath) -> None:
    """`out` is the header, or the folder that it goes in."""
    loaded = golden.load(source)
    arrays = _arrays(loaded)
    # C has no literal for a NaN's payload, and the narrower types are bit patterns anyway.
    patterns = {
        f"{name}.bits": array[..., None].view(f"u{dtypes.part_type(array.dtype).itemsize}")
        for name, array in arrays.items()
        if array.itemsize >= 4 and _has_nan_payload(array)
    }
    if names_a_folder(out):
        out = Path(out, f"{source.stem}.h")
        refuse_foreign([out], _is_our_header)
    refuse_to_replace([out], [source])
    write = partial(write_header, source.stem, _joined(arrays, patterns), _constants(loaded))
    write_atomically(out, write)


def export_arrays(source: Path, out: StrPath, file_format: str) -> ErrorSpec | None:
    """`out` is a folder, or one array's file. Returns the spec if that file cannot hold it."""
    loaded = golden.load(source)
    arrays = _arrays(loaded)
    bits_count = loaded.spec is None or not loaded.spec.all_nans_are_equivalent
    for name, value in loaded.items() if file_format == "csv" and bits_count else ():
        if not isinstance(value, Bounded) and _has_nan_payload(value):
            raise ValueError(
                f"the array {name!r} must match bit for bit, and text would lose the payload of "
                "its NaNs: use --format npy or bin"
            )
    if names_a_folder(out) or Path(out).suffix.lower() != f".{file_format}":
        others, job = _spec_file(source.stem, loaded), os.path.relpath(source, out)
        named_arrays.write_folder(
            out, arrays, file_format, job=job, other_files=others, sources=[source]
        )
        return None
    if len(arrays) != 1:
        raise ValueError(
            f"{source}: it holds {len(arrays)} arrays, tolerances included, "
            "so --out must be a folder"
        )
    refuse_to_replace([out], [source])
    (array,) = arrays.values()
    write_atomically(out, partial(named_arrays.WRITERS[file_format], array))
    return loaded.spec


def _is_our_header(path: Path) -> bool:
    with path.open("rb") as file:
        return is_unedited_header(file)


def _arrays(loaded: golden.Golden) -> dict[str, NDArray[Any]]:
    """The arrays, and beside them any tolerance that is an array too."""
    arrays, tolerances = dict(loaded), {}
    for name, value in loaded.items():
        if isinstance(value, Bounded):
            result = compare(value, dtypes.round_to(value.value, value.dtype))
            if result.verdict == "inconclusive":
                raise ValueError(f"the array {name!r} would pass wrong results. {result}")
            arrays[name], tolerances[f"{name}.tolerance"] = value.value, value.tolerance
            if value.alternatives is not None:
                tolerances[f"{name}.alternatives"] = value.alternatives
    if loaded.spec is not None and np.ndim(loaded.spec.abs):
        tolerances["spec.abs"] = loaded.spec.abs
    return _joined(arrays, tolerances)


def _joined(arrays: dict[str, Any], added: dict[str, Any]) -> dict[str, Any]:
    for name in arrays.keys() & added.keys():
        raise ValueError(f"the array {name!r} has a name that the export needs for another")
    return arrays | added


def _constants(loaded: golden.Golden) -> dict[str, Any]:
    """Each field of the spec, and each limit of a Bounded, as a number."""
    numbers: dict[str, Any] = {}
    for field in fields(loaded.spec) if loaded.spec is not None else ():
        value = getattr(loaded.spec, field.name)
        if isinstance(value, LowPrecisionFPErrorSpec):
            info = dtypes.finfo(dtypes.element_type(value.type))
            numbers |= {
                "spec_low_precision_within_n_values": np.int64(value.within_n_values),
                "spec_low_precision_mantissa_bits": int(info.nmant),
                "spec_low_precision_smallest_normal": np.float64(info.smallest_normal),
                "spec_low_precision_max": np.float64(info.max),
            }
        elif value is not None and not np.ndim(value):
            numbers[f"spec_{field.name}"] = value if isinstance(value, bool) else np.float64(value)
    for name, settings in _bounded_settings(loaded).items():
        for key, value in settings.items():
            if key != "dtype":
                numbers[f"{name}.{key}"] = value if isinstance(value, int) else np.float64(value)
    return numbers


def _spec_file(stem: str, loaded: golden.Golden) -> dict[str, bytes]:
    record = {"spec": loaded.spec and loaded.spec.to_json(), "bounded": _bounded_settings(loaded)}
    if record["spec"] is None and not record["bounded"]:
        return {}
    return {stem + SPEC_SUFFIX: json.dumps(record, indent=2).encode() + b"\n"}


def _bounded_settings(loaded: golden.Golden) -> dict[str, dict[str, Any]]:
    return {name: each.settings() for name, each in loaded.items() if isinstance(each, Bounded)}


def _has_nan_payload(array: NDArray[Any]) -> bool:
    """Whether it has a NaN other than the two that `nan` and `-nan` stand for."""
    if not dtypes.is_inexact(array.dtype):
        return False
    part = dtypes.part_type(array.dtype)
    plain = dtypes.bits(dtypes.round_to([np.nan, -np.nan], part))
    for block in in_blocks(array, "looking for NaNs"):
        parts = block[..., None].view(part)
        if not np.isin(dtypes.bits(parts)[np.isnan(dtypes.widen(parts))], plain).all():
            return True
    return False

"""How far an element may lie from the expected one."""

import math
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from literal import dtypes
from literal.conversion import exact_array, has_type
from literal.report.strict_json import json_number


@dataclass(frozen=True)
class LowPrecisionFPErrorSpec:
    """Accepts values that, rounded to `type`, are at most `within_n_values` steps apart."""

    type: DTypeLike
    within_n_values: int

    def __post_init__(self) -> None:
        dtype = dtypes.element_type(self.type)
        if not dtypes.is_float(dtype):
            raise TypeError(f"the low-precision type must be a float type, not {dtype}")
        if not isinstance(self.within_n_values, int) or self.within_n_values < 0:
            raise ValueError(f"within_n_values must be an int >= 0, not {self.within_n_values!r}")
        object.__setattr__(self, "type", dtype.name)


@dataclass(frozen=True, eq=False, repr=False)
class ErrorSpec:
    """An element passes if it meets any one bound; the bounds are never summed.

    Attributes:
        abs: bound on |actual - expected|: a number, or an array that broadcasts to the values.
        rel: bound on |actual - expected| / |expected|. Floats only.
        relaxed_nans: where NaN is expected, accept anything.
        ulp: bound on the distance in steps of the actual value's type. Floats only.
        all_nans_are_equivalent: if false, two NaNs match only when their bits do.
        fewer_infs_ok: judge an unexpected infinity as the largest finite value of its sign.
        allow_integer_rounding_difference: accept integers that are one apart.
        low_precision_fp_error_spec: a bound in steps of a narrower type.
    """

    abs: Any = 0.0
    rel: float = 0.0
    relaxed_nans: bool = False
    _: KW_ONLY
    ulp: float = 0
    all_nans_are_equivalent: bool = True
    fewer_infs_ok: bool = False
    allow_integer_rounding_difference: bool = False
    low_precision_fp_error_spec: LowPrecisionFPErrorSpec | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in ("abs", "rel", "ulp"):
                object.__setattr__(self, field.name, _checked_bound(field.name, value))
            elif field.type is bool and not isinstance(value, bool):
                # ErrorSpec(0, 0, 4), meant as ULPs, would otherwise relax NaNs.
                raise TypeError(f"ErrorSpec's {field.name} must be True or False, not {value!r}")
        if not isinstance(self.low_precision_fp_error_spec, LowPrecisionFPErrorSpec | None):
            raise TypeError("low_precision_fp_error_spec must be a LowPrecisionFPErrorSpec")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ErrorSpec) and all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name))
            for field in fields(self)
        )

    def __hash__(self) -> int:
        return hash((np.shape(self.abs), self.rel, self.ulp))

    def __repr__(self) -> str:
        shown = {name: repr(value) for name, value in self.settings().items()}
        if np.ndim(self.abs):
            shown["abs"] = f"<array of shape {self.abs.shape}>"
        return f"ErrorSpec({', '.join(f'{name}={text}' for name, text in shown.items()) or 0})"

    def settings(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        return {
            field.name: value
            for field in fields(self)
            if np.ndim(value := getattr(self, field.name)) or value != field.default
        }

    def to_json(self) -> dict[str, Any]:
        """The fields that differ from their defaults; an array `abs` shows only its shape."""
        result = self.settings()
        for name, value in result.items():
            if isinstance(value, LowPrecisionFPErrorSpec):
                result[name] = {"type": value.type, "within_n_values": value.within_n_values}
            else:
                result[name] = (
                    {"shape": list(value.shape)} if np.ndim(value) else json_number(value)
                )
        return result


def _checked_bound(name: str, value: Any) -> Any:
    """A Python number, or a read-only copy of an array in a 64-bit type."""
    if type(value) is float and value >= 0:
        return value
    if not has_type(value) and not isinstance(value, int | float | list):
        raise TypeError(f"ErrorSpec's {name} must be a number, not {type(value).__name__}")
    is_ready = type(value) is np.ndarray and value.dtype == np.float64
    bound = value if is_ready else exact_array(value)
    if bound.dtype == object:
        bound = bound.astype(np.float64)
    if dtypes.kind(bound.dtype) not in ("integer", "float") or (bound.ndim and name != "abs"):
        raise TypeError(f"ErrorSpec's {name} must be a real number, not {value!r}")
    bound = np.array(dtypes.widen(bound))
    lowest = np.min(bound, initial=0)
    if lowest < 0 or math.isnan(lowest):
        raise ValueError(f"ErrorSpec's {name} must be 0 or more, not {lowest}")
    bound.flags.writeable = False
    return bound if bound.ndim else bound.item()

"""What JAX keeps in objects of its own, as the numbers and strings that `numerics` reads."""

from typing import Any

import numpy as np
from jax import lax

from refutil.numerics.dot_algorithms import Algorithm, algorithm_of, pieces_for
from refutil.numerics.error_model import FP22

_FORMATS = {
    "BF16": "bfloat16",
    "F16": "float16",
    "TF32": "tf32",
    "F32": "float32",
    "F64": "float64",
    "F8E4M3FN": "float8_e4m3fn",
}


def plain_attributes(primitive: str, params: dict[str, Any]) -> dict[str, Any]:
    """The attributes to add to an equation's parameters, or to put in their place."""
    return _algorithm(params.get("precision")) | _others(primitive, params)


def _others(primitive: str, params: dict[str, Any]) -> dict[str, Any]:
    match params:
        case {"mode": lax.GatherScatterMode() as mode}:
            clips = mode.name != "FILL_OR_DROP" if primitive == "gather" else mode.name == "CLIP"
            return {"clip": clips}
        case {"select_prim": select}:
            return {"select": select.name}
        case {"rounding_method": method}:
            return {"ties_away": method == lax.RoundingMethod.AWAY_FROM_ZERO}
        case {"fft_type": kind}:
            return {"fft_type": lax.FftType(kind).name.lower()}
        case {"ragged_dot_dimension_numbers": numbers}:
            return {
                "dimension_numbers": numbers.dot_dimension_numbers,
                "ragged_axis": numbers.lhs_ragged_dimensions[0],
                "group_axes": tuple(numbers.rhs_group_dimensions),
            }
        case {"newly_manual_axes": manual, "mesh": mesh}:
            return {
                "mesh": {name: size for name, size in mesh.shape.items() if name in manual},
                "in_specs": [_split_axes(each, manual) for each in params["in_specs"]],
                "out_specs": [_split_axes(each, manual) for each in params["out_specs"]],
            }
        case {"axis_name": names}:
            return {"axes": _as_tuple(names)}
        case {"precision": (lax.Precision.HIGHEST, lax.Precision.HIGHEST)}:
            return {"is_highest": True}
        case {"accuracy": lax.Tolerance() as tolerance}:
            return {"accuracy": (tolerance.atol, tolerance.rtol, tolerance.ulps)}
        case {"accuracy": mode}:
            return {"accuracy": "highest" if mode == lax.AccuracyMode.HIGHEST else None}
        case {"ft_in": groups} if primitive == "scan":  # newer releases group the operands
            return dict(zip(("num_consts", "num_carry"), map(len, groups.unpack()), strict=False))
        case {"platforms": options}:  # the truth is the default branch, or else the CPU's
            on_cpu = [at for at, names in enumerate(options) if names is None or "cpu" in names]
            return {"value": on_cpu[-1] if on_cpu else 0}
    return {}


def _split_axes(spec: Any, manual: frozenset[Any]) -> list[tuple[Any, ...]]:
    """For each leading axis of an array, the axes of the mesh over which it is split."""
    return [tuple(name for name in _as_tuple(entry) if name in manual) for entry in spec]


def _as_tuple(names: Any) -> tuple[Any, ...]:
    return tuple(names) if isinstance(names, tuple | list) else (names,)


def _algorithm(precision: Any) -> dict[str, Algorithm]:
    if isinstance(precision, lax.DotAlgorithmPreset):
        return {"algorithm": _preset_algorithm(precision.name)}
    if isinstance(precision, lax.DotAlgorithm):
        return {"algorithm": _custom_algorithm(precision)}
    return {}


def _preset_algorithm(name: str) -> Algorithm:
    """A preset's name has the form LHS_RHS_SUMS, and then X3 or the like, or FAST_ACCUM."""
    operands, _, sums, suffix, *_ = [*name.replace("ANY_F8", "ANY").split("_"), "", "", ""]
    pieces = pieces_for(int(suffix[1:])) if suffix.startswith("X") else 1
    return (
        _FORMATS.get(operands),
        pieces,
        FP22 if suffix == "FAST" else _FORMATS.get(sums),
    )


def _custom_algorithm(algorithm: lax.DotAlgorithm) -> Algorithm:
    lhs, rhs, sums = (
        np.dtype(getattr(algorithm, f"{each}_type")).name
        for each in ("lhs_precision", "rhs_precision", "accumulation")
    )
    return algorithm_of(
        (lhs, rhs),
        (algorithm.lhs_component_count, algorithm.rhs_component_count),
        algorithm.num_primitive_operations,
        sums,
        algorithm.allow_imprecise_accumulation,
    )

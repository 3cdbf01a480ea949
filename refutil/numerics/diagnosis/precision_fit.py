"""Names the precision that the errors of a matching result fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from literal import compare, dtypes
from refutil.numerics.dataflow import is_narrow
from refutil.numerics.diagnosis.causes import Screen
from refutil.numerics.ensemble import Array
from refutil.numerics.narrow.casts import with_casts
from refutil.numerics.narrow.probing import Prober, errors_of, scatter_of
from refutil.numerics.narrow.widening import widened
from refutil.numerics.truth import Truth

MEANINGS = {
    "precision": "{} dot operands",
    "accumulate": "{} sums",
    "intermediates": "{} intermediates",
}
_SLIGHT = 0.04  # of the rounding that a kernel may do: about what estimating it leaves


def fitting_precision(truth: Truth, actual: Sequence[Array]) -> str | None:
    """None for exact results, under a floor, and where too few values differ to tell."""
    values = [v for node in truth.reference.body.walk() for v in (*node.operands, *node.results)]
    types = {dtypes.part_type(v.dtype) for v in values if dtypes.is_inexact(v.dtype)}
    if any(truth.floors) or not any(each.tolerance.any() for each in truth.results):
        return None
    widest = "float32" if any(each.itemsize < 8 for each in types) else "float64"
    chosen = {option: name for option in MEANINGS if (name := getattr(truth.model, option))}
    if chosen:
        screen = Screen(truth, actual)
        plain = replace(truth.model, precision=None, accumulate=None, intermediates=None)
        if not compare(screen.results(plain), screen.actual):
            used = ", ".join(MEANINGS[option].format(name) for option, name in chosen.items())
            return used if "intermediates" in chosen else f"{widest} inside, {used}"
    if truth.prober is None or not any(map(is_narrow, types)):
        algorithms = {node.attributes.get("algorithm") for node in truth.reference.body.walk()}
        return (
            f"{widest} throughout"
            if algorithms <= {None}
            else f"{widest} inside, dots as their algorithm says"
        )
    with np.errstate(all="ignore"):
        return _narrow_precision(truth, truth.prober, actual)


def _narrow_precision(truth: Truth, prober: Prober, actual: Sequence[Array]) -> str | None:
    rounding, is_told = [], False
    for index, (result, array) in enumerate(zip(truth.results, actual, strict=True)):
        if (probes := result.probes) is not None:
            sample = probes.sample(result.value, result.tolerance, result.dtype)
            (scatter,), _ = sample.scatter(sample.stored(array)[None])
            least, usual, _ = probes.scatters
            is_told |= sample.freedom > 1
            if usual > 2 * least and probes.shown(float(scatter)) > _SLIGHT:
                rounding.append(
                    (index, np.isin(prober.positions[index], probes.positions), sample, scatter)
                )
    if not rounding:
        return "float32 inside" if is_told else None
    casting = with_casts(widened(prober.program.body))
    casts = [
        n.attributes
        for n in casting.walk()
        if n.primitive == "narrowed" and not n.attributes.get("if_few")
    ]
    runs = prober.runs(casting, truth.model)
    if casts and all(
        scatter <= 1.5 * scatter_of(errors_of(runs[index][:, used], sample), sample).square.mean()
        for index, used, sample, scatter in rounding
    ):
        kinds = dict.fromkeys(f"{each['format']} {each['kind']}" for each in casts)
        return f"float32 inside, {' or '.join(sorted(kinds))}"
    types = (v.dtype for node in casting.walk() for v in (*node.operands, *node.results))
    return f"{max(filter(is_narrow, types), key=dtypes.unit_roundoff)} throughout"

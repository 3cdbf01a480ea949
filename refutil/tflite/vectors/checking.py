"""Runs a folder of vectors on a backend, and finds the rules that the backend follows."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal import ErrorSpec
from refutil.quant import Rule
from refutil.tflite import registry
from refutil.tflite.backends import Backend, BackendError, run_backend
from refutil.tflite.profiles import PROFILES, Rules, check_profile
from refutil.tflite.rule_solver import rivals
from refutil.tflite.vectors.folder import by_set, read_vectors
from refutil.tflite.vectors.result import Failure, Finding, SetResult, VectorsResult
from refutil.tflite.vectors.vector import Vector, float_spec, invocations

Run: TypeAlias = tuple[Vector, list[NDArray[Any]]]


def check_vectors(
    folder: str | os.PathLike[str], backend: str | Backend, profile: str | None = None
) -> VectorsResult:
    """Passes only if the backend gives every case's stored output.

    `profile` runs only the vectors that were made for it.
    """
    vectors = read_vectors(folder)
    if profile is not None:
        check_profile(profile)
        made_for = ", ".join(sorted({each.profile for each in vectors}))
        vectors = [each for each in vectors if each.profile == profile]
        if not vectors:
            raise ValueError(f"{folder}: it holds no vectors for {profile}, only for {made_for}")
    sets = by_set(map(_tightened, vectors)).values()
    return VectorsResult(tuple(_check_set(each, backend) for each in sets))


def _tightened(vector: Vector) -> Vector:
    """Early folders hold one tolerance for a whole result, which its small elements slip under."""
    if vector.spec is None or np.ndim(vector.spec.abs) == vector.expected.ndim:
        return vector
    derived = (
        float_spec(invocations(vector.model, vector.inputs, profile=vector.profile)[0])
        or vector.spec
    )
    return replace(
        vector, specs=[ErrorSpec(np.minimum(vector.spec.abs, derived.abs)), *vector.specs[1:]]
    )


def _check_set(vectors: Sequence[Vector], backend: str | Backend) -> SetResult:
    runs, failures = [], []
    for vector in vectors:
        try:
            values = run_backend(backend, vector.model, vector.inputs)
        except BackendError as error:
            failures.append(Failure(vector.name, error))
            continue
        runs.append((vector, actual := [values[index] for index in vector.model.outputs]))
        if not (comparison := vector.compare(actual)):
            failures.append(Failure(vector.name, comparison))
    # A case that did not run could have ruled out any rule.
    complete = len(runs) == len(vectors)
    first = vectors[0]
    return SetResult(
        first.op,
        first.types,
        first.profile,
        len(vectors),
        tuple(failures),
        _findings(runs) if complete else (),
        tuple(name for name in PROFILES if complete and _fits(runs, profile=name)),
    )


def _findings(runs: Sequence[Run]) -> tuple[Finding, ...]:
    """One for each of the kernel's variants, between which a runtime may change its rule."""
    variants: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        if choice := run[0].choice:
            variants[choice.variant].append(run)
    tables = registry.find(runs[0][0].op).rules
    return tuple(Finding(name, _fitting(each, tables[name])) for name, each in variants.items())


def _fitting(runs: Sequence[Run], rules: Rules) -> tuple[Rule, ...]:
    """The known rules that give every output or, failing those, their rivals."""
    known = tuple(rule for rule in rules.known if _fits(runs, rule=rule))
    return known or tuple(rule for rule in rivals(rules) if _fits(runs, rule=rule))


def _fits(runs: Sequence[Run], rule: Rule | None = None, profile: str | None = None) -> bool:
    return all(vector.fits(actual, profile or vector.profile, rule) for vector, actual in runs)

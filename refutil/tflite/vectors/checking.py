"""Runs a folder of vectors on a backend, and finds the rules that the backend follows."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, TypeAlias

from numpy.typing import NDArray

from refutil.quant import Rule
from refutil.tflite import registry
from refutil.tflite.backends import Backend, BackendError, run_backend
from refutil.tflite.profiles import PROFILES, Rules, check_profile
from refutil.tflite.rule_solver import rivals
from refutil.tflite.vectors.features import FEATURES
from refutil.tflite.vectors.folder import by_set, check_index, read_vectors
from refutil.tflite.vectors.result import Failure, Finding, SetResult, VectorsResult
from refutil.tflite.vectors.vector import Vector, tightened

Run: TypeAlias = tuple[Vector, list[NDArray[Any]]]
Asks: TypeAlias = Mapping[str, tuple[str, ...]]


def check_vectors(
    folder: str | os.PathLike[str],
    backend: str | Backend,
    profile: str | None = None,
    *,
    skip: Iterable[str] | str = (),
) -> VectorsResult:
    """Passes only if the backend gives every case's stored output.

    `profile` runs only the vectors that were made for it. `skip` leaves out the cases that ask
    for one of these features, or that are of one of these opcodes.
    """
    vectors = read_vectors(folder)
    check_index(folder)
    if profile is not None:
        check_profile(profile)
        made_for = ", ".join(sorted({each.profile for each in vectors}))
        vectors = [each for each in vectors if each.profile == profile]
        if not vectors:
            raise ValueError(f"{folder}: it holds no vectors for {profile}, only for {made_for}")
    asks = {vector.name: vector.asks for vector in vectors}
    skipped = _skipped(vectors, asks, {skip} if isinstance(skip, str) else set(skip))
    if len(skipped) == len(asks):
        raise ValueError(f"{folder}: every case is skipped, so nothing would be checked")
    sets = by_set(map(tightened, vectors)).values()
    return VectorsResult(tuple(_check_set(each, backend, asks, skipped) for each in sets))


def _skipped(vectors: Sequence[Vector], asks: Asks, words: Set[str]) -> set[str]:
    """The names of the cases."""
    opcodes = {str(word).upper() for word in words}
    for word in sorted(words, key=str):
        if word not in FEATURES and str(word).upper() not in registry.by_opcode():
            raise ValueError(
                f"cannot skip {word!r}: it is neither an opcode nor one of {', '.join(FEATURES)}"
            )
    return {x.name for x in vectors if x.op in opcodes or not words.isdisjoint(asks[x.name])}


def _check_set(
    members: Sequence[Vector], backend: str | Backend, asks: Asks, skipped: Set[str]
) -> SetResult:
    vectors = [each for each in members if each.name not in skipped]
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
    complete = len(runs) == len(vectors) > 0
    first = members[0]
    return SetResult(
        first.op,
        first.types,
        first.profile,
        len(vectors),
        tuple(failures),
        _findings(runs) if complete else (),
        tuple(name for name in PROFILES if complete and _fits(runs, profile=name)),
        {each.name: asks[each.name] for each in members},
        tuple(each.name for each in members if each.name in skipped),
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

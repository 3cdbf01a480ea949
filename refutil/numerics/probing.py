"""Derives the limits on a result's systematic errors, from an excerpt of its program."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from literal import Bounded
from literal.comparison.bounded import near_ties
from literal.comparison.probes import Probes, Sample, half_step
from refutil.numerics.constants import constants_of, with_slack
from refutil.numerics.dataflow import is_wide_float
from refutil.numerics.ensemble import Array, Runs, in_full, root_mean_square
from refutil.numerics.error_model import FP22, ErrorModel
from refutil.numerics.excerpt import excerpt
from refutil.numerics.interpreter import evaluate, true_values
from refutil.numerics.program import Node, Program, Region, Value
from refutil.numerics.widening import widened

SAMPLE = 2**15  # elements: enough to show a bias of about _FLOOR in bfloat16
_FLOOR = 2.0**-15  # the relative bias of a fast approximation, or of a constant of five digits
_NUDGE = 2.0**-10
_MOST_DIRECTIONS = 16
_LEAST_ELEMENTS = 8


class _Direction(NamedTuple):
    """How each result moves with one number, for a relative change of 1."""

    name: str
    slopes: list[Array]
    slack: tuple[float, float] = (0.0, 0.0)


class Prober:
    """For a program whose casts are marked."""

    def __init__(self, program: Program, model: ErrorModel) -> None:
        self.program, self.positions = excerpt(with_slack(program), SAMPLE)
        self.model = model

    def runs(self, body: Region, model: ErrorModel) -> list[Runs]:
        results, _ = evaluate(replace(self.program, body=body), model)
        return [in_full(each.reshape(len(each), each[0].size)) for each in results]

    @cached_property
    def coarse(self) -> list[Runs]:
        return self.runs(self.program.body, self.model)

    @cached_property
    def fine(self) -> list[Runs]:
        # The formats that truncate have a bias that no scatter shows.
        biased = {"tf32": self.model.precision, FP22: self.model.accumulate}
        precision, accumulate = (
            name if name == chosen else None for name, chosen in biased.items()
        )
        model = replace(self.model, precision=precision, accumulate=accumulate, intermediates=None)
        return self.runs(widened(self.program.body), model)

    @cached_property
    def _directions(self) -> list[_Direction]:
        def slopes(nudged: Program) -> list[Array]:
            pairs = zip(true_values(nudged), self.coarse, strict=True)
            return [
                (moved.ravel() - runs[0]) / _NUDGE if runs.dtype.kind == "f" else moved
                for moved, runs in pairs
            ]

        tied, alone = constants_of(self.program.body, _MOST_DIRECTIONS)
        constants = [*alone, *(replace(c, slack=(0.0, 0.0)) for c in tied if c not in alone)]
        constants.sort(key=lambda each: not any(each.slack))
        found = [
            _Direction(
                f"the constant {each.number:.6g}",
                slopes(each.times(self.program, 1 + _NUDGE)),
                each.slack,
            )
            for index, each in enumerate(constants)
            if index < _MOST_DIRECTIONS or any(each.slack)
        ]
        body = self.program.body
        arrays = [(i, each) for i, each in enumerate(body.parameters) if is_wide_float(each.dtype)]
        return found + [
            _Direction(f"argument {index}", slopes(_nudged(self.program, each)))
            for index, each in arrays[: max(_MOST_DIRECTIONS - len(found), 3)]
        ]

    def probes(self, index: int, truth: Bounded, floor: float) -> Probes | None:
        """Of one result, in which the user accepts any error up to `floor`."""
        at = self.positions[index]
        value, tolerance = truth.value.flat[at], truth.tolerance.flat[at]
        usable = np.isfinite(value) & (tolerance > 0) & (tolerance < np.inf)
        usable &= ~near_ties(truth).flat[at]
        if np.count_nonzero(usable) < _LEAST_ELEMENTS:
            return None
        value, tolerance = value[usable], tolerance[usable]
        shares = [_finite(each.slopes[index][usable] / tolerance) for each in self._directions]
        names, directions = _distinct(
            self._directions, np.reshape(shares, (len(shares), value.size))
        )
        sample = Sample(value, tolerance, truth.dtype, directions.astype(np.float64))
        fine, coarse = (
            errors_of(runs[index][:, usable], sample) for runs in (self.fine, self.coarse)
        )
        allowed = np.abs(sample.weights) @ ((_FLOOR * np.abs(value) + floor) / tolerance)
        ends = [(0 * allowed, sample.probed(sample.rounded_value - value)), (-allowed, allowed)]
        for each, share in zip(self._directions, shares, strict=True):
            ends.append(tuple(np.outer(each.slack, sample.weights @ share)))
        low, high = np.min(ends, axis=1).sum(axis=0), np.max(ends, axis=1).sum(axis=0)
        limits = [low, high, *(root_mean_square(sample.probed(each)) for each in (fine, coarse))]
        least, usual = (scatter_of(each, sample) for each in (fine, coarse))
        spare = np.square((half_step(value, truth.dtype) + 4 * floor) / tolerance).mean()
        most = usual.mean() * (1.5 + 4.5 * _variation(usual)) ** 2
        most += spare * (1 / 16 + 32 / sample.freedom)
        scatters = float(least.mean()), float(usual.mean()), float(most)
        return Probes(at[usable].astype(np.int64), directions, names, np.array(limits), scatters)


def errors_of(runs: Runs, sample: Sample) -> Array:
    return np.asarray(np.clip(_finite(runs[1:] - runs[0]), -sample.tolerance, sample.tolerance))


def scatter_of(errors: Array, sample: Sample) -> Array:
    return np.maximum(sample.scatter(sample.rounded(sample.value + errors)), 0)


def _variation(values: Array) -> float:
    return float(values.std() / values.mean()) if values.any() else 0.0


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def _nudged(program: Program, parameter: Value) -> Program:
    body, given = program.body, Value(parameter.shape, parameter.dtype)
    factor = Value((), parameter.dtype, np.array(1 + _NUDGE))
    parameters = [given if each is parameter else each for each in body.parameters]
    nodes = [Node("mul", [given, factor], [parameter]), *body.nodes]
    return replace(program, body=Region(parameters, nodes, body.results))


def _distinct(found: Sequence[_Direction], shares: Array) -> tuple[tuple[str, ...], Array]:
    """Drops repeats. What a constant's slack would hide of a direction is taken out of it."""
    names: list[str] = []
    rows: list[Array] = []
    loose = shares[:0]
    for each, share in zip(found, shares, strict=True):
        if not (length := np.linalg.norm(share)):
            continue
        row = share / length
        rest = row - row @ loose.T @ loose
        if any(each.slack):
            if np.linalg.norm(rest) > 0.01:
                loose = np.vstack([loose, rest / np.linalg.norm(rest)])
        elif (length := np.linalg.norm(rest)) > 0.01:
            row = rest / length
        if all(abs(row @ other) < 0.9999 for other in rows):
            names.append(each.name)
            rows.append(row)
    return tuple(names), np.array(rows, np.float32).reshape(len(rows), loose.shape[1])

"""Makes vectors for the layers of a model."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from literal import dtypes
from literal.progress import progress_over
from refutil.errors import NotApplicableError
from refutil.tflite import registry
from refutil.tflite.graph import Graph
from refutil.tflite.inputs import checked_inputs
from refutil.tflite.machine import Site
from refutil.tflite.profiles import DEFAULT_PROFILE, check_profile
from refutil.tflite.reader import Model, load
from refutil.tflite.vectors.layers.cutting import Layer, OperandRecorder
from refutil.tflite.vectors.layers.goals import Goals
from refutil.tflite.vectors.layers.solving import solved_inputs
from refutil.tflite.vectors.vector import Vector, check_seed, vector_of
from refutil.tflite.writer import to_bytes

MAX_BYTES = 2**27
"""The most that the picked layers' tensors may hold. Their files take some 15 times that."""

_LONGEST_STEM = 24


@dataclass(frozen=True)
class LeftOut:
    """Op `index` of a subgraph, and why it has no vectors."""

    subgraph: int
    index: int
    op: str
    reason: str

    def __str__(self) -> str:
        label = _label(self.subgraph, self.index)
        return f"op {label} ({self.op.encode('unicode_escape').decode()}): {self.reason}"


@dataclass(frozen=True)
class LayerVectors:
    """Each op that was picked has cases among `vectors`, or is among `left_out`."""

    vectors: list[Vector]
    left_out: list[LeftOut]


def make_layer_vectors(
    model: Model,
    profile: str = DEFAULT_PROFILE,
    seed: int = 0,
    *,
    ops: Iterable[str | int] | str | int = (),
    inputs: Sequence[ArrayLike] | None = None,
) -> LayerVectors:
    """Cases for each layer, with its real shapes, weights, scales and options.

    `ops` picks layers by index or opcode; by default all. Each layer's typical case has what the
    layer is given when the model runs on `inputs`, which by default are random.
    """
    check_profile(profile)
    check_seed(seed)
    graph = load(model)
    picks = _picks(graph, [ops] if isinstance(ops, str | int) else list(ops))
    arrays = None if inputs is None else checked_inputs(graph, inputs)
    recorder = OperandRecorder(graph, profile, int(seed), arrays)
    layers: dict[Site, Layer] = {}
    reasons: dict[Site, str] = {}
    for site in sorted({x for sites in picks.values() for x in sites}, key=_place):
        try:
            layers[site] = recorder.layer(site)
        except NotApplicableError as error:
            reasons[site] = str(error)
    _check_size(layers.values())
    name, vectors = _name(model, graph), []
    for site, layer in progress_over(layers.items(), "layers"):
        try:
            vectors += _vectors(name, site, layer, profile, int(seed))
        except NotApplicableError as error:
            reasons[site] = str(error)
    left_out = {x: LeftOut(*_place(x), x.op.name, reasons[x]) for x in sorted(reasons, key=_place)}
    for pick, sites in picks.items():
        if all(site in left_out for site in sites):
            why = "; ".join(str(left_out[site]) for site in sites[:3]) or "there is no op"
            raise ValueError(f"{pick} can have no vectors: {why}")
    return LayerVectors(vectors, list(left_out.values()))


def _place(site: Site) -> tuple[int, int]:
    return site.number, site.position


def _label(subgraph: int, index: int) -> str:
    return f"{subgraph}:{index}" if subgraph else str(index)


def _picks(model: Graph, words: Sequence[str | int]) -> dict[str, list[Site]]:
    """The ops that each word names."""
    graphs = enumerate(model.graphs)
    sites = [Site(number, graph, at) for number, graph in graphs for at in range(len(graph.ops))]
    picks = {}
    for word in map(str, words):
        names = word, word.upper()
        picks[word] = [x for x in sites if _label(*_place(x)) == word or x.op.name in names]
        if not picks[word]:
            known = ", ".join(sorted({each.op.name for each in sites}))
            raise ValueError(
                f"there is no op {word!r} to pick; the model has ops 0 to {len(model.ops) - 1}, "
                f"of the opcodes {known}"
            )
    return picks or {"the model": sites}


def _check_size(layers: Iterable[Layer]) -> None:
    size = sum(each.nbytes for x in layers for each in x.model.tensors)
    if size > MAX_BYTES:
        raise ValueError(
            f"these layers' tensors hold {size / 2**20:.0f} MiB, past the limit of "
            f"{MAX_BYTES >> 20} MiB: pick fewer layers at a time, with --op"
        )


def _name(model: Model, graph: Graph) -> str:
    """Safe in C and in a file's name. The digest keeps two models of one name apart."""
    stem = Path(model).stem if isinstance(model, str | os.PathLike) else ""
    words = "_".join(re.findall("[a-z0-9]+", stem.lower()))[:_LONGEST_STEM].rstrip("_")
    return f"{words or 'model'}_{hashlib.sha256(to_bytes(graph)).hexdigest()[:6]}"


def _vectors(model: str, site: Site, layer: Layer, profile: str, seed: int) -> list[Vector]:
    """They are the same whichever other layers are picked."""
    name = f"{model}_{f'subgraph{site.number}_' * bool(site.number)}op{site.position}"
    cases = solved_inputs(Goals(layer, profile), np.random.default_rng([seed, *_place(site)]))
    made = (vector_of(f"{name}_{case}", layer.model, x, profile, seed) for case, x in cases)
    return [replace(each, weights=_form_of_weights(layer.model), layer=name) for each in made]


def _form_of_weights(model: Graph) -> str:
    """As `make_vectors` names it, so that both kinds of case share a table."""
    op = model.ops[0]
    kernel = registry.find(op.name)
    named = {
        n: model.tensors[i]
        for n, i in zip(kernel.operands, op.inputs, strict=False)
        if i is not None
    }
    if not kernel.weights:
        return ""
    weights = next(x for name, x in named.items() if name == "filter" or "weights" in name)
    if weights.sparsity:
        return "sparse" if dtypes.is_float(weights.dtype) else f"sparse-{weights.dtype}"
    source = named["input"].dtype
    if weights.dtype == (np.int8 if source == np.int16 else source):
        return ""
    has_blocks = weights.quantization is not None and weights.quantization.block_size > 0
    return weights.dtype.name + "-blocks" * has_blocks

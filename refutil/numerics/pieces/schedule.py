"""The steps in which a program runs, and the memory that they will take."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import NamedTuple, TypeAlias

from refutil.numerics.ensemble import RUNS
from refutil.numerics.error_model import ErrorModel
from refutil.numerics.pieces import fusion, machine
from refutil.numerics.pieces.footprint import Footprint
from refutil.numerics.pieces.fusion import Fusion, fused
from refutil.numerics.pieces.parts import Part, flattened
from refutil.numerics.program import Node, Program, Region, Value

Step: TypeAlias = Node | Fusion

_WORKSPACE = 2**31  # bytes for the pieces of all threads together, however many cores there are
_THREAD_BYTES = 2**27  # a thread's stack, heap and BLAS buffers, which count against RLIMIT_AS
_SLIGHT = 2**26  # so little memory is not worth asking the system about
_SUMMARY_BYTES = 48  # for each element of a result: its value, its tolerance, and comparing them


class TooLargeError(MemoryError):
    """The true result cannot be worked out in the memory at hand. Both figures are in bytes."""

    def __init__(self, message: str, needed: int = 0, available: int = 0) -> None:
        super().__init__(message)
        self.needed, self.available = needed, available


class _Peak(NamedTuple):
    size: int
    largest: int = 0  # the share of one value, which `culprit` describes
    culprit: str = ""


class Schedule:
    """For a region and those within it. `model` is None for the clean run alone."""

    def __init__(self, region: Region, model: ErrorModel | None, *, in_pieces: bool) -> None:
        self.region, self._model = region, model
        self.steps: Sequence[Step] = region.nodes
        if in_pieces:
            self.steps = fused(region, self.sizes, model is not None and model.sums_serially)
        self.inner = {
            body: Schedule(body, model, in_pieces=in_pieces)
            for step in self.steps
            if isinstance(step, Node)
            for body in step.regions
        }

    @classmethod
    def of(
        cls, program: Program, model: ErrorModel | None, *, in_pieces: bool = True
    ) -> "Schedule":
        """Its region has constants for the arguments. Unless `in_pieces`, nodes stay as given."""
        body = program.body
        pairs = zip(body.parameters, program.arguments, strict=True)
        arguments = [Value(each.shape, each.dtype, data) for each, data in pairs]
        results = [Value(each.shape, each.dtype) for each in body.results]
        region = Region([], [Node("call", arguments, results, regions=[body])], results)
        if not in_pieces or (model is None and _is_small(body)):
            return cls(region, model, in_pieces=False)
        return cls(_with_own_results(flattened(region)), model, in_pieces=True)

    @cached_property
    def sizes(self) -> Footprint:
        return Footprint(self.region, self._model)

    @cached_property
    def places(self) -> dict[Node, int]:
        return {node: place for place, node in enumerate(self.region.nodes)}

    @cached_property
    def last_uses(self) -> list[list[Value]]:
        """For each step, the values that nothing needs after it."""
        last = {
            x: at for at, step in enumerate(self.steps) for x in (*step.operands, *step.results)
        }
        dead: list[list[Value]] = [[] for _ in self.steps]
        for value in last.keys() - self.region.results:
            dead[last[value]].append(value)
        return dead

    @property
    def length(self) -> int:
        """How many nodes will run, counting one trip of a `while` and every branch."""
        return sum(
            len(step.members)
            if isinstance(step, Fusion)
            else 1
            + step.attributes.get("length", 1) * sum(self.inner[x].length for x in step.regions)
            for step in self.steps
        )

    @property
    def largest_value(self) -> int:
        """In bytes, if it were held whole."""
        return max([self.sizes.largest, *(each.largest_value for each in self.inner.values())])

    @property
    def _all_values(self) -> int:
        return self.sizes.total + sum(each._all_values for each in self.inner.values())

    def is_read_in_pieces(self, part: Part) -> bool:
        """Whether a constant is widened a piece at a time, and so never held whole."""
        is_huge = self.sizes.of(part.value) > fusion.HOLD_BYTES and set(part.cut) != {None}
        return part.value.data is not None and (None not in part.cut or is_huge)

    def threads(self, step: Fusion, spare: int) -> int:
        each = self._piece_bytes(step)
        most = min(_WORKSPACE // (each + 1), 1 + spare // (each + _THREAD_BYTES))
        return max(1, min(machine.cores(), most))

    def spare_memory(self, *, summarized: bool) -> int:
        """What is left for more threads. Raises TooLargeError if not even one would fit.

        If the results are `summarized`, those that come in pieces are never held in every run.
        """
        if self._all_values < _SLIGHT or (peak := self._peak(summarized)).size < _SLIGHT:
            return _WORKSPACE
        free, cause = machine.free_memory()
        if peak.size > free:
            raise TooLargeError(
                f"working out the true result needs about {_in_units(peak.size)}, but {cause} "
                f"leaves {_in_units(free)}. {peak.culprit} takes {_in_units(peak.largest)}. "
                "Check a smaller case, or check the function in parts.",
                peak.size,
                free,
            )
        return free - peak.size

    def _peak(self, summarized: bool = False) -> _Peak:
        live: dict[Value, tuple[int, str]] = {}
        sizes, total, peak = self.sizes, 0, _Peak(0)
        for step, dead in zip(self.steps, self.last_uses, strict=True):
            if isinstance(step, Fusion):
                read = [x.value for x in step.inputs if not self.is_read_in_pieces(x)]
                extra = self._piece_bytes(step)
                work = _Peak(extra, extra, f"One piece of {_named(step.results[0], step.source)}")
            else:
                read = list(step.operands)
                # Most primitives make temporary arrays the size of a result or of a clean run.
                extra = sizes.of_all(step.results) + sizes.of_all(read) * 4 // RUNS
                work = max((self.inner[x]._peak() for x in step.regions), default=_Peak(0))
                work = work._replace(size=work.size + extra)
            for value in (*(x for x in read if x.data is not None), *step.results):
                size = sizes.of(value)
                if summarized and value in self.region.results:
                    size = _SUMMARY_BYTES * prod(value.shape) + size * isinstance(step, Node)
                if value not in live:
                    live[value], total = (size, step.source), total + size
            if total + work.size > peak.size:
                peak = work._replace(size=total + work.size)
                if peak.size >= _SLIGHT and live:
                    value, (size, source) = max(live.items(), key=lambda item: item[1][0])
                    if size > peak.largest:
                        peak = _Peak(peak.size, size, f"Holding {_named(value, source)}")
            total -= sum(live.pop(each)[0] for each in dead if each in live)
        return peak

    def _piece_bytes(self, step: Fusion) -> int:
        """Each value of a piece lives from the node that makes it to the last that reads it."""
        live: dict[Part, int] = {}
        peak = 0
        for node, cut, operands in reversed(step.members):
            made = [Part(each, cut) for each in node.results]
            for part in (*operands, *made):
                is_view = (
                    part in step.inputs and part.value.data is None and set(part.cut) == {None}
                )
                size = self.sizes.of_element(part.value) * prod(part.shape(step.block))
                live[part] = size * 4 // RUNS if is_view else size
            peak = max(peak, sum(live.values()) + 2 * sum(live[each] for each in made))
            for part in made:
                del live[part]
        return peak


def _is_small(region: Region) -> bool:
    values = (each for node in region.walk() for each in (*node.operands, *node.results))
    return all(8 * prod(each.shape) <= fusion.PIECE_BYTES for each in values)


def _with_own_results(region: Region) -> Region:
    """Copies each result that has another use, so that a sink may take the pieces of any."""
    sources = {x: node.source for node in region.nodes for x in node.results}
    used = {each for node in region.nodes for each in node.operands}
    views = {node.results[0] for node in region.nodes if node.primitive == "broadcast_in_dim"}
    nodes, results = list(region.nodes), []
    for value in region.results:
        results.append(value)
        if value in used or value in views or region.results.count(value) > 1:
            results[-1] = Value(value.shape, value.dtype)
            nodes.append(Node("copy", [value], results[-1:], source=sources.get(value, "")))
    return replace(region, nodes=nodes, results=results)


def _named(value: Value, source: str) -> str:
    where = f" at {source}" if source else ""
    return f"the {value.dtype}[{','.join(map(str, value.shape))}]{where}"


def _in_units(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"

"""Plans which nodes run together, a piece at a time, so that large values are never held whole.

A plan depends on the program alone, and never on the cores or the memory of the machine.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

from refutil.numerics.pieces.footprint import Footprint
from refutil.numerics.pieces.parts import Cut, Part, operand_parts
from refutil.numerics.program import Node, Region, Value

PIECE_BYTES = 2**22  # the best size for one value of a piece: it stays in cache, yet hides Python
HOLD_BYTES = 2**28  # a larger value is computed again where it is needed, if that is cheap

_LONGEST_REPEAT = 64  # nodes in a row that may be computed again
_PRODUCTS = {"conv_general_dilated", "dot_general"}
_SUMS = _PRODUCTS | {"reduce_sum", "reduce_window_sum"}
_CLEAN_PASSES = (
    24,
    4,
)  # how often the model of a sum reads its terms, and that of a product a factor


class Member(NamedTuple):
    node: Node
    cut: Cut
    operands: Sequence[Part]


@dataclass(frozen=True, eq=False)
class Fusion:
    """Nodes that run on one piece after another. Only the results of the last one are kept.

    A piece has `block` indices along each of the `axes` of those results.
    """

    members: Sequence[Member]
    inputs: Sequence[Part]
    axes: tuple[int, ...]
    block: tuple[int, ...]

    @property
    def operands(self) -> list[Value]:
        return [part.value for part in self.inputs]

    @property
    def results(self) -> Sequence[Value]:
        return self.members[-1].node.results

    @property
    def source(self) -> str:
        return self.members[-1].node.source

    @property
    def extents(self) -> list[int]:
        return [self.results[0].shape[axis] for axis in self.axes]

    @property
    def piece_count(self) -> int:
        return prod(-(-whole // part) for whole, part in zip(self.extents, self.block, strict=True))


def fused(region: Region, sizes: Footprint, sums_serially: bool) -> list[Node | Fusion]:
    """The steps that compute a region, in order. Serial sums are judged whole, and so not cut."""
    if not _is_large(sizes.largest):
        return list(region.nodes)
    return _Planner(region, sizes, _SUMS if sums_serially else set()).steps()


class _Planner:
    def __init__(self, region: Region, sizes: Footprint, uncut: set[str]) -> None:
        self.nodes, self.sizes, self.uncut = region.nodes, sizes, uncut
        self.held = set(region.results)
        self.makers = {x: at for at, node in enumerate(region.nodes) for x in node.results}
        self.users: dict[Value, set[Node]] = defaultdict(set)
        # Of each value that may be computed again: how many nodes deep, and whether by a product.
        self.repeats: dict[Value, tuple[int, bool]] = {}
        for node in region.nodes:
            for operand in node.operands:
                self.users[operand].add(node)
            self._note_repeat(node)

    def _note_repeat(self, node: Node) -> None:
        before = [self.repeats[each] for each in node.operands if each in self.repeats]
        depth = 1 + max((depth for depth, _ in before), default=0)
        products = any(product for _, product in before) + (node.primitive in _PRODUCTS)
        # A mask is small only because its elements are, and is made from larger integers.
        is_huge = max(map(self.sizes.of, node.results), default=0) > HOLD_BYTES
        if (is_huge or self._is_index_work(node)) and depth <= _LONGEST_REPEAT and products < 2:
            self.repeats.update(dict.fromkeys(node.results, (depth, bool(products))))

    def _is_index_work(self, node: Node) -> bool:
        values = (*node.operands, *node.results)
        return node.primitive not in _PRODUCTS and all(x.dtype.kind in "biu" for x in values)

    def steps(self) -> list[Node | Fusion]:
        """From the last node back, as what a step reads decides what the earlier ones must keep."""
        steps = []
        for node in reversed(self.nodes):
            if not self.held.isdisjoint(node.results):
                steps.append(self._step(node))
                self.held.update(steps[-1].operands)
        return steps[::-1]

    def _step(self, root: Node) -> Node | Fusion:
        """Cuts one more axis for as long as that lowers the cost."""
        largest = max(map(self.sizes.of, (*root.operands, *root.results)))
        if not _is_large(largest) or root.primitive in (*self.uncut, "broadcast_in_dim"):
            return root
        shape = root.results[0].shape
        usable = [a for a, size in enumerate(shape) if size > 1 and operand_parts(root, (a,))]
        best, lowest = self._sized(self._grown(root, ()))
        while usable:
            options = {axis: tuple(sorted((*best.axes, axis))) for axis in usable}
            tried = {axis: self._sized(self._grown(root, options[axis])) for axis in usable}
            axis = min(tried, key=lambda axis: tried[axis][1])
            if tried[axis][1] >= lowest:
                break
            best, lowest = tried[axis]
            usable.remove(axis)
        return best if best.piece_count > 1 else root

    def _grown(self, root: Node, axes: tuple[int, ...]) -> Fusion:
        """Takes in the nodes before `root` for as far as they can be cut with it."""
        members: list[Member] = []
        inputs: list[Part] = []
        wanted: dict[Value, dict[Cut, None]] = defaultdict(dict)
        inside: set[Node] = set()
        queue: list[int] = []

        def add(node: Node, cut: Cut) -> None:
            members.append(Member(node, cut, operand_parts(node, cut) or []))
            inside.add(node)
            for value, its_cut in members[-1].operands:
                if value in self.makers and -self.makers[value] not in queue:
                    heapq.heappush(queue, -self.makers[value])
                elif value not in self.makers and its_cut not in wanted[value]:
                    inputs.append(Part(value, its_cut))
                wanted[value][its_cut] = None

        add(root, axes)
        while queue:
            node = self.nodes[-heapq.heappop(queue)]
            parts = [Part(value, cut) for value in node.results for cut in wanted[value]]
            cuts = list(dict.fromkeys(part.cut for part in parts))
            if self._joins(node, cuts, inside):
                for cut in cuts:
                    add(node, cut)
            else:
                inputs += parts
        return Fusion(members[::-1], inputs, axes, ())

    def _joins(self, node: Node, cuts: Sequence[Cut], inside: set[Node]) -> bool:
        if node.primitive in self.uncut or not self.held.isdisjoint(node.results):
            return False
        if any(set(cut) <= {None} or operand_parts(node, cut) is None for cut in cuts):
            return False
        if node.primitive == "broadcast_in_dim":
            return True
        if node.primitive in _PRODUCTS:
            # One that shrinks a huge value, as attention's second does, needs axes of its own.
            largest = max(map(self.sizes.of, node.operands))
            if largest > max(HOLD_BYTES, 8 * self.sizes.of(node.results[0])):
                return False
        once = all(None not in cut for cut in cuts)  # or else several pieces have the same part
        if once and len(cuts) == 1 and all(self.users[x] <= inside for x in node.results):
            return True
        repeat = self.repeats.get(node.results[0])
        return repeat is not None and (once or not repeat[1])

    def _sized(self, fusion: Fusion) -> tuple[Fusion, float]:
        """Halves the pieces for as long as that pays, and says what the fusion wastes.

        Cost is in bytes read. Each node of each piece has an overhead, and large arrays are slow.
        """
        passes: dict[tuple[bool, ...], float] = defaultdict(float)
        largest: dict[tuple[bool, ...], int] = defaultdict(int)
        for node, cut, operands in fusion.members:
            is_modelled = self.sizes.is_noisy and node.primitive in _SUMS
            for part in (*operands, *(Part(each, cut) for each in node.results)):
                size, kind = self.sizes.of(part.value), tuple(a is not None for a in part.cut)
                passes[kind] += size
                if is_modelled and part in operands:
                    passes[kind] += 8 * prod(part.value.shape) * _CLEAN_PASSES[len(operands) > 1]
                largest[kind] = max(largest[kind], size)
        extents = fusion.extents

        def cost(block: tuple[int, ...]) -> float:
            counts = [-(-whole // part) for whole, part in zip(extents, block, strict=True)]
            shares = {k: prod(n for n, cut in zip(counts, k, strict=True) if cut) for k in passes}
            work = sum(passes[kind] / shares[kind] for kind in passes)
            work += len(fusion.members) * PIECE_BYTES / 2
            return prod(counts) * work * _slowness(max(largest[k] / shares[k] for k in passes))

        block = tuple(extents)
        while halves := [(*block[:i], -(-n // 2), *block[i + 1 :]) for i, n in enumerate(block)]:
            if cost(best := min(halves, key=cost)) >= cost(block):
                break
            block = best
        new = {x for x in fusion.operands if x in self.makers and x not in self.held}
        holding = sum(4 * size * _slowness(size) for size in sorted(map(self.sizes.of, new)))
        elsewhere = 1.5 * sum(passes.values())  # what these nodes would cost in well-cut pieces
        return replace(fusion, block=block), cost(block) - elsewhere + holding


def _is_large(size: int) -> bool:
    return size > 1.5 * PIECE_BYTES


def _slowness(size: float) -> float:
    return 1 + size / (8 * PIECE_BYTES)

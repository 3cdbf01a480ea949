"""Writes out what every device of a mesh does, as one program with no collectives.

A `shard_map` node has a `mesh` (the size of each named axis) and a region that each device runs on
its own blocks. For each axis of each array, `in_specs` and `out_specs` name the mesh axes over
which it is split, the slowest first.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import TypeAlias

import numpy as np

from refutil.numerics.building import Builder
from refutil.numerics.collectives import COLLECTIVES, Device, communicated, groups
from refutil.numerics.ensemble import Array
from refutil.numerics.program import Node, Region, Value

Copies: TypeAlias = Sequence[Value]  # of one value, a copy for each device
Spec: TypeAlias = Sequence[Sequence[Hashable]]

_CONTROL_FLOW = "call", "composite", "cond", "scan", "while"
_COUNTS = "num_consts", "num_carry", "cond_nconsts", "body_nconsts"


def on_one_device(region: Region) -> Region:
    """The same function, with a composite in place of each outermost `shard_map`."""

    def expanded(node: Node) -> Node:
        if node.primitive != "shard_map":
            return replace(node, regions=list(map(on_one_device, node.regions)))
        parameters, nodes = [Value(each.shape, each.dtype) for each in node.operands], list[Node]()
        results = _shard_map(nodes, node, [{}], [[each] for each in parameters])
        body = Region(parameters, nodes, [each for (each,) in results])
        return replace(node, primitive="composite", regions=[body])

    return replace(region, nodes=list(map(expanded, region.nodes)))


def _shard_map(
    nodes: list[Node], node: Node, outer: Sequence[Device], operands: Sequence[Copies]
) -> list[Copies]:
    """`outer` are the devices of the enclosing `shard_map`s, each of which becomes several."""
    build, mesh = Builder(nodes, node), node.attributes["mesh"]
    places = product(*([(index, size) for index in range(size)] for size in mesh.values()))
    inner: list[Device] = [dict(zip(mesh, place, strict=True)) for place in places]
    blocks = [
        [_block(build, whole, spec, device) for whole in copies for device in inner]
        for copies, spec in zip(operands, node.attributes["in_specs"], strict=True)
    ]
    devices = [{**first, **second} for first in outer for second in inner]
    results = _spread(nodes, node.regions[0], devices, blocks)
    return [
        [_assembled(build, part, spec, inner) for part in _chunks(copies, len(inner))]
        for copies, spec in zip(results, node.attributes["out_specs"], strict=True)
    ]


def _block(build: Builder, whole: Value, spec: Spec, device: Device) -> Value:
    for axis, names in enumerate(spec):
        for name in names:
            whole = build.part(whole, axis, *device[name])
    return whole


def _assembled(build: Builder, blocks: Copies, spec: Spec, devices: Sequence[Device]) -> Value:
    """Along an axis of the mesh that `spec` leaves out, the first device speaks for all."""
    for axis, names in reversed(list(enumerate(spec))):
        lines = groups(devices, names)
        blocks = [build.concatenate([blocks[at] for at in line], axis) for line in lines]
        devices = [devices[line[0]] for line in lines]
    return blocks[0]


def _spread(
    nodes: list[Node], body: Region, devices: Sequence[Device], operands: Sequence[Copies]
) -> list[Copies]:
    """Adds every device's copy of `body` to `nodes`."""
    known = dict(zip(body.parameters, operands, strict=True))

    def copies(values: Sequence[Value]) -> list[Copies]:
        return [known.get(each) or [each] * len(devices) for each in values]

    for node in body.nodes:
        given = copies(node.operands)
        if node.primitive == "shard_map":
            results = _shard_map(nodes, node, devices, given)
        elif node.primitive in COLLECTIVES:
            results = [communicated(Builder(nodes, node), devices, *given)]
        elif node.primitive == "call":
            results = _spread(nodes, node.regions[0], devices, given)
        else:
            results = _in_groups(nodes, node, devices, given)
        known.update(zip(node.results, results, strict=True))
    return copies(body.results)


def _in_groups(
    nodes: list[Node], node: Node, devices: Sequence[Device], operands: Sequence[Copies]
) -> list[Copies]:
    """Devices that communicate inside a loop or branch run it as one. Others each run their own."""
    results = [[replace(each) for _ in devices] for each in node.results]
    names = {name for name in _names_communicated_over(node) if name in devices[0]}
    for group in groups(devices, list(names)):
        given = [copies[at] for copies in operands for at in group]
        taken = [copies[at] for copies in results for at in group]
        joint = replace(node, operands=given, results=taken)
        if node.primitive in _CONTROL_FLOW:
            joint = _run_together(nodes, joint, [devices[at] for at in group])
        nodes.append(joint)
    return list(results)


def _names_communicated_over(node: Node) -> Iterator[Hashable]:
    for inner in (each for region in node.regions for each in region.walk()):
        if inner.primitive in COLLECTIVES and inner.operands:
            yield from inner.attributes["axes"]


def _run_together(nodes: list[Node], node: Node, devices: Sequence[Device]) -> Node:
    """`node` already has each device's copy of each operand and result."""
    count = len(devices)
    regions = [_joint_region(each, devices) for each in node.regions]
    scaled = {name: node.attributes[name] * count for name in _COUNTS if name in node.attributes}
    operands = node.operands
    if node.primitive == "cond":
        operands = [_agreed(Builder(nodes, node), operands[:count]), *operands[count:]]
    if node.primitive == "while":
        steps = list(regions[0].nodes)
        going = _agreed(Builder(steps, node), regions[0].results)
        regions[0] = Region(regions[0].parameters, steps, [going])
    return replace(
        node, operands=operands, attributes={**node.attributes, **scaled}, regions=regions
    )


def _joint_region(body: Region, devices: Sequence[Device]) -> Region:
    parameters, nodes = [[replace(each) for _ in devices] for each in body.parameters], list[Node]()
    results = _spread(nodes, body, devices, parameters)
    flat = [each for copies in parameters for each in copies]
    return Region(flat, nodes, [each for copies in results for each in copies])


def _agreed(build: Builder, conditions: Copies) -> Value:
    def first(*arrays: Array) -> Array:
        if not all(np.array_equal(arrays[0], each) for each in arrays):
            raise ValueError(
                f"devices that communicate inside the loop or branch at {build.node.source} "
                "do not all take the same path, so they would wait for each other forever"
            )
        return arrays[0]

    if len(conditions) == 1:
        return conditions[0]
    return build.add("exact", conditions, conditions[0].shape, function=first)


def _chunks(values: Copies, size: int) -> list[Copies]:
    return [values[start : start + size] for start in range(0, len(values), size)]

"""Each collective, as plain nodes on the operands of all the devices that take part in it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from refutil.numerics.building import Builder
from refutil.numerics.program import Value

# For each named axis of the mesh: the device's index, and the axis's size.
Device: TypeAlias = Mapping[Hashable, tuple[int, int]]
# Takes the operand of each device of a group, and returns the result of each.
Collective: TypeAlias = Callable[[Builder, Sequence[Value]], Sequence[Value]]


def groups(devices: Sequence[Device], names: Sequence[Hashable]) -> list[list[int]]:
    """The positions of the devices that differ only along `names`, in order along those."""
    found: dict[Hashable, list[int]] = {}
    for position, device in enumerate(devices):
        others = tuple(place for name, place in device.items() if name not in names)
        found.setdefault(others, []).append(position)
    return [sorted(each, key=lambda at: [devices[at][n] for n in names]) for each in found.values()]


def communicated(
    build: Builder, devices: Sequence[Device], operands: Sequence[Value] = ()
) -> list[Value]:
    """Each device's result of the collective `build.node`, whose `axes` name axes of the mesh."""
    node = build.node
    names = [name for name in node.attributes["axes"] if not isinstance(name, int)]
    if node.primitive == "axis_index":
        (name,) = names
        return [Value.constant(device[name][0], node.results[0].dtype) for device in devices]
    results: dict[int, Value] = {}
    for line in groups(devices, names):
        for indices in node.attributes.get("axis_index_groups") or [range(len(line))]:
            group = [line[index] for index in indices]
            received = _ON_GROUPS[node.primitive](build, [operands[at] for at in group])
            results.update(zip(group, received, strict=True))
    return [results[position] for position in range(len(devices))]


def _all_reduce(reduction: str, build: Builder, operands: Sequence[Value]) -> list[Value]:
    """Under vmap, `axes` has some of the operand's own as well."""
    own = [axis + 1 for axis in build.node.attributes["axes"] if isinstance(axis, int)]
    return [build.reduce(reduction, build.stack(operands, 0), [0, *own])] * len(operands)


def _all_gather(build: Builder, operands: Sequence[Value]) -> list[Value]:
    attributes = build.node.attributes
    join = build.concatenate if attributes["tiled"] else build.stack
    return [join(operands, attributes["all_gather_dimension"])] * len(operands)


def _reduce_scatter(build: Builder, operands: Sequence[Value]) -> list[Value]:
    total, count = _all_reduce("reduce_sum", build, operands)[0], len(operands)
    axis, shape = build.node.attributes["scatter_dimension"], build.node.results[0].shape
    return [build.reshape(build.part(total, axis, index, count), shape) for index in range(count)]


def _all_to_all(build: Builder, operands: Sequence[Value]) -> list[Value]:
    split, joined = (build.node.attributes[name] for name in ("split_axis", "concat_axis"))
    count = len(operands)
    return [
        build.concatenate([build.part(each, split, index, count) for each in operands], joined)
        for index in range(count)
    ]


def _permute(build: Builder, operands: Sequence[Value]) -> list[Value]:
    """A device to which nothing is sent gets zeros."""
    count, first = len(operands), operands[0]
    received = {to % count: operands[at % count] for at, to in build.node.attributes["perm"]}
    zeros = Value.constant(np.zeros(first.shape), first.dtype) if len(received) < count else first
    return [received.get(index, zeros) for index in range(count)]


def _broadcast(build: Builder, operands: Sequence[Value]) -> list[Value]:
    return [operands[build.node.attributes["source"]]] * len(operands)


_ON_GROUPS: dict[str, Collective] = {
    "all_gather": _all_gather,
    "all_to_all": _all_to_all,
    "pbroadcast": _broadcast,
    "pmax": partial(_all_reduce, "reduce_max"),
    "pmin": partial(_all_reduce, "reduce_min"),
    "ppermute": _permute,
    "psum": partial(_all_reduce, "reduce_sum"),
    "reduce_scatter": _reduce_scatter,
}
COLLECTIVES = {"axis_index", *_ON_GROUPS}

"""Faults of bring-up, planted with no help from the code that names them.

A wrong constant is written into the model that a runtime runs. A wrong kernel is one of
`plain_layers`, and the runtime goes on from its result. A wrong dump is made with NumPy.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from benchmarks import plain_layers
from benchmarks.plain_layers import Layer
from refutil.tflite.backends import run_backend
from refutil.tflite.graph import Graph


@dataclass(frozen=True)
class Site:
    """One op of a model, and the tensors of a right run."""

    rng: np.random.Generator
    runtime: str
    graph: Graph
    position: int
    clean: dict[int, np.ndarray]

    @property
    def op(self):
        return self.graph.ops[self.position]

    @property
    def tensor(self):
        return self.op.outputs[0]

    @property
    def inputs(self):
        return [self.clean[index] for index in self.graph.inputs]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def giving(self, wrong):
        """The dumps of a run in which the op gives `wrong`."""
        graph = self.graph
        ops = graph.ops[: self.position] + graph.ops[self.position + 1 :]
        outputs = tuple(index for index in graph.outputs if index != self.tensor)
        if not outputs:
            return self.clean | {self.tensor: wrong}
        rest = replace(graph, ops=ops, inputs=(*graph.inputs, self.tensor), outputs=outputs)
        return run_backend(self.runtime, rest, [*self.inputs, wrong])


@dataclass(frozen=True)
class Planted:
    """`names` are those that the cause may rightly get. A flat dump may be too long."""

    dumps: dict[int, np.ndarray]
    names: set[str] = field(default_factory=set)
    offset: int | None = None
    everywhere: bool = False


@dataclass(frozen=True)
class Form:
    """One form of a cause. `plant` gives None for an op that cannot have it."""

    cause: str
    label: str
    plant: Callable[[Site], Planted | None]


FORMS: list[Form] = []
UNLISTED = "none that is listed"


def kernel(cause, name, change, *, floats=False):
    """`change` gives the fields of the layer that are wrong, or something false."""

    def plant(site):
        layer = Layer.at(site.graph, site.position, site.clean, site.pick(plain_layers.ROUNDINGS))
        if layer is None or not (floats or layer.is_quantized) or not (fields := change(layer)):
            return None
        wrong = replace(layer, **fields).run()
        if np.allclose(wrong, layer.run(), 1e-3, 1e-3):  # or it is just another rounding
            return None
        return Planted(site.giving(wrong), set() if cause == UNLISTED else {name})

    FORMS.append(Form(cause, name, plant))


def constant(cause, label, slot, change, *, floats=False):
    """`change(site, values)` gives the wrong values and their names, or None."""

    def plant(site):
        if site.op.name not in plain_layers.OPCODES[:3] or not site.op.inputs[slot:]:
            return None
        values = site.graph.tensors[index := site.op.inputs[slot]].data
        if (values.dtype.kind == "f" and not floats) or not (found := change(site, values)):
            return None
        faulty = site.graph.with_tensor(index, data=found[0].reshape(values.shape))
        return Planted(run_backend(site.runtime, faulty, site.inputs), set(found[1:]))

    FORMS.append(Form(cause, label, plant))


def dump(cause, label, draw):
    """`draw(site)` gives a function from a tensor to its dump or None, a name, and an offset."""

    def plant(scope, site):
        distort, name, offset = draw(site)
        if (wrong := distort(site.clean[site.tensor])) is None:
            return None
        if scope == "every dump":
            dumps = {i: x if (y := distort(x)) is None else y for i, x in site.clean.items()}
            return Planted(dumps, {name, f"{name}-output", f"{name}-input"}, offset, True)
        names = {f"{name}-output"} if name else set()
        if scope == "one dump":
            return Planted(site.clean | {site.tensor: wrong}, names, offset)
        if wrong.shape != site.clean[site.tensor].shape or not np.all(np.abs(wrong) < 1e9):
            return None
        return Planted(site.giving(wrong), names, offset)

    scopes = "one dump", "in memory", "every dump"
    for scope in scopes[:2] if cause == UNLISTED else scopes:
        FORMS.append(Form(cause, f"{label}, {scope}", partial(plant, scope)))


def count(*offsets):
    return np.count_nonzero(offsets)


def offsets(factor, layer, *, inputs=(), filter=False, output=False):
    """The fields with these offsets multiplied, if each of the kinds has one that is not 0."""
    chosen = [at for place, at in enumerate(layer.input_offsets) if place in inputs]
    changed = count(*chosen, filter * layer.filter_offset, output * layer.output_offset)
    if changed < min(len(chosen) + filter + output, 2):
        return None
    scaled = (at * factor if i in inputs else at for i, at in enumerate(layer.input_offsets))
    return {
        "input_offsets": tuple(scaled),
        "filter_offset": layer.filter_offset * (factor if filter else 1),
        "output_offset": layer.output_offset * (factor if output else 1),
    }


def of_add(change):
    return lambda layer: layer.opcode == "ADD" and change(layer)


def of_weights(change):
    return lambda layer: layer.opcode != "ADD" and change(layer)


def activated(change):
    return lambda layer: layer.activation != "NONE" and change(layer)


def with_limits(factor, change):
    return lambda x: (fields := change(x)) and fields | {"limits_offset": factor * x.limits_offset}


def folded(layer):
    if "CONV" not in layer.opcode or not any(layer.padding[1]):
        return None
    (offset,) = layer.input_offsets
    return {"input_offsets": (-offset,), "pad_value": -offset}


SIGN, flipped, ignored = "an offset's sign", partial(offsets, -1), partial(offsets, 0)
kernel(SIGN, "input-offset-sign", partial(flipped, inputs=(0, 1)))
kernel(SIGN, "input1-offset-sign", of_add(partial(flipped, inputs=(0,))))
kernel(SIGN, "input2-offset-sign", of_add(partial(flipped, inputs=(1,))))
kernel(SIGN, "folded-offset-sign", folded)
kernel(SIGN, "filter-offset-sign", partial(flipped, filter=True))
kernel(SIGN, "output-offset-sign", partial(flipped, output=True))
kernel(SIGN, "output-zero-point-sign", activated(with_limits(-1, partial(flipped, output=True))))
kernel(SIGN, "every-offset-sign", partial(flipped, inputs=(0, 1), filter=True, output=True))

SHIFT = "a shift off by one"
for way, gain in ("high", 2), ("low", 0.5):
    kernel(SHIFT, f"shift-too-{way}", lambda _, gain=gain: {"gain": gain})
    both = {"gain": gain, "input_gain": gain}
    kernel(SHIFT, f"every-shift-too-{way}", of_add(lambda _, both=both: both))


def padded_first(axes, layer):
    before, after = map(list, layer.padding)
    for axis in axes:
        if before[axis] == after[axis]:
            return None
        before[axis], after[axis] = after[axis], before[axis]
    return {"padding": (before, after)}


for name, axes in ("top-left", (0, 1)), ("top", (0,)), ("left", (1,)):
    kernel("SAME padding's side", f"padding-{name}", partial(padded_first, axes), floats=True)


def reordered(usual, other, is_stored, site, weights):
    """By the address that a kernel works out for each weight."""
    is_matrix = weights.ndim == 2 or weights.shape[1:3] == (1, 1)
    kind = "HWC" if site.op.name == "DEPTHWISE_CONV_2D" else "OI" if is_matrix else "OHWI"
    if kind != usual:
        return None
    shape = {"HWC": weights.shape[1:], "OI": (len(weights), weights.shape[-1])}.get(kind)
    sizes = dict(zip(usual, shape or weights.shape, strict=True))
    places = dict(zip(usual, np.indices(list(sizes.values())), strict=True))
    addresses = np.ravel_multi_index([places[x] for x in other], [sizes[x] for x in other]).ravel()
    inverse = np.argsort(addresses)
    verb = "stored" if is_stored and (inverse != addresses).any() else "read"
    return weights.ravel()[inverse if is_stored else addresses], f"filter-{verb}-as-{other.lower()}"


for usual, others in ("OHWI", "HWIO OIHW IHWO HWOI IOHW OWHI"), ("HWC", "CHW WHC"), ("OI", "IO"):
    for other in others.split():
        for verb in "read", "stored":
            change = partial(reordered, usual, other, verb == "stored")
            constant("a filter's axes", f"{verb} as {other}", 1, change, floats=True)


def other_type(values):
    return values.view(np.uint8 if values.dtype == np.int8 else np.int8)


def off_by_128(values):
    return (values.astype(int) + 128).astype(values.dtype) if values.itemsize == 1 else None


def other_zero_point(layer):
    gap = 128 if layer.dtype == np.int8 else -128
    return gap not in layer.input_offsets and {
        "input_offsets": tuple(offset - gap for offset in layer.input_offsets)
    }


def read_through(change):
    return lambda layer: {"inputs": tuple(map(change, layer.inputs))}


TYPE = "uint8 for int8"
kernel(TYPE, "input-signedness", read_through(other_type))
kernel(TYPE, "off-by-128-input", read_through(off_by_128))
kernel(TYPE, "input-zero-point-off-by-128", other_zero_point)
kernel(TYPE, "filter-signedness", of_weights(lambda layer: {"filter": other_type(layer.filter)}))
constant(TYPE, "off-by-128-filter", 1, lambda _, values: (off_by_128(values), "off-by-128-filter"))
dump(TYPE, "off by 128", lambda _: (off_by_128, "off-by-128", None))


def swapped(bits, values):
    content, size = values.tobytes(), bits // 8
    words = (content[at : at + size] for at in range(0, len(content), size))
    joined = b"".join(word[::-1] if len(word) == size else word for word in words)
    return np.frombuffer(joined, values.dtype).reshape(values.shape)


def swapped_constant(bits, name, _, values):
    return swapped(bits, values), f"swapped-{bits}-{name}"


ORDER = "bytes swapped in words"
for bits in 16, 32, 64:
    swap = partial(swapped, bits)
    dump(ORDER, f"{bits} bits", lambda _, swap=swap, bits=bits: (swap, f"swapped-{bits}", None))
    kernel(ORDER, f"swapped-{bits}-input", read_through(swap))
    for slot, name in (1, "filter"), (2, "bias"):
        constant(ORDER, f"swapped-{bits}-{name}", slot, partial(swapped_constant, bits, name))


def displacement(sign, site):
    offset = sign * int(site.pick([1, 2, 3, 4, 4, 8, 12, 16, 32]))

    def displaced(values):
        arena = site.rng.bytes(32) + values.tobytes() + site.rng.bytes(32)
        content = arena[32 + offset :][: values.nbytes]
        return np.frombuffer(content, values.dtype).reshape(values.shape)

    return displaced, "late" if sign > 0 else "early", offset


dump("a dump early or late", "late", partial(displacement, 1))
dump("a dump early or late", "early", partial(displacement, -1))


def blocked(rng, size, in_rows, values):
    """By the address of each value. The padding channels hold whatever was there."""
    if values.ndim != 4 or len(values) > 1:
        return None
    _, height, width, channels = values.shape
    blocks, (_, y, x, c) = -(-channels // size), np.indices(values.shape)
    pixels = (y * blocks + c // size if in_rows else c // size * height + y) * width + x
    buffer = rng.permutation(np.resize(values, height * width * blocks * size))
    buffer[pixels * size + c % size] = values
    return buffer.reshape(values.shape) if buffer.size == values.size else buffer


def layout(name, size, site):
    return partial(blocked, site.rng, size, name == "nhcwb16"), name, None


def read_as_blocks(size, in_rows, layer):
    shape = layer.inputs[0].shape
    if len(shape) != 4 or shape[3] % size or layer.inputs[-1].shape != shape:
        return None
    order = blocked(
        np.random.default_rng(0), size, in_rows, np.indices([np.prod(shape)]).reshape(shape)
    )
    return read_through(lambda x: x.ravel()[np.argsort(order.ravel())].reshape(shape))(layer)


BLOCKED, OTHER = "a blocked layout", "the other causes"
for name, size in ("nhcwb16", 16), ("nc4hw4", 4), ("nchw8c", 8), ("nchw16c", 16), ("nchw", 1):
    cause = BLOCKED if size > 1 else OTHER
    dump(cause, name, partial(layout, name, size))
    kernel(cause, f"{name}-input", partial(read_as_blocks, size, name == "nhcwb16"), floats=True)


def truncating_shift(sums, scale):
    return np.right_shift(*plain_layers.high_product(sums, scale))


def one_scale(choose):
    return of_weights(lambda layer: {"filter_scales": choose(layer.filter_scales)})


kernel(OTHER, "no-activation", lambda _: {"activation": "NONE"}, floats=True)
kernel(OTHER, "no-bias", lambda _: {"bias": 0}, floats=True)
kernel(OTHER, "input-zero-point", partial(ignored, inputs=(0, 1)))
kernel(OTHER, "output-zero-point", with_limits(0, partial(ignored, output=True)))
kernel(OTHER, "output-zero-point-not-added", activated(partial(ignored, output=True)))
kernel(OTHER, "padded-with-0", lambda _: {"pad_value": 0})
kernel(OTHER, "first-scale", one_scale(lambda scales: scales[0]))
kernel(OTHER, "largest-scale", one_scale(max))
kernel(OTHER, "truncating-shift", lambda _: {"rounding": truncating_shift})
kernel(OTHER, "wrap-around", lambda layer: layer.activation == "NONE" and {"saturates": False})
kernel(
    OTHER,
    "truncation-toward-zero",
    of_weights(lambda _: {"rounding": lambda sums, scale: (sums * scale).astype(np.int64)}),
)


def scribbled(choose, site):
    """`choose(rng, values)` gives the flat places to overwrite, and what with."""

    def change(values):
        flat = values.flatten()
        places, content = choose(site.rng, flat)
        flat[places] = content
        return flat.reshape(values.shape)

    return change, "", None


def at_random(rng, flat):
    places = rng.integers(flat.size, size=int(2 ** rng.uniform(0, np.log2(flat.size))))
    return places, rng.uniform(flat.min(), flat.max(), places.size)


def stale(rng, flat):
    start = rng.integers(-(-flat.size // 32)) * 32
    places = np.arange(start, min(start + 32 * rng.integers(1, 4), flat.size))
    return places, rng.choice(flat, places.size)


def unfinished(rng, flat):
    return slice(rng.integers(flat.size), None), rng.choice([0, flat.min()])


def shuffled(rng, flat):
    return slice(None), rng.permutation(flat)


for choose in at_random, stale, unfinished, shuffled:
    dump(UNLISTED, choose.__name__.replace("_", " "), partial(scribbled, choose))


def one_zeroed(site, values):
    values = values.copy()
    values.flat[site.rng.integers(values.size)] = 0
    return (values,)


def of_noise(site, values):
    return (np.frombuffer(site.rng.bytes(values.nbytes), values.dtype),)


constant(UNLISTED, "one weight zeroed", 1, one_zeroed, floats=True)
constant(UNLISTED, "one bias zeroed", 2, one_zeroed, floats=True)
constant(UNLISTED, "weights of noise", 1, of_noise)
constant(UNLISTED, "a bias of noise", 2, of_noise)
kernel(UNLISTED, "a shift off by 3", lambda _: {"gain": 8})
kernel(UNLISTED, "a scale off by 1%", lambda _: {"gain": 1.01})
kernel(UNLISTED, "an offset off by 3", lambda layer: {"output_offset": layer.output_offset + 3})
kernel(UNLISTED, "padding with 50", lambda _: {"pad_value": 50})

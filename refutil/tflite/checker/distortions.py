"""The ways in which right values end up in the wrong bytes, and how to undo each."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from refutil.tflite.graph import EIGHT_BIT, Shape
from refutil.tflite.packing import PACKED_BITS

Side: TypeAlias = Literal["output", "input", "both"]
"""Which of an op's tensors are distorted."""

SIDES: tuple[Side, ...] = ("output", "input", "both")


class Undone(NamedTuple):
    """A tensor's values. Those that are not `known` lay outside its dump, and are made up."""

    values: NDArray[Any]
    known: NDArray[np.bool_]

    @classmethod
    def whole(cls, values: NDArray[Any]) -> "Undone":
        return cls(values, np.ones(values.shape, bool))


class Distortion(ABC):
    """Its methods give None for a tensor that cannot have it."""

    family: ClassVar[str]

    @property
    @abstractmethod
    def key(self) -> str: ...

    def name(self, side: Side) -> str:
        return self.key if side == "both" else f"{self.key}-{side}"

    @abstractmethod
    def description(self, side: Side) -> str: ...

    @abstractmethod
    def undo(self, dump: NDArray[Any], surplus: NDArray[Any] | None = None) -> Undone | None:
        """`surplus` has any values that the dump holds past the tensor's end."""

    def apply(self, values: NDArray[Any]) -> NDArray[Any] | None:
        """The dump, if the values decide all of it."""
        return None

    def holders(self, dump: NDArray[Any], chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The elements of the dump that hold the `chosen` elements of its tensor."""
        return chosen


@dataclass(frozen=True)
class OffBy128(Distortion):
    """The same real number is 128 higher in uint8 than in int8, which flips the top bit."""

    family = "signedness"

    @property
    def key(self) -> str:
        return "off-by-128"

    def description(self, side: Side) -> str:
        subject = "the input and the output are" if side == "both" else f"the {side} is"
        return f"{subject} off by 128, as when uint8 is taken for int8"

    def apply(self, values: NDArray[Any]) -> NDArray[Any] | None:
        if values.dtype not in EIGHT_BIT:
            return None
        return _from_bytes(_bytes(values) ^ 0x80, values)

    def undo(self, dump: NDArray[Any], surplus: NDArray[Any] | None = None) -> Undone | None:
        values = self.apply(dump)
        return None if values is None else Undone.whole(values)


@dataclass(frozen=True)
class SwappedBytes(Distortion):
    bits: int

    family = "byte-order"

    @property
    def key(self) -> str:
        return f"swapped-{self.bits}"

    def description(self, side: Side) -> str:
        subject = "the input and the output" if side == "both" else f"the {side}"
        return self.of(subject)

    def of(self, subject: str) -> str:
        return f"the bytes of {subject} are swapped within {self.bits}-bit words"

    def apply(self, values: NDArray[Any]) -> NDArray[Any] | None:
        """Bytes past the last whole word stay where they are."""
        if values.dtype.name in PACKED_BITS or not (end := self._end(values)):
            return None
        content = _bytes(values).copy()
        content[:end].view(f"u{self.bits // 8}").byteswap(inplace=True)
        return _from_bytes(content, values)

    def undo(self, dump: NDArray[Any], surplus: NDArray[Any] | None = None) -> Undone | None:
        values = self.apply(dump)
        return None if values is None else Undone(values, _within(dump, 0, self._end(dump)))

    def _end(self, values: NDArray[Any]) -> int:
        return values.nbytes - values.nbytes % (self.bits // 8)


@dataclass(frozen=True)
class Displaced(Distortion):
    """The dump starts `offset` bytes after the start of its tensor."""

    offset: int

    family = "displacement"

    @property
    def key(self) -> str:
        return "late" if self.offset > 0 else "early"

    def description(self, side: Side) -> str:
        distance = f"{abs(self.offset)} byte{'s' * (abs(self.offset) > 1)}"
        if side == "input":
            where = "before" if self.offset > 0 else "after"
            return f"the input that the op reads starts {distance} {where} its dump does"
        if side == "both":
            return f"the dumps of the input and the output start {distance} {self.key}"
        return f"the dump of the output starts {distance} {self.key}"

    def undo(self, dump: NDArray[Any], surplus: NDArray[Any] | None = None) -> Undone | None:
        if dump.dtype.name in PACKED_BITS:
            return None
        known = _within(dump, max(self.offset, 0), max(dump.nbytes + self.offset, 0))
        if 4 * np.count_nonzero(known) <= known.size:  # too little to go by
            return Undone(np.zeros_like(dump), np.zeros_like(known))
        values = _from_bytes(np.roll(_bytes(dump), self.offset), dump)
        values[~known] = values[known].min()  # the likeliest, after a RELU
        return Undone(values, known)

    def holders(self, dump: NDArray[Any], chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        moved = np.roll(chosen.repeat(dump.itemsize), -self.offset).reshape(*dump.shape, -1)
        inside = _within(dump, max(-self.offset, 0), max(dump.nbytes - self.offset, 0))
        return np.asarray(moved.all(-1) & inside)


@dataclass(frozen=True)
class Layout(Distortion):
    """An image's channels in blocks, of which the last is padded.

    `order` has the axes as they lie in memory: C counts the blocks, and B the channels of one.
    """

    title: str
    order: str
    block: int

    family = "layout"

    @property
    def key(self) -> str:
        return self.title.lower()

    def description(self, side: Side) -> str:
        subject = {
            "output": "the output is written as",
            "input": "the input is read as",
            "both": "the input and the output are",
        }
        note = f" (channels padded to a multiple of {self.block})" * (self.order == _NHWC)
        return f"{subject[side]} {self.title}{note}, not NHWC"

    def apply(self, values: NDArray[Any]) -> NDArray[Any] | None:
        if not self._changes(values.shape) or values.shape[3] % self.block:
            return None
        blocks = values.reshape(*values.shape[:3], -1, self.block)
        return blocks.transpose([*map(_NHWC.index, self.order)]).reshape(values.shape)

    def undo(self, dump: NDArray[Any], surplus: NDArray[Any] | None = None) -> Undone | None:
        if not self._changes(dump.shape):
            return None
        sizes = self._sizes(dump.shape)

        def as_nhwc(content: NDArray[Any]) -> NDArray[Any]:
            buffer = np.zeros([sizes[axis] for axis in self.order], content.dtype)
            buffer.reshape(-1)[: content.size] = content[: buffer.size]
            blocks = buffer.transpose([*map(self.order.index, _NHWC)])
            return np.ascontiguousarray(blocks.reshape(*dump.shape[:3], -1)[..., : dump.shape[3]])

        content = dump.ravel() if surplus is None else np.concatenate([dump.ravel(), surplus])
        return Undone(as_nhwc(content), as_nhwc(np.ones(content.size, bool)))

    def holders(self, dump: NDArray[Any], chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        places, found = self.undo(np.arange(dump.size).reshape(dump.shape)), np.zeros_like(chosen)
        assert places is not None
        found.flat[places.values[chosen & places.known]] = True
        return found

    def _sizes(self, shape: Shape) -> dict[str, int]:
        return dict(zip(_NHWC, (*shape[:3], -(-shape[3] // self.block), self.block), strict=True))

    def _changes(self, shape: Shape) -> bool:
        if len(shape) != 4 or 0 in shape or shape[:3] == (1, 1, 1):
            return False
        sizes = self._sizes(shape)
        ours, usual = ([x for x in order if sizes[x] > 1] for order in (self.order, _NHWC))
        return ours != usual or shape[3] % self.block > 0


_NHWC = "NHWCB"
_BLOCKS = (4, 8, 16, 32)

OFF_BY_128 = OffBy128()
SWAPS = tuple(map(SwappedBytes, (16, 32, 64)))
REARRANGEMENTS = (
    OFF_BY_128,
    *SWAPS,
    Layout("NCHW", "NCHWB", 1),
    Layout("NHCWB16", "NHCWB", 16),
    *(Layout("NC4HW4" if size == 4 else f"NCHW{size}c", "NCHWB", size) for size in _BLOCKS),
)
"""Those that can leave a tensor's size as it is, and lose none of its bytes."""

FARTHEST = 64
"""Bytes by which a dump may be early or late."""

DISTORTIONS = (
    *REARRANGEMENTS,
    *(Layout(f"NHWC{size}", _NHWC, size) for size in _BLOCKS),
    *(Displaced(sign * distance) for distance in range(1, FARTHEST + 1) for sign in (1, -1)),
)


def _bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    return values.ravel().view(np.uint8)


def _from_bytes(content: NDArray[Any], like: NDArray[Any]) -> NDArray[Any]:
    return content.view(like.dtype).reshape(like.shape)


def _within(values: NDArray[Any], start: int, stop: int) -> NDArray[np.bool_]:
    """The elements that lie wholly in this range of bytes."""
    mask = np.zeros(values.size, bool)
    mask[-(-start // values.itemsize) : stop // values.itemsize] = True
    return mask.reshape(values.shape)

"""What each storage holds during a trace, so that views and in-place ops need no rules."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from literal.tensors import from_tensor
from refutil.numerics.ensemble import Array
from refutil.numerics.maths import Traced
from refutil.numerics.program import Value
from refutil.torch.expressions import broadcast, conjugate, full, undefined
from refutil.torch.layouts import Contents, Layout


@dataclass
class _Storage:
    """What lies outside `contents` is as in `real`, or else undefined."""

    fake: Any  # held, so that no other storage takes its address
    real: Any = None
    contents: Contents | None = None
    views: dict[Layout, Traced] = field(default_factory=dict)
    is_written: bool = False


class Memory:
    """The values of fake tensors. `parameters` are those that were read from real ones.

    `sources` has the real storage of each.
    """

    def __init__(self) -> None:
        self.parameters: dict[Traced, Array] = {}
        self.sources: dict[Value, int] = {}
        self._storages: dict[int, _Storage] = {}

    def stands_for(self, fake: Any, real: Any) -> None:
        self._storage(fake).real = real.untyped_storage()

    def is_written(self, tensor: Any) -> bool:
        return self._storage(tensor).is_written

    def read(self, tensor: Any) -> Traced:
        layout, storage = Layout.of(tensor), self._storage(tensor)
        if 0 in layout.shape:
            return full(layout.shape, 0, layout.dtype)
        if layout not in storage.views:
            storage.views[layout] = self._derived(storage, layout)
        return _with_lazy_signs(tensor, storage.views[layout])

    def write(self, tensor: Any, value: Traced) -> None:
        layout, storage = Layout.of(tensor), self._storage(tensor)
        if 0 in layout.shape:
            return
        old, value = storage.contents, _with_lazy_signs(tensor, value)
        if layout.is_dense and (old is None or layout.spans(old.layout)):
            storage.contents = Contents(layout, value)
        else:
            storage.contents = self._spanning(storage, layout).written(layout, value)
        storage.views = {storage.contents.layout: storage.contents.value}
        storage.is_written = True

    def _storage(self, tensor: Any) -> _Storage:
        fake = tensor.untyped_storage()
        return self._storages.get(fake._cdata) or self._storages.setdefault(
            fake._cdata, _Storage(fake)
        )

    def _derived(self, storage: _Storage, layout: Layout) -> Traced:
        is_known = storage.contents is not None and storage.contents.layout.spans(layout)
        if is_known or storage.is_written:
            return self._spanning(storage, layout).read(layout)
        value = self._initial(storage, layout)
        if layout.is_dense:
            storage.contents = Contents(layout, value)
        return value

    def _spanning(self, storage: _Storage, layout: Layout) -> Contents:
        """The contents, grown to the whole storage if they do not span `layout`."""
        old = storage.contents
        if old is not None and old.layout.spans(layout):
            return old
        whole = Layout.flat(layout.dtype, 0, storage.fake.nbytes())
        new = Contents(whole, self._initial(storage, whole))
        storage.contents = new.written(*old) if old is not None and storage.is_written else new
        return storage.contents

    def _initial(self, storage: _Storage, layout: Layout) -> Traced:
        if storage.real is None or storage.real.nbytes() < layout.span[1]:
            return undefined(layout.shape, layout.dtype)
        with _disable_current_modes():
            dtype = getattr(torch, layout.dtype.name)
            real = torch.empty(0, dtype=dtype, device=storage.real.device)
            real.set_(storage.real, layout.offset, layout.distinct_shape, layout.strides)
            array = np.array(from_tensor(real), order="C")
        self.parameters[parameter := Traced(array.shape, array.dtype)] = array
        self.sources[parameter] = storage.real._cdata
        return broadcast(parameter, layout.shape)


def _with_lazy_signs(tensor: Any, value: Traced) -> Traced:
    """A view may stand for the conjugate or the negative of what is stored."""
    value = conjugate(value) if tensor.is_conj() else value
    return -value if tensor.is_neg() else value

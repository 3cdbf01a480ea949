"""PyTorch tensors as arrays and back, bit for bit.

Whoever holds a tensor has imported PyTorch already, so only `to_tensor` may load it.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.extras import import_extra

_FLOAT4 = dtypes.element_type("float4_e2m1fn")


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def from_tensor(tensor: Any) -> NDArray[Any]:
    """A tensor's values as a dense array, which may share its memory.

    complex32 is widened to complex64. float4_e2m1fn_x2 is unpacked, which doubles the last axis.
    """
    if not is_tensor(tensor):
        raise TypeError(f"expected a PyTorch tensor, got {type(tensor).__name__}")
    torch = sys.modules["torch"]
    _require_values(torch, tensor)
    tensor = tensor.detach().cpu()
    if tensor.is_mkldnn:
        tensor = tensor.to_dense()
    if tensor.layout != torch.strided:
        return _from_sparse(tensor)
    tensor = tensor.resolve_conj().resolve_neg()
    if tensor.dtype == torch.complex32:
        parts = torch.view_as_real(tensor).numpy().astype(np.float32, order="C")
        return np.asarray(parts.view(np.complex64)[..., 0])
    if tensor.dtype == torch.float4_e2m1fn_x2:
        return _unpacked(tensor.view(torch.uint8).numpy())
    dtype = dtypes.element_type(tensor.dtype)
    if not dtypes.is_numpy_type(dtype):
        tensor = tensor.view(getattr(torch, f"int{8 * dtype.itemsize}"))
    return np.asarray(tensor.numpy(force=True)).view(dtype)


def to_tensor(array: NDArray[Any]) -> Any:
    """A contiguous CPU tensor with a copy of the array's values.

    float4_e2m1fn is packed in pairs along the last axis, as PyTorch holds it.
    """
    torch = import_extra("torch", "torch")
    if not isinstance(array, np.ndarray | np.generic) or hasattr(array, "mask"):
        raise TypeError(f"expected a plain NumPy array, got {type(array).__name__}")
    dtype = dtypes.element_type(array.dtype)
    copy = np.array(array, dtype, order="C")
    if dtype == _FLOAT4:
        return torch.from_numpy(_packed(copy)).view(torch.float4_e2m1fn_x2)
    if dtypes.is_numpy_type(dtype):
        return torch.from_numpy(copy)
    if not dtypes.is_float(dtype) or not hasattr(torch, dtype.name):
        raise TypeError(f"PyTorch has no tensors of {dtype}")
    return torch.from_numpy(copy.view(f"i{dtype.itemsize}")).view(getattr(torch, dtype.name))


def _require_values(torch: Any, tensor: Any) -> None:
    if tensor.is_nested:
        raise TypeError("a nested tensor is not one array: pass list(tensor.unbind())")
    if tensor.is_meta or torch._subclasses.fake_tensor.is_fake(tensor):
        raise TypeError("a meta or fake tensor has no values: pass the result of a real run")
    if tensor.is_quantized:
        raise TypeError("a quantized tensor has two meanings: pass .int_repr() or .dequantize()")
    # Its storage, if it has any, need not hold its values: there may be a mask, or other shards.
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"a {type(tensor).__name__} wraps its values: pass a plain tensor of them")


def _from_sparse(tensor: Any) -> NDArray[Any]:
    """Not by `to_dense`, which adds the values to zeros and so loses -0."""
    entries = tensor.to_sparse_coo().coalesce()
    values, indices = from_tensor(entries.values()), entries.indices().numpy()
    # A leading axis gives a tensor with no sparse axes something to index.
    dense = np.zeros((1, *tensor.shape), values.dtype)
    dense[(np.zeros(len(values), np.intp), *indices)] = values
    return dense.reshape(tensor.shape)


def _unpacked(pairs: NDArray[np.uint8]) -> NDArray[Any]:
    pairs = np.atleast_1d(pairs)
    halves = np.stack([pairs & 0xF, pairs >> 4], axis=-1)
    return halves.reshape(*pairs.shape[:-1], 2 * pairs.shape[-1]).view(_FLOAT4)


def _packed(array: NDArray[Any]) -> NDArray[np.uint8]:
    if not array.ndim or array.shape[-1] % 2:
        raise ValueError(f"PyTorch packs float4 in pairs, which shape {array.shape} does not allow")
    halves = dtypes.bits(array)
    return np.asarray(halves[..., ::2] | (halves[..., 1::2] << 4))

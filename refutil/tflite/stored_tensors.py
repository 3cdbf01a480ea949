"""Translates tensors from and to the schema's objects and the bytes of their buffers."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.dtypes import DType
from refutil.quant import Quantization
from refutil.tflite import packing, schema
from refutil.tflite.graph import Shape, Tensor, check_shape
from refutil.tflite.sparsity import Compressed, Sparsity

_TYPES = {
    *("BOOL", "FLOAT16", "BFLOAT16", "FLOAT32", "FLOAT64", "COMPLEX64", "COMPLEX128"),
    *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
    *map(str.upper, packing.PACKED_BITS),
}
_SCALE_BYTES = 40  # a Python float, and its places in the tuples of scales and zero points


def read_tensor(stored: Any, siblings: Sequence[Any], buffers: Sequence[memoryview]) -> Tensor:
    """`siblings` are the tensors of its graph, one of which may hold the scales of its blocks."""
    content, shape = _content(stored, buffers), ints(stored.shape)
    check_shape(shape)
    name = (stored.name or b"").decode(errors="replace")
    type_name, dtype = _type(stored)
    by_blocks = _block_quantization(stored, siblings, buffers)
    reasons = {
        f"of type {type_name}": type_name not in _TYPES,
        "a variable with stored values": stored.isVariable and content,
        "stored in another file": stored.externalBuffer,
        "quantized by a custom scheme, or by blocks other than runs of a row that have a "
        "positive float16 scale and no zero point": (
            getattr(stored.quantization, "detailsType", 0) and not by_blocks
        ),
    }
    for reason in (reason for reason, holds in reasons.items() if holds):
        return Tensor(shape, dtype, name=name, unsupported=reason, stored=(stored, content))
    data, sparsity = None, None
    if stored.sparsity is not None:
        data, sparsity = _densified(stored.sparsity, content, shape, dtype)
    elif content:
        data = _values(content, shape, dtype)
    quantization = by_blocks or _quantization(stored.quantization, shape)
    stated = stored.quantization.quantizedDimension if quantization else 0
    return Tensor(
        shape,
        dtype,
        quantization,
        data,
        name,
        shape_signature=ints(stored.shapeSignature),
        quantized_dimension=0 if quantization and quantization.per_channel else stated,
        is_variable=stored.isVariable,
        sparsity=sparsity,
    )


def unpacked_size(stored: Any, siblings: Sequence[Any]) -> int:
    """About how many bytes `read_tensor` needs that it cannot leave in the file's own."""
    _, dtype = _type(stored)
    is_copied = stored.sparsity or (stored.buffer and dtype.name in packing.PACKED_BITS)
    size = _element_count(stored) * dtype.itemsize if is_copied else 0
    for level in getattr(stored.sparsity, "dimMetadata", None) or ():
        size += 8 * sum(map(len, _listed(level)))
    holder = getattr(getattr(stored.quantization, "details", None), "scales", -1)
    if 0 <= holder < len(siblings):
        return size + _SCALE_BYTES * _element_count(siblings[holder])
    scales = getattr(stored.quantization, "scale", None)
    return size if scales is None else size + _SCALE_BYTES * len(scales)


def write_tensor(tensor: Tensor, index_of: Callable[[NDArray[Any]], int]) -> tuple[Any, bytes]:
    """`index_of` finds or adds a constant of the graph, for the scales of blocks."""
    if tensor.unsupported:
        stored, content = copy.copy(tensor.stored[0]), bytes(tensor.stored[1])
    else:
        stored = schema.module().TensorT(list(tensor.shape), schema.type_code(tensor.dtype))
        stored.hasRank, stored.isVariable, values = True, tensor.is_variable, tensor.data
        if values is not None and tensor.sparsity:
            values, stored.sparsity = _sparsified(values, tensor.sparsity)
        content = b"" if values is None else packing.to_buffer(values)
        sizes = zip(tensor.shape_signature, tensor.shape, strict=False)
        if len(tensor.shape_signature) == tensor.ndim > 0:
            stored.shapeSignature = [-1 if stated == -1 else size for stated, size in sizes]
    if (found := tensor.quantization) and found.block_size:
        stored.quantization = _stored_blocks(found, tensor.shape, index_of)
    elif found:
        stored.quantization = schema.module().QuantizationParametersT(
            scale=list(found.scales),
            zeroPoint=list(found.zero_points),
            quantizedDimension=found.axis if found.per_channel else tensor.quantized_dimension,
        )
    stored.name = tensor.name
    return stored, content


def ints(vector: Any) -> tuple[int, ...]:
    return () if vector is None else tuple(vector.tolist())


def _type(stored: Any) -> tuple[str, DType]:
    name = schema.names("TensorType").get(stored.type, str(stored.type))
    return name, dtypes.element_type(name.lower()) if name in _TYPES else np.dtype("V1")


def _element_count(stored: Any) -> int:
    check_shape(shape := ints(stored.shape))
    return math.prod(shape)


def _listed(level: Any) -> list[Any]:
    """Its segments and its indices, as the file has them."""
    vectors = (getattr(each, "values", None) for each in (level.arraySegments, level.arrayIndices))
    return [() if each is None else each for each in vectors]


def _content(stored: Any, buffers: Sequence[memoryview]) -> memoryview:
    if stored.buffer and stored.buffer >= len(buffers):
        raise ValueError(f"buffer {stored.buffer} is out of range; there are {len(buffers)}")
    return buffers[stored.buffer] if stored.buffer else memoryview(b"")


def _values(content: memoryview, shape: Shape, dtype: DType) -> NDArray[Any]:
    if len(content) < packing.stored_size(math.prod(shape), dtype):
        raise ValueError(f"{len(content)} bytes do not fill {dtype}{list(shape)}")
    return packing.from_buffer(content, math.prod(shape), dtype).reshape(shape)


def _quantization(stored: Any, shape: Shape) -> Quantization | None:
    if stored is None or stored.scale is None or not np.any(stored.scale):
        return None
    if stored.zeroPoint is None:
        raise ValueError("it has a scale but no zero point")
    # Early converters gave a bias the quantized dimension of its filter.
    axis = stored.quantizedDimension if len(shape) > 1 else 0
    return Quantization(stored.scale, stored.zeroPoint, axis)


def _block_quantization(
    stored: Any, siblings: Sequence[Any], buffers: Sequence[memoryview]
) -> Quantization | None:
    """None unless it has blocks of the kind that the runtimes take."""
    blocks, shape = getattr(stored.quantization, "details", None), ints(stored.shape)
    if not isinstance(blocks, schema.module().BlockwiseQuantizationT):
        return None
    along_rows = (*[1] * (len(shape) - 1), blocks.blockSize)
    if ints(blocks.blockShape) not in ((), along_rows):
        return None
    if not (0 <= blocks.scales < len(siblings) and blocks.zeroPoints < len(siblings)):
        raise ValueError("the tensor with the scales or zero points of its blocks is out of range")
    if blocks.blockSize <= 0:
        raise ValueError(f"its blocks have the size {blocks.blockSize}")
    holder = siblings[blocks.scales]
    # The field is 0 where a converter leaves it out.
    has_offsets = blocks.zeroPoints > 0 and any(_content(siblings[blocks.zeroPoints], buffers))
    if has_offsets or holder.type != schema.module().TensorType.FLOAT16:
        return None
    scales = _values(_content(holder, buffers), (_element_count(holder),), np.dtype(np.float16))
    if (scales < 0).any():
        return None
    return Quantization(scales, block_size=blocks.blockSize)


def _stored_blocks(
    found: Quantization, shape: Shape, index_of: Callable[[NDArray[Any]], int]
) -> Any:
    module, scales = schema.module(), dtypes.round_to(np.array(found.scales), np.float16)
    if tuple(scales.tolist()) != found.scales:
        raise ValueError("a model stores the scales of blocks as float16, which cannot hold these")
    holder = index_of(scales.reshape(*shape[:-1], -1))
    return module.QuantizationParametersT(
        detailsType=module.QuantizationDetails.BlockwiseQuantization,
        details=module.BlockwiseQuantizationT(holder, -1, found.block_size),
    )


def _densified(
    stored: Any, content: memoryview, shape: Shape, dtype: DType
) -> tuple[NDArray[Any], Sparsity]:
    order, levels = ints(stored.traversalOrder), stored.dimMetadata or []
    sizes = {axis: level.denseSize for axis, level in zip(order, levels, strict=False)}
    cut = enumerate(ints(stored.blockMap), len(shape))
    compressed = tuple(level.format != schema.module().DimensionType.DENSE for level in levels)
    sparsity = Sparsity(order, compressed, tuple((axis, sizes.get(at, 0)) for at, axis in cut))
    lists: list[Compressed | None] = []
    for level, is_listed, (size, _) in zip(levels, compressed, sparsity.levels(shape), strict=True):
        if not is_listed and level.denseSize != size:
            raise ValueError(f"its sparsity is damaged: a level has {level.denseSize}, not {size}")
        arrays = (np.array(each, np.int64) for each in _listed(level))
        lists.append(Compressed(*arrays) if is_listed else None)
    most = max([4 * len(content), *(each.segments.size for each in lists if each)])
    places = sparsity.places(shape, lists, most)
    dense = np.zeros(math.prod(shape), dtype)
    dense[places] = _values(content, places.shape, dtype)
    return dense.reshape(shape), sparsity


def _sparsified(values: NDArray[Any], sparsity: Sparsity) -> tuple[NDArray[Any], Any]:
    module, lists = schema.module(), sparsity.lists(values)
    levels, int32s = [], module.SparseIndexVector.Int32Vector
    for listed, (size, _) in zip(lists, sparsity.levels(values.shape), strict=True):
        level = module.DimensionMetadataT(denseSize=size)
        if listed is not None:
            vectors = (module.Int32VectorT(each.astype(np.int32)) for each in listed)
            level.format = module.DimensionType.SPARSE_CSR
            level.arraySegments, level.arrayIndices = vectors
            level.arraySegmentsType = level.arrayIndicesType = int32s
        levels.append(level)
    block_map = [axis for axis, _ in sparsity.blocks] or None
    stored = module.SparsityParametersT(list(sparsity.order), block_map, levels)
    return values.ravel()[sparsity.places(values.shape, lists)], stored

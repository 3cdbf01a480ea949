"""Random calls of the ops that move values: `CASES[opcode](rng, dtype)` gives (operands, options).

They keep to what TFLM takes too. Quantized operands of one call share their quantization.
"""

import numpy as np

from literal import assert_equal, dtypes
from refutil import tflite
from refutil.quant import Quantized
from refutil.tflite.backends import run_backend
from tests.support.checker import matches
from tests.support.tflite import backend, pick, random_operand, random_quantization, random_values

CASES = {}
ROUNDING = {"RANGE", "SCATTER_ND", "NON_MAX_SUPPRESSION_V5"}


def assert_agrees(runtime, graph, inputs):
    """Bit for bit, but for floats that are computed: those must pass `check`."""
    actual = run_backend(backend(runtime), graph, inputs)
    results = tflite.run(tflite.to_bytes(graph), inputs, runtime)
    for index, expected in zip(graph.outputs, results, strict=True):
        if graph.ops[0].name in ROUNDING and dtypes.is_float(expected.dtype):
            (op,) = tflite.check(graph, backend=backend(runtime), inputs=inputs).ops
            assert matches(op), op
        else:
            assert_equal(expected, actual[index])


def case(*opcodes):
    return lambda function: CASES.update(dict.fromkeys(opcodes, function))


def random_shape(rng, least=1, most=4):
    return rng.integers(1, 6, rng.integers(least, most + 1)).tolist()


def random_axis(rng, rank):
    return int(rng.integers(-rank, rank))


def alike(rng, dtype, *shapes):
    arrays = [random_values(rng, shape, dtype) for shape in shapes]
    if dtype not in ("uint8", "int8", "int16"):
        return arrays
    quantization = random_quantization(rng, dtype)
    return [Quantized(each, quantization) for each in arrays]


def with_ones(rng, shape):
    """A shape that broadcasts to this one."""
    return [pick(rng, [1, size, size]) for size in shape[rng.integers(len(shape) + 1) :]]


def few_values(rng, shape, dtype):
    """Many ties, and zeros."""
    return rng.choice(np.append(random_values(rng, 5, dtype), np.zeros(1, dtype)), shape)


@case("SHAPE", "RANK", "ZEROS_LIKE", "MATRIX_DIAG")
def _one_operand(rng, dtype):
    return [random_operand(rng, random_shape(rng), dtype)], {}


@case("EXPAND_DIMS")
def _expand_dims(rng, dtype):
    shape = random_shape(rng, 0)
    axis = np.int32(random_axis(rng, len(shape) + 1))
    return [random_operand(rng, shape, dtype), pick(rng, [axis, axis[None]])], {}


@case("SQUEEZE")
def _squeeze(rng, dtype):
    shape = [pick(rng, [1, size]) for size in random_shape(rng, 1, 5)]
    ones = [at - pick(rng, [0, len(shape)]) for at, size in enumerate(shape) if size == 1]
    axes = [at for at in ones if rng.random() < 0.5]
    return [random_operand(rng, shape, dtype)], {"squeeze_dims": axes}


@case("PACK")
def _pack(rng, dtype):
    shape = random_shape(rng, 0)
    operands = alike(rng, dtype, *[shape] * rng.integers(1, 5))
    return operands, {"axis": random_axis(rng, len(shape) + 1)}


@case("UNPACK")
def _unpack(rng, dtype):
    shape = random_shape(rng)
    return [random_operand(rng, shape, dtype)], {"axis": random_axis(rng, len(shape))}


@case("SPLIT_V")
def _split_v(rng, dtype):
    shape, sizes = random_shape(rng), random_shape(rng)
    shape[axis := random_axis(rng, len(shape))] = sum(sizes)
    if rng.random() < 0.5:
        sizes[rng.integers(len(sizes))] = -1
    return [random_operand(rng, shape, dtype), np.int32(sizes), np.int32(axis)], {}


@case("GATHER")
def _gather(rng, dtype):
    shape = random_shape(rng)
    axis = random_axis(rng, len(shape))
    batch_dims = int(rng.integers(axis % len(shape) + 1))
    indices = rng.integers(shape[axis], size=shape[:batch_dims] + random_shape(rng, 0, 2))
    if indices.ndim > batch_dims and rng.random() < 0.3:
        batch_dims -= indices.ndim
    options = {"axis": axis, "batch_dims": batch_dims}
    return [random_operand(rng, shape, dtype), np.int32(indices)], options


def _rows_into(rng, shape):
    depth = rng.integers(1, len(shape) + 1)
    return np.int32(rng.integers(shape[:depth], size=[*random_shape(rng, 1, 2), depth]))


@case("GATHER_ND")
def _gather_nd(rng, dtype):
    shape = random_shape(rng)
    return [random_operand(rng, shape, dtype), _rows_into(rng, shape)], {}


@case("SCATTER_ND")
def _scatter_nd(rng, dtype):
    rows = _rows_into(rng, shape := random_shape(rng))
    updates = random_operand(rng, [*rows.shape[:-1], *shape[rows.shape[-1] :]], dtype)
    return [rows, updates, np.int32(shape)], {}


@case("FILL")
def _fill(rng, dtype):
    return [np.int32(random_shape(rng)), random_operand(rng, (), dtype)], {}


@case("TILE")
def _tile(rng, dtype):
    shape = random_shape(rng)
    multiples = rng.integers(1, 4, len(shape)).astype(pick(rng, ["int32", "int64"]))
    return [random_operand(rng, shape, dtype), multiples], {}


@case("BROADCAST_TO")
def _broadcast_to(rng, dtype):
    shape = random_shape(rng, 1, 5)
    return [random_operand(rng, with_ones(rng, shape), dtype), np.int32(shape)], {}


@case("BROADCAST_ARGS")
def _broadcast_args(rng, dtype):
    shape = random_shape(rng, 1, 5)
    return [np.array(with_ones(rng, shape) or [1], dtype) for _ in range(2)], {}


@case("SLICE")
def _slice(rng, dtype):
    begin = rng.integers(shape := random_shape(rng, 1, 5))
    size = np.where(rng.random(len(shape)) < 0.3, -1, 1 + rng.integers(shape - begin))
    kind = pick(rng, ["int32", "int64"])
    return [random_operand(rng, shape, dtype), begin.astype(kind), size.astype(kind)], {}


@case("DYNAMIC_UPDATE_SLICE")
def _dynamic_update_slice(rng, dtype):
    shape = random_shape(rng)
    starts = rng.integers(-2, 7, len(shape)).astype(pick(rng, ["int32", "int64"]))
    return [*alike(rng, dtype, shape, 1 + rng.integers(shape)), starts], {}


def _batching(rng):
    """The shapes in space and in batches, the block and the margins."""
    rank, batches, depth = rng.integers(1, 3), *rng.integers(1, 4, 2)
    blocks, counts = rng.integers(1, 4, rank), rng.integers(1, 5, rank)
    margins = rng.integers((blocks * counts + 1)[:, None] // 2, size=(rank, 2))
    space = [batches, *(blocks * counts - margins.sum(axis=1)), depth]
    return space, [batches * blocks.prod(), *counts, depth], np.int32(blocks), np.int32(margins)


@case("SPACE_TO_BATCH_ND")
def _space_to_batch_nd(rng, dtype):
    shape, _, *rest = _batching(rng)
    return [random_operand(rng, shape, dtype), *rest], {}


@case("BATCH_TO_SPACE_ND")
def _batch_to_space_nd(rng, dtype):
    _, shape, *rest = _batching(rng)
    return [random_operand(rng, shape, dtype), *rest], {}


@case("SPACE_TO_DEPTH")
def _space_to_depth(rng, dtype):
    size = int(rng.integers(2, 5))
    shape = np.multiply(random_shape(rng, 4), [1, size, size, 1])
    return [random_operand(rng, shape, dtype)], {"block_size": size}


@case("DEPTH_TO_SPACE")
def _depth_to_space(rng, dtype):
    size = int(rng.integers(2, 5))
    shape = np.multiply(random_shape(rng, 4), [1, 1, 1, size**2])
    return [random_operand(rng, shape, dtype)], {"block_size": size}


@case("PAD", "PADV2")
def _pad_with_a_value(rng, dtype):
    input, value = alike(rng, dtype, shape := random_shape(rng), pick(rng, [(), (1,)]))
    return [input, np.int32(rng.integers(3, size=(len(shape), 2))), value], {}


@case("MIRROR_PAD")
def _mirror_pad(rng, dtype):
    shape, mode = random_shape(rng), pick(rng, ["REFLECT", "SYMMETRIC"])
    paddings = rng.integers(np.c_[shape, shape] + (mode == "SYMMETRIC"))
    paddings = paddings.astype(pick(rng, ["int32", "int64"]))
    return [random_operand(rng, shape, dtype), paddings], {"mode": mode}


@case("RANGE")
def _range(rng, dtype):
    start, delta = rng.uniform(-50, 50), pick(rng, [-1, 1]) * rng.uniform(1, 9)
    if dtype == "float32":
        delta = pick(rng, [delta, delta / 100, 0.1])
    limit = start + delta * pick(rng, [rng.uniform(2, 40), rng.integers(2, 3000)])
    return [np.array(each).astype(dtype) for each in (start, limit, delta)], {}


@case("REVERSE_V2")
def _reverse_v2(rng, dtype):
    rank = len(shape := random_shape(rng, 1, 5))
    first, last = np.sort(rng.integers(rank, size=2))
    axes = rng.permutation(np.arange(first, last + 1)) - pick(rng, [0, rank])
    return [random_operand(rng, shape, dtype), np.int32(axes)], {}


@case("REVERSE_SEQUENCE")
def _reverse_sequence(rng, dtype):
    shape = random_shape(rng, 2)
    seq_dim, batch_dim = rng.permutation(len(shape))[:2].tolist()
    lengths = rng.integers(shape[seq_dim] + 1, size=shape[batch_dim])
    operands = [random_operand(rng, shape, dtype), lengths.astype(pick(rng, ["int32", "int64"]))]
    return operands, {"seq_dim": seq_dim, "batch_dim": batch_dim}


@case("ONE_HOT")
def _one_hot(rng, dtype):
    indices = rng.integers(-1, 7, random_shape(rng, 0, 3)).astype(pick(rng, ["int32", "int64"]))
    operands = [indices, np.int32(rng.integers(1, 7)), *alike(rng, dtype, (), ())]
    return operands, {"axis": int(rng.integers(-1, indices.ndim + 1))}


@case("TOPK_V2")
def _topk_v2(rng, dtype):
    shape = [*random_shape(rng, 0, 2), rng.integers(1, 40)]
    k = np.array(rng.integers(shape[-1]) + 1, pick(rng, ["int16", "int32"]))
    return [pick(rng, [few_values, random_operand])(rng, shape, dtype), k], {}


@case("SELECT")
def _select(rng, dtype):
    shape = random_shape(rng)
    condition = random_values(rng, pick(rng, [shape, shape[:1], ()]), "bool")
    return [condition, *alike(rng, dtype, shape, shape)], {}


@case("SELECT_V2")
def _select_v2(rng, dtype):
    shape = random_shape(rng, 1, 5)
    condition, *shapes = (with_ones(rng, shape) for _ in range(3))
    return [random_values(rng, condition, "bool"), *alike(rng, dtype, *shapes)], {}


@case("WHERE")
def _where(rng, dtype):
    return [few_values(rng, random_shape(rng), dtype)], {}


@case("UNIQUE")
def _unique(rng, dtype):
    values = few_values(rng, rng.integers(1, 40), dtype)
    return [values], {"idx_out_type": pick(rng, ["int32", "int64"])}


@case("BITCAST")
def _bitcast(rng, dtype):
    result = dtypes.element_type(pick(rng, ["uint8", "int16", "uint32", "int64"]))
    pieces = result.itemsize // np.dtype(dtype).itemsize
    shape = random_shape(rng, 0, 3) + [pieces] * (pieces > 1)
    return [random_values(rng, shape, dtype)], {"dtype": result}


@case("MATRIX_SET_DIAG")
def _matrix_set_diag(rng, dtype):
    shape = random_shape(rng, 2)
    return alike(rng, dtype, shape, [*shape[:-2], min(shape[-2:])]), {}


def _boxes(rng, dtype):
    count = rng.integers(1, 60)
    scores = pick(rng, [rng.random(count), rng.integers(5, size=count) / 4, rng.normal(size=count)])
    thresholds = np.float32([rng.uniform(0.05, 1), rng.uniform(-0.3, 0.5)])
    boxes = np.float32(rng.random((count, 4)))
    return [boxes, np.float32(scores), np.int32(rng.integers(1, 40)), *thresholds], {}


CASES["NON_MAX_SUPPRESSION_V4"] = _boxes


@case("NON_MAX_SUPPRESSION_V5")
def _softly_suppressed_boxes(rng, dtype):
    operands, options = _boxes(rng, dtype)
    return [*operands, np.float32(pick(rng, [0, rng.uniform(0.1, 2)]))], options

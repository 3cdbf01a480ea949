import numpy as np
import pytest

from literal import assert_equal
from refutil import tflite
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels
from refutil.tflite.kernel import unpack
from refutil.tflite.kernels._hybrid_samples import parting_rows
from tests.support.agreement import assert_agrees, output_near, verdict_on
from tests.support.checker import matches
from tests.support.tflite import (
    ARM,
    LITERT,
    RUNTIMES,
    backend,
    generators,
    on_runtime,
    random_broadcast,
    random_operand,
    random_scale,
    random_values,
    runtimes_and_types,
)

OP = "BATCH_MATMUL"
LITERT_AND_ARM = [*LITERT, *ARM]


def geometry(rng, batch_rank=3):
    """The shapes of x and y, the length of each sum, and the options."""
    batches = [np.minimum(each, 3).astype(int) for each in random_broadcast(rng, batch_rank)]
    rows, depth, columns = rng.integers(1, [6, 40, 20])
    adj_x, adj_y = map(bool, rng.integers(2, size=2))
    x = (*batches[0], *((depth, rows) if adj_x else (rows, depth)))
    y = (*batches[1], *((columns, depth) if adj_y else (depth, columns)))
    return x, y, depth, {"adj_x": adj_x, "adj_y": adj_y}


def random_case(rng, x_type, y_type):
    (x, y, depth, options), ties = geometry(rng), rng.random() < 0.5
    x, y = random_operand(rng, x, x_type, ties), random_operand(rng, y, y_type, ties)
    if x_type != "float32":
        if x_type == "int16" or rng.random() < 0.7:
            y = Quantized(y.values, Quantization(y.quantization.scale))
        scale = x.quantization.scale * y.quantization.scale * np.iinfo(y_type).max * depth**0.5
        options["output"] = output_near(rng, x_type, scale / 2, ties)
    return x, y, options


def assert_agrees_with_constant_y(runtime, x, y, **options):
    builder, (values, quantization) = tflite.Builder(), unpack(x)
    input = builder.input(values.shape, values.dtype, quantization)
    graph = builder.build(builder.op(OP, input, builder.constant(y), **options))
    result = tflite.check(graph, backend=backend(runtime), inputs=[values])
    assert not result.error, result
    assert matches(result.ops[0]), f"{graph.tensors}\n{options}\n{result}"
    assert runtime in result.profiles or result.ops[0].doubt, result


@pytest.mark.parametrize(
    ("runtime", "dtype"), runtimes_and_types(["float32", "int8", "int16"], (), [*RUNTIMES, *ARM])
)
def test_random_models(runtime, dtype):
    for rng in generators(6, OP, dtype):
        x, y, options = random_case(rng, dtype, dtype)
        assert_agrees(runtime, OP, x, y, **options)
        assert_agrees_with_constant_y(runtime, x, y, **options)


@pytest.mark.parametrize("runtime", LITERT_AND_ARM)
def test_mixed_integer_types(runtime):
    for rng in generators(4, OP, "mixed"):
        x, y, options = random_case(rng, "int16", "int8")
        assert_agrees(runtime, OP, x, y, **options)
        x, y, _, options = geometry(rng)
        x, y = (Quantized(random_values(rng, s, "int8"), Quantization(0.5)) for s in (x, y))
        assert_agrees(runtime, OP, x, y, dtype="int32", output=Quantization(0.25), **options)


@pytest.mark.parametrize("runtime", LITERT_AND_ARM)
@pytest.mark.parametrize("asymmetric", [False, True])
def test_hybrid_weights(runtime, asymmetric):
    for rng in generators(5, OP, "hybrid"):
        x, y, depth, options = geometry(rng, 3 if runtime.startswith("xnnpack") else 1)
        axis = len(y) - 1 - options["adj_y"]
        scales = [random_scale(rng) for _ in range(y[axis] if rng.random() < 0.5 else 1)]
        y = Quantized(random_values(rng, y, "int8").clip(-127), Quantization(scales, 0, axis))
        if options["adj_x"] or rng.random() < 0.3:
            x = random_values(rng, x, "float32")
        else:
            x = parting_rows(rng, int(np.prod(x[:-1])), depth).reshape(x)
        options["asymmetric_quantize_inputs"] = asymmetric
        assert_agrees_with_constant_y(runtime, x, y, **options)


@pytest.mark.parametrize("runtime", ["litert-ref", "litert"])
def test_litert_mixes_up_the_scales_of_hybrid_rows_in_two_batch_dimensions(runtime):
    rng, builder = np.random.default_rng(0), tflite.Builder()
    y = Quantized(random_values(rng, (19, 5), "int8").clip(-127), Quantization(0.01))
    x = random_values(rng, (2, 3, 4, 19), "float32")
    graph = builder.build(builder.op(OP, builder.input(x.shape, x.dtype), builder.constant(y)))
    assert tflite.check(graph, backend="xnnpack", inputs=[x]).ok
    assert tflite.check(graph, backend=runtime, inputs=[x]).ops[0].verdict == "mismatch"
    assert_agrees_with_constant_y(runtime, x.reshape(6, 4, 19), y)


def test_xnnpack_is_wrong_on_hybrid_weights_that_are_computed():
    rng = np.random.default_rng(0)
    y = Quantized(random_values(rng, (19, 5), "int8").clip(-127), Quantization(0.01))
    graph, inputs = tflite.one_op_model(OP, random_values(rng, (3, 19), "float32"), y)
    assert tflite.check(graph, backend="litert", inputs=inputs).ok
    assert tflite.check(graph, backend="xnnpack", inputs=inputs).ops[0].verdict == "mismatch"


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16"])
def test_a_missed_transpose_is_blamed(dtype):
    rng = np.random.default_rng(0)
    x, y = (random_operand(rng, (2, 5, 5), dtype) for _ in range(2))
    options = {}
    if dtype != "float32":
        scale = x.quantization.scale * y.quantization.scale * np.iinfo(dtype).max * 4
        options["output"] = Quantization(scale)
    result = kernels.batch_matmul(x, y, **options)
    assert verdict_on(result, OP, x, y, **options) != "mismatch"
    for option in "adj_x", "adj_y":
        assert verdict_on(result, OP, x, y, **options, **{option: True}) == "mismatch"


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ((3,), (3, 2), "at least 2 dimensions"),
        ((2, 3), (2, 3), "rows of 3, but y .* has columns of 2"),
        ((2, 1, 3), (3, 3, 1), "do not broadcast"),
    ],
)
def test_bad_shapes(x, y, message):
    with pytest.raises(ValueError, match=message):
        kernels.batch_matmul(np.ones(x, np.float32), np.ones(y, np.float32))


def test_bad_types():
    wide, narrow = (Quantized(np.ones((1, 1), each), Quantization(1.0)) for each in ("i2", "i1"))
    with pytest.raises(ValueError, match="y must be int8, got int16"):
        kernels.batch_matmul(narrow, wide, output=Quantization(1.0))
    with pytest.raises(ValueError, match="the zero point of y must be 0"):
        offset = Quantized(narrow.values, Quantization(1.0, 3))
        kernels.batch_matmul(wide, offset, output=Quantization(1.0))


@pytest.mark.parametrize("adj_y", [False, True])
def test_a_scale_for_each_column_gives_what_each_column_gives_alone(adj_y):
    """LiteRT reads no scale from such a model, so it is the oracle column by column."""
    rng, scales, output = np.random.default_rng(0), [0.01, 0.003, 0.02], Quantization(0.05)
    x = Quantized(rng.integers(-999, 999, (4, 9), np.int16), Quantization(0.02))
    y = rng.integers(-127, 128, (9, 3), np.int8)
    columns = [
        on_runtime(
            "litert-ref",
            "BATCH_MATMUL",
            x,
            Quantized(y[:, [at]], Quantization(scale)),
            output=output,
        )
        for at, scale in enumerate(scales)
    ]
    weights = Quantized(y.T.copy() if adj_y else y, Quantization(scales, 0, int(not adj_y)))
    arguments = {"output": output, "adj_y": adj_y}
    assert_equal(np.hstack(columns), kernels.batch_matmul(x, weights, **arguments))
    assert not on_runtime("litert-ref", "BATCH_MATMUL", x, weights, **arguments).any()

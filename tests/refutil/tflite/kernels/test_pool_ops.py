from functools import partial

import numpy as np
import pytest

from literal import ErrorSpec
from refutil.quant import Quantization, Quantized
from refutil.tflite import kernels
from refutil.tflite.backends import BackendError
from tests.support.tflite import (
    ARM,
    LITERT,
    RUNTIMES,
    assert_matches,
    every_value,
    generators,
    on_runtime,
    pick,
    random_activation,
    random_operand,
    random_quantization,
    runtimes_and_types,
)
from tests.support.tflite_cases import QUANTIZED


@pytest.mark.parametrize("opcode", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
@pytest.mark.parametrize(
    ("runtime", "dtype"),
    runtimes_and_types(["float32", *QUANTIZED]) + runtimes_and_types(QUANTIZED, runtimes=ARM),
)
def test_random_pools(runtime, dtype, opcode):
    for rng in generators(10, runtime, dtype, opcode):
        height, width = rng.integers(1, 10, 2).tolist()
        padding = pick(rng, ["SAME", "VALID"])
        limits = (height, width) if padding == "VALID" else pick(rng, [(4, 4), (25, 25)])
        shape = rng.integers(1, 3), height, width, pick(rng, [1, 3, 20])
        assert_matches(
            runtime,
            opcode,
            random_operand(rng, shape, dtype, ties=rng.random() < 0.5),
            filter_height=int(rng.integers(limits[0])) + 1,
            filter_width=int(rng.integers(limits[1])) + 1,
            stride_h=int(rng.integers(1, 5)),
            stride_w=int(rng.integers(1, 5)),
            padding=padding,
            activation=random_activation(rng),
            spec=ErrorSpec(abs=3e-6) if (dtype, opcode) == ("float32", "AVERAGE_POOL_2D") else None,
        )


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_l2_pool(runtime):
    for rng in generators(10, runtime):
        sizes = rng.integers(1, 5, 4).tolist()
        names = "filter_height", "filter_width", "stride_h", "stride_w"
        options = dict(zip(names, sizes, strict=True))
        options |= {"padding": pick(rng, ["SAME", "VALID"]), "activation": random_activation(rng)}
        shape = rng.integers(1, 3), *rng.integers(4, 10, 2), pick(rng, [1, 3, 20])
        x = random_operand(rng, shape, "float32")
        assert_matches(runtime, "L2_POOL_2D", x, **options, spec=ErrorSpec(rel=1e-6))


@pytest.mark.parametrize(
    ("runtime", "dtype"), runtimes_and_types(["uint8", "int8"], runtimes=[*LITERT, *ARM])
)
def test_only_xnnpack_rescales_a_filter_of_one_pixel(runtime, dtype):
    image = every_value(dtype).reshape(1, 1, -1, 1)
    for rng in generators(8, runtime, dtype):
        ties = rng.random() < 0.5
        source, output = (random_quantization(rng, dtype, ties, -6, -3) for _ in range(2))
        options = {"filter_height": 1, "filter_width": 1, "activation": random_activation(rng)}
        call = partial(assert_matches, runtime, "MAX_POOL_2D", Quantized(image, source))
        if "xnnpack" in runtime and options["activation"] == "NONE" and source != output:
            with pytest.raises(BackendError, match="refused"):
                call(output=output, **options)
        else:
            call(output=output, **options)


def test_a_window_over_the_whole_input_gives_its_mean_where_xnnpack_does_not():
    x = np.arange(9, dtype=np.float32).reshape(1, 9, 1, 1)
    options = {"filter_height": 11, "filter_width": 1, "stride_h": 4, "padding": "SAME"}
    assert kernels.average_pool_2d(x, profile="xnnpack", **options).item(1) == 4
    assert on_runtime("xnnpack", "AVERAGE_POOL_2D", x, **options).item(1) != pytest.approx(4)


def test_max_pool_passes_over_nan():
    x = np.float32([np.nan, 1, 2, np.nan]).reshape(1, 2, 2, 1)
    assert assert_matches("litert-ref", "MAX_POOL_2D", x).item() == 2


def test_a_huge_filter_costs_no_more_than_a_global_one():
    x = np.arange(6, dtype=np.float32).reshape(1, 2, 3, 1)
    huge = {"filter_height": 2**31 - 1, "filter_width": 2**31 - 1, "padding": "SAME"}
    assert kernels.average_pool_2d(x, **huge).ravel().tolist() == [2.5] * 6
    assert kernels.max_pool_2d(x, **huge).ravel().tolist() == [5] * 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"filter_height": 4}, r"a filter of 4 x 2 does not fit input int8\[1,3,3,1\]"),
        ({"stride_w": 0}, "stride_w must be a positive integer"),
        ({"padding": "FULL"}, "padding must be SAME or VALID"),
        ({"activation": "TANH"}, "activation must be one of"),
    ],
)
def test_refusals(arguments, message):
    x = Quantized(np.zeros((1, 3, 3, 1), np.int8), Quantization(0.5))
    with pytest.raises(ValueError, match=message):
        kernels.average_pool_2d(x, **arguments)


@pytest.mark.parametrize("opcode", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
@pytest.mark.parametrize(("runtime", "dtype"), runtimes_and_types(["uint8", "int8"]))
def test_limits_that_fall_on_a_half(opcode, runtime, dtype):
    image = every_value(dtype).reshape(1, 1, -1, 1).repeat(2, axis=1)
    for scale, zero_point, activation in (
        (2, 3, "RELU_N1_TO_1"),
        (0.08, 20, "RELU_N1_TO_1"),
        (12, 0, "RELU6"),
    ):
        operand = Quantized(image, Quantization(scale, zero_point))
        for height in 1, 2:
            assert_matches(
                runtime,
                opcode,
                operand,
                filter_height=height,
                filter_width=1,
                activation=activation,
            )

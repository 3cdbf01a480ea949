import tracemalloc

import jax
import numpy as np
import pytest
from jax import lax

from literal import ErrorSpec, assert_equal, assert_near
from refutil import ops
from refutil.ops import convolution

NHWC = ("NHWC", "OHWI", "NHWC")


def random_convolution(seed):
    random = np.random.default_rng(seed)
    spatial = "DHW"[: seed % 4]
    groups, inputs, outputs, batch = random.integers(1, [4, 3, 3, 3]).tolist()
    feature_groups, batch_groups = (1, groups) if seed % 5 == 0 else (groups, 1)
    layouts = ["".join(random.permutation(list(p + spatial))) for p in ("NC", "OI", "NC")]
    if seed % 3:
        layouts[0] = f"N{spatial}C"
    sizes = {"N": batch * batch_groups, "C": inputs * feature_groups}
    sizes |= {axis: random.integers(4, 7) for axis in spatial}
    taps = {"O": outputs * groups, "I": inputs} | {axis: random.integers(1, 4) for axis in spatial}
    x = random.integers(-9, 9, [sizes[axis] for axis in layouts[0]]).astype(np.float32)
    kernel = random.integers(-9, 9, [taps[axis] for axis in layouts[1]]).astype(np.float32)
    strides, *dilations = random.integers(1, 3, (3, len(spatial))).tolist()
    padding = random.integers(-1, 4, (len(spatial), 2)).tolist()
    return x, kernel, (strides, padding, *dilations, tuple(layouts), feature_groups, batch_groups)


def test_groups_layouts_and_ranks_agree_with_xla():
    cases = [random_convolution(seed) for seed in range(40)]

    def xla(operands):
        return tuple(
            lax.conv_general_dilated(*pair, *case[2])
            for pair, case in zip(operands, cases, strict=True)
        )

    ours = tuple(ops.convolve(x, kernel, *options) for x, kernel, options in cases)
    compiled = jax.jit(xla, compiler_options={"xla_backend_optimization_level": 0})
    assert_near(compiled([case[:2] for case in cases]), ours, ErrorSpec(0))


def test_the_terms_of_each_result_add_up_to_it():
    for x, kernel, options in map(random_convolution, range(40)):
        convolver = ops.convolver(x.shape, kernel.shape, *options)
        if (result := convolver(x, kernel).ravel()).size:
            terms = convolver.terms(x, kernel)(np.arange(result.size))
            assert_near(result, terms.sum(axis=(1, 2)), ErrorSpec(0))


@pytest.mark.parametrize(
    ("layouts", "groups"), [(None, 1), (None, 4), (NHWC, 1), (NHWC, 4), (NHWC, 2)]
)
@pytest.mark.parametrize("sizes", [(30, 3, 3), (2, 21, 10), (2, 2, 150)])
def test_small_blocks_change_nothing(monkeypatch, layouts, groups, sizes):
    random = np.random.default_rng(0)
    x, kernel = random.integers(-9, 9, (*sizes, 4)), random.integers(-9, 9, (8, 2, 3, 4 // groups))
    if layouts is None:
        x, kernel = np.moveaxis(x, 3, 1), np.moveaxis(kernel, 3, 1)
    options = {"padding": "SAME", "dimension_numbers": layouts, "feature_group_count": groups}
    whole = ops.convolve(x, kernel, **options)
    monkeypatch.setattr(convolution, "_BLOCK_BYTES", 1)
    assert_equal(whole, ops.convolve(x, kernel, **options))


def test_memory_does_not_grow_with_the_window():
    x, kernel = np.ones((1, 1, 256, 256)), np.ones((1, 1, 15, 15))  # 113 MiB of windows
    tracemalloc.start()
    try:
        ops.convolve(x, kernel, padding="SAME")
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("layouts", [("NCW", "OIW", "NCW"), ("NWC", "OWI", "NWC")])
@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_padding_and_holes_are_not_multiplied(layouts, special):
    def run(row, taps, **options):
        shape = (1, 1, -1) if layouts[0] == "NCW" else (1, -1, 1)
        x, kernel = np.reshape(row, shape), np.reshape(taps, shape)
        return ops.convolve(x, kernel, dimension_numbers=layouts, **options).ravel()

    spec = ErrorSpec(0)
    assert_near([2, special, special], run([2.0, 3.0], [special, 1], padding=[(1, 1)]), spec)
    assert_near([special, 3], run([2.0, 3.0], [special, 1], lhs_dilation=[2]), spec)
    assert_near([5], run([2, special, 3], [1.0, 1.0], rhs_dilation=[2]), spec)
    assert_near([np.nan], run([0.0], [special]), spec)


def test_an_infinite_weight_stays_in_its_group():
    x, kernel = np.ones((1, 2, 2)), np.array([[[np.inf], [1]], [[1], [1]]])
    result = ops.convolve(x, kernel, None, [(1, 0)], None, None, ("NWC", "OWI", "NWC"), 2)
    assert_equal([[[1, 1], [np.inf, 2]]], result)


def test_integers_past_float64_are_exact_and_wrap():
    x, kernel = np.array([[[2**53 + 1, 2**62]]]), np.array([[[3]]])
    assert_equal([[[3 * 2**53 + 3, -(2**62)]]], ops.convolve(x, kernel))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature_group_count": 2, "batch_group_count": 2}, "cannot both"),
        ({"feature_group_count": 2}, "in each of 2 groups"),
        ({"batch_group_count": 2}, "batch of 3"),
        ({"batch_group_count": 3}, "2 output features"),
        ({"feature_group_count": 0}, "at least 1"),
        ({"dimension_numbers": "NCW"}, "input, kernel and output"),
        ({"dimension_numbers": ("NCW", "OIH", "NCW")}, "same spatial letters"),
        ({"dimension_numbers": [(0, 1, 1)] * 3}, "distinct"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ops.convolve(np.ones((3, 4, 5)), np.ones((2, 4, 1)), **options)

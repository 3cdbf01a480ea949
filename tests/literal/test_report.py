import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

from literal import ErrorSpec, compare, dtypes
from literal.comparison.elementwise import BLOCK
from literal.report.location import describe_location
from tests.support.values import corner_values, every_type

SPEC = ErrorSpec(1e-5)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def failure(expected, actual, spec=SPEC):
    return compare(expected, actual, spec).to_json()["failures"][0]


@pytest.mark.parametrize(
    ("shape", "wrong", "words"),
    [
        ((4, 5), np.s_[:, -1], "only the last column"),
        ((4, 5), np.s_[1], "only row 1"),
        ((4, 5), np.s_[0, 2], "only row 0, and only column 2"),
        ((4, 5), np.s_[:], "everywhere"),
        ((2, 5, 3), np.s_[:, 3], "only index 3 of axis 1"),
        ((3, 19), np.s_[:, 16:], "only the last 3 columns"),
        ((3, 19), np.s_[:, 2:6], "only columns 2 to 5"),
        ((3, 19), np.s_[:, [0, 18]], "only columns 0 and 18"),
        ((32,), np.s_[1::4], "only elements 1 to 29 in steps of 4"),
        ((5, 5), np.eye(5, dtype=bool), "scattered"),
        ((9, 9), ([0, 8], [3, 5]), "scattered"),
        ((8, 8), np.pad(np.zeros((6, 6), bool), 1, constant_values=1), "only on the border"),
    ],
)
def test_where(shape, wrong, words):
    actual = np.zeros(shape)
    actual[wrong] = 1
    assert failure(np.zeros(shape), actual)["where"] == words


def test_axes_can_be_named():
    wrong = np.ones((1, 6, 6, 4), bool)
    wrong[:, 1:-1, 1:-1] = wrong[..., :0] = False
    names = "batch", "row", "column", "channel"
    words = describe_location(np.flatnonzero(wrong), wrong.shape, names)
    assert words == "only on the border of the rows and columns"
    assert "Where: only channel 2" in compare(
        np.zeros(wrong.shape), np.ones(wrong.shape) * [0, 0, 1, 0]
    ).report(axis_names=names)


def rounded(x, dtype):
    return x.astype(dtype).astype(np.float32)


MISTAKES = {
    "actual is transposed": lambda x: x.T,
    "actual is reversed along axis 1": lambda x: x[:, ::-1],
    "actual is shifted by one along axis 0, towards higher indices": lambda x: np.roll(x, 1, 0),
    "actual is shifted by one along axis 1, towards lower indices": lambda x: np.roll(x, -1, 1),
    "actual is expected times -0.125": lambda x: x / -8,
    "actual is expected times 1000.1": lambda x: x * 1000.1,
    "actual is expected - 0.3": lambda x: x - 0.3,
    "actual is all zeros": np.zeros_like,
    "actual is only as precise as bfloat16": lambda x: rounded(x, jnp.bfloat16),
    "actual is only as precise as TF32 or float16": lambda x: rounded(x, np.float16),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_cause_is_named_only_if_it_explains_everything(cause):
    expected = normal(40, 40)
    actual = MISTAKES[cause](expected).copy()
    assert failure(expected, actual)["likely_cause"] == cause
    actual[17, 22] += 1
    assert failure(expected, actual)["likely_cause"] is None


def test_narrow_inputs_to_a_matmul_are_recognised():
    a, b = normal(32, 200), normal(200, 16, seed=1)
    found = failure(a @ b, rounded(a, jnp.bfloat16) @ rounded(b, jnp.bfloat16), ErrorSpec(1e-3))
    assert found["likely_cause"] == "actual is only as precise as bfloat16"


def test_no_move_is_named_for_errors_that_a_typical_tolerance_covers():
    values, tolerance = normal(1, 4, 5), np.ones((1, 4, 5))
    tolerance[0, 0] = 1e-6
    report = str(compare(values, values + 1e-3 * normal(1, 4, 5) ** 2, ErrorSpec(tolerance)))
    assert report.startswith("Mismatch") and "transposed" not in report


def test_a_layout_mistake_is_named_with_or_without_a_reshape():
    nhwc = normal(2, 3, 4, 5)
    nchw = nhwc.transpose(0, 3, 1, 2)
    assert "transposed to axis order (0, 3, 1, 2)" in str(compare(nhwc, nchw))
    assert "(0, 3, 1, 2), read in the old shape" in str(compare(nhwc, nchw.reshape(nhwc.shape)))
    assert "transposed" not in str(compare(nhwc, nchw + 1))


def test_an_integer_offset_is_named():
    expected = np.arange(-5, 5, dtype=np.int8)
    assert failure(expected, expected + 3, None)["likely_cause"] == "actual is expected + 3"


@pytest.mark.parametrize("seed", range(5))
def test_noise_has_no_cause(seed):
    expected = normal(6, 7, seed=seed)
    assert failure(expected, expected + normal(6, 7, seed=9))["likely_cause"] is None


@pytest.mark.parametrize(
    "spec", [None, ErrorSpec(1e-6, 1e-7), ErrorSpec(np.full(9, 1e-6))], ids=str
)
def test_each_suggestion_passes_and_is_tight(spec):
    expected = normal(9, 9)
    actual = expected * (1 + normal(9, 9, seed=1) * 1e-4)
    suggestions = compare(expected, actual, spec).failures[0].passing_specs
    assert len(suggestions) == (1 if spec and np.ndim(spec.abs) else 3)
    for name, suggestion in zip(("abs", "rel", "ulp"), suggestions, strict=False):
        assert compare(expected, actual, suggestion)
        tighter = dataclasses.replace(suggestion, **{name: getattr(suggestion, name) * 0.98})
        assert not compare(expected, actual, tighter)


def test_no_bound_is_suggested_for_a_nan():
    text = str(compare(np.float32([1, 2]), np.float32([np.nan, 3]), SPEC))
    assert "NaN in 1" in text
    assert "No bound would pass" in text


def test_equality_shows_the_first_difference_in_bits():
    text = str(compare(np.float32([1, 0, 0]), np.float32([1, -0.0, -0.0])))
    assert "First difference at [1]: expected 0.0 (0x00000000), actual -0.0 (0x80000000)" in text
    assert "only the signs of zeros or the bits of NaNs differ" in text
    assert "Would pass with: ErrorSpec(0)\n" in text
    assert "Expected: [1.0, 0.0, 0.0]\nActual:   [1.0, -0.0, -0.0]" in text


def test_the_five_worst_come_from_the_whole_array():
    expected = np.ones(3 * BLOCK, np.float32)
    actual = expected + 0.5
    places = [2 * BLOCK + 9, 7, BLOCK, 3 * BLOCK - 1, 8]
    actual[places] = [9, 8, 7, 6, 5]
    assert [each["index"][0] for each in failure(expected, actual)["worst"]] == places


def test_distributions_count_every_element():
    expected = np.repeat(np.float32([0, 0.005, 0.5, 200]), 16)
    actual = expected + np.repeat(np.float32([0, 0.002, 0.25, 0.5]), 16)
    lines = str(compare(expected, actual, ErrorSpec(0.02, 0.3))).splitlines()
    rows = {" ".join(line.split()[:-6]): " ".join(line.split()[-6:]) for line in lines}
    assert rows["elements"] == "16 0 16 0 16 16"
    assert rows["mismatches"] == "0 0 0 0 16 0"
    assert rows["over the abs bound"] == "32 32 32 16 16 0"
    assert rows["over the rel bound"] == "32 32 32 16 16 0"


def test_a_large_distribution_counts_mismatches_and_estimates_the_rest():
    expected = np.resize(np.float32([0, 0.5]), 2**21)
    actual = expected.copy()
    actual[:3] = 7
    text = str(compare(expected, actual, SPEC))
    rows = {line.split()[0]: line.replace(",", "").split()[1:] for line in text.splitlines()}
    assert "estimated from a sample" in text
    assert rows["mismatches"] == ["0", "0", "0", "0", "0", "3"]
    assert list(map(int, rows["elements"])) == pytest.approx([2**20, 0, 0, 0, 2**20, 3], rel=0.02)


def test_detail_can_be_turned_on_and_off():
    small, large = (compare(normal(n), normal(n, seed=1), SPEC) for n in (63, 64))
    assert ["Distribution" in str(each) for each in (small, large)] == [False, True]
    assert "Distribution" in small.report(detailed=True)
    assert "Distribution" not in large.report(detailed=False)


@every_type
@pytest.mark.parametrize("spec", [None, ErrorSpec(0.5, 0.1)], ids=str)
def test_a_report_fits_one_screen(dtype, spec):
    values = corner_values(dtype, 240).reshape(4, 6, 10)
    result = compare(values, np.roll(values, 13), spec)
    assert result.to_json()["mismatches"] > 0
    assert 5 < len(str(result).splitlines()) <= 32


def test_many_failing_leaves_are_summarised():
    text = str(compare(dict.fromkeys(range(20), 0), dict.fromkeys(range(20), 1)))
    assert text.endswith("... and 11 more")


def test_bfloat16_neighbours_print_differently():
    values = dtypes.round_to([1.0, 1.0078125], "bfloat16")
    assert "expected 1.0 (0x3f80), actual 1.0078125 (0x3f81)" in str(compare(*values))


def test_the_error_map_keeps_one_mismatch_visible(tmp_path):
    expected = np.zeros((2, 512, 512), np.float32)
    actual = expected.copy()
    actual[1, 511, 0], actual[0, 0, 511] = 3, np.nan
    figure = compare({"$^": expected}, {"$^": actual}, SPEC).plot(tmp_path / "map.png")
    finite, others = (image.get_array() for image in figure.axes[0].images)
    assert (finite.count(), finite[-1, 0]) == (1, 3)
    assert np.argwhere(~others.mask).tolist() == [[0, 255]]
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")

import numpy as np
import pytest

from refutil.tflite import kernels
from tests.support.tflite import (
    LITERT,
    assert_matches,
    generators,
    on_runtime,
    pick,
    random_operand,
    runtimes_and_types,
)

TYPES = ["float32", "uint8", "int8", "int16", "int32", "int64", "bool"]


def random_entry(rng, size):
    """(begin, end, stride, the masks that are set) for an axis. It selects something."""
    if rng.random() < 0.2:
        return rng.integers(-size, size), 0, 1, ["shrink_axis_mask"]
    while True:
        begin, end = rng.integers(-size - 2, size + 3, 2)
        stride = pick(rng, [1, 1, 2, 3, -1, -2])
        masks = [mask for mask in ("begin_mask", "end_mask") if rng.random() < 0.25]
        first, last = None if "begin_mask" in masks else begin, None if "end_mask" in masks else end
        if range(size)[first:last:stride]:
            return begin, end, stride, masks


def check(runtime, x, entries):
    *vectors, masks = zip(*entries, strict=True)
    options = {}
    for bit, names in enumerate(masks):
        for name in names:
            options[name] = options.get(name, 0) | 1 << bit
    assert_matches(runtime, "STRIDED_SLICE", x, *map(np.int32, vectors), **options)


@pytest.mark.parametrize(("runtime", "dtype"), runtimes_and_types(TYPES, ["uint8", "int64"]))
def test_random_slices(runtime, dtype):
    for rng in generators(4, runtime, dtype):
        shape = rng.integers(1, 7, rng.integers(1, 5))
        check(runtime, random_operand(rng, shape, dtype), [random_entry(rng, n) for n in shape])


@pytest.mark.parametrize("runtime", LITERT)
def test_ellipses_new_axes_and_axes_left_out(runtime):
    for rng in generators(25, runtime):
        shape = rng.integers(1, 5, rng.integers(1, 5))
        entries = [random_entry(rng, size) for size in shape]
        start = rng.integers(len(shape))
        if rng.random() < 0.7:
            entries[start : start + rng.integers(1, 4)] = [(0, 0, 1, ["ellipsis_mask"])]
        else:
            del entries[start + 1 :]
        for _ in range(rng.integers(3)):
            entries.insert(rng.integers(len(entries) + 1), (0, 0, 1, ["new_axis_mask"]))
        check(runtime, random_operand(rng, shape, "float32"), entries)


@pytest.mark.parametrize("runtime", LITERT)
def test_offset(runtime):
    for rng in generators(5, runtime):
        x = random_operand(rng, (6, 6), "float32")
        begin, end = np.array([rng.choice(6, 2, replace=False) for _ in range(2)]).T
        strides = np.sign(end - begin) * rng.integers(1, 3, 2)
        vectors = begin - 6 * rng.integers(2, size=2), end - begin, strides
        assert_matches(runtime, "STRIDED_SLICE", x, *map(np.int32, vectors), offset=True)


def test_an_empty_slice():
    assert assert_matches("litert-ref", "STRIDED_SLICE", [1, 2, 3], [2], [1], [1]).shape == (0,)


def test_an_offset_may_run_back_through_the_first_element():
    assert kernels.strided_slice([1, 2, 3], [2], [-3], [-1], offset=True).tolist() == [3, 2, 1]


def test_an_ellipsis_may_stand_for_no_axis():
    result = kernels.strided_slice([1, 2, 3], [0, 1], [0, 3], [1, 1], ellipsis_mask=1)
    assert result.tolist() == [2, 3]


@pytest.mark.needs("tflm")
def test_an_ellipsis_is_honoured_where_tflm_ignores_it():
    arguments = [1.0, 2.0, 3.0], [2], [-4], [-1]
    assert kernels.strided_slice(*arguments, ellipsis_mask=1, profile="tflm").tolist() == [1, 2, 3]
    assert on_runtime("tflm", "STRIDED_SLICE", *arguments, ellipsis_mask=1).tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    ("vectors", "options", "message"),
    [
        (([0], [1], [0]), {}, r"strides\[0\] must not be 0"),
        (([0], [1, 1], [1]), {}, "end must be as long as begin"),
        (([0, 0], [1, 1], [1, 1]), {}, "begin indexes 2 axes of input"),
        (([0, 0], [1, 1], [1, 1]), {"ellipsis_mask": 3}, "at most one bit"),
        (([3], [4], [1]), {"shrink_axis_mask": 1}, r"begin\[0\] is 3, outside an axis of 3"),
        (([1], [0], [-1]), {"shrink_axis_mask": 1}, "must be positive to shrink"),
        ((np.int64([0]), [1], [1]), {}, "begin must be int32"),
    ],
)
def test_refusals(vectors, options, message):
    with pytest.raises(ValueError, match=message):
        kernels.strided_slice([1, 2, 3], *vectors, **options)

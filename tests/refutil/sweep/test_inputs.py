import itertools

import numpy as np
import pytest

from literal import dtypes
from refutil.sweep.inputs import Inputs


def make(dtype, arity=1, sample=None):
    return Inputs(dtypes.element_type(dtype), arity, sample)


def visited(inputs):
    return np.concatenate([block for chunk in inputs.chunks() for block in inputs.blocks(chunk)])


@pytest.mark.parametrize(("dtype", "arity"), [("int8", 1), ("bfloat16", 1), ("float8_e5m2", 2)])
def test_every_input_comes_once(dtype, arity):
    inputs = make(dtype, arity)
    operands = [dtypes.bits(each).tolist() for each in inputs.operands(visited(inputs))]
    every = range(256**inputs.dtype.itemsize)
    assert list(zip(*operands, strict=True)) == list(itertools.product(every, repeat=arity))


@pytest.mark.parametrize(("dtype", "arity"), [("float32", 1), ("float16", 2)])
def test_chunks_tile_all_two_to_the_32_inputs(dtype, arity):
    inputs = make(dtype, arity)
    chunks = inputs.chunks()
    assert [chunk.start for chunk in chunks] + [2**32] == [0] + [chunk.stop for chunk in chunks]
    last = np.concatenate(list(inputs.blocks(chunks[-1])))
    assert np.array_equal(last, np.arange(chunks[-1].start, 2**32))
    assert all(dtypes.bits(x) == 256**x.itemsize - 1 for x in inputs.operands(last[-1:]))


@pytest.mark.parametrize(
    ("dtype", "arity", "size"),
    [("float32", 1, 10_001), ("float32", 2, 5000), ("float16", 1, 65_535), ("int8", 2, 300)],
)
def test_a_sample_has_its_size_and_no_repeats(dtype, arity, size):
    inputs = make(dtype, arity, size)
    patterns = visited(inputs)
    assert len(patterns) == len(np.unique(patterns)) == size
    assert patterns.max() < inputs.total and not inputs.exhaustive
    assert np.array_equal(patterns, visited(make(dtype, arity, size)))


def test_a_sample_reaches_every_binade_of_both_signs():
    assert len(np.unique(visited(make("float32", sample=1100)) >> 23)) == 512


def test_the_smallest_sample_still_has_the_special_values():
    zero_to_nan = [0, 1, 0x7FFFFF, 0x800000, 0x3F800000, 0x7F7FFFFF, 0x7F800000, 0x7F800001]
    special = {bits | sign for bits in [*zero_to_nan, 0x7FC00000] for sign in (0, 1 << 31)}
    assert special <= set(visited(make("float32", sample=1)).tolist())
    pairs = {first << 32 | second for first in special for second in special}
    assert pairs <= set(visited(make("float32", 2, sample=1)).tolist())


def test_a_sample_as_large_as_the_type_is_all_of_it():
    assert visited(make("uint8", sample=1000)).tolist() == list(range(256))

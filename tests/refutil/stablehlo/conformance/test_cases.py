"""The cases are valid, cover the dialects, and stay within what StableHLO defines."""

import re
from functools import cache

import numpy as np
import pytest
from jax.extend.mlir.dialects import chlo, stablehlo

from literal import dtypes
from refutil.stablehlo import conformance
from refutil.stablehlo.conformance.catalog import all_samples, select
from refutil.stablehlo.conformance.type_sets import ALL, COLUMNS, SMALL_FLOAT
from refutil.stablehlo.element_types import DTYPES
from refutil.stablehlo.reading import read
from refutil.stablehlo.reference import Reference

# Collectives, I/O, random numbers, ops for dynamic shapes and those with no semantics of their own.
NOT_TRIED = """after_all all_gather all_reduce all_to_all async_done async_start
    collective_broadcast
    collective_permute collective_reduce create_token cross-replica-sum custom_call infeed outfeed
    partition_id recv reduce_scatter replica_id return rng rng_bit_generator send set_dimension_size
    unary_einsum chlo._asin_acos_kernel"""


@cache
def some_of_each_op():
    """A seeded choice of three small cases for each op, from the full run."""
    rng, by_op = np.random.default_rng(0), {}
    for sample in select(full=True):
        if not re.search("large|huge", sample.form):
            by_op.setdefault(sample.op, []).append(sample)
    return [samples[i] for samples in by_op.values() for i in rng.integers(len(samples), size=3)]


def test_a_quick_run_has_every_op_of_both_dialects():
    ops = {
        each.OPERATION_NAME.removeprefix("stablehlo.")
        for dialect in (stablehlo, chlo)
        for each in vars(dialect).values()
        if hasattr(each, "OPERATION_NAME")
    }
    assert ops - set(NOT_TRIED.split()) == {each.op for each in select()} - {"func.call"}


def test_a_quick_run_has_each_op_in_all_its_types_but_the_rare_ones_unless_it_is_narrowed():
    def cells(**options):
        return {(x.op, x.type) for x in select(**options) if "chlo.broadcast_" not in x.op}

    assert cells(types="*") == cells(ops="*") == cells(full=True)
    left_out = {type for _, type in cells(full=True) - cells()}
    assert left_out == set(SMALL_FLOAT) - {"float8_e4m3fn", "float8_e5m2"}
    assert {type for _, type in cells()} == set(COLUMNS)
    assert set(ALL) == {dtype.name for dtype in DTYPES.values()}


def test_cases_are_valid_hold_their_op_and_leave_nothing_open():
    for sample in some_of_each_op():
        program = sample.program()
        module = read(program.text)
        names = {op.name.removeprefix("stablehlo.") for op in module.main.walk()}
        assert sample.op in names, sample.name
        reference = Reference(module, program.arguments)
        if reference.unspecified and sample.form != "partly_outside":  # where XLA departs
            assert not any(each.any() for each in reference.unspecified.elements), sample.name
        own = [dtypes.round_to(each.value, each.dtype) for each in reference.results]
        assert reference.compare(own).verdict != "mismatch", sample.name


def test_zeros_are_wrong_for_every_op():
    first_cases = {}
    for sample in select(types=["int32", "float32", "complex64", "quantized"]):
        first_cases.setdefault(sample.op, sample)
    del first_cases["imag"]  # of a real number, it is zero
    for sample in [*first_cases.values(), all_samples()["imag-complex64-ordinary"]]:
        program = sample.program()
        reference = Reference(read(program.text), program.arguments)
        zeros = [np.zeros(each.shape, each.dtype) for each in reference.results]
        assert reference.compare(zeros).verdict == "mismatch", sample.name


def test_values_follow_from_the_seed():
    sample = all_samples()["dot_general-bfloat16-basic"]
    first, again, other = (sample.program(seed).arguments[0] for seed in (0, 0, 1))
    assert first.tobytes() == again.tobytes() != other.tobytes()


def test_names_can_be_folders_on_any_system():
    assert all(re.fullmatch(r"[a-z0-9_.]+-[a-z0-9_]+-[a-z0-9_]+", name) for name in all_samples())


def test_special_values_meet_in_every_pair():
    x, y = all_samples()["add-float16-special"].program().arguments
    corners = np.float16([0.0, -0.0, np.inf, -np.inf, np.nan]).view(np.uint16).tolist()
    pairs = set(zip(x.view(np.uint16).tolist(), y.view(np.uint16).tolist(), strict=True))
    assert {(first, second) for first in corners for second in corners} <= pairs


def test_integers_overflow_only_in_the_wrapping_cases():
    def overflows(form):
        x, y = all_samples()[f"multiply-int8-{form}"].program().arguments
        return (x.astype(int) * y != x * y).any()

    assert overflows("wrapping")
    assert not any(map(overflows, ["ordinary", "special", "large"]))


@pytest.mark.parametrize(
    ("filters", "names"),
    [
        ({"ops": "stablehlo.if", "types": "ui8"}, ["if-uint8-true"]),
        (
            {"ops": "top_k", "types": ["i1", "int8"]},
            ["chlo.top_k-bool-basic", "chlo.top_k-int8-basic"],
        ),
        (
            {"ops": "tup*", "types": "complex*"},
            ["tuple-complex64-nested", "tuple-complex128-nested"],
        ),
        ({"cases": "if-*-false", "types": "f16"}, ["if-float16-false"]),
    ],
)
def test_filters(filters, names):
    assert conformance.case_names(**filters) == names


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"ops": ["add", "convolutoin"]}, "no op matches 'convolutoin'; did you mean convolution"),
        ({"types": "float128"}, "no type matches 'float128'"),
        ({"cases": ""}, "no case matches ''"),
        ({"ops": "popcnt", "types": "f32"}, "no case passes all the filters"),
    ],
)
def test_a_filter_that_matches_nothing_is_an_error(filters, message):
    with pytest.raises(ValueError, match=message):
        conformance.case_names(**filters)

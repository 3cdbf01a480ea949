"""The axes, sizes, values and makers from which inputs are drawn."""

import numpy as np
import pytest

from literal import dtypes
from refutil.search.axes import parse
from refutil.search.sizes import Sizes
from refutil.search.space import Space
from refutil.search.values import KINDS, drawn


def first_arrays(axes, seed=0, **options):
    space = Space(axes, **options)
    return space.arrays(space.plain_trial(dict.fromkeys(space.sizes, 5), space.types[0], seed))


def test_axes_are_names_numbers_or_arithmetic():
    axes = parse(" b  2*d,b+1 , (), 3 d//2 b*d-2*b")
    assert axes.names == ["b", "d"]
    assert axes.shapes({"b": 4, "d": 7}) == [(4, 14), (5,), (), (3, 3, 20)]
    assert axes.allow({"b": 4, "d": 7})
    assert not axes.allow({"b": 4, "d": 2})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "argument 0 of '' has no axes"),
        ("m n,", r"argument 1 .* write \(\) for a scalar, or remove a comma"),
        ("m k, k n -> m n", "'->' in .* is not an axis"),
        ("... n", "'...' in .* is not an axis"),
        ("(m n)", r"'\(m' in"),
        ("2 * d", r"'\*' in .* without spaces"),
        ("2d", "'2d' in"),
        ("n//0", "'n//0' in"),
        ("() n", r"'\(\)' in"),
    ],
)
def test_a_bad_string_is_named(text, words):
    with pytest.raises(ValueError, match=words):
        parse(text)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"axes": np.zeros(3)}, TypeError, "draws its own arguments"),
        ({"sizes": {"k": 3}}, ValueError, r"sizes names 'k', but the axes are \['m', 'n'\]"),
        ({"sizes": 3}, TypeError, "sizes must be a dict"),
        ({"sizes": {"n": 0}}, ValueError, "n needs one or more sizes, each 1 or more"),
        ({"sizes": {"n": range(9)}}, ValueError, "each 1 or more"),
        ({"sizes": {"n": []}}, ValueError, "one or more sizes"),
        ({"sizes": {"n": 2.5}}, TypeError, "an int, a range or a list"),
        ({"dtypes": "f32"}, TypeError, "unknown element type 'f32'"),
        ({"dtypes": []}, ValueError, "dtypes is empty"),
        ({"dtypes": {2: "int8"}}, ValueError, r"names argument 2, but .* are \[0, 1\]"),
        ({"dtypes": {0: ["int8", "int16"]}}, TypeError, "list the choices"),
        ({"values": "big"}, ValueError, "values must be one or more of .*'large'.* not 'big'"),
        ({"values": []}, ValueError, "values must be one or more"),
        ({"makers": [abs]}, TypeError, "makers must be a dict"),
        ({"makers": {"x": abs}}, ValueError, "makers names argument 'x'"),
        ({"makers": {1: lambda draw: None}}, TypeError, "argument 1 must return an array"),
        ({"makers": {0: lambda draw: np.ones(5)}}, ValueError, r"shape \(5,\), but .* \(5, 5\)"),
    ],
)
def test_a_bad_option_is_named(options, error, words):
    with pytest.raises(error, match=words):
        first_arrays(**{"axes": "m n, n"} | options)


def test_a_range_keeps_its_ends_and_the_neighbours_of_notable_sizes():
    notable = Sizes.of("n", range(48, 70_000, 48)).notable
    assert all(size % 48 == 0 for size in notable)
    assert {48, 1008, 1056, 65_520, 65_568, 69_984} <= set(notable)
    assert len(notable) < 50
    assert Sizes.of("n", range(9, 2, -3)).notable == [3, 6, 9]


@pytest.mark.parametrize("dtype", dtypes.ELEMENT_TYPES, ids=str)
def test_every_kind_is_finite_in_every_type(dtype):
    for kind in KINDS:
        for shape in (), (40, 3):
            array = drawn(kind, shape, dtype, np.random.default_rng(0))
            assert (type(array), array.shape, array.dtype) == (np.ndarray, shape, dtype)
            assert np.isfinite(dtypes.widen(array)).all(), kind


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize(
    ("kind", "holds"),
    [
        ("positive", lambda x: x.min() > 0),
        ("negative", lambda x: x.max() < 0),
        ("small", lambda x: 1e-4 < x.std() < 1e-2),
        ("tiny", lambda x: 0 < x.std() < 2e-4),
        ("large", lambda x: x.max() > 89),
        ("huge", lambda x: x.max() > 5000),
        ("spread", lambda x: np.quantile(abs(x), 0.1) < 1e-3 < 100 < np.quantile(abs(x), 0.9)),
        ("offset", lambda x: x.mean() > 10 * x.std() > 0),
        ("offset below zero", lambda x: -x.mean() > 10 * x.std() > 0),
        ("tied", lambda x: 2 < np.unique(x).size < 10),
        ("sparse", lambda x: 0 < np.count_nonzero(x) < x.size / 4 and not x.any(1).all()),
        ("constant", lambda x: np.ptp(x) == 0 != x.max()),
        ("zero", lambda x: not x.any()),
    ],
)
def test_a_kind_is_what_its_name_says(kind, holds, dtype):
    array = drawn(kind, (30, 100), dtypes.element_type(dtype), np.random.default_rng(0))
    assert holds(dtypes.widen(array))


def test_arguments_differ_from_each_other_and_by_seed():
    (a, b), (again, _), (other, _) = (first_arrays("n, n", seed) for seed in (0, 0, 1))
    assert (a == again).all()
    assert (a != b).all()
    assert (a != other).all()


def test_what_a_maker_returns_takes_the_type_of_its_own_kind():
    makers = {
        0: lambda draw: draw.rng.random(draw.shape),
        1: lambda draw: draw.rng.integers(draw.sizes["n"], size=draw.shape),
        2: lambda draw: draw.rng.integers(3, size=draw.shape),
        3: lambda draw: draw.values > 0,
        4: lambda draw: 0.1,
    }
    *arrays, number = first_arrays(
        "n, n, n, n, ()", dtypes={0: "bfloat16", 2: "int8"}, makers=makers
    )
    assert [each.dtype.name for each in arrays] == ["bfloat16", "int64", "int8", "bool"]
    assert (type(number), number) == (float, 0.1)

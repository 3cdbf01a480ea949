import numpy as np
import pytest

from literal import ErrorSpec, LowPrecisionFPErrorSpec


@pytest.mark.parametrize("name", ["abs", "rel", "ulp"])
@pytest.mark.parametrize("bound", [-1, -1e-9, np.nan, np.float32("nan")])
def test_a_negative_or_nan_bound_is_an_error(name, bound):
    with pytest.raises(ValueError, match=f"{name} must be 0 or more"):
        ErrorSpec(**{name: bound})


def test_every_element_of_an_array_bound_is_checked():
    for bound in [0, -1], np.array([1, np.nan]):
        with pytest.raises(ValueError, match="abs must be 0 or more"):
            ErrorSpec(bound)


@pytest.mark.parametrize(
    "settings",
    [
        {"abs": "1"},
        {"abs": None},
        {"abs": True},
        {"abs": 1j},
        {"rel": [1, 2]},
        {"relaxed_nans": 4},
        {"low_precision_fp_error_spec": ("bfloat16", 1)},
    ],
    ids=str,
)
def test_a_setting_of_the_wrong_kind_is_an_error(settings):
    with pytest.raises(TypeError, match=next(iter(settings))):
        ErrorSpec(**settings)


def test_the_low_precision_spec_is_checked():
    with pytest.raises(TypeError, match="float type"):
        LowPrecisionFPErrorSpec("int8", 1)
    with pytest.raises(ValueError, match="within_n_values"):
        LowPrecisionFPErrorSpec("bfloat16", -1)


def test_a_spec_keeps_its_own_copy_of_an_array():
    bound = np.ones(2)
    spec = ErrorSpec(bound)
    bound[:] = 9
    assert spec == ErrorSpec([1, 1]) != ErrorSpec(1)


def test_repr_shows_what_was_set():
    assert repr(ErrorSpec()) == "ErrorSpec(0)"
    assert (
        repr(ErrorSpec(1e-4, 0, True, ulp=2)) == "ErrorSpec(abs=0.0001, relaxed_nans=True, ulp=2)"
    )
    assert repr(ErrorSpec(np.ones((2, 3)))) == "ErrorSpec(abs=<array of shape (2, 3)>)"

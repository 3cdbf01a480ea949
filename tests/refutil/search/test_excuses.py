"""What is not held against a kernel, and that none of it lets a wrong one pass."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from literal import Bounded, compare
from refutil.jax import assert_search_passes, search
from refutil.search.excuses import errs_only_after_doubt

find = partial(search, jit=False, sizes={"n": range(1, 40)})


def naive_log_sum_exp(x):
    return jnp.log(jnp.exp(x).sum())


def log_sum_exp(x):
    return np.logaddexp.reduce(x.astype(float)).astype(x.dtype)


def test_a_reference_that_overflows_float64_is_not_held_against_a_kernel():
    result = find(log_sum_exp, "n", reference=naive_log_sum_exp)
    assert result.ok
    assert result.skipped["the reference is NaN or infinite where the kernel differs"]
    assert 'Too little is proved of: values="huge"' in str(result)


HALF = {"dtypes": "float16", "values": ["normal", "positive", "huge"], "trials": 8}


def test_an_overflow_is_the_kernels_only_if_the_reference_has_none():
    def there_and_back(x):
        return x * 256 / 256

    shared = find(there_and_back, "n", reference=there_and_back, **HALF)
    assert (shared.ok, list(shared.skipped)) == (True, ["the reference overflows or underflows"])
    assert find(there_and_back, "n", reference=lambda x: x, **HALF).failure.values == ("huge",)


def test_a_kernel_may_be_better_than_a_reference_whose_cast_overflows():
    def unit(x):
        return (x / np.linalg.norm(x.astype(float))).astype(x.dtype)

    result = find(unit, "n", reference=lambda x: x / jnp.sqrt((x * x).sum()), **HALF)
    assert (result.ok, list(result.skipped)) == (True, ["the reference overflows or underflows"])


def test_a_nan_excuses_only_its_own_element():
    def root(x):
        return np.sqrt(np.maximum(x, 0))

    assert find(root, "n", reference=jnp.sqrt).verdict == "inconclusive"
    assert find(root, "n", reference=jnp.sqrt, values="positive", trials=5).ok
    wrong = find(lambda x: root(x) * (len(x) < 30), "n", reference=jnp.sqrt, values="normal")
    assert wrong.verdict == "mismatch"


def test_an_overflow_at_every_size_excuses_only_its_own_elements():
    def reference(x):
        return jnp.where(x > 0, x * 32768 * 4 / 32768, x)

    def lacks_a_tail(x):
        return np.where(x > 0, 4 * x, x * (len(x) != 33))

    options = {"dtypes": "float16", "values": "normal", "sizes": {"n": range(32, 35)}, "trials": 3}
    assert find(lacks_a_tail, "n", reference=reference, **options).failure.sizes == {"n": 33}
    shared = find(reference, "n", reference=reference, **options)
    assert shared.skipped == {"the reference overflows or underflows": 3}


@pytest.mark.parametrize("values", ["normal", "positive"])
def test_the_infinity_of_a_mask_is_no_excuse(values):
    def masked(x):
        return np.where(x > 1, x, -np.inf if len(x) < 38 else -1e9).astype(x.dtype)

    options = {"values": values, "sizes": {"n": range(36, 40)}}
    result = find(masked, "n", reference=lambda x: jnp.where(x > 1, x, -jnp.inf), **options)
    assert result.failure.sizes == {"n": 38}


def test_sizes_that_the_reference_refuses_are_skipped():
    def third(x):
        return x[:3].reshape(3)

    result = find(third, "n", reference=lambda x: third(x))
    assert (result.ok, result.sizes) == (True, {"n": (3, 39)})
    assert "the reference raises an error. The first is n=1 in float32" in str(result)


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda x, y: x, "missing 1 required positional argument"),
        (lambda x: x.reshape(()) * jnp.ones(1), "cannot reshape"),
        (lambda x: jnp.sqrt(-1 - abs(x)), "NaN"),
    ],
    ids=["never", "at one size", "all NaN"],
)
def test_a_search_that_proves_little_does_not_pass(reference, words):
    result = find(lambda x: x, "n", reference=reference, trials=20)
    assert (result.ok, bool(result), result.verdict) == (False, False, "inconclusive")
    with pytest.raises(AssertionError, match=f"(?s)Inconclusive: . of 20 trials.*{words}"):
        assert_search_passes(lambda x: x, "n", reference=reference, trials=20, jit=False)


def test_empty_results_prove_nothing():
    assert find(lambda x: x[:0], "n", reference=lambda x: x[:0], trials=3).verdict == "inconclusive"


def test_each_type_must_be_proved():
    dtypes = ["int32", "int8", "float32"]
    result = find(np.invert, "n", reference=jnp.invert, dtypes=dtypes, trials=9)
    assert (result.verdict, result.matched) == ("inconclusive", 6)
    assert "Too little is proved of: float32" in str(result)


def test_each_listed_size_must_be_proved():
    def reference(x):
        return -x.reshape(-1, 2).ravel()

    result = find(np.negative, "n", reference=reference, sizes={"n": [2, 3, 4]}, trials=8)
    assert result.matched > result.trials / 2
    assert result.verdict == "inconclusive"
    assert "Too little is proved of: n=3" in str(result)


def off_when_run(x, error):
    """Stands for a framework whose own op is inexact on some inputs."""
    return x if isinstance(x, jax.core.Tracer) or len(x) != 33 else x * np.float32(1 + error)


@pytest.mark.parametrize(("error", "verdict"), [(2e-3, "match"), (1, "mismatch")])
def test_an_inexact_framework_excuses_only_errors_like_its_own(error, verdict):
    def scaled(x, error):
        return off_when_run(x, error) * 3

    kernel, reference = partial(scaled, error=error), partial(scaled, error=1e-3)
    result = find(kernel, "n", reference=reference, values="normal", sizes={"n": range(30, 36)})
    assert result.verdict == verdict
    assert result.failure or list(result.skipped) == [
        "the reference itself fails the check when it is run"
    ]


def test_a_function_that_is_its_own_reference_has_no_such_excuse():
    fn = partial(off_when_run, error=1e-3)
    assert find(fn, "n", reference=fn).failure.sizes == {"n": 33}


def test_an_inexact_result_of_the_framework_excuses_no_other_result():
    def reference(x):
        return off_when_run(x, 1.0), x

    options = {"values": "normal", "sizes": {"n": [32, 33]}}
    result = find(lambda x: (x, off_when_run(x, 1e-3)), "n", reference=reference, **options)
    assert result.failure.sizes == {"n": 33}


def test_a_backend_that_raises_is_not_excused_when_it_is_under_test():
    def fn(x):
        if len(x) == 33 and not isinstance(x, jax.core.Tracer):
            raise RuntimeError("failed to compile")
        return -x

    assert find(fn, "n", reference=fn, values="normal").failure.sizes == {"n": 33}


def test_a_kernel_that_takes_its_device_down_is_not_excused_by_that():
    calls = []

    def kernel(x):
        calls.append(x)
        return reference(x)

    def reference(x):
        if len(calls) > 15 and not isinstance(x, jax.core.Tracer):
            raise RuntimeError("an illegal memory access was encountered")
        return -x

    result = find(kernel, "n", reference=reference, trials=20)
    assert (result.verdict, result.trials) == ("mismatch", 16)


def test_a_gradient_is_not_held_against_a_kernel_if_the_output_is_in_doubt():
    def judged(output_tolerance, output):
        truths = {"output": output_tolerance, "grad": 1e-3}
        truths = {name: Bounded(np.ones(8), each, np.float32) for name, each in truths.items()}
        actual = {"output": np.full(8, output, np.float32), "grad": np.full(8, 2, np.float32)}
        return errs_only_after_doubt(compare(truths, actual))

    assert judged(10, 1)
    assert not judged(1e-3, 1) and not judged(10, 100)

"""Whole searches. The kernels are NumPy's, so that no trial waits for a compiler."""

import json
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import refutil
from refutil.jax import SearchResult, assert_search_passes, check, search

find = partial(search, jit=False)


def uncompiled(x):
    """Each failure has the reference run too, and JAX would compile that for every shape."""
    return x if isinstance(x, jax.core.Tracer) else np.asarray(x)


def row_sums(x):
    return uncompiled(x).sum(-1)


def product(a, b):
    return uncompiled(a) @ uncompiled(b)


def wrong_if(condition):
    return lambda x, *others: row_sums(x) + np.float32(condition(x, *others)) * (1 + abs(x).sum(-1))


def recorded(calls, kernel=row_sums):
    def record(*args):
        calls.append(args)
        return kernel(*args)

    return record


def softmax(x, shift=True):
    powers = np.exp(x - shift * x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def test_a_right_kernel_passes_on_every_notable_size():
    calls = []
    result = find(recorded(calls), "m n", reference=row_sums)
    assert (result.ok, bool(result), result.verdict) == (True, True, "match")
    assert result.sizes == {"m": (1, 4097), "n": (1, 4097)}
    assert str(result).startswith(f"Match: {result.matched} of {len(calls)} trials, m from 1 to 4,")
    wanted = {2**power + side for power in range(1, 13) for side in (-1, 0, 1)} | {211, 250, 3001}
    for axis in 0, 1:
        assert wanted <= {x.shape[axis] for (x,) in calls}
    assert max(x.size for (x,) in calls) < 100_000
    assert any(min(x.shape) > 64 for (x,) in calls)


@pytest.mark.parametrize(
    ("condition", "sizes", "shared"),
    [
        (lambda m, n: n % 32 != 0, (1, 1), ["n is not a multiple of 32"]),
        (lambda m, n: n > 1000, (1, 1001), ["n is at least 1,001"]),
        (lambda m, n: n < 50, (1, 1), ["n is at most 49"]),
        (lambda m, n: m == 1024, (1024, 1), ["m is 1,024"]),
        (lambda m, n: m % 64 == 0, (64, 1), ["m is a multiple of 64"]),
        (lambda m, n: n.bit_count() > 1, (1, 3), ["n is not a power of two"]),
        (
            lambda m, n: n > 128 and n % 128 != 0,
            (1, 129),
            ["n is at least 129", "n is not a multiple of 128"],
        ),
        (lambda m, n: m > 40 and n > 70, (41, 71), ["m is at least 41", "n is at least 71"]),
        (lambda m, n: m != n, (2, 1), ["m differs from n"]),
        (lambda m, n: m > n, (2, 1), ["m is more than n"]),
        # Each of these has a claim that is true of the shrunk input, but not of all that fail.
        (lambda m, n: n % 64 == 1, (1, 1), ["n is not a multiple of 2"]),
        (lambda m, n: n % 3 == 0, (1, 3), ["n is a multiple of 3"]),
        (lambda m, n: m == n, (1, 1), ["m equals n"]),
        (lambda m, n: n > 2048 or n % 32 != 0, (1, 1), []),
        (lambda m, n: m > 20 or n > 20, (1, 21), []),
        (lambda m, n: m % 8 != 0 or n % 8 != 0, (1, 1), []),
        (lambda m, n: True, (1, 1), []),
    ],
)
def test_sizes_are_shrunk_and_explained(condition, sizes, shared):
    result = find(wrong_if(lambda x: condition(*x.shape)), "m n", reference=row_sums)
    assert (result.ok, bool(result), result.verdict) == (False, False, "mismatch")
    assert result.arguments[0].shape == sizes
    assert result.failure.values == ("normal",)
    assert list(result.shared) == shared


def test_a_bound_on_the_count_of_elements_is_not_taken_for_one_on_an_axis():
    result = find(wrong_if(lambda x: x.size > 1000), "m n", reference=row_sums)
    assert (result.verdict, result.shared) == ("mismatch", ())


def test_a_fault_that_grows_rarer_with_an_axis_gets_no_upper_bound():
    kernel = wrong_if(lambda x: x.argmax() == 0)
    result = find(kernel, "n", reference=row_sums, values="normal")
    assert (result.verdict, result.shared) == ("mismatch", ())


def test_values_are_shrunk_and_explained():
    kernel = wrong_if(lambda x, y: abs(y).max() > 10)
    result = find(kernel, "n, 50", reference=lambda x, y: row_sums(x))
    assert result.failure.values == ("normal", "large")
    assert result.shared == (
        "the values of argument 1 are large, huge, spread, offset or offset below zero",
    )


def test_a_fault_in_either_argument_is_not_put_down_to_one():
    kernel = wrong_if(lambda x, y: max(abs(x).max(), abs(y).max()) > 1e6)
    result = find(kernel, "n, n", reference=lambda x, y: row_sums(x))
    assert result.shared == ("the values of some argument are huge",)


def test_a_fault_in_one_type():
    kernel = wrong_if(lambda x: x.dtype == "float32")
    result = find(
        lambda x: kernel(x).astype(x.dtype), "n", reference=row_sums, dtypes=["int32", "float32"]
    )
    assert result.shared == ("the type is float32",)


def test_the_printed_call_fails_again_and_passes_once_the_kernel_is_right():
    kernel, makers = partial(softmax, shift=False), {0: lambda draw: abs(draw.values)}
    result = search(kernel, "2 n", reference=jax.nn.softmax, makers=makers, jit=False, seed=7)
    assert result.reproduction.startswith(
        'search(kernel, "2 n", reference=jax.nn.softmax, makers=makers, sizes={"n": '
    )
    printed, names = str(result).splitlines()[-1].strip(), {"makers": makers, **globals()}
    again = eval(printed, names | {"kernel": kernel})
    assert (again.verdict, again.trials) == ("mismatch", 1)
    np.testing.assert_array_equal(again.arguments[0], result.arguments[0])
    assert eval(printed, names | {"kernel": softmax}).ok
    with np.errstate(all="ignore"):
        assert str(check(kernel, *result.arguments, reference=jax.nn.softmax, jit=False)) in str(
            result
        )


def test_the_printed_call_spells_out_what_has_no_name_and_asserts_if_the_first_did():
    with pytest.raises(AssertionError) as first:
        refutil.jax.assert_search_passes(
            partial(np.clip, min=0),
            "3",
            reference=abs,
            makers={0: lambda draw: -abs(draw.values)},
            values="normal",
            jit=False,
        )
    printed = str(first.value).splitlines()[-1].strip()
    assert printed.startswith('assert_search_passes(partial(np.clip, min=0), "3", reference=abs, ')
    with pytest.raises(AssertionError) as again:
        eval(printed)
    assert str(again.value).splitlines()[:-1] == str(first.value).splitlines()[:-1]
    scope = {"refutil": refutil, "np": np}
    result = eval('refutil.jax.search(lambda x: x + 1, "()", reference=np.real, trials=1)', scope)
    assert result.reproduction.startswith('refutil.jax.search(fn, "()", reference=np.real, ')


def test_a_cause_that_fits_only_the_shrunk_input_is_not_named():
    result = find(lambda a, b: a[:, :1000] @ b[:1000], "m k, k n", reference=product)
    small = check(lambda a, b: a[:, :1000] @ b[:1000], *result.arguments, reference=product)
    assert small.would_match_with
    assert not result.would_match_with


def test_options_of_check_pass_through():
    def narrow(a, b):
        a, b = (each.astype(jnp.bfloat16).astype(np.float32) for each in (a, b))
        return a @ b

    assert "precision" in find(narrow, "m k, k n", reference=product).would_match_with
    assert find(narrow, "m k, k n", reference=product, precision="bfloat16", trials=10).ok


def test_a_seed_decides_everything():
    def inputs(seed):
        calls = []
        find(recorded(calls), "m n", reference=row_sums, seed=seed, trials=20)
        return [(x.shape, x.tobytes()) for (x,) in calls]

    assert len(inputs(1)) == 20
    assert inputs(1) == inputs(1) != inputs(2)
    kernel = wrong_if(lambda x: x.max() > 2)
    first, second = (find(kernel, "n", reference=row_sums).to_json() for _ in "ab")
    assert first == second == json.loads(json.dumps(first, allow_nan=False))
    assert (first["ok"], first["check"]["verdict"]) == (False, "mismatch")


def test_every_trial_keeps_to_the_claims_even_after_a_failure():
    calls = []
    result = find(
        recorded(calls, wrong_if(lambda x, y: x.shape[2] > 100)),
        "b m n, ()",
        reference=lambda x, y: row_sums(x),
        sizes={"b": 2, "m": [3, 10], "n": range(16, 500, 16)},
        values={0: ["positive", "offset"]},
        dtypes={1: "int8"},
    )
    assert result.failure.sizes == {"b": 2, "m": 3, "n": 112}
    assert result.shared == ("n is at least 112",)
    for x, y in calls:
        assert x.shape in [(2, m, n) for m in (3, 10) for n in range(16, 500, 16)]
        assert (x.min() > 0, y.shape, y.dtype) == (True, (), np.int8)


def test_the_budget_counts_what_the_reference_computes_and_says_what_it_left_out():
    def pairs(x):
        return abs(x[:, None] - x).sum(1)

    result = find(pairs, "n", reference=lambda x: pairs(x), max_elements=50_000)
    assert (result.ok, result.sizes) == (True, {"n": (1, 129)})
    assert "From n=192 on, a trial is over max_elements" in str(result)
    listed = find(pairs, "n", reference=pairs, max_elements=1000, sizes={"n": [2, 300]}, trials=5)
    assert listed.sizes == {"n": (2, 300)}


def test_a_range_with_no_end_in_sight_stays_within_the_budget():
    result = find(np.abs, "n", reference=abs, sizes={"n": range(1, 2**40)}, max_elements=40_000)
    assert (result.ok, result.sizes) == (True, {"n": (1, 16_385)})


def test_a_kernel_that_raises_fails():
    def in_fours(x):
        return x.reshape(-1, 4).sum()

    result = find(in_fours, "n", reference=row_sums)
    assert (result.verdict, result.check, type(result.error)) == ("mismatch", None, ValueError)
    assert result.shared == ("n is not a multiple of 4",)
    assert "in in_fours" in str(result)
    assert result.to_json()["error"].startswith("ValueError: cannot reshape")


def test_a_wrong_result_is_not_shrunk_into_an_error():
    result = find(lambda x: x[:20].sum() + 0 * x[4], "n", reference=row_sums)
    assert (result.failure.sizes, result.error) == ({"n": 21}, None)


def test_a_failure_that_does_not_repeat_stands():
    calls = []
    result = find(recorded(calls, wrong_if(lambda x: len(calls) == 3)), "n", reference=row_sums)
    assert (result.verdict, result.trials) == ("mismatch", 3)
    assert "suspect a race" in str(result)


def test_a_jitted_kernel_and_the_assertion():
    assert_search_passes(lambda x: x + x, "n", reference=lambda x: 2 * x, trials=3)
    with pytest.raises(AssertionError, match=r"(?s)Mismatch at n=2 .*To run this input again"):
        assert_search_passes(jnp.flip, "n", reference=lambda x: x, sizes={"n": [1, 2]}, trials=1)
    assert isinstance(find(np.abs, "()", reference=abs, trials=1), SearchResult)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"precision": "half"}, ValueError, "precision must be one of"),
        ({"layouts": "contiguous"}, TypeError, "unexpected keyword argument 'layouts'"),
        ({"trials": 0}, ValueError, "trials must be a whole number, 1 or more"),
        ({"seed": None}, ValueError, "seed must be a whole number, 0 or more"),
        ({"reference": np.ones(3)}, TypeError, "reference must be a function"),
        ({"dtypes": "float64"}, ValueError, "jax_enable_x64"),
        ({"makers": {0: lambda draw: draw.sizes["k"]}}, KeyError, "k"),
        (
            {"reference": lambda x: jax.pure_callback(np.abs, x, x)},
            refutil.UnsupportedOpError,
            "pure_callback",
        ),
    ],
)
def test_misuse_is_raised(options, error, words):
    with pytest.raises(error, match=words):
        find(np.abs, "n", **{"reference": abs} | options)

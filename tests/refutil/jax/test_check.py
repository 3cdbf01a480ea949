"""`ground_truth`, `check` and `assert_correct`, and what they say when something is wrong."""

import dataclasses
import json
import tracemalloc
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from benchmarks.jax_workloads import rounded, split_k, with_rounded_inputs
from literal import Array2D, assert_equal, assert_near, compare, golden
from refutil.jax import UnsupportedPrimitiveError, assert_correct, check, ground_truth, translation
from refutil.numerics.primitives import PRIMITIVES

A, B = np.random.default_rng(0).normal(size=(2, 64, 64)).astype(np.float32)


def test_the_truth_is_wider_than_the_declared_type():
    truth = ground_truth(lambda x: (x + 2.0**30) - 2.0**30, np.float32(1.5))
    assert (truth.value, truth.value.dtype, truth.dtype) == (1.5, np.float64, np.float32)
    assert truth.tolerance > 1.5


def test_a_dot_is_as_good_as_fractions():
    exact = sum(Fraction(float(a)) * Fraction(float(b)) for a, b in zip(A[0], B[0], strict=True))
    assert abs(ground_truth(jnp.dot, A[0], B[0]).value - float(exact)) < 1e-14


def test_integers_are_exact_and_wrap():
    x = np.int32([2**31 - 1, 2**24 + 1])
    truth = ground_truth(lambda x: x + 1, x)
    assert_near(truth, np.int32([-(2**31), 2**24 + 2]))
    assert not compare(truth, np.int32([-(2**31), 2**24 + 1]))


def test_the_truth_never_compiles_anything():
    compiled = []

    def listen(event, *_, **__):
        compiled.extend([event] * ("backend_compile" in event))

    def fn(a, b):
        return jax.nn.softmax(a[:61] @ b).cumsum(0)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        ground_truth(fn, A, B)
        assert not compiled
        jax.jit(fn)(A, B)
        assert compiled
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def test_results_are_deterministic_and_arguments_are_left_alone():
    given = A.copy()
    first, second = (ground_truth(lambda a: jnp.tanh(a @ a), given) for _ in range(2))
    assert_equal((first.value, first.tolerance, A), (second.value, second.tolerance, given))


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Statistics:
    mean: jax.Array
    count: jax.Array


def test_pytrees_go_in_and_out_and_a_failure_names_its_path():
    def right(data, scale):
        x = data["x"] * scale
        return {"rows": [Statistics(x.mean(1), (x > 0).sum(1))], "nothing": None}

    def wrong(data, scale):
        return right({"x": data["x"].at[3, 3].multiply(2)}, scale)

    assert_correct(right, {"x": Array2D(A)}, 2.0, reference=right)
    assert_near(ground_truth(right, {"x": A}, 2.0), right({"x": A}, 2.0), check_dtype=False)
    assert "Mismatch at ['rows'][0]['mean']" in str(check(wrong, {"x": A}, 2.0, reference=right))


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (lambda a: (a * 3,), "structures differ"),
        (lambda a: (a * 3).astype(jnp.bfloat16), "types differ"),
        (lambda a: (a * 3)[None], "shapes differ"),
        (lambda a: (a * 3).at[5, 5].set(jnp.nan), "NaN in 1"),
    ],
)
def test_a_result_of_another_form_is_a_mismatch(fn, reason):
    result = check(fn, A, reference=lambda a: a * 3)
    assert (bool(result), result.verdict) == (False, "mismatch")
    assert reason in str(result)
    assert json.loads(json.dumps(result.to_json(), allow_nan=False))["ok"] is False


def test_a_reference_is_required():
    with pytest.raises(TypeError, match="reference"):
        check(jnp.sin, A)
    with pytest.raises(TypeError, match="reference must be a function"):
        check(jnp.sin, A, reference=np.sin(A))


def test_bad_calls_say_why():
    with pytest.raises(ValueError, match="precision must be one of"):
        check(jnp.sin, A, reference=jnp.sin, precision="high")
    with pytest.raises(ValueError, match="nothing to check"):
        check(lambda a: None, A, reference=lambda a: None)
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(lambda a: ground_truth(jnp.sin, a))(A)


def test_unsupported_primitives_are_all_listed_before_anything_runs():
    def reference(a):
        vectors = lax.linalg.eigh(a)[0]
        return lax.cond(a[0, 0] > 0, lambda: lax.linalg.svd(a)[0], lambda: vectors)

    def fn(a):
        pytest.fail("fn ran")

    with pytest.raises(UnsupportedPrimitiveError) as raised:
        check(fn, A, reference=reference)
    line = reference.__code__.co_firstlineno
    assert f"eigh at {__file__}:{line + 1}" in str(raised.value)
    assert f"svd at {__file__}:{line + 2}" in str(raised.value)


@pytest.mark.parametrize(
    ("kernel", "option", "name"),
    [
        (with_rounded_inputs(jnp.matmul, 10), "precision", "tf32"),
        (with_rounded_inputs(jnp.matmul, 7), "precision", "bfloat16"),
        (lambda a, b: split_k(a, b, 64, rounded), "accumulate", "bfloat16"),
    ],
)
def test_lower_precision_is_named_and_accepted_only_on_request(kernel, option, name):
    result = check(kernel, A, B, reference=jnp.matmul)
    assert result.verdict == "mismatch"
    assert result.would_match_with[option] == name
    assert f'{option}="{name}"' in str(result)
    assert_correct(kernel, A, B, reference=jnp.matmul, **{option: name})
    assert not check(lambda a, b: a[:, 1:] @ b[1:], A, B, reference=jnp.matmul, **{option: name})


def test_a_real_bug_is_not_put_down_to_precision():
    result = check(lambda a, b: a[:, 1:] @ b[1:], A, B, reference=jnp.matmul)
    assert result.would_match_with == {}
    assert "x tolerance" in str(result)
    assert "Lower precision does not explain this." in str(result)


def test_the_first_primitive_at_fault_is_named_with_its_line(monkeypatch):
    def fn(a):
        doubled = a * 2
        return jnp.cos(jnp.sin(doubled))

    # To the checker, a wrong primitive looks just as a wrong backend would.
    monkeypatch.setitem(PRIMITIVES, "sin", PRIMITIVES["tanh"])
    result = check(fn, A, reference=fn)
    assert result.fault.primitive == "sin"
    assert f"sin at {__file__}:{fn.__code__.co_firstlineno + 2}" in str(result)


@pytest.mark.parametrize("cached", [True, False])
def test_a_fault_inside_a_library_function_is_put_at_the_users_line(cached, monkeypatch):
    def fn(x):
        return jnp.searchsorted(x, x)  # a high-level primitive in newer releases

    if not cached:  # as when a program has more of them than the cache holds
        monkeypatch.setattr(translation, "_expansion", translation._expansion.__wrapped__)
    monkeypatch.setitem(PRIMITIVES, "le_to", PRIMITIVES["lt_to"])
    result = check(fn, np.arange(8, dtype=np.float32), reference=fn)
    assert f" at {__file__}:{fn.__code__.co_firstlineno + 1}" in str(result)


def test_an_unsupported_primitive_inside_a_library_function_is_put_at_the_users_line(monkeypatch):
    def fn(x):
        return jnp.searchsorted(x, x)

    monkeypatch.delitem(PRIMITIVES, "le_to")
    with pytest.raises(UnsupportedPrimitiveError) as raised:
        ground_truth(fn, np.arange(8, dtype=np.float32))
    assert f"le_to at {__file__}:{fn.__code__.co_firstlineno + 1}" in str(raised.value)


def test_an_overflow_on_the_way_is_named():
    def fn(x):
        return jnp.log(jnp.exp(x))

    def unfused(x):
        return jnp.log(lax.optimization_barrier(jnp.exp(x)))

    x = np.float32([1, 100])
    assert check(unfused, x, reference=fn).fault is None
    assert "too large for float32" in check(unfused, x, reference=unfused).fault.reason


def test_a_golden_file_keeps_the_verdicts(tmp_path):
    path = tmp_path / "truth.safetensors"
    golden.save(path, {"y": ground_truth(jnp.matmul, A, B)})
    assert_near(golden.load(path), {"y": A @ B})
    assert not compare(golden.load(path), {"y": A @ B * np.float32(1.00001)})


def test_memory_follows_the_live_values():
    def peak(steps):
        def chain(x):
            for _ in range(steps):
                x = jnp.sin(x) + 1
            return x

        tracemalloc.start()
        try:
            ground_truth(chain, np.tile(A, 4))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(40) < 1.5 * peak(4)


def test_long_checks_show_progress_on_a_terminal_only(monkeypatch, capsys):
    monkeypatch.setattr("literal.progress._QUIET_SECONDS", 0)
    ground_truth(jnp.sin, A)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    ground_truth(jnp.sin, A)
    assert "ground truth" in capsys.readouterr().err


def test_a_primitive_inside_a_library_function_has_the_line_of_the_call():
    def reference(a):
        return jnp.linalg.pinv(a)

    line = reference.__code__.co_firstlineno + 1
    with pytest.raises(UnsupportedPrimitiveError, match=f"svd at .*test_check.py:{line}"):
        ground_truth(reference, A)


def test_the_kernel_may_use_a_random_key():
    def dropout(a, key):
        return a * jax.random.bernoulli(key, 1.0, a.shape)

    assert_correct(dropout, A, jax.random.key(0), reference=lambda a, key: a)


def test_errors_that_all_point_outward_are_not_put_down_to_precision():
    def rms_norm(a, terms=64):
        return a * lax.rsqrt((a[:, :terms] ** 2).sum(1, keepdims=True) / 64)

    a = A * np.float32([1] * 63 + [0.5])
    result = check(lambda a: rms_norm(a, 63), a, reference=rms_norm)
    assert (result.verdict, result.would_match_with) == ("mismatch", {})
    assert "as precise as" not in str(result)


def test_a_match_says_how_wide_its_tolerance_is():
    result = check(jnp.matmul, A, B, reference=jnp.matmul)
    assert 1e-7 < float(str(result).partition("typically ")[2].split()[0]) < 1e-5

"""What a result says that it found, and the options that choose what is judged."""

import json
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.jax_workloads import in_float32, with_rounded_inputs
from literal import compare
from refutil import ops
from refutil.jax import assert_correct, check, ground_truth
from tests.support.kernels16 import attention, draw, flash, rms_kernel, rms_norm, truncated

F32, BF16 = jnp.float32, jnp.bfloat16
QKV = draw(BF16, *[(2, 64, 40)] * 3, scale=1.3)
A, B = draw(F32, (64, 64), (64, 64))


@pytest.mark.parametrize("reference", [attention, in_float32(attention)])
@pytest.mark.parametrize(
    ("kernel", "precision"),
    [
        (flash, "float32 inside"),
        (partial(flash, rounds_p=True), "float32 inside, bfloat16 dot operands"),
    ],
)
def test_a_match_names_its_precision(reference, kernel, precision):
    result = check(kernel, *QKV, reference=reference)
    assert result.to_json()["precision"] == result.precision == precision
    assert f"The errors fit {precision}." in str(result)


def test_a_kernel_that_rounds_everything_is_named_so():
    eager = check(
        lambda *args: attention(*map(jnp.asarray, args)), *QKV, reference=attention, jit=False
    )
    assert eager.precision == "bfloat16 throughout"


def test_an_option_is_named_only_if_the_kernel_needs_it():
    named = partial(check, reference=jnp.matmul, precision="bfloat16")
    assert named(jnp.matmul, A, B).precision == "float32 throughout"
    narrow = with_rounded_inputs(jnp.matmul, 7)
    assert named(narrow, A, B).precision == "float32 inside, bfloat16 dot operands"
    assert check(jnp.sort, A, reference=jnp.sort).precision is None


@pytest.mark.parametrize("dtype", [F32, BF16])
def test_a_mismatch_names_the_constant_that_explains_it(dtype):
    result = check(
        partial(rms_kernel, count=511), *draw(dtype, (32, 512), (512,)), reference=rms_norm
    )
    constant = json.loads(json.dumps(result.to_json()))["constants"][0]
    assert (constant["number"], constant["fitting"]) == (512, 511)
    line = f"kernels16.py:{rms_norm.__code__.co_firstlineno + 1}"
    assert line in constant["source"]
    assert f"511 in place of 512, at {constant['source']}" in str(result)
    assert result.would_match_with == {}


@pytest.mark.parametrize("cap", [30, 1e9])
def test_a_constant_that_is_used_twice_is_fitted_as_one(cap):
    (constant,) = check(partial(flash, cap=cap), *QKV, reference=attention).constants
    assert (constant.number, constant.fitting) == (50, cap)


def test_no_constant_is_named_for_another_bug_or_for_a_single_number():
    assert not check(lambda q, k, v: flash(q, k, v[:, ::-1]), *QKV, reference=attention).constants
    result = check(lambda a: a[1:].sum() / 7, A, reference=lambda a: a.sum() / 7)
    assert (result.verdict, result.constants) == ("mismatch", ())


def test_a_constant_is_not_named_if_a_bug_outside_the_excerpt_remains():
    x, w = draw(F32, (512, 512), (512,))
    assert check(partial(rms_kernel, count=511), x, w, reference=rms_norm).constants
    for place in (3, 5), (400, 77):
        both = check(
            lambda x, w, at=place: rms_kernel(x, w, 511).at[at].add(0.01), x, w, reference=rms_norm
        )
        assert (both.verdict, both.constants) == ("mismatch", ())


def test_a_truncating_cast_is_named_and_no_constant_is_blamed():
    args = draw(BF16, (32, 512), (512,))
    result = check(
        lambda *args: truncated(rms_kernel(*args, out=F32), BF16), *args, reference=rms_norm
    )
    assert "a last cast that truncates" in str(result)
    assert (result.constants, result.would_match_with) == ((), {})


@pytest.mark.parametrize("size", [64, 256])
def test_all_advice_passes_and_the_tightest_comes_first(size):
    args, kernel = draw(F32, (size, 64), (64, size)), with_rounded_inputs(jnp.matmul, 10)
    advice = check(kernel, *args, reference=jnp.matmul).would_match_with
    truths = [ground_truth(jnp.matmul, *args, **{key: name}) for key, name in advice.items()]
    assert truths
    assert all(compare(each, kernel(*args)) for each in truths)
    widths = [np.median(each.tolerance) for each in truths]
    assert widths == sorted(widths)


def test_a_bfloat16_kernel_is_offered_no_other_16_bit_format():
    def eager(a, b):
        return sum(jnp.asarray(a[:, k : k + 8]) @ b[k : k + 8] for k in range(0, 64, 8))

    args = draw(BF16, (32, 64), (64, 32))
    advice = check(eager, *args, reference=in_float32(jnp.matmul), jit=False).would_match_with
    assert set(advice.values()) == {"bfloat16"}


@pytest.mark.parametrize("positive", [False, True])
def test_the_13_bit_sums_of_float8_are_named(positive):
    def reference(a, b):
        return 0.3 * jnp.dot(a, b, preferred_element_type=F32)

    def kernel(a, b):
        return F32(0.3) * ops.gpu_matmul(a, b, gpu="H100")

    args = [abs(x) if positive else x for x in draw(jnp.float8_e4m3fn, (32, 1024), (1024, 32))]
    result = check(kernel, *args, reference=reference, jit=False)
    assert result.would_match_with["accumulate"] == "fp22"
    assert "13-bit sums" in str(result)
    accepted = check(kernel, *args, reference=reference, jit=False, accumulate="fp22")
    assert accepted.precision == "float32 inside, fp22 sums"


def adam_steps(w, bias, x, reorder=lambda y: y):
    """The loss does not depend on `bias`, so Adam scales up a gradient that is all noise."""
    grads = jax.grad(
        lambda w, b: jax.nn.log_softmax(reorder(x) @ w + b[:, None])[:, 0].mean(), (0, 1)
    )(w, bias)
    w_step, bias_step = (1e-3 * g / (jnp.abs(g) + 1e-8) for g in grads)
    return {"steps": {"w": w_step, "bias": bias_step}}


ADAM = A / 8, np.zeros(64, np.float32), B


@pytest.mark.parametrize("option", [{"skip": "steps.bias"}, {"floor": {"steps.bias": 1e-3}}])
def test_a_result_may_be_left_out_or_given_a_floor_and_the_others_are_still_judged(option):
    def wrong(*args):
        steps = adam_steps(*args)["steps"]
        return {"steps": steps | {"w": steps["w"] * 1.001}}

    kernel = partial(adam_steps, reorder=lambda x: x[::-1])
    assert not check(kernel, *ADAM, reference=adam_steps)
    assert_correct(kernel, *ADAM, reference=adam_steps, **option)
    assert "['steps']['w']" in str(check(wrong, *ADAM, reference=adam_steps, **option))


@pytest.mark.parametrize("dtype", [F32, BF16])
def test_a_floor_passes_errors_up_to_it_and_no_larger(dtype):
    (x,) = draw(dtype, (4096,), scale=0.01)
    truth = ground_truth(jnp.sin, x, floor=1e-3)
    for offset, verdict in (0.99e-3, "match"), (2e-3, "mismatch"):
        assert compare(truth, (np.sin(x.astype(float)) + offset).astype(dtype)).verdict == verdict


def test_a_floor_leaves_integers_exact():
    assert not check(lambda a: a.argmax(0) + 1, A, reference=lambda a: a.argmax(0), floor=2)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (
            {"skip": "steps.b"},
            r"no result is named 'steps.b': they are \['steps.bias', 'steps.w'",
        ),
        ({"skip": ["steps"]}, "leaves no result"),
        ({"floor": {"w": 1}}, "no result is named 'w'"),
        ({"floor": -1}, "0 or more"),
        ({"floor": np.inf}, "finite"),
    ],
)
def test_bad_names_and_floors_say_why(option, message):
    with pytest.raises(ValueError, match=message):
        check(adam_steps, *ADAM, reference=adam_steps, **option)


def test_a_function_that_jax_cannot_trace_is_judged_and_cannot_change_the_arguments():
    def in_place(a, b):
        return np.matmul(a, b, out=a)

    given = A.copy()
    assert_correct(in_place, given, B, reference=jnp.matmul, jit=False)
    assert np.array_equal(given, A)
    assert not check(lambda a, b: np.matmul(b, a), A, B, reference=jnp.matmul, jit=False)
    with pytest.raises(TypeError, match="pass jit=False"):
        check(np.matmul, A, B, reference=jnp.matmul)


@pytest.mark.parametrize("dtype", [F32, BF16])
def test_a_constant_is_named_in_a_loop_and_where_elements_are_exact(dtype):
    def decayed(x, rate):
        return jax.lax.scan(lambda h, term: (rate * h + term,) * 2, x[0], x)[1]

    for fn, number, other in (decayed, 0.9, 0.89), (jnp.minimum, 1.5, 1.6):
        reference, kernel = (in_float32(lambda x, fn=fn, c=c: fn(x, c)) for c in (number, other))
        result = check(kernel, *draw(dtype, (32, 128)), reference=reference)
        assert [each.fitting for each in result.constants] == [other]


def test_no_precision_is_named_under_a_floor():
    narrow = with_rounded_inputs(jnp.matmul, 7)
    result = check(narrow, A, B, reference=jnp.matmul, floor=0.2)
    assert (result.verdict, result.precision) == ("match", None)

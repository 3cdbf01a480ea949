"""16-bit kernels get the same verdict whether the reference works in 16 bits or upcasts."""

from functools import partial
from itertools import accumulate

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from benchmarks.jax_workloads import in_float32, sequential_sum, split_k
from literal import compare, golden
from refutil import ops
from refutil.jax import check, ground_truth
from tests.support.kernels16 import attention, draw, flash, rms_kernel, rms_norm, rounded, truncated

F32, BF16, F16 = jnp.float32, jnp.bfloat16, jnp.float16
each_type = pytest.mark.parametrize("dtype", [BF16, F16])
each_spelling = pytest.mark.parametrize(
    "spelled", [lambda f: f, in_float32], ids=["narrow", "upcast"]
)


def verdicts(reference, args, *kernels):
    truth = ground_truth(reference, *args)
    return [compare(truth, jax.jit(each)(*args)).verdict for each in kernels]


@each_type
@each_spelling
def test_a_norm_may_cast_before_its_weight_and_a_bias_far_below_one_step_fails(spelled, dtype):
    args = draw(dtype, (32, 512), (512,))
    right = spelled(rms_norm), rms_kernel, partial(rms_kernel, casts=True)
    wrong = (
        partial(rms_kernel, count=511),
        lambda *args: truncated(rms_kernel(*args, out=F32), dtype),
    )
    assert verdicts(spelled(rms_norm), args, *right, *wrong) == ["match"] * 3 + ["mismatch"] * 2


@each_type
@each_spelling
def test_attention_may_round_its_dot_operands_but_not_lose_its_cap_or_scale(spelled, dtype):
    args = draw(dtype, *[(2, 64, 40)] * 3, scale=1.3)
    right = spelled(attention), flash, partial(flash, rounds_p=True), partial(flash, prescales=True)
    wrong = partial(flash, cap=1e9), partial(flash, rounds_p=True, scale=1.01)
    assert verdicts(spelled(attention), args, *right, *wrong) == ["match"] * 4 + ["mismatch"] * 2


@each_type
def test_a_table_may_be_rounded_but_not_its_angles(dtype):
    def rotate(x, table=lambda t: t, angles=lambda t: t):
        turns = angles(jnp.arange(100.0, 164.0)[:, None] * 0.9 ** jnp.arange(32.0))
        return x * table(jnp.cos(turns)) + x[:, ::-1] * table(jnp.sin(turns))

    cast = partial(rounded, dtype=dtype)
    kernels = in_float32(rotate, table=cast), in_float32(rotate, angles=cast)
    assert verdicts(in_float32(rotate), draw(dtype, (64, 32)), *kernels) == ["match", "mismatch"]


@each_type
def test_a_float32_reference_rejects_16_bit_sums(dtype):
    store = partial(rounded, dtype=dtype)
    kernels = in_float32(split_k), in_float32(split_k, store=store)
    args = draw(dtype, (32, 256), (256, 32))
    assert verdicts(in_float32(jnp.matmul), args, *kernels) == ["match", "mismatch"]


def test_a_float32_reference_rejects_a_16_bit_state():
    def decayed(x, store=lambda h: h):
        return lax.scan(lambda h, term: (store(0.98 * h + term),) * 2, 0 * x[0], x)[1]

    kernels = in_float32(decayed), in_float32(decayed, store=partial(rounded, dtype=BF16))
    assert verdicts(in_float32(decayed), draw(BF16, (128, 16)), *kernels) == ["match", "mismatch"]


def test_a_float32_part_of_a_16_bit_program_stays_float32():
    def both(x, a, b, cast=lambda y: y):
        return x + x, cast(a) @ b

    args = *draw(BF16, (8,)), *draw(F32, (32, 32), (32, 32))
    narrow = partial(both, cast=partial(rounded, dtype=BF16))
    assert verdicts(both, args, both, narrow) == ["match", "mismatch"]


@each_spelling
def test_a_constant_may_be_as_written_or_as_its_type_holds_it(spelled):
    def decay(x, y, rate=0.999):
        return rate * x + y

    x, y = args = draw(BF16, (8192,), (8192,))
    truth = ground_truth(spelled(decay), *args)
    assert np.allclose(truth.value, 0.999 * x.astype(float) + y.astype(float), 0, 1e-6)
    found = verdicts(spelled(decay), args, in_float32(decay), in_float32(decay, rate=0.997), decay)
    assert found == ["match", "mismatch", "mismatch" if spelled is in_float32 else "match"]


@pytest.mark.parametrize("shape", [(1, 4096), (3, 2048), (64, 256)])
def test_only_a_16_bit_reference_allows_a_16_bit_statistic_however_few_the_rows(shape):
    def kernel(x, w):
        x, w = x.astype(F32), w.astype(F32)
        scale = rounded(lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5), BF16)
        return (x * scale * w).astype(BF16)

    for seed in range(4):
        args = draw(BF16, shape, shape[1:], scale=3, seed=seed)
        assert verdicts(rms_norm, args, kernel) == ["match"]
    assert verdicts(in_float32(rms_norm), args, kernel) == ["mismatch"]


def test_scaled_sums_of_float8_products_may_be_stored_before_their_bias():
    def linear(a, b, bias, store=lambda y: y):
        return (store(0.3 * a.astype(F32) @ b.astype(F32)) + bias).astype(BF16)

    args = *draw(jnp.float8_e4m3fn, (32, 64), (64, 32)), *draw(BF16, (32,))
    kernels = (
        partial(linear, store=partial(rounded, dtype=BF16)),
        partial(linear, store=lambda y: y * 1.002),
    )
    assert verdicts(linear, args, *kernels) == ["match", "mismatch"]


@pytest.mark.parametrize(("dtype", "mask"), [(F32, -1e9), (BF16, -1e9), (BF16, -1e4), (F16, -3e4)])
@each_spelling
def test_rows_under_an_additive_mask_pass_and_a_wrong_length_fails(spelled, dtype, mask):
    def padded(q, k, v, length=20):
        valid = (np.arange(32)[:, None] < 20) & (np.arange(32) < length)
        return jax.nn.softmax(q @ k.T / 4 + np.where(valid, 0, mask).astype(q.dtype)) @ v

    kernels = spelled(padded), in_float32(padded), in_float32(padded, length=21)
    found = verdicts(spelled(padded), draw(dtype, *[(32, 16)] * 3), *kernels)
    assert found == ["match", "match", "mismatch"]


@each_type
def test_a_quantizer_that_is_left_out_or_off_by_one_fails(dtype):
    def product(x, w, levels=127, round=jnp.round):
        step = jnp.abs(x).max(-1, keepdims=True) / levels
        return (round(x / step) * step) @ w

    wrong = in_float32(product, levels=128), in_float32(product, round=lambda x: x)
    found = verdicts(product, draw(dtype, (32, 64), (64, 32)), product, in_float32(product), *wrong)
    assert found == ["match", "match", "mismatch", "mismatch"]


def test_the_last_cast_may_overflow_but_not_saturate():
    (x,) = draw(F16, (256,), scale=300)
    kernels = in_float32(jnp.square), in_float32(lambda x: jnp.minimum(x * x, 65504))
    assert verdicts(in_float32(jnp.square), [x], *kernels) == ["match", "mismatch"]


def test_a_golden_file_keeps_the_probes(tmp_path):
    args = draw(BF16, (32, 512), (512,))
    golden.save(path := tmp_path / "truth.safetensors", {"y": ground_truth(rms_norm, *args)})
    assert compare(golden.load(path), {"y": rms_kernel(*args)})
    found = compare(golden.load(path), {"y": rms_kernel(*args, count=511)})
    assert "as if the constant 512 were smaller" in str(found)
    assert __file__.encode() not in path.read_bytes()


def test_a_bias_is_found_in_an_excerpt_of_a_large_result():
    args = draw(BF16, (256, 512), (512,))
    assert check(partial(rms_kernel, casts=True), *args, reference=rms_norm)
    constant = check(partial(rms_kernel, count=511), *args, reference=rms_norm).constants[0]
    assert (constant.number, constant.fitting) == (512, 511)


def test_a_long_16_bit_sum_is_put_down_to_its_accumulator():
    def serial(x):
        return sequential_sum(x.astype(F32), partial(rounded, dtype=F16)).astype(F16)

    result = check(serial, np.full(2000, 3, F16), reference=jnp.sum)
    assert result.verdict == "mismatch"
    assert "sums accumulated in float16" in str(result)


@each_spelling
def test_two_weights_may_be_merged_but_a_plain_linear_layer_keeps_its_operands(spelled):
    def merged(x, w, u):
        return x @ rounded(w + u, BF16)

    args = draw(BF16, (32, 64), (64, 32), (64, 32))
    assert verdicts(spelled(lambda x, w, u: x @ w + x @ u), args, in_float32(merged)) == ["match"]
    halves = in_float32(
        lambda x, w, u: jax.nn.relu(split_k(x, w, 2, partial(rounded, dtype=BF16)) + u[0])
    )
    linear = spelled(lambda x, w, u: jax.nn.relu(x @ w + u[0]))
    assert verdicts(linear, args, halves) == ["mismatch"]


@each_spelling
def test_a_sum_may_be_stored_before_it_is_divided(spelled):
    def mean(x, store=lambda y: y):
        return (store(x.astype(F32).sum(1)) / jnp.arange(3.0, 35)[:, None]).astype(x.dtype)

    kernels = (
        partial(mean, store=partial(rounded, dtype=BF16)),
        partial(mean, store=lambda y: y * 1.002),
    )
    assert verdicts(spelled(mean), draw(BF16, (32, 8, 128)), *kernels) == ["match", "mismatch"]


@pytest.mark.parametrize("loop", ["unrolled", "associative"])
def test_a_16_bit_state_fails_however_the_recurrence_is_spelled(loop):
    def scanned(g, x, store=lambda h: h):
        return lax.scan(lambda h, t: (store(h * t[0] + t[1]),) * 2, 0 * x[0], (g, x))[1]

    def unrolled(g, x):
        return jnp.stack(
            list(accumulate(range(1, len(x)), lambda h, t: h * g[t] + x[t], initial=x[0]))
        )

    def associative(g, x):
        return lax.associative_scan(lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (g, x))[1]

    args = np.random.default_rng(0).uniform(0.95, 1, (48, 32)).astype(BF16), *draw(BF16, (48, 32))
    kernels = in_float32(scanned), in_float32(scanned, store=partial(rounded, dtype=BF16))
    reference = in_float32(unrolled if loop == "unrolled" else associative)
    assert verdicts(reference, args, *kernels) == ["match", "mismatch"]


def test_float32_operands_stay_so_at_the_highest_precision_and_under_a_16_bit_mask():
    def product(x, w, precision=None, cast=lambda w: w):
        return jnp.dot(x.astype(F32), cast(w), precision=precision)

    (x,), (a, w) = draw(BF16, (32, 32)), draw(F32, (32, 32), (32, 32))
    narrow = partial(product, cast=partial(rounded, dtype=BF16))
    assert verdicts(product, (x, w), narrow) == ["match"]
    assert verdicts(partial(product, precision="highest"), (x, w), narrow) == ["mismatch"]
    masked = verdicts(lambda a, m, w: (a * m) @ w, (a, x[0], w), lambda a, m, w: narrow(a * m, w))
    assert masked == ["mismatch"]


def test_a_table_may_be_rounded_before_it_is_added_but_not_a_float32_weight_before_its_step():
    def added(x, w, cast=lambda w: w, dtype=BF16):
        return (x.astype(F32) + cast(w)).astype(dtype)

    args, cast = (*draw(BF16, (64, 32)), *draw(F32, (64, 32), seed=1)), partial(rounded, dtype=BF16)
    assert verdicts(added, args, partial(added, cast=cast)) == ["match"]
    wide = partial(added, dtype=F32)
    assert verdicts(wide, args, partial(wide, cast=cast)) == ["mismatch"]


@pytest.mark.parametrize("scale", [1e-3, 1e-4])
def test_float16_may_underflow(scale):
    def small(x):
        return x * x * 0.1

    args = draw(F16, (32, 128), scale=scale)
    assert verdicts(small, args, small, in_float32(small), jnp.abs) == [
        "match",
        "match",
        "mismatch",
    ]


@each_spelling
@pytest.mark.parametrize(("length", "scale"), [(48, 0.01), (77, 0.005), (100, 0.02)])
def test_nearly_equal_probabilities_may_all_round_one_way(spelled, length, scale):
    def attend(q, k, v, cast=lambda p: p):
        return cast(jax.nn.softmax(q @ k.T / 32**0.5)) @ v

    args = *draw(BF16, (length, 32), (length, 32), scale=scale), *draw(BF16, (length, 32), seed=1)
    kernels = spelled(attend), in_float32(attend, cast=partial(rounded, dtype=BF16))
    assert verdicts(spelled(attend), args, *kernels) == ["match", "match"]


@pytest.mark.parametrize("threshold", [0.3, 0.7])
def test_a_threshold_may_be_as_written_or_as_its_type_holds_it_and_no_other(threshold):
    def gate(x, at=threshold):
        return jnp.where(x >= at if threshold > 0.5 else x > at, x, 0)

    kernels = gate, in_float32(gate), in_float32(gate, at=1.03 * threshold)
    assert verdicts(gate, draw(BF16, (32, 128)), *kernels) == ["match", "match", "mismatch"]


@each_type
@each_spelling
def test_a_matrix_unit_that_sums_like_signs_in_16_bits_fails_at_any_depth(spelled, dtype):
    a, b = map(abs, draw(dtype, (32, 128), (128, 32)))
    truth, total = ground_truth(spelled(jnp.matmul), a, b), np.zeros((32, 32), dtype)
    for k in range(0, 128, 16):
        total = ops.gpu_matmul(a[:, k : k + 16], b[k : k + 16], total, gpu="H100").astype(dtype)
    assert compare(truth, ops.gpu_matmul(a, b, gpu="H100").astype(dtype))
    assert compare(truth, total).verdict == "mismatch"


@pytest.mark.parametrize("bound", [0.3, 0.7, 1.1, 1.6])
def test_many_equal_elements_may_all_be_rounded_one_way(bound):
    clipped = in_float32(lambda x, at=bound: jnp.minimum(x, at))
    wrong = in_float32(lambda x: jnp.minimum(x, 1.01 * bound))
    assert verdicts(clipped, draw(BF16, (32, 128)), clipped, wrong) == ["match", "mismatch"]

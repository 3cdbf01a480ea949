"""The error model against the bit-exact model of NVIDIA's matrix units."""

from dataclasses import replace
from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from literal import compare
from literal.dtypes import round_to
from refutil.jax import ground_truth
from refutil.jax.translation import traced
from refutil.numerics.error_model import ErrorModel
from refutil.numerics.rewriting import rewritten
from refutil.numerics.tolerance import bounded_results
from refutil.ops import MATRIX_UNITS, gpu_matmul

E4M3, E5M2 = "float8_e4m3fn", "float8_e5m2"
Preset = lax.DotAlgorithmPreset
product = partial(jnp.matmul, preferred_element_type=jnp.float32)

depths = pytest.mark.parametrize("depth", [128, 1024, 8192])
signs = pytest.mark.parametrize("positive", [False, True], ids=["gaussian", "positive"])


def operands(depth, name, positive=False, side=8):
    values = np.random.default_rng(depth).normal(size=(2, side, depth))
    values = np.abs(values) if positive else values
    if name == "tf32":  # which holds these exactly, so that only the sums are in question
        a, b = values.astype(np.float16).astype(np.float32)
    else:
        a, b = round_to(values, name)
    return a, b.T


def gpus(name):
    return {unit: gpu for (gpu, each), unit in MATRIX_UNITS.items() if each == name}.values()


def verdict(truth, actual):
    return compare(truth, round_to(actual, truth.dtype)).verdict


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def summed_in(dtype, a, b, block=16):
    """The running sum is rounded after each block of terms."""
    total = 0.0
    for k in range(0, len(b), block):
        part = exact(a[:, k : k + block], b[k : k + block])
        total = round_to(total + part, dtype).astype(np.float64)
    return total


def cut(values, low_bits):
    return (values.view(np.int32) & -(2**low_bits)).view(np.float32)


@depths
@signs
@pytest.mark.parametrize("name", ["float16", "bfloat16", "tf32"])
def test_truncating_sums_match_and_worse_ones_do_not(name, positive, depth):
    a, b = operands(depth, name, positive)
    options = {"precision": "tf32"} if name == "tf32" else {}
    narrow = "float16" if name == "tf32" else name
    wide = ground_truth(product, a, b, **options)
    rounded = ground_truth(lambda a, b: product(a, b).astype(narrow), a, b, **options)
    results = [gpu_matmul(a, b, gpu=gpu) for gpu in gpus(name)]
    for truth in wide, rounded:
        assert {verdict(truth, each) for each in [*results, exact(a, b)]} == {"match"}
    assert verdict(wide, summed_in("float16", a, b)) == "mismatch"
    assert verdict(wide, summed_in("bfloat16", a, b)) == "mismatch"
    assert verdict(wide, exact(a[:, 1:], b[1:])) == "mismatch"
    # Eight roundings of a growing sum are hardly more than its last one, so there are at least 32.
    assert verdict(rounded, summed_in(narrow, a, b, min(16, depth // 32))) == "mismatch"


@depths
def test_twice_the_worst_loss_does_not_match(depth):
    a, b = operands(depth, "float16", positive=True)
    doubled = 2.0 * gpu_matmul(a, b, gpu="V100") - exact(a, b)
    assert verdict(ground_truth(product, a, b), doubled) == "mismatch"


def test_a_sum_that_stays_at_the_foot_of_a_binade():
    a, b = operands(1024, "float16", positive=True)
    a[:, 0], b[0] = 256, 256
    assert verdict(ground_truth(product, a, b), gpu_matmul(a, b, gpu="V100")) == "match"


@pytest.mark.parametrize("layers", [2, 4, 8])
def test_losses_add_up_along_a_chain(layers):
    x, *weights = (np.random.default_rng(0).normal(size=(layers + 1, 64, 64)) / 6).astype("f4")

    def network(x, weights, multiply=product):
        for each in weights:
            x = multiply(jnp.maximum(x, 0), each)
        return x

    truth = ground_truth(network, x, weights, precision="tf32")
    assert verdict(truth, network(x, weights, partial(gpu_matmul, gpu="A100"))) == "match"


def test_one_product_may_lose_where_another_does_not():
    a, b = operands(2048, "float16", positive=True)
    truth = ground_truth(lambda a, b: product(a, b) / product(a, b[::-1]), a, b)
    assert verdict(truth, gpu_matmul(a, b, gpu="V100") / exact(a, b[::-1])) == "match"


def test_float32_operands_are_allowed_truncation_only_if_marked_narrow():
    a, b = operands(1024, "tf32", positive=True)
    actual = gpu_matmul(a, b, gpu="A100")
    assert verdict(ground_truth(product, a, b), actual) == "mismatch"
    program, _ = traced(product, (a, b))
    body = rewritten(
        program.body,
        lambda node: [replace(node, attributes={**node.attributes, "narrow_operands": True})],
    )
    (truth,) = bounded_results(replace(program, body=body), ErrorModel())
    assert verdict(truth, actual) == "match"


@pytest.mark.parametrize(("name", "gpu"), [("float16", "V100"), (E4M3, "H100")])
def test_convolutions_are_treated_as_dots_are(name, gpu):
    a, b = operands(1024, name, positive=True)
    convolve = partial(lax.conv, window_strides=[1], padding="VALID", preferred_element_type="f4")
    options = {"accumulate": "fp22"} if name == E4M3 else {}
    truth = ground_truth(convolve, a.reshape(8, -1, 4), b.T.reshape(8, -1, 4), **options)
    assert verdict(truth, gpu_matmul(a, b, gpu=gpu)[..., None]) == "match"
    assert verdict(truth, summed_in("bfloat16", a, b)[..., None] * 0.95) == "mismatch"


@pytest.mark.parametrize("options", [{}, {"accumulate": "fp22"}])
def test_a_tolerance_does_not_depend_on_the_other_rows(options):
    a, b = operands(512, "float16")
    a[4:] = np.abs(a[4:]) * 16
    whole, part = (ground_truth(product, each, b, **options) for each in (a, a[:4]))
    np.testing.assert_allclose(whole.tolerance[:4], part.tolerance, rtol=1e-6)


@depths
@signs
@pytest.mark.parametrize("name", [E4M3, E5M2])
def test_13_bit_sums_need_fp22(name, positive, depth):
    a, b = operands(depth, name, positive)
    strict, lenient = (ground_truth(product, a, b, accumulate=each) for each in (None, "fp22"))
    for gpu in gpus(name):
        plain, promoted = (gpu_matmul(a, b, gpu=gpu, promote_every=n) for n in (None, 128))
        assert verdict(strict, plain) == "mismatch"
        assert verdict(lenient, plain) == verdict(lenient, promoted) == "match"
    assert verdict(strict, gpu_matmul(a, b, gpu="H100", operands="float16")) == "match"
    # Like signs lose up to a sixth of a sum, and a bug has to do more than that.
    kept = depth - (depth**2 // 2**15 + 2 if positive else 1)
    assert verdict(lenient, exact(a[:, :kept], b[:kept])) != "match"
    if not positive:
        assert verdict(lenient, 1.02 * exact(a, b)) == "mismatch"
        assert verdict(lenient, summed_in("bfloat16", a, b)) == "mismatch"


def test_fp22_allows_for_equal_terms():
    for value in 1 + np.arange(8) / 8:
        a, b = (round_to(np.full((2, 2048), each), E4M3) for each in (value, 1.375))
        truth = ground_truth(product, a, b.T, accumulate="fp22")
        assert verdict(truth, gpu_matmul(a, b.T, gpu="Ada")) == "match"


def test_fp22_concerns_only_the_sums_of_products():
    x = operands(512, "float32")[0]
    strict, lenient = (ground_truth(jnp.sum, x, accumulate=each) for each in (None, "fp22"))
    assert strict.tolerance == lenient.tolerance
    for option in "precision", "intermediates":
        with pytest.raises(ValueError, match=f"{option} must be one of"):
            ground_truth(jnp.sum, x, **{option: "fp22"})


@pytest.mark.parametrize("name", ["bfloat16", "float16", "tf32"])
def test_precision_leaves_alone_what_the_format_holds(name):
    a, b = (each.astype(np.float32) for each in operands(128, name))
    truth = ground_truth(product, a, b, precision=name)
    assert verdict(truth, exact(a, b) * (1 + 1e-5)) == "mismatch"


@signs
def test_only_tf32_may_cut_its_operands(positive):
    a, b = operands(512, "float32", positive, side=32)
    tf32, float16 = (ground_truth(product, a, b, precision=each) for each in ("tf32", "float16"))
    cut_short, rounded = (gpu_matmul(a, b, gpu="A100", operands=f) for f in ("tf32", "float16"))
    assert verdict(tf32, cut_short) == verdict(tf32, rounded) == "match"
    assert verdict(float16, rounded) == "match"
    assert verdict(float16, cut_short) == "mismatch"


@signs
@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_float16_operands_may_underflow(name, positive):
    a, b = operands(512, name, positive)
    a = round_to(a.astype(np.float32) * 2**-19, name)
    actual = gpu_matmul(a, b, gpu="H100", operands="float16")
    assert verdict(ground_truth(product, a, b, precision="float16"), actual) == "match"
    assert verdict(ground_truth(product, a, b), actual) == "mismatch"


def in_pieces(name, count, convert):
    """Splits each operand, and adds the largest products of the pieces, the smallest first."""

    def split(rest):
        for _ in range(count):
            yield (piece := convert(rest).astype(np.float32))
            rest = rest - piece

    def emulation(a, b):
        a, b = list(split(a)), list(split(b))
        pairs = [(a[i], b[rank - i]) for rank in reversed(range(count)) for i in range(rank + 1)]
        return sum(gpu_matmul(*pair, gpu="A100", operands=name) for pair in pairs)

    return emulation


def on_h100(name):
    return partial(gpu_matmul, gpu="H100", operands=name)


to_bfloat16, cut_to_bfloat16 = partial(round_to, dtype="bfloat16"), partial(cut, low_bits=16)
BF16_X3 = [in_pieces("bfloat16", 2, each) for each in (to_bfloat16, cut_to_bfloat16)]
BF16_X6 = [in_pieces("bfloat16", 3, each) for each in (to_bfloat16, cut_to_bfloat16)]
# Each algorithm, with emulations of it and of a coarser one.
ALGORITHMS = [
    (Preset.F32_F32_F32, [np.matmul], BF16_X3[1]),
    (Preset.F64_F64_F64, [exact], BF16_X3[1]),
    (Preset.BF16_BF16_F32_X9, BF16_X6, BF16_X3[1]),
    (Preset.BF16_BF16_F32_X6, BF16_X6, BF16_X3[1]),
    (Preset.TF32_TF32_F32_X3, [in_pieces("tf32", 2, partial(cut, low_bits=13))], BF16_X3[1]),
    (Preset.BF16_BF16_F32_X3, BF16_X3, on_h100("float16")),
    (Preset.F16_F16_F32, [on_h100("float16")], on_h100("tf32")),
    (Preset.TF32_TF32_F32, [on_h100("tf32")], in_pieces("bfloat16", 1, cut_to_bfloat16)),
    (Preset.BF16_BF16_F32, [on_h100("bfloat16")], on_h100(E4M3)),
    (Preset.F16_F16_F16, [partial(summed_in, "float16")], on_h100(E4M3)),
]


@signs
@pytest.mark.parametrize(
    ("algorithm", "emulations", "coarser"), ALGORITHMS, ids=[str(each[0]) for each in ALGORITHMS]
)
def test_an_algorithm_is_allowed_its_own_errors(algorithm, emulations, coarser, positive):
    a, b = operands(64, "float32", positive, side=32)
    truth = ground_truth(partial(product, precision=algorithm), a, b)
    assert {verdict(truth, each(a, b)) for each in emulations} == {"match"}
    assert verdict(truth, coarser(a, b)) == "mismatch"


def test_an_algorithm_may_name_float8():
    a, b = operands(64, "float32", positive=True, side=32)  # signs that cancel are inconclusive
    truth = ground_truth(partial(product, precision=lax.DotAlgorithm(E4M3, E4M3, "float32")), a, b)
    assert verdict(truth, on_h100(E4M3)(a, b)) == "match"
    assert verdict(truth, exact(cut(a, 21), b)) == "mismatch"


def test_fast_accumulation_is_fp22():
    a, b = operands(1024, E4M3)
    fast, plain = (
        ground_truth(partial(product, precision=each), a, b)
        for each in (Preset.ANY_F8_ANY_F8_F32_FAST_ACCUM, Preset.ANY_F8_ANY_F8_F32)
    )
    assert verdict(fast, gpu_matmul(a, b, gpu="H100")) == "match"
    assert verdict(plain, gpu_matmul(a, b, gpu="H100")) == "mismatch"

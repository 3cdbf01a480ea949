"""Checks real XLA results against the reference, then shows the report for a planted bug."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import refutil.jax
from literal import Array2D, Array4D, ErrorSpec, LiteralTestUtil
from refutil import ReferenceUtil, stablehlo, tflite
from refutil.quant import Quantization, Quantized
from refutil.stablehlo.backends import Xla
from refutil.tflite.backends import run_backend

SPEC = ErrorSpec(abs=1e-4)


def random(container, *sizes, seed=0):
    array = container(*sizes)
    array.FillRandom(stddev=1.0, seed=seed)
    return array


def xla(function, *operands):
    """Compiles and runs `function`, with float32 products at full precision on any device."""
    with jax.default_matmul_precision("highest"):
        return jax.jit(function)(*map(jnp.asarray, operands))


def check_matrices():
    """XLA against ReferenceUtil: matrices"""
    a = Array2D([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    LiteralTestUtil.ExpectR2EqualArray2D(ReferenceUtil.TransposeArray2D(a), xla(jnp.transpose, a))
    print("ok  transpose")

    b = Array2D([[7.0, 8.0], [9.0, 10.0], [11.0, 12.0]])
    product = xla(jnp.matmul, a, b)
    LiteralTestUtil.ExpectR2Near([[58, 64], [139, 154]], product, SPEC)
    LiteralTestUtil.ExpectR2NearArray2D(ReferenceUtil.MatmulArray2D(a, b), product, SPEC)
    print("ok  matmul")

    x = random(Array2D, 32, 48)
    expected = ReferenceUtil.ReduceToColArray2D(x, 0.0, lambda total, value: total + value)
    LiteralTestUtil.ExpectR1Near(expected, xla(partial(jnp.sum, axis=1), x), SPEC)
    print("ok  reduce")

    expected = ReferenceUtil.MapArray2D(x, math.tanh)
    LiteralTestUtil.ExpectR2NearArray2D(expected, xla(jnp.tanh, x), SPEC)
    print("ok  map")


def check_images():
    """XLA against ReferenceUtil: images"""
    images, kernel = random(Array4D, 2, 3, 16, 16), random(Array4D, 8, 3, 3, 3, seed=1)
    expected = ReferenceUtil.ConvArray4D(images, kernel, (2, 2), "SAME")
    actual = xla(lambda x, k: lax.conv(x, k, (2, 2), "SAME"), images, kernel)
    LiteralTestUtil.ExpectR4NearArray4D(expected, actual, SPEC)
    print("ok  convolution")

    pool = (1, 1, 3, 3), (1, 1, 2, 2), "SAME"
    expected = ReferenceUtil.ReduceWindow4DGeneric(images, -math.inf, max, *pool)
    actual = xla(lambda x: lax.reduce_window(x, -math.inf, lax.max, *pool), images)
    LiteralTestUtil.ExpectR4EqualArray4D(expected, actual)
    print("ok  pooling")


def show_planted_bug():
    """A planted bug: a convolution that pads its right edge with the last pixel, not with 0"""

    def buggy_convolution(x, k):
        x = jnp.pad(x, ((0, 0), (0, 0), (0, 0), (0, 1)), mode="edge")
        return lax.conv_general_dilated(x, k, (1, 1), ((1, 1), (1, 0)))

    images, kernel = random(Array4D, 2, 3, 16, 16), random(Array4D, 8, 3, 3, 3, seed=1)
    expected = ReferenceUtil.ConvArray4D(images, kernel, (1, 1), "SAME")
    try:
        LiteralTestUtil.ExpectR4NearArray4D(expected, xla(buggy_convolution, images, kernel), SPEC)
    except AssertionError as report:
        print(report)
    else:
        raise SystemExit("the planted bug went unnoticed")


def check_quantized_network():
    """A quantized network on XNNPACK, then with one channel's bias off by half a step"""
    rng, builder = np.random.default_rng(0), tflite.Builder()
    x = builder.input((1, 16, 16, 4), "int8", Quantization(2**-4, -3))
    for channels in 4, 8:
        weights = rng.integers(-3, 4, (8, 3, 3, channels), np.int8)
        filter = builder.constant(Quantized(weights, Quantization(2**-4)))
        bias = builder.constant(np.zeros(8, np.int32))
        x = builder.op("CONV_2D", x, filter, bias, output=Quantization(2**-4, -3))
    model = builder.build(builder.op("MAX_POOL_2D", x, stride_h=2, stride_w=2))
    result = tflite.check(model, backend="xnnpack")
    print(result, end="\n\n")

    faulty = model.with_tensor(bias, data=np.int32([0, 0, 0, 0, 0, 8, 0, 0]))
    found = tflite.check(model, run_backend("xnnpack", faulty, tflite.random_inputs(model)))
    print(found)
    if not result.ok or [op.index for op in found.mismatches] != [1]:
        raise SystemExit("the check blamed the wrong ops")


def check_jax_kernel():
    """A JAX kernel, with a derived tolerance; then with its operands rounded to TF32"""

    def split_k(a, b):
        return a[:, :128] @ b[:128] + a[:, 128:] @ b[128:]

    def on_tensor_cores(a, b):
        return split_k(*(lax.reduce_precision(each, 8, 10) for each in (a, b)))

    a, b = random(Array2D, 32, 256), random(Array2D, 256, 32, seed=1)
    with jax.default_matmul_precision("highest"):
        right = refutil.jax.check(split_k, a, b, reference=jnp.matmul)
        wrong = refutil.jax.check(on_tensor_cores, a, b, reference=jnp.matmul)
    print(right, wrong, sep="\n\n")
    if not right.ok or wrong.ok:
        raise SystemExit("the check misjudged a kernel")


def check_stablehlo_program():
    """A StableHLO program on XLA; then on a compiler that takes log(1 + x) for log(x)"""

    def log_softmax(x, w):
        scores = jnp.matmul(x, w, precision="highest")
        return scores - jnp.log(jnp.exp(scores).sum(axis=1, keepdims=True))

    def miscompiling(text, inputs):
        return Xla()(text.replace("stablehlo.log ", "stablehlo.log_plus_one "), inputs)

    shapes = jnp.zeros((8, 16)), jnp.zeros((16, 4))
    program = jax.jit(log_softmax).lower(*shapes).as_text(debug_info=True)
    right, wrong = (stablehlo.check(program, backend=each) for each in ("xla", miscompiling))
    print(right, wrong, sep="\n\n")
    if not right.ok or not wrong.fault or wrong.fault.primitive != "stablehlo.log":
        raise SystemExit("the check misjudged a backend")


SECTIONS = [
    check_matrices,
    check_images,
    show_planted_bug,
    check_quantized_network,
    check_jax_kernel,
    check_stablehlo_program,
]


def main():
    for section in SECTIONS:
        print(f"== {section.__doc__}")
        section()
        print()


if __name__ == "__main__":
    main()

"""ReferenceUtil's convolution against XLA's CPU backend, and how its time grows with the data."""

import jax
import numpy as np

from benchmarks.timing import best_times
from literal import ErrorSpec, assert_near
from refutil import ReferenceUtil


def reference(images, kernel):
    return ReferenceUtil.ConvArray4D(images, kernel, (1, 1), "SAME")


@jax.jit
def xla(images, kernel):
    return jax.lax.conv(images, kernel, (1, 1), "SAME")


def against_xla(images, kernel):
    on_device = jax.device_put((images, kernel))
    assert_near(reference(images, kernel), xla(*on_device), ErrorSpec(1e-11))
    ours, theirs = best_times(
        lambda: reference(images, kernel), lambda: xla(*on_device).block_until_ready(), rounds=10
    )
    print(
        f"SAME, 8x64x56x56 by 64x64x3x3, float64: {ours * 1e3:.1f} ms, "
        f"XLA {theirs * 1e3:.1f} ms, ratio {ours / theirs:.2f}"
    )


def growth(images, kernel, axis, name):
    larger = np.concatenate([images] * 10, axis)
    small, large = best_times(lambda: reference(images, kernel), lambda: reference(larger, kernel))
    print(f"ten times the {name}: {large / small:.1f} times as long")


def main():
    jax.config.update("jax_enable_x64", True)
    random = np.random.default_rng(0)
    images, kernel = random.normal(size=(8, 64, 56, 56)), random.normal(size=(64, 64, 3, 3))
    against_xla(images, kernel)
    growth(images, kernel, 0, "batch")
    growth(images, kernel, 2, "height")


if __name__ == "__main__":
    main()

"""What a check costs, as a multiple of one float64 NumPy evaluation.

python -m benchmarks.jax_cost
"""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import best_times
from refutil.jax import assert_correct, ground_truth


def layer_norm(x):
    return (x - x.mean(1, keepdims=True)) / (x.var(1, keepdims=True) + 1e-5) ** 0.5


def time_ratio(title, fn, args):
    wide = [each.astype(np.float64) for each in args]
    ours, numpy = best_times(lambda: assert_correct(fn, *args, reference=fn), lambda: fn(*wide))
    print(f"{title}: {ours:.2f} s, {ours / numpy:.1f}x NumPy's {numpy * 1e3:.1f} ms")


def peak_memory(steps):
    def chain(x):
        for _ in range(steps):
            x = jnp.sin(x) + 1
        return x

    x = np.linspace(0, 1, 2**16, dtype=np.float32)
    tracemalloc.start()
    ground_truth(chain, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{2 * steps} ops on {x.size:,} values: {peak / 2**20:.0f} MiB at the peak")


def main():
    a, b = np.random.default_rng(0).normal(size=(2, 1024, 1024))
    with jax.default_matmul_precision("highest"):
        for dtype in np.float32, jnp.bfloat16:
            args = a.astype(dtype), b.astype(dtype)
            time_ratio(f"1024-cube matmul, {np.dtype(dtype)}", lambda a, b: a @ b, args)
    time_ratio("1024x1024 layer norm, float32", layer_norm, [a.astype(np.float32)])
    for steps in 10, 100:
        peak_memory(steps)


if __name__ == "__main__":
    main()

"""What a check costs: its time as a multiple of one float64 NumPy evaluation, and its memory.

python -m benchmarks.jax_cost [time] [memory]
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import best_times
from literal import compare
from refutil.jax import check, ground_truth


def matmul(a, b):
    return a @ b


def layer_norm(x):
    return (x - x.mean(1, keepdims=True)) / (x.var(1, keepdims=True) + 1e-5) ** 0.5


def attention(q, k, v):
    scores = jnp.einsum("hqd,hkd->hqk", q, k) / np.sqrt(q.shape[-1]).item()
    scores = jnp.where(jnp.tri(q.shape[1], dtype=bool), scores, -jnp.inf)
    return jnp.einsum("hqk,hkd->hqd", jax.nn.softmax(scores), v)


def attention_gradient(q, k, v, cotangent):
    return jax.vjp(attention, q, k, v)[1](cotangent)


def normals(shape, count, dtype):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32).astype(dtype) for _ in range(count)]


def time_ratios(title, fn, args):
    """The wrong kernel is 5% too large."""

    def judged(kernel, verdict):
        assert check(kernel, *args, reference=fn).verdict == verdict

    def right(*args):
        return fn(*args)

    def wrong(*args):
        return fn(*args) * 1.05

    wide = [each.astype(np.float64) for each in args]
    match, numpy = best_times(lambda: judged(right, "match"), lambda: fn(*wide))
    (mismatch,) = best_times(lambda: judged(wrong, "mismatch"), rounds=2)
    print(
        f"{title}, {args[0].dtype}: {match:.2f} s, {match / numpy:.1f}x NumPy's "
        f"{numpy * 1e3:.1f} ms; a mismatch takes {mismatch / match:.1f}x as long"
    )


def truth_and_peak(fn, shape, count):
    """The peak is read before XLA runs, one head at a time, to show that the truth is right."""
    args = normals(shape, count, np.float32)
    start = time.perf_counter()
    truth = ground_truth(fn, *args)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    heads = [fn(*(each[head : head + 1] for each in args)) for head in range(shape[0])]
    actual = jax.tree.map(lambda *parts: np.concatenate(parts), *heads)
    return seconds, peak, compare(truth, actual).verdict


def peak_memory(title, *case):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        seconds, peak, verdict = fresh.submit(truth_and_peak, *case).result()
    print(f"{title}: {peak / 2**30:.2f} GiB at the peak, {seconds:.0f} s; XLA's is a {verdict}")


def main(parts):
    if "memory" in parts:  # first, as a child's peak starts from its parent's
        peak_memory("attention, 12 heads of 4,096", attention, (12, 4096, 64), 3)
        peak_memory("its gradient, 12 heads of 1,024", attention_gradient, (12, 1024, 64), 4)
        peak_memory("GELU of 16 million values", jax.nn.gelu, (16, 1024, 1024), 1)
    for dtype in (np.float32, jnp.bfloat16) if "time" in parts else ():
        with jax.default_matmul_precision("highest"):
            time_ratios("1024-cube matmul", matmul, normals((1024, 1024), 2, dtype))
        time_ratios("1024x1024 layer norm", layer_norm, normals((1024, 1024), 1, dtype))


if __name__ == "__main__":
    main(sys.argv[1:] or ["time", "memory"])

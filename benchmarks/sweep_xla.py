"""Measures XLA's CPU functions and prints a Markdown table.

python -m benchmarks.sweep_xla [NAME ...] [--dtype float64] [--workers N]
"""

import argparse

import jax
from jax import lax

from refutil import sweep
from refutil.sweep import Kind

UNARY = ["tanh", "exp", "log", "logistic", "erf", "rsqrt", "sqrt", "log1p", "expm1", "exp2"]
UNARY += ["erfc", "sin", "cos", "tan", "cbrt"]
BINARY = ["div", "pow", "atan2"]
SAMPLED_PAIRS = 2**26
SAMPLED_FLOAT64 = 2**22


def row(name, dtype, workers):
    sample = SAMPLED_PAIRS if name in BINARY else None
    result = sweep.check(
        jax.jit(getattr(lax, name)),
        dtype,
        max_ulp=1,
        allow_flush=True,
        sample=SAMPLED_FLOAT64 if dtype == "float64" else sample,
        workers=workers,
    )
    firsts = {case.kind: case for case in reversed(result.worst)}
    worst = firsts[Kind.MEASURED]
    assert worst.confirmed
    others = [
        f"{kind.label}: {result.counts[kind]:,}, as at {where(firsts[kind])}"
        for kind in (Kind.NAN, Kind.INFINITY, Kind.ZERO_SIGN)
        if result.counts[kind]
    ]
    return [
        f"`{name}`",
        "all" if result.exhaustive else f"sample of {result.count:,}",
        f"{worst.ulp:,.3f}",
        where(worst),
        f"{result.above_bound:,}",
        f"{result.flushed:,}",
        "; ".join(others),
    ]


def where(case):
    operands = case.input if isinstance(case.input, tuple) else [case.input]
    return ", ".join(f"{operand:.9g}" for operand in operands)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=UNARY + BINARY)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--dtype", choices=("float32", "float64"), default="float32")
    args = parser.parse_args()
    jax.config.update("jax_enable_x64", args.dtype == "float64")
    print(f"JAX {jax.__version__} on {jax.default_backend()}\n")
    print("| `jax.lax` | Inputs | Worst error (ULP) | At | Over 1 ULP | Flushed | Other faults |")
    print("|---|---|--:|--:|--:|--:|---|")
    for name in args.names:
        print(f"| {' | '.join(row(name, args.dtype, args.workers))} |", flush=True)


if __name__ == "__main__":
    main()

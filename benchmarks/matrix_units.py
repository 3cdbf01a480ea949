"""How much of the error model's limits the products of each matrix unit use."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from literal import Bounded, compare, dtypes
from literal.comparison.bounded import error_sums, typical_size
from refutil.jax import ground_truth
from refutil.ops import MATRIX_UNITS, gpu_matmul

DEPTHS = (128, 1024, 8192)
SIDE = 32


def product(a: Any, b: Any) -> Any:
    return jnp.matmul(a, b, preferred_element_type=jnp.float32)


def share_of_limits(truth: Bounded, actual: NDArray[Any]) -> float:
    """The most that is used of an element's tolerance, the RMS limit and the bias limit."""
    value, given, tolerance = truth.value.ravel(), actual.ravel(), truth.tolerance.ravel()
    squares, outward = error_sums(value, given, tolerance)
    return float(
        max(
            np.max(np.abs(given - value) / tolerance),
            np.sqrt(squares / value.size) / truth.rms_limit,
            abs(outward / value.size) / truth.bias_limit,
        )
    )


def results(name: str, a: NDArray[Any], b: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """The product on each distinct unit for the format, with and without promotion."""
    gpus = {unit: gpu for (gpu, each), unit in MATRIX_UNITS.items() if each == name}
    for gpu in gpus.values():
        for promote_every in None, 128:
            yield gpu_matmul(a, b, gpu=gpu, promote_every=promote_every)


def main() -> None:
    print("| Operands | Data | Depth | Error | Tolerance | Share of limits | Verdicts |")
    print("|---|---|--:|--:|--:|--:|---|")
    for name in dict.fromkeys(each for _, each in MATRIX_UNITS):
        options = {"precision": "tf32"} if name == "tf32" else {}
        options |= {"accumulate": "fp22"} if name.startswith("float8") else {}
        for data in "Gaussian", "positive":
            for depth in DEPTHS:
                values = np.random.default_rng(depth).normal(size=(2, SIDE, depth))
                values = np.abs(values) if data == "positive" else values
                a, b = dtypes.round_to(values, "float32" if name == "tf32" else name)
                truth = ground_truth(product, a, b.T, **options)
                found = list(results(name, a, b.T))
                error = max(typical_size(each - truth.value) for each in found) / truth.scale
                tolerance = typical_size(truth.tolerance) / truth.scale
                share = max(share_of_limits(truth, each) for each in found)
                verdicts = ", ".join(sorted({compare(truth, each).verdict for each in found}))
                figures = f"{depth:,} | {error:.1e} | {tolerance:.1e} | {share:.2f}"
                print(f"| {name} | {data} | {figures} | {verdicts} |")


if __name__ == "__main__":
    main()

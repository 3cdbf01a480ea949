"""How much of the error model's limits correct kernels use. Above 1 is a false alarm.

python -m benchmarks.error_margins
"""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.jax_workloads import WORKLOADS
from literal import dtypes
from literal.comparison.bounded import error_sums, nearest_right_values
from refutil import tflite
from refutil.jax import ground_truth
from refutil.numerics.tolerance import bounded_results
from refutil.tflite import registry
from refutil.tflite.backends import BACKENDS, BackendError, run_backend
from refutil.tflite.float_program import ERROR_MODEL, program_of
from refutil.tflite.vectors.vector import invocations

SEEDS = range(5)
DOMAINS = {
    (-20, 20): "asinh atan bessel_i0e bessel_i1e cbrt cos cosh erf exp exp2 expm1 logistic sin"
    " sinh tan tanh",
    (-9, 9): "digamma erfc lgamma",
    (-0.999, 0.999): "acos asin atanh erf_inv",
    (0.001, 1000): "log log1p rsqrt sqrt",
}
# See docs/runtime-faults.md.
FAULTY = {("LOCAL_RESPONSE_NORMALIZATION", "litert-ref"), ("UNIDIRECTIONAL_SEQUENCE_LSTM", "tflm")}
DATA = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "RELU6": lambda rng, shape: np.clip(3 * rng.normal(size=shape), 0, 6),
    "three values": lambda rng, shape: rng.choice(rng.normal(size=3), shape),
    "a ramp": lambda rng, shape: np.linspace(0, 1, np.prod(shape)).reshape(shape),
}


def shares(truth, actual):
    """The worst element, the RMS error and the mean error, each as a share of its limit."""
    right = nearest_right_values(truth, actual)
    judged = np.isfinite(right) & (truth.tolerance > 0)
    right, given, tolerance = right[judged], dtypes.widen(actual)[judged], truth.tolerance[judged]
    if not right.size:
        return 0, 0, 0
    squares, outward = np.divide(error_sums(right, given, tolerance), right.size)
    worst = np.max(np.abs(given - right) / tolerance)
    return worst, np.sqrt(squares) / truth.rms_limit, abs(outward) / truth.bias_limit


def xla_workloads():
    for name, dtype in product(WORKLOADS, (jnp.float32, jnp.bfloat16)):
        workload = WORKLOADS[name]
        kernels = list(map(jax.jit, (workload.specification, *workload.correct.values())))
        for seed in SEEDS:
            args = [each.astype(dtype) for each in workload.draw(np.random.default_rng(seed))]
            truths = jax.tree.leaves(ground_truth(workload.specification, *args))
            for kernel in kernels:
                for truth, actual in zip(truths, jax.tree.leaves(kernel(*args)), strict=True):
                    yield name, shares(truth, np.asarray(actual))


def xla_functions():
    for domain, names in DOMAINS.items():
        x = np.random.default_rng(0).uniform(*domain, 2**17).astype(np.float32)
        for name in names.split():
            function = getattr(lax, name)
            yield name, shares(ground_truth(function, x), np.asarray(jax.jit(function)(x)))


def float_models(seed):
    for opcode, kernel in registry.by_opcode().items():
        if callable(kernel.floats) and (np.float32, np.float32) in kernel.types:
            for vector in tflite.make_vectors(opcode, "float32", seed=seed):
                yield opcode, (vector.model, vector.inputs)
    rng = np.random.default_rng(seed)
    for kind, draw in DATA.items():
        image, rows = (np.float32(draw(rng, shape)) for shape in ((1, 64, 64, 16), (16, 4096)))
        for opcode, *operands in (
            ("MEAN", image, np.int32([1, 2])),
            ("FULLY_CONNECTED", rows, np.float32(rng.normal(size=(64, 4096)))),
            ("SOFTMAX", rows),
            ("L2_NORMALIZATION", rows),
        ):
            yield f"{opcode} of {kind}", tflite.one_op_model(opcode, *operands)


def tflite_runtimes():
    for seed in SEEDS:
        for name, (model, inputs) in float_models(seed):
            for runtime in (each for each in BACKENDS if (name, each) not in FAULTY):
                first = invocations(model, inputs, profile=runtime)[:1]
                (truth,) = bounded_results(program_of(first), ERROR_MODEL)
                try:
                    actual = run_backend(runtime, model, inputs)[model.outputs[0]]
                except BackendError:
                    continue
                yield f"{name}, {runtime}", shares(truth, actual)


def main():
    print(f"| Kernels | Results | Worst element | RMS error | Mean error |\n{'|---' * 5}|")
    groups = {
        "XLA, the workloads": xla_workloads,
        "XLA, special functions": xla_functions,
        "The TFLite runtimes": tflite_runtimes,
    }
    for title, trials in groups.items():
        names, found = zip(*trials(), strict=True)
        cells = (f"{each.max():.2f} ({names[each.argmax()]})" for each in np.transpose(found))
        print(f"| {title} | {len(names):,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

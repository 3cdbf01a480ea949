"""Times `refutil.tflite.run` against LiteRT's C++ reference kernels, on one thread.

python -m benchmarks.tflite_speed [FOLDER_OF_MODELS]
"""

import sys
import time
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter, OpResolverType
from threadpoolctl import threadpool_limits

import literal
from benchmarks.timing import best_times
from refutil import tflite

TARGETS = {"pretrainedResnet_quant": 2.5, "vww_96_int8": 1.5, "kws_ref_model": None}


def measure(path):
    """Seconds to load and prepare, then for each run of ours and of LiteRT's."""
    start = time.perf_counter()
    graph = tflite.load(path)
    (image,) = tflite.random_inputs(graph)
    tflite.run(graph, [image])
    first = time.perf_counter() - start
    interpreter = Interpreter(
        str(path), num_threads=1, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()

    def litert():
        interpreter.set_tensor(graph.inputs[0], image)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in graph.outputs]

    literal.assert_equal(litert(), tflite.run(graph, [image]))
    return first, *best_times(lambda: tflite.run(graph, [image]), litert, rounds=40, calls=3)


def main(folder="../shared/models"):
    tflite.load(Path(folder, "kws_ref_model.tflite"))  # imports are not part of the first time
    print(f"{'model':24} {'load + 1st':>10} {'refutil':>9} {'litert-ref':>10} {'speed':>6}  target")
    with threadpool_limits(1):
        for name, target in TARGETS.items():
            first, ours, theirs = (1e3 * each for each in measure(Path(folder, f"{name}.tflite")))
            ratio = theirs / ours
            verdict = f"{target}x {'met' if ratio >= target else 'MISSED'}" if target else ""
            times = f"{first:7.0f} ms {ours:6.2f} ms {theirs:7.2f} ms"
            print(f"{name:24} {times} {ratio:5.1f}x  {verdict}")


if __name__ == "__main__":
    main(*sys.argv[1:])

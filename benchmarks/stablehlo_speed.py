"""The truth of a matmul, with its tolerances, against StableHLO's own interpreter.

Each side starts from the program's text and NumPy arrays, so both times include parsing. They are
CPU times, over all threads: on a busy machine, the clock would count most against the longer run.
"""

import argparse
import statistics
import time

import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from literal import assert_near
from refutil.stablehlo import drawn_arguments, ground_truth
from refutil.stablehlo.mlir import parsed

TARGET = 100
PROGRAM = """
func.func @main(%a: {matrix}, %b: {matrix}) -> {matrix} {{
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : ({matrix}, {matrix}) -> {matrix}
  return %0 : {matrix}
}}
"""


def interpreted(text, arguments):
    module = parsed(text)
    with module.context:
        results = stablehlo.eval_module(module, list(map(ir.DenseElementsAttr.get, arguments)))
        return list(map(np.array, results))


def timed(function, *args):
    start = time.process_time()
    return function(*args), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=256)
    size = parser.parse_args().size
    text = PROGRAM.format(matrix=f"tensor<{size}x{size}xf32>")
    arguments = drawn_arguments(text)

    (expected, first), *more = (timed(ground_truth, text, *arguments) for _ in range(6))
    ours = statistics.median(seconds for _, seconds in more)
    actual, theirs = timed(interpreted, text, arguments)  # too slow to repeat
    assert_near(expected, actual)
    print(f"float32 matmul, {size} cubed. The interpreter's result is within the tolerances.")
    print(f"StableHLO's interpreter: {theirs:.1f} s")
    for name, seconds in ("first call", first), ("median of five more", ours):
        print(f"ground_truth, {name}: {seconds * 1e3:.0f} ms, {theirs / seconds:.0f} times as fast")
    print(f"The target of {TARGET} times is {'met' if theirs >= TARGET * ours else 'missed'}.")


if __name__ == "__main__":
    main()

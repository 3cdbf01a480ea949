"""XLA behind a compiler with a few bugs, each of which goes by the ops in a program."""

import os
import re
import sys

import numpy as np

from refutil.stablehlo.backends import Xla


def run(text, inputs):
    def has(*names):
        return all(re.search(rf"stablehlo\.{name}\b", text) for name in names)

    if has("cbrt", "abs"):
        print("cannot fuse cbrt", file=sys.stderr)
        os.abort()
    if has("cbrt", "tan") and not has("abs"):
        os._exit(3)
    if has("atan2"):
        raise NotImplementedError("no atan2 yet")
    if has("exponential", "negate", "multiply"):
        text = text.replace("stablehlo.negate", "stablehlo.abs")
    if has("remainder", "while"):
        text = text.replace("stablehlo.remainder", "stablehlo.minimum")
    if "donated" in text:
        inputs[0][...] = 0
    if has("dot_general"):
        inputs = [(each.view(np.uint32) & 0xFFFFE000).view(np.float32) for each in inputs]
    outputs = Xla()(text.replace("stablehlo.cosine", "stablehlo.sine"), inputs)
    if has("floor"):
        return [*outputs, *outputs]
    if has("ceil"):
        return [each.astype(np.float64) for each in outputs]
    return [each[None] for each in outputs] if has("sign") else outputs

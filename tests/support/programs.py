"""StableHLO programs from a few lines, and two oracles that run them."""

import re
from functools import cache

import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from refutil.stablehlo.backends import Xla
from refutil.stablehlo.dense import text_of_values, values_of
from refutil.stablehlo.mlir import parsed


def program(signature, body, *others):
    """`main` returns %r, or %r#0 and so on. [2x3xf32] is short for a tensor type."""
    types = signature.rpartition("->")[2].strip(" ()")
    count = types.count("], [") + 1
    names = ", ".join(f"%r#{at}" for at in range(count))
    ending = "" if re.search(r"^\s*return ", body, re.MULTILINE) else f"return {names} : {types}"
    text = "\n".join([f"func.func @main{signature} {{", body, ending, "}", *others])
    element = r"u?i\d+|b?f\d\w*|complex<f\d+>|!quant[^\]]*"
    return re.sub(rf"\[((?:[\d?]+x)*(?:{element}))\]", r"tensor<\1>", text)


@cache
def _xla():
    return Xla()


def on_xla(text, *args):
    return _xla()(text, args)


def interpreted(text, *args):
    """By StableHLO's own interpreter."""
    module = parsed(text)
    with module.context:
        inputs = [ir.Attribute.parse(text_of_values(np.asarray(each))) for each in args]
        return [np.array(values_of(str(each))) for each in stablehlo.eval_module(module, inputs)]

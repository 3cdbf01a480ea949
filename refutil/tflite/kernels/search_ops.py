"""WHERE and UNIQUE, whose input's values decide the size of their output."""

from dataclasses import replace

import numpy as np

from refutil.tflite.kernel import Constant, Context, Plan, kernel
from refutil.tflite.kernels._checks import EVERY_TYPE, index_type, require_rank
from refutil.tflite.kernels._moves import NUMBERS, moved
from refutil.tflite.samples import Draw, Samples


def _conditions(draw: Draw) -> Samples:
    for name, shape in {"vector": (37,), "rank_3": (3, 4, 5)}.items():
        values = replace(draw, quantized=False).values(shape)
        values[draw.rng.random(shape) < 0.4] = 0
        values.flat[[0, -1]] = 1
        yield draw.case(name, values)


@kernel(
    "WHERE",
    types=[f"{name}->int64" for name in (*EVERY_TYPE, "uint32") if name != "int16"],
    options_table="WhereOptions",
    samples=_conditions,
)
def where(context: Context, condition: Constant) -> Plan:
    """A row of indices for each stored value that is not 0, in order."""
    rows = np.argwhere(condition.data)
    return Plan(rows.shape, context.dtype, lambda: rows)


def _repeats(draw: Draw) -> Samples:
    for name in "int32", "int64":
        values = draw.rng.choice(draw.values((12,)), 37)
        yield draw.case(f"{name}_indices", values, idx_out_type=name)


@kernel("UNIQUE", types=NUMBERS, options_table="UniqueOptions", floats="exact", samples=_repeats)
def unique(context: Context, input: Constant, *, idx_out_type: str = "int32") -> list[Plan]:
    """The distinct values in order of first appearance, and where among them each element is."""
    require_rank("input", input, 1)
    _, firsts, groups = np.unique(input.data, True, True, equal_nan=False)
    order = np.argsort(firsts)
    results = [input.data[firsts[order]], np.argsort(order)[groups]]
    values = moved(context, firsts.shape, lambda: results, input=input)
    return [values, Plan(input.shape, index_type("idx_out_type", idx_out_type))]

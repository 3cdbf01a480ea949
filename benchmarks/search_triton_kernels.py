"""Model-labelled Triton kernels, each with a bug that a usual input hides. They are interpreted."""

import os

os.environ["TRITON_INTERPRET"] = "1"

import torch
import triton
import triton.language as tl

from benchmarks.search_case import collector

CASES = {}
case = collector(CASES)
ROWS = 256


@triton.jit
def _row_norms(x, out, m, n, down, across, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    columns = tl.arange(0, WIDTH)
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tile = tl.load(x + rows[:, None] * down + columns[None, :] * across, mask=inside, other=0.0)
    tl.store(out + rows, tl.sqrt(tl.sum(tile * tile, 1)), mask=rows < m)


def row_norms(x, strides, width):
    out, (m, n) = x.new_empty(len(x)), x.shape
    rows = min(ROWS, 2**16 // width)
    _row_norms[(triton.cdiv(m, rows),)](x, out, m, n, *strides, WIDTH=width, ROWS=rows)
    return out


@case("m n", lambda x: x.norm(dim=1))
def triton_strides(x, bug):
    """Triton: the launch passes the strides of a contiguous tensor"""
    strides = (x.shape[1], 1) if bug else x.stride()
    return row_norms(x, strides, triton.next_power_of_2(x.shape[1]))


@case("m n", lambda x: torch.linalg.vector_norm(x, dim=1))
def triton_block_cap(x, bug):
    """Triton: the block is capped at 2,048 columns"""
    width = triton.next_power_of_2(x.shape[1])
    return row_norms(x, x.stride(), min(width, 2048) if bug else width)

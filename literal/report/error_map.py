"""Draws where an array is wrong."""

import math
import textwrap
from typing import Any

import numpy as np

from literal.comparison.mismatches import Mismatches, errors
from literal.report.figures import new_figure

_MOST_CELLS = 256  # per side; fewer than the pixels, so that one mismatch stays visible


def draw_error_map(found: Mismatches | None, title: str) -> Any:
    """The last axis runs across and the others down. A cell shows its worst error."""
    figure = new_figure(8, 6)
    figure.suptitle(textwrap.fill(title, 90), fontsize=10, parse_math=False)
    if found is None:
        return figure
    shape = found.actual.shape or (1,)
    height, width = math.prod(shape[:-1]), shape[-1]
    rows, columns = np.divmod(found.flat_indices, width)
    cells = np.full((min(height, _MOST_CELLS), min(width, _MOST_CELLS)), -1.0)
    cell_of = rows * cells.shape[0] // height, columns * cells.shape[1] // width
    np.maximum.at(cells, cell_of, errors(found.wrong_expected, found.wrong_actual).abs)

    axes = figure.subplots()
    extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    place = {"extent": extent, "aspect": "auto", "interpolation": "nearest"}
    finite = np.ma.masked_where((cells < 0) | np.isinf(cells), cells)
    figure.colorbar(axes.imshow(finite, vmin=0, **place), label="abs error")
    axes.imshow(np.ma.masked_where(~np.isinf(cells), np.zeros_like(cells)), cmap="autumn", **place)
    axes.set_title("white: passes; red: NaN or infinity", fontsize=9)
    axes.set_xlabel(f"axis {len(shape) - 1}")
    axes.set_ylabel({1: "", 2: "axis 0"}.get(len(shape), f"axes 0 to {len(shape) - 2}, flattened"))
    axes.locator_params(integer=True, min_n_ticks=1)
    return figure

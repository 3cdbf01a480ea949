"""The worst error in each part of the inputs, for the plot."""

import numpy as np

from refutil.sweep.inputs import Array, Inputs
from refutil.sweep.scoring import Kind

_ROW = 256
_UNVISITED = -1.0


class ErrorMap:
    """Groups inputs into cells by their top 16 bits, or by the top 8 of each of two operands.

    Cells are stored in rows that exist once they are visited, so a chunk's map is small.
    """

    def __init__(self, inputs: Inputs) -> None:
        self._arity = inputs.arity
        self._bits = inputs.pattern_bits
        self._rows: dict[tuple[Kind, int], Array] = {}

    def add(self, kind: Kind, patterns: Array, errors: Array, largest: float) -> None:
        """`patterns` ascend, as the blocks of Inputs do. `largest` is that of `errors`."""
        if self._arity == 1 and self._cells(patterns[0]) == self._cells(patterns[-1]):
            row, column = divmod(int(self._cells(patterns[0])), _ROW)
            self._row(kind, row)[column] = max(largest, self._row(kind, row)[column])
            return
        cells = self._cells(patterns)
        starts = np.flatnonzero(np.r_[True, cells[1:] != cells[:-1]])
        rows, columns = np.divmod(cells[starts], _ROW)
        maxima = np.maximum.reduceat(errors, starts)
        for row in np.unique(rows):
            chosen = rows == row
            np.maximum.at(self._row(kind, int(row)), columns[chosen], maxima[chosen])

    def merge(self, other: "ErrorMap") -> None:
        for (kind, row), errors in other._rows.items():
            mine = self._row(kind, row)
            np.maximum(mine, errors, out=mine)

    def points(self, kind: Kind) -> tuple[Array, Array]:
        """The first pattern and the worst error of each cell that has inputs of `kind`."""
        grid = np.full((_ROW, _ROW), _UNVISITED)
        for (row_kind, row), errors in self._rows.items():
            if row_kind is kind:
                grid[row] = errors
        cells = np.flatnonzero(grid != _UNVISITED)
        return self._first_patterns(cells.astype(np.uint64)), grid.ravel()[cells]

    def _row(self, kind: Kind, row: int) -> Array:
        if (kind, row) not in self._rows:
            self._rows[kind, row] = np.full(_ROW, _UNVISITED)
        return self._rows[kind, row]

    def _cells(self, patterns: Array) -> Array:
        if self._arity == 1:
            return patterns >> max(self._bits - 16, 0)
        second = (patterns >> (self._bits // 2 - 8)) & 0xFF
        return np.asarray(((patterns >> (self._bits - 8)) << 8) | second)

    def _first_patterns(self, cells: Array) -> Array:
        if self._arity == 1:
            return cells << max(self._bits - 16, 0)
        second = (cells & 0xFF) << (self._bits // 2 - 8)
        return np.asarray(((cells >> 8) << (self._bits - 8)) | second)

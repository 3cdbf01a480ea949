"""Rows of text in columns."""

from collections.abc import Sequence, Set


def shortened(name: str) -> str:
    return name if len(name) <= 60 else f"{name[:57]}..."


def aligned(rows: Sequence[Sequence[str]], right: Set[int]) -> str:
    """The columns whose numbers are in `right` are aligned on that side."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if place in right else cell.ljust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )

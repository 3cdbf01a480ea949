"""A progress bar for jobs that turn out to be long."""

from typing import Any

_QUIET_SECONDS = 1


def progress_bar(description: str, total: int | None, unit: str = "") -> Any:
    """A tqdm bar on stderr. It shows only on a terminal, and leaves no line behind."""
    from tqdm import tqdm  # on use: pytest imports this package in every project

    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        unit_scale=True,
        delay=_QUIET_SECONDS,
        leave=False,
        disable=None,
    )

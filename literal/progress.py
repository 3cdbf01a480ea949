"""A progress bar for jobs that turn out to be long."""

from collections.abc import Iterable, Iterator, Sized
from typing import Any, TypeVar

_Item = TypeVar("_Item")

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


def progress_over(items: Iterable[_Item], description: str) -> Iterator[_Item]:
    """`items`, with a bar that counts them as they are done with."""
    with progress_bar(description, len(items) if isinstance(items, Sized) else None) as bar:
        for item in items:
            yield item
            bar.update()

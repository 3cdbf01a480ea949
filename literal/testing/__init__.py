"""Goldens and assertions under absltest and pytest."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from literal.testing.absltest_case import TestCase

__all__ = ["TestCase"]


def __getattr__(name: str) -> Any:
    # On use: pytest loads the plugin beside this in every project, and absltest defines flags.
    if name != "TestCase":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from literal.testing.absltest_case import TestCase

    return TestCase

"""The ways in which a backend gives no result. A user's backend may raise them too."""


class BackendError(Exception):
    """`printed` is what the backend wrote to stdout and stderr meanwhile."""

    def __init__(self, reason: str, printed: str = "") -> None:
        super().__init__(reason, printed)
        self.reason, self.printed = reason, printed

    def __str__(self) -> str:
        return f"{self.reason}\n{self.printed}".strip()


class RefusedError(BackendError):
    """The backend declined the program."""


class CrashError(BackendError):
    """The backend died, hung, or failed to run what it had compiled."""

"""Writes a file whole or not at all."""

import os
import secrets
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Creates the folders on the way. After a crash, `path` has its old or its new contents."""
    target = Path(path).resolve()  # write through a symlink, not over it
    if target.exists() and not target.is_file():
        raise ValueError(f"{path}: it exists and is not a regular file")
    target.parent.mkdir(parents=True, exist_ok=True)
    # Not tempfile, whose files only their owner can read.
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)

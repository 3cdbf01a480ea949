"""The files of a folder or an archive that may hold arrays."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from literal.files import manifests
from literal.files.atomic import PARTIAL_SUFFIX
from literal.files.stored import Opener

SPEC_SUFFIX = ".spec.json"

# Only what is known not to be data is passed over: an array left out could hide a mismatch.
_OTHER_FOLDERS = {".git", ".hg", ".svn", ".ipynb_checkpoints", "__MACOSX", "__pycache__"}
_OTHER_FILES = (
    *(f"{name}{end}" for name in ("readme", "licen[cs]e") for end in ("", ".txt", ".html", ".pdf")),
    *("*.md", "*.rst", "thumbs.db", "desktop.ini", ".ds_store", ".directory"),
    *(".gitignore", ".gitattributes", ".gitkeep", ".keep"),
    *("*~", ".*.sw[op]", ".~lock.*#", "~$*"),  # editors' backups and locks
    *(manifests.PATTERN, f".*{PARTIAL_SUFFIX}", f"*{SPEC_SUFFIX}"),
)
_APPLE_DOUBLE = b"\x00\x05\x16\x07"


def is_data(name: PurePosixPath) -> bool:
    """False for notes, and for what operating systems and tools leave in a folder."""
    return _OTHER_FOLDERS.isdisjoint(name.parts[:-1]) and not any(
        fnmatchcase(name.name.lower(), pattern) for pattern in _OTHER_FILES
    )


def is_apple_double(name: PurePosixPath, opener: Opener) -> bool:
    """macOS leaves a ._NAME beside each file on a foreign disk; but `._w` can name an array too."""
    if not name.name.startswith("._"):
        return False
    with opener() as file:
        return file.read(len(_APPLE_DOUBLE)) == _APPLE_DOUBLE


def walk(folder: Path, *, whole: bool) -> Iterator[tuple[PurePosixPath, str | None]]:
    """Each file's path below `folder`, and its array's name if a manifest records that.

    With `whole`, a folder that lacks a file which we wrote to it is an error.
    """
    visited = set()
    waiting = [PurePosixPath()]
    for below in waiting:
        if (real := (folder / below).resolve()) in visited:
            raise ValueError(f"{folder / below}: it leads to a folder that was read already")
        visited.add(real)
        names = manifests.recorded_names(folder / below, whole=whole)
        for path in sorted((folder / below).iterdir()):
            if not path.is_dir():
                yield below / path.name, names.get(path.name)
            elif path.name not in _OTHER_FOLDERS:
                waiting.append(below / path.name)

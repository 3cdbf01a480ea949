"""Where a test's goldens are, and which files no test uses."""

import bisect
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from literal import golden

_LONGEST_STEM = 80
_FILE_NAME = re.compile(rf"\w*-[0-9a-f]{{12}}{re.escape(golden.SUFFIX)}")


def path_of(test_file: Path, test_name: str, label: str | int) -> Path:
    """`label` is the golden's name, or else its number among the test's unnamed ones."""
    # The hash keeps apart what the readable part cannot: case, punctuation and long ids.
    identity = json.dumps([test_file.name, test_name, label])
    digest = hashlib.sha256(identity.encode()).hexdigest()[:12]
    stem = _stem(f"{test_name} {'' if label == 1 else label}")
    return _folder(test_file) / f"{stem}-{digest}{golden.SUFFIX}"


def recorded_for(test_file: Path, test_name: str) -> list[Path]:
    """The files that were recorded for this test."""
    candidates = list(_named_like(test_file, test_name))
    numbered = {path_of(test_file, test_name, n) for n in range(1, len(candidates) + 1)}
    return [
        path
        for path in candidates
        if path in numbered
        or any(path_of(test_file, test_name, label) == path for label in _labels(path, test_name))
    ]


def orphans(test_file: Path, test_names: Iterable[str]) -> list[Path]:
    """The goldens of a test file that belong to none of `test_names`, which are all its tests."""
    left = {_folder(test_file) / name for name in _file_names(_folder(test_file))}
    names = list(test_names) if left else []
    for name in names:
        left.difference_update(recorded_for(test_file, name))
    # Where a file does not say what its golden is called, a like name is all there is to go by.
    alike = {path for name in names if left for path in _named_like(test_file, name)}
    return sorted(p for p in left if p not in alike or "name" in golden.provenance_of(p))


def of_missing_test_files(folder: Path) -> list[Path]:
    """The goldens beside the tests in `folder` whose test file is gone."""
    return [
        path
        for goldens in sorted(folder.glob("goldens/*/"))
        if not (test_file := folder / f"{goldens.name}.py").exists()
        for path in orphans(test_file, [])
    ]


def _folder(test_file: Path) -> Path:
    return test_file.parent / "goldens" / test_file.stem


def _stem(text: str) -> str:
    return "_".join(re.findall(r"[A-Za-z0-9]+", text))[:_LONGEST_STEM]


def _named_like(test_file: Path, test_name: str) -> Iterator[Path]:
    folder, stem = _folder(test_file), _stem(test_name)
    names = _file_names(folder)
    for start in f"{stem}-", f"{stem}_" if stem else "":
        first, last = (bisect.bisect_left(names, each) for each in (start, f"{start}~"))
        yield from (folder / name for name in names[first:last])


def _labels(path: Path, test_name: str) -> Iterator[str | int]:
    """What the golden might be called: by its file's name, or by what the file says."""
    rest = path.name.rpartition("-")[0].removeprefix(_stem(test_name)).lstrip("_")
    yield from (rest.replace("_", joint) for joint in "_ -./")
    if rest.isdecimal():
        yield int(rest)
    yield golden.provenance_of(path).get("name") or ""


def _file_names(folder: Path) -> list[str]:
    try:
        return _listed(folder, folder.stat().st_mtime_ns)
    except OSError:
        return []


@lru_cache(maxsize=16)  # every test asks, and a folder may hold thousands
def _listed(folder: Path, _changed_at: int) -> list[str]:
    return sorted(path.name for path in folder.iterdir() if _FILE_NAME.fullmatch(path.name))

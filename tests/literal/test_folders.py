"""Folders of arrays: which files are read, and which may be replaced."""

import errno
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

from literal import compare
from literal.files import named_arrays
from tests.support.files import read_arrays
from tests.support.folders import contents, failing_at

OLD = {"0": np.int8([1]), "1": np.int8([2]), "2": np.int8([3])}
NEW = {"0": np.int8([4]), "1": np.int8([5])}


@pytest.mark.parametrize("name", [".w", "._w", ".layer/w", "README"])
@pytest.mark.parametrize("in_folders", [False, True])
def test_an_array_counts_whatever_its_name(name, in_folders, cli, tmp_path):
    paths = [tmp_path / "a.npz", tmp_path / "b.npz"]
    for value, path in enumerate(paths):
        np.savez(path, x=1, **{name: value})
        with zipfile.ZipFile(path) as archive:
            archive.extractall(path.with_suffix(""))
    done = cli("compare", *(path.with_suffix("") if in_folders else path for path in paths))
    assert done.status == 1
    assert f"Mismatch at [{name!r}]" in done.out


def test_notes_and_litter_are_passed_over_but_no_other_file(tmp_path):
    np.save(tmp_path / "w.npy", OLD["0"])
    for name in "README", "ReadMe.txt", "notes.md", "Thumbs.db", ".gitignore", "w.npy~", ".git/x":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("words")
    (tmp_path / "._w.npy").write_bytes(b"\0\5\x16\7\0\2\0\0")
    assert list(read_arrays(tmp_path)) == ["w"]
    (tmp_path / "b.dat").write_bytes(b"\1")
    with pytest.raises(ValueError, match=r"b\.dat: its suffix does not tell"):
        read_arrays(tmp_path)


def test_a_linked_folder_is_read_once(tmp_path):
    named_arrays.write_arrays(tmp_path / "real", NEW)
    (tmp_path / "top").mkdir()
    (tmp_path / "top" / "link").symlink_to(tmp_path / "real")
    assert list(read_arrays(tmp_path / "top")) == ["link/0", "link/1"]
    (tmp_path / "real" / "loop").symlink_to(tmp_path / "top")
    with pytest.raises(ValueError, match="was read already"):
        read_arrays(tmp_path / "top")


@pytest.mark.parametrize("name", ["權" * 28, "a/b;" * 200])
def test_a_name_of_any_length_comes_back(name, tmp_path):
    arrays = {"a": OLD["0"], name: OLD["1"], f"{name}2": OLD["2"]}
    named_arrays.write_arrays(tmp_path, arrays)
    assert compare(arrays, read_arrays(tmp_path))


def test_writing_again_leaves_none_of_our_earlier_arrays(tmp_path):
    named_arrays.write_arrays(tmp_path, OLD)
    named_arrays.write_folder(tmp_path, {"other": 7}, "npy", job="another golden")
    np.save(tmp_path / "mine.npy", 1)
    named_arrays.write_arrays(tmp_path, NEW)
    assert compare(NEW | {"other": 7, "mine": 1}, read_arrays(tmp_path))


def test_a_file_that_we_did_not_write_is_never_replaced_or_removed(tmp_path):
    named_arrays.write_arrays(tmp_path, OLD)
    for name in "1", "2":
        np.save(tmp_path / f"{name}.npy", np.int8([99]))
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=r"1\.npy: refutil did not write this file"):
        named_arrays.write_arrays(tmp_path, NEW)
    assert contents(tmp_path) == before
    named_arrays.write_arrays(tmp_path, {"0": NEW["0"]})
    assert compare({"0": [4], "1": [99], "2": [99]}, read_arrays(tmp_path))


def test_a_file_with_the_bytes_that_we_would_write_stays_its_owners(tmp_path):
    np.save(tmp_path / "0.npy", OLD["0"])
    named_arrays.write_arrays(tmp_path, OLD)
    with pytest.raises(ValueError, match="did not write"):
        named_arrays.write_arrays(tmp_path, NEW)


@pytest.mark.parametrize("step", range(4))
@pytest.mark.parametrize("where", [(os, "fsync"), (Path, "replace")], ids=["fsync", "replace"])
def test_an_interrupt_never_leaves_a_mix_that_is_read(where, step, tmp_path, monkeypatch):
    named_arrays.write_arrays(tmp_path, OLD)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*where, failing_at(step, KeyboardInterrupt, getattr(*where)))
        named_arrays.write_arrays(tmp_path, NEW)
    try:
        assert compare(OLD, read_arrays(tmp_path))
    except ValueError as error:
        assert "writing it was cut short" in str(error)
    named_arrays.write_arrays(tmp_path, NEW)
    assert compare(NEW, read_arrays(tmp_path))
    assert len(contents(tmp_path)) == len(NEW) + 1


def test_a_full_disk_names_the_file_and_changes_nothing(tmp_path, monkeypatch):
    named_arrays.write_arrays(tmp_path, OLD)
    before = contents(tmp_path)
    full = OSError(errno.ENOSPC, "No space left on device")
    monkeypatch.setattr(os, "fsync", failing_at(1, full, os.fsync))
    with pytest.raises(OSError, match=r"No space left on device: .*1\.npy"):
        named_arrays.write_arrays(tmp_path, NEW)
    assert contents(tmp_path) == before


def test_a_folder_that_lost_a_file_is_no_result(tmp_path):
    named_arrays.write_arrays(tmp_path, OLD)
    (tmp_path / "1.npy").unlink()
    with pytest.raises(ValueError, match=r"not whole: 1\.npy is gone"):
        read_arrays(tmp_path)
    (manifest,) = tmp_path.glob(".*")
    manifest.write_text("[]")
    with pytest.raises(ValueError, match="it is damaged"):
        read_arrays(tmp_path)
    manifest.unlink()  # as an earlier release left it
    assert list(read_arrays(tmp_path)) == ["0", "2"]

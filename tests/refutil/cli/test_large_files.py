"""Large files take little more memory than their values, and show progress."""

import sys
import tracemalloc

import numpy as np
import pytest

from literal import golden, progress
from literal.files import named_arrays
from literal.files.formats import blocks, text
from tests.support.files import read_array

VALUES = np.random.default_rng(0).standard_normal((500, 1000), np.float32)
JOBS = {
    "save": lambda cli: golden.save("again.safetensors", {"x": VALUES.T}),
    "csv": lambda cli: cli("export", "x.safetensors", "--format", "csv", "--out", "out"),
    "c": lambda cli: cli("export", "x.safetensors", "--format", "c", "--out", "x.h"),
    "compare": lambda cli: cli("compare", "x.safetensors", "x.csv"),
}


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    golden.save("x.safetensors", {"x": VALUES})
    named_arrays.write_folder(".", {"x": VALUES}, "csv")
    # Blocks as small beside these values as the real ones are beside large files.
    monkeypatch.setattr(blocks, "_BLOCK_SIZE", 2**11)
    monkeypatch.setattr(text, "_CHUNK_SIZE", 2**14)


@pytest.mark.parametrize("job", JOBS)
def test_memory_stays_near_the_size_of_the_data(job, cli):
    cli("--help")  # imports the commands
    tracemalloc.start()
    try:
        done = JOBS[job](cli)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert done is None or done.status == 0
    assert peak < (1 if job == "save" else 3) * VALUES.nbytes


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_on_a_terminal_only(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    golden.save("x.safetensors", {"x": VALUES})
    read_array("x.csv", "float32")
    shown = capsys.readouterr().err
    assert [word in shown for word in ("writing", "reading")] == [is_terminal] * 2

"""Runs the code blocks of the README and the docs, each page in order in an empty folder.

    ```python            runs, in one namespace per page
    ```text              straight after a python block, is what that block prints
    ```LANG file=NAME    is saved as NAME
    ```console           `$ ` lines run in bash and print the lines below them; a command that
                         fails on purpose ends in `# exit N`
    ```sh                installs or benchmarks, so only the files and targets it names are checked

`...` in an output matches any text. `<!-- needs: gcc tflm models -->` says what a page needs;
with `models` or `zoo`, the folder holds that folder of models. On the line just above a block, it
holds for that block alone. Blocks that are marked alike run together, apart from the others.
"""

import contextlib
import doctest
import importlib
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import MODELS, ROOT, ZOO, require

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SUBPACKAGES = ("jax", "quant", "stablehlo", "stablehlo.conformance", "sweep", "tflite", "torch")
BLOCK = re.compile(
    r"^(?:<!-- needs: ([\w -]+) -->\n)?```(\w+)(?: file=(\S+))?\n(.*?)^```\n"
    r"(?:\n```text\n(.*?)^```$)?",
    re.M | re.S,
)


def assert_printed(shown, printed, source):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    matches = doctest.OutputChecker().check_output(shown, printed, flags)
    assert matches, f"{source}\n--- the page shows\n{shown}\n--- but it prints\n{printed}"


def run_console(block):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for step in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
        command, _, shown = step.partition("\n")
        status = re.search(r"# exit (\d+)$", command)
        done = subprocess.run(
            ["bash", "-c", command],
            env={**os.environ, "PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == (int(status[1]) if status else 0), f"{command}\n{done.stdout}"
        if shown.strip():
            assert_printed(shown, done.stdout, command)


def check_names(block):
    for target in re.findall(r"^make (\w+)", block, re.M):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()
    for file in re.findall(r"\b(?:benchmarks|examples|tests)/[\w./]+", block):
        assert (ROOT / file).exists(), file
    for module in re.findall(r"-m (benchmarks[\w.]+)", block):
        assert (ROOT / f"{module.replace('.', '/')}.py").exists(), module


def parts_of_pages():
    """Each page's blocks, grouped by what they need beyond what the page needs."""
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        common = re.findall(r"<!-- needs: (.*?) -->", BLOCK.sub("", text))
        groups = {}
        for own, *block in BLOCK.findall(text):
            groups.setdefault(own, []).append(block)
        for own, blocks in groups.items():
            needs = " ".join([*common, own]).split()
            yield pytest.param(page, needs, blocks, id="-".join([page.name, *own.split()]))


@pytest.mark.parametrize(("page", "needs", "blocks"), list(parts_of_pages()))
def test_code_blocks_run(page, needs, blocks, tmp_path, monkeypatch):
    require(*needs)
    for folder in MODELS, ZOO:
        if folder.name in needs:
            (tmp_path / folder.name).symlink_to(folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {"__name__": "docs"}
    for language, file, block, shown in blocks:
        if file:
            Path(file).write_text(block, encoding="utf-8")
        elif language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(block, page.name, "exec"), namespace)
            if shown:
                assert_printed(shown, printed.getvalue(), block)
        elif language == "console":
            run_console(block)
        elif language == "sh":
            check_names(block)


@pytest.mark.parametrize(
    "package",
    ["literal", "refutil", *(f"refutil.{each}" for each in SUBPACKAGES)],
)
def test_the_api_page_has_every_export(package):
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", page))))
    assert set(importlib.import_module(package).__all__) - named == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            assert anchor in anchors(target), f"{file}#{anchor}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}

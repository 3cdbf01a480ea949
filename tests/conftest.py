import contextlib
import io
import math
import random
from collections import defaultdict
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from refutil.cli import main
from tests.support.needs import require

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

SAMPLE = "a seeded tenth of each test's cases, and no test that is marked slow"


def pytest_addoption(parser):
    parser.addoption("--sample", action="store_true", help=SAMPLE)


def pytest_report_header(config):
    return f"--sample: {SAMPLE}; `make test-all` runs all" if config.getoption("sample") else None


def pytest_collection_modifyitems(config, items):
    if not config.getoption("sample"):
        return
    cases = defaultdict(list)
    for item in items:
        if not item.get_closest_marker("slow"):
            cases[item.nodeid.partition("[")[0]].append(item)
    kept = {
        item
        for test, every in cases.items()
        for item in random.Random(test).sample(every, math.ceil(len(every) / 10))
    }
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        require(*marker.args)


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli():
    """Runs `refutil ARG...` in this process."""

    def run(*args):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                status = main([str(arg) for arg in args])
            except SystemExit as stop:
                status = stop.code
        return Finished(status, out.getvalue(), err.getvalue())

    return run


@pytest.fixture
def damaged_copies():
    """Yields `count` seeded copies of some bytes: every third cut short, the others corrupted."""

    def generate(data, count):
        rng = random.Random(len(data))
        for number in range(count):
            copy = bytearray(data[: rng.randrange(len(data))] if number % 3 == 0 else data)
            for _ in range(number % 3):
                copy[rng.randrange(len(copy))] = rng.choice([0, 255, rng.randrange(256)])
            yield bytes(copy)

    return generate

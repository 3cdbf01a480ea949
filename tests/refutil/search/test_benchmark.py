"""A part of benchmarks/search_detection.py, so that it keeps working."""

import pytest

from tests.support.needs import imported, require

imported("torch")
require("triton")

from benchmarks.search_kernels import CASES  # noqa: E402


@pytest.mark.parametrize(
    "name", ["max_tail", "scan_carry", "half_squares", "epsilon_outside", "argmax_last"]
)
def test_a_hidden_bug_is_found_and_its_twin_passes(name):
    case = CASES[name]
    assert case.check(True, case.usual_input()).ok
    found = case.search(bug=True)
    assert case.is_bug(found)
    assert case.search(bug=False, trials=found.trials + 5).ok

"""A user's tests, run by the real pytest and the real absltest."""

import os
import subprocess
import sys

import pytest

PYTEST_FILE = """
import os
import pytest
from literal import ErrorSpec, assert_near

@pytest.mark.parametrize("name", ["a", "A"])
def test_golden(goldens, name):
    goldens.assert_matches([ord(name), int(os.environ["VALUE"])])

def test_near():
    assert_near([1.0], [float(os.environ["VALUE"])], ErrorSpec(0.1))
"""
ABSL_FILE = """
import os
from absl.testing import absltest, parameterized
from literal import ErrorSpec, testing

VALUE = int(os.environ["VALUE"])

class KernelTest(testing.TestCase):
    @parameterized.parameters(1, 2)
    def test_golden(self, n):
        self.assertGolden([n, VALUE], reference=lambda: [n, 1])

    def test_near(self):
        self.assertNear([1.0], [float(VALUE)], ErrorSpec(0.1))

    def test_equal(self):
        self.assertLiteralEqual([1], [VALUE])

if __name__ == "__main__":
    absltest.main()
"""
PYTEST = "-m", "pytest", "-q", "-p", "no:hypothesispytest", "-p", "no:cacheprovider"


@pytest.fixture
def python(tmp_path):
    (tmp_path / "test_plain.py").write_text(PYTEST_FILE)
    (tmp_path / "test_absl.py").write_text(ABSL_FILE)

    def run(*arguments, value=1):
        environment = {**os.environ, "VALUE": str(value)}
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        return done.stdout + done.stderr

    return run


def test_pytest_records_under_xdist_and_absltest_reads_the_same_files(python):
    recorded = python(*PYTEST, "-n2", "--record-goldens")
    assert "7 passed" in recorded
    assert ("goldens changed: 4" in recorded, recorded.count(": new")) == (True, 4)
    assert python("test_absl.py").endswith("OK\n")
    failed = python(*PYTEST, value=2)
    assert "7 failed" in failed
    assert "literal/" not in failed  # each traceback ends in the user's test


def test_absltest_records(python):
    assert python("test_absl.py").count("Run with --record_goldens to create it") == 2
    recorded = python("test_absl.py", "--record_goldens", value=2)
    assert (recorded.count("Recorded "), "FAILED (failures=4)" in recorded) == (2, True)
    assert "literal/" not in recorded
    assert python("test_absl.py").endswith("OK\n")


@pytest.mark.slow
def test_goldens_that_are_no_longer_used_fail_their_test_or_are_listed(python, tmp_path):
    (tmp_path / "test_gone.py").write_text("def test_x(goldens): goldens.assert_matches(1)")
    assert "8 passed" in python(*PYTEST, "--record-goldens")
    for selection in ["-k", "near"], ["test_plain.py::test_near"]:
        assert "no test uses" not in python(*PYTEST, *selection)
    (tmp_path / "test_gone.py").unlink()
    plain = PYTEST_FILE.replace('"a", "A"', '"a"').replace("(goldens, name)", "(name)")
    (tmp_path / "test_plain.py").write_text(plain.replace("goldens.assert_matches", "print"))
    absl = ABSL_FILE.replace("parameters(1, 2)", "parameters([1])")
    (tmp_path / "test_absl.py").write_text(absl.replace("self.assertGolden([n, VALUE],", "dict("))

    printed = python(*PYTEST, "-n2")
    assert printed.count("\nThis test has goldens that it did not check") == 2
    assert "2 errors" in printed
    listed = printed.partition("goldens that no test uses: 3")[2]
    assert all(each in listed for each in ("test_gone/test_x-", "test_golden_A-", "test_golden1-"))
    printed = python("test_absl.py")
    assert "FAILED (failures=1)" in printed
    assert printed.count("No test uses the golden") == 1
    assert len(list(tmp_path.rglob("*.safetensors"))) == 5


def test_a_project_may_have_a_flag_of_the_same_name(python, tmp_path):
    hook = "def pytest_addoption(parser): parser.addoption('--record-goldens', action='store_true')"
    (tmp_path / "conftest.py").write_text(hook)
    assert "7 passed" in python(*PYTEST, "--record-goldens")


def test_the_plugin_asks_nothing_of_pluggy_that_1_0_lacks(python):
    script = """
import pluggy, pytest
def hookimpl(function=None, hookwrapper=False, optionalhook=False, tryfirst=False, trylast=False):
    return lambda function: function
pytest.hookimpl = hookimpl
import literal.testing.pytest_plugin
print("loaded")
"""
    assert python("-c", script) == "loaded\n"


def test_a_conftest_runs_before_numpy_is_imported(python, tmp_path):
    (tmp_path / "conftest.py").write_text("import sys\nassert 'numpy' not in sys.modules")
    assert "2 passed" in python(*PYTEST, "-k", "near")

"""pytest collects examples/ itself; this runs the examples that are programs."""

import runpy
import subprocess
import sys

from tests.support.needs import ROOT


def test_demo_passes_real_results_and_locates_the_planted_bug(capsys):
    runpy.run_path(str(ROOT / "examples/demo.py"), run_name="__main__")
    printed = capsys.readouterr().out
    for op in "transpose", "matmul", "reduce", "map", "convolution", "pooling":
        assert f"ok  {op}\n" in printed
    assert "index 15 of axis 3" in printed
    assert "FAIL: mismatch in op 1, CONV_2D" in printed
    assert 'precision="tf32"' in printed
    assert "First op at fault: stablehlo.log at" in printed


def test_absltest_runs_its_example():
    command = [sys.executable, ROOT / "examples/test_backend_absltest.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Ran 4 tests" in done.stderr

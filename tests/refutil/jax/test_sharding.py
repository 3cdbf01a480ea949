"""`shard_map` and its collectives against XLA's, on eight CPU devices."""

import json
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax import lax
from jax.sharding import AbstractMesh, AxisType
from jax.sharding import PartitionSpec as P

from refutil.jax import ground_truth
from tests.support.judging import assert_xla_matches, judged
from tests.support.needs import ROOT
from tests.support.sharded_cases import CASES, X


@pytest.fixture(scope="module")
def verdicts():
    command = [sys.executable, "-m", "tests.support.sharded_cases"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
def test_xla_matches_and_other_data_does_not(verdicts):
    assert verdicts == {name: ["match", "mismatch"] for name in [*CASES, "alone"]}


def on_four(body, **options):
    mesh = AbstractMesh((4,), ("a",), (AxisType.Auto,))
    return jax.shard_map(body, mesh=mesh, in_specs=P("a"), out_specs=P("a"), **options)


def test_the_truth_needs_no_devices():
    truth = ground_truth(on_four(lambda x: lax.psum(x, "a")), X)
    blocks = X.reshape(4, 8, 16)
    assert judged(truth, np.tile(blocks.sum(0), (4, 1)))
    assert judged(truth, np.tile(blocks[:3].sum(0), (4, 1))).verdict == "mismatch"


def test_a_broadcast_gives_every_device_the_block_of_its_source():
    truth = ground_truth(on_four(lambda x: lax.pbroadcast(x, "a", 2)), X)
    assert (truth.value == np.tile(X[16:24], (4, 1))).all()


def test_collectives_over_the_axis_of_a_vmap():
    def fn(x):
        return lax.psum(x, "i"), lax.pmax(x, "i"), lax.pmin(x, "i"), lax.all_gather(x, "i")

    assert_xla_matches(jax.vmap(fn, axis_name="i"), X)


def test_devices_that_would_wait_for_each_other_are_refused():
    def body(x):
        return lax.cond(lax.axis_index("a") > 0, lambda: lax.psum(x, "a"), lambda: x)

    with pytest.raises(ValueError, match=f"{__file__}:{body.__code__.co_firstlineno + 1}.*path"):
        ground_truth(on_four(body, check_vma=False), X)

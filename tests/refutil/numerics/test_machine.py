import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from refutil.numerics.pieces import decisions, machine

MIB = 2**20


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/job/step\n1:cpu:/",
            "memory/job",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_the_limit_of_a_cgroup_above_ours_counts(membership, folder, files, tmp_path, monkeypatch):
    limit, use, cache = files
    (tmp_path / "cgroup").write_text(membership)
    for group, most in (tmp_path / folder, 50 * MIB), (tmp_path / folder / "step", "max"):
        group.mkdir(parents=True)
        (group / limit).write_text(f"{most}\n")
        (group / use).write_text(f"{30 * MIB}\n")
        (group / "memory.stat").write_text(f"anon 5\n{cache} {4 * MIB}\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    assert machine.free_memory() == (24 * MIB, "the cgroup's limit")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce it")
def test_the_limit_on_address_space_counts():
    script = """
import psutil, resource
from refutil.numerics.pieces import machine
limit = psutil.Process().memory_info().vms + 100 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
print(*machine.free_memory())
"""
    size, cause = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert cause == "RLIMIT_AS"
    assert 90 * MIB < int(size) <= 100 * MIB


def blas_threads(_=None):
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_has_one_thread_among_ours_and_then_its_own_again():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        assert all(1 in each or not each for each in machine.in_threads(blas_threads, [0, 1], 2))
        assert blas_threads() == before


@pytest.mark.parametrize(("last", "are_many"), [([2, 3], False), ([3, 4], True)])
def test_distinct_values_are_counted_over_all_the_pieces(last, are_many):
    found = set()
    first, second = decisions.Decisions(found), decisions.Decisions(found)
    with first.in_force():
        assert not decisions.has_many("values", lambda: [1, 2], 4)
    with second.in_force():
        assert decisions.has_many("values", lambda: last, 4) == are_many
    assert first.are_stale == are_many

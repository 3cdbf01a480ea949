"""The cores and the memory that this process may use."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import psutil
from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller: its folder, its limit, its use, and the cache within that which can be dropped.
_CGROUP_FILES = {
    "": ("", "memory.max", "memory.current", "inactive_file"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_memory() -> tuple[int, str]:
    """How many more bytes can be had, and what sets that limit."""
    machine = psutil.virtual_memory().available, "the machine's free memory"
    size, cause = min([machine, *_under_rlimits(), *_under_cgroups()])
    return max(size, 0), cause


def _under_rlimits() -> Iterator[tuple[int, str]]:
    process = psutil.Process()
    for name, field in ("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data"):
        if hasattr(psutil, name):
            limit, _ = process.rlimit(getattr(psutil, name))
            if limit != psutil.RLIM_INFINITY:
                yield limit - getattr(process.memory_info(), field), name


def _under_cgroups() -> Iterator[tuple[int, str]]:
    """The limits of this process's group and of those above it, in either version of cgroups."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        top, limit, use, spare = _CGROUP_FILES[controller]
        group = Path(path.lstrip("/"))
        for folder in (_CGROUPS / top / each for each in (group, *group.parents)):
            with suppress(OSError, ValueError):  # no such group here, or a limit of "max"
                left = int((folder / limit).read_text()) - int((folder / use).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield left + int(counts.get(spare, 0)), "the cgroup's limit"


def in_threads(
    function: Callable[[_Item], _Result], items: Sequence[_Item], threads: int
) -> list[_Result]:
    with _BLAS.in_one_thread():
        if min(threads, len(items)) == 1:
            return list(map(function, items))
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(function, items))


class _Blas:
    """BLAS's own threads would fight ours. Their number is global, so its users are counted."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    @contextmanager
    def in_one_thread(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.close()


_BLAS, _libraries = _Blas(), cache(ThreadpoolController)

"""Every input of a function, scored in ULPs."""

from refutil.processes.pool import process_executor
from refutil.sweep.cases import Case
from refutil.sweep.checker import assert_accurate, check
from refutil.sweep.executors import dask_executor
from refutil.sweep.job import SweepError
from refutil.sweep.references import REFERENCES
from refutil.sweep.result import SweepResult
from refutil.sweep.scoring import Kind

__all__ = [
    "REFERENCES",
    "Case",
    "Kind",
    "SweepError",
    "SweepResult",
    "assert_accurate",
    "check",
    "dask_executor",
    "process_executor",
]

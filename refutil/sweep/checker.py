"""`check` and `assert_accurate`."""

import inspect
import math
from concurrent.futures import Executor
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from literal import dtypes
from literal.comparison.assertions import assert_ok
from literal.dtypes import DType
from literal.extras import import_extra
from refutil.processes.pool import positive
from refutil.sweep import references
from refutil.sweep.cases import worst_cases
from refutil.sweep.confirmation import audit_reference
from refutil.sweep.inputs import MOST_INPUTS, Inputs
from refutil.sweep.job import DEFAULT_TIMEOUT, Function, Job
from refutil.sweep.pytorch import OnTensors, is_pytorchs
from refutil.sweep.result import SweepResult
from refutil.sweep.running import run
from refutil.sweep.scoring import Kind, UlpSpec
from refutil.sweep.watchdog import warn_if_stalled

# pytest and unittest leave these frames out, so a traceback ends in the user's test.
__tracebackhide__ = True
__unittest = True


def check(
    function: Function,
    dtype: DTypeLike,
    *,
    max_ulp: float,
    reference: Function | str | None = None,
    sample: int | None = None,
    allow_flush: bool = False,
    ignore_zero_sign: bool = False,
    result_dtype: DTypeLike | None = None,
    arity: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> SweepResult:
    """Calls `function` on every input of type `dtype`, and scores it against `reference`.

    Args:
        function: takes one or two 1-D NumPy arrays, and returns an array of the same shape.
            It gets CPU tensors if `dtype` is PyTorch's, or if it is itself.
        max_ulp: the largest error that passes. 0.5 demands correct rounding, ties to even.
        reference: a name in REFERENCES, by default the function's own; or a function that takes
            float64 arrays (int64 for an integer `dtype`) and does not round its result. For
            float64 results it is given long doubles, if it takes them.
        sample: visit only this many inputs, spread evenly, the special values among them.
            float64 has too many for anything but a sample.
        allow_flush: accept a zero in place of a subnormal operand or result.
        ignore_zero_sign: accept either zero for the other.
        result_dtype: the type that `function` returns, if it is not `dtype`.
        arity: the number of operands, if neither signature shows it.
        workers: how many threads; by default one for each core. With 1, the calling thread.
        executor: runs the work in place of those threads, and is left open.
        timeout: the seconds that one call may take, or None for no limit.

    Raises:
        SweepError: the function raised or hung, or part of the work was lost.
    """
    if not callable(function):
        raise TypeError(f"function must be callable, not {type(function).__name__}")
    if workers is not None and executor is not None:
        raise ValueError("give workers or an executor, not both")
    reference = _reference(function, reference)
    if is_pytorchs(reference):
        raise TypeError("the reference takes NumPy arrays, so it cannot be PyTorch's: name one")
    takes_tensors = dtypes.is_torch_type(dtype) or is_pytorchs(function)
    if takes_tensors:
        import_extra("torch", "torch")
    called = OnTensors(function) if takes_tensors else function
    dtype = _swept_type(dtype)
    inputs = _inputs(dtype, _arity(function, reference, arity), positive("sample", sample))
    result_type = dtype if result_dtype is None else _swept_type(result_dtype)
    spec = UlpSpec(result_type, _bound(max_ulp), allow_flush, ignore_zero_sign)
    job = Job(called, reference, inputs, spec, _timeout(timeout))
    import_extra("mpmath", "sweep")  # so that a missing extra shows before the sweep, not after
    with np.errstate(all="ignore"), warn_if_stalled() as heartbeat:
        trusted = audit_reference(job)
        tally, note = run(job, executor, workers, heartbeat)
        worst = worst_cases(job, tally)
    return SweepResult(
        function=_name(function),
        reference=reference if isinstance(reference, str) else _name(reference),
        inputs=inputs,
        spec=spec,
        counts={kind: tally.counts[kind] for kind in Kind},
        above_bound=tally.above_bound,
        histogram=tally.histogram(),
        worst=worst,
        error_map=tally.error_map,
        trusted=trusted,
        note=note,
    )


def assert_accurate(
    function: Function, dtype: DTypeLike, *, max_ulp: float, **options: Any
) -> None:
    """Raises AssertionError, with the report, unless `check` passes. The options are its own."""
    assert_ok(check(function, dtype, max_ulp=max_ulp, **options))


def _name(function: Function) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def _reference(function: Function, given: Function | str | None) -> Function | str:
    if callable(given):
        return given
    if not isinstance(given, str | None):
        raise TypeError(f"reference must be a name or a function, not {type(given).__name__}")
    name = _name(function) if given is None else given
    if found := references.find_name(name):
        return found
    advice = ", so say which to use" if given is None else ""
    raise ValueError(f"no reference is named {name!r}{advice}; {references.suggest_names(name)}")


def _swept_type(dtype: DTypeLike) -> DType:
    found = dtypes.element_type(dtype)
    if dtypes.is_float(found):
        bits = int(dtypes.finfo(found).bits)
    else:
        bits = np.iinfo(found).bits if found.kind in "iu" else 0
    if bits not in (8, 16, 32) and found != np.float64:
        raise TypeError(
            f"a sweep takes float64, and float and integer types of 8, 16 or 32 bits, not {found}"
        )
    return found


def _arity(function: Function, reference: Function | str, given: int | None) -> int:
    named = references.NAMED[reference].arity if isinstance(reference, str) else None
    wanted = named or _operand_count(reference)
    arity = positive("arity", given) or wanted or _operand_count(function) or 1
    if arity > 2:
        raise ValueError(f"a sweep takes functions of one or two operands, not {arity}")
    # A ufunc would take one operand too many for its output, and overwrite it.
    fixed = {
        "function": getattr(function, "nin", None),
        "reference": named or getattr(reference, "nin", None),
    }
    for role, count in fixed.items():
        if count not in (None, arity):
            raise ValueError(f"the {role} takes {count} operand{'s' * (count != 1)}, not {arity}")
    return arity


def _operand_count(function: Any) -> int:
    """How many positional arguments `function` needs; 0 if it does not say."""
    if count := getattr(function, "nin", None):
        return int(count)
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return 0
    positional = (each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
    return sum(each.default is each.empty for each in positional)


def _inputs(dtype: DType, arity: int, sample: int | None) -> Inputs:
    inputs = Inputs(dtype, arity, sample)
    if inputs.count > MOST_INPUTS:
        raise ValueError(
            f"{dtype} has 2^{inputs.total.bit_length() - 1} {'values' if arity == 1 else 'pairs'}: "
            f"take a sample of at most {MOST_INPUTS:,}, with --sample N or sample=N"
        )
    return inputs


def _bound(max_ulp: object) -> float:
    if isinstance(max_ulp, bool) or not isinstance(max_ulp, Real):
        raise TypeError(f"max_ulp must be a number, not {max_ulp!r}")
    if not 0 <= float(max_ulp) < math.inf:
        raise ValueError(f"max_ulp must be finite and 0 or more, not {max_ulp}")
    return float(max_ulp)


def _timeout(seconds: float | None) -> float:
    if seconds is not None and not seconds > 0:
        raise ValueError(f"timeout must be above 0 seconds, not {seconds}")
    return math.inf if seconds is None else float(seconds)

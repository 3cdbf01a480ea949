"""Where vectors and runtimes part ways, in a module for each family of ops.

FAULTY: by (op, type, output type), the runtimes that get a case wrong, as the docs list them.
WRONG_CASES: each (runtime, op, case) that is wrong, where the op's other cases are still tested.
ERRATIC: as FAULTY, those whose result changes from run to run, and so may be right.
ALIKE: by op, the rules that no sound case can part. The op's samples say why.
LACKING: by (runtime, op), the cases with a feature that it refuses, although it runs the others.
REFUSED: each (runtime, op, types) for which there is no kernel.
"""

import importlib
import pkgutil

FAULTY, ERRATIC, ALIKE, LACKING = {}, {}, {}, {}
REFUSED, WRONG_CASES = set(), set()
for _found in pkgutil.iter_modules(__path__):
    _module = importlib.import_module(f"{__name__}.{_found.name}")
    FAULTY |= getattr(_module, "FAULTY", {})
    ERRATIC |= getattr(_module, "ERRATIC", {})
    ALIKE |= getattr(_module, "ALIKE", {})
    LACKING |= getattr(_module, "LACKING", {})
    REFUSED |= getattr(_module, "REFUSED", set())
    WRONG_CASES |= getattr(_module, "WRONG_CASES", set())


def lacks(runtime, op, case):
    return case.startswith(LACKING.get((runtime, op), ()))

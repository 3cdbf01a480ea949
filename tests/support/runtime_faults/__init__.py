"""Where vectors and runtimes part ways, in a module for each family of ops.

FAULTY: by (op, type, output type), the runtimes that get a case wrong, as the docs list them.
ALIKE: by op, the rules that no sound case can part. The op's samples say why.
"""

import importlib
import pkgutil

FAULTY, ALIKE = {}, {}
for _found in pkgutil.iter_modules(__path__):
    _module = importlib.import_module(f"{__name__}.{_found.name}")
    FAULTY |= getattr(_module, "FAULTY", {})
    ALIKE |= getattr(_module, "ALIKE", {})

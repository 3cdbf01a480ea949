"""The reference kernels, each under its opcode in lower case: `kernels.sub(a, b)`.

A new op is a new file here, named `*_op.py` or `*_ops.py` so that it hides no kernel.
"""

from refutil.tflite import registry
from refutil.tflite.kernel import Kernel


def __getattr__(name: str) -> Kernel:
    # `from . import module` asks here first, and must not start a search for kernels.
    is_module = name.startswith("_") or name.endswith(("_op", "_ops"))
    if is_module or name not in registry.by_name():
        raise AttributeError(f"there is no kernel named {name!r}")
    return registry.by_name()[name]


def __dir__() -> list[str]:
    return list(registry.by_name())

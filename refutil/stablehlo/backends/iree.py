"""Compiles a program with IREE for this CPU, and runs it in this process."""

import math
import os
import signal
import subprocess
from collections.abc import Sequence
from functools import lru_cache
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.extras import import_extra
from refutil.stablehlo.backends.errors import CrashError, RefusedError

_FLAGS = (
    "--iree-input-type=stablehlo",
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
    "--mlir-print-op-on-diagnostic=false",
)
# The names of HalElementType. A signless integer is a signed one.
_HAL_TYPES = {
    "BOOL_8": "bool",
    **{
        f"{hal}_{bits}": f"{name}{bits}"
        for hal, name in [("SINT", "int"), ("INT", "int"), ("UINT", "uint")]
        for bits in (4, 8, 16, 32, 64)
    },
    **{f"FLOAT_{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BFLOAT_16": "bfloat16",
    "COMPLEX_64": "complex64",
    "COMPLEX_128": "complex128",
    "FLOAT_8_E4M3_FN": "float8_e4m3fn",
    "FLOAT_8_E4M3_FNUZ": "float8_e4m3fnuz",
    "FLOAT_8_E5M2": "float8_e5m2",
    "FLOAT_8_E5M2_FNUZ": "float8_e5m2fnuz",
    "FLOAT_8_E8M0_FNU": "float8_e8m0fnu",
}
_PACKED = ("int4", "uint4")  # two to a byte, the first in the low half


class Iree:
    """Arrays travel as bytes, since IREE's own conversions know only NumPy's types."""

    def __init__(self) -> None:
        self._compiler = import_extra("iree.compiler.tools.binaries", "iree").find_tool(
            "iree-compile"
        )
        self._runtime = import_extra("iree.runtime", "iree")
        self._config = self._runtime.Config("local-task")
        codes = self._runtime.HalElementType.__members__
        self._dtypes = {
            int(codes[hal]): dtypes.element_type(name)
            for hal, name in _HAL_TYPES.items()
            if hal in codes
        }
        self._codes = {dtype: code for code, dtype in self._dtypes.items()}
        self._compiled = lru_cache(maxsize=1)(self._compile)

    def __call__(self, text: str, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        runtime, instance = self._runtime, self._config.vm_instance
        arguments, results = runtime.VmVariantList(len(inputs)), runtime.VmVariantList(1)
        for array in inputs:
            arguments.push_ref(self._to_device(array).ref)
        module = runtime.VmModule.copy_buffer(instance, self._compiled(text))
        if (main := module.lookup_function("main")) is None:
            raise RefusedError("IREE found no public function called main")
        try:
            context = runtime.VmContext(instance, [*self._config.default_vm_modules, module])
            context.invoke(main, arguments, results)
        except (RuntimeError, ValueError, IndexError) as error:
            declined = isinstance(error, NotImplementedError)
            raise (RefusedError if declined else CrashError)(str(error)) from None
        views = [results.get_as_object(i, runtime.HalBufferView) for i in range(len(results))]
        return [self._from_device(view) for view in views]

    def _compile(self, text: str) -> bytes:
        command = [self._compiler, "-", *_FLAGS]
        with TemporaryDirectory() as scratch:  # it leaves object files behind when it fails
            environment = os.environ | {"TMPDIR": scratch}
            process = subprocess.run(
                command, input=text.encode(), capture_output=True, env=environment
            )
        printed = process.stderr.decode(errors="replace")
        if process.returncode < 0:
            raise CrashError(f"iree-compile: {signal.strsignal(-process.returncode)}", printed)
        if process.returncode:
            raise RefusedError("iree-compile failed", printed)
        return process.stdout

    def _to_device(self, array: NDArray[Any]) -> Any:
        runtime, device = self._runtime, self._config.device
        if array.dtype not in self._codes:
            raise RefusedError(f"IREE's Python runtime has no element type for {array.dtype}")
        data = np.frombuffer(array.tobytes(), np.uint8)
        if array.dtype.name in _PACKED:
            halves = np.pad(data & 15, (0, data.size % 2))
            data = halves[::2] | halves[1::2] << 4
        buffer = device.allocator.allocate_buffer_copy(
            runtime.MemoryType.DEVICE_LOCAL, runtime.BufferUsage.DEFAULT, device, data
        )
        return runtime.HalBufferView(buffer, array.shape, self._codes[array.dtype])

    def _from_device(self, view: Any) -> NDArray[Any]:
        if (dtype := self._dtypes.get(int(view.element_type))) is None:
            raise RefusedError("IREE's Python runtime has no element type for a result")
        size = math.prod(view.shape)
        if not size:
            return np.zeros(view.shape, dtype)
        data: NDArray[Any] = view.map().asarray([view.byte_length], np.dtype(np.uint8)).copy()
        if dtype.name in _PACKED:
            data = np.stack([data & 15, data >> 4], axis=1).ravel()[:size]
        elif dtypes.is_bool(dtype):
            data &= 1  # IREE stores an i1 in a byte, and itself reads only the lowest bit
        return data.view(dtype).reshape(view.shape)

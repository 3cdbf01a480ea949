"""Compiles and runs a program on one of JAX's PJRT clients, in this process."""

import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal.extras import import_extra
from refutil.stablehlo.backends.errors import CrashError, RefusedError


class Xla:
    """The first device of a platform, such as "cpu" or "cuda", or else of JAX's default one."""

    def __init__(self, platform: str | None = None) -> None:
        # Several workers may share one GPU.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        self._jax = import_extra("jax", "stablehlo")
        self._backends = import_extra("jax.extend.backend", "stablehlo")
        try:
            self._client = self._backends.get_backend(platform)
        except RuntimeError as error:
            raise ValueError(f"JAX cannot use the platform {platform!r}: {error}") from None
        self._compiled = lru_cache(maxsize=1)(self._compile)

    def __call__(self, text: str, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        jax, device = self._jax, self._client.local_devices()[0]
        with jax.enable_x64(True):  # or JAX would narrow 64-bit arrays on their way
            try:
                executable = self._compiled(text)
                buffers = [jax.device_put(array, device) for array in inputs]
            except (jax.errors.JaxRuntimeError, TypeError) as error:
                raise RefusedError(str(error)) from None
            try:
                return [np.array(buffer) for buffer in executable.execute(buffers)]
            except jax.errors.JaxRuntimeError as error:
                declined = error.error_code_string in ("UNIMPLEMENTED", "INVALID_ARGUMENT")
                raise (RefusedError if declined else CrashError)(str(error)) from None

    def _compile(self, text: str) -> Any:
        options = self._backends.get_compile_options(num_replicas=1, num_partitions=1)
        return self._client.compile_and_load(text, self._client.local_devices()[:1], options)

"""Worker processes that outlive neither their use nor the process that started them."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

# It waits for its pipe to close, as it does however we end, and then kills its process group.
_SENTRY = ["/bin/sh", "-c", "read line; kill -s KILL 0"]


class Worker(subprocess.Popen[bytes]):
    """Python with `arguments`, on pipes. It imports what this process does.

    A busy worker would not notice that we are gone, as after SIGTERM. So a sentry shares a process
    group with it and with whatever it starts. Ctrl-C then reaches this process alone.
    """

    def __init__(self, arguments: Sequence[str], stderr: IO[bytes] | None = None) -> None:
        self._sentry = None
        if os.name == "posix":
            self._sentry = subprocess.Popen(_SENTRY, stdin=subprocess.PIPE, process_group=0)
        path = os.pathsep.join(str(each) or os.curdir for each in sys.path)
        super().__init__(
            [sys.executable, "-P", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env=os.environ | {"PYTHONPATH": path},
            process_group=self._sentry.pid if self._sentry else None,
        )

    def kill(self) -> None:
        """Also kills what it started."""
        sentry, self._sentry = self._sentry, None
        if sentry is not None:
            with sentry, suppress(ProcessLookupError):
                os.killpg(sentry.pid, signal.SIGKILL)
        super().kill()

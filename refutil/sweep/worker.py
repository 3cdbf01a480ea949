"""A worker process: runs the calls that arrive on stdin, and answers each on stdout."""

import os
import pickle
import traceback
from contextlib import suppress
from typing import Any

from refutil.sweep import watchdog


def serve() -> None:
    watchdog.ends_process = True
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a function prints must not mix with the answers
    with suppress(EOFError, BrokenPipeError), answers:
        while True:
            answers.write(pickle.dumps(_answer(pickle.load(requests))))
            answers.flush()


def _answer(request: bytes) -> tuple[Any, BaseException | None]:
    try:
        return pickle.loads(request)(), None
    except BaseException as error:
        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        return None, error


if __name__ == "__main__":
    serve()

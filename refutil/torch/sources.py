"""Which of the user's lines an op comes from."""

import inspect
import traceback
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from types import FrameType

import torch

_LIBRARIES = (
    f"{Path(__file__).parent.parent}/",
    f"{Path(torch.__file__).parent}/",
    f"{Path(inspect.__file__).parent}/contextlib.py",
    "<",  # generated code, which has no file to show
)
_INTERACTIVE = "<stdin>", "<string>", "<python-input", "<ipython-input"


class SourceLines:
    """For the ops of a function that is called from the frame `top`."""

    def __init__(self, top: FrameType | None) -> None:
        self._top, self._caller = top, _first_of_user(_frames(top))
        self._by_autograd_node: dict[int, str] = {}

    def current(self) -> str:
        """An op of the backward pass has the line of its forward op."""
        inside = takewhile(lambda frame: frame is not self._top, _frames(inspect.currentframe()))
        line = _first_of_user(inside)
        if not line and (node := torch._C._current_autograd_node()) is not None:
            line = self._by_autograd_node.get(node._sequence_nr(), "")
        self._by_autograd_node.setdefault(torch.autograd._get_sequence_nr() - 1, line)
        return line or self._caller

    def of(self, error: BaseException) -> str:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        return _first_of_user(reversed(frames)) or self._caller


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _first_of_user(frames: Iterator[FrameType]) -> str:
    for frame in frames:
        name = frame.f_code.co_filename
        if name.startswith(_INTERACTIVE) or not name.startswith(_LIBRARIES):
            return f"{name}:{frame.f_lineno} ({frame.f_code.co_qualname})"
    return ""

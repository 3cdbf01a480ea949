"""Numbers as UTF-8 text: in lines, as a CSV file or a log has them, or as source code."""

import io
import itertools
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.dtypes import DType
from literal.files.formats import text_code, text_lines
from literal.files.formats.blocks import in_blocks
from literal.files.formats.layout import Layout
from literal.progress import progress_bar

SUFFIXES = (".txt", ".csv", ".tsv", ".log", ".h", ".c", ".cc", ".inc")

_CHUNK_SIZE = 2**19
_NOT_UTF8 = (
    "it is not UTF-8 text. If it is UTF-16, as from PowerShell's > or Excel's Unicode Text, "
    "save it as UTF-8; if it is raw data, name it .bin"
)


def read(file: IO[bytes], suffix: str, dtype: DType) -> tuple[NDArray[Any], Layout]:
    """The values, flat, and how the file arranges them."""
    chunks = _chunks(file)
    head = next(chunks, "")
    if text_code.is_code(head):
        return text_code.read("".join([head, *chunks]), dtype)
    return text_lines.read(itertools.chain([head], chunks), suffix, dtype)


def write(array: NDArray[Any], file: IO[bytes]) -> None:
    """A line per row of the last axis, with the fewest digits that read back exactly."""
    width, written = array.shape[-1] if array.ndim else 1, 0
    for block in in_blocks(array):
        if dtypes.is_float(block.dtype):
            narrow = block.astype(np.float32) if block.itemsize < 4 else block
            words = np.where(np.isnan(narrow) & np.signbit(narrow), "-nan", narrow.astype(str))
        else:
            words = dtypes.widen(block).astype(str)
        ends = np.where((written + np.arange(1, block.size + 1)) % width, ",", "\n")
        file.write("".join(np.strings.add(words, ends).tolist()).encode())
        written += block.size


def _chunks(file: IO[bytes]) -> Iterator[str]:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    text = io.TextIOWrapper(file, "utf-8-sig")  # any line ending
    with text, progress_bar("reading", size, "B") as progress:
        try:
            for chunk in iter(partial(text.read, _CHUNK_SIZE), ""):
                if "\0" in chunk:
                    raise ValueError(_NOT_UTF8)
                yield chunk
                progress.update(len(chunk))
        except UnicodeDecodeError:
            raise ValueError(_NOT_UTF8) from None

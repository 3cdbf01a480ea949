"""What the wrong values of a dump have in common, where no cause reproduces them.

The report's "Where" gives the rows and channels. These add what they hold, and their bytes.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.comparison.mismatches import Mismatches
from literal.report.strict_json import json_number
from refutil.tflite.checker.coincidence import is_varied
from refutil.tflite.checker.evidence import TELLING_SIZE
from refutil.tflite.checker.verdicts import Pattern
from refutil.tflite.checker.wording import listed
from refutil.tflite.preparation import Values

_FEWEST_WRONG = 4
_CHANCE = 1e-4  # below which wrong values are not taken to have come together by chance
_MOST_IN_RUN = 0.75  # of a tensor. Many faults, such as a wrong stride, spare only its start
_LINES = (128, 64, 32, 16)  # bytes in a cache line
_LANES = (2, 4, 8, 16, 32, 64)  # values in a vector


def find_patterns(wrong: Mismatches, earlier: Values) -> tuple[Pattern, ...]:
    """`earlier` has the dumps of the tensors that were written before, by the model's indices."""
    if wrong.count < _FEWEST_WRONG:
        return ()
    found = [*_of_whole(wrong, earlier)] or [*_of_channels(wrong)] or [*_of_run(wrong, earlier)]
    return (*found, *_of_size(wrong))


def _of_whole(wrong: Mismatches, earlier: Values) -> Iterator[Pattern]:
    dump = wrong.actual
    if _is_uniform(dump) and not _is_uniform(wrong.expected):
        value = dump.flat[0]
        yield Pattern("constant", f"every value is {value}", {"value": json_number(value)})
    elif 2 * wrong.count > dump.size and (source := _source(dump.ravel(), earlier)):
        yield Pattern("copy", f"the dump holds {_bytes_of(source)}", source)


def _of_channels(wrong: Mismatches) -> Iterator[Pattern]:
    shape = wrong.actual.shape
    if len(shape) < 2 or shape[-1] < 2 or wrong.actual.size < _FEWEST_WRONG * shape[-1]:
        return
    channels = np.unique(wrong.flat_indices % shape[-1])
    if channels.size == shape[-1] or (channels.size / shape[-1]) ** wrong.count > _CHANCE:
        return
    held = wrong.actual[..., channels]
    if _is_uniform(held) and not _is_uniform(wrong.expected[..., channels]):
        subject = listed("channel", channels.tolist())
        yield Pattern(
            "unwritten-channels",
            f"every value of {subject} is {held.flat[0]}, as if never written",
            {"channels": channels.tolist(), "value": json_number(held.flat[0])},
        )
    yield from _leftover(int(channels[0]), shape[-1], "channels")


def _of_run(wrong: Mismatches, earlier: Values) -> Iterator[Pattern]:
    """Some bytes of a run are right by chance, as many are after a RELU."""
    dump, (first, last) = wrong.actual, wrong.flat_indices[[0, -1]].tolist()
    span = last + 1 - first
    gaps = np.diff(wrong.flat_indices)
    is_one = gaps.max() <= max(TELLING_SIZE, span // 4) and 8 * wrong.count >= span
    if not is_one or wrong.count * (span / dump.size) ** (wrong.count - 1) > _CHANCE:
        return
    run = dump.ravel()[first : last + 1]
    is_filled, source = _is_uniform(run.view(np.uint8)), _source(run, earlier)
    if span > _MOST_IN_RUN * dump.size and not (is_filled or source):
        return
    offset, end = first * dump.itemsize, (last + 1) * dump.itemsize
    facts: dict[str, Any] = {"offset": offset, "length": end - offset}
    is_tail = first > 0 and dump.size - 1 - last < gaps.max()
    words = (
        f"only the tail is wrong, from byte {offset} of {dump.nbytes}"
        if is_tail
        else f"only one run of {end - offset} bytes is wrong, at offset {offset}"
    )
    # Stale bytes at either end of a line can equal the right ones.
    for line in _LINES:
        start, stop = offset - offset % line, end + -end % line
        if max(offset - start, stop - end) <= min(line // 8, 4) and stop <= dump.nbytes:
            nearly = "all but " * ((start, stop) != (offset, end))
            words += f"; it {nearly}fills {line}-byte cache lines, from byte {start} to {stop - 1}"
            facts["cache_line"] = line
            break
    if is_filled:
        facts["byte"] = run.tobytes()[0]
        words += f"; each of its bytes is {facts['byte']:#04x}"
    elif source:
        words += f"; it holds {_bytes_of(source)}"
        facts |= source
    yield Pattern("tail" if is_tail else "run", words, facts)
    if is_tail:
        yield from _leftover(first, dump.size, "values")


def _leftover(first: int, count: int, noun: str) -> Iterator[Pattern]:
    """Whether whole vectors, of any usual width, end just where the wrong values start."""
    if lanes := [each for each in _LANES if first and first == count - count % each]:
        widths = " or ".join(map(str, lanes))
        words = f"the wrong {noun} are among those left over after whole vectors of {widths}"
        yield Pattern("leftover", words, {"lanes": lanes})


def _of_size(wrong: Mismatches) -> Iterator[Pattern]:
    if not dtypes.is_integer(wrong.actual.dtype):
        return
    if (dtypes.integer_distance(wrong.wrong_expected, wrong.wrong_actual) == 1).all():
        high = int(np.count_nonzero(wrong.wrong_actual > wrong.wrong_expected))
        low = wrong.count - high
        words = f"each wrong value is off by one step: {high:,} too high and {low:,} too low"
        yield Pattern("one-step", words, {"high": high, "low": low})


def _source(values: NDArray[Any], earlier: Values) -> dict[str, int] | None:
    """The place in another dump that holds the same bytes."""
    if values.nbytes < TELLING_SIZE or not is_varied(values):
        return None
    content = values.tobytes()
    for index, dump in earlier.items():
        if (offset := dump.tobytes().find(content)) >= 0:
            return {"source_tensor": index, "source_offset": offset}
    return None


def _bytes_of(source: dict[str, int]) -> str:
    return f"the bytes of tensor {source['source_tensor']} from offset {source['source_offset']}"


def _is_uniform(values: NDArray[Any]) -> bool:
    content = values.ravel().view(np.uint8).reshape(-1, values.itemsize)
    return bool((content == content[0]).all())

"""Reads the numbered and checksummed lines that a capture header prints.

A line is `@RUN.NUMBER PAYLOAD *CRC`. A payload is `begin`; or `dump` or `sum` with a tensor's
index, size and CRC and the model's fingerprint; or the next bytes of the last `dump`, in base64.
"""

import base64
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from refutil.tflite.dumps.dump import Checksum, Gap, unusable
from refutil.tflite.dumps.printed import LoggedRun, Printed, lost
from refutil.tflite.graph import Graph

BYTES_PER_LINE = 45
"""So that a line fits in 80 columns."""

_LINE = re.compile(r"(@(\d{1,10})\.(\d{1,10}) ([A-Za-z\d+/= ]{1,64})) \*([\da-f]{8})", re.A)
_OPENING = re.compile(r"(dump|sum) (\d+) (\d+) ([\da-f]{8}) ([\da-f]{8})")
_LONGEST_GAP = 16  # lines. A longer one may hide a reset, after which the tensors are others
_OTHER_MODEL = (
    "was captured with the header of another model; "
    "run `refutil capture` on this one, and build the firmware again"
)
_TWICE = "call refutil_begin before each run"


class _Line(NamedTuple):
    in_log: int
    payload: str


def fingerprint(graph: Graph) -> int:
    """Of what the model computes, so that a copy without names or metadata has the same."""
    crc = zlib.crc32(repr([(op.name, op.inputs, op.outputs) for op in graph.ops]).encode())
    for index in sorted({i for op in graph.ops for i in op.inputs + op.outputs if i is not None}):
        tensor = graph.tensors[index]
        crc = zlib.crc32(b"" if tensor.data is None else tensor.data.tobytes(), crc)
        steps = tensor.quantization and (
            tensor.quantization.scales,
            tensor.quantization.zero_points,
        )
        crc = zlib.crc32(repr((str(tensor), steps)).encode(), crc)
    return crc


def read(graph: Graph, lines: Sequence[str]) -> list[LoggedRun]:
    runs = list(_by_run(lines))
    model = fingerprint(graph) if runs else 0
    return [_run(graph, model, number, sound) for number, sound in runs]


def _by_run(lines: Sequence[str]) -> Iterator[tuple[int, dict[int, _Line]]]:
    """The sound lines of each run, by their own numbers."""
    sound: dict[int, _Line] = {}
    last_run, last_number = 0, 0
    for in_log, line in enumerate(lines, 1):
        for text, run, number, payload, crc in _LINE.findall(line):
            if zlib.crc32(text.encode()) != int(crc, 16):
                continue
            goes_on = int(run) == last_run and 0 < int(number) - last_number <= _LONGEST_GAP
            if sound and not goes_on:
                yield last_run, sound
                sound = {}
            sound[int(number)] = _Line(in_log, payload)
            last_run, last_number = int(run), int(number)
    if sound:
        yield last_run, sound


def _run(graph: Graph, model: int, run: int, sound: Mapping[int, _Line]) -> LoggedRun:
    dumps: dict[int, Printed] = {}
    checksums: dict[int, Checksum] = {}
    expected, lost_before = 1, None  # line 0 only begins the run
    for number, (in_log, payload) in sound.items():
        opening = _OPENING.fullmatch(payload)
        if number > expected or (number == expected and not opening):
            lost_before = lost_before or in_log
        if not opening:
            continue
        index, checksum = int(opening[2]), Checksum(int(opening[3]), int(opening[4], 16))
        if int(opening[5], 16) != model:
            return LoggedRun(in_log, [], run, _OTHER_MODEL)
        if index >= len(graph.tensors):
            return LoggedRun(in_log, [], run, f"dumps tensor {index}, which the model lacks")
        count = -(-checksum.size // BYTES_PER_LINE) * (opening[1] == "dump")
        expected, content = number + 1 + count, _content(index, checksum, sound, number, count)
        if checksums.setdefault(index, checksum) != checksum:
            content = unusable(index, f"it differs from an earlier one, on line {in_log}: {_TWICE}")
        elif index in dumps and not isinstance(content, bytes):
            continue
        dumps[index] = Printed(in_log, index, content)
    found = list(dumps.values())
    if lost_before:
        found += lost(graph, found, lost_before, f"lines were lost before line {lost_before}")
    return LoggedRun(min(each.in_log for each in sound.values()), found, run)


def _content(
    index: int, checksum: Checksum, sound: Mapping[int, _Line], opening: int, count: int
) -> bytes | Checksum | Gap:
    if checksum.size and not count:
        return checksum
    data = bytearray()
    for number in range(opening + 1, opening + 1 + count):
        if number not in sound:
            after = sound[number - 1].in_log
            return unusable(index, f"the log is garbled or cut short after line {after}")
        data += base64.b64decode(f"{sound[number].payload}==")
    if checksum != (len(data), zlib.crc32(data)):
        return unusable(index, "it changed while it was printed, or lines of two runs are mixed")
    return bytes(data)

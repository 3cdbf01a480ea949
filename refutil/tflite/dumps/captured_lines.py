"""Reads the numbered and checksummed lines that a capture header prints.

A line is `@RUN.NUMBER PAYLOAD *CRC`. A payload is `dump` or `sum` with a tensor's index, size and
CRC and the model's fingerprint, or else the next bytes of the last `dump`, in base64.
"""

import base64
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from refutil.tflite.dumps.dump import Checksum, Gap, unusable
from refutil.tflite.dumps.printed import LoggedRun, Printed
from refutil.tflite.graph import Graph

BYTES_PER_LINE = 45
"""So that a line fits in 80 columns."""

_LINE = re.compile(r"(@(\d{1,10})\.(\d{1,10}) ([A-Za-z\d+/= ]{1,64})) \*([\da-f]{8})", re.A)
_OPENING = re.compile(r"(dump|sum) (\d+) (\d+) ([\da-f]{8}) ([\da-f]{8})")
_LONGEST_GAP = 16  # lines. A longer one may hide a reset, after which the tensors are others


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
    last_run, last_number, last_text = 0, 0, ""
    for in_log, line in enumerate(lines, 1):
        for text, run, number, payload, crc in _LINE.findall(line):
            if text == last_text or zlib.crc32(text.encode()) != int(crc, 16):
                continue
            if sound and not (
                int(run) == last_run and 0 < int(number) - last_number <= _LONGEST_GAP
            ):
                yield last_run, sound
                sound = {}
            sound[int(number)] = _Line(in_log, payload)
            last_run, last_number, last_text = int(run), int(number), text
    if sound:
        yield last_run, sound


def _run(graph: Graph, model: int, run: int, sound: Mapping[int, _Line]) -> LoggedRun:
    dumps: dict[int, Printed] = {}
    checksums: dict[int, Checksum] = {}
    expected, lost_near = 0, None
    for number, (in_log, payload) in sound.items():
        opening = _OPENING.fullmatch(payload)
        if number > expected or (number == expected and not opening):
            lost_near = lost_near or in_log
        if not opening:
            continue
        index, checksum = int(opening[2]), Checksum(int(opening[3]), int(opening[4], 16))
        if int(opening[5], 16) != model:
            return LoggedRun([Printed(in_log, index, b"")], run, _OTHER_MODEL)
        if index >= len(graph.tensors):
            return LoggedRun(
                [Printed(in_log, index, b"")], run, f"dumps tensor {index}, which the model lacks"
            )
        count = -(-checksum.size // BYTES_PER_LINE) * (opening[1] == "dump")
        expected, content = number + 1 + count, _content(index, checksum, sound, number, count)
        if checksums.setdefault(index, checksum) != checksum:
            content = unusable(index, f"it differs from an earlier one, on line {in_log}: {_TWICE}")
        elif index in dumps and not isinstance(content, bytes):
            continue
        dumps[index] = Printed(in_log, index, content)
    # The lost lines may have held any of the tensors that are missing.
    for index in (*graph.inputs, *graph.computed) if lost_near else ():
        if index not in dumps and index not in graph.fixed and lost_near:
            why = f"no dump of tensor {index}: lines were lost before line {lost_near} of the log"
            dumps[index] = Printed(lost_near, index, Gap(why))
    return LoggedRun(list(dumps.values()), run)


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


_OTHER_MODEL = (
    "was captured with the header of another model; "
    "run `refutil capture` on this one, and build the firmware again"
)
_TWICE = "call refutil_begin before each run"

"""Numbers in lines, between commas, semicolons or white space. The text is never held whole."""

import csv
import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from literal.dtypes import DType
from literal.files.formats.layout import Layout
from literal.files.formats.numbers import SEPARATORS, is_number, read_numbers

Names: TypeAlias = tuple[str, ...]

_COMMENT = re.compile(r"^# .*|//.*", re.M)  # np.savetxt writes its header as the first kind
_EMPTY_FIELD = "has an empty field; write a missing value as nan, as pandas does with na_rep='nan'"
_INNER_COMMA = (
    "may have a comma inside a number; write numbers as 1234.5, and separate them all alike"
)
# Each pattern starts with a fixed character, which makes the search many times as fast.
_FAULTS = [
    *(
        (re.compile(rf'{start}[ \t]*+(?:"")?[,;](?=[ \t]*+"?[^\s,;"])'), _EMPTY_FIELD)
        for start in "\n,;"
    ),
    (re.compile(r'\n""(?!.)'), _EMPTY_FIELD),
    (re.compile(r',(?<=\d,)(?:0\d|\d[\d.eE+-]*+(?:"|[ \t;]+[-+]?\d))'), _INNER_COMMA),
    (re.compile(r";[-+\d]+,\d"), _INNER_COMMA),
    (re.compile(r"-0,(?<![eE]-0,)\d"), _INNER_COMMA),
]
# What tables have for a missing value, and what starts as a number does.
_NO_NAME = re.compile(r"#?n/?a|<na>|none|null|[-+.(\d].*")
_BARE_HEX = re.compile(r"(?i)[a-f\d]{2}|[a-f\d]{4}|[a-f\d]{8}")
_MOST_HEADER_LINES = 4
_UP_TO_LAST_WORD = re.compile(r".*[^\s,;](?:\s*+[,;]\s*+|\s++)(?=[^\s,;])")
_LONG_LINE = 2**18
_LONGEST_WORD = 2**20


def read(chunks: Iterator[str], suffix: str, dtype: DType) -> tuple[NDArray[Any], Layout]:
    pieces = _pieces(chunks)
    if suffix == ".tsv":  # so that two tabs enclose an empty field
        pieces = (piece.replace("\t", ";") for piece in pieces)
    head, header = _without_header(next(pieces, ""))
    rows, content = _Rows(), bytearray()
    for piece in itertools.chain([head], pieces):
        content += _values(piece, rows.line, dtype).tobytes()
        rows.add(piece)
    rows.add("\n")
    values = np.frombuffer(content, dtype)
    return values, rows.layout(values, header, is_table=suffix in (".csv", ".tsv"))


def _without_comments(text: str) -> str:
    return _COMMENT.sub("", text) if "#" in text or "/" in text else text


def _pieces(chunks: Iterable[str]) -> Iterator[str]:
    """The text without its comments, cut after a line or, in a long one, before a word."""
    rest = ""
    for chunk in chunks:
        text = rest + chunk
        cut = text.rfind("\n") + 1
        is_long_line = not cut and len(text) > _LONG_LINE and not _COMMENT.search(text)
        if is_long_line and (found := _UP_TO_LAST_WORD.match(text)):
            cut = found.end()
        if len(rest := text[cut:]) > _LONGEST_WORD:
            raise ValueError(f"a word or a comment in it is over {_LONGEST_WORD:,} characters long")
        if cut:
            yield _without_comments(text[:cut])
    yield _without_comments(rest)


def _values(piece: str, first_line: int, dtype: DType) -> NDArray[Any]:
    for pattern, fault in _FAULTS:
        if found := pattern.search(f"\n{piece}"):
            line = first_line + piece.count("\n", 0, found.start())
            raise ValueError(f"line {line} {fault}")
    return read_numbers(piece.translate(SEPARATORS), dtype, first_line)


def _without_header(text: str) -> tuple[str, list[Names]]:
    """Blanks the first lines while no field of theirs is a value, and returns those fields."""
    lines = text.split("\n", _MOST_HEADER_LINES)
    header = []
    for place, line in enumerate(lines[:-1]):
        delimiter = next((each for each in ",;\t" if each in line), " ")
        fields = [each.strip() for each in next(csv.reader([line[: 2**16]], delimiter=delimiter))]
        names = tuple(filter(None, fields))
        if (
            delimiter != " "
            and not fields[0]
            and all(fields[1:])
            and _counts_up(lines[place + 1 :])
        ):
            raise ValueError(
                f"line {place + 1} starts with an empty field, as it does above pandas's index "
                "column; save it with to_csv(index=False, header=False)"
            )
        if any(map(_is_value, names)) or (names and all(map(_BARE_HEX.fullmatch, names))):
            break
        if names:
            header.append(names if delimiter != " " else (line.strip(),))
            lines[place] = ""
    return "\n".join(lines), header


def _is_value(field: str) -> bool:
    """Whether `field` is a number, a list of them, or what a table has for a missing one."""
    first, *_ = field.translate(SEPARATORS).split() or ["?"]
    return bool(_NO_NAME.fullmatch(first.lower())) or is_number(first)


def _counts_up(lines: list[str]) -> bool:
    starts = [re.split("[,;\t]", line)[0].strip('"') for line in lines[:2] if line]
    return starts in (["0"], ["0", "1"], ["1"], ["1", "2"])


class _Rows:
    """Follows how many values each line holds, and how many separators come after its last."""

    def __init__(self) -> None:
        self.line = 1
        self._forms: dict[tuple[int, int], int] = {}  # the first line of each
        self._count = 0
        self._digest = hashlib.sha256()
        self._gaps: set[int] = set()  # the numbers of rows after which a line is blank
        self._open = (0, 0)  # the form, so far, of a line that goes on in the next piece

    def add(self, piece: str) -> None:
        forms = [
            (len(spaced.split()), _separators_at_end(line))
            for line, spaced in zip(
                piece.split("\n"), piece.translate(SEPARATORS).split("\n"), strict=True
            )
        ]
        forms[0] = (self._open[0] + forms[0][0], forms[0][1]) if any(forms[0]) else self._open
        self._open = forms.pop()
        for form in dict.fromkeys(forms).keys() - self._forms.keys() - {(0, 0)}:
            self._forms[form] = self.line + forms.index(form)
        lengths = np.array([count for count, separators in forms if count or separators], np.int64)
        self._digest.update(lengths.tobytes())
        is_filled = np.array([count > 0 for count, _ in forms], bool)
        before = self._count + np.cumsum(is_filled)
        self._gaps.update(before[~is_filled & (before > 0)].tolist())
        self._count += int(np.count_nonzero(is_filled))
        self.line += len(forms)

    def layout(self, values: NDArray[Any], header: list[Names], is_table: bool) -> Layout:
        filled = {form: line for form, line in self._forms.items() if form[0]}
        widths = {count for count, _ in filled}
        if len(widths) > 1 and len({sum(form) for form in filled}) == 1:
            raise ValueError(f"line {filled[min(filled)]} {_EMPTY_FIELD}")
        width = min(widths, default=0)
        names = len(header[-1]) if header else 0  # a single one may be a title
        for (count, _), line in filled.items():
            if names > 1 and count != names:
                raise ValueError(f"line {line} has {count} values, under a header of {names} names")
        is_even = len(widths) <= 1
        is_flat = not is_even or min(self._count, width) <= 1
        uneven_rows = "" if is_even and filled == self._forms else self._digest.hexdigest()
        if width == 1 and (gaps := frozenset(self._gaps - {self._count})):
            # In a single column, a blank line may be a missing value.
            uneven_rows += str(hash(gaps))
        return Layout(
            values.shape if is_flat else (self._count, width),
            # A final comma says that the list goes on.
            may_wrap=not is_table or any(separators for _, separators in filled),
            uneven_rows=uneven_rows,
            header=tuple(itertools.chain(*header)),
            remark=_why_too_many(values.reshape(self._count, width)) if is_even else "",
        )


def _separators_at_end(line: str) -> int:
    end = line[len(line.rstrip(',;" \t')) :]
    return end.count(",") + end.count(";")


def _why_too_many(table: NDArray[Any]) -> str:
    def counts(line: NDArray[Any]) -> bool:
        return bool(line[:64].tolist() == list(range(min(len(line), 64))))

    if len(table) > 1 and counts(table[0]):
        return "its first row counts from 0, as pandas's header does: save it with header=False"
    if table.shape[1] > 1 and counts(table[:, 0]):
        return "its first column counts from 0, as an index column does: save it with index=False"
    return ""

"""A folder's index header: for each op and type, a table of its cases and a check of outputs."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources
from math import prod
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from literal import dtypes
from literal.c_header import Parts, array_in_c, guarded, type_in_c
from refutil.tflite.vectors.features import FEATURES
from refutil.tflite.vectors.header import include
from refutil.tflite.vectors.rows import Field, Row

INDEX = "refutil_index.h"


def render_index(rows: Mapping[str, Row], missing: Sequence[str], mark: str) -> str:
    """`rows` are by the case's name. It does not compile if any case is `missing`."""
    tables: dict[str, dict[str, Row]] = defaultdict(dict)
    for name in sorted(rows):
        tables[rows[name]["table"]][name] = rows[name]
    parts: Parts = [[f"#define {mark}"]]
    parts += [
        [f'#error "the case {quote(name)} is missing or damaged: run refutil vectors again"']
        for name in missing
    ]
    parts += [[_support()], [_selection(tables)]]
    for table, members in tables.items():
        parts += [[f"#if REFUTIL_ALL_TABLES || defined({_only(table)})"]]
        parts += [*_Table(table, members).parts(), [f"#endif /* {table} */"]]
    return guarded([*parts, ["#undef REFUTIL_ALL_TABLES"]]).text


def contents_mark(guards: Mapping[str, str | None]) -> str:
    """A macro that stands for these cases, given by name with the guards of their headers."""
    digest = hashlib.sha256(json.dumps(guards, sort_keys=True).encode())
    return f"REFUTIL_INDEX_OF_{digest.hexdigest()[:16].upper()}"


def _support() -> str:
    """It has a guard of its own, so that one test can include the indices of two folders."""
    flags = [f"#define {_flag(name)} (UINT32_C(1) << {bit})" for bit, name in enumerate(FEATURES)]
    functions = resources.files(__package__).joinpath("index_support.h").read_text("utf-8")
    guard = "#ifndef REFUTIL_INDEX_SUPPORT\n#define REFUTIL_INDEX_SUPPORT\n"
    return "\n".join([guard, "/* What a case may ask of a kernel. */", *flags, "", functions]) + (
        "#endif /* REFUTIL_INDEX_SUPPORT */"
    )


def _selection(tables: Iterable[str]) -> str:
    chosen = " || \\\n    ".join(f"defined({_only(table)})" for table in tables) or "0"
    return (
        "/* Define any of these to leave out the other tables, with their data. */\n"
        f"#if {chosen}\n#define REFUTIL_ALL_TABLES 0\n#else\n#define REFUTIL_ALL_TABLES 1\n#endif"
    )


def _only(table: str) -> str:
    return f"REFUTIL_ONLY_{table.upper()}"


def _flag(feature: str) -> str:
    return f"REFUTIL_{feature.upper()}"


class _Table:
    """Its struct has every field that any of its cases has."""

    def __init__(self, name: str, rows: Mapping[str, Row]) -> None:
        self._name, self._rows = name, rows
        columns: dict[str, list[Field]] = defaultdict(list)
        for row in rows.values():
            for key, field in row["fields"].items():
                columns[key].append(field)
        self._columns = dict(sorted(columns.items()))
        self._arrays = {key for key, fields in columns.items() if "shape" in fields[0]}
        self._outputs = [key for n in range(len(columns)) if (key := f"output{n}") in self._arrays]
        self._own: dict[tuple[str, bytes], tuple[str, NDArray[Any]]] = {}
        self._texts: dict[str, str] = {}

    def parts(self) -> Parts:
        name, rows = self._name, self._rows
        includes = [
            include(f"{case}.h", guard) for case, x in rows.items() if (guard := x["guard"])
        ]
        cases = "".join(f"    {{{', '.join(self._values(*each))}}},\n" for each in rows.items())
        limits = [f"#define {name}_count {len(rows)}"] + [
            f"#define {name}_max_{key}_size {max(1, *(prod(x['shape']) for x in fields))}"
            for key, fields in self._columns.items()
            if key in self._arrays and key.rstrip("0123456789") in ("input", "output")
        ]
        texts = (f'static const char {x}[] = "{text}";' for text, x in self._texts.items())
        return [
            ["\n".join(includes)],
            ["\n".join(texts)],
            *(array_in_c(*each) for each in self._own.values()),
            ["typedef struct {\n", *(f"    {x};\n" for x in self._members()), f"}} {name}_case;"],
            ["\n".join(limits)],
            [f"static const {name}_case {name}_cases[] REFUTIL_UNUSED = {{\n{cases}}};"],
            ["\n".join(self._poison())],
            ["\n".join(self._check())],
        ]

    def _type(self, key: str) -> str:
        """An array whose type differs from case to case has none."""
        fields = self._columns[key]
        if key not in self._arrays:
            return type_in_c(np.result_type(*(each["dtype"] for each in fields)))
        names = {each["dtype"] for each in [x for x in fields if x.get("text") != "NULL"] or fields}
        is_typed = len(names) == 1 and names != {"void"}
        return type_in_c(dtypes.element_type(names.pop())) if is_typed else "void"

    def _members(self) -> Iterator[str]:
        yield from ("const char *name, *profile, *rule", "uint32_t asks")
        for key in self._columns:
            if key in self._arrays:
                yield f"const {self._type(key)} *{key}"
                yield f"const int32_t *{key}_shape"
                yield f"int32_t {key}_size, {key}_rank, {key}_itemsize"
            else:
                yield f"{self._type(key)} {key}"

    def _values(self, case: str, row: Row) -> Iterator[str]:
        for text in case, row["profile"], row["rule"]:
            # Named, since a linker cannot drop the string literals of an unoptimized build.
            yield self._texts.setdefault(quote(text), f"{self._name}_text{len(self._texts)}")
        yield " | ".join(_flag(each) for each in row["asks"] if each in FEATURES) or "0"
        for key in self._columns:
            field = row["fields"].get(key)
            if key not in self._arrays:
                yield field["text"] if field else "0"
            elif field is None or field.get("text") == "NULL":
                yield "NULL, NULL, 0, 0, 0"
            else:
                shape, width = field["shape"], dtypes.element_type(field["dtype"]).itemsize
                yield field.get("text") or self._define(field["values"])
                yield f"{self._define(np.array(shape, np.int32))}, {prod(shape)}, {len(shape)}"
                yield str(width)

    def _define(self, array: NDArray[Any]) -> str:
        new = f"{self._name}_data{len(self._own)}", array
        return self._own.setdefault((array.dtype.name, array.tobytes()), new)[0]

    def _poison(self) -> Iterator[str]:
        """A function that makes every value wrong. A float's complement is at least 2 from it."""
        name = self._name
        taken = ", ".join(f"{self._type(key)} *{key}" for key in self._outputs)
        yield f"static inline REFUTIL_UNUSED void {name}_poison(const {name}_case *c, {taken}) {{"
        for key in self._outputs:
            bits = 1 if self._type(key) == "bool" else 255
            expected = f"((const unsigned char *)c->{key})[i]"
            yield f"    for (int32_t i = 0; i < c->{key}_size * c->{key}_itemsize; i++) {{"
            yield f"        ((unsigned char *){key})[i] = (unsigned char)({expected} ^ {bits});"
            yield "    }"
        yield "}"

    def _check(self) -> Iterator[str]:
        """A function that takes every output, so that a test cannot forget one."""
        name, outputs = self._name, self._outputs
        taken = ", ".join(f"const {self._type(key)} *{key}" for key in outputs)
        yield f"static inline REFUTIL_UNUSED bool {name}_check("
        yield f"    refutil_tally *tally, const {name}_case *c, {taken}) {{"
        yield "    tally->run++;"
        for position, key in enumerate(outputs):
            dtype = dtypes.element_type(self._columns[key][0]["dtype"])
            parts = 1 + dtypes.is_complex(dtype)
            yield f"    for (int32_t i = 0; i < {parts} * c->{key}_size; i++) {{"
            element = "i" if parts == 1 else f"i / {parts}"
            matches = _matches(key, dtype, f"c->spec{position or ''}_abs[{element}]")
            yield f"        if (!{matches}) return refutil_fail(tally, {position}, {element});"
            yield "    }"
        yield from ("    return true;", "}")


def _matches(output: str, dtype: dtypes.DType, tolerance: str) -> str:
    if not dtypes.is_inexact(dtype):
        return f"refutil_same(c->{output}, {output}, i, c->{output}_itemsize)"
    decode = f"refutil_from_{dtype.name}" if dtype.itemsize < 4 else ""
    values = (f"(double){decode}({array}[i])" for array in (f"c->{output}", output))
    return f"refutil_near({', '.join(values)}, {tolerance})"

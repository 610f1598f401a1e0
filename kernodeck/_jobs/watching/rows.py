"""Streams the rows of a JSON Lines or CSV file, however it was saved."""

import csv
import io
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kernodeck._support.errors import UsageError

MAX_LINE = 16 << 20
HEAD = 20  # The lines or rows that show what form a file has.
VECTORS = ("embedding", "vector", "output", "values", "features", "logits")
# A field whose name holds one of these is meant to have values, so it may not be empty.
VECTOR_NAME = re.compile("emb|vec|feat|logit|output|value|score|pred", re.I)
EMPTY_CELLS = ("none", "null", "[]")
# The first bytes of archives, and of NumPy's, Parquet's, Arrow's, HDF5's and pickle's files.
ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh91AY")
NOT_TEXT = (*ARCHIVES, b"\x93NUMPY", b"PAR1", b"ARROW1", b"\x89HDF", b"\x80")
# What str() puts around the numbers of a tensor, an array or a NumPy scalar.
WRAPPER = re.compile(r"(?:tensor|array|(?:np|numpy)\.[a-z]+\d*)\(")
ATTRIBUTES = re.compile(
    r"\b(?:device|dtype|grad_fn|requires_grad|shape|size)=(?:\([\d, ]*\)|[^\s,)]+)"
)
ERROR_NAME = re.compile(r"(err|error|exception|traceback|failure)s?(_?(message|msg|type))?", re.I)
# Fields that a failed row may have as well, since they are no result.
BOOKKEEPING = re.compile(
    r"status|ok|success|failed|attempts?|retries|rank|input|prompt|path|file|url"
    r"|.*(time|timestamp|seconds|duration|elapsed|latency).*",
    re.I,
)
NO_ERROR = ("", "none", "null", "false", "nan", "ok")
ONLY_AN_ERROR = "holds only an error"
NO_VALUES = "has no values"
SHORTENED = 'has "..." in place of some values, as str() writes a long array'
Row = tuple[int, str | None, object]  # Its line, its id, and its values or what is wrong with it.


class Unreadable(UsageError):
    pass


def rows_of(path: str, id_key: str) -> Iterator[Row]:
    """The file is opened once, because it may be a pipe, such as <(cut -f 1 data.tsv)."""
    try:
        with open(path, "rb") as binary, _as_text(binary) as file:
            rest = map(_bounded, iter(lambda: file.readline(MAX_LINE), ""))
            head = list(itertools.islice(rest, HEAD))
            lines = itertools.chain(head, rest)
            if re.match(r'\s*\[\s*\{\s*"', "".join(head)):
                raise csv.Error("it is one JSON array, and JSON Lines has an object on each line")
            if "".join(head).lstrip().startswith("{") or path.endswith((".jsonl", ".ndjson")):
                yield from _json_rows(lines, id_key)
            else:
                yield from _csv_rows(head, lines, id_key)
    except (OSError, csv.Error, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Unreadable(f"{path!r} cannot be read: {reason}") from None


def _as_text(binary: io.BufferedReader) -> io.TextIOWrapper:
    sample = binary.peek()
    encoding = json.detect_encoding(sample)
    first_line = sample.decode(encoding, "replace").partition("\n")[0]
    if sample.startswith(NOT_TEXT) or "\0" in first_line:
        raise csv.Error("it is compressed or binary, and only JSON Lines and CSV text is read")
    return io.TextIOWrapper(binary, encoding, errors="surrogateescape", newline="")


def _bounded(line: str) -> str:
    if len(line) >= MAX_LINE:
        raise csv.Error("it has a line over 16 MiB")
    return line


def _json_rows(lines: Iterator[str], id_key: str) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)  # Not orjson: NaN must be read, to be reported.
            row_id = _json_id(row.pop(id_key, None)) if isinstance(row, dict) else None
            if row_id is not None:
                yield number, row_id, _json_values(row)
            else:
                yield number, None, "has no id (see --id-key)"
        except (ValueError, RecursionError):
            yield number, None, "is not JSON, or is cut short"


def _json_id(value: object) -> str | None:
    """A row's id as text. 7.0 is the id 7, as pandas writes it from a column of floats."""
    if isinstance(value, float) and math.isfinite(value):
        return str(int(value) if value.is_integer() else value)
    return str(value) if isinstance(value, str | int) else None


def _json_values(row: dict[str, Any]) -> list[Any] | str:
    """The list with a usual name, or else the first of floats or of numbers, or else the floats."""
    if _is_only_an_error(row):
        return ONLY_AN_ERROR
    fields = list(_fields(row))
    lists = [(name, _flat(value)) for name, value in fields if isinstance(value, list)]
    with_floats = [items for _, items in lists if float in map(type, items)]
    alone = [value for _, value in fields if isinstance(value, float)]
    everything = itertools.chain(alone, *with_floats)
    if any(isinstance(value, float) and not math.isfinite(value) for value in everything):
        return [math.nan]
    empty = [name for name, value in fields if value is None or value == []]
    named = (items for wanted in VECTORS for name, items in lists if name == wanted)
    others = (items for _, items in lists if set(map(type, items)) - {str})
    values = next(itertools.chain(named, with_floats, others), alone)
    if ... in values:
        return SHORTENED
    if set(empty) & set(VECTORS[:2]):
        return NO_VALUES  # Whatever other numbers the row has.
    if not values and empty and (len(empty) == len(fields) or any(map(VECTOR_NAME.search, empty))):
        return NO_VALUES
    return values


def _is_only_an_error(row: Mapping[str, Any]) -> bool:
    """An error that is a number is a measurement."""
    filled = {name: value for name, value in row.items() if value not in (None, "", [], {})}
    errors = [
        value
        for name, value in filled.items()
        if ERROR_NAME.fullmatch(name) and isinstance(value, str | dict)
    ]
    has_error = any(
        str(one).lower() not in NO_ERROR and _numbers(str(one), decimal_comma=True) is None
        for one in errors
    )
    is_no_result = (ERROR_NAME.fullmatch(name) or BOOKKEEPING.fullmatch(name) for name in filled)
    return has_error and all(is_no_result)


def _fields(row: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The fields of a row and of the objects in it. An array that was saved as text is read."""
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _fields(value)
        elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            for item in value:
                yield from _fields(item)
        elif isinstance(value, str) and VECTOR_NAME.search(name) and _is_array(value):
            yield name, _array(value) or value
        else:
            yield name, value


def _flat(values: list[Any]) -> list[Any]:
    return [x for v in values for x in (_flat(v) if isinstance(v, list) else [v])]


@dataclass(frozen=True)
class _Columns:
    """What each column of a CSV file holds."""

    names: list[str]  # There are none without a header.
    id_at: int
    values_at: list[int]
    count: int
    decimal_comma: bool

    def row(self, line: int, cells: list[str]) -> Row:
        row_id = cells[self.id_at] if self.id_at < len(cells) else ""
        if not row_id:
            return line, None, "has no id"
        pairs = zip(self.names, cells, strict=False)
        named = {name: cell for name, cell in pairs if name and name != self.names[self.id_at]}
        if _is_only_an_error(named):
            return line, row_id, ONLY_AN_ERROR
        chosen = [cells[at] for at in self.values_at if at < len(cells)] + cells[self.count :]
        values = [x for cell in chosen for x in _numbers(cell, self.decimal_comma) or [math.nan]]
        return line, row_id, SHORTENED if ... in values else values


def _csv_rows(head: list[str], lines: Iterator[str], id_key: str) -> Iterator[Row]:
    header_line, delimiter = _layout(head, id_key)
    csv.field_size_limit(MAX_LINE)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    records = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    header: list[str] = []
    if header_line:  # A title may stand above it.
        header = next((cells for line, cells in records if line >= header_line), [])
    filled = ((line, cells) for line, cells in records if any(cells))
    first = list(itertools.islice(filled, HEAD))
    columns = _columns(header, [cells for _, cells in first], id_key, delimiter != ",")
    return itertools.starmap(columns.row, itertools.chain(first, filled))


def _columns(
    header: list[str], sample: list[list[str]], id_key: str, decimal_comma: bool
) -> _Columns:
    names = [cell.strip("'").lower() for cell in header]
    id_at = names.index(id_key.lower()) if id_key.lower() in names else 0
    count = len(sample[0]) if sample else 0
    # A first row of words alone is a header after all, which lacks the id.
    if not names and count > 1 and not any(_numbers(cell, decimal_comma) for cell in sample[0]):
        raise csv.Error(f"it has no column {id_key!r} (see --id-key)")
    others = (at for at in range(count) if at != id_at)
    values_at = [at for at in others if _holds_values(at, sample, names, decimal_comma)]
    return _Columns(names, id_at, values_at, count, decimal_comma)


def _layout(head: list[str], id_key: str) -> tuple[int | None, str]:
    """The line that names the id's column, if one does, and the delimiter."""
    named = rf"""(?i)(?:^|([,;\t|]))\s*["']?{re.escape(id_key)}["']?\s*(?:([,;\t|])|$)"""
    commonest = max(",;\t", key="".join(head[:1]).count)
    for line, text in enumerate(head, 1):
        if found := re.search(named, text.rstrip()):
            return line, found[1] or found[2] or commonest
    return None, commonest


def _holds_values(column: int, rows: list[list[str]], names: list[str], comma: bool) -> bool:
    name = names[column] if column < len(names) else None
    if name == "":
        return False  # pandas' index, or a trailing delimiter.
    # An empty column counts: pandas writes NaN so.
    filled = [cells[column] for cells in rows if column < len(cells) and cells[column]]
    if name and ERROR_NAME.fullmatch(name) and not filled:
        return False
    if name and VECTOR_NAME.search(name):
        filled = [cell for cell in filled if cell.lower() not in EMPTY_CELLS]
    return 2 * sum(_numbers(cell, comma) is not None for cell in filled) >= len(filled)


def _numbers(cell: str, decimal_comma: bool) -> list[Any] | None:
    if _is_array(cell):
        return _array(cell)
    try:
        return [float(cell.replace(",", ".") if decimal_comma else cell)]
    except ValueError:
        return None


def _is_array(text: str) -> bool:
    return text.startswith("[") or WRAPPER.match(text) is not None


def _array(text: str) -> list[Any] | None:
    """The numbers of a list, tensor or array as str() writes it, with `...` where it left some out."""
    words = re.findall(r"[^\s,()\[\]]+", WRAPPER.sub(" ", ATTRIBUTES.sub(" ", text)))
    if not set(words) - {"..."}:
        return None
    try:
        return [
            ... if word == "..." else float("nan" if word == "None" else word) for word in words
        ]
    except ValueError:
        return None

"""Streams the rows of a JSON Lines or CSV file, however it was saved."""

import csv
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping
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
    try:
        with open(path, "rb") as probe:
            sample = probe.read(8192)
        encoding = json.detect_encoding(sample)
        first_line = sample.decode(encoding, "replace").partition("\n")[0]
        if sample.startswith(NOT_TEXT) or "\0" in first_line:
            raise csv.Error("it is compressed or binary, and only JSON Lines and CSV text is read")
        with open(path, encoding=encoding, errors="surrogateescape", newline="") as file:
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


def _csv_rows(head: list[str], lines: Iterator[str], id_key: str) -> Iterator[Row]:
    header_line, delimiter = _layout(head, id_key)
    csv.field_size_limit(MAX_LINE)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    records = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    names: list[str] = []
    if header_line:
        header = next((cells for line, cells in records if line >= header_line), [])
        names = [cell.strip("'").lower() for cell in header]
    at = names.index(id_key.lower()) if id_key.lower() in names else 0
    records = (record for record in records if any(record[1]))
    first = list(itertools.islice(records, HEAD))
    sample, decimal_comma = [cells for _, cells in first], delimiter != ","
    width = len(sample[0]) if sample else 0
    if not names and width > 1 and not any(_numbers(cell, decimal_comma) for cell in sample[0]):
        raise csv.Error(f"it has no column {id_key!r} (see --id-key)")
    columns = [
        n for n in range(width) if n != at and _holds_values(n, sample, names, decimal_comma)
    ]
    for line, cells in itertools.chain(first, records):
        if len(cells) <= at or not cells[at]:
            yield line, None, "has no id"
            continue
        named = {n: cell for n, cell in zip(names, cells, strict=False) if n and n != names[at]}
        if _is_only_an_error(named):
            yield line, cells[at], ONLY_AN_ERROR
            continue
        chosen = [cells[n] for n in columns if n < len(cells)] + cells[width:]
        values = [x for cell in chosen for x in _numbers(cell, decimal_comma) or [math.nan]]
        yield line, cells[at], SHORTENED if ... in values else values


def _layout(head: list[str], id_key: str) -> tuple[int | None, str]:
    """The line that names the id's column, if one does, and the delimiter."""
    named = rf"""(?i)(?:^|([,;\t|]))\s*["']?{re.escape(id_key)}["']?\s*(?:([,;\t|])|$)"""
    commonest = max(",;\t", key="".join(head[:1]).count)
    for line, text in enumerate(head, 1):
        if found := re.search(named, text.rstrip()):
            return line, found[1] or found[2] or commonest
    return None, commonest


def _holds_values(column: int, rows: list[list[str]], names: list[str], comma: bool) -> bool:
    if names[column : column + 1] == [""]:
        return False  # pandas' index, or a trailing delimiter.
    # An empty column counts: pandas writes NaN so.
    filled = [cells[column] for cells in rows if column < len(cells) and cells[column]]
    if not filled and any(map(ERROR_NAME.fullmatch, names[column : column + 1])):
        return False
    if any(map(VECTOR_NAME.search, names[column : column + 1])):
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

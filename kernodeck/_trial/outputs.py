"""Verifies a file of outputs as it streams: each id once, the right dimension, finite values."""

import csv
import itertools
import json
import math
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

from kernodeck._explain.decoding import encoding_of
from kernodeck._model.plan import UsageError
from kernodeck._model.text import private

MAX_LINE = 16 << 20
SHOWN = 5
VECTORS = ("embedding", "vector", "output", "values", "features", "logits")
Row = tuple[int, str | None, object]  # Its line, its id, and its values or what is wrong with it.


class Unreadable(UsageError):
    pass


@dataclass
class Audit:
    rows: int = 0
    bad: int = 0
    dimension: int | None = None
    first_bad: list[str] = field(default_factory=list)  # With `private` spans.

    def note(self, problem: str) -> None:
        self.bad += 1
        self.first_bad += [problem] * (len(self.first_bad) < SHOWN)


class Ledger:
    """The ids that must come. They are kept in a temporary database, which spills to disk."""

    def __init__(self, id_key: str, dimension: int | None) -> None:
        self._id_key, self._dimension, self._closed_list = id_key, dimension, False
        self._db = sqlite3.connect("")
        for table in ("wanted", "seen"):
            self._db.execute(f"CREATE TABLE {table} (id BLOB PRIMARY KEY, line) WITHOUT ROWID")

    def expect_inputs(self, path: str) -> None:
        self._closed_list = True
        for line, key, problem in rows_of(path, self._id_key):
            if key is None:
                raise UsageError(f"line {line} of {path!r} {problem}")
            if not self._add("wanted", key, line):
                raise UsageError(f"line {line} of {path!r} repeats the id {key[:80]!r}")

    def expect_again(self, path: str) -> int:
        """Whatever this file holds now must still be there later. Returns how many that is."""
        count = 0
        for line, key, _ in rows_of(path, self._id_key):
            count += key is not None
            if key is not None and not self._closed_list:
                self._add("wanted", key, line)
        return count

    def _add(self, table: str, key: str, line: int) -> bool:
        row = (key.encode("utf-8", "surrogatepass"), line)
        return self._db.execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", row).rowcount == 1

    def audit(self, path: str) -> Audit:
        audit = Audit(dimension=self._dimension)
        self._db.execute("DELETE FROM seen")
        try:
            for line, key, values in rows_of(path, self._id_key):
                audit.rows += 1
                problem = str(values) if key is None else self._problem(line, key, values, audit)
                if problem:
                    audit.note(
                        f"line {line}{private(f' (id {key[:60]})', '') if key else ''} {problem}"
                    )
        except Unreadable as error:
            audit.note(private(error, "the file cannot be read"))
            return audit
        with closing(
            self._db.execute("SELECT id FROM wanted WHERE id NOT IN (SELECT id FROM seen)")
        ) as lost:
            for (key,) in lost:
                audit.note(
                    f"{private('id ' + key.decode('utf-8', 'replace')[:60], 'an id')} is missing"
                )
        if not (audit.rows or audit.bad):
            audit.note("the file has no rows")
        return audit

    def _problem(self, line: int, key: str, values: object, audit: Audit) -> str | None:
        if not self._add("seen", key, line):
            return "repeats an id"
        asked = (key.encode("utf-8", "surrogatepass"),)
        if (
            self._closed_list
            and not self._db.execute("SELECT 1 FROM wanted WHERE id = ?", asked).fetchone()
        ):
            return "has an id that is not among the inputs"
        assert isinstance(values, list)
        if not all(
            isinstance(v, int) or (isinstance(v, float) and math.isfinite(v)) for v in values
        ):
            return "has a value that is not a finite number"
        audit.dimension = len(values) if audit.dimension is None else audit.dimension
        return (
            None
            if len(values) == audit.dimension
            else f"has {len(values)} values, not {audit.dimension}"
        )


def rows_of(path: str, id_key: str) -> Iterator[Row]:
    try:
        with open(path, "rb") as probe:
            encoding = encoding_of(probe.read(8192))
        with open(path, encoding=encoding, errors="surrogateescape", newline="") as file:
            lines = map(_bounded, iter(lambda: file.readline(MAX_LINE), ""))
            head = list(itertools.islice(lines, 20))
            is_json = "".join(head).lstrip().startswith("{") or path.endswith((".jsonl", ".ndjson"))
            everything = itertools.chain(head, lines)
            yield from (
                _json_rows(everything, id_key) if is_json else _csv_rows(head, everything, id_key)
            )
    except (OSError, csv.Error, UnicodeError) as error:
        raise Unreadable(
            f"{path!r} cannot be read: {getattr(error, 'strerror', None) or error}"
        ) from None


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
        except (ValueError, RecursionError):
            yield number, None, "is not JSON, or is cut short"
            continue
        if not isinstance(row, dict) or not isinstance(row.get(id_key), str | int):
            yield number, None, "has no id (see --id-key)"
            continue
        key = str(row.pop(id_key))
        lists = [
            v
            for name, v in row.items()
            if isinstance(v, list) and (name in VECTORS or not any(isinstance(x, str) for x in v))
        ]
        named = next((row[name] for name in VECTORS if isinstance(row.get(name), list)), None)
        numbers = [value for value in row.values() if isinstance(value, float)]
        vector = _flat(named if named is not None else lists[0]) if lists else numbers
        yield number, key, vector if all(map(math.isfinite, numbers)) else [math.nan]


def _flat(values: list[object]) -> list[object]:
    return [x for v in values for x in (_flat(v) if isinstance(v, list) else [v])]


def _csv_rows(head: list[str], lines: Iterator[str], id_key: str) -> Iterator[Row]:
    """The columns that hold a number, or a list of them, in the first row are the values."""
    named = rf"""(?i)(?:^|([,;\t|]))\s*["']?{re.escape(id_key)}["']?\s*(?:([,;\t|])|$)"""
    header = next(
        (
            (n, found)
            for n, text in enumerate(head, 1)
            if (found := re.search(named, text.rstrip()))
        ),
        None,
    )
    delimiter = (header and (header[1][1] or header[1][2])) or max(
        ",;\t", key="".join(head[:1]).count
    )
    csv.field_size_limit(MAX_LINE)
    reader, at = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    columns: list[int] | None = None
    for cells in reader:
        if header and reader.line_num == header[0]:
            at = [cell.strip().strip("'").lower() for cell in cells].index(id_key.lower())
        if (header and reader.line_num <= header[0]) or not "".join(cells).strip():
            continue
        if len(cells) <= at or not cells[at].strip():
            yield reader.line_num, None, "has no id"
            continue
        parsed = [_numbers(cell, decimal_comma=delimiter != ",") for cell in cells]
        if columns is None:
            if not header and len(cells) > 1 and not any(parsed):
                raise csv.Error(f"it has no column {id_key!r} (see --id-key)")
            columns = [
                n for n, cell in enumerate(parsed) if n != at and (cell or not cells[n].strip())
            ]
            width = len(cells)
        chosen = (
            parsed[n] or [math.nan] for n in (*columns, *range(width, len(cells))) if n < len(cells)
        )
        yield reader.line_num, cells[at].strip(), [value for cell in chosen for value in cell]


def _numbers(cell: str, decimal_comma: bool) -> list[float] | None:
    cell = cell.strip()
    words = (
        re.split(r"[\s,]+", cell.strip("[] "))
        if cell.startswith("[")
        else [cell.replace(",", ".") if decimal_comma else cell]
    )
    try:
        return list(map(float, words))
    except ValueError:
        return None

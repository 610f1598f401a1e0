"""Verifies a file of outputs as it streams: each id once, the right dimension, finite values."""

import math
import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field

from kernodeck._jobs.watching.rows import Row, Unreadable, rows_of
from kernodeck._model.text import private
from kernodeck._support.errors import UsageError

SHOWN, MAX_TOTALS = 5, 4
TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average|avg|overall):?", re.IGNORECASE)


@dataclass
class Audit:
    rows: int = 0
    bad: int = 0
    dimension: int | None = None
    first_bad: list[str] = field(default_factory=list)  # With `private` spans.

    def note(self, problem: str) -> None:
        self.bad += 1
        if len(self.first_bad) < SHOWN:
            self.first_bad.append(problem)


class Ledger:
    """The ids that must come. They are kept in a temporary database, which spills to disk."""

    def __init__(self, id_key: str, dimension: int | None) -> None:
        self._id_key, self._dimension, self._closed_list = id_key, dimension, False
        self._db = sqlite3.connect("")
        for table in ("wanted", "seen"):
            self._db.execute(f"CREATE TABLE {table} (id BLOB PRIMARY KEY, line) WITHOUT ROWID")

    def expect_inputs(self, path: str) -> None:
        self._closed_list = True
        rows = _without_totals(rows_of(path, self._id_key), self._is_wanted)
        for line, key, problem in rows:
            if key is None:
                raise UsageError(f"line {line} of {path!r} {problem}")
            if not self._add("wanted", key, line):
                raise UsageError(f"line {line} of {path!r} repeats the id {key[:80]!r}")

    def expected(self) -> int | None:
        """How many ids the inputs list."""
        count: int = self._db.execute("SELECT count(*) FROM wanted").fetchone()[0]
        return count if self._closed_list else None

    def expect_again(self, path: str) -> int:
        """Whatever this file holds now must still be there later. Returns how many that is."""
        count = 0
        for line, key, _ in self._rows(path):
            count += key is not None
            if key is not None and not self._closed_list:
                self._add("wanted", key, line)
        return count

    def has_a_row(self, path: str) -> bool:
        with suppress(Unreadable):
            return any(key is not None for _, key, _ in self._written(path))
        return False

    def skips_only_at(self, path: str, row: int) -> bool:
        """Whether the ids count up by one all through the file, but for a jump after so many rows."""
        last, jumped = 0, False
        for count, (_, key, _) in enumerate(
            _without_totals(self._written(path), lambda key: False)
        ):
            if not (key and key.isdecimal() and len(key) < 19):
                return False
            rise = int(key) - last
            fits = rise > 1 if count == row else rise == 1
            if count and not fits:
                return False
            last, jumped = int(key), count > row + 1
        return jumped

    def _written(self, path: str) -> Iterator[Row]:
        """To read a pipe or a terminal would take the job's own data, or wait for ever."""
        if os.path.exists(path) and not os.path.isfile(path):
            raise Unreadable(f"{path!r} cannot be read: it is not a regular file")
        return rows_of(path, self._id_key)

    def _rows(self, path: str) -> Iterator[Row]:
        return _without_totals(self._written(path), self._is_wanted)

    def _add(self, table: str, key: str, line: int) -> bool:
        row = (_stored(key), line)
        return self._db.execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", row).rowcount == 1

    def audit(self, path: str) -> Audit:
        audit = Audit(dimension=self._dimension)
        self._db.execute("DELETE FROM seen")
        try:
            for line, key, values in self._rows(path):
                audit.rows += 1
                problem = str(values) if key is None else self._problem(line, key, values, audit)
                if problem:
                    named = private(f" (id {key[:60]})", "") if key else ""
                    audit.note(f"line {line}{named} {problem}")
        except Unreadable as error:
            audit.note(private(error, "the file cannot be read"))
            return audit
        unseen = "SELECT id FROM wanted WHERE id NOT IN (SELECT id FROM seen)"
        with closing(self._db.execute(unseen)) as lost:
            for (stored,) in lost:
                named = private(f"id {stored.decode('utf-8', 'replace')[:60]}", "an id")
                audit.note(f"{named} is missing")
        if not (audit.rows or audit.bad):
            audit.note("the file has no rows")
        return audit

    def _problem(self, line: int, key: str, values: object, audit: Audit) -> str | None:
        if not self._add("seen", key, line):
            return "repeats an id"
        if self._closed_list and not self._is_wanted(key):
            return "has an id that is not among the inputs"
        if not isinstance(values, list):
            return str(values)
        if not all(map(_is_finite, values)):
            return "has a value that is not a finite number"
        if audit.dimension is None:
            audit.dimension = len(values)
        if len(values) != audit.dimension:
            return f"has {len(values)} values, not {audit.dimension}"
        return None

    def _is_wanted(self, key: str) -> bool:
        found = self._db.execute("SELECT 1 FROM wanted WHERE id = ?", (_stored(key),))
        return found.fetchone() is not None


def _without_totals(rows: Iterator[Row], is_wanted: Callable[[str], bool]) -> Iterator[Row]:
    """Rows that sum a file up come last. Further up, such a word is an id like any other."""
    held: list[Row] = []
    for row in rows:
        if TOTAL.fullmatch(row[1] or "") and len(held) < MAX_TOTALS:
            held.append(row)
        else:
            yield from (*held, row)
            held.clear()
    yield from (row for row in held if is_wanted(row[1] or ""))


def _stored(key: str) -> bytes:
    """7.0 is the id 7, as pandas writes it from a column of floats."""
    whole = key.removesuffix(".0")
    return (whole if whole.isdecimal() else key).encode("utf-8", "surrogatepass")


def _is_finite(value: object) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))

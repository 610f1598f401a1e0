"""Cuts a log of any length down to the lines that matter, in linear time and bounded memory.

Every line is searched. Kept are the start, the end, each line that shows an error or a known phrase
with its neighbours, and ever fewer samples of what follows it, which show whether the job worked on.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from kernodeck._logs.cleaning import cleaned
from kernodeck._logs.marks import (
    OF_A_TRACEBACK,
    OVERLAP,
    Chunk,
    Marker,
    encoded,
    shape_of,
    shortened,
)

HEAD = TAIL = 300
BEFORE, AFTER = 4, 12
SAMPLES_AFTER = sorted({int(AFTER * 1.3**power) for power in range(70)})
TRACEBACK_LINES = 400  # How far before an error its traceback may begin.
MAX_NEW = 6000  # Lines kept for errors that are new.
MAX_REPEATED = 3000  # Lines kept for repeats, at each end.
MAX_LINE = 1 << 20  # A longer one is not even held whole.
ENDS_OF_A_RUN = 16


class Excerpt(NamedTuple):
    lines: list[tuple[int, str]]  # Cleaned, each with the number of its line in the file.
    skipped: int = 0  # Errors for which there was no room.


def excerpt_of(chunks: Iterable[str]) -> Excerpt:
    kept = _kept(chunks)
    return excerpt_of_lines(kept.lines)._replace(skipped=kept.skipped)


def excerpt_of_lines(numbered: Iterable[tuple[int, str]]) -> Excerpt:
    """For lines that are all in memory already."""
    lines: list[tuple[int, str]] = []
    for number, line in numbered:
        pieces = cleaned(line)
        if len(pieces) > HEAD + TAIL:  # A progress bar, or a whole log inside one JSON string.
            pieces = [piece for _, piece in _kept(["\n".join(pieces)]).lines]
        lines += ((number, piece) for piece in pieces)
    return Excerpt(list(_thinned(lines)))


def _thinned(lines: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Of a long run of lines of one shape, both ends are enough."""
    for shape, run in groupby(lines, key=lambda line: shape_of(encoded(line[1]))):
        alike = list(run)
        if len(alike) > 2 * ENDS_OF_A_RUN and not OF_A_TRACEBACK.search(shape):
            del alike[ENDS_OF_A_RUN:-ENDS_OF_A_RUN]
        yield from alike


def _kept(chunks: Iterable[str]) -> Excerpt:
    sieve, rest = _Sieve(), b""
    for chunk in chunks:
        whole, newline, rest = (rest + encoded(chunk)).rpartition(b"\n")
        if newline:
            sieve.take(whole)
        if len(rest) > MAX_LINE:
            sieve.take_piece_of_a_line(rest)
            rest = rest[-OVERLAP:]
    if rest:
        sieve.take(rest)
    return sieve.result()


class _Sieve:
    """Each marked line opens a stretch of the log, which lasts until the next one."""

    def __init__(self) -> None:
        self._marker = Marker()
        self._count = 0  # Of the lines so far.
        self._chunk: Chunk | None = None  # The latest, which ends with line number `_count`.
        self._before_chunk: deque[bytes] = deque(maxlen=TRACEBACK_LINES)
        self._new: dict[int, bytes] = {}  # Around marked lines of a new shape, by their numbers.
        self._first_repeats: dict[int, bytes] = {}
        self._last_repeats: deque[tuple[int, bytes]] = deque(maxlen=MAX_REPEATED)
        self._pieces: deque[tuple[int, bytes]] = deque(maxlen=TAIL)
        self._known_shapes: set[bytes] = set()
        self._last_mark = HEAD
        self._skipped = 0

    def take(self, data: bytes) -> None:
        """Take whole lines."""
        if self._chunk:
            self._before_chunk += self._chunk.last_lines(TRACEBACK_LINES)
        first = self._count + 1
        self._chunk = Chunk(data, first)
        self._count += len(self._chunk.shapes)
        self._new |= self._lines(range(first, HEAD + 1))
        marks = self._marker.marks_in(self._chunk) if self._count > HEAD else {}
        wanted: list[int] = []
        for number, shape in marks.items():
            wanted += self._stretch(first, number)
            self._last_mark = number
            if shape not in self._known_shapes:
                self._keep_new(number, shape, marks)
        self._keep_repeats(wanted + self._stretch(first, self._count + 1))

    def take_piece_of_a_line(self, data: bytes) -> None:
        self._pieces.append((self._count + 1, shortened(data)))

    def _stretch(self, first: int, end: int) -> list[int]:
        """What to keep from the last marked line up to the next, which has the number `end`."""
        start = self._last_mark
        if end - start <= BEFORE + AFTER:
            return list(range(max(start, first), end))
        after = (start + distance for distance in (*range(AFTER), *SAMPLES_AFTER))
        before = range(end - BEFORE, end) if end <= self._count else ()
        return [*(number for number in after if first <= number < end - BEFORE), *before]

    def _keep_new(self, number: int, shape: bytes, marks: dict[int, bytes]) -> None:
        """Keep a line whatever follows, and with it the frames before it, which may be old."""
        if len(self._new) >= MAX_NEW:
            self._skipped += 1
            return
        self._known_shapes.add(shape)
        start = number
        while number - start < TRACEBACK_LINES and start not in self._new:
            earlier = next((n for n in range(start - BEFORE, start) if n in marks), None)
            if earlier is None:
                break
            start = earlier
        self._new |= self._lines(range(start - BEFORE, number + AFTER + 1))

    def _keep_repeats(self, numbers: list[int]) -> None:
        room = max(0, MAX_REPEATED - len(self._first_repeats))
        self._first_repeats |= self._lines(numbers[:room])
        self._last_repeats += self._lines(numbers[room:][-MAX_REPEATED:]).items()

    def _lines(self, numbers: Iterable[int]) -> dict[int, bytes]:
        """Those of these lines that are still at hand."""
        chunk, before = self._chunk, self._before_chunk
        if chunk is None:
            return {}
        present = (n for n in numbers if chunk.first - len(before) <= n <= self._count)
        # Lines before the chunk have negative indexes, which count from the end.
        return {
            n: shortened((before if n < chunk.first else chunk.lines)[n - chunk.first])
            for n in present
        }

    def result(self) -> Excerpt:
        tail = self._lines(range(self._count - TAIL, self._count + 1))
        kept = self._new | self._first_repeats | dict(self._last_repeats) | tail
        in_order = sorted([*self._pieces, *kept.items()], key=lambda line: line[0])
        lines = [(number, line.decode("utf-8", "replace")) for number, line in in_order]
        return Excerpt(lines, self._skipped)

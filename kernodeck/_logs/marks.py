"""Finds the lines of a log that show an error, a known phrase or a fact about the machine.

To be quick, lines that differ only in their digits are searched once. They have one *shape*.
"""

import re
import string
from collections import defaultdict
from functools import cache, cached_property

from kernodeck._rules.signs import all_signs
from kernodeck._text.phrases import DECLARED, Phrase

MAX_TRIES = 2000  # For each phrase: lines that hold its words and fail its regex.
MAX_SHAPES_OF_A_PHRASE = 200  # In one chunk.
MAX_SHAPE = 300  # Lines that agree so far count as repeats.
LONG_LINE = 32_000  # A longer line is shortened.
OVERLAP = 2000  # No message is longer, so none is lost to such a cut.
MAX_WORD = 100  # A longer run of letters is data.

# Every line of these counts. The others are kept only the first and the last few times in a chunk.
OF_A_TRACEBACK = re.compile(rb'Traceback|File "|File \S+:|\w(?:Error|Exception)\b:|Xid ?\(')
_MAY_BE_OF_A_TRACEBACK = (b"Traceback", b"File ", b"Error", b"Exception", b"Xid")
_FACTS = ("pytorch version", "cuda version", "driver version", "_visible_devices", "torch==")
_DIGITS = string.digits.encode()
_ONLY_LETTERS = bytes(c if chr(c) in string.ascii_lowercase else ord(" ") for c in range(256))
_COLOUR = re.compile(rb"\x1b\[[\d;?]{0,30}[A-Za-z]")


class Chunk:
    """Whole lines of a log. Most chunks of a long log are never split into them."""

    def __init__(self, data: bytes, first: int) -> None:
        self._data, self.first = data, first  # `first` is the number of its first line.
        self.shapes = shape_of(data).split(b"\n")

    @cached_property
    def lines(self) -> list[bytes]:
        return self._data.split(b"\n")

    def last_lines(self, count: int) -> list[bytes]:
        return self._data.rsplit(b"\n", count)[-count:]


class Marker:
    """Finds the lines that show an error, a known phrase or a fact about the machine."""

    def __init__(self) -> None:
        self._tries_left: dict[Phrase, int] = {}

    def marks_in(self, chunk: Chunk) -> dict[int, bytes]:
        """The shape of each such line, by its number."""
        shapes = chunk.shapes
        distinct = {
            shape: _COLOUR.sub(b"", shape) if b"\x1b" in shape else shape for shape in set(shapes)
        }
        joined = b"\n".join(distinct.values())
        of_tracebacks = set()
        if any(words in joined for words in _MAY_BE_OF_A_TRACEBACK):
            of_tracebacks = {s for s, plain in distinct.items() if OF_A_TRACEBACK.search(plain)}
        phrases = self._phrases_by_shape(distinct, joined.lower())
        if not (of_tracebacks or phrases):
            return {}
        marked = [at for at, shape in enumerate(shapes) if shape in of_tracebacks]
        places: dict[bytes, list[int]] = {shape: [] for shape in phrases.keys() - of_tracebacks}
        for at, shape in enumerate(shapes):
            if shape in places:
                places[shape].append(at)
        for shape, alike in places.items():
            ends = dict.fromkeys(alike[:2] + alike[-2:])
            marked += (
                at for at in ends if any(self._says(p, chunk.lines[at]) for p in phrases[shape])
            )
        return {chunk.first + at: shapes[at][:MAX_SHAPE] for at in sorted(marked)}

    def _phrases_by_shape(
        self, distinct: dict[bytes, bytes], joined: bytes
    ) -> dict[bytes, list[Phrase]]:
        """`joined` holds the shapes, in lower case, one on each line."""
        shapes, found = list(distinct), defaultdict(list)
        for phrase in _phrases_in(joined):
            if self._tries_left.get(phrase) == 0:
                continue
            words, at, line = shape_of(encoded(phrase.words.lower())), 0, 0
            for _ in range(MAX_SHAPES_OF_A_PHRASE):
                if (hit := joined.find(words, at)) < 0:
                    break
                line, at = line + joined.count(b"\n", at, hit), hit + 1
                found[shapes[line]].append(phrase)
        return found

    def _says(self, phrase: Phrase, line: bytes) -> bool:
        if phrase.is_in(_COLOUR.sub(b"", shortened(line)).decode("utf-8", "replace")):
            return True
        self._tries_left[phrase] = max(0, self._tries_left.get(phrase, MAX_TRIES) - 1)
        return False


def shape_of(text: bytes) -> bytes:
    return text.translate(None, _DIGITS)


def _words(shapes: bytes) -> list[bytes]:
    return shapes.translate(_ONLY_LETTERS).split()


def _phrases_in(shapes: bytes) -> list[Phrase]:
    """Only the phrases whose longest word occurs at all are sought. `shapes` is in lower case."""
    vocabulary = b" ".join(word for word in set(_words(shapes)) if len(word) <= MAX_WORD)
    likely = (
        one for word, some in _by_longest_word().items() if word in vocabulary for one in some
    )
    return [phrase for phrase, words in likely if words in shapes]


@cache
def _by_longest_word() -> dict[bytes, list[tuple[Phrase, bytes]]]:
    all_signs()  # They declare their phrases.
    phrases = defaultdict(list)
    for phrase in (*DECLARED, *map(Phrase, _FACTS)):
        words = shape_of(encoded(phrase.words.lower()))
        phrases[max(_words(words), key=len)].append((phrase, words))
    return phrases


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "replace")


def shortened(line: bytes) -> bytes:
    """Of a very long line, its ends and what stands around its errors and known phrases."""
    if len(line) <= LONG_LINE:
        return line
    lower = line.lower()
    telling = [encoded(phrase.words.lower()) for phrase in _phrases_in(shape_of(lower))]
    places = [at for words in telling for at in (lower.find(words), lower.rfind(words))]
    if (traceback := line.rfind(b"Traceback")) >= 0:
        places += range(traceback, min(traceback + LONG_LINE, len(line)), OVERLAP)
    blocks = {at // OVERLAP + step for at in (0, *places, len(line)) for step in (-1, 0, 1)}
    wanted = sorted(block for block in blocks if block >= 0)
    return b"".join(line[block * OVERLAP : (block + 1) * OVERLAP] for block in wanted)

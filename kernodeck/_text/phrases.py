"""Searching lines for the messages that give a fault away.

A pattern matches within one line, in any case and with any spacing. A message that was wrapped
counts as one line; neighbouring lines do not.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from kernodeck._text.lines import MIN_WIDTH, Line, lines_of

NEIGHBOURHOOD = 6  # The lines on each side that show where a paragraph was wrapped.
AROUND = 1500  # The characters on each side of its words in which a regex may match.
_NEW_ERROR = re.compile(r"^\S{1,100}: (?:fatal )?error: ")  # As compilers and linkers begin one.


def squeezed(text: str) -> str:
    return "".join(text.lower().replace("`", "").split())


class Phrase:
    """`words` are plain text that every match holds. `regex`, if given, must then match too."""

    def __init__(self, words: str, regex: str | None = None) -> None:
        self.words, self.key = words, squeezed(words)
        self._regex = regex

    @cached_property
    def regex(self) -> re.Pattern[str]:
        """Spaces and backticks outside brackets become optional: a paste may have lost them."""
        source = self._regex or re.escape(self.words).replace("\\ ", " ")
        loose = re.sub(
            r"(\[(?:\\.|[^\]\\])*\]|\\.|\(\?<[!=][^)]*\))|[ `]([?*+{])?", _loosened, source
        )
        return re.compile(loose, re.I | re.ASCII)

    def is_in(self, line: str) -> bool:
        """For a line that is known to hold the words."""
        return self._regex is None or self.regex.search(_near(self, line)) is not None


def _loosened(found: re.Match[str]) -> str:
    if found[1] or found[2]:
        return found[0]
    if found[0] == "`":
        return "`?"
    # A space that matched nothing would show what follows a space, and so pass any "not followed by".
    is_before_a_denial = found.string.startswith("(?!", found.end())
    return r"\s{0,60}(?!\s)" if is_before_a_denial else r"\s{0,60}"


Pattern = tuple[Phrase, ...]
DECLARED: list[Phrase] = []  # What is kept from the middle of a long log.


def pattern(*wordings: str | tuple[str, str]) -> Pattern:
    """The wordings of one message: plain words, or a pair of words and a regex."""
    phrases = tuple(Phrase(w) if isinstance(w, str) else Phrase(*w) for w in wordings)
    DECLARED.extend(phrases)
    return phrases


def pattern_of(wordings: Iterable[str | Mapping[str, str]]) -> Pattern:
    """The same from a data file, where the pair is a table of `words` and `regex`."""
    return pattern(*(w if isinstance(w, str) else (w["words"], w["regex"]) for w in wordings))


class Found(NamedTuple):
    line: Line
    match: re.Match[str]


class Text:
    def __init__(self, lines: str | Iterable[Line]) -> None:
        self.lines = lines_of(lines) if isinstance(lines, str) else list(lines)

    @cached_property
    def _messages(self) -> list[tuple[Line, str, str]]:
        """Each line with what continues it: the line, the text, and the text without spaces."""
        return [(line, text, squeezed(text)) for line, text in _unwrapped(self.lines)]

    @cached_property
    def _all_squeezed(self) -> str:
        return "\n".join(key for _, _, key in self._messages)

    def find(self, sought: Pattern) -> Iterator[Found]:
        """The matches of each wording in turn, each in the order of the lines."""
        for phrase in sought:
            if phrase.key in self._all_squeezed:
                for line, text, key in self._messages:
                    if phrase.key in key:
                        yield from (Found(line, match) for match in _matches(phrase, line, text))

    def holds(self, word: str) -> bool:
        """Whether these letters, in lower case, stand anywhere in it."""
        return word in self._all_squeezed

    def around(self, line: Line) -> "Text":
        return Text(one for one in self.lines if abs(one.number - line.number) <= NEIGHBOURHOOD)

    def up_to(self, number: int) -> "Text":
        """Its start, to the line of that number. Only the last message is put together again."""
        start = Text(line for line in self.lines if line.number <= number)
        if messages := [one for one in self._messages if one[0].number <= number]:
            last = Text(line for line in start.lines if line.number >= messages[-1][0].number)
            start._messages = messages[:-1] + last._messages
        return start

    def first(self, sought: Pattern) -> Found | None:
        return next(self.find(sought), None)

    def has(self, sought: Pattern) -> bool:
        return self.first(sought) is not None

    def values(self, sought: Pattern) -> list[str]:
        """What the last group of each match caught."""
        matches = (found.match for found in self.find(sought))
        return list(dict.fromkeys(m[m.lastindex] for m in matches if m.lastindex))

    def value(self, sought: Pattern) -> str | None:
        return next(iter(self.values(sought)), None)


def _matches(phrase: Phrase, line: Line, text: str) -> list[re.Match[str]]:
    """`text` begins with the line's prefix. A regex that is anchored may match only without it."""
    matches = list(phrase.regex.finditer(_near(phrase, text)))
    if matches or not line.prefix:
        return matches
    return list(phrase.regex.finditer(_near(phrase, text.removeprefix(line.prefix))))


def _near(phrase: Phrase, text: str) -> str:
    """The part of a very long line that is worth a regex, so that the time stays linear."""
    if len(text) <= 2 * AROUND:
        return text
    position = max(text.lower().find(phrase.words.lower()), 0)
    return text[max(0, position - AROUND) : position + AROUND]


def _unwrapped(lines: Sequence[Line]) -> Iterator[tuple[Line, str]]:
    pieces: list[str] = []
    for at, line in enumerate(lines):
        if not pieces:
            first = line
            pieces.append(line.prefix)
        pieces.append(line.text)
        if not _is_wrapped(lines, at):
            yield first, "".join(pieces)
            pieces = []


def _is_wrapped(lines: Sequence[Line], at: int) -> bool:
    """Whether the next line carries this one on: it reads so, and it had no room here."""
    if at + 1 == len(lines):
        return False
    line, following = lines[at], lines[at + 1]
    if line.text.rstrip().endswith((")", '"')) and following.text.strip() in ("True", "False"):
        return True  # A question at a prompt, and its answer.
    if len(line.text) < MIN_WIDTH:
        return False
    words = following.text.split(maxsplit=1)
    if not words or following.level or following.number - line.number > 20:
        return False
    mid_sentence = line.text.endswith(" ") or not re.match(
        r"[A-Z][a-z]{2}|\d+:\w|\[|File\b", words[0]
    )
    if not mid_sentence or following.speaker != line.speaker:
        return False
    if following.is_work or _NEW_ERROR.search(following.prefix + following.text[:100]):
        return False
    nearby = lines[max(0, at - NEIGHBOURHOOD) : at + NEIGHBOURHOOD]
    return len(line.text) + 1 + len(words[0]) > max(len(other.text) for other in nearby)

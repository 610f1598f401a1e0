"""Finds the output of `nvidia-smi -q` in a log, as text or as XML, and reads its lines.

It may be cut short, stand among other output, or have a prefix before each line.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple
from xml.parsers import expat

from kernodeck._logs.cleaning import cleaned

MAX_SECTION = 64 << 10  # A GPU's readings come within so many characters of its heading.
MAX_SECTIONS = 512  # The latest are kept.
MAX_HEADING = 100
DEPTH = 4  # The longest place in `_knowledge/nvidia_smi.toml`.
_HEADING = re.compile(
    r'(?:GPU |(?P<xml><gpu id="))(?P<address>0000(?:[\dA-F]{4})?:[\dA-F]{2}:[\dA-F]{2}\.\d)'
    r'(?(xml)">|(?=[ \t]{0,40}[\r\n]))'
)
_LINE_END = re.compile(r"\r{0,2}\n|\r")
_TASK = re.compile(r" *\d+: ")  # As `srun --label` has it.


class Value(NamedTuple):
    path: tuple[str, ...]  # In lower case.
    text: str
    line: int
    quote: str


class Section(NamedTuple):
    """All that follows one GPU's heading."""

    address: str
    line: int
    prefix: str  # What stands before the heading on its line.
    is_xml: bool
    text: str

    def values(self) -> list[Value]:
        return _of_xml(self) if self.is_xml else list(_of_text(self))


class Finder:
    """Looks at a log as it streams by. An excerpt would drop these lines, which show no error."""

    def __init__(self) -> None:
        self.sections: deque[Section] = deque(maxlen=MAX_SECTIONS)
        self._line, self._rest = 1, ""

    def passing(self, chunks: Iterable[str]) -> Iterator[str]:
        for chunk in chunks:
            self._take(self._rest + chunk, is_last=False)
            yield chunk
        self._take(self._rest, is_last=True)

    def _take(self, text: str, is_last: bool) -> None:
        """A heading near the end waits for the next chunk, which has the rest of its section."""
        end = len(text) if is_last else max(0, len(text) - MAX_SECTION)
        if not is_last:  # The next piece begins with a line, unless that line is very long.
            end = text.rfind("\n", max(0, end - MAX_SECTION), end) + 1 or end
        is_there = "GPU 0000" in text or '<gpu id="0000' in text
        headings = [h for h in _HEADING.finditer(text) if h.start() < end] if is_there else []
        starts = [0, *(heading.start() for heading in headings)]
        for heading, (previous, start) in zip(headings, pairwise(starts), strict=True):
            self._line += text.count("\n", previous, start)
            prefix = _LINE_END.split(text[max(0, start - MAX_HEADING) : start])[-1]
            own = text[start : start + MAX_SECTION]
            address = heading["address"].lower()[-len("0000:00:00.0") :]
            self.sections.append(Section(address, self._line, prefix, bool(heading["xml"]), own))
        self._line += text.count("\n", starts[-1], end)
        self._rest = text[end:]


def _own_lines(section: Section) -> Iterator[tuple[int, str]]:
    """Those after the heading, less their prefix. Several tasks may have printed at once."""
    task = section.prefix if _TASK.fullmatch(section.prefix) else ""
    # A time or a name is as wide on every line. Plain indentation may be lost on any.
    width = len(section.prefix) if section.prefix.strip() else 0
    for number, line in enumerate(_LINE_END.split(section.text)[1:], section.line + 1):
        if line.startswith(task):
            yield number, line[width:]


def _of_text(section: Section) -> Iterator[Value]:
    headings: deque[str] = deque(maxlen=DEPTH - 1)
    for number, raw in _own_lines(section):
        line = " ".join(" ".join(cleaned(raw)).split())
        if _HEADING.match(line + "\n"):
            return
        name, is_a_value, text = line.partition(" : ")
        if is_a_value:
            yield Value((*headings, name.lower()), text, number, line)
        elif raw[:1].isspace() or line.replace(" ", "").isalnum():  # Not a line of the job's.
            headings.extend([line.lower()] if line else [])


def _of_xml(section: Section) -> list[Value]:
    """It begins at the GPU's own element, so it has no DTD that could declare an entity."""
    values: list[Value] = []
    path: list[str] = []
    pieces: list[str] = []
    numbers, lines = [section.line], _LINE_END.split(section.text, maxsplit=1)[:1]
    for number, line in _own_lines(section):
        numbers.append(number)
        lines.append(line)

    def start(name: str, attributes: object) -> None:
        path.append(name)
        pieces.clear()

    def end(name: str) -> None:
        if text := " ".join("".join(pieces).split()):
            number = numbers[min(parser.CurrentLineNumber, len(numbers)) - 1]
            values.append(Value(tuple(path[-DEPTH:]), text, number, f"<{name}>{text}</{name}>"))
        path.pop()
        pieces.clear()

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = pieces.append
    with suppress(expat.ExpatError):  # It stops after `</gpu>`, or where the text is cut.
        parser.Parse("\n".join(lines).encode("utf-8", "replace"))
    return values

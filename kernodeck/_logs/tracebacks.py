"""The exceptions in a log, with their frames and their chains, in the order of time.

It reads Python's own tracebacks and those of IPython, pytest and rich, also where a paste has cut
them short or the lines of several processes are mixed.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from kernodeck._model.run import UNNAMED, Error, Frame, Link
from kernodeck._text.lines import Line, lines_of

MAX_MESSAGE_LINES = 40
_START = re.compile(r"Traceback \(most recent call last\)|^Traceback:$")
_FRAMES = tuple(
    map(
        re.compile,
        (
            r'File "(?P<file>[^"]{1,500})", line (?P<line>\d{1,9})(?:, in (?P<function>\S{1,100}))?',
            r'^(?P<file>[^"]{1,500}\.py)", line (?P<line>\d{1,9}), in (?P<function>\S{1,100})',
            r"^File (?P<file>[^\"]{1,500}?):(?P<line>\d{1,9})(?:, in (?P<function>[\w.<>]{1,100}))?",
            r"^(?P<file>(?:Cell|Input) In ?\[\d{1,9}\]),(?: line (?P<line>\d{1,9}))?",
            r"^\[?(?P<file>\S{1,500}\.py|<ipython-input-[\w-]{1,40}>)(?:\]\(\S{1,200}\))?"
            r"(?::(?P<line>\d{1,9}):?)? in (?P<function>[\w.<>]{1,100})",
        ),
    )
)
# pytest names the innermost frame after the message.
_RAISED_AT = re.compile(r"(?P<file>\S{1,500}\.py):(?P<line>\d{1,9}): (?P<type>[A-Z]\w{0,60})")
_SUFFIXES = (
    "Error|Exception|Exit|Interrupt|Found|Failed|Missing|Expired|Timeout|Resources|Iteration"
)
_EXCEPTION = re.compile(
    rf"^(?:\W{{0,4}}|.{{0,200}}?[:\]!] "
    rf")(?P<type>(?:\w{{1,60}}\.){{0,8}}(?:[A-Z_]\w{{0,60}}(?:{_SUFFIXES})|Exception))"
    r"(?::(?: |$)|$)"
)
_ANY_TYPE = re.compile(r"^(?P<type>(?:[a-z_]\w{0,60}\.){1,8}(?:[A-Z]\w{0,60}|error|timeout)): ")
# Any class can be raised. Such a name counts only in the column where Python would print it.
_ANY_CLASS = re.compile(
    r"(?P<type>(?:\w{1,60}\.){1,8}[A-Z]\w{0,60}|(?:[A-Z]{1,9}[a-z\d]{1,30}){2,8})(?:: |$)", re.ASCII
)
FRAME_INDENT = 2
# ComfyUI shows a message without its type, and the frames after it.
_ANNOUNCED = re.compile(
    r"Error occurred when executing|Exception during processing|Exception Message"
)
_ANNOUNCED_TYPE = re.compile(r"Exception Type:\W{0,4}([\w.]{1,100})")
_STACK = re.compile(r"(?i)most recent call first|^stack \(|\bwarn(?:ing)?\b|Warning:|^Thread ")
_TYPE_IN_HEADING = re.compile(r"(\w{1,60}) {2,80}Traceback")  # As IPython writes it.
_ARROW = re.compile(r"[ -]*> *\d+ ")  # IPython and rich show several lines, and point at one.
# What a shell, a scheduler or a tracker prints once the program has gone.
_OF_ANOTHER_PROGRAM = re.compile(
    r"slurmstepd|srun:|wandb:|Killed|Segmentation fault|Aborted|\S{1,300}: line \d+:|[EW]\d{4} "
)
_LINKS = {
    "The above exception was the direct cause": "cause",
    "During handling of the above exception": "context",
}


@dataclass
class PrintedError:
    """One exception of a traceback."""

    type: str
    frames: tuple[Frame, ...]  # Innermost first.
    lines: list[Line]  # Its message, from the line that names its type.
    link: str | None = None  # How it follows the one before: as its "cause", or in its "context".
    # For each frame, in their order: its own line, and the line of source that was running.
    frame_lines: tuple[list[Line], ...] = ()

    @property
    def error(self) -> Error:
        message = "\n".join(line.text.strip() for line in self.lines).strip()
        start = max(message.find(self.type), 0)
        return Error(self.type.rpartition(".")[2], message[start:], frames=self.frames)


@dataclass
class Traceback:
    start: Line
    chain: list[PrintedError] = field(default_factory=list)  # The earliest first.
    numbers: set[int] = field(default_factory=set)  # Of all its lines.

    @property
    def links(self) -> list[Link]:
        return [Link(one.error, one.link == "context") for one in self.chain]

    @property
    def rank(self) -> int | None:
        return self.chain[-1].lines[0].rank

    @property
    def end(self) -> int:
        return max(self.numbers)


def tracebacks_in(lines: Sequence[Line]) -> list[Traceback]:
    readers: dict[object, _Reader] = {}
    for line in lines:
        speaker = line.speaker
        if speaker not in readers:
            readers[speaker] = _Reader()
        readers[speaker].read(line)
    if not any(t.chain for reader in readers.values() for t in reader.tracebacks):
        for reader in readers.values():
            reader.finish()
    found = (t for reader in readers.values() for t in reader.tracebacks if t.chain)
    return sorted(found, key=lambda traceback: traceback.start.number)


class _Reader:
    """Reads the lines of one process."""

    def __init__(self) -> None:
        self.tracebacks: list[Traceback] = []
        self._frames: list[Frame] | None = None  # Not None between a start and its exception.
        self._frame_lines: list[int] = []
        self._shown: list[list[Line]] = []  # As `PrintedError.frame_lines` has them.
        self._message: PrintedError | None = None  # The exception whose message may still go on.
        self._link: str | None = None
        self._since_frame = 0
        self._announced: list[Line] = []  # A message that was printed before its frames.
        self._announced_type = UNNAMED
        self._is_a_mere_stack = False  # A dump of where a program is, which has not raised.
        self._last_source: list[Line] = []  # What has followed the latest frame.

    def finish(self) -> None:
        """Keep frames that no exception ended: the paste was cut, or the type was left out."""
        is_named = bool(self._announced) and self._announced_type != UNNAMED
        if is_named and not self._frames:
            self._raise(self._announced[0], self._announced_type)
        elif self._frames and not self._is_a_mere_stack:
            first, *rest = (
                self._announced or self._last_source[1:] or [self._shown[-1][0]._replace(text="")]
            )
            named = _TYPE_IN_HEADING.match(self.tracebacks[-1].start.text)
            if named and not first.text:
                first = first._replace(text=named[1])
            self._raise(first, named[1] if named else self._announced_type)
            self.tracebacks[-1].chain[-1].lines += rest

    def _note_what_precedes_frames(self, line: Line, text: str) -> None:
        if _START.search(text) or _ANNOUNCED.search(text):
            self._is_a_mere_stack = False
        elif self._frames is None and _STACK.search(text):
            self._is_a_mere_stack = True
        if named := _ANNOUNCED_TYPE.search(text):
            self._announced_type = named[1]
        if _ANNOUNCED.search(text):
            self._announced = [line] if not text.endswith(":") else [line._replace(text="")]
        elif self._announced and self._frames is None and text and not _opens_frames(text):
            said = [*filter(lambda one: one.text, self._announced), line]
            self._announced = said[:MAX_MESSAGE_LINES]

    def read(self, line: Line) -> None:
        text = line.text.strip()
        self._note_what_precedes_frames(line, text)
        link = next((link for words, link in _LINKS.items() if text.startswith(words)), None)
        frame = _frame_in(text)
        if link:
            self._link, self._message = link, None
        elif frame or _START.search(text):
            if self._frames is None or not frame:
                self._begin(line)
            self._add_frame(line, frame)
        elif (place := _RAISED_AT.fullmatch(text)) and self._is_the_latest(place["type"]):
            self._add_the_innermost(line, Frame(place["file"], int(place["line"]), ""))
        elif name := self._exception_in(line, text):
            self._raise(line, name)
        elif self._frames is not None:
            self._add_source(line)
        elif self._message and _goes_on(self._message, line):
            self._message.lines.append(line)
            self.tracebacks[-1].numbers.add(line.number)
        else:
            self._message = None

    def _is_the_latest(self, name: str) -> bool:
        chain = self.tracebacks[-1].chain if self.tracebacks and self._frames is None else []
        return bool(chain) and chain[-1].type.rpartition(".")[2] == name

    def _add_the_innermost(self, line: Line, frame: Frame) -> None:
        raised, self._message = self.tracebacks[-1].chain[-1], None
        raised.frames, raised.frame_lines = (frame, *raised.frames), ([line], *raised.frame_lines)
        self.tracebacks[-1].numbers.add(line.number)

    def _begin(self, line: Line) -> None:
        if not (self._link and self.tracebacks):
            self.tracebacks.append(Traceback(line))
        self._frames, self._frame_lines, self._shown, self._message = [], [], [], None

    def _add_frame(self, line: Line, frame: Frame | None) -> None:
        assert self._frames is not None
        if frame:
            self._frames.append(frame)
            self._shown.append([line])
        self._frame_lines.append(line.number)
        self._since_frame, self._last_source = 0, []

    def _add_source(self, line: Line) -> None:
        """A line between frames. After many of them, the traceback was cut short."""
        self._since_frame += 1
        if re.search(r"\w", line.text):
            self._last_source.append(line)
            if self._shown and (
                len(self._last_source) == 1 or _ARROW.match(line.prefix + line.text)
            ):
                self._shown[-1][1:] = [line]
        if self._since_frame > MAX_MESSAGE_LINES:
            self._frames = None
        elif self._since_frame <= 2 or re.match(r"\s|-*>? *\d+ ", line.text):
            self._frame_lines.append(line.number)

    def _exception_in(self, line: Line, text: str) -> str | None:
        in_traceback = self._frames is not None
        found = _EXCEPTION.match(text)
        if not found and in_traceback:
            found = _ANY_TYPE.match(text) or self._any_class_in(line, text)
        if not found or "Warning" in text[: found.end()]:
            return None
        quoted = re.search(r"\b(?:except|raise|class|if|print)\b|^\d+ |#", text[: found.start(1)])
        bare = not text[found.end() :].strip()
        if quoted or (bare and not in_traceback and not text.endswith(":")):
            return None
        if not in_traceback and self._message and line.text[:1].isspace():
            return None  # An indented line belongs to the message before it.
        return found["type"]

    def _any_class_in(self, line: Line, text: str) -> re.Match[str] | None:
        follows_a_frame = (
            self._shown and _column(self._shown[-1][0]) == _column(line) + FRAME_INDENT
        )
        return _ANY_CLASS.match(text) if follows_a_frame else None

    def _raise(self, line: Line, name: str) -> None:
        if self._frames is None:
            self._begin(line)
        assert self._frames is not None
        self._message = PrintedError(
            name, tuple(reversed(self._frames)), [line], self._link, tuple(reversed(self._shown))
        )
        self.tracebacks[-1].chain.append(self._message)
        self.tracebacks[-1].numbers.update(self._frame_lines, [line.number])
        self._frames = self._link = None


def _column(line: Line) -> int:
    return len(line.prefix) + len(line.text) - len(line.text.lstrip())


def _opens_frames(text: str) -> bool:
    return bool(_START.search(text) or _frame_in(text))


def _frame_in(text: str) -> Frame | None:
    if not (" in " in text or text.startswith(("File", "Cell", "Input"))):
        return None
    found = next(filter(None, (frame.search(text[:800]) for frame in _FRAMES)), None)
    if found is None:
        return None
    parts = found.groupdict()
    return Frame(parts["file"], int(parts["line"] or 0), parts.get("function") or "")


def _goes_on(raised: PrintedError, line: Line) -> bool:
    """Whether a line is more of an exception's message, and not the next thing in the log."""
    first, last = raised.lines[0], raised.lines[-1]
    if len(raised.lines) >= MAX_MESSAGE_LINES or line.level not in (None, first.level):
        return False
    if (
        line.is_work
        or _OF_ANOTHER_PROGRAM.match(line.text)
        or _OF_ANOTHER_PROGRAM.match(line.prefix)
    ):
        return False
    if re.sub(r"[\d\s]", "", line.prefix) not in ("", re.sub(r"[\d\s]", "", first.prefix)):
        return False
    return bool(line.text.strip()) or last.text.rstrip().endswith(":")


def links_in(text: str) -> list[Link]:
    """Every exception that a text shows, the earliest first."""
    return [link for traceback in tracebacks_in(lines_of(text)) for link in traceback.links]

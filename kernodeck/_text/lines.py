"""A log as lines that keep their position, their rank and what their logger made of them."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

Level = Literal["error", "warning", "info"]

_TIME = r"\d\d:\d\d:\d\d(?:[.,-]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_DATE_AND_TIME = rf"(?:\d{{4}}[-/])?\d\d[-/]\d\d[T ]{_TIME}"
_SYSLOG_SENDER = r" [\w.-]{1,64} [\w./-]{1,64}(?:\[\d{1,9}\]|(?<=kernel)):"
_PREFIXES = (
    rf"[^\t\n]{{1,80}}\t[^\t\n]{{1,120}}\t{_DATE_AND_TIME}",  # gh run view --log
    r"\d{13},",  # CloudWatch's CSV
    rf"{_DATE_AND_TIME}(?: std(?:out|err) [FP]|{_SYSLOG_SENDER}|:)?",
    rf"[A-Za-z]{{3,5}} [ \d]\d {_TIME} \S{{1,64}} \S{{1,64}}:",  # syslog
    rf"[EWI]\d{{4}} {_TIME} \d{{1,20}} \S{{1,200}}\]",  # glog
    _TIME,
    r"\[\d{1,9},\d{1,9}\] ?<std(?:out|err)>:",  # mpirun --tag-output
    r"\[(?!/|<|WinError|pip3?\]|conda\]|Errno)[^\]\n]{1,100}\]:?",
    r"\([^()\n]{0,60}pid=\d{1,9}[^()\n]{0,40}\)",  # Ray, vLLM
    r"\{[\w.-]{1,60}\.py:\d{1,6}\} [A-Z]{4,8} -",  # Airflow
    r"(?:python[\d.]{0,5}|py|torchrun|accelerate|uv)(?:\.exe)? :(?= )",  # PowerShell
    r"[\w.-]{1,64} {1,20}\|",  # docker compose
    r"(?:ERROR|WARNING|WARN|INFO|DEBUG|CRITICAL)\b:?",
    r"#\d{1,3} \d{1,6}\.\d{1,3}",  # docker build
    r"(?:\d{1,5}|[a-z\d][\w.-]{0,30}\d):(?= )",  # srun --label, clush
    r"stderr:|[>|]|E(?=  )|-(?= )",
)

# The first that matches counts: torchrun's global rank before a launcher's local one.
_RANKS = tuple(
    map(
        re.compile,
        (
            r"\[[Rr]ank ?(\d{1,6})\]",
            r"\[\d+,(\d{1,6})\] ?<std",
            r"^ *(\d{1,5}): ",
            r"\brank=(\d{1,6})\b",
            r"\[default(\d{1,3})\]",
        ),
    )
)
_AIRFLOW = re.compile(r"\.py:\d+\} INFO -")
_PROCESS = re.compile(r"pid=\d+")
_ERROR = re.compile(r"\b(?:ERROR|CRITICAL|FATAL)\b|\bE\d{3,4} |\[[Ee]rror\]")
_WARNING = re.compile(
    r"(?<!NCCL )\bWARN(?:ING)?\b|\w*Warning:|^warning:|\[W[ \d:]|\bW\d{4} |: W \w"
)
_INFO = re.compile(r"\b(?:INFO|DEBUG)\b|\bI\d{4} |: I \w")
_WORK = re.compile(
    r"(?i)\d%\||\d ?(?:it/s|s/it)\b|\b(?:epoch|step|iter|iteration|batch|episode)[ :=#\[]{0,4}\d"
    r"|loss\w{0,20}['\"]?[ :=]{1,4}-?\d|\bacc(?:uracy)?['\"]?[ :=]{1,4}\d|HTTP/1\.1\" 2\d\d"
    r"|prompt executed|throughput: \d"
)
_NOT_WORK = re.compile(r"(?i)error|fail|warn|wandb:|slurm|srun:|killed|out of memory|\bnan\b")
MIN_WIDTH = 30  # No terminal is narrower.
TERMINAL_WIDTHS = (80, 100, 120, 132)


class Line(NamedTuple):
    number: int
    text: str  # What the program printed.
    prefix: str = ""  # What loggers and launchers put before it.
    rank: int | None = None
    level: Level | None = None
    in_file: int = 0  # The number of the file's line that holds it. `number` counts what was kept.

    @property
    def speaker(self) -> object:
        """The same for all lines of one process, as far as their prefixes tell."""
        process = _PROCESS.search(self.prefix)
        return self.rank, process and process[0]

    @property
    def is_work(self) -> bool:
        """Whether it shows the program at work: a step, a loss, a progress bar, a served request."""
        start = self.prefix + self.text[:300]
        return (
            self.level not in ("error", "warning")
            and bool(_WORK.search(start))
            and not _NOT_WORK.search(start)
        )


def lines_of(text: str) -> list[Line]:
    return numbered_lines(list(enumerate(text.split("\n"), 1)))


def numbered_lines(raw: Sequence[tuple[int, str]], rank: int | None = None) -> list[Line]:
    """Cleaned lines, each with its number in the file. `rank` is that of a line that names none.

    Those that a terminal cut at its edge are put together again.
    """
    own_prefix = _prefix_of_tracebacks([text for _, text in raw])
    lines = [_line(n, in_file, text, own_prefix, rank) for n, (in_file, text) in enumerate(raw, 1)]
    width = _terminal_width(lines) if lines else None
    whole: list[Line] = []
    was_cut = False
    for line in lines:
        if was_cut and line.text and line.speaker == whole[-1].speaker and _continues(line):
            whole[-1] = whole[-1]._replace(text=whole[-1].text + line.text)
        else:
            whole.append(line)
        was_cut = len(line.text) == width
    return whole


def _prefix_of_tracebacks(lines: Sequence[str]) -> re.Pattern[str] | None:
    """A prefix of no known form shows by standing before a traceback's heading and its frame alike."""
    for line, following in pairwise(lines):
        before, heading, _ = line.partition("Traceback (most recent call last)")
        known = heading and _prefix().match(before)
        if heading and before.strip() and not (known and known[0] == before):
            learned = re.compile(re.sub(r"\d+", r"\\d+", re.escape(before[:200])))
            if learned.match(following):
                return learned
    return None


@cache
def _prefix() -> re.Pattern[str]:
    """It takes milliseconds to compile, which a check that passes does not spend."""
    return re.compile(rf"[ \t]{{0,40}}(?:(?:{'|'.join(_PREFIXES)})[ \t]{{0,40}}){{1,8}}")


def _line(
    number: int, in_file: int, raw: str, own_prefix: re.Pattern[str] | None, rank: int | None
) -> Line:
    found = (own_prefix and own_prefix.match(raw)) or _prefix().match(raw)
    prefix = found[0] if found else ""
    ranks = (pattern.search(prefix) for pattern in _RANKS) if prefix else ()
    rank = next((int(found[1]) for found in ranks if found), rank)
    level = _level(raw[: len(prefix) + 250])
    if level == "info" and _AIRFLOW.search(prefix):  # It logs all that a task prints as INFO.
        level = _level(raw[len(prefix) :][:250])
    return Line(number, raw[len(prefix) :], prefix, rank, level, in_file)


def _level(start: str) -> Level | None:
    """The earliest mark counts: an error may quote a warning, and a warning an error."""
    marks: tuple[tuple[re.Pattern[str], Level], ...]
    marks = ((_ERROR, "error"), (_WARNING, "warning"), (_INFO, "info"))
    found = [(match.start(), level) for mark, level in marks if (match := mark.search(start))]
    if not found:
        return None
    position, level = min(found)
    return None if re.search(r"(?:Error|Exception): ", start[:position]) else level


def _terminal_width(lines: list[Line]) -> int | None:
    """The length at which lines were cut, if they were: no line is longer, and several reach it."""
    lengths = Counter(map(len, {re.sub(r"\d", "0", line.text) for line in lines}))
    longest = max(lengths)
    if longest >= MIN_WIDTH and (lengths[longest] > 2 or longest in TERMINAL_WIDTHS):
        return longest
    return None


def _continues(line: Line) -> bool:
    return not re.match(r' *(?:File "|Traceback |[\w.]+Error: )', line.text)

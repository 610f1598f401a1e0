"""When and on which node a line of a log was written, as far as the log says."""

import re
from collections.abc import Sequence

from kernodeck._text.lines import Line

NEXT_LINES = 60
_CLOCK = r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d(?:[.,]\d{1,6})?)"
_TIMES = (
    re.compile(rf"(?P<month>\d\d)[-/](?P<day>\d\d),?[T ]{_CLOCK}"),
    re.compile(rf"\b[EWI](?P<month>\d\d)(?P<day>\d\d) {_CLOCK}"),  # glog, as torch uses it.
)
_HOST = r"([A-Za-z\d][\w.-]{0,63})"
_NODES_IN_PREFIX = (
    re.compile(r"\bip=([\d.]{7,15})"),  # Ray
    re.compile(rf"\d\d:\d\d\S* {_HOST} [\w./-]+(?:\[\d+\]|(?<=kernel)):"),  # syslog, journald
    re.compile(r"^\[pod/([\w.-]{1,100})/"),  # kubectl
    re.compile(r"^([a-z][\w.-]{0,30}\d|[\d.]{7,15}): "),  # pdsh, clush
)
_NODES_IN_TEXT = (
    re.compile(rf"^\s*host\s+: {_HOST}"),  # torchrun's summary
    re.compile(rf"^{_HOST}:\d+:\d+ \[\d+\] .{{0,80}}NCCL "),
    re.compile(rf"\*\*\* (?:JOB|STEP) \S+ ON {_HOST} "),
    re.compile(rf"srun: error: {_HOST}: task"),
)


def time_at(lines: Sequence[Line], number: int) -> float | None:
    """Seconds, to compare with others. A traceback has no time, so the next one after it counts."""
    for line in [line for line in lines if line.number >= number][:NEXT_LINES]:
        start = line.prefix + line.text[:80]
        if found := next(filter(None, (time.search(start) for time in _TIMES)), None):
            days = 31 * int(found["month"]) + int(found["day"])
            minutes = (24 * days + int(found["hour"])) * 60 + int(found["minute"])
            return 60 * minutes + float(found["second"].replace(",", "."))
    return None


def node_in(line: Line) -> str | None:
    found = next(filter(None, (node.search(line.prefix) for node in _NODES_IN_PREFIX)), None)
    return found[1] if found else None


def only_node(lines: Sequence[Line]) -> str | None:
    """The node of a whole log, if it names one and no other."""
    matches = (node.search(line.text[:200]) for line in lines for node in _NODES_IN_TEXT)
    names = {found[1].partition(".")[0] for found in matches if found}
    return names.pop() if len(names) == 1 else None

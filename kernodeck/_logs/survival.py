"""Whether a program got over an error, as far as the rest of its log shows.

`loose` is always the lines that belong to no traceback.
"""

import re
from bisect import bisect
from itertools import pairwise, zip_longest

from kernodeck._logs.tracebacks import Traceback
from kernodeck._model.run import Error
from kernodeck._packages import packages
from kernodeck._text.lines import Line

# How many lines of work must follow. After an error that ends a process, other processes and
# buffers can still print a few.
WORK_AFTER_AN_ERROR, WORK_AFTER_AN_END = 3, 5
INFO_LINES, SHUTDOWN_LINES = 12, 30
LINES_OF_A_NEW_RUN = 100
LONG_WARNING_LINES = 40

# Only the program itself says these. "Job finished" is as often the echo of a shell script.
_IS_READY_OR_DONE = re.compile(
    r"(?i)application startup complete|running on (?:local url|http)|to see the gui go to"
    r"|import times for custom nodes"
    r"|train_runtime|`Trainer\.fit` stopped: `max_"
)
_SAYS_IT_IS_DONE = re.compile(r"(?i)\b(?:complete|completed|finished|succeeded|done)\b")
_IS_ASKED_TO_STOP = re.compile(
    r"(?i)received (?:signal\W{0,3})?SIGTERM|shutdown (?:trigger|request)ed"
)
_TOP_LEVEL = ("<module>", "_run_module_as_main", "_bootstrap")
_CLEAN_UP = re.compile(r"_run_finalizers|__del__|_exitfunc|_?is_\w+_available")
_IGNORED = re.compile(
    r"Exception ignored|Error in atexit|will need time to support NumPy|--- Logging error ---"
)
_RECOVERED = re.compile(
    r"(?i)fall(ing|s)? back|retrying|will retry|trying again|continuing|safely (be )?ignore"
    r"|ignoring this choice|halving|reducing (?:the )?batch"
)
_TRIES_ANOTHER_WAY = re.compile(r"(?i)(?:falling back|defaulting) to (?!.*cpu)")
_DOES_WITHOUT = re.compile(
    r"(?i)will be (disabled|skipped|ignored|used instead)|(proceeding|running) without|\bskipping\b"
    r"|\boptional\b|will (use|not be (enabled|available))|using .{1,40} instead|can ignore|caught exception"
    r"|error caught was"
)
_ADVICE = re.compile(r"(?i)\W*(?:(?:tip|hint|note): )?(?:if|when|in case) you\b")
# A warning of several paragraphs starts on the next line, and Python ends it with its source line.
_LONG_WARNING = re.compile(r":\d+: \w+Warning:\s*$")
_END_OF_WARNING = re.compile(r"warn\(")
_SKIPPED_PART = re.compile(r"Cannot import .* for custom nodes|Error loading script")


class Work:
    """The lines that show the program at work: steps, losses, progress bars and served requests."""

    def __init__(self, lines: list[Line], loose: list[Line]) -> None:
        self._loose = loose
        self.lines = [line for line in loose if line.is_work]
        # Of a long stretch only samples are at hand, and each stands for the lines before it.
        self._weights = {now.number: now.in_file - last.in_file for last, now in pairwise(lines)}

    def after(self, number: int, rank: int | None = None, before: float = float("inf")) -> int:
        """How many lines of work follow. With a rank, those of other ranks do not count."""
        later = self.lines[bisect(self.lines, number, key=lambda line: line.number) :]
        own = (line for line in later if rank is None or line.rank in (rank, None))
        # A progress bar is drawn again as its program ends, and by every rank.
        distinct = {line.text: line for line in own if line.number < before}.values()
        return sum(max(1, self._weights.get(line.number, 1)) for line in distinct)

    def went_on(self, number: int, rank: int | None, was_final: bool) -> bool:
        """Whether the program worked on after the error that ends at this line."""
        work = self.after(number, rank if was_final else None)
        if work >= (WORK_AFTER_AN_END if was_final else WORK_AFTER_AN_ERROR):
            return True
        later = lines_after(number, self._loose)
        if work and any(_says_it_is_done(line) for line in later[-8:]):
            return True
        return not was_final and any(_IS_READY_OR_DONE.search(line.text) for line in later)

    @property
    def ended_well(self) -> bool:
        ending = self._loose[-30:]
        return any(_IS_READY_OR_DONE.search(line.text) for line in ending)


def _says_it_is_done(line: Line) -> bool:
    is_a_scripts_echo = re.search(r"(?i)\bjob\b|\d\d:\d\d", line.text)
    return bool(_SAYS_IT_IS_DONE.search(line.text)) and not is_a_scripts_echo


def lines_after(number: int, loose: list[Line]) -> list[Line]:
    later = loose[bisect(loose, number, key=lambda line: line.number) :]
    return [line for line in later if line.text.strip()]


def was_uncaught(traceback: Traceback) -> bool:
    """A whole traceback starts at the function that caught it, or else at the top of the program."""
    if not traceback.chain[-1].frames:
        return False
    outermost = traceback.chain[-1].frames[-1]
    if re.match(r"\[rank\d+\]:", traceback.start.prefix):
        return True  # torch's hook for uncaught exceptions writes that.
    is_a_librarys = packages.owner_of(outermost.file).kind in ("package", "plugin")
    is_a_cell = outermost.file.startswith(("Cell ", "Input ", "<ipython-input"))
    return is_a_cell or (outermost.function in _TOP_LEVEL and not is_a_librarys)


def was_caught_by_a_library(error: Error) -> bool:
    """Its traceback then starts in that library. A thread's starts in Python's own code."""
    outermost = error.frames[-1] if error.frames else None
    if outermost is None or outermost.function in _TOP_LEVEL:
        return False
    return packages.owner_of(outermost.file).kind == "package"


def was_asked_to_stop(number: int, loose: list[Line]) -> bool:
    """Whether a server had just begun to shut down in order."""
    at = bisect(loose, number, key=lambda line: line.number)
    before = loose[max(0, at - SHUTDOWN_LINES) : at]
    return any(line.level == "info" and _IS_ASKED_TO_STOP.search(line.text) for line in before)


def was_excused(traceback: Traceback, loose: list[Line]) -> bool:
    """Whether the program itself says that this exception does not stop it."""
    at = bisect(loose, traceback.start.number, key=lambda line: line.number)
    near = (
        line for line in loose[max(0, at - 3) : at] if line.number >= traceback.start.number - 3
    )
    before = [line for line in near if line.text.strip()][-1:]
    if traceback.chain[-1].type == "KeyboardInterrupt":
        return False  # Ctrl-C has reached the other processes too.
    if traceback.start.level in ("warning", "info"):
        return True
    if any(_IGNORED.search(line.text) for line in (traceback.start, *before)):
        return True
    if _was_caught_in_passing(traceback) or _is_quoted_by_a_warning(loose, at):
        return True
    after = lines_after(traceback.end, loose[at : at + 200])
    next_lines = [*traceback.chain[-1].lines[1:], *after[:2]]
    return any(_RECOVERED.match(line.text.strip()) or _retries(line) for line in next_lines)


def was_of_a_skipped_part(traceback: Traceback, loose: list[Line]) -> bool:
    """An application goes on without an add-on that it cannot load, and a package without a part."""
    at = bisect(loose, traceback.start.number, key=lambda line: line.number)
    near = [*traceback.chain[-1].lines, *loose[max(0, at - 2) : at + 4]]
    is_said = any(_SKIPPED_PART.search(line.text) for line in near)
    return is_said or _was_logged_by_an_import(traceback, loose[max(0, at - 1) : at])


def _was_logged_by_an_import(traceback: Traceback, before: list[Line]) -> bool:
    """A package's top-level code has caught it: the frames start there, under the logged message.

    Without that line it may be a script that was run from among the packages.
    """
    raised = traceback.chain[-1]
    if not (raised.frames and traceback.start.text.startswith("Traceback")):
        return False
    outermost, message = raised.frames[-1], raised.lines[0].text.partition(": ")[2].strip()
    if outermost.function != "<module>" or not packages.is_installed(outermost.file):
        return False
    return bool(message) and any(line.text.rstrip().endswith(message) for line in before)


def _was_caught_in_passing(traceback: Traceback) -> bool:
    """By a test for a package, or while an object was cleaned up."""
    outermost = traceback.chain[-1].frames[-1:]
    is_whole = traceback.start.text.startswith("Traceback")
    return is_whole and any(_CLEAN_UP.fullmatch(frame.function) for frame in outermost)


def _is_quoted_by_a_warning(loose: list[Line], at: int) -> bool:
    before = list(filter(_is_an_edge, loose[max(0, at - LONG_WARNING_LINES) : at]))
    after = list(filter(_is_an_edge, loose[at : at + LONG_WARNING_LINES]))
    if not (before and after):
        return False
    return bool(_LONG_WARNING.search(before[-1].text) and _END_OF_WARNING.search(after[0].text))


def _is_an_edge(line: Line) -> bool:
    """Whether a long warning can start or end here."""
    return bool(line.level or _END_OF_WARNING.search(line.text))


def without_warnings(lines: list[Line]) -> list[Line]:
    """A warning goes on over the indented lines after it, and a long one over any."""
    kept: list[Line] = []
    in_warning, long_until = False, 0
    for line, following in zip_longest(lines, lines[1:]):
        if _is_an_edge(line):
            is_indented = following and following.text[:1].isspace()  # Then that shows its end.
            is_long = _LONG_WARNING.search(line.text) and not is_indented
            long_until = line.number + LONG_WARNING_LINES if is_long else 0
        is_more = line.text[:1].isspace() or line.number < long_until
        continued = in_warning and line.level is None and is_more
        in_warning = continued or line.level == "warning" or gets_over_it(line)
        in_warning |= bool(following and _TRIES_ANOTHER_WAY.match(following.text))
        if not in_warning and line.level != "info":
            kept.append(line)
    return kept


def is_advice(line: Line) -> bool:
    """Words such as "If you run out of memory, ..." do not say that it happened."""
    return bool(_ADVICE.match(line.text))


def gets_over_it(line: Line) -> bool:
    return bool(_RECOVERED.search(line.text) or _DOES_WITHOUT.search(line.text))


def _retries(line: Line) -> bool:
    return line.level in ("warning", "info") and bool(_RECOVERED.search(line.text))

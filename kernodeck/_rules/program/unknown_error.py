"""The program failed, and no message names the cause. Say what is certain, and no more."""

import builtins
import re

from kernodeck import _knowledge
from kernodeck._model.run import UNNAMED, Error, Frame
from kernodeck._model.text import private
from kernodeck._packages import packages
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings, Tier
from kernodeck._rules.packages.moves import move_hint
from kernodeck._rules.program.hints import hint_for
from kernodeck._rules.signs import signs_in
from kernodeck._rules.wording import first_line
from kernodeck._text.lines import Line
from kernodeck._text.phrases import pattern_of

PROGRAM_FAILED = CAUSES["program_failed"]
MISTAKES: dict[str, str] = _knowledge.read("advice.toml")["mistakes"]
# The class may be a library's, and of another version than the code was written for.
OF_ANY_CLASS = re.compile(
    r"'(?!NoneType|Tensor)[A-Z]\w+' object has no attribute(?!.*Did you mean)"
    r"|(?:__new__|__init__)\(\) (?:missing|got an unexpected)"
)
NOT_THERE = ("FileNotFoundError", "IsADirectoryError", "NotADirectoryError")
WRAPPERS = pattern_of(_knowledge.read("wrappers.toml")["says"])
LAST_LINES = 5
LAST_WORDS = re.compile(
    r"(?i)^\W*(?:error|fatal(?: error)?|failed to)\b(?!: ld returned)|: error: "
    r"|exited with (?:code|status) [1-9]|terminate called"
    r"|object has no attribute|raised \w{1,40}Error: "
    r"|\bassertion (?:failed|.{1,300}' failed)"
)


@PROGRAM_FAILED.rule(only_in_programs=True, tier=Tier.UNKNOWN)
def raised_an_exception(case: Case) -> Findings:
    error = case.error
    if not case.has_exception or is_an_echo(case) or _is_a_mistake(error):
        return
    frames = _telling_frames(error)
    owner = packages.owner_of(frames[0].file) if frames else None
    own = next((frame for frame in frames if packages.owner_of(frame.file).kind == "user"), None)
    summary = (
        f"The program failed with {_what(error) if error.message else 'an error that is cut off'}."
    )
    if owner and owner.kind != "user":
        summary += f" It was raised in {owner.shown}{_place(frames[0])}."
    elif own:
        summary += f" It was raised by the program's own code{_place(own)}."
    hint = move_hint(case) or hint_for(error)
    step = " ".join(filter(None, (_step_for(error, owner, own), hint)))
    yield PROGRAM_FAILED.finding(summary, step, confidence="unknown")


def _step_for(error: Error, owner: packages.Owner | None, own: Frame | None) -> str:
    """`owner` has the innermost frame, and `own` is the innermost frame of the user's."""
    if not error.message:
        return "Give the whole traceback: its last line names the error."
    if error.type in NOT_THERE:
        return (
            "Correct the path, or put the file there. If the line starts another program, install "
            "that and put it on PATH."
        )
    if owner is None:
        return "Read the message. The frames before it, which are missing here, show the place."
    if owner.kind == "user":
        return "Read the message, and look at the values that this line uses."
    if owner.kind in ("plugin", "application"):
        return "Read the message. If it names nothing of yours, update the application and its add-ons."
    if own:
        return f"Read the message, and look at what your code passes to {owner.shown}{_place(own)}."
    return f"Read the message, and look at the options and files that {owner.shown} was given."


@PROGRAM_FAILED.rule(tier=Tier.UNKNOWN)
def mistake_in_own_code(case: Case) -> Findings:
    error = case.error
    if case.stage is None and _is_a_mistake(error) and not _is_wrapper(case):
        summary = (
            f"This is a bug in the program's own code{_place(error.frames[0])}: {_what(error)}."
        )
        yield PROGRAM_FAILED.finding(
            summary, MISTAKES[error.type], confidence="likely", action="change_code"
        )


@PROGRAM_FAILED.rule(tier=Tier.ECHO)
def only_a_wrapper(case: Case) -> Findings:
    if case.stage is None and case.has_exception and _is_wrapper(case):
        yield PROGRAM_FAILED.finding(
            f"The program ended with {_what(case.error)}. That only reports another failure.",
            "Look further up in the log, or in the log of the process that failed, for the first "
            "error. `kernodeck run -- COMMAND` keeps it.",
            confidence="unknown",
        )


@PROGRAM_FAILED.rule(tier=Tier.ECHO)
def ends_with_an_error_line(case: Case) -> Findings:
    if case.event is None or case.event.has_one_cause:
        return
    ending = [line for line in case.context.lines if line.text.strip()][-LAST_LINES:]
    errors = (line for line in ending if _is_an_error(line) and line in case.text.lines)
    if last := next(errors, None):
        said = private(f": {last.text.strip()[:300].rstrip('.')}", "")
        yield PROGRAM_FAILED.finding(
            f"The output ends with an error that kernodeck does not know{said}.",
            "Read that line, and the lines before it.",
            confidence="unknown",
            severity="warning",
        )


def _is_an_error(line: Line) -> bool:
    marked = line.level == "error" and re.search(r"(?i)error|fail|cannot|could not", line.text)
    return bool(marked or LAST_WORDS.search(line.text) or LAST_WORDS.match(line.prefix))


def _is_wrapper(case: Case) -> bool:
    found = case.text.first(WRAPPERS)
    return found is not None and found.line == case.text.lines[0]


def is_an_echo(case: Case) -> bool:
    """Such as a lost peer. It ranks below any rank's own error, but it is no unknown exception."""
    echoes = (sign for sign in signs_in(case.text) if sign.rule.tier == Tier.ECHO)
    return _is_wrapper(case) or any(sign.match(case) for sign in echoes)


def _is_a_mistake(error: Error) -> bool:
    in_own_code = bool(error.frames) and packages.owner_of(error.frames[0].file).kind == "user"
    if not in_own_code or error.frames[0].file.endswith("setup.py"):
        return False
    if packages.is_generated(error.frames[0]):
        return False
    return error.type in MISTAKES and not OF_ANY_CLASS.search(error.message)


def _telling_frames(error: Error) -> list[Frame]:
    return [frame for frame in error.frames if packages.callers([frame])]


def _what(error: Error) -> str:
    """Only the name of one of Python's own exceptions may be shared. Others can hold anything."""
    is_standard = error.type != UNNAMED and isinstance(getattr(builtins, error.type, None), type)
    return private(first_line(error), error.type if is_standard else "an exception")


def _place(frame: Frame) -> str:
    line = f" line {frame.line}" if frame.line else ""
    return private(f", at {frame.file}{line}", f", at{line}" if line else "")

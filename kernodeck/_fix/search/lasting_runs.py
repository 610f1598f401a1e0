"""Judges a command that was still running when its time was up: it may work, or it may hang."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernodeck._fix.search.failure import gist, is_later
from kernodeck._jobs.verdict import judge_job, report_on
from kernodeck._model.job import JobEvidence
from kernodeck._model.program import ProgramReport
from kernodeck._model.report import Report
from kernodeck._model.run import Error, Frame
from kernodeck._model.text import private
from kernodeck._packages.packages import imported_package, owner_of
from kernodeck._ranks.process_states import last_frames
from kernodeck._rules.jobs.stalls import PROGRAM_STALLED
from kernodeck._rules.own import PROGRAM_OK
from kernodeck._text.lines import lines_of


def judged(
    stopped: ProgramReport, log: str, failed: Sequence[ProgramReport], seconds: float
) -> ProgramReport:
    """It passes only if it got further than the runs that `failed`, of which the user's is first.

    `log` is its output before kernodeck's signal. How it took that says nothing about its packages.
    """
    first, *others = failed
    sign = _sign_of_passing(stopped, log, first)
    comparable = (one for one in others if _own(last_frames(one._subject)))
    place = _own(last_frames(stopped._subject))[-1:]
    seen = f"The command was still running after {seconds:g} s"
    seen += private(f", at {place[0].file} line {place[0].line}.", ".") if place else "."
    if sign and all(_sign_of_passing(stopped, log, one) for one in comparable):
        summary = f"{seen} It had {sign}. It was not seen to end, so a later hang is not ruled out."
        step = "Run it, and see that it does its work."
        finding = PROGRAM_OK.finding(summary, step, confidence="likely", severity="note")
    else:
        summary = f"{seen} No line, step or output shows that it got past the failure."
        step = "If it is only slow, give it more time with --run-for."
        finding = PROGRAM_STALLED.finding(summary, step, confidence="likely")
    report = report_on(judge_job(JobEvidence(stopped._evidence.target)), [finding])
    program = replace(stopped.program, exit_status=None, signal=None, error_type=None)
    return replace(report, program=program, _evidence=stopped._evidence)


def seen_of(report: Report) -> str | None:
    """What was seen of a command that passed by lasting, and not by ending."""
    notes = (finding._local for finding in report.findings if finding.code == PROGRAM_OK.name)
    return next((note.summary for note in notes if note), None)


def _sign_of_passing(stopped: ProgramReport, log: str, failed: ProgramReport) -> str | None:
    if _steps(stopped) > _steps(failed):
        return "taken more training steps than the run that failed"
    stacks = [tuple(last_frames(process)) for process in stopped._job.processes]
    failed_at = _own(last_frames(failed._subject))
    if any(is_later(_own(stack), failed_at) for stack in stacks):
        return "got past the line that failed"
    # Another release may print another greeting, and then hang in its import.
    is_importing = any(imported_package(Error(frames=stack)) for stack in stacks)
    if not is_importing and _messages(log) - _messages(failed._evidence.log):
        return "printed lines that the run that failed had not"
    return None


def _steps(report: ProgramReport) -> int:
    return max((process.program.steps for process in report._job.processes), default=0)


def _own(stack: Iterable[Frame]) -> list[Frame]:
    """The frames whose lines no trial changes, outermost first."""
    own = (frame for frame in stack if owner_of(frame.file).kind not in ("package", "standard"))
    return [frame for frame in own if not frame.file.startswith("<probe_worker")][::-1]


def _messages(log: str) -> set[str]:
    """Warnings come and go with releases. Python indents the line of code that it shows with one."""
    messages, in_a_warning = set(), False
    for line in lines_of(log):
        goes_on = in_a_warning and line.text.startswith(" ")
        in_a_warning = goes_on or line.level not in (None, "info") or "Warning" in line.text
        if not in_a_warning:
            messages.add(" ".join(gist(line.text).split()))
    return messages - {""}

"""What there is to mend in a run of the user's command."""

from collections.abc import Iterator, Sequence

from kernodeck._fix.search.describing import describe, in_last_words, without_a_traceback
from kernodeck._fix.search.failure import Failure
from kernodeck._fix.search.inventory import Inventory
from kernodeck._jobs.errors import ErrorJudge
from kernodeck._model.job import JobEvidence
from kernodeck._model.program import ProgramReport
from kernodeck._model.run import Link
from kernodeck._packages.applicable import SEARCHED


def failure_in(report: ProgramReport, inventory: Inventory) -> Failure | None:
    if report.ok:
        return _in_a_thread_or_child(report, inventory)
    error, raised = report.findings[0], report._subject.observed.raised
    if raised and report._trace:
        return describe(raised.chain or [Link(raised.error)], inventory, error, report)
    if not report._stack:  # A test runner catches the exceptions, and prints them.
        printed = (describe(links, inventory, error, report) for links in _printed(report))
        if failure := next((one for one in printed if one.concerns_packages), None):
            return failure
    if error.code == "program_failed" and (failure := in_last_words(report, inventory)):
        return failure
    return without_a_traceback(error, report, inventory, report._stack)


def _printed(report: ProgramReport) -> Iterator[Sequence[Link]]:
    """Those with frames come first. Another may be only a heading."""
    assert isinstance(report._evidence, JobEvidence)
    events = ErrorJudge(report._evidence).printed_exceptions
    for event in sorted(events, key=lambda one: not one.chain[-1].frames):
        yield [Link(error) for error in event.chain]


def _in_a_thread_or_child(report: ProgramReport, inventory: Inventory) -> Failure | None:
    """The command exits with 0 though a part of it has died of its packages."""
    codes = (*SEARCHED, "program_failed")
    warning = next((finding for finding in report.findings if finding.code in codes), None)
    if warning is None:
        return None
    failures = (describe(links, inventory, warning, report) for links in _deaths_of_parts(report))
    is_known = warning.code in SEARCHED
    return next(
        (one for one in failures if is_known or (one.chain and one.is_of_an_interface)), None
    )


def _deaths_of_parts(report: ProgramReport) -> Iterator[Sequence[Link]]:
    for process in report._job.processes:
        if error := process.observed.thread_error:
            yield [Link(error)]
        if (raised := process.observed.raised) and raised.ended_a_task:
            yield raised.chain or [Link(raised.error)]

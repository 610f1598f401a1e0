"""The ways to run a program: once, stopped and resumed, or over a range of one value."""

import os
import re
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from kernodeck._check.collect import check
from kernodeck._jobs.verdict import Verdict, judge_job, report_on
from kernodeck._jobs.watching import follow_up
from kernodeck._jobs.watching.outputs import Audit, Ledger
from kernodeck._jobs.watching.runner import Attempt, Runner
from kernodeck._model.job import JobEvidence
from kernodeck._model.plan import Plan
from kernodeck._model.program import ProgramReport, SweepRow
from kernodeck._model.report import Finding
from kernodeck._rules.cause import CAUSES
from kernodeck._supervise.launch import LaunchError

OUTPUTS_INVALID = CAUSES["outputs_invalid"]

BATCH_SIZE = re.compile("batch|^bsz?$", re.IGNORECASE)
NUMBER = re.compile(r"[+-]?\d{1,9}(\.\d{1,9})?(e[+-]?\d{1,3})?", re.IGNORECASE)


@dataclass(frozen=True)
class Outputs:
    path: str
    ledger: Ledger
    stamp: tuple[int, ...] | None = None  # Of the file, before the program ran.


def once(how: Runner, argv: Sequence[str], outputs: Outputs | None) -> ProgramReport:
    outputs = outputs and replace(outputs, stamp=_stamp(outputs.path))
    return _reported(_judged(how, _attempt(how, argv)), outputs)


def _stamp(path: str) -> tuple[int, ...] | None:
    """It changes with any write, even by a copy that keeps the old time of modification."""
    with suppress(OSError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def _attempt(
    how: Runner, argv: Sequence[str], stop_when: Callable[[], bool] | None = None
) -> Attempt | None:
    """None if the chosen Python cannot be started."""
    try:
        return how.run(argv, stop_when)
    except LaunchError:
        return None


def resumed(how: Runner, argv: Sequence[str], outputs: Outputs) -> ProgramReport:
    has_a_row = partial(outputs.ledger.has_a_row, outputs.path)
    first = _attempt(how, argv, stop_when=has_a_row)
    went_well = first and (first.was_stopped or first.evidence.job.exit_status == 0)
    if not went_well or how.signals.cancel.is_set() or not has_a_row():
        return _reported(_judged(how, first), outputs)
    before = outputs.ledger.expect_again(outputs.path)
    verdict = _judged(how, _attempt(how, argv))
    report = _reported(verdict, outputs, resumed_at=before)
    if not report.ok or not report.outputs:
        return report
    if report.outputs["rows"] == before:
        summary = "It had written all its rows when it was stopped, so resuming was not tested."
        step = "Give it more inputs, and have it write each row as it goes."
        doubt = OUTPUTS_INVALID.finding(summary, step, confidence="unknown", severity="warning")
    elif not report.outputs["expected"] and outputs.ledger.skips_only_at(outputs.path, before):
        summary = "A row was lost: the ids count up by one, except where the program was stopped."
        step = "Save the position only after its row is written."
        doubt = OUTPUTS_INVALID.finding(summary, step, confidence="likely")
    else:
        return report
    return replace(report_on(verdict, [doubt]), outputs=report.outputs)


def swept(
    how: Runner,
    argv: Sequence[str],
    outputs: Outputs | None,
    name: str,
    values: Sequence[str],
    announce: Callable[[str], None],
) -> ProgramReport:
    rows: list[SweepRow] = []
    for value in values:
        announce(f"{name}={value}")
        own = outputs and replace(outputs, path=outputs.path.replace(f"{{{name}}}", value))
        report = once(how, [word.replace(f"{{{name}}}", value) for word in argv], own)
        program = report.program
        step_s = program.steady_step_s or program.first_step_s
        peaks = (program.peak_allocated_mib, program.peak_process_mib)
        number = value if NUMBER.fullmatch(value) else None
        row = SweepRow(number, report.code, *peaks, step_s, _value=value)
        first_sizes = [str(one.shape[0]) for one in program.inputs if one.shape]
        if rows and report.ok and (value in first_sizes or BATCH_SIZE.search(name)):
            row = replace(row, sample_mib=_rise_for_each(rows[0], row))
        rows.append(row)
        if not report.ok or how.signals.cancel.is_set():
            break
    return replace(report, sweep=tuple(rows))


def _rise_for_each(first: SweepRow, later: SweepRow) -> float | None:
    """Of the peak on the GPU or, without one, in RAM."""
    peaks = [row.peak_allocated_mib or row.peak_process_mib for row in (first, later)]
    samples = float(later.value) - float(first.value) if first.value and later.value else 0
    return round((peaks[1] - peaks[0]) / samples, 4) if samples and peaks[0] and peaks[1] else None


def _judged(how: Runner, attempt: Attempt | None) -> Verdict:
    evidence = attempt.evidence if attempt else JobEvidence(how.target)
    job, cancel = evidence.job, how.signals.cancel
    if attempt is None or (attempt.line.starts_target and job.failed and not job.processes):
        # No hook has run, so the interpreter itself may be what failed. A check words that.
        found = check(how.target, Plan(device="cpu", quick=True), cancel)
        if attempt is None or (found.stage == "interpreter" and not job.interrupted_by):
            return replace(judge_job(evidence), findings=found.findings, check=found)
    return follow_up.judged(evidence, cancel)


def _reported(
    verdict: Verdict, outputs: Outputs | None, resumed_at: int | None = None
) -> ProgramReport:
    """With the audit of the outputs, if the job has run to its end."""
    job = verdict.evidence.job
    if not outputs or job.exit_status != 0 or job.interrupted_by:
        return report_on(verdict)
    if outputs.stamp and outputs.stamp == _stamp(outputs.path):
        said = "This run did not write the file of outputs, which is from an earlier one."
        step = (
            "See that the program writes to the path that --outputs names. Move the old file away."
        )
        return report_on(verdict, [OUTPUTS_INVALID.finding(said, step)])
    audit = outputs.ledger.audit(outputs.path)
    summary = {
        "rows": audit.rows,
        "bad": audit.bad,
        "dimension": audit.dimension,
        "expected": outputs.ledger.expected(),
        "resumed_at": resumed_at,
    }
    invalid = [_invalid(audit, resumed=bool(resumed_at))] if audit.bad else []
    return replace(report_on(verdict, invalid), outputs=summary)


def _invalid(audit: Audit, resumed: bool) -> Finding:
    unlisted = audit.bad - len(audit.first_bad)
    rows = "; ".join(audit.first_bad) + (f", and {unlisted} more" if unlisted else "")
    if not resumed:
        return OUTPUTS_INVALID.finding(f"In the outputs: {rows}.")
    step = "On a restart, skip the ids that are written already, and append."
    return OUTPUTS_INVALID.finding(f"After a stop and a second run: {rows}.", step)

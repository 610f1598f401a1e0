"""Findings from a code, a saved report or a log, through the same rules as a check."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO

from kernodeck._engine.links import Judged
from kernodeck._logs import files, notebooks, own_output, smi_query, verdict
from kernodeck._logs.excerpts import Excerpt, excerpt_of, excerpt_of_lines
from kernodeck._logs.smi_health import with_gpu_health
from kernodeck._model.evidence import Shell
from kernodeck._model.explanation import Explanation, JobSummary
from kernodeck._reports.safe_commands import with_safe_commands
from kernodeck._rules.cause import CAUSES
from kernodeck._support.decoding import NotText
from kernodeck._support.errors import UsageError


def explain_code(name: str) -> Explanation:
    code = CAUSES[name]
    passed = code.action == "none" and code.exit_code == 0
    return Explanation("code", name, (code.finding(severity="note" if passed else None),))


def explain_stream(source: str | BinaryIO, shell: Shell, name: str = "") -> Explanation:
    """Raises UsageError for input that is empty, binary, too large, or a report it cannot read."""
    start, chunks = _peeked(files.text_of(source))
    if files.may_be_a_report(start):
        from kernodeck._reports import saved  # A log does without the models of checks and jobs.

        head, report = saved.read_report(chunks, salvage=True)
        if report is not None:
            return Explanation("report", *saved.findings_in(report))
        chunks = itertools.chain(head, chunks)
    if files.is_a_dump(start):
        raise UsageError("it is one rank's flight recorder dump. Name the folder of all the ranks'")
    excerpt, reading = _read(name, chunks, shell)
    found = _explained(verdict.judge([reading]), [reading])
    findings = own_output.with_quoted_verdict(found.findings, excerpt, name)
    return replace(found, code=findings[0].code if findings else None, findings=findings)


def explain_files(paths: Sequence[str], shell: Shell) -> Explanation:
    """The logs and dumps of one job. Among several, one that is empty or binary is passed over."""
    from kernodeck._logs import flight_dumps  # One log does without the model of a job.

    readings, dumps = [], []
    for path in paths:
        try:
            start, chunks = _peeked(files.text_of(path))
            if files.is_a_dump(start):
                dumps.append(flight_dumps.read(path, chunks))
            else:
                readings.append(_read(path, chunks, shell)[1])
        except NotText:
            continue
        except UsageError as error:
            raise UsageError(f"{path!r}: {error}") from None
    if not (readings or dumps):
        raise UsageError("each of these files is empty or binary")
    found = verdict.judge(readings)
    if dumps:
        found = verdict.with_recorded(found, flight_dumps.findings_in(dumps))
    return _explained(found, readings, len(dumps))


def _peeked(chunks: Iterator[str]) -> tuple[str, Iterator[str]]:
    start = next(chunks, "")
    return start, itertools.chain([start], chunks)


def _read(name: str, chunks: Iterator[str], shell: Shell) -> tuple[Excerpt, verdict.Reading]:
    queries = smi_query.Finder()
    excerpt = _excerpt(queries.passing(chunks))
    reading = verdict.read(name, excerpt, shell)
    if queries.sections:
        reading = with_gpu_health(reading, queries.sections, name)
    return excerpt, reading


def _excerpt(chunks: Iterator[str]) -> Excerpt:
    start, chunks = _peeked(chunks)
    if notebooks.is_notebook(start):
        return excerpt_of_lines(notebooks.printed_by(chunks))
    return excerpt_of(chunks)


def _explained(
    found: verdict.Verdict, readings: Sequence[verdict.Reading], dumps: int = 0
) -> Explanation:
    findings, root = tuple(map(with_safe_commands, found.findings)), found.root

    def ranks(events: Sequence[Judged]) -> tuple[int, ...]:
        others = {one.event.rank for one in events} - {root.event.rank if root else None}
        return tuple(sorted(rank for rank in others if rank is not None))

    alike = (one.event.quote for one in (root, *found.alike) if one)
    job = JobSummary(
        files=len(readings) + dumps,
        advice=verdict.advice_for(findings[0]) if findings else None,
        ranks_alike=ranks(found.alike),
        ranks_affected=ranks(found.victims),
        is_order_known=found.is_order_known,
        errors_skipped=sum(reading.skipped for reading in readings),
        _node=root.event.node if root else None,
        _files_alike=len({quote.file for quote in alike if quote}),
    )
    return Explanation("log", findings[0].code if findings else None, findings, job=job)

"""Reports that kernodeck saved, in this release or an earlier one."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from kernodeck._check.build_report import diagnose
from kernodeck._jobs.verdict import judge_job
from kernodeck._logs.files import may_be_a_report
from kernodeck._model.evidence import Evidence
from kernodeck._model.job import Job, JobEvidence
from kernodeck._model.loading import load
from kernodeck._model.report import (
    SCHEMA_VERSION,
    Confidence,
    Finding,
    Severity,
    errors_first,
    to_data,
)
from kernodeck._model.run import Run, Word
from kernodeck._reports import untrusted
from kernodeck._reports.migrations import details_of
from kernodeck._rules.cause import CAUSES
from kernodeck._support.errors import UsageError
from kernodeck._support.json_limits import refuse_outsized

MAX_CHARACTERS = 256 << 20  # A fleet's report takes about 3 KB for each node.
_VERDICT = re.compile(r'"status": "\w+",\s*"code": "(\w+)"')


class Reading(NamedTuple):
    """What a saved report amounts to."""

    code: str | None  # None if this release does not know it.
    findings: tuple[Finding, ...]  # In kernodeck's own words.
    quotes: tuple[str, ...] = ()  # The file's words. They are private, and nobody vouches for them.


@dataclass(frozen=True)
class _SavedFinding:
    code: Word | None = None
    severity: Severity = "error"
    confidence: Confidence = "unknown"
    summary: str = ""
    fix: str | None = None
    next_step: str | None = None
    alternative: str | None = None
    rank: int | None = None


def read_report(chunks: Iterator[str], *, salvage: bool) -> tuple[list[str], dict[str, Any] | None]:
    """The chunks taken to find out, and the report if the whole input is one.

    With `salvage`, a report that is cut short comes back as its code alone, if that can be read.
    """
    head = [next(chunks, "")]
    if not may_be_a_report(head[0]):
        return head, None
    size = len(head[0])
    while size <= MAX_CHARACTERS and (chunk := next(chunks, None)) is not None:
        head.append(chunk)
        size += len(chunk)
    text = "".join(head)
    try:
        data = json.loads(text)  # Not orjson, which refuses a lone surrogate.
    except (ValueError, RecursionError) as error:
        if salvage and _other_text_follows(error):
            return head, None
        _refuse_huge(size)
        if salvage and (named := _VERDICT.search(text, 0, 200)):
            return head, {"schema_version": SCHEMA_VERSION, "code": named[1], "findings": []}
        raise UsageError(f"the report is damaged or cut short: {error}") from None
    _refuse_huge(size)
    refuse_outsized(data)
    return head, to_data(data) if "findings" in data or "reports" in data else None


def _refuse_huge(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise UsageError("the report is over 256 MB. Explain one node's part of it")


def _other_text_follows(error: Exception) -> bool:
    """Whether the JSON gives way to something else, as in a log, and does not simply break off."""
    if not isinstance(error, json.JSONDecodeError) or error.msg.startswith("Unterminated string"):
        return False
    is_half_a_value = re.compile(r"[\w.+-]{0,5}\s*\Z").match(error.doc, error.pos)
    return error.msg == "Extra data" or not is_half_a_value


def findings_in(report: object) -> Reading:
    """Today's rules judge the evidence if the report has it, and else speak for its codes."""
    if not isinstance(report, dict):
        raise UsageError("the report is damaged: one of its parts is not an object")
    version = report.get("schema_version")
    if type(version) is not int:
        raise UsageError("the report is damaged: its format is not a number")
    if not 1 <= version <= SCHEMA_VERSION:
        raise UsageError(f"the report's format is {version}. A newer kernodeck may read it")
    if isinstance(report.get("reports"), list):
        return _of_several(report["reports"])
    code, listed = report.get("code"), report.get("findings")
    if not isinstance(listed, list) or not isinstance(code, str | None):
        raise UsageError("the report is damaged: it lacks its code or its findings")
    details = {} if code == "internal_error" else details_of(report)
    evidence = load(Evidence, details.get("evidence"))
    if evidence.run and evidence.run != Run():
        again = diagnose(untrusted.without_free_text(evidence))
        quotes = untrusted.private_summaries(again.findings)
        if again.findings:
            quotes.append(f"Interpreter: {evidence.python.executable or evidence.target.python}")
        return Reading(again.code, tuple(map(untrusted.as_advice, again.findings)), tuple(quotes))
    return _by_codes(code, [load(_SavedFinding, item) for item in listed], _of_the_job(details))


def _of_the_job(details: dict[str, Any]) -> tuple[Finding, ...]:
    """They do not replace the saved verdict, which also rests on the job's output and files."""
    if "job" not in details:
        return ()
    job = untrusted.without_free_text(load(Job, details["job"]))
    return judge_job(JobEvidence(job=job)).findings


def _by_codes(code: str | None, saved: list[_SavedFinding], judged: tuple[Finding, ...]) -> Reading:
    """`judged` are the findings that today's rules make from whatever facts the report has."""
    findings, quotes = [], []
    for one in saved:
        if one.code is None:
            raise UsageError("the report is damaged: a finding has no code")
        own = next((f for f in judged if (f.code, f.rank) == (one.code, one.rank)), None)
        if own is None and one.code in CAUSES:
            own = CAUSES[one.code].finding(confidence=one.confidence, rank=one.rank)
        if own:
            findings.append(untrusted.as_advice(replace(own, severity=one.severity)))
        quotes.append(f"[{one.code}] {one.summary}")
        quotes += filter(None, dict.fromkeys([one.next_step, one.fix, one.alternative]))
    known = CAUSES.get(code or "")
    if known and known.exit_code and not saved:
        aside = "The report is damaged or cut short, so only its code was read."
        findings.append(known.finding(f"{known.meaning} {aside}"))
    if code and not known:
        quotes.insert(0, f"Verdict: {code}")
    return Reading(code if known else None, tuple(dict.fromkeys(findings)), tuple(quotes))


def _of_several(reports: list[object]) -> Reading:
    flat = [report for report in reports if not (isinstance(report, dict) and "reports" in report)]
    if not flat:
        raise UsageError("the report is damaged: it lists no target")
    readings = [findings_in(report) for report in flat]
    distinct = dict.fromkeys(finding for one in readings for finding in one.findings)
    ranked = tuple(errors_first(distinct))
    quotes = (quote for group in dict.fromkeys(one.quotes for one in readings) for quote in group)
    if ranked and ranked[0].severity == "error":
        return Reading(ranked[0].code, ranked, tuple(quotes))
    all_known = all(one.code for one in readings)
    return Reading(readings[0].code if all_known else None, ranked, tuple(quotes))

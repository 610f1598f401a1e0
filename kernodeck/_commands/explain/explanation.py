"""Findings from a code, a saved report or a log, through the same rules as a check."""

import itertools
from dataclasses import dataclass, field, replace
from typing import BinaryIO, Literal

from kernodeck._commands.explain import excerpts, saved
from kernodeck._commands.explain.log_facts import evidence_in
from kernodeck._diagnose.catalogue import CAUSES
from kernodeck._diagnose.log_failures import judge_log
from kernodeck._model.evidence import Shell
from kernodeck._model.report import Finding
from kernodeck._support import decoding


@dataclass(frozen=True)
class Explanation:
    source: Literal["code", "report", "log"]
    code: str | None  # None when a log shows no fault that kernodeck knows.
    findings: tuple[Finding, ...]
    _quotes: tuple[str, ...] = field(default=(), repr=False)  # A saved report's own words.


def explain_code(name: str) -> Explanation:
    code = CAUSES[name]
    passed = code.action == "none" and code.exit_code == 0
    return Explanation("code", name, (code.finding(severity="note" if passed else None),))


def explain_stream(stream: BinaryIO, shell: Shell) -> Explanation:
    """Raises UsageError for input that is empty, binary, too large, or a report it cannot read."""
    chunks = decoding.text_chunks(stream)
    head, report = saved.read_report(chunks, salvage=True)
    if report is not None:
        return Explanation("report", *saved.findings_in(report))
    evidence = evidence_in(excerpts.telling_parts(itertools.chain(head, chunks)))
    if evidence.shell == "sh" and shell in ("fish", "csh"):
        evidence = replace(evidence, shell=shell)
    findings = tuple(judge_log(evidence))
    # A pasted check saw the machine, so its verdict outranks what the words that it quotes suggest.
    for verdict in saved.quoted_verdict(evidence.log):
        if not findings or findings[0].code != verdict.code or findings[0].confidence == "unknown":
            rest = (f for f in findings if f.code != verdict.code and f.confidence != "unknown")
            findings = (verdict, *rest)
    if all(finding.confidence == "unknown" for finding in findings):
        findings = (*saved.verdict_in_json(evidence.log), *findings)
    return Explanation("log", findings[0].code if findings else None, findings)

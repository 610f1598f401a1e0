"""kernodeck's own verdict, where it stands in a log or was pasted among other text."""

import re
from dataclasses import replace

from kernodeck._logs.excerpts import Excerpt
from kernodeck._model.report import Finding, Quote
from kernodeck._rules.cause import CAUSES

_VERDICT = re.compile(
    r"(?:the GPU|not work)\.  \[(\w+)\]|(?:### kernodeck [\d.]+: `|<failure type=\")(\w+)"
    r'|"status": "\w+",\s*"code": "(?P<in_json>\w+)"'
)


def with_quoted_verdict(
    findings: tuple[Finding, ...], excerpt: Excerpt, name: str
) -> tuple[Finding, ...]:
    """A failed check saw the machine, so it outranks the errors that its own text quotes.

    It does not outrank the error of a program that ran before or after it.
    """
    log = "\n".join(text for _, text in excerpt.lines)
    verdicts = (
        (found, CAUSES.get(found[found.lastindex or 0])) for found in _VERDICT.finditer(log)
    )
    found, cause = next(((f, c) for f, c in verdicts if c and c.exit_code), (None, None))
    if not (found and cause):
        return findings
    line = excerpt.lines[log.count("\n", 0, found.end())]
    verdict = replace(cause.finding(confidence="likely"), line=line[0], _quote=Quote(name, (line,)))
    first = next((finding for finding in findings if finding.severity == "error"), None)
    if first and first.confidence != "unknown" and first.code == verdict.code:
        return findings
    is_a_candidate = first and first.confidence == "unknown" and first.code != "program_failed"
    has_frames = first and first._quote and len(first._quote.lines) > 1
    if first and not is_a_candidate and (has_frames or found["in_json"]):
        return (*findings, replace(verdict, severity="warning"))
    rest = (one for one in findings if one.code != verdict.code and one.confidence != "unknown")
    return (verdict, *rest)

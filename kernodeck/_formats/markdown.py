"""Markdown for a bug report. It is made from shareable values alone."""

import re
from collections.abc import Iterator

from kernodeck._formats import environment_rows, error_words, layers
from kernodeck._model.description import Description
from kernodeck._model.evidence import Evidence
from kernodeck._model.report import Failure, Finding, Report
from kernodeck._model.run import Run
from kernodeck._model.text import printable
from kernodeck._version import __version__

ENDINGS = {
    "error": "failed",
    "timeout": "ran out of time",
    "crash": "crashed",
    "wrong_result": "got wrong values",
}


def render(report: Report, name: str | None = None) -> str:
    about = f" for {escape(printable(name))}" if name else ""
    lines = [f"### kernodeck {__version__}: `{report.code}`{about}", "", layers.headline(report)]
    lines += ["", "| Layer | Result | Seen |", "|---|---|---|"]
    lines += [
        f"| {escape(row.label)} | {row.status} | {escape(row.text)} |"
        for row in layers.rows(report)
    ]
    if host := layers.host_line(report):
        lines.append(f"| nvidia-smi | | {escape(host)} |")
    if report.failure and report.status == "failed":
        lines += [
            "",
            " ".join([*_failure(report.stage, report.failure), *_exception(report._failed_run)]),
        ]
    for finding in report.findings:
        lines += finding_lines(finding)
    return "\n".join([*lines, *environment(report._evidence)]) + "\n"


def _failure(stage: str, failure: Failure) -> Iterator[str]:
    call = f", in `{failure.call}`" if failure.call else ""
    yield f"The check {ENDINGS[failure.kind]} at the stage `{stage}`{call}."
    if failure.error_code:
        yield f"The error's number was {failure.error_code}."
    if failure.signal:
        yield f"The signal was `{failure.signal}`."
    if failure.library:
        yield f"It was inside `{failure.library}`."
    if failure.frame:
        yield f"PyTorch's innermost frame was `{failure.frame}`."
    if failure.advancing:
        yield "It was still advancing."
    if failure.unkillable:
        yield "The process survived SIGKILL."


def _exception(run: Run | None) -> Iterator[str]:
    """A worker stops at the stage that raised, so that is its last."""
    if error := run.stages[-1].error if run and run.stages else None:
        if name := error_words.standard_type(error):
            yield f"It raised `{name}`."
        if words := error_words.known_words(error):
            yield f'Its message holds the words "{escape(words)}".'


def finding_lines(finding: Finding) -> Iterator[str]:
    about = f"`{finding.code}` ({finding.severity}, {finding.confidence})"
    yield from ("", f"**{about}** {escape(finding.summary)}")
    if finding.next_step:
        yield from ("", f"Next step: {escape(finding.next_step)}")
    if finding.fix != finding.next_step:
        yield from ("", "```", str(finding.fix), "```")
    if finding.alternative:
        yield from ("", escape(finding.alternative))


def environment(evidence: Evidence) -> Iterator[str]:
    """In place of collect_env's output, folded. An interpreter that never answered has none."""
    if not evidence.python.version:
        return
    about = evidence.description or Description()
    yield from ("", "<details>", "<summary>Environment</summary>", "")
    yield from ("| Part | Found |", "|---|---|")
    for label, text in environment_rows.rows(evidence, about):
        yield f"| {label} | {escape(text)} |"
    if packages := list(environment_rows.packages(about)):
        yield from ("", "```", *packages, "```")
    yield from ("", "</details>")


def escape(text: str) -> str:
    """An underscore inside a word is no markup, and is left readable."""
    return re.sub(r"[\\`*\[\]<>|&~@#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

"""The text for a person at a terminal. It is local, and shows paths."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from kernodeck._model.plan import Target
from kernodeck._model.text import printable

if TYPE_CHECKING:
    from kernodeck._model.report import Finding, Report, Row
    from kernodeck._model.run import Run

MARKS = {"ok": ("✓", "+", "green"), "failed": ("✗", "x", "red"), "skipped": ("·", "-", None)}
LABEL_WIDTH = 12
QUOTED_LENGTH = 240
SHOWN_OUTPUT_LINES = 4


@dataclass(frozen=True)
class Style:
    width: int | None = None  # None: do not wrap, as when the text goes to a file.
    colour: bool = False
    unicode: bool = True

    def paint(self, text: str, colour: str | None = None, bold: bool = False) -> str:
        return click.style(text, fg=colour, bold=bold or None) if self.colour else text

    def mark(self, status: str) -> str:
        fancy, plain, colour = MARKS[status]
        return self.paint(fancy if self.unicode else plain, colour)

    def bar(self, share: float, width: int) -> str:
        full, empty = "█░" if self.unicode else "#-"
        return (full * int(width * min(share, 1))).ljust(width, empty)

    def wrap(self, text: str, indent: int = 0) -> str:
        """Wrap prose that starts at column `indent`. Paths and addresses stay whole."""
        if self.width is None:
            return text
        import textwrap

        indent = indent if self.width - indent >= 20 else 0
        lines = textwrap.wrap(
            text, max(self.width - indent, 1), break_long_words=False, break_on_hyphens=False
        )
        return ("\n" + " " * indent).join(lines)


def header(target: Target, style: Style) -> str:
    via = f" via {shlex.join(target.via)}" if target.via else ""
    where = printable(f"{target.python}{via} ({target.origin})")
    return f"{style.paint('kernodeck', bold=True)}  {where}\n\n"


def render(report: "Report", style: Style) -> str:
    return "\n".join([*_layers(report, style), "", *verdict(report, style)]) + "\n"


def verdict(report: "Report", style: Style) -> Iterator[str]:
    """The headline, the cause with its next step, and the further findings."""
    from kernodeck._formats import layers

    headline = style.paint(layers.headline(report), "green" if report.ok else "red", bold=True)
    yield f"{headline}  [{report.code}]"
    if report.ok:
        yield from further(report.findings, style)
        return
    first, *rest = report.findings
    yield from (*cause(first, style), *_evidence(report, style), "", *advice(first, style))
    yield from further(rest, style, first.next_step)


def further(findings: Sequence["Finding"], style: Style, given: str | None = None) -> Iterator[str]:
    """Findings after the verdict. A step that was just given is not given again."""
    shown = None
    for finding in findings:
        is_unsettled = finding.confidence == "unknown" and finding.code != "program_failed"
        candidate = is_unsettled and finding._stage is None
        label = "Possible" if candidate else finding.severity.capitalize()
        colour = {"error": "red", "warning": "yellow"}.get(finding.severity)
        rank = "" if finding.rank is None else f" on rank {finding.rank}"
        yield from ("", f"{style.paint(label, colour, bold=True)}{rank}  [{finding.code}]")
        yield from cause(finding, style)
        if finding._quote != shown:  # Candidates share theirs.
            yield from quote(finding)
        if finding.next_step != given:
            yield from advice(finding, style)
        given, shown = finding.next_step, finding._quote


def rows(given: Sequence["Row"], style: Style) -> Iterator[str]:
    # What was not reached shares one line.
    unreached = [row for row in given if row.status == "skipped" and not row.text]
    for row in given:
        if row not in unreached:
            text = style.wrap(printable(row.text), LABEL_WIDTH + 5)
            mark = style.mark(row.status) if row.label else " "  # It continues the row above.
            yield f"  {mark} {row.label:<{LABEL_WIDTH}} {text}".rstrip()
    if rest := ", ".join(row.label for row in unreached):
        yield f"  {style.mark('skipped')} {style.wrap(f'{rest}: not reached', 4)}"


def _layers(report: "Report", style: Style) -> Iterator[str]:
    from kernodeck._formats import layers

    yield from rows(layers.rows(report), style)
    if host := layers.host_line(report):
        yield f"    {'nvidia-smi':<{LABEL_WIDTH}} {style.wrap(host, LABEL_WIDTH + 5)}"


def cause(finding: "Finding", style: Style) -> Iterator[str]:
    summary = finding._local.summary if finding._local else finding.summary
    yield style.wrap(f"Probably: {summary}" if finding.confidence == "likely" else summary)


def quote(finding: "Finding") -> Iterator[str]:
    """The lines of a log that show it, each after its file and number, as a compiler has them."""
    if finding._quote:
        file = f"{finding._quote.file}:" if finding._quote.file else "line "
        for number, line in finding._quote.lines:
            kept, rest = line.strip()[:QUOTED_LENGTH], line.strip()[QUOTED_LENGTH:]
            yield printable(f"  {file}{number}: {kept}{'...' if rest else ''}")


def advice(finding: "Finding", style: Style, commands: Sequence[str] = ()) -> Iterator[str]:
    wording = finding._local
    if wording is None:
        return
    step = style.wrap(f"Next step: {wording.next_step}")
    yield step.replace("Next step:", style.paint("Next step:", bold=True), 1)
    for command in commands or filter(None, [wording.command]):
        yield f"  {style.paint(command, 'cyan')}"  # Never wrapped: it is to be copied.
    if wording.alternative:
        yield wording.alternative  # It may end in a command.


def offer(found: tuple[str, str] | None, style: Style) -> str:
    """A sentence and a command that follow the verdict, or nothing."""
    return f"\n{style.wrap(found[0])}\n  {style.paint(found[1], 'cyan')}\n" if found else ""


def _evidence(report: "Report", style: Style) -> Iterator[str]:
    """Where a hang or crash was, and the last words of a program that did not start."""
    run, failure = report._failed_run, report.failure
    if run is None or failure is None or report.code == "interrupted":
        return
    frame = next((frame for frame in run.frames if not frame.file.startswith("<")), None)
    if frame and failure.kind in ("timeout", "crash"):
        yield printable(f"  Last Python frame: {frame.file}:{frame.line} in {frame.function}")
    if report.status == "failed":
        yield from last_words(run)


def last_words(run: "Run | None") -> Iterator[str]:
    """What a program printed that never answered as Python."""
    if run and not run.greeted:
        lines = [line.strip() for line in run.output.splitlines() if line.strip()]
        fatal = [line for line in lines if line.startswith("Fatal Python error")]
        yield from (f"  | {printable(line[:200])}" for line in fatal or lines[-SHOWN_OUTPUT_LINES:])

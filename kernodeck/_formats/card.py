"""A report as HTML, for a notebook. Like the terminal's text it is local, and shows paths."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape

from kernodeck._formats import layers, text
from kernodeck._model.report import Finding, Report
from kernodeck._model.text import printable

# Mid tones, which can be read on light and dark themes. All else keeps the theme's colours.
COLOURS = {"ok": "#2da44e", "failed": "#e5534b", "skipped": "#8b949e", "warning": "#bf8700"}
CELL = "text-align:left;vertical-align:top;padding:0.1em 1em 0.1em 0"


def report_card(report: Report) -> str:
    status, target = "ok" if report.ok else "failed", report._evidence.target
    parts = [
        _title(layers.headline(report), report.code, status),
        _paragraph(f"{target.python} ({target.origin})", "opacity:0.7"),
        f"<table>{''.join(map(_row, layers.rows(report)))}</table>",
    ]
    return _card([*parts, *_findings(report.findings, report.code)], status)


def findings_card(opening: str, findings: Sequence[Finding]) -> str:
    failed = any(finding.severity == "error" for finding in findings)
    return _card([_paragraph(opening), *_findings(findings)], "failed" if failed else "skipped")


def _card(parts: Iterable[str], status: str) -> str:
    # The classes keep Jupyter from reading the text between two dollar signs as mathematics.
    style = f"border-left:4px solid {COLOURS[status]};padding:0.3em 1em;max-width:60em"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(parts)}</div>'


def _title(words: str, code: str, status: str) -> str:
    bold = f'<strong style="color:{COLOURS[status]}">{_text(words)}</strong>'
    return f"<p>{bold} <code>{_text(code)}</code></p>"


def _row(row: layers.Row) -> str:
    mark = f'<span style="color:{COLOURS[row.status]}">{text.Style().mark(row.status)}</span>'
    seen = row.text or ("not reached" if row.status == "skipped" else "")
    cells = (mark, _text(row.label), _text(seen))
    return "<tr>" + "".join(f'<td style="{CELL}">{cell}</td>' for cell in cells) + "</tr>"


def _findings(findings: Sequence[Finding], verdict: str | None = None) -> Iterator[str]:
    for finding in findings:
        if finding.code != verdict:  # The verdict has the card's own title.
            status = {"error": "failed", "warning": "warning"}.get(finding.severity, "skipped")
            yield _title(finding.severity.capitalize(), finding.code, status)
        yield from map(_paragraph, text.cause(finding, text.Style()))
        if quoted := "\n".join(text.quote(finding)):
            yield f'<pre style="white-space:pre-wrap">{escape(quoted)}</pre>'
        if wording := finding._local:
            yield f"<p><strong>Next step:</strong> {_text(wording.next_step)}</p>"
            if wording.command:
                yield f'<pre style="white-space:pre-wrap;user-select:all">{_text(wording.command)}</pre>'
            if wording.alternative:
                yield _paragraph(wording.alternative)


def _paragraph(words: str, style: str = "") -> str:
    return f'<p style="{style}">{_text(words)}</p>' if style else f"<p>{_text(words)}</p>"


def _text(words: str) -> str:
    return escape(printable(words))

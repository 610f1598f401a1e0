"""A job's report as Markdown and as JUnit XML. Both are made from shareable values alone."""

from collections.abc import Iterator

from kernodeck._formats import job_words, junit, markdown
from kernodeck._formats.rank_table import folded
from kernodeck._model.program import ProgramReport
from kernodeck._version import __version__


def as_markdown(report: ProgramReport) -> str:
    program = report.program
    seen = {
        "Python": report.runtime.python,
        "System": report.runtime.system and f"{report.runtime.system} {report.runtime.machine}",
        "PyTorch": report.pytorch.version,
        "The model ran on": ", ".join(program.model_devices),
        "Steps": program.steps,
        "Failed in": job_words.phase_name(program.failed_in or ""),
        "Exception": program.error_type,
        "Exit status": program.signal or program.exit_status,
    }
    lines = [f"### kernodeck {__version__}: `{report.code}`", ""]
    lines.append(" ".join([job_words.headline(report), *job_words.blame(report)]))
    rows = [[name, str(value)] for name, value in seen.items() if value not in (None, "")]
    lines += _table(["Fact", "Value"], rows)
    if len(report.ranks) > 1:
        cells = {row.rank: job_words.rank_cells(row) for row in report.ranks}
        lines += _table(["Rank", *job_words.RANK_TITLES], folded(cells, report.rank))
    if report.sweep:
        values = enumerate(report.sweep, 1)
        lines += _table(
            ["Value", "Verdict"], [[r.value or f"value {n}", r.code] for n, r in values]
        )
    for finding in report.findings:
        lines += markdown.finding_lines(finding)
    if report._environment:
        lines += markdown.environment(report._environment)
    return "\n".join(lines) + "\n"


def _table(titles: list[str], rows: list[list[str]]) -> Iterator[str]:
    yield from ("", f"| {' | '.join(titles)} |", "|---" * len(titles) + "|")
    for row in rows:
        yield f"| {' | '.join(map(markdown.escape, row))} |"


def as_junit(report: ProgramReport) -> str:
    """A case for the job, which carries the verdict, and one for each rank."""
    errors = [finding for finding in report.findings if finding.severity == "error"]
    unseen = report.code if report.code == "not_watched" else None
    is_error = report.status == "error"
    cases = [junit.TestCase("job", failures=errors, is_error=is_error, skipped=unseen)]
    for row in report.ranks:
        own = [finding for finding in errors if finding.rank == row.rank]
        unfinished = None if own or row.state == "finished" else job_words.STATES[row.state]
        cases.append(junit.TestCase(f"rank {row.rank}", failures=own, skipped=unfinished))
    return junit.document([junit.Suite("kernodeck run", cases, report.findings)])

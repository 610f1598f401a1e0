"""The report on a job, at a terminal."""

from collections.abc import Iterator, Mapping

from kernodeck._formats import job_words, text, training_text
from kernodeck._formats.rank_table import rank_table, stack_lines
from kernodeck._formats.table import table
from kernodeck._model.program import ProgramReport, RankRow
from kernodeck._model.text import printable
from kernodeck._model.training import Phase, Program
from kernodeck._model.units import duration, size
from kernodeck._ranks.rank_stacks import locate

SHOWN_TRACE_LINES = 24


def _seconds(value: float | None) -> str:
    return "-" if value is None else duration(value)


def _mib(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}"


def render(report: ProgramReport, style: text.Style) -> str:
    program, findings = report.program, report.findings
    phases = _phases(program, style)
    if phases and len(report.ranks) > 1:
        phases.insert(1, f"  Rank {report._subject.rank}:")
    lines = ["", style.paint("kernodeck", bold=True), *phases]
    lines += training_text.summary(report, style)
    lines += [*_ranks(report, style), *_outputs(report.outputs), *_sweep(report, style), ""]
    colour = "red" if not report.ok else "yellow" if job_words.reservation(report) else "green"
    lines.append(f"{style.paint(job_words.headline(report), colour, bold=True)}  [{report.code}]")
    if not report.ok:
        first, findings = findings[0], findings[1:]
        lines += [*text.cause(first, style), *stack_lines(report._stack), *_traceback(report)]
        lines += [*map(style.wrap, job_words.blame(report)), "", *text.advice(first, style)]
    return "\n".join([*lines, *text.further(findings, style)]) + "\n"


def _ranks(report: ProgramReport, style: text.Style) -> list[str]:
    def cells(row: RankRow) -> list[str]:
        place = "" if row.state == "finished" else locate(row._frames).place
        return [*job_words.rank_cells(row), place]

    if len(report.ranks) < 2:
        return []
    rows = {row.rank: cells(row) for row in report.ranks}
    return ["", *rank_table((*job_words.RANK_TITLES, "Where"), rows, style, report.rank)]


def _traceback(report: ProgramReport) -> list[str]:
    """Launchers bury the first exception's traceback among the others', or never print it."""
    lines = report._trace
    is_in_view = len(report.ranks) < 2 and lines and lines[-1] in report._evidence.log[-2000:]
    if is_in_view or report._stack or not lines:
        return []
    cut = ["..."] if len(lines) > SHOWN_TRACE_LINES else []
    return ["", *(f"  {printable(line)}" for line in [*cut, *lines[-SHOWN_TRACE_LINES:]])]


def _outputs(outputs: Mapping[str, int | None] | None) -> Iterator[str]:
    if not outputs:
        return
    values = f" of {outputs['dimension']} values" if outputs["dimension"] else ", ids only"
    values = "" if outputs["bad"] else values
    stopped_at = outputs["resumed_at"]
    resumed = f"; kernodeck stopped it after {stopped_at}, and ran it again" if stopped_at else ""
    yield f"  Outputs: {outputs['rows']} rows{values}{resumed}"
    if outputs["expected"] is None:
        yield "  Without --inputs, a row that was never written can go unnoticed."


def _phases(program: Program, style: text.Style) -> list[str]:
    def row(phase: Phase) -> list[str]:
        status = "ok" if phase.finished else "skipped"
        return [
            style.mark("failed" if phase.name == program.failed_in else status),
            printable(job_words.phase_name(phase.name)),
            f"{phase.finished} of {phase.begun}",
            *map(_seconds, (phase.first_s, phase.seconds)),
            *map(_mib, (phase.allocated_mib, phase.reserved_mib, phase.process_mib)),
        ]

    titles = ("", "Phase", "Finished", "First", "In all", "GPU MiB", "Reserved MiB", "Process MiB")
    rows = list(map(row, program.phases))
    # Without a GPU, its columns would hold only dashes.
    kept = [at for at in range(len(titles)) if at == 0 or any(one[at] != "-" for one in rows)]
    heading, *body = ([cells[at] for at in kept] for cells in (list(titles), *rows))
    return ["", *table(heading, body, style)] if body else []


def _sweep(report: ProgramReport, style: text.Style) -> list[str]:
    if not report.sweep:
        return []
    rows = [
        [r._value, r.code, _mib(r.peak_allocated_mib), _mib(r.peak_process_mib), _seconds(r.step_s)]
        for r in report.sweep
    ]
    good = [row._value for row in report.sweep if row.code in ("program_ok", "not_watched")]
    if len(good) > 1:
        said = f"  It works from {good[0]} to {good[-1]}."
    else:
        said = f"  It works with {good[0]}." if good else "  The first value fails."
    measured = [row for row in report.sweep if row.sample_mib is not None]
    if measured and (each := measured[-1].sample_mib) and each > 0:
        where = "GPU memory" if measured[-1].peak_allocated_mib else "RAM"
        said += f" Each sample in a batch takes {size(each)} of {where}."
    return [
        "",
        *table(("Value", "Verdict", "Peak GPU MiB", "Peak process MiB", "Step"), rows, style),
        said,
    ]

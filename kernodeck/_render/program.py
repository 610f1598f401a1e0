"""The report on a program, and the difference between two, at a terminal."""

from collections.abc import Iterator, Sequence

from kernodeck._model.program import Program, ProgramReport
from kernodeck._model.text import printable
from kernodeck._render import text
from kernodeck._render.table import table
from kernodeck._trial.compare import Change

BARS, PLAIN_BARS = "▁▂▃▄▅▆▇█", "_.-:=+*#"
PLOT_WIDTH, SHOWN_FRAMES = 40, 8
SERIES = {
    "allocated_mib": "GPU allocated",
    "reserved_mib": "GPU reserved",
    "process_mib": "Process",
}


def _seconds(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f} s" if value >= 1 else f"{value * 1000:.3g} ms"


def _mib(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}"


def render(report: ProgramReport, style: text.Style) -> str:
    program, findings = report.program, report.findings
    lines = [
        "",
        style.paint("kernodeck", bold=True),
        *_phases(program, style),
        *_steps(program, style),
    ]
    if report.outputs:
        lines.append(
            f"  Outputs: {report.outputs['rows']} rows of {report.outputs['dimension']} values"
        )
    lines += _sweep(report, style)
    if report.status == "ok":
        lines += [
            "",
            f"{style.paint('The program finished.', 'green', bold=True)}  [{report.code}]",
        ]
    else:
        first, findings = findings[0], findings[1:]
        headline = (
            "The program finished, but not well."
            if program.exit_status == 0
            else "The program did not finish."
        )
        lines += [
            "",
            f"{style.paint(headline, 'red', bold=True)}  [{report.code}]",
            *text.cause(first, style),
        ]
        run = report._watched.evidence.run
        frames = [frame for frame in (run.frames if run else ()) if not frame.file.startswith("<")]
        lines += [printable(f"  {f.file}:{f.line} in {f.function}") for f in frames[:SHOWN_FRAMES]]
        lines += [*text.last_words(run), "", *text.advice(first, style)]
    return "\n".join([*lines, *text.further(findings, style)]) + "\n"


def _phases(program: Program, style: text.Style) -> list[str]:
    rows = [
        [
            style.mark(
                "failed"
                if phase.name == program.failed_in
                else "ok"
                if phase.finished
                else "skipped"
            ),
            printable(phase.name),
            f"{phase.finished} of {phase.begun}",
            _seconds(phase.first_s),
            _seconds(phase.seconds),
            *map(_mib, (phase.allocated_mib, phase.reserved_mib, phase.process_mib)),
        ]
        for phase in program.phases
    ]
    titles = ("", "Phase", "Finished", "First", "In all", "GPU MiB", "Reserved", "Process MiB")
    return ["", *table(titles, rows, style)] if rows else []


def _steps(program: Program, style: text.Style) -> Iterator[str]:
    if program.inputs:
        shapes = (f"{list(i.shape or ())} {i.dtype} on {i.device}" for i in program.inputs)
        yield from ("", "  " + style.wrap(f"First inputs: {'; '.join(shapes)}", 2))
    if program.steps:
        on_gpu = program.peak_allocated_mib is not None
        sync = (
            "synchronized" if program.synchronized else "not synchronized" + "; see --sync" * on_gpu
        )
        times = f"first {_seconds(program.first_step_s)}, steady {_seconds(program.steady_step_s)}"
        yield f"  Steps: {program.steps}; {times} ({sync})"
    for key, name in SERIES.items():
        values = [value for point in program.memory if (value := getattr(point, key)) is not None]
        if len(values) > 1:
            yield f"  {name:<14}{_plot(values, style)}  {min(values):.0f} to {max(values):.0f} MiB"


def _plot(values: list[float], style: text.Style) -> str:
    """A change of under a twentieth stays low, so that noise does not look like a leak."""
    bars, width = BARS if style.unicode else PLAIN_BARS, min(len(values), PLOT_WIDTH)
    low, span = min(values), max(max(values) - min(values), max(values) / 20, 1)
    shown = (values[(len(values) - 1) * column // (width - 1)] for column in range(width))
    return "".join(bars[round((value - low) / span * (len(bars) - 1))] for value in shown)


def _sweep(report: ProgramReport, style: text.Style) -> list[str]:
    if not report.sweep:
        return []
    rows = [
        [r.value, r.code, _mib(r.peak_allocated_mib), _mib(r.peak_process_mib), _seconds(r.step_s)]
        for r in report.sweep
    ]
    good = [row.value for row in report.sweep if row.code == "program_ok"]
    said = f"  It works from {good[0]} to {good[-1]}." if good else "  No value works."
    return [
        "",
        *table(("Value", "Verdict", "Peak GPU MiB", "Peak process MiB", "Step"), rows, style),
        said,
    ]


def difference(setup: Sequence[Change], outcome: Sequence[Change], style: text.Style) -> str:
    def shown(value: object) -> str:
        return (
            "-"
            if value is None
            else f"{value:.3g}"
            if isinstance(value, float)
            else printable(str(value))[:70]
        )

    lines: list[str] = []
    for title, changes in (("Changed", setup), ("Outcome", outcome)):
        rows = [
            [shown(change.name), shown(change.before), shown(change.after)] for change in changes
        ]
        lines += [*table((title, "A", "B"), rows, style), ""] if rows else []
    if len(setup) > 1:
        said = f"More than one thing changed ({len(setup)}). To find a cause, change one at a time."
    else:
        said = (
            f"One thing changed: {shown(setup[0].name)}."
            if setup
            else "Nothing that both record was changed."
        )
    return "\n".join([*lines, style.wrap(said)]) + "\n"

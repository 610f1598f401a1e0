"""How a watched program's steps went, at a terminal: the loss, the time and the memory."""

import math
from collections.abc import Iterator, Sequence

from kernodeck._formats import job_words
from kernodeck._formats.plot import sparkline
from kernodeck._formats.rank_table import rank_table
from kernodeck._formats.table import table
from kernodeck._formats.text import Style
from kernodeck._model.process import Process
from kernodeck._model.program import ProgramReport
from kernodeck._model.text import printable
from kernodeck._model.training import (
    OUTSIDE_ANY_PHASE,
    Holding,
    LossCurve,
    MemoryPart,
    Program,
    mib_of,
)
from kernodeck._model.units import duration, size
from kernodeck._ranks.rank_stacks import locate

PLOT_WIDTH = 40
SERIES = {
    "allocated_mib": "GPU allocated",
    "reserved_mib": "GPU reserved",
    "process_mib": "Process RAM",
}
PARTS: dict[MemoryPart, str] = {
    "weights": "weights",
    "gradients": "gradients",
    "optimizer_state": "optimizer state",
}
SHOWN_SHARE, DOMINANT_SHARE, NOTABLE_REST = 0.005, 0.5, 0.1
MIN_SAMPLED_S = 0.25  # Five samples. Fewer may be chance.
SHOWN_MIB = 1  # A toy's account is not worth its lines.
LOGARITHMIC_SPAN = 1000


def summary(report: ProgramReport, style: Style) -> list[str]:
    program = report.program
    blocks = (
        [*_steps(program, style), *_plots(program, style)],
        list(_time(report._subject, style)),
        list(_memory(report, style)),
    )
    return [line for block in blocks if block for line in ("", *block)]


def _indented(sentence: str, style: Style) -> str:
    return "  " + style.wrap(sentence, 2)


def _steps(program: Program, style: Style) -> Iterator[str]:
    if program.inputs:
        shapes = (f"{list(i.shape or ())} {i.dtype} on {i.device}" for i in program.inputs)
        yield _indented(f"First inputs: {'; '.join(shapes)}", style)
    if program.steps and program.first_step_s is not None:
        steady_s = program.steady_step_s
        usual = "" if steady_s is None else f", and a usual one {duration(steady_s)}"
        yield f"  Steps: {program.steps}. The first took {duration(program.first_step_s)}{usual}."
    if program.gpu and program.gpu.utilization_percent is not None:
        yield f"  The GPU was busy for {program.gpu.utilization_percent:.0f}% of the time."
    if program.steps and program.has_host_times:
        yield "  The times are the host's, which runs ahead of the GPU. --sync gives the GPU's."


def _plots(program: Program, style: Style) -> Iterator[str]:
    for number, curve in enumerate(program.losses, 1):
        name = f"Loss {number}" if len(program.losses) > 1 else "Loss"
        ends = f"first {curve.first:.4g}, last {curve.last:.4g}"
        yield f"  {name:<14}{_loss_plot(curve, style)}  {ends}"
    for key, name in SERIES.items():
        values = [value for point in program.memory if (value := getattr(point, key)) is not None]
        if len(values) > 1:
            low, high = min(values), max(values)
            # A change of under a twentieth stays low, so that noise does not look like a leak.
            top = low + max(high - low, high / 20, 1)
            plot = sparkline(values, low, top, PLOT_WIDTH, style.unicode)
            yield f"  {name:<14}{plot}  {low:.0f} to {high:.0f} MiB"


def _loss_plot(curve: LossCurve, style: Style) -> str:
    values = curve.points or (curve.last,)
    if max(values) > LOGARITHMIC_SPAN * min(values) > 0:
        values = tuple(map(math.log, values))
    scaled = [value / (max(map(abs, values)) or 1) for value in values]  # Their sum could overflow.
    return sparkline(scaled, min(scaled), max(scaled), PLOT_WIDTH, style.unicode)


def _time(process: Process, style: Style) -> Iterator[str]:
    period_s, rows = process.program.mean_period_s, []
    lines = {one.phase: one for one in process.observed.hot_lines if one.sampled_s >= MIN_SAMPLED_S}
    for one in sorted(process.program.time_shares, key=lambda one: -one.share):
        notable = NOTABLE_REST if one.phase == OUTSIDE_ANY_PHASE else DOMINANT_SHARE
        line = lines.get(one.phase) if one.share >= notable else None
        place = f"{locate([line.frame]).place} ({line.share:.0%})" if line else ""
        if one.share >= SHOWN_SHARE and period_s:
            name, each = job_words.phase_name(one.phase), duration(one.share * period_s)
            rows.append([printable(name), f"{one.share:.0%}", each, printable(place)])
    if rows and period_s:
        where = "Mostly at" if any(row[-1] for row in rows) else ""
        yield from table(("Time from step to step", "", duration(period_s), where), rows, style)


def _memory(report: ProgramReport, style: Style) -> Iterator[str]:
    program = report.program
    account = [one for one in program.account if one.mib >= SHOWN_MIB / 100]
    if mib_of(account) < SHOWN_MIB:
        return
    on_gpu = [one for one in account if one.on_gpu]
    places = {True: "", False: ", on the CPU" if on_gpu else ""}
    rows = [[PARTS[one.part], size(one.mib), one.dtype + places[one.on_gpu]] for one in account]
    if program.peak_allocated_mib and on_gpu:
        rest = max(program.peak_allocated_mib - mib_of(on_gpu), 0)
        rows.append(["the rest", size(rest), "activations, batches and temporary tensors"])
        rows.append(["at the peak", size(program.peak_allocated_mib), _card(program)])
    yield from table(("Memory", "", ""), rows, style)
    if not on_gpu and program.model_devices == ("cpu",):
        work = "training" if mib_of(account, "gradients") else "this model"
        yield _indented(
            f"On a GPU, {work} will need at least {size(mib_of(account))}. That leaves out the "
            "activations, which grow with the batch, temporary tensors and CUDA's own memory.",
            style,
        )
    if len(report.ranks) > 1:
        cells = {row.rank: _rank_cells(row.account, row.peak_allocated_mib) for row in report.ranks}
        titles = (*(name.capitalize() for name in PARTS.values()), "Peak on the GPU")
        yield from ("", *rank_table(titles, cells, style))


def _card(program: Program) -> str:
    if program.gpu is None:
        return ""
    others = program.gpu.others_mib
    held = f"; other processes hold {size(others)}" if others else ""
    return f"of the GPU's {size(program.gpu.total_mib)}{held}"


def _rank_cells(account: Sequence[Holding], peak_mib: float | None) -> list[str]:
    sizes = (*(mib_of(account, part) for part in PARTS), peak_mib)
    return [size(mib) if mib else "" for mib in sizes]

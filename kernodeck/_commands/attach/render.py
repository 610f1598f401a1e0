"""What `attach` prints at a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kernodeck._formats import text
from kernodeck._formats.rank_table import rank_table, sparse_table, stack_lines
from kernodeck._formats.text import Style
from kernodeck._jobs.attaching.report import AttachReport
from kernodeck._model.job import Job
from kernodeck._model.process import Process
from kernodeck._model.run import Frame
from kernodeck._model.text import listed, printable
from kernodeck._packages import packages
from kernodeck._ranks import process_states
from kernodeck._ranks.process_states import state_of
from kernodeck._ranks.rank_stacks import fold, locate, own_frames, ranks_named

MAX_STACKS, MAX_ROWS, MAX_PIDS = 6, 12, 4
TITLES = ("State", "GPU", "Where")
STATES = {
    "advancing": "advancing",
    "computing": "using the CPU",
    "waiting": "waiting",
    "waiting_for_gpu": "waiting for the GPU",
    "in_driver": "waiting in the driver",
    "uninterruptible": "in an uninterruptible call",
    "stopped": "stopped",
}
NO_STACKS = {
    "no_py_spy": "py-spy, which reads them, is not installed",
    "no_permission": "this user may not read the memory of the processes",
    "unreadable": "py-spy could not read them. It may not know this release of Python",
}
HEADLINES = {
    "program_running": "The job is running.",
    "program_stalled": "The job is stalled.",
    "collective_mismatch": "The job is stalled.",
    "driver_timeout": "The job waits in the GPU's driver.",
}


def header(pid: int, seconds: int, style: Style) -> str:
    return f"{style.paint('kernodeck', bold=True)}  process {pid}, watched for {seconds} s\n\n"


def render(report: AttachReport, style: Style) -> str:
    job, (verdict, *others) = report._job, report.findings
    lines = [*_ranks(report, style), *_processes(job, style)]
    lines += _stacks(job, verdict.rank, style)
    if report.no_stacks:
        lines += [style.wrap(f"Python stacks are missing: {NO_STACKS[report.no_stacks]}."), ""]
    headline = HEADLINES.get(report.code, "No verdict.")
    if verdict.confidence == "unknown":
        headline = "The job uses the CPU."
    colour = "red" if report.exit_code else "green"
    lines.append(f"{style.paint(headline, colour, bold=True)}  [{report.code}]")
    lines += [*text.cause(verdict, style), "", *text.advice(verdict, style)]
    return "\n".join([*lines, *text.further(others, style)]) + "\n"


def _cells(process: Process) -> list[str]:
    position, state = locate(process.frames), state_of(process)
    gpus = (
        f"{gpu.index} ({gpu.used_mib / 1024:.1f} GiB)" if gpu.used_mib else str(gpu.index)
        for gpu in process.activity.gpus
    )
    where = [position.collective or position.activity, position.place]
    if state in ("uninterruptible", "in_driver") and process.activity.kernel_function:
        where.append(f"in the kernel's {process.activity.kernel_function}")
    return [STATES[state], ", ".join(gpus), ", ".join(filter(None, where))]


def _ranks(report: AttachReport, style: Style) -> list[str]:
    job, first = report._job, report.findings[0].rank
    cells = {rank: _cells(process) for rank, process in job.ranks.items()}
    cells |= {rank: ["exited", "", ""] for rank in report.exited_ranks}
    return [*rank_table(TITLES, cells, style, first), ""] if cells else []


def _processes(job: Job, style: Style) -> list[str]:
    """Those that are not ranks. Like ones share a row, and idle helpers are only counted."""
    owners = {
        child.pid: rank
        for rank, process in job.ranks.items()
        for child in process_states.below(job, process)
    }
    alike: dict[tuple[str, ...], list[Process]] = {}
    left_out = 0
    for process in job.processes:
        is_idle = state_of(process) == "waiting" and not process.activity.gpus
        if process.role == "helper" and is_idle:
            left_out += 1
        elif process.rank is None:
            name = "DataLoader worker" if process.role == "loader" else process.activity.name
            cells = _cells(process)
            if process.role == "launcher":
                name, cells[2] = f"{name} (launcher)", ""
            alike.setdefault((name, *cells), []).append(process)
    rows = []
    for (name, *cells), members in list(alike.items())[:MAX_ROWS]:
        ranks = sorted({owners[member.pid] for member in members if member.pid in owners})
        whose = f"{name} of {ranks_named(ranks)}" if ranks else name
        rows.append(list(map(printable, [_pids(members), whose, *cells])))
    left_out += sum(map(len, list(alike.values())[MAX_ROWS:]))
    lines = sparse_table(("Process", "Name", *TITLES), rows, style) if rows else []
    if left_out:
        lines.append(f"  Other processes, not shown here: {left_out}.")
    if job.visit and job.visit.not_watched:
        lines.append(f"  Processes beyond the limit, not watched: {job.visit.not_watched}.")
    return [*lines, ""] if lines else []


def _pids(processes: Sequence[Process]) -> str:
    pids = [str(process.pid) for process in processes]
    if len(pids) > MAX_PIDS:
        pids[MAX_PIDS - 1 :] = [f"{len(pids) - MAX_PIDS + 1} more"]
    return listed(pids)


def _stacks(job: Job, first: int | None, style: Style) -> Iterator[str]:
    """One stack for each group of ranks, or of programs, that are at the same place."""
    keyed = job.ranks or {process.pid: process for process in process_states.subjects(job)}
    groups = fold({key: process.frames for key, process in keyed.items() if process.frames})
    groups.sort(key=lambda group: first not in group.ranks)
    for group in groups[:MAX_STACKS]:
        members = [keyed[key] for key in group.ranks]
        who = f"{'process' if len(members) == 1 else 'processes'} {_pids(members)}"
        who = f"{ranks_named(group.ranks)} ({who})" if job.ranks else who
        yield style.paint(f"Stack of {who}, innermost call first:", bold=True)
        yield from stack_lines(group.frames)
        yield from _other_threads(members[0])
        yield ""
    if len(groups) > MAX_STACKS:
        yield from (f"{len(groups) - MAX_STACKS} more stacks are in --json --details.", "")


def _other_threads(process: Process) -> Iterator[str]:
    """Threads in the program's own code. One of them may hold what the main thread waits for."""
    places = Counter(
        locate(t.frames).place for t in process.activity.threads[1:] if _is_own(t.frames, process)
    )
    for place, count in places.most_common(3):
        subject = "Another thread is" if count == 1 else f"{count} other threads are"
        yield printable(f"  {subject} at {place}.")


def _is_own(frames: Sequence[Frame], process: Process) -> bool:
    line = locate(frames).line
    files = {frame.file for frame in own_frames(process.frames)}
    return line is not None and (line.file in files or not packages.is_installed(line.file))

"""The verdict on a job that `attach` has watched for a few seconds."""

import shlex
from collections.abc import Callable
from functools import wraps

from kernodeck._model.job import Job
from kernodeck._model.live_job import Visit
from kernodeck._model.process import Process
from kernodeck._model.text import listed, private
from kernodeck._ranks.process_states import is_working, standoff_of, state_of, subjects
from kernodeck._ranks.rank_stacks import MEETING_NODES, describe, locate, ranks_named
from kernodeck._rules.case import Case
from kernodeck._rules.cause import CAUSES, Findings, Judge, Tier
from kernodeck._rules.hang_or_crash import DRIVER_TIMEOUT
from kernodeck._rules.jobs.stalls import PROGRAM_STALLED, SAME_ORDER, how_sure

PROGRAM_RUNNING = CAUSES["program_running"]
TIMEOUT = ("timeout",)
SHOWN_PROCESSES = 4


def _of_a_visit(judge: Callable[[Job, Visit], Findings]) -> Judge:
    @wraps(judge)
    def of_case(case: Case) -> Findings:
        if case.job and case.job.visit:
            yield from judge(case.job, case.job.visit)

    return of_case


def _named(processes: list[Process]) -> str:
    if ranks := [process.rank for process in processes if process.rank is not None]:
        return ranks_named(ranks).capitalize()
    pids = [process.pid for process in processes[:SHOWN_PROCESSES]]
    return f"{'Process' if len(pids) == 1 else 'Processes'} {listed(pids)}"


def _at(process: Process) -> str:
    place = locate(process.frames).place
    return private(f" at {place}", "") if place else ""


def _in_state(job: Job, *states: str) -> list[Process]:
    return [process for process in subjects(job) if state_of(process) in states]


def _watch_longer(job: Job, visit: Visit) -> str:
    return f"kernodeck attach {job.processes[0].pid} --seconds {min(600, max(60, 5 * visit.seconds)):g}"


def _get_the_stacks(job: Job, visit: Visit) -> tuple[str, str] | None:
    """The step and the command, if the stacks are missing for a reason that can be mended."""
    python = private(shlex.quote(visit.python), "PYTHON")
    reasons = {process.activity.no_stack for process in subjects(job)}
    if "no_py_spy" in reasons:
        return (
            "Install py-spy, which reads the Python stacks, and attach again.",
            f"{python} -m pip install py-spy",
        )
    if "no_permission" in reasons:
        step = (
            "This user may not read the Python stacks, so attach again as root. "
            "A container also needs the capability SYS_PTRACE."
        )
        return step, f"sudo {python} -m kernodeck attach {job.processes[0].pid}"
    return None


@PROGRAM_RUNNING.rule(
    kinds=TIMEOUT, supersedes=("program_stalled", "collective_mismatch", "driver_timeout")
)
@_of_a_visit
def working(job: Job, visit: Visit) -> Findings:
    busy = [process for process in subjects(job) if is_working(job, process)]
    if not busy or _in_state(job, "stopped"):
        return
    during = f"during the {visit.seconds:g} s that it was watched"
    if all(state_of(process) == "computing" and not process.frames for process in busy):
        summary = (
            f"{_named(busy)} used the CPU {during}. Without a stack, that cannot be told from "
            "a wait for the GPU or for other ranks, which also keeps a core busy."
        )
        steps = _get_the_stacks(job, visit) or ("Watch whether its output grows.", None)
        yield PROGRAM_RUNNING.finding(summary, *steps, confidence="unknown", severity="note")
        return
    moved = any(state_of(process) == "advancing" for process in busy)
    summary = f"{_named(busy)} {'advanced' if moved else 'kept the CPU busy'} {during}."
    if job.ranks and len(busy) < len(job.ranks):
        ranks = standoff_of(list(job.ranks.values()))
        summary += f" The other ranks did not. {describe(ranks, conclusion=False)}"
    summary += " A loop that never ends looks the same."
    steps = _get_the_stacks(job, visit) or (PROGRAM_RUNNING.remedy, None)
    yield PROGRAM_RUNNING.finding(
        summary, *steps, confidence="confirmed" if moved else "likely", severity="note"
    )


@PROGRAM_STALLED.rule(kinds=TIMEOUT, tier=Tier.PREREQUISITE)
@_of_a_visit
def stopped(job: Job, visit: Visit) -> Findings:
    if found := _in_state(job, "stopped"):
        verb = "is" if len(found) == 1 else "are"
        held = (
            str(process.pid) for process in job.processes if process.activity.status == "stopped"
        )
        yield PROGRAM_STALLED.finding(
            f"{_named(found)} {verb} stopped, by Ctrl-Z, a signal or a debugger.",
            "Leave the debugger if there is one. Otherwise let the job go on.",
            f"kill -CONT {' '.join(held)}",
            rank=found[0].rank,
        )


@DRIVER_TIMEOUT.rule(kinds=TIMEOUT, tier=Tier.HARDWARE)
@_of_a_visit
def in_the_driver(job: Job, visit: Visit) -> Findings:
    if found := _in_state(job, "in_driver"):
        first = found[0]
        call = (
            "an uninterruptible call of"
            if first.activity.status == "uninterruptible"
            else "the start of"
        )
        summary = f"{_named(found)} stayed in {call} the GPU's driver for {visit.seconds:g} s."
        if visit.nvml_hung:
            summary += " NVML, on which nvidia-smi relies, gave no answer either."
        yield DRIVER_TIMEOUT.finding(
            f"{summary} On a machine with many GPUs, a healthy driver can take half a minute to start.",
            "Watch for longer. If the verdict stays, look for the driver's errors in the system log, "
            "then reboot the machine.",
            _watch_longer(job, visit),
            confidence="likely",
            action="investigate",
            rank=first.rank,
        )


@PROGRAM_STALLED.rule(kinds=TIMEOUT, tier=Tier.SPECIFIC)
@_of_a_visit
def a_rank_has_exited(job: Job, visit: Visit) -> Findings:
    # A rank may also have finished in good order, while another hangs in work of its own.
    positions = (locate(p.frames, state_of(p) == "waiting_for_gpu") for p in job.ranks.values())
    if (gone := visit.exited_ranks) and any(
        at.collective or at.may_wait or not at.line for at in positions
    ):
        yield PROGRAM_STALLED.finding(
            f"{ranks_named(gone).capitalize()} {'has' if len(gone) == 1 else 'have'} exited, "
            f"and the other ranks still wait. {how_sure(job)}",
            f"Read the last output of rank {gone[0]}. If it ended without an error, it had fewer "
            f"batches or left a loop early. {SAME_ORDER}",
            confidence="likely",
            rank=gone[0],
        )


@PROGRAM_STALLED.rule(kinds=TIMEOUT, tier=Tier.SPECIFIC)
@_of_a_visit
def in_an_uninterruptible_call(job: Job, visit: Visit) -> Findings:
    if found := _in_state(job, "uninterruptible"):
        yield PROGRAM_STALLED.finding(
            f"{_named(found)} stayed in an uninterruptible call{_at(found[0])}. {how_sure(job)}",
            "Look for a network file system or a disk that does not answer, and in the system log.",
            confidence="likely",
            rank=found[0].rank,
        )


@PROGRAM_STALLED.rule(kinds=TIMEOUT, tier=Tier.HINTED)
@_of_a_visit
def waits(job: Job, visit: Visit) -> Findings:
    waiting = subjects(job) or list(job.processes[:1])
    first, on_gpu = waiting[0], _in_state(job, "waiting_for_gpu")
    doing = locate(first.frames, first in on_gpu).doing or "waiting"
    who = _named([first] if first.frames else waiting)
    verb = "is" if first.frames or len(waiting) == 1 else "are"
    summary = f"{who} {verb} {doing}{_at(first)}. {how_sure(job)}"
    steps: tuple[str, str | None]
    if missing := _get_the_stacks(job, visit):
        steps = missing
    elif first is job.processes[0] and first.rank is not None and first.identity.parent_pid:
        steps = (
            "It is one rank of a job. Attach to its launcher to see them all.",
            f"kernodeck attach {first.identity.parent_pid}",
        )
    elif doing == MEETING_NODES:
        steps = (
            "Start the job on every node, with the same --nnodes and the same address and port.",
            None,
        )
    elif first in on_gpu:
        steps = (
            "Check the GPU. If it passes, one of the program's kernels does not end.",
            "kernodeck",
        )
    else:
        steps = (
            "Find what that line waits for. If it may only be slow, watch for longer.",
            _watch_longer(job, visit),
        )
    yield PROGRAM_STALLED.finding(summary, *steps, confidence="likely")

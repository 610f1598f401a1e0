"""What each process of a running job is doing, and whether the job as a whole gets anywhere."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from kernodeck._model.job import Job
from kernodeck._model.process import Process
from kernodeck._model.run import Frame
from kernodeck._ranks.rank_stacks import MEETING_NODES, STARTING_CUDA, Standoff, locate, standoff

# advancing:       its Python code moved, or it read or wrote.
# computing:       it used the CPU, at one line or at an unknown one.
# waiting_for_gpu: it stays at one line, and spins or sleeps as CUDA does until a kernel ends.
# in_driver:       it stays in a call of the GPU's driver that is no wait for a kernel.
State = Literal[
    "advancing",
    "computing",
    "waiting",
    "waiting_for_gpu",
    "in_driver",
    "uninterruptible",
    "stopped",
]
WORKING = ("advancing", "computing")
BUSY_PERCENT = 10  # Of one core. Heartbeats, loggers and polling use less.
DRIVER_LIBRARY = re.compile(r"lib(cuda|nvidia-ml|amdhip64|hsa-runtime64)\.so")
DRIVER_FUNCTION = re.compile(r"nvidia|amdgpu|^(_?nv|uvm_|os_acquire_|rm_|kfd_)")


def state_of(process: Process) -> State:
    position, seen = locate(process.frames), process.activity
    busy = (seen.cpu_percent or 0) >= BUSY_PERCENT
    on_gpu = seen.opened_gpu or bool(seen.gpus)
    in_library = bool(DRIVER_LIBRARY.match(process.library or ""))
    if seen.status == "stopped":
        return "stopped"
    waits_for_others = position.collective or position.activity == MEETING_NODES
    if seen.main_moved or (seen.did_io and not waits_for_others):
        return "advancing"
    if seen.status == "uninterruptible":
        by_name = DRIVER_FUNCTION.search(seen.kernel_function or "")
        return "in_driver" if seen.calls_gpu_device or by_name else "uninterruptible"
    if position.activity == STARTING_CUDA:
        return "in_driver"
    # Whatever its other threads do, a rank whose main thread waits for the others gets nowhere.
    if waits_for_others:
        return "waiting"
    if seen.others_moved:
        return "advancing"
    if (in_library and seen.cpu_percent is not None) or (busy and on_gpu and process.frames):
        return "waiting_for_gpu"
    return "computing" if busy else "waiting"


def below(job: Job, process: Process) -> Iterator[Process]:
    """The processes that work for this one. Lightning's other ranks are children of the first."""
    for child in job.processes[1:]:
        if child.identity.parent_pid == process.pid and child.rank is None:
            yield child
            yield from below(job, child)


def subjects(job: Job) -> list[Process]:
    """The ranks or, in a job without any, the programs."""
    return list(job.ranks.values()) or [one for one in job.processes if one.role == "program"]


def is_working(job: Job, process: Process) -> bool:
    """Whether it works, or waits for a child that does, such as a loader or a compiler."""
    state = state_of(process)
    if state != "waiting" or locate(process.frames).collective:
        return state in WORKING
    return any(
        state_of(child) in WORKING and (child.activity.cpu_percent or 0) >= BUSY_PERCENT
        for child in below(job, process)
    )


def standoff_of(ranks: Sequence[Process]) -> Standoff:
    on_gpu = [one.rank or 0 for one in ranks if state_of(one) == "waiting_for_gpu"]
    stacks = {one.rank or 0: last_frames(one) for one in ranks}
    return standoff(stacks, max(one.identity.world_size or 0 for one in ranks) or None, on_gpu)


def last_frames(process: Process) -> Sequence[Frame]:
    """Where it was at the end: its exception's traceback, or else its last known stack."""
    raised = process.observed.raised or (None if process.frames else process.observed.in_flight)
    return raised.error.frames if raised else process.frames

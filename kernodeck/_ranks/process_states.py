"""What each process of a running job is doing, and whether the job as a whole gets anywhere."""

import re
from collections.abc import Iterator
from typing import Literal

from kernodeck._model.live_job import LiveJob, LiveProcess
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


def state_of(process: LiveProcess) -> State:
    position = locate(process.frames)
    busy = (process.cpu_percent or 0) >= BUSY_PERCENT
    on_gpu = process.opened_gpu or bool(process.gpus)
    in_library = bool(DRIVER_LIBRARY.match(process.library or ""))
    if process.status == "stopped":
        return "stopped"
    waits_for_others = position.collective or position.activity == MEETING_NODES
    if process.main_moved or (process.did_io and not waits_for_others):
        return "advancing"
    if process.status == "uninterruptible":
        by_name = DRIVER_FUNCTION.search(process.kernel_function or "")
        return "in_driver" if process.calls_gpu_device or by_name else "uninterruptible"
    if position.activity == STARTING_CUDA:
        return "in_driver"
    # Whatever its other threads do, a rank whose main thread waits for the others gets nowhere.
    if waits_for_others:
        return "waiting"
    if process.others_moved:
        return "advancing"
    if in_library or (busy and on_gpu and process.frames):
        return "waiting_for_gpu"
    return "computing" if busy else "waiting"


def below(job: LiveJob, process: LiveProcess) -> Iterator[LiveProcess]:
    """The processes that work for this one. Lightning's other ranks are children of the first."""
    for child in job.processes:
        if child.parent == process.pid and child.rank is None and child is not job.processes[0]:
            yield child
            yield from below(job, child)


def subjects(job: LiveJob) -> list[LiveProcess]:
    """The ranks or, in a job without any, the programs."""
    return [process for process in job.processes if process.role in ("rank", "program")]


def is_working(job: LiveJob, process: LiveProcess) -> bool:
    """Whether it works, or waits for a child that does, such as a loader or a compiler."""
    state = state_of(process)
    if state != "waiting" or locate(process.frames).collective:
        return state in WORKING
    return any(
        state_of(child) in WORKING and (child.cpu_percent or 0) >= BUSY_PERCENT
        for child in below(job, process)
    )


def standoff_of(job: LiveJob) -> Standoff:
    ranks = job.ranks
    on_gpu = [rank for rank, process in ranks.items() if state_of(process) == "waiting_for_gpu"]
    return standoff(
        {rank: process.frames for rank, process in ranks.items()}, job.world_size, on_gpu
    )

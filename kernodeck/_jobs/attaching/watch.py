"""Watches a process and its descendants for a few seconds, and changes none of them."""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import psutil

from kernodeck._jobs.attaching import identities, py_spy, system
from kernodeck._jobs.attaching.system import readable
from kernodeck._model.facts import Nvml
from kernodeck._model.job import Job
from kernodeck._model.live_job import Activity, HeldGpu, Visit
from kernodeck._model.loading import load
from kernodeck._model.plan import Target
from kernodeck._model.process import Process, Role
from kernodeck._supervise import Supervisor, Worker
from kernodeck._supervise.autopsy import lives
from kernodeck._supervise.bounded import bounded
from kernodeck._support.errors import UsageError
from probe_worker import protocol

MAX_PROCESSES = 256
LISTING_LIMIT_S = 2
STEP_LIMIT_S = 4  # For what comes before the watch, and for what comes after it.
LOOK_EVERY_S = 0.1
MIN_RATE, MAX_RATE = 5, 100  # Samples a second of one process's stack.
TOTAL_RATE = 1600  # Of all the stacks together.
STATUSES = {
    psutil.STATUS_STOPPED: "stopped",
    psutil.STATUS_TRACING_STOP: "stopped",
    psutil.STATUS_DISK_SLEEP: "uninterruptible",
    psutil.STATUS_ZOMBIE: "ended",
    None: "ended",
}


class _Watched:
    """One process. Each fact is kept as it comes, so that a read that blocks loses only the rest."""

    def __init__(self, process: psutil.Process) -> None:
        self.process = process
        self.outside = identities.Outside(process.pid, readable(process.ppid) or 0)
        self.role: Role = "helper"
        self.identified = False
        self.facts: dict[str, Any] = {}  # Those of its `Activity`.
        self.library: str | None = None
        self.statuses: list[str] = []

    def identify(self) -> None:
        process, outside = self.process, self.outside
        self.facts["name"] = readable(process.name) or ""
        outside.is_python = system.is_python(process)
        self.identified = True
        outside.argv = readable(process.cmdline) or ()
        outside.variables = readable(process.environ) or {}
        if not outside.is_a_tool:
            self._dump()
            if outside.is_spawned:
                with suppress(py_spy.NoStackError):
                    outside.spawn_index = py_spy.spawn_index(process.pid)

    def _dump(self) -> None:
        self.facts["no_stack"] = "unreadable"
        # A stack that changes while it is read can make no sense, and a second reading often does.
        for _ in range(3):
            try:
                self.facts |= {"threads": py_spy.threads_of(self.process.pid), "no_stack": None}
            except py_spy.NoStackError as error:
                self.facts["no_stack"] = error.reason
            if self.facts["no_stack"] != "unreadable":
                break
        threads = self.facts.get("threads")
        self.outside.frames = threads[0].frames if threads else ()

    @property
    def is_sampled(self) -> bool:
        return bool(self.outside.frames) and self.role not in ("launcher", "loader")

    def sample_stacks(self, seconds: int, rate: int) -> None:
        end = time.monotonic() + seconds
        try:
            moved = py_spy.movement(self.process.pid, seconds, rate)
            self.facts["main_moved"], self.facts["others_moved"] = moved
        except (py_spy.NoStackError, OSError):
            # Two dumps, before and after, then have to show whether it moves.
            first = self.outside.frames
            time.sleep(max(0, end - time.monotonic()))
            self._dump()
            self.facts["main_moved"] = self.outside.frames != first

    def measure(self, seconds: int) -> None:
        process, began = self.process, time.monotonic()
        before = system.counters(process)
        time.sleep(seconds)
        after = system.counters(process)
        share = (after.cpu_s - before.cpu_s) / (time.monotonic() - began)
        self.facts |= {"cpu_percent": round(100 * share, 1), "did_io": after.did_io_since(before)}
        if self.outside.is_python:
            self.facts["kernel_function"] = system.kernel_function(process)
            self.facts["calls_gpu_device"] = system.calls_gpu_device(process)
            self.facts["opened_gpu"] = system.opened_gpu(process)
        if self.is_sampled or self.role in ("rank", "program"):
            self.library = system.library(process)

    def look(self) -> None:
        self.statuses.append(STATUSES.get(readable(self.process.status), "alive"))

    def result(self, process: Process, nvml: Nvml) -> Process:
        held = tuple(
            HeldGpu(gpu.index, holder.used_mib)
            for gpu in nvml.gpus or ()
            for holder in gpu.holders or ()
            if holder.pid == process.pid
        )
        facts, last = {**self.facts, "gpus": held}, self.statuses[-1]
        if last == "ended" or set(self.statuses) == {last}:
            facts["status"] = last
        activity = Activity(**facts)
        return replace(process, frames=self.outside.frames, library=self.library, activity=activity)


def watch(pid: int, seconds: int, cancel: threading.Event | None = None) -> Job:
    """Raises UsageError if there is no Python to look at, and KeyboardInterrupt if cancelled."""
    try:
        tree = bounded(lambda: _tree(pid), LISTING_LIMIT_S)
    except TimeoutError:
        raise UsageError("the system did not list its processes in time") from None
    job = tree[:MAX_PROCESSES]
    with ExitStack() as stack:
        stack.callback(py_spy.end_all)
        supervisor = stack.enter_context(Supervisor(seconds + 2 * STEP_LIMIT_S, cancel))
        # NVML can hang with the driver, so a worker asks it. Our own Python will do for that.
        asking = supervisor.start(Target(sys.executable), protocol.Job(["nvml"]))
        _at_once([one.identify for one in job], job, STEP_LIMIT_S, supervisor)
        _refuse_other_programs(job)
        outsides = [one.outside for one in job]
        placed = identities.processes_of(outsides)
        for one, process in zip(job, placed, strict=True):
            one.role = process.role
        sampled = [one for one in job if one.is_sampled]
        rate = max(MIN_RATE, min(MAX_RATE, TOTAL_RATE // max(1, len(sampled))))
        steps = [partial(one.measure, seconds) for one in job]
        steps += (partial(one.sample_stacks, seconds, rate) for one in sampled)
        _at_once(steps, job, seconds + STEP_LIMIT_S, supervisor)
        nvml, hung = _answer_of(asking)
    processes = [one.result(process, nvml) for one, process in zip(job, placed, strict=True)]
    ended = [one for one in processes if one.activity.status == "ended"]
    if processes[0] in ended:
        raise UsageError(f"process {pid} ended while it was being watched")
    if all(p.activity.cpu_percent is None for p in processes if p.role in ("rank", "program")):
        raise UsageError(
            f"the system showed nothing of the Python below process {pid}. "
            "Either it has just ended, or only its owner and root may look at it"
        )
    exited = identities.exited_ranks(outsides, placed)
    exited += (one.rank for one in ended if one.rank is not None)
    visit = Visit(seconds, tuple(sorted(exited)), hung, len(tree) - len(job), sys.executable)
    return Job(tuple(one for one in processes if one not in ended), visit=visit)


def _tree(pid: int) -> list[_Watched]:
    """The process and its descendants, the nearest first, without kernodeck itself."""
    try:
        root = psutil.Process(pid)
        if root.status() == psutil.STATUS_ZOMBIE:
            raise UsageError(f"process {pid} has already ended")
        below = root.children(recursive=True)
    except psutil.NoSuchProcess:
        raise UsageError(
            f"there is no process {pid} on this machine. A process in a container or on another "
            "node has its number there, so run kernodeck there too"
        ) from None
    except psutil.AccessDenied:
        raise UsageError(
            f"this user may not look at process {pid}. Run kernodeck as its owner"
        ) from None
    children: dict[int | None, list[_Watched]] = {}
    for one in map(_Watched, sorted(below, key=lambda process: process.pid)):
        if one.process.pid != os.getpid() and readable(one.process.status) != psutil.STATUS_ZOMBIE:
            children.setdefault(one.outside.parent, []).append(one)
    tree = [_Watched(root)]
    for one in tree:
        tree += children.pop(one.process.pid, ())
    return tree


def _refuse_other_programs(job: Sequence[_Watched]) -> None:
    for one in job:
        # A process that is stuck in the kernel can block the reading of its own command.
        one.outside.is_python = one.outside.is_python or not one.identified
    if not any(one.outside.is_python for one in job):
        root = job[0].outside
        if not lives(job[0].process):
            raise UsageError(f"process {root.pid} has already ended")
        raise UsageError(
            f"process {root.pid} is {job[0].facts.get('name')!r}, not Python, and no process "
            "below it is Python. Name the job's launcher or its Python process"
        )


def _at_once(
    steps: Sequence[Callable[[], None]],
    job: Sequence[_Watched],
    limit_s: float,
    supervisor: Supervisor,
) -> None:
    """A thread for each step, so that a process whose files block holds up no other.

    Meanwhile this thread looks at the states of the job's processes.
    """
    threads = [threading.Thread(target=readable, args=[step], daemon=True) for step in steps]
    end, next_look = time.monotonic() + limit_s, 0.0
    for thread in threads:
        thread.start()

    def finished() -> bool:
        nonlocal next_look
        if supervisor.cancelled:
            raise KeyboardInterrupt
        done = time.monotonic() >= end or not any(thread.is_alive() for thread in threads)
        if done or time.monotonic() >= next_look:
            for one in job:
                one.look()
            next_look = time.monotonic() + LOOK_EVERY_S
        return done

    supervisor.wait_until(finished)


def _answer_of(worker: Worker) -> tuple[Nvml, bool]:
    """What NVML said, and whether a call of it has not returned."""
    stages = worker.journal.stages
    hung = any(s.name == "nvml" and s.call and not s.ended for s in stages) and worker.run is None
    return load(Nvml, worker.journal.facts.get("nvml")), hung

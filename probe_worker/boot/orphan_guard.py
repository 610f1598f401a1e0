"""Makes sure that neither the worker nor a process that it started outlives the check."""

from __future__ import annotations

import os
import sys
import time

from probe_worker import files

SENTINEL_GRACE_S = 1.0  # Lets the worker's own timer print the stack first.
SIGKILL = 9


def start_sentinel(limit_s: float | None, passes_stdin_on: bool = False) -> int | None:
    """Fork a process that kills the worker when stdin closes or time is up.

    It serves where the parent's kernel cannot reach the worker: behind ssh or docker, on macOS.
    If it is to pass on what it reads, this returns the pipe from which the worker gets that.
    """
    if sys.platform == "win32":
        return None
    import select
    import signal

    worker = os.getpid()
    try:
        os.setpgid(0, 0)
    except OSError:
        pass  # Already a session leader, and so a group leader.
    pipe = os.pipe() if passes_stdin_on else None
    if os.fork():
        if pipe:
            os.close(pipe[1])
        return pipe[0] if pipe else None
    try:
        # Sent to the group, these are for the worker.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        if pipe:
            os.dup2(pipe[1], 1)
        os.closerange(2 if pipe else 1, 1024)
        end = time.monotonic() + (float("inf") if limit_s is None else limit_s + SENTINEL_GRACE_S)
        started: list[int] = []
        while time.monotonic() < end:
            # Once the worker is dead its children cannot be traced, so the last list is kept.
            found = [] if limit_s is None else _descendants(worker)
            if os.getppid() != worker:
                break
            started = found or started
            if select.select([0], [], [], 0.05)[0] and not _read_stdin(passes_stdin_on):
                break
        _kill(started)
        os.killpg(worker, SIGKILL)
    finally:
        os._exit(0)


def _read_stdin(pass_on: bool) -> bool:
    """False once it has closed, or the worker has."""
    try:
        data = os.read(0, 4096)  # A pipe takes so much in one piece.
        return bool(os.write(1, data) if data and pass_on else data)
    except OSError:
        return False


def end_descendants() -> None:
    """Kill what this process started. Killing its group misses a child in a new session."""
    _kill(_descendants(os.getpid()))


def _descendants(pid: int) -> list[int]:
    """Linux only. Elsewhere the list is empty."""
    tasks = f"/proc/{pid}/task"
    lists = (files.read(tasks, thread, "children") or "" for thread in files.listing(tasks))
    children = [int(child) for listed in lists for child in listed.split()]
    return children + [below for child in children for below in _descendants(child)]


def _kill(pids: list[int]) -> None:
    for pid in pids:
        try:
            if pid != os.getpid():
                os.kill(pid, SIGKILL)
        except OSError:
            pass  # It has ended already.

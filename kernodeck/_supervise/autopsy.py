"""Looks at a worker that is out of time, from outside. Any call here may block: bound it."""

import os
import signal
import struct
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

from kernodeck._supervise.stacks import culprit

SCANNED_STACK = 32 << 10
MIN_CPU_S = 0.03  # Less than this between two readings is idling.
MIN_READ = 64 << 10  # Bytes. A driver's own threads read a few from their pipes.


class Effort(NamedTuple):
    """What a process has done so far."""

    cpu_s: float
    bytes_read: int
    is_stopped: bool


def find_workers(root: int, claimed: Sequence[int | None]) -> list[psutil.Process | None]:
    """The process of each id from a hello, if it is ours. Behind ssh or docker it is not."""
    ours = {process.pid: process for process in (psutil.Process(root), *descendants(root))}
    return [ours.get(pid or root) for pid in claimed]


def effort(process: psutil.Process) -> Effort | None:
    """None if it has ended."""
    try:
        times, is_stopped = process.cpu_times(), _is_stopped(process)
    except psutil.Error:
        return None
    read = 0
    if sys.platform != "darwin":
        with suppress(psutil.Error):
            counters = process.io_counters()
            read = counters.read_bytes + getattr(counters, "read_chars", 0)
    return Effort(times.user + times.system, read, is_stopped) if lives(process) else None


def _is_stopped(process: psutil.Process) -> bool:
    return process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


def progress(efforts: Sequence[Effort], is_talking: bool | None) -> dict[str, bool | None]:
    """What its readings, the earliest first, show of a process. The keys are fields of `Run`."""
    if not efforts:
        return {"advancing": is_talking}
    first, last = efforts[0], efforts[-1]
    if last.is_stopped:
        return {"stopped": True, "advancing": False}
    if len(efforts) == 1:
        return {"advancing": is_talking}
    read = last.bytes_read - first.bytes_read
    is_busy = last.cpu_s - first.cpu_s >= MIN_CPU_S or read > 0
    return {"advancing": is_talking or is_busy, "reading": read >= MIN_READ}


def examine(process: psutil.Process, found: dict[str, Any], has_timer: bool) -> None:
    """Add to `found` as each fact comes, so that a read that blocks loses only the rest."""
    is_stopped = _is_stopped(process)
    with suppress(OSError, psutil.Error):
        found["library"] = culprit(native_stack(process))
    if (is_stopped or not has_timer) and sys.platform != "win32":
        # No timer will print its stack. A pending abort does, before it runs any further.
        found["aborted"] = True
        process.send_signal(signal.SIGABRT)
        process.send_signal(signal.SIGCONT)


def lives(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def descendants(root: int) -> list[psutil.Process]:
    return psutil.Process(root).children(recursive=True)


def kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def native_stack(process: psutil.Process, may_pause: bool = True) -> list[str]:
    """The libraries that the main thread is in, innermost first. Linux only, and a heuristic.

    It takes every word on the stack that points into code for a return address.
    """
    if sys.platform != "linux":
        return []
    registers = _registers(process, may_pause)
    if registers is None:
        return []
    stack_pointer, program_counter = registers
    with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        stack = os.pread(memory.fileno(), SCANNED_STACK, stack_pointer)
    words = (word for (word,) in struct.iter_unpack("Q", stack[: len(stack) // 8 * 8]))
    code = list(_code_ranges(process.pid))
    found: list[str] = []
    for address in (program_counter, *words):
        found += (name for low, high, name in code if low <= address < high)
        if len(found) >= 32:
            break
    return found


def _registers(process: psutil.Process, may_pause: bool) -> tuple[int, int] | None:
    """The kernel shows the registers only of a thread that is off the CPU."""

    def read() -> tuple[int, int] | None:
        with open(f"/proc/{process.pid}/syscall") as file:
            fields = file.read().split()
        return (int(fields[-2], 16), int(fields[-1], 16)) if len(fields) >= 3 else None

    registers = read()
    if registers or not may_pause:
        return registers
    process.suspend()
    try:
        for _ in range(50):
            if registers := read():
                break
            time.sleep(0.002)
    finally:
        process.resume()
    return registers


def _code_ranges(pid: int) -> Iterator[tuple[int, int, str]]:
    with open(f"/proc/{pid}/maps", errors="replace") as maps:
        for line in maps:
            span, permissions, *rest = line.split(maxsplit=5)
            if "x" in permissions and len(rest) == 4:
                low, high = span.split("-")
                name = os.path.basename(rest[3].strip().removesuffix(" (deleted)"))
                yield int(low, 16), int(high, 16), name

"""What the system shows of a process. Nothing here stops or signals it, and any call may block."""

import os
import re
import sys
from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple, TypeVar

import psutil

from kernodeck._supervise.autopsy import native_stack
from kernodeck._supervise.stacks import culprit
from probe_worker import files

T = TypeVar("T")
PYTHON = re.compile(r"(lib)?python[\d.]*[a-z]*(\.exe|\.so[\d.]*)?", re.I)
GPU_DEVICE = re.compile(r"/dev/(nvidia(\d+|ctl|-uvm)|kfd|dxg)")
IOCTL = {"x86_64": "16", "aarch64": "29"}  # The system call's number.
LARGE_IO = 1 << 20  # More than a thread writes that only logs.


def readable(read: Callable[[], T]) -> T | None:
    """None if the process is gone, or this user may not see that of it."""
    try:
        return read()
    except (psutil.Error, OSError):
        return None


class Counters(NamedTuple):
    cpu_s: float
    io_bytes: int
    main_thread_io_bytes: int

    def did_io_since(self, before: "Counters") -> bool:
        by_main = self.main_thread_io_bytes > before.main_thread_io_bytes
        return by_main or self.io_bytes - before.io_bytes >= LARGE_IO


def counters(process: psutil.Process) -> Counters:
    # Children that ended count too: a build runs many that are each too short to be seen.
    cpu_s, io_bytes = sum(process.cpu_times()[:4]), 0
    if sys.platform != "darwin" and (io := readable(process.io_counters)):
        # Only Linux has the counts of characters, which include what never reaches a disk.
        io_bytes = io.read_bytes + io.write_bytes
        io_bytes += getattr(io, "read_chars", 0) + getattr(io, "write_chars", 0)
    main = _proc(process, f"task/{process.pid}/io")
    return Counters(cpu_s, io_bytes, sum(map(int, re.findall(r"[rw]char: (\d+)", main))))


def is_python(process: psutil.Process) -> bool:
    """A console script has its own name, and some programs rewrite their command line."""
    names = [readable(process.exe) or "", *(readable(process.cmdline) or [])[:1]]
    if any(PYTHON.fullmatch(os.path.basename(name)) for name in names):
        return True
    return "/libpython" in _proc(process, "maps")  # A program that embeds it.


def kernel_function(process: psutil.Process) -> str | None:
    """Only root may read the whole kernel stack, in which a driver's frame says the most."""
    in_driver = re.search(r"(\w+)\+\S+ (\[(?:nvidia|amdgpu)\w*\])", _proc(process, "stack"))
    name = " ".join(in_driver.groups()) if in_driver else _proc(process, "wchan")
    return None if name in ("", "0") else name


def library(process: psutil.Process) -> str | None:
    """The native library in which the main thread sleeps.

    A stack also holds addresses that earlier calls left behind, so one or two of them prove nothing.
    """
    names = readable(lambda: native_stack(process, may_pause=False)) or ()
    below_python = takewhile(lambda name: not PYTHON.fullmatch(name), names)
    libraries = [name for name in below_python if culprit([name])]
    return culprit(libraries) if len(libraries) > 2 else None


def calls_gpu_device(process: psutil.Process) -> bool:
    if sys.platform != "linux":
        return False
    call = _proc(process, "syscall").split()
    if len(call) < 2 or call[0] != IOCTL.get(os.uname().machine):
        return False
    return _is_gpu_device(process, str(int(call[1], 16)))


def opened_gpu(process: psutil.Process) -> bool:
    return any(_is_gpu_device(process, fd) for fd in files.listing(f"/proc/{process.pid}/fd"))


def _is_gpu_device(process: psutil.Process, descriptor: str) -> bool:
    path = readable(lambda: os.readlink(f"/proc/{process.pid}/fd/{descriptor}"))
    return bool(GPU_DEVICE.fullmatch(path or ""))


def _proc(process: psutil.Process, name: str) -> str:
    """Empty where there is no such file, as on any system but Linux."""
    return files.read(f"/proc/{process.pid}/{name}") or ""

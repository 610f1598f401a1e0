"""Processes on Windows: a job object in place of a process group, and pipes without select."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from ctypes import wintypes
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernodeck._supervise.process import Start

assert sys.platform == "win32"

import msvcrt  # noqa: E402

KILLS_ORPHANS = True
CHUNK = 1 << 16
CREATE_SUSPENDED = 0x4
KILL_ON_JOB_CLOSE = 0x2000
SILENT_BREAKAWAY_OK = 0x1000  # Its children are not in the job object.
EXTENDED_LIMITS = 9
NTSTATUS = {
    0xC0000005: "STATUS_ACCESS_VIOLATION",
    0xC0000006: "STATUS_IN_PAGE_ERROR",
    0xC000001D: "STATUS_ILLEGAL_INSTRUCTION",
    0xC0000094: "STATUS_INTEGER_DIVIDE_BY_ZERO",
    0xC00000FD: "STATUS_STACK_OVERFLOW",
    0xC0000135: "STATUS_DLL_NOT_FOUND",
    0xC0000139: "STATUS_ENTRYPOINT_NOT_FOUND",
    0xC0000142: "STATUS_DLL_INIT_FAILED",
    0xC0000374: "STATUS_HEAP_CORRUPTION",
    0xC0000409: "STATUS_STACK_BUFFER_OVERRUN",
}

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = wintypes.HANDLE


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION. Only the flags are used."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


def _resume_in_a_job(child: "subprocess.Popen[bytes]", flags: int = 0) -> wintypes.HANDLE:
    """Put a suspended child into a job object that kills it, and what joins it, when we end.

    If we are killed just before this, the child stays suspended: `subprocess` cannot start a
    process inside a job object.
    """
    handle = wintypes.HANDLE(int(child._handle))  # type: ignore[attr-defined]
    job = wintypes.HANDLE(_kernel32.CreateJobObjectW(None, None))
    _set_flags(job, KILL_ON_JOB_CLOSE | flags)
    _kernel32.AssignProcessToJobObject(job, handle)
    ctypes.WinDLL("ntdll").NtResumeProcess(handle)
    return job


def _set_flags(job: wintypes.HANDLE, flags: int) -> None:
    limits = _Limits(flags=flags)
    size = ctypes.sizeof(limits)
    _kernel32.SetInformationJobObject(job, EXTENDED_LIMITS, ctypes.byref(limits), size)


class Command:
    """The user's command. It shares our console, and so gets Ctrl-C as it would without us."""

    def __init__(self, start: "Start") -> None:
        out, err = start.outputs
        self._child = subprocess.Popen(
            start.argv, stdout=out, stderr=err, env=start.env, creationflags=CREATE_SUSPENDED
        )
        self.pid = self.root_pid = self._child.pid
        self._job = _resume_in_a_job(self._child, SILENT_BREAKAWAY_OK)

    def status(self, wait_s: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(wait_s)
        return self._child.returncode

    def reader_left(self, source: int) -> None:
        """No other process holds it open."""

    def close(self) -> None:
        _set_flags(self._job, 0)
        _kernel32.CloseHandle(self._job)


class _Process:
    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str | None,
        files: Sequence[int] = (),
    ) -> None:
        self.handles = [msvcrt.get_osfhandle(fd) for fd in files]
        for inherited in self.handles:
            os.set_handle_inheritable(inherited, True)
        # A program shares our console, and so gets Ctrl-C as it would. A probe does not.
        console = 0 if files else subprocess.CREATE_NO_WINDOW
        # Suspended until it is in the job: a venv's python.exe starts a child at once.
        self._child = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            env=env,
            cwd=cwd,
            creationflags=CREATE_SUSPENDED | console,
            startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": list(self.handles)}),
        )
        self.pid = self._child.pid
        self._job = _resume_in_a_job(self._child)
        assert self._child.stdin
        assert self._child.stdout
        assert self._child.stderr
        self._stdin = self._child.stdin
        self._outputs = {1: self._child.stdout, 2: self._child.stderr}
        self._closed = threading.Event()

    def send(self, data: bytes) -> None:
        def write(rest: bytes) -> None:
            # This thread owns stdin: closing a pipe would wait for a write that is blocked on it.
            with suppress(OSError), self._stdin:
                while rest:
                    rest = rest[self._stdin.write(rest) :]
                self._closed.wait()

        threading.Thread(target=write, args=(data,), name="kernodeck-stdin", daemon=True).start()

    def arrived(self) -> dict[int, int]:
        """The bytes waiting in each pipe that has any."""
        waiting = {}
        for number, pipe in self._outputs.items():
            size, handle = wintypes.DWORD(), wintypes.HANDLE(msvcrt.get_osfhandle(pipe.fileno()))
            if _kernel32.PeekNamedPipe(handle, None, 0, None, ctypes.byref(size), None):
                waiting[number] = size.value
        return {number: size for number, size in waiting.items() if size}

    def exchange(self) -> Iterator[tuple[int, bytes]]:
        for number, size in self.arrived().items():
            yield number, os.read(self._outputs[number].fileno(), min(size, CHUNK))

    def status(self) -> int | None:
        return self._child.poll()

    def ask_to_stop(self, number: int) -> None:
        """Ctrl-C has reached it through the console. Windows has no other signal to handle."""
        if number != signal.SIGINT:
            self.kill()

    def kill(self) -> None:
        _kernel32.TerminateJobObject(self._job, 1)
        with suppress(OSError):
            self._child.kill()

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            _kernel32.CloseHandle(self._job)
            while self._outputs:
                self._outputs.popitem()[1].close()


def spawn(
    argv: Sequence[str], env: Mapping[str, str], cwd: str | None, files: Sequence[int] = ()
) -> _Process:
    return _Process(argv, env, cwd, files)


def wait(processes: Sequence[object], seconds: float) -> None:
    if not any(isinstance(process, _Process) and process.arrived() for process in processes):
        time.sleep(min(max(seconds, 0), 0.005))


def signal_name(status: int) -> str | None:
    if status < 0x80000000:
        return None
    return NTSTATUS.get(status, f"STATUS_{status:08X}")

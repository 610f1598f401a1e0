"""Processes on Linux and macOS."""

import fcntl
import os
import select
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

assert sys.platform != "win32"

KILLS_ORPHANS = sys.platform == "linux"
CHUNK = 1 << 16


class _Process:
    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str | None,
        files: Sequence[int] = (),
    ) -> None:
        self._lifeline = os.pipe() if KILLS_ORPHANS else ()
        try:
            # All pipes: a survivor that held our stderr would keep `$(kernodeck 2>&1)` waiting.
            self._child = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                env=env,
                cwd=cwd,
                start_new_session=True,
                pass_fds=(*self._lifeline[:1], *files),
            )
        except BaseException:
            self._close_lifeline()
            raise
        self.pid, self.handles = self._child.pid, list(files)
        self._arm_lifeline()
        assert self._child.stdin
        assert self._child.stdout
        assert self._child.stderr
        self.stdin: IO[bytes] = self._child.stdin
        self.outputs: dict[int, IO[bytes]] = {1: self._child.stdout, 2: self._child.stderr}
        self.unsent = b""
        for pipe in (self.stdin, *self.outputs.values()):
            os.set_blocking(pipe.fileno(), False)
        if sys.platform == "linux":
            with suppress(OSError):  # With room for its whole source, it need not wait for us.
                fcntl.fcntl(self.stdin, fcntl.F_SETPIPE_SZ, 4 * CHUNK)

    def _arm_lifeline(self) -> None:
        """Have the kernel SIGKILL the child's group when either end of a spare pipe closes.

        It works with the child stopped or stuck, and behind a wrapper. Nothing is ever written.
        The child's copy of the reading end outlives ours. A child that closes that copy leaves
        only our two ends, and then whichever closes first signals through the other.
        """
        if sys.platform == "linux":
            for fd in self._lifeline:
                with suppress(OSError):  # Some sandboxes lack it; the worker's own timer remains.
                    fcntl.fcntl(fd, fcntl.F_SETOWN, -self.pid)
                    fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGKILL)
                    fcntl.fcntl(fd, fcntl.F_SETFL, os.O_ASYNC)

    def _close_lifeline(self) -> None:
        for fd in self._lifeline:
            os.close(fd)
        self._lifeline = ()

    def send(self, data: bytes) -> None:
        self.unsent += data

    def exchange(self) -> Iterator[tuple[int, bytes]]:
        if self.unsent:
            try:
                self.unsent = self.unsent[os.write(self.stdin.fileno(), self.unsent) :]
            except BlockingIOError:
                pass
            except BrokenPipeError:
                self.unsent = b""
        for number, pipe in list(self.outputs.items()):
            try:
                data = os.read(pipe.fileno(), CHUNK)
            except BlockingIOError:
                continue
            if data:
                yield number, data
            else:
                self.outputs.pop(number).close()

    def status(self) -> int | None:
        return self._child.poll()

    def ask_to_stop(self, number: int) -> None:
        with suppress(OSError):
            os.killpg(self.pid, number)

    def kill(self) -> None:
        self.ask_to_stop(signal.SIGKILL)

    def close(self) -> None:
        for pipe in (self.stdin, *self.outputs.values()):
            pipe.close()
        self.outputs, self.unsent = {}, b""
        self._close_lifeline()


def spawn(
    argv: Sequence[str], env: Mapping[str, str], cwd: str | None, files: Sequence[int] = ()
) -> _Process:
    return _Process(argv, env, cwd, files)


def wait(processes: Sequence[Any], seconds: float) -> None:
    poller = select.poll()
    for process in processes:
        for pipe in process.outputs.values():
            poller.register(pipe, select.POLLIN)
        if process.unsent:
            poller.register(process.stdin, select.POLLOUT)
        if not process.outputs:
            seconds = min(seconds, 0.002)  # Its exit is near, and no pipe will tell of it.
    poller.poll(max(seconds, 0) * 1000)


def signal_name(status: int) -> str | None:
    if status >= 0:
        return None
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"SIG{-status}"

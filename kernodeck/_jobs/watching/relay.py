"""Gives the command its stdout and stderr, and keeps the start and the end of what it writes.

A file is given to it as it is, and read back. Anything else gets a pipe or a pseudo-terminal, whose
contents are passed on as they come.
"""

import os
import select
import stat
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kernodeck._supervise.copying import CHUNK, READER_LEFT, write_all

KEPT_HEAD, KEPT_TAIL = 128 << 10, 512 << 10
DRAIN_S, MAX_DRAIN_BYTES = 0.5, 1 << 20  # A pipe holds less than that.
WAKE_S = 0.05


class Relay:
    """`ends` are the command's stdout and stderr. Where ours is a terminal, its own is one too."""

    def __init__(self, stdout_to: int) -> None:
        self.received = 0
        self.write_error: int | None = None  # The errno with which output was lost.
        self.routes: dict[int, int] = {}  # The destination of each source.
        self._offsets: dict[int, int] = {}  # How far each file has been read back.
        self._head, self._tail = bytearray(), bytearray()
        self._lock = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._mirrors: list[Any] = []
        self._writing: set[int] = set()
        self._is_closed = False
        out = self._open(stdout_to)
        if not _same(stdout_to, 2):
            self.ends = (out, self._open(2))
        else:  # One stream for both keeps their order.
            self.ends = (out, os.dup(2 if self._offsets else out))

    def _open(self, destination: int) -> int:
        status = os.fstat(destination)
        if sys.platform == "linux" and stat.S_ISREG(status.st_mode):
            with suppress(OSError):  # We may be allowed to write it, and not to read it.
                self._offsets[os.open(f"/proc/self/fd/{destination}", os.O_RDONLY)] = status.st_size
                return os.dup(destination)
        if sys.platform != "win32" and os.isatty(destination):
            from kernodeck._jobs.watching.terminal import Mirror

            self._mirrors.append(mirror := Mirror(destination))
            source, theirs = mirror.ours, mirror.theirs
        else:
            source, theirs = os.pipe()
        self.routes[source] = destination
        return theirs

    @property
    def stdout_pipe(self) -> list[int] | None:
        """What tells a process that its stdout is the one that we read. None for a terminal."""
        status = os.fstat(self.ends[0])
        return None if os.isatty(self.ends[0]) else [status.st_dev, status.st_ino]

    def start(self, on_reader_left: Callable[[int], None]) -> None:
        """Once the command has its ends."""
        for fd in self.ends:
            os.close(fd)
        for source in self.routes:
            thread = threading.Thread(target=self._pump, args=(source, on_reader_left), daemon=True)
            thread.start()
            self._threads.append(thread)

    def follow_terminal(self) -> bool:
        """Returns whether the terminal's size has changed."""
        for mirror in self._mirrors:
            mirror.pass_modes_on()
        return any([mirror.follow_size() for mirror in self._mirrors])  # noqa: C419

    def read_back(self) -> None:
        """Take in what the files have gained, less the middle, which would not be kept."""
        for fd, offset in self._offsets.items():
            with suppress(OSError):
                size = os.fstat(fd).st_size
                offset = 0 if size < offset else offset  # The log has been rotated.
                head = _read_at(fd, offset, min(size - offset, KEPT_HEAD))
                tail_at = max(offset + len(head), size - KEPT_TAIL)
                self._keep(head)
                self._keep(_read_at(fd, tail_at, size - tail_at), tail_at - offset - len(head))
                self._offsets[fd] = size

    def _pump(self, source: int, on_reader_left: Callable[[int], None]) -> None:
        with suppress(OSError):  # Linux ends a pseudo-terminal with an error.
            while self._has_more(source) and (data := os.read(source, CHUNK)):
                self._writing.add(source)
                self._keep(data)
                for mirror in self._mirrors:  # A prompt must find the modes that were set for it.
                    mirror.pass_modes_on()
                error = write_all(data, self.routes[source])
                self._writing.discard(source)
                if error in READER_LEFT:
                    on_reader_left(source)
                    break
                self.write_error = self.write_error or error  # The next write may succeed.
        for mirror in [mirror for mirror in self._mirrors if mirror.ours == source]:
            mirror.restore_modes()
            self._mirrors = [other for other in self._mirrors if other is not mirror]
        os.close(source)  # If the reader has left, the program learns it from this.

    def _has_more(self, source: int) -> bool:
        if sys.platform != "win32":
            while not self._is_closed and not select.select([source], [], [], WAKE_S)[0]:
                pass
            return not self._is_closed
        return True

    def _keep(self, data: bytes, skipped: int = 0) -> None:
        with self._lock:
            self.received += skipped + len(data)
            room = KEPT_HEAD - len(self._head)
            self._head += data[:room]
            self._tail += data[room:]
            del self._tail[:-KEPT_TAIL]

    @property
    def held_up(self) -> bool:
        """Whether it waits for whoever reads our output, as behind a pager."""
        return bool(self._writing)

    def drain(self, cancel: threading.Event) -> None:
        """A slow reader is waited for, as the program would have. A child that goes on is not."""
        self.read_back()
        enough, quiet_at = self.received + MAX_DRAIN_BYTES, time.monotonic() + DRAIN_S
        for thread in self._threads:
            while thread.is_alive() and self.received < enough and time.monotonic() < quiet_at:
                received = self.received
                thread.join(DRAIN_S / 5)
                if self.held_up and received == self.received and not cancel.is_set():
                    quiet_at = time.monotonic() + DRAIN_S

    def close(self) -> None:
        """Stop reading. The keeper relays what comes later."""
        self._is_closed = True
        for thread in self._threads:
            thread.join(DRAIN_S)
        while self._offsets:
            os.close(self._offsets.popitem()[0])

    @property
    def log(self) -> str:
        with self._lock:
            left_out = self.received - len(self._head) - len(self._tail)
            gap = f"\n[{left_out} bytes left out]\n".encode() if left_out else b""
            return (self._head + gap + self._tail).decode("utf-8", "replace")


def _read_at(fd: int, offset: int, size: int) -> bytes:
    os.lseek(fd, offset, os.SEEK_SET)
    return os.read(fd, size)


def _same(first: int, second: int) -> bool:
    return first == second or (sys.platform != "win32" and os.path.sameopenfile(first, second))

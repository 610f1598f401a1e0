"""The processes below one process, in whatever group or session they are."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from kernodeck._supervise.autopsy import descendants, kill, lives

KILL_WAIT_S = 3.0


class Tree:
    def __init__(self, root_pid: int) -> None:
        self._root_pid = root_pid
        # Only Linux lets the root adopt orphans. Elsewhere they are known from an earlier look.
        self._known: set[psutil.Process] = set()

    def alive(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            self._known.update(descendants(self._root_pid))
        self._known = set(filter(lives, self._known))
        return sorted(self._known, key=lambda process: process.pid)

    def add(self, pid: int) -> None:
        with suppress(psutil.Error):
            self._known.add(psutil.Process(pid))

    def send(self, number: int, group: int | None = None) -> None:
        """Signal them all, or on POSIX those of one process group."""
        for process in self.alive():
            with suppress(psutil.Error, OSError):
                if group is None or os.getpgid(process.pid) == group:  # type: ignore[attr-defined,unused-ignore]
                    process.send_signal(number)


def kill_all(alive: Callable[[], list[psutil.Process]]) -> int:
    """Kill these, and any that they start meanwhile. Returns how many would not die."""
    deadline = time.monotonic() + KILL_WAIT_S
    while (left := alive()) and time.monotonic() < deadline:
        kill(left)
        time.sleep(0.01)
    return len(left)

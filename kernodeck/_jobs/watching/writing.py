"""Sees from outside whether a job's processes are writing, with whatever library."""

import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

from probe_worker.files import read

# Between two looks. An idle job's threads write less than this to their sockets and pipes.
TRANSFER_BYTES = 64 << 10


class Writing:
    def __init__(self, our_folder: str) -> None:
        self._our_folder = os.path.realpath(our_folder)
        self._counts: dict[psutil.Process, tuple[int, int]] = {}
        self._files: dict[str, tuple[int, int]] = {}
        self.looked_at = 0.0
        self.wrote_at = 0.0  # Anything at all to a file, be it one line of a log.
        self.transferred_at = 0.0  # Much data, to a file or over the network.

    def look(self, processes: Iterable[psutil.Process]) -> None:
        counts, files, waits = {}, {}, False
        for process in processes:
            with suppress(psutil.Error, OSError):
                counts[process] = _bytes_written(process)
                opened = self._open_for_writing(process)
                waits = waits or _waits_for(process, opened.values())
                for path in opened:
                    with suppress(OSError):
                        status = os.stat(path)
                        files[path] = (status.st_size, status.st_mtime_ns)
        gains = [
            (stored - self._counts.get(one, (0, 0))[0], sent - self._counts.get(one, (0, 0))[1])
            for one, (stored, sent) in counts.items()
        ]
        self.looked_at = time.monotonic()
        is_transfer = any(max(gain) >= TRANSFER_BYTES for gain in gains)
        if is_transfer:
            self.transferred_at = self.looked_at
        if is_transfer or waits or files != self._files or any(stored for stored, _ in gains):
            self.wrote_at = self.looked_at
        self._counts, self._files = counts, files

    def _open_for_writing(self, process: psutil.Process) -> dict[str, int]:
        """Only Linux tells a file's mode. One that is only read never changes."""
        return {
            file.path: file.fd
            for file in process.open_files()
            if getattr(file, "mode", "w") != "r" and not file.path.startswith(self._our_folder)
        }


def _bytes_written(process: psutil.Process) -> tuple[int, int]:
    """To a disk, and to anything."""
    if sys.platform != "darwin":
        counters = process.io_counters()
        return counters.write_bytes, getattr(counters, "write_chars", 0)
    return 0, 0


def _waits_for(process: psutil.Process, fds: Iterable[int]) -> bool:
    """Whether it is inside a long call on one of these files, such as the fsync of a checkpoint."""
    if process.status() != psutil.STATUS_DISK_SLEEP:
        return False
    first_argument = (read(f"/proc/{process.pid}/syscall") or "").split()[1:2]
    return any([hex(fd)] == first_argument for fd in fds)

"""The files through which one watched process reports to the parent."""

from __future__ import annotations

import errno
import json
import os
import sys
import time

from probe_worker.boot.channel import copy_high, plain
from probe_worker.watch.guard import if_possible
from probe_worker.watch.progress_file import ProgressFile

PROCESSES = "processes"
SNAPSHOT_REQUEST = "snapshot-request"  # The parent rewrites this file to ask every rank for one.
# A process that cannot write its files removes this one, which works even on a full disk.
ALL_WRITTEN = "all-written"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)


class Outbox:
    def __init__(self, folder: str, marker: str) -> None:
        self._folder, self._marker = folder, marker
        self._pid: int | None = None
        self._stem = ""
        null = os.open(os.devnull, os.O_WRONLY)
        self.fd = copy_high(null)  # The log, for faulthandler, which cannot open a file.
        os.close(null)
        self.progress: ProgressFile

    def open(self) -> None:
        self._stem = os.path.join(self._folder, PROCESSES, f"{os.getpid()}-{time.time_ns()}")
        try:
            self.progress = ProgressFile(self._stem + ".progress")
            self._point_fd_at(self._stem + ".log")
        except OSError as error:
            self._report_loss(error)
            raise
        self._pid = os.getpid()

    def leave_to_parent(self) -> None:
        """In a fork: its stacks must not land in the log of the process that it came from."""
        self._point_fd_at(os.devnull)

    def _point_fd_at(self, path: str) -> None:
        fd = os.open(path, APPEND | os.O_CREAT, 0o600)
        os.dup2(fd, self.fd, inheritable=False)
        os.close(fd)

    def is_ours(self) -> bool:
        return os.getpid() == self._pid

    def send(self, event: str, **fields: object) -> None:
        if self.is_ours():
            self._append(self._stem + ".log", {**fields, "event": event})

    def facts(self, section: str, **data: object) -> None:
        self.send("facts", section=section, data=data)

    def child_exited(self, pid: int, status: int) -> None:
        """Only a launcher learns how its ranks ended. That goes into each rank's own log."""
        folder = os.path.join(self._folder, PROCESSES)
        logs = [n for n in os.listdir(folder) if n.startswith(f"{pid}-") and n.endswith(".log")]
        if logs:
            message = {"event": "facts", "section": "process", "data": {"status": status}}
            self._append(os.path.join(folder, max(logs)), message)

    def _append(self, path: str, message: object) -> None:
        # The file is opened each time, because a program may close every descriptor that it has.
        data = f"\n{self._marker}{json.dumps(plain(message))}\n".encode("ascii")
        try:
            fd = os.open(path, APPEND)
            try:
                while data:
                    data = data[os.write(fd, data) :]
            finally:
                os.close(fd)
        except OSError as error:
            self._report_loss(error)
            raise

    def _report_loss(self, error: OSError) -> None:
        if error.errno in NO_ROOM:
            if_possible(os.unlink, os.path.join(self._folder, ALL_WRITTEN))

    def snapshot_request(self) -> bytes:
        with open(os.path.join(self._folder, SNAPSHOT_REQUEST), "rb") as file:
            return file.read()

    def replace_snapshot(self, snapshot: dict[str, object]) -> None:
        with open(self._stem + ".draft", "w", encoding="ascii") as file:
            file.write(json.dumps(plain(snapshot)))
        os.replace(self._stem + ".draft", self._stem + ".snapshot")


def is_same_file(fd: int, identity: list[int] | None) -> bool:
    if sys.platform == "win32":
        return identity is not None  # Its pipes have no identity.
    status = os.fstat(fd)
    return [status.st_dev, status.st_ino] == identity


def node_name() -> str:
    if sys.platform == "win32":
        return ""  # No launcher there passes the variables on to another machine.
    return os.uname().nodename

"""Ends a job, for --stall and --resume-check. Nothing else in kernodeck does.

It goes in rounds, and the next begins only when the job has come to rest:

1. SIGTERM to the command and to its outermost Pythons, which tell their own children.
2. SIGTERM to the others. Sooner, it would take a loader's workers or `tee` from a job that saves.
3. SIGKILL.
"""

import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Literal

import psutil

from kernodeck._jobs.watching.watchdog import Watchdog
from kernodeck._supervise import autopsy, stacks
from kernodeck._supervise.bounded import bounded
from kernodeck._supervise.tree import kill_all

GRACE_S = 30  # How long a process that was asked to stop may neither progress nor write.
LEFTOVERS_S = 2  # The same for those that were not asked, once the others have gone.
UNASKED_S = 0.2  # Windows has no signal to ask with, so a gap between two writes must do.


class Ending:
    def __init__(self, watchdog: Watchdog) -> None:
        self._watchdog = watchdog
        self._asked: set[psutil.Process] = set()
        self.last_signal: Literal["SIGTERM", "SIGKILL"] | None = None
        self.unkillable = 0

    def note_where_it_is(self) -> None:
        """Whatever its processes do after this is kernodeck's doing, and no evidence."""
        running = {files.pid: files for files in self._watchdog.folder.running}
        self._watchdog.folder.close_the_evidence()
        for process in [one for one in self._watchdog.tree.alive() if one.pid in running][:8]:
            with suppress(OSError, psutil.Error):  # TimeoutError is an OSError.
                libraries = bounded(lambda one=process: autopsy.native_stack(one), 0.25)  # type: ignore[misc]
                running[process.pid].library = stacks.culprit(libraries)

    def carry_out(self, has_stalled: bool) -> None:
        if sys.platform == "win32":
            self._wait_for_rest(UNASKED_S)
        else:
            self._ask(self._outermost())
            self._wait_for_rest(GRACE_S, minds_chatter=has_stalled)
            if others := [one for one in self._job() if one not in self._asked]:
                self._ask(others)
                self._wait_for_rest(GRACE_S)
        if self._job():
            self.last_signal = "SIGKILL"
            self.unkillable = kill_all(self._job)
        self._watchdog.tick()

    def _ask(self, processes: Iterable[psutil.Process]) -> None:
        self.last_signal = "SIGTERM"
        for process in processes:
            self._asked.add(process)
            with suppress(psutil.Error):
                process.terminate()
                if process.status() == psutil.STATUS_STOPPED:
                    process.resume()

    def _wait_for_rest(self, grace_s: float, minds_chatter: bool = True) -> None:
        """A job that is stopped at work may leave a monitor that would log for ever."""
        watchdog = self._watchdog
        asked_at = answering_at = watchdog.ticked_at
        while job := self._job():
            watchdog.tick()
            is_answering = bool(self._asked.intersection(job))
            if is_answering:
                answering_at = watchdog.ticked_at
            limit_s = grace_s if is_answering else min(grace_s, LEFTOVERS_S)
            if not watchdog.look_for_writes(limit_s):
                continue
            if is_answering or minds_chatter:
                quiet_s = min(watchdog.ticked_at - asked_at, watchdog.since_progress_s)
                is_writing = watchdog.has_written_within(limit_s)
            else:
                quiet_s = min(watchdog.ticked_at - answering_at, watchdog.since_transfer_s)
                is_writing = watchdog.is_saving
            if quiet_s > limit_s and not is_writing:
                return

    def _outermost(self) -> list[psutil.Process]:
        pythons = {files.pid for files in self._watchdog.folder.running}
        return [
            one
            for one in self._job()
            if one.pid == self._watchdog.command.pid
            or (one.pid in pythons and not _is_below(one, pythons))
        ]

    def _job(self) -> list[psutil.Process]:
        """A rank has a session of its own too, and stays a member when its launcher has died."""
        attached = self._watchdog.attached()
        self._watchdog.members.update(attached)
        return attached


def _is_below(process: psutil.Process, pids: Collection[int]) -> bool:
    with suppress(psutil.Error):
        return any(parent.pid in pids for parent in process.parents())
    return False

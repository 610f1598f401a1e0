"""The one loop that drives all the workers of a check."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from kernodeck._model.plan import Target
from kernodeck._supervise.journal import Journal
from kernodeck._supervise.process import PLATFORM
from kernodeck._supervise.worker import Worker
from probe_worker.protocol import Job

TICK_S = 0.05


class Supervisor:
    """Use it in a `with` block: leaving the block leaves no worker behind, and no folder.

    It installs no signal handler and keeps no global state, so any thread may run one.
    """

    def __init__(self, seconds: float, cancel: threading.Event | None = None) -> None:
        self.deadline = time.monotonic() + seconds
        self._cancel = cancel or threading.Event()
        self.on_tick: Callable[[], None] | None = None
        self.on_start: Callable[[int], None] | None = None  # Called with each child's id.
        self._workers: list[Worker] = []
        self._folders = ExitStack()

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, *_: object) -> None:
        self.on_tick = None
        with self._folders:
            self._interrupt()
            self.wait_until(lambda: not any(worker.process for worker in self._workers))

    @property
    def cancelled(self) -> bool:
        return self._cancel.is_set()

    @property
    def remaining_s(self) -> float:
        return 0.0 if self.cancelled else self.deadline - time.monotonic()

    def folder_for(self, target: Target) -> str | None:
        """For temporary files, which a worker that is killed cannot remove. None if it must choose."""
        from tempfile import TemporaryDirectory  # Only the optional checks need it.

        if target.via:
            return None
        try:
            place = target.env.get("TMPDIR")
            folder = TemporaryDirectory(prefix="kernodeck-", dir=place, ignore_cleanup_errors=True)
        except OSError:
            return None
        return os.path.abspath(self._folders.enter_context(folder))

    def start(self, target: Target, job: Job, limit_s: float = float("inf")) -> Worker:
        worker = Worker(target, job, min(self.deadline, time.monotonic() + limit_s))
        self._workers.append(worker)
        if worker.process and self.on_start:
            self.on_start(worker.process.pid)
        return worker

    def wait(self, *workers: Worker, limit_s: float = float("inf")) -> None:
        """Until these have ended, which their deadlines ensure, or for `limit_s`."""
        end = time.monotonic() + limit_s
        self.wait_until(lambda: all(worker.run for worker in workers) or time.monotonic() >= end)

    def wait_until_gone(self, worker: Worker) -> None:
        """Until its process is dead too, or abandoned, and so has let go of the GPU."""
        self.wait_until(lambda: worker.process is None)

    def end(self, *workers: Worker) -> None:
        """Give up on those of these that still run."""
        for worker in workers:
            worker.end("timeout")

    def current_journal(self) -> Journal:
        """That of the latest worker that imports torch, for a display of progress."""
        journals = (worker.journal for worker in reversed(self._workers) if worker.job.autopsy)
        return next((journal for journal in journals if journal.stages), Journal())

    def wait_until(self, finished: Callable[[], bool]) -> None:
        """The condition must come true once the workers that it is about have ended."""
        while True:
            if self.cancelled:
                self._interrupt()
            for worker in self._workers:
                worker.step()
            if self.on_tick:
                self.on_tick()
            if finished():
                return
            PLATFORM.wait([w.process for w in self._workers if w.process], TICK_S)

    def _interrupt(self) -> None:
        for worker in self._workers:
            worker.end("interrupted")

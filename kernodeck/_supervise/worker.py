"""One worker's life, from launch to the verdict on how it ended."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from kernodeck._model import limits
from kernodeck._model.plan import Target
from kernodeck._model.run import Ending, Run
from kernodeck._supervise import launch
from kernodeck._supervise.bounded import bounded
from kernodeck._supervise.journal import Journal, PartName
from kernodeck._supervise.process import PLATFORM, Process
from kernodeck._supervise.transcript import Transcript, new_marker
from probe_worker.protocol import Job

T = TypeVar("T")

# Seconds around a worker's deadline. With KILL_WAIT_S they stay well inside the promised 2 s.
FIRST_READING_S = -1.0  # From here on, note its CPU time and I/O, to tell slow from stuck.
LOOK_S = 0.25  # The bound on each look at it from outside.
STACK_DUMP_S = 0.3  # Its own timer prints the Python stack and exits.
GIVE_UP_S = 0.5
KILL_WAIT_S = 0.6
WRAPPER_START_S = 0.25  # Allowed for a wrapper to start, as its far side has another clock.
DRAIN_READS = 64
PAUSE_S = 2.0  # After a longer gap between two steps, we were frozen or starved, and so may it be.


class Worker:
    """Driven by `Supervisor`. `run` is None until it has ended, one way or another."""

    def __init__(self, target: Target, job: Job, deadline: float) -> None:
        marker = new_marker()
        self._transcript = Transcript(marker, wrapped=bool(target.via))
        self.journal = self._transcript.journal
        self.run: Run | None = None
        self.process: Process | None = None
        self.deadline, self._has_timer = deadline, math.isfinite(deadline)
        self._target, self.job = target, job
        self._efforts: dict[Journal, list[Any]] = defaultdict(list)  # Its own, and its parts'.
        self._next_reading_s = FIRST_READING_S
        self._stuck: list[tuple[PartName | None, Any]] = []  # Overdue parts and their processes.
        self._started: list[Any] = []  # Its descendants when time ran out.
        self.parts: dict[PartName, Run] = {}
        self._killed_at = 0.0
        self._launch(marker)
        self._stepped_at = time.monotonic()
        self._resumed_at: float | None = None

    def _launch(self, marker: str) -> None:
        target, job = self._target, self.job
        try:
            self.process = bounded(
                lambda: launch.start(target, job.files),
                min(self.deadline - time.monotonic(), limits.MAX_TIMEOUT_S),
                _abandon,
            )
        except launch.LaunchError as error:
            stuck = error.problem == "survivor"
            ending: Ending = "timeout" if stuck or error.problem == "waited" else "not_started"
            self.run = Run(
                ending, launch_problem=error.problem, launch_detail=error.detail, unkillable=stuck
            )
            return
        except TimeoutError:
            self.run = Run("timeout")
            return
        limit_s = self.deadline - time.monotonic() + STACK_DUMP_S
        job = job.replace(options={**job.options, "handles": self.process.handles})
        request = job.as_sent(
            limit_s - (WRAPPER_START_S if target.via else 0),
            sent_at=None if target.via else time.time(),
            sentinel=bool(target.via) or not PLATFORM.KILLS_ORPHANS,
        )
        self.process.send(launch.request(marker, request))
        self._read()

    def step(self) -> None:
        """Take in what has arrived, and move on if it has finished, died or run out of time."""
        if self.process is None:
            return
        if self.run is not None:
            self._reap()
            return
        self._notice_a_pause()
        # The exit counts, not the end of the pipes: a grandchild can hold those.
        status = self.process.status()
        for _ in range(1 if status is None else DRAIN_READS):
            if not self._read():
                break
        silent_until = self.journal.last_message_at + (self.job.silence_s or math.inf)
        if not self.journal.greeted and time.monotonic() > silent_until:
            self.deadline = min(self.deadline, silent_until)  # Its own timer has not started.
        late = time.monotonic() - self.deadline
        if self.journal.done:
            self.end("finished")
        elif status is not None:
            self.end("died")
        elif late >= (GIVE_UP_S if self.job.autopsy and self.journal.greeted else 0):
            self._examine()
            self.end("timeout")
        elif late >= 0:
            self._examine()
        elif self._next_reading_s <= late < -LOOK_S and self.job.autopsy:
            # A busy machine can make any one look fail, and work that nobody saw passes for a hang.
            self._next_reading_s = late + LOOK_S
            self._look(self._note_efforts)

    def _notice_a_pause(self) -> None:
        now = time.monotonic()
        if now - self._stepped_at > PAUSE_S:
            self._resumed_at = now
        self._stepped_at = now

    def _note_efforts(self, autopsy: Any, root: int) -> list[tuple[Journal, Any]]:
        """Returns the process of each journal that is not finished."""
        journals = self.journal.unfinished()
        processes = autopsy.find_workers(root, [journal.pid for journal in journals])
        found = [pair for pair in zip(journals, processes, strict=True) if pair[1]]
        for journal, process in found:
            if effort := autopsy.effort(process):
                self._efforts[journal].append(effort)
        return found

    def _read(self) -> bool:
        assert self.process
        arrived = False
        for number, data in self.process.exchange():
            arrived = True
            self._transcript.feed(number, data)
        return arrived

    def _look(self, look: Callable[[Any, int], T]) -> T | None:
        """Call a function with the module `autopsy` and our child's id, within a bound."""
        from kernodeck._supervise import autopsy

        assert self.process
        root = self.process.pid
        try:
            return bounded(lambda: look(autopsy, root), LOOK_S)
        except Exception:
            return None  # It is gone, hidden from us, or stuck where even looking blocks.

    def _examine(self) -> None:
        if self.journal.overdue is not None:
            return
        journals = self.journal.unfinished()
        for journal in journals:
            journal.close()
            talking = time.monotonic() - journal.last_message_at < -FIRST_READING_S
            journal.overdue = {"advancing": talking if journal.greeted else None}
        if not self.job.autopsy:
            return
        from kernodeck._supervise.autopsy import progress

        self._look(self._look_closely)
        for journal in journals:
            assert journal.overdue
            journal.overdue |= progress(self._efforts[journal], journal.overdue["advancing"])

    def _look_closely(self, autopsy: Any, root: int) -> None:
        """The stacks come last: they take longest, and only name a place."""
        # Its own timer is about to end it, and its children cannot be traced after that.
        self._started = autopsy.descendants(root)
        found = self._note_efforts(autopsy, root)
        part_of = {journal: part for part, journal in self.journal.parts.items()}
        self._stuck = [(part_of.get(journal), process) for journal, process in found]
        for journal, process in found:
            autopsy.examine(process, journal.overdue, self._has_timer)

    def end(self, ending: Ending) -> None:
        """Settle the outcome and kill what is left."""
        if self.run is not None or self.process is None:
            return
        status = self.process.status()
        self.run, self.parts = self._transcript.settle(ending, status)
        self._notice_a_pause()
        if self._resumed_at is not None:
            since_s = round(self._stepped_at - self._resumed_at, 3)
            self.run = replace(self.run, since_pause_s=since_s)
            self.parts = {n: replace(run, since_pause_s=since_s) for n, run in self.parts.items()}
        never_ran = self.run.ending == "died" and not self.run.greeted and not self._target.via
        if never_ran and (base := self._missing_base()):
            self.run = replace(self.run, launch_problem="base_gone", launch_detail=base)
        if ending in ("timeout", "interrupted") and status is None:
            self._started += self._look(lambda autopsy, root: autopsy.descendants(root)) or []
        if self._started:  # Killing the group would miss those that have left it.
            self._look(lambda autopsy, _: autopsy.kill(self._started))
        self.process.kill()
        self._killed_at = time.monotonic()
        self._reap()

    def _missing_base(self) -> str | None:
        try:
            return bounded(
                lambda: launch.missing_base(launch.locate(self._target.python, None)), LOOK_S
            )
        except (TimeoutError, launch.LaunchError):
            return None

    def _survivors(self) -> list[Any]:
        """A part, or a worker behind a wrapper, can outlive our own child."""
        return self._look(lambda autopsy, _: [n for n, p in self._stuck if autopsy.lives(p)]) or []

    def _reap(self) -> None:
        """Let go of the process once it is dead, or once it is plain that it will not die."""
        assert self.process
        assert self.run
        self._read()
        survivors = self._survivors() if self._stuck else []
        if self.process.status() is None or survivors:
            if time.monotonic() - self._killed_at < KILL_WAIT_S:
                return
            self.run = replace(self.run, unkillable=True)
            for part in set(survivors) & set(self.parts):
                self.parts[part] = replace(self.parts[part], unkillable=True)
        self.process.close()
        self.process = None


def _abandon(process: Process) -> None:
    process.kill()
    process.close()

"""One worker's life, from launch to the verdict on how it ended."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from kernodeck._model.loading import load
from kernodeck._model.plan import Target
from kernodeck._model.run import Ending, Run
from kernodeck._supervise import launch, stacks
from kernodeck._supervise.bounded import bounded
from kernodeck._supervise.channel import Decoder
from kernodeck._supervise.journal import Journal
from kernodeck._supervise.process import PLATFORM, Process

T = TypeVar("T")

# Seconds around a worker's deadline. With KILL_WAIT_S they stay well inside the promised 2 s.
FIRST_READING_S = -1.0  # Note its CPU time and I/O, to tell slow from stuck.
LOOK_S = 0.25  # The bound on each look at it from outside.
STACK_DUMP_S = 0.3  # Its own timer prints the Python stack and exits.
GIVE_UP_S = 0.5
KILL_WAIT_S = 0.6
WRAPPER_START_S = 0.25  # Allowed for a wrapper to start, as its far side has another clock.
DRAIN_READS = 64


@dataclass(frozen=True)
class Job:
    stages: tuple[str, ...]
    options: Mapping[str, object] = field(default_factory=dict)
    keep_going: bool = False  # Whether the probes are independent of each other.
    autopsy: bool = False  # Whether a hang is worth half a second to explain.


class Worker:
    """Driven by `Supervisor`. `run` is None until it has ended, one way or another."""

    def __init__(self, target: Target, job: Job, deadline: float) -> None:
        self.journal = Journal()
        self.run: Run | None = None
        self.process: Process | None = None
        self.deadline = deadline
        self._target, self._job = target, job
        marker = f"@kernodeck-{os.urandom(8).hex()}@"
        self._streams = {1: Decoder(marker), 2: Decoder(marker)}
        self._effort: list[tuple[float, int] | None] = []
        self._overdue: dict[str, Any] | None = None  # What the autopsy found.
        self._killed_at = 0.0
        self._launch(marker)

    def _launch(self, marker: str) -> None:
        target, job = self._target, self._job
        try:
            self.process = bounded(
                lambda: launch.start(target), self.deadline - time.monotonic(), _abandon
            )
        except launch.LaunchError as error:
            self.run = Run("not_started", launch_problem=error.problem, launch_detail=error.detail)
            return
        except TimeoutError:
            self.run = Run("timeout")
            return
        limit_s = self.deadline - time.monotonic() + STACK_DUMP_S
        request = {
            **job.options,
            "stages": job.stages,
            "keep_going": job.keep_going,
            "limit_s": limit_s - (WRAPPER_START_S if target.via else 0),
            "sent_at": None if target.via else time.time(),
            "sentinel": bool(target.via) or not PLATFORM.KILLS_ORPHANS,
        }
        self.process.send(launch.request(marker, request))
        self._read()

    def step(self) -> None:
        """Take in what has arrived, and move on if it has finished, died or run out of time."""
        if self.process is None:
            return
        if self.run is not None:
            self._reap()
            return
        # The exit counts, not the end of the pipes: a grandchild can hold those.
        status = self.process.status()
        for _ in range(1 if status is None else DRAIN_READS):
            if not self._read():
                break
        late = time.monotonic() - self.deadline
        if self.journal.done:
            self.end("finished")
        elif status is not None:
            self.end("died" if self._overdue is None else "timeout")
        elif late >= (GIVE_UP_S if self._job.autopsy and self.journal.greeted else 0):
            self._examine()
            self.end("timeout")
        elif late >= 0:
            self._examine()
        elif late >= FIRST_READING_S and self._job.autopsy and not self._effort:
            self._effort.append(self._look(lambda autopsy, it: autopsy.effort(it)))

    def _read(self) -> bool:
        assert self.process
        arrived = False
        for number, data in self.process.exchange():
            arrived = True
            for message in self._streams[number].feed(data):
                if self._overdue is None:  # The report is of the moment when time ran out.
                    self.journal.record(message)
        return arrived

    def _look(self, look: Callable[[Any, Any], T]) -> T | None:
        """Apply a function of `autopsy` to the worker's process, if it is on this machine."""
        from kernodeck._supervise import autopsy

        def attempt() -> T | None:
            assert self.process
            found = autopsy.find_worker(self.process.pid, self.journal.pid)
            return look(autopsy, found) if found else None

        try:
            return bounded(attempt, LOOK_S)
        except Exception:
            return None  # It is gone, hidden from us, or stuck where even looking blocks.

    def _examine(self) -> None:
        if self._overdue is not None:
            return
        self.journal.close()
        talking = time.monotonic() - self.journal.heard_at < -FIRST_READING_S
        found = self._overdue = {"advancing": talking if self.journal.greeted else None}

        def look(autopsy: Any, process: Any) -> None:
            found["stopped"] = autopsy.is_stopped(process)
            if self._effort and self._effort[0]:
                busy = autopsy.advanced(self._effort[0], autopsy.effort(process))
                found["advancing"] = not found["stopped"] and (talking or busy)
            try:
                found["library"] = stacks.culprit(autopsy.native_stack(process))
            finally:
                if found["stopped"]:
                    autopsy.make_stopped_process_speak(process)

        if self._job.autopsy:
            self._look(look)

    def end(self, ending: Ending) -> None:
        """Settle the outcome and kill what is left."""
        if self.run is not None or self.process is None:
            return
        process, journal = self.process, self.journal
        if self._overdue is None:
            journal.close()
        status, dumps = process.status(), self._streams[1].noise
        seen: dict[str, Any] = dict(self._overdue or {})
        if ending == "died" and stacks.timed_itself_out(dumps):
            ending = "timeout"
        elif ending == "timeout" and not seen.get("stopped") and stacks.fatal_signal(dumps):
            ending, status = "died", None  # It crashed, and then hung in the crash handler.
        if ending == "died":
            seen = {
                "exit_status": status,
                "signal": self._signal(status, dumps),
                "library": stacks.culprit(journal.native),
            }
            if not journal.greeted and not self._target.via and (base := self._missing_base()):
                seen.update(launch_problem="base_gone", launch_detail=base)
        self.run = replace(
            load(Run, seen),
            ending=ending,
            greeted=journal.greeted,
            stages=tuple(journal.stages),
            frames=stacks.python_stack(dumps),
            output=f"{dumps.strip()}\n{self._streams[2].noise.strip()}".strip(),
        )
        if ending in ("timeout", "interrupted") and status is None:
            self._look(lambda autopsy, _: autopsy.kill_strays(process.pid))
        process.kill()
        self._killed_at = time.monotonic()
        self._reap()

    def _signal(self, status: int | None, dumps: str) -> str | None:
        named = PLATFORM.signal_name(status or 0) or stacks.fatal_signal(dumps)
        if named is None and self._target.via and status and 128 < status < 160:
            return PLATFORM.signal_name(128 - status)  # As shells and docker report one.
        return named

    def _missing_base(self) -> str | None:
        try:
            return bounded(
                lambda: launch.missing_base(launch.locate(self._target.python, None)), LOOK_S
            )
        except (TimeoutError, launch.LaunchError):
            return None

    def _reap(self) -> None:
        """Let go of the process once it is dead, or once it is plain that it will not die."""
        assert self.process
        assert self.run
        self._read()
        if self.process.status() is None:
            if time.monotonic() - self._killed_at < KILL_WAIT_S:
                return
            self.run = replace(self.run, unkillable=True)
        self.process.close()
        self.process = None


def _abandon(process: Process) -> None:
    process.kill()
    process.close()

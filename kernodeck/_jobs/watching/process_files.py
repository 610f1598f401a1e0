"""Reads the files through which one watched process reports, and makes a `Process` of them."""

import os
import sys
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson
import psutil

from kernodeck._check.collect.assemble import assemble
from kernodeck._check.collect.worker_output import WorkerOutput
from kernodeck._model.loading import load
from kernodeck._model.plan import Plan, Target
from kernodeck._model.process import Identity, Observed, Process
from kernodeck._model.requirements import Requirements
from kernodeck._model.run import Run
from kernodeck._model.training import Program
from kernodeck._ranks.rank_stacks import since_the_fork
from kernodeck._supervise import stacks
from kernodeck._supervise.autopsy import lives
from kernodeck._supervise.transcript import Transcript
from probe_worker.watch import progress_file

MAX_READ = 8 << 20
EXITING_S = 10  # A process that lives for longer after sys.exit() has caught that.


class ProcessFiles:
    """One process's files, and what has been read of them."""

    def __init__(self, stem: str, marker: str) -> None:
        self._stem, self._offset = stem, 0
        self.pid = int(os.path.basename(stem).partition("-")[0])
        self.transcript = Transcript(marker, wrapped=False)
        self.progress = b""  # As evidence, which ends when kernodeck begins to end the job.
        self.live_progress = b""
        self.found_at = time.monotonic()
        self.ended_at: float | None = None
        self.was_replaced = False  # By exec(), which keeps the id.
        self.status: int | None = None  # If it is the command itself.
        self.was_killed = False  # By kernodeck, so that its end says nothing about it.
        self.library: str | None = None  # Where it was, seen from outside at a stall.
        self.crashed_at: float | None = None
        self.stack_dumps = 0
        self._last_snapshot: dict[str, Any] = {}
        self._handle: psutil.Process | None = None
        with suppress(psutil.Error):
            self._handle = psutil.Process(self.pid)

    @property
    def facts(self) -> dict[str, dict[str, Any]]:
        return self.transcript.journal.facts

    def about_to_be_killed(self) -> None:
        """What it does from now on is our doing. mp.spawn's ranks get SIGINT when their parent dies."""
        self.read()
        self._last_snapshot, self.was_killed = self.snapshot(), True

    def read(self) -> None:
        self.live_progress = _read(self._stem + ".progress") or self.live_progress
        if self.was_killed:
            return
        self.progress = self.live_progress
        data = _read(self._stem + ".log", self._offset)
        self._offset += len(data)
        self.transcript.feed(1, data)
        self.stack_dumps += data.count(b"\nStack (most recent") + data.startswith(b"Stack (most")
        if b"Fatal Python error: " in data and stacks.fatal_signal(self._run().output):
            self.crashed_at = self.crashed_at or time.monotonic()

    @property
    def are_gone(self) -> bool:
        return not all(os.path.exists(self._stem + suffix) for suffix in (".log", ".progress"))

    @property
    def dumps_on_request(self) -> bool:
        """Whether SIGURG reaches our handler, and none of the program's own."""
        return sys.platform != "win32" and "handles_sigurg" not in self.facts.get("process", {})

    def notice_end(self) -> None:
        if self.ended_at is None and not (self._handle and lives(self._handle)):
            self.ended_at = time.time()

    @property
    def open_phase(self) -> str | None:
        return self._phase_name(progress_file.read(self.live_progress)[1])

    @property
    def steps(self) -> int:
        return progress_file.read(self.progress)[0]

    @property
    def unloading_s(self) -> float | None:
        """How long ago its exit handlers ran, if they have."""
        exiting_at = self.facts.get("process", {}).get("exiting_at")
        return time.time() - exiting_at if isinstance(exiting_at, float) else None

    @property
    def uses_a_gpu(self) -> bool:
        return "gpu_index" in self.facts.get("program", {})

    @property
    def has_joined(self) -> bool:
        return "joined_as" in self.facts.get("process", {})

    @property
    def is_of_interest(self) -> bool:
        """Whether the verdict may need it once it has ended."""
        own = self.facts.get("process", {})
        if own.get("loads_data") or self.was_replaced:
            return False
        return bool(self.facts.get("program", {}).keys() & {"raised", "in_flight"}) or (
            "torch" in self.facts or "exiting_at" not in own or "launched_as" in own
        )

    def snapshot(self) -> dict[str, Any]:
        if self.was_killed:
            return self._last_snapshot
        with suppress(orjson.JSONDecodeError):
            found = orjson.loads(_read(self._stem + ".snapshot"))
            return found if isinstance(found, dict) else {}
        return {}

    def remove(self) -> None:
        for suffix in (".log", ".progress", ".snapshot"):
            with suppress(OSError):
                os.unlink(self._stem + suffix)

    def _phase_name(self, number: int) -> str | None:
        phases = self.facts.get("program", {}).get("phases", ())
        return phases[number]["name"] if 0 <= number < len(phases) else None

    def _run(self, status: int | None = None) -> Run:
        return self.transcript.settle("died", status)[0]

    def seen(self, target: Target) -> Process:
        identity, snapshot = load(Identity, self.facts.get("process")), self.snapshot()
        status = identity.status if self.status is None else self.status
        said = dict(self.facts.get("program", {}))
        # A script may test something by a Python's status. One that did real work has failed.
        if status is None and (said.get("in_flight") or said.get("model")):
            left_at = identity.exiting_at or self.ended_at or float("inf")
            status = identity.asked_status if left_at - identity.asked_at < EXITING_S else None
        run = self._run(None if self.was_killed else status)
        is_current = snapshot.get("position") == self.progress[: progress_file.MODULES_AT].hex()
        if is_current and not said.get("in_flight"):
            said["in_flight"] = snapshot.get("in_flight")
        observed = load(Observed, said)
        steps, current, last, counts = progress_file.read(self.progress)
        phases = zip(said.get("phases", ()), counts, strict=False)
        said |= {
            "steps": steps,
            "phases": [{**phase, "begun": b, "finished": f} for phase, (b, f) in phases if b],
            "failed_in": self._phase_name(current),
            "last_finished": self._phase_name(last),
            "signal": run.signal,
            "exit_status": None if run.signal else run.exit_status,
        }
        evidence = assemble(target, Plan(), WorkerOutput(self.transcript.journal, run))
        process = load(Process, {"library": run.library or self.library, **snapshot})
        return replace(
            process,
            identity=identity,
            program=load(Program, said),
            observed=observed,
            frames=since_the_fork(
                run.frames or stacks.requested_stack(run.output) or process.frames
            ),
            groups_are_current=is_current,
            ended_at=None if self.was_killed else self.ended_at,
            python=evidence.python,
            torch=evidence.torch,
            environment=evidence.environment,
            requirements=evidence.requirements if observed.raised else Requirements(),
        )


def _read(path: str, offset: int = 0) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            size = file.seek(0, os.SEEK_END) - offset
            file.seek(offset)
            return file.read(max(0, min(size, MAX_READ)))
    except OSError:
        return b""

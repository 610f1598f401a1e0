"""The private folder through which the job's Python processes are hooked, and report back.

`probe_worker.watch` describes its files.
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

import orjson
import psutil

from kernodeck._check.collect.assemble import assemble
from kernodeck._check.collect.worker_output import WorkerOutput
from kernodeck._model.job import LostSight
from kernodeck._model.loading import load
from kernodeck._model.plan import Plan, Target
from kernodeck._model.process import Identity, Observed, Process
from kernodeck._model.requirements import Requirements
from kernodeck._model.run import Frame, Run
from kernodeck._model.training import Program
from kernodeck._supervise import launch, stacks
from kernodeck._supervise.autopsy import lives
from kernodeck._supervise.transcript import Transcript, new_marker
from kernodeck._support.errors import UsageError
from kernodeck._support.files import replace_file
from probe_worker.watch import progress_file
from probe_worker.watch.outbox import ALL_WRITTEN, PROCESSES, SNAPSHOT_REQUEST, node_name

MAX_ENDED = 1024  # Of processes that have ended, only the latest so many are kept.
MAX_READ = 8 << 20
EXITING_S = 10  # A process that lives for longer after sys.exit() has caught that.
LAUNCHER_S = 10  # How long after a process's end its launcher may still report its exit status.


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
            frames=_own(run.frames or stacks.requested_stack(run.output) or process.frames),
            groups_are_current=is_current,
            ended_at=None if self.was_killed else self.ended_at,
            python=evidence.python,
            torch=evidence.torch,
            environment=evidence.environment,
            requirements=evidence.requirements if observed.raised else Requirements(),
        )


class WatchFolder:
    def __init__(self, settings: Mapping[str, object]) -> None:
        self._marker = new_marker()
        self._known: dict[str, ProcessFiles] = {}
        self.ever_watched, self.left_out_at = 0, 0.0
        self.lost_sight: LostSight | None = None
        self._evidence_is_closed = False
        sources = launch.sources()
        whole = {**settings, "marker": self._marker, "node": node_name()}
        bundle = {"sources": sources, "settings": orjson.dumps(whole).decode()}
        files = {
            "bundle": orjson.dumps(bundle),
            "sitecustomize.py": sources["probe_worker.watch.site_hook"].encode(),
            SNAPSHOT_REQUEST: b"",
            ALL_WRITTEN: b"",
        }
        self.path = ""
        try:
            self.path = os.path.abspath(tempfile.mkdtemp(prefix="kernodeck-"))
            os.mkdir(os.path.join(self.path, PROCESSES))
            for name, data in files.items():
                replace_file(os.path.join(self.path, name), data)
        except OSError as error:
            self.remove()
            reason = "none is writable" if not self.path else error.strerror
            raise UsageError(
                f"run needs a temporary folder ({reason}). Set TMPDIR to a folder with free space"
            ) from None
        if os.pathsep in self.path:
            self.remove()
            raise UsageError(
                f"the temporary folder's path holds {os.pathsep!r}. Set another TMPDIR"
            )

    def hooked(self, env: Mapping[str, str]) -> dict[str, str]:
        entries = filter(None, (self.path, env.get("PYTHONPATH")))
        return {**env, "PYTHONPATH": os.pathsep.join(entries)}

    @property
    def processes(self) -> list[ProcessFiles]:
        """In the order in which they started."""
        return list(self._known.values())

    @property
    def running(self) -> list[ProcessFiles]:
        return [one for one in self._known.values() if one.ended_at is None]

    def poll(self, command_pid: int, *, everything: bool = False) -> None:
        self._discover()
        for files in self.processes:
            is_recent = files.ended_at is None or time.time() - files.ended_at < LAUNCHER_S
            if is_recent or everything:
                files.notice_end()  # Before reading, so that its last words are not missed.
                files.read()
        ended = [name for name, files in self._known.items() if files.ended_at is not None]
        for place, name in enumerate(reversed(ended)):
            files = self._known[name]
            is_command = files.pid == command_pid and not files.was_replaced
            if not is_command and (place >= MAX_ENDED or not files.is_of_interest):
                started_at = load(Identity, files.facts.get("process")).started_at
                self.left_out_at = max(self.left_out_at, started_at)
                self._known.pop(name).remove()

    def close_the_evidence(self) -> None:
        """kernodeck is about to end the job. Processes that start from now on are left out."""
        self._evidence_is_closed = True
        for files in self.running:
            files.about_to_be_killed()

    def _notice_lost_sight(self) -> None:
        if not os.path.exists(os.path.join(self.path, ALL_WRITTEN)):
            self.lost_sight = self.lost_sight or "folder_full"
        needed = (os.path.join(self.path, name) for name in ("bundle", "sitecustomize.py"))
        if not all(map(os.path.exists, needed)) or any(one.are_gone for one in self.running):
            self.lost_sight = "folder_emptied"
            with suppress(OSError):  # The name is on PYTHONPATH, so another user must not take it.
                os.mkdir(self.path, 0o700)

    def _discover(self) -> None:
        if self._evidence_is_closed:
            return
        self._notice_lost_sight()
        folder = os.path.join(self.path, PROCESSES)
        with suppress(OSError):
            names = {name[:-4] for name in os.listdir(folder) if name.endswith(".log")}
            for name in sorted(names - self._known.keys(), key=lambda n: n.partition("-")[2]):
                files = ProcessFiles(os.path.join(folder, name), self._marker)
                for earlier in self.running:
                    if earlier.pid == files.pid:
                        earlier.was_replaced, earlier.ended_at = True, time.time()
                self._known[name] = files
                self.ever_watched += 1

    def request_snapshots(self) -> str:
        """Returns the word with which each rank's next snapshot answers."""
        word = os.urandom(4).hex()
        with suppress(OSError):
            replace_file(os.path.join(self.path, SNAPSHOT_REQUEST), word.encode())
        return word

    def remove(self, *, keep_name: bool = False) -> None:
        """While a process has the name on its PYTHONPATH, another user must not take it."""
        if self.path:
            shutil.rmtree(self.path, ignore_errors=True)
            if keep_name:
                with suppress(OSError):
                    os.mkdir(self.path, 0o700)


def _own(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """Beyond multiprocessing's own start, a forked process still has the frames of its parent."""
    return tuple(
        takewhile(lambda f: f.function != "_bootstrap" or "process.py" not in f.file, frames)
    )


def _read(path: str, offset: int = 0) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            size = file.seek(0, os.SEEK_END) - offset
            file.seek(offset)
            return file.read(max(0, min(size, MAX_READ)))
    except OSError:
        return b""

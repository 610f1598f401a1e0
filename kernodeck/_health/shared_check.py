"""A check that never piles up: callers share one run, and none starts beside a stuck worker."""

import hashlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import orjson

from kernodeck._check.collect import _own_failure as own_failure
from kernodeck._check.collect import check
from kernodeck._health.survivors import Started, any_alive
from kernodeck._model.loading import load
from kernodeck._model.plan import Plan, Target
from kernodeck._support.files import replace_file
from kernodeck._version import __version__
from probe_worker.stages.interpreter import VARIABLES

if TYPE_CHECKING:  # The rules and the model load while the workers run, and not before.
    from kernodeck._model.report import Report

POLL_S = 0.05
LOCK_GRACE_S = 1.5  # The holder's answer comes this soon after its own timeout.


@dataclass(frozen=True)
class Result:
    report: "Report"
    finished_at: float
    duration_s: float


@dataclass(frozen=True)
class _State:
    finished_at: float = 0.0
    duration_s: float = 0.0
    evidence: str = ""  # As JSON, which is parsed only if the result is recent enough.
    workers: tuple[Started, ...] = ()


class SharedCheck:
    def __init__(self, target: Target, plan: Plan) -> None:
        self._target, self._plan = target, plan
        folder = private_folder()
        self.is_shared = folder is not None
        self._path = os.path.join(folder, _key(target, plan)) if folder else None
        self._state = _State()  # What serves if there is no folder.

    def result(self, max_age_s: float, cancel: threading.Event) -> Result:
        """A result no older than that, or else one that finished after this call began."""
        try:
            return self._shared_result(max_age_s, cancel)
        except Exception as error:  # For lack of threads, files or memory. A server must go on.
            return Result(own_failure(self._target, self._plan, error), time.time(), 0)

    def _shared_result(self, max_age_s: float, cancel: threading.Event) -> Result:
        since = time.time() - max_age_s
        if recent := self._recent(since):
            return recent
        if self._path is None:
            return self._run(cancel, time.monotonic())
        import filelock  # It is slow to import, and a recent result needs no lock.

        lock = filelock.FileLock(self._path + ".lock", timeout=0, mode=0o600)
        # The clock starts only now, so that whoever holds the lock has an earlier deadline.
        started = time.monotonic()
        give_up_at = started + self._plan.timeout + LOCK_GRACE_S
        while not cancel.is_set() and time.monotonic() < give_up_at:
            with ExitStack() as held:
                is_our_turn = _take_turn(lock, held)
                if recent := self._recent(since):
                    return recent
                if is_our_turn:
                    return self._run(cancel, started)
            time.sleep(POLL_S)
        return self._refused("waited", cancel)

    def _recent(self, since: float) -> Result | None:
        if self._path:
            with suppress(OSError, ValueError), open(self._path, "rb") as file:
                self._state = load(_State, orjson.loads(file.read()))
        state = self._state
        # A time in the future means that the clock was set back.
        if not (state.evidence and since <= state.finished_at <= time.time()):
            return None
        from kernodeck._check.build_report import diagnose
        from kernodeck._model.evidence import Evidence

        try:
            evidence = load(Evidence, orjson.loads(state.evidence))
        except ValueError:
            return None
        if not evidence.run:
            return None
        return Result(diagnose(evidence), state.finished_at, state.duration_s)

    def _run(self, cancel: threading.Event, started: float) -> Result:
        if self._state.workers and any_alive(self._state.workers):
            return self._refused("survivor", cancel)
        self._state = _State()

        def note(pid: int) -> None:
            """At once: this process may itself be killed, by a probe's own time limit."""
            worker = Started(pid, time.time(), self._plan.timeout)
            self._save(replace(self._state, workers=(*self._state.workers, worker)))

        is_late = time.monotonic() - started > LOCK_GRACE_S
        report = check(self._target, self._plan, cancel, on_start=note, started_at=started)
        if _lost_its_time_to_a_pause(report):
            is_late = False
            report = check(self._target, self._plan, cancel, on_start=note)
        failure = report.failure
        if is_late and failure and failure.kind == "timeout" and not failure.unkillable:
            return self._refused("waited", cancel)  # With part of its time, it proves no hang.
        result = Result(report, time.time(), time.monotonic() - started)
        if report.status != "error" and not _lost_its_time_to_a_pause(report):
            from kernodeck._model.report import to_data

            evidence = orjson.dumps(to_data(report._evidence)).decode()
            self._save(_State(result.finished_at, result.duration_s, evidence, self._state.workers))
        return result

    def _refused(self, why: str, cancel: threading.Event) -> Result:
        return Result(
            check(replace(self._target, refusal=(why,)), self._plan, cancel), time.time(), 0
        )

    def _save(self, state: _State) -> None:
        self._state = state
        if self._path:
            with suppress(OSError):  # A full disk is no fault of the GPU's.
                replace_file(self._path, orjson.dumps(state), mode=0o600)


def _lost_its_time_to_a_pause(report: "Report") -> bool:
    """Such a report says nothing of the node. Beside a stuck worker, though, no other is started."""
    from kernodeck._rules.hang_or_crash import was_paused

    evidence = report._evidence
    runs = [evidence.run, *(part.run for part in (*evidence.gpu_parts, *evidence.check_parts))]
    late = [run for run in runs if run and run.ending == "timeout"]
    if any(run.unkillable for run in late):
        return False
    return any(was_paused(run, evidence.plan.timeout) for run in late)


def _take_turn(lock: AbstractContextManager[object], held: ExitStack) -> bool:
    """The lock lasts until `held` closes, or this process ends."""
    try:
        held.enter_context(lock)
    except TimeoutError:
        return False
    except (OSError, NotImplementedError):  # A full disk, or one without locks.
        pass
    return True


def private_folder() -> str | None:
    """A folder that no other user can read or plant a result in."""
    user = None  # On Windows the temporary folder is the user's own.
    if sys.platform != "win32":
        user = os.geteuid()
    for base in filter(None, _bases()):
        folder = os.path.join(base, "kernodeck" if user is None else f"kernodeck-{user}")
        with suppress(OSError):
            with suppress(FileExistsError):
                os.mkdir(folder, 0o700)
            status = os.lstat(folder)
            mine = user is None or (status.st_uid, status.st_mode & 0o170777) == (user, 0o40700)
            if mine and os.access(folder, os.W_OK):
                return folder
    return None


def _bases() -> Iterator[str | None]:
    yield os.environ.get("XDG_RUNTIME_DIR")
    if sys.platform == "win32":
        import tempfile

        with suppress(OSError):
            yield tempfile.gettempdir()
    else:
        yield from (os.environ.get("TMPDIR"), "/tmp", "/dev/shm")


def _key(target: Target, plan: Plan) -> str:
    """Whatever could change the answer: the target, the options, and what the target inherits."""
    inherited = {name: os.environ.get(name) for name in VARIABLES if name != "SLURM_JOB_ID"}
    on_path = None if os.path.dirname(target.python) else os.environ.get("PATH")
    folder = None
    with suppress(OSError):
        folder = os.getcwd()
    node = ""
    if sys.platform != "win32":
        node = os.uname().nodename
    place = [node, folder, on_path, inherited]
    parts = [__version__, *place, replace(target, origin=""), plan]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]

"""Which of a job's processes failed, which failures it survived, and which one came first."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from kernodeck._engine.root import choose_root
from kernodeck._model.event import Event, Role
from kernodeck._model.job import Job
from kernodeck._model.process import Process, Raised

# How a failure follows from another rank's fault, if it does.
Consequence = Literal["peer_lost", "timeout"] | None

# What a parent raises when its child has failed.
ABOUT_A_CHILD = (
    "BrokenProcessPool",
    "CalledProcessError",
    "ChildFailedError",
    "ProcessRaisedException",
    "ProcessExitedException",
)
ENDING_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGKILL")
NOTICED_WITHIN_S = 2.0  # A death by a signal is noticed only after the other ranks have felt it.


@dataclass(frozen=True)
class ProcessFailure:
    process: Process
    at: float
    raised: Raised | None  # None: it died of a signal, exited with an error status, or vanished.
    consequence: Consequence = None
    is_sure: bool = True  # False if the exception was only being handled when the process ended.


@dataclass(frozen=True)
class Failures:
    """`first` is None if no process failed, or if each only suffered from another's absence."""

    first: ProcessFailure | None
    victims: tuple[ProcessFailure, ...]  # The other ranks of that launch that failed.
    recovered: tuple[ProcessFailure, ...]  # Those after which the job tried again, or went on.

    @property
    def alike(self) -> list[ProcessFailure]:
        """The later ones that raised the same error by themselves, and so are no true victims."""
        wording = _wording(self.first) if self.first else None
        return [one for one in self.victims if wording and _wording(one) == wording]


def _wording(failure: ProcessFailure) -> str | None:
    """Without numbers, which may be a rank's own, as in the name of its file or its GPU."""
    return re.sub(r"\d+", "", failure.raised.error.message) if failure.raised else None


def failures_of(
    job: Job, consequence_of: Callable[[Process, Raised | None], Consequence]
) -> Failures:
    found = (_failure(process, job, consequence_of) for process in job.processes)
    by_launch: dict[int, list[ProcessFailure]] = {}
    for failure in sorted(filter(None, found), key=lambda failure: failure.at):
        by_launch.setdefault(failure.process.launch, []).append(failure)
    verdicts = [_within_a_launch(failures) for failures in by_launch.values()]
    launches = [(_event_of_launch(_earliest(one), job), one) for one in verdicts]
    root = choose_root([event for event, _ in launches])
    chosen = next((one for event, one in launches if event is root), Failures(None, (), ()))
    survived = (one.first for event, one in launches if event.went_on)
    return replace(chosen, recovered=tuple(one for one in survived if one and _matters(one)))


def _event_of_launch(failure: ProcessFailure, job: Job) -> Event:
    """A launcher's error only repeats what became of its ranks."""
    role: Role = "wrapper" if _speaks_of_a_child(failure) else "own"
    return Event(time=failure.at, role=role, went_on=_went_on(failure, job))


def _earliest(failures: Failures) -> ProcessFailure:
    return failures.first or failures.victims[0]


def _failure(
    process: Process, job: Job, consequence_of: Callable[[Process, Raised | None], Consequence]
) -> ProcessFailure | None:
    program, observed, identity = process.program, process.observed, process.identity
    raised, in_flight = observed.raised, observed.in_flight
    if program.exit_status == 0:
        return None
    if raised:
        is_same = in_flight and in_flight.error.message == raised.error.message
        at = min(raised.at, in_flight.at) if in_flight and is_same else raised.at
        return ProcessFailure(process, at, raised, consequence_of(process, raised))
    has_bad_status = bool(program.signal or program.exit_status)
    vanished = process.ended_at is not None and identity.exiting_at is None and not job.lost_sight
    if in_flight and (has_bad_status or job.failed or job.stalled_after_s):
        consequence = consequence_of(process, in_flight)
        return ProcessFailure(process, in_flight.at, in_flight, consequence, is_sure=False)
    # Under a shell script, nothing reports a process's exit status.
    if has_bad_status or (vanished and job.failed and process.role in ("rank", "program")):
        at = identity.left_at or identity.exiting_at or process.ended_at or identity.started_at
        return ProcessFailure(process, at, None, consequence_of(process, None))
    return None


def _within_a_launch(failures: Sequence[ProcessFailure]) -> Failures:
    """`failures` are in the order of their times."""
    is_alone = failures[0].process.rank is None or failures[0].process.identity.world_size == 1
    events = [
        Event(time=one.at, role="own" if is_alone or not _follows(one, failures) else "echo")
        for one in failures
    ]
    root = choose_root(events)
    pairs = zip(events, failures, strict=True)
    first = next((one for event, one in pairs if event is root and event.role == "own"), None)
    return Failures(first, tuple(one for one in failures if one is not first), ())


def _follows(failure: ProcessFailure, everyone: Sequence[ProcessFailure]) -> bool:
    """Whether a rank only suffered from another, or was then ended by its launcher."""
    if failure.consequence:
        return True
    if failure.raised:
        return failure.raised.error.type == "KeyboardInterrupt"
    program, others = failure.process.program, [one for one in everyone if one is not failure]
    if program.signal == "SIGTERM":
        return any(one.process.program.signal != "SIGTERM" for one in others)
    if program.signal in ENDING_SIGNALS or not (program.signal or program.exit_status):
        return any(
            one.at < failure.at - (0 if one.consequence == "timeout" else NOTICED_WITHIN_S)
            for one in others
        )
    return any(one.consequence == "timeout" and one.at < failure.at for one in others)


def _worked(failure: ProcessFailure) -> bool:
    return failure.process.role == "rank" or failure.process.ran_a_model


def _matters(failure: ProcessFailure) -> bool:
    """The exception of the job's own script or task is worth a warning. A one-line test's is not."""
    is_a_script = failure.process.role == "program" and failure.process.identity.runs_a_script
    raised = failure.raised
    return _worked(failure) or (raised is not None and (is_a_script or raised.ended_a_task))


def _speaks_of_a_child(failure: ProcessFailure) -> bool:
    is_so_typed = failure.raised is not None and failure.raised.error.type in ABOUT_A_CHILD
    return is_so_typed or (failure.process.role == "launcher" and failure.raised is None)


def _went_on(failure: ProcessFailure, job: Job) -> bool:
    """Whether the job got over this failure."""
    process, own = failure.process, failure.process.identity
    neighbours = [one for one in job.processes if one.node == process.node and one is not process]
    later = [
        one
        for one in neighbours
        if one.identity.started_at > failure.at and one.launch != process.launch
    ]
    if any(one.identity.arguments_crc == own.arguments_crc for one in later):
        return True  # It was started again.
    if (own.world_size or 1) > 1 and process.rank is not None and not later:
        return False  # A launcher of the user's own may never look at its ranks' statuses.
    has_a_successor = any(one.role != "helper" for one in later)
    if parent := next((one for one in neighbours if one.pid == own.parent_pid), None):
        return _parent_went_on(parent, failure, job, has_a_successor)
    return _shell_went_on(failure, job, has_a_successor)


def _parent_went_on(
    parent: Process, failure: ProcessFailure, job: Job, has_a_successor: bool
) -> bool:
    if parent.program.exit_status == 0:
        return True
    if _worked(failure):
        return not (job.failed or job.stalled_after_s)
    if parent.observed.raised:
        return parent.observed.raised.error.type not in ABOUT_A_CHILD
    return has_a_successor or job.left_out_at >= failure.at or not job.failed


def _shell_went_on(failure: ProcessFailure, job: Job, has_a_successor: bool) -> bool:
    """A script without `set -e`, or a pipe into tee, hides a failure from the exit status."""
    if _worked(failure):
        return False
    if failure.process.identity.runs_a_script:
        return has_a_successor
    # Scripts often try something in a process of its own, such as `python -c "import apex"`.
    ended_badly = job.failed or job.stalled_after_s
    return has_a_successor or job.left_out_at >= failure.at or not ended_badly

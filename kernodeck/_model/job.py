"""What was seen of the user's own job as a whole, by `run` or by `attach`.

A plain `str` is private, as in `facts`. Times named `..._at` are on that machine's wall clock.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

from kernodeck._model.evidence import Evidence
from kernodeck._model.live_job import Visit
from kernodeck._model.network import Rdma
from kernodeck._model.process import Process
from kernodeck._model.report import Report
from kernodeck._model.run import Word

OFFLOADED_MIB = 64
LostSight = Literal["folder_emptied", "folder_full", "own_fault"]


@dataclass(frozen=True)
class Unwatched:
    """What ran below the command, out of the hooks' reach."""

    pythons: int = 0
    pythons_with_torch: int = 0
    reason: Literal["flag", "variable"] | None = None  # Such as python -I, or PYTHONPATH replaced.
    remote_tools: tuple[Word, ...] = ()  # Such as ssh.
    names_python: bool = False  # The command does, so one that was too brief to be seen has run.


@dataclass(frozen=True)
class Quiet:
    """A stretch in which the job printed, and took no step."""

    seconds: float = 0.0
    step: int = 0
    stacks: tuple[Process, ...] = ()  # Each with its rank and frames alone.


@dataclass(frozen=True)
class FollowUp:
    """A check, made after the job, of the interpreter and the GPU that one process used."""

    node: int = 0
    pid: int = 0
    evidence: Evidence = field(default_factory=Evidence)


@dataclass(frozen=True)
class Job:
    """One run of the command. On several nodes: the runs of all, taken together."""

    processes: tuple[Process, ...] = ()  # In the order in which they started.
    # When the last one started of those that are left out: they used no torch, and ended well.
    left_out_at: float = 0.0
    exit_status: int | None = None
    signal: Word | None = None
    interrupted_by: Word | None = None  # The signal that kernodeck was sent.
    stalled_after_s: float | None = None
    ended_with: Literal["SIGTERM", "SIGKILL"] | None = None  # The last that kernodeck itself sent.
    lost_sight: LostSight | None = None  # Why the hooks' reports stopped, or have gaps.
    stall_was_not_judged: bool = False  # It seemed to stall while a part of it was out of sight.
    quiet: Quiet | None = None
    left_running: bool = False  # Whether processes outlived the command.
    unkillable: int = 0  # Processes that survived SIGKILL.
    oom_kills: int = 0  # Processes that Linux killed on this machine meanwhile, for lack of RAM.
    write_error: int | None = None  # The errno with which its output was lost.
    unwatched: Unwatched = field(default_factory=Unwatched)
    rdma: Rdma = field(default_factory=Rdma)  # Read only if NCCL chose sockets on this machine.
    follow_ups: tuple[FollowUp, ...] = ()
    requires_gpu: bool = False
    locate_command: str | None = None  # The same command line with --locate.
    visit: Visit | None = None  # If `attach` saw it. Its first process is then the one named.

    @property
    def ranks(self) -> dict[int, Process]:
        """Those of the main launch."""
        return {one.rank: one for one in self.main_launch if one.rank is not None}

    @property
    def world_size(self) -> int | None:
        return max(filter(None, (p.identity.world_size for p in self.ranks.values())), default=None)

    @property
    def failed(self) -> bool:
        return bool(self.signal or self.exit_status)

    @property
    def was_watched(self) -> bool:
        return bool(self.processes or self.left_out_at)

    @property
    def ran_unseen(self) -> bool:
        """Whether the job's work may have been done by a Python that was not watched."""
        unwatched = self.unwatched
        if self.lost_sight:
            return True
        if self.was_watched:
            return bool(unwatched.pythons_with_torch) and not self.models
        return bool(unwatched.pythons or unwatched.remote_tools or unwatched.names_python)

    def launch(self, number: int) -> list[Process]:
        return [process for process in self.processes if process.launch == number]

    @property
    def models(self) -> list[Process]:
        """The processes that ran a model, the lowest rank first."""
        running = (process for process in self.processes if process.ran_a_model)
        return sorted(running, key=lambda process: process.rank or 0)

    @property
    def has_used_a_gpu(self) -> bool:
        """A program with no model may still compute on it, and one may offload its parameters."""
        devices = {kind for process in self.models for kind in process.program.model_devices}
        peaks = (process.program.peak_allocated_mib or 0 for process in self.processes)
        return bool(devices - {"cpu"}) or max(peaks, default=0) > (OFFLOADED_MIB if devices else 0)

    @property
    def main_launch(self) -> list[Process]:
        """The processes that the report is about, unless another has failed."""

        def weight(process: Process) -> tuple[bool, bool, bool, bool, int]:
            joined = process.identity.joined_as is not None
            has_torch = process.program.phase("import").begun > 0
            is_own = process.role in ("rank", "program")
            is_rank = joined or process.role == "rank"
            return process.ran_a_model or joined, is_own, has_torch, is_rank, process.launch

        return self.launch(max(self.processes, key=weight).launch) if self.processes else []


@dataclass(frozen=True)
class JobEvidence(Evidence):
    """Evidence with a job. Its `log` is the job's output, and its other facts are one process's."""

    job: Job = field(default_factory=Job)
    subject: Process = field(default_factory=Process)  # That process.
    check: Report | None = None  # The first of the job's follow-up checks, once it is judged.

    @property
    def watched_job(self) -> Job:
        return self.job

    @property
    def ranks(self) -> dict[int, Process]:
        """Those that were launched together with the subject, the lowest first."""
        launch = self.job.launch(self.subject.launch)
        ranks = {one.rank: one for one in launch if one.rank is not None}
        return dict(sorted(ranks.items()))

    def as_seen_by(self, process: Process) -> "JobEvidence":
        return replace(
            self,
            subject=process,
            python=process.python,
            torch=process.torch,
            environment=process.environment,
            requirements=process.requirements,
        )

"""What was seen of the user's own job and of each of its processes, by `run` or by `attach`.

A plain `str` is private, as in `facts`. Times named `..._at` are on that machine's wall clock.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from kernodeck._model import facts
from kernodeck._model.evidence import Evidence
from kernodeck._model.live_job import Activity, Visit
from kernodeck._model.network import Rdma
from kernodeck._model.report import Report
from kernodeck._model.requirements import Requirements
from kernodeck._model.run import Error, Frame, LibraryName, Link, Word
from kernodeck._model.training import (
    BadWeights,
    Card,
    GpuUse,
    Holding,
    HotLine,
    LossCurve,
    PhaseName,
    TimeShare,
)

OFFLOADED_MIB = 64
# A helper works for a rank or a program. A loader is one of a DataLoader's workers.
Role = Literal["rank", "program", "launcher", "loader", "helper"]
LostSight = Literal["folder_emptied", "folder_full", "own_fault"]


@dataclass(frozen=True)
class Phase:
    """Its memory is as at the end of its latest sampled turn."""

    name: PhaseName = "unknown"
    begun: int = 0
    finished: int = 0
    seconds: float = 0.0
    first_s: float | None = None
    allocated_mib: float | None = None
    reserved_mib: float | None = None
    process_mib: float | None = None


@dataclass(frozen=True)
class Point:
    step: int = 0
    allocated_mib: float | None = None
    reserved_mib: float | None = None
    process_mib: float | None = None


@dataclass(frozen=True)
class Shape:
    shape: tuple[int, ...] | None = None
    dtype: Word | None = None
    device: Word | None = None


@dataclass(frozen=True)
class Program:
    """The shareable part of what one process did."""

    exit_status: int | None = None
    signal: Word | None = None
    error_type: Word | None = None
    phases: tuple[Phase, ...] = ()
    failed_in: PhaseName | None = None
    last_finished: PhaseName | None = None
    inputs: tuple[Shape, ...] = ()
    model_devices: tuple[Word, ...] = ()  # The kinds of device on which a model ran.
    steps: int = 0
    first_step_s: float | None = None
    steady_step_s: float | None = None
    data_wait_s: float | None = None  # For a DataLoader, in a mean step.
    synchronized: bool = False
    memory: tuple[Point, ...] = ()
    peak_allocated_mib: float | None = None
    peak_process_mib: float | None = None
    mean_period_s: float | None = None  # From the end of one steady step to the end of the next.
    time_shares: tuple[TimeShare, ...] = ()
    losses: tuple[LossCurve, ...] = ()
    account: tuple[Holding, ...] = ()
    gpu: GpuUse | None = None

    @property
    def has_host_times(self) -> bool:
        """Whether its times leave out work that a GPU had still to do."""
        has_a_gpu = self.peak_allocated_mib is not None or set(self.model_devices) - {"cpu"}
        return bool(has_a_gpu) and not self.synchronized

    def phase(self, name: str) -> Phase:
        return next((phase for phase in self.phases if phase.name == name), Phase(name))


@dataclass(frozen=True)
class Raised:
    error: Error = field(default_factory=Error)
    chain: tuple[Link, ...] = ()  # It and the exceptions that led to it, the earliest first.
    trace: tuple[str, ...] = ()  # The lines that Python prints for it.
    phase: PhaseName | None = None
    at: float = 0.0
    public_type: Word = "Exception"  # Its class, or the nearest base that is Python's or torch's.


@dataclass(frozen=True)
class Operation:
    """One call of an operator, as --locate saw it."""

    operator: Word = "unknown"
    step: int = 0
    frame: Frame | None = None
    module: str | None = None
    backward_of: Word | None = None  # The autograd node, if it ran in a backward pass.
    value: Literal["nan", "inf"] | None = None  # What it produced.
    came_in: bool = False  # Whether its input held the NaN already, from outside torch.
    message: str = ""  # The first line of what it raised.


@dataclass(frozen=True)
class MemoryHolder:
    """The live tensors that one line has allocated."""

    frame: Frame | None = None
    mib: float = 0.0
    tensors: int = 0


@dataclass(frozen=True)
class Observed:
    """The rest of what the hooks saw."""

    raised: Raised | None = None  # The exception that ended it.
    in_flight: Raised | None = None  # The last one that it was handling at a telling moment.
    thread_error: Error | None = None
    model: Shape | None = None  # Its first parameter.
    gpu_index: int | None = None  # Its first GPU, as torch numbers them, if it has started one.
    further_gpus: tuple[int, ...] = ()  # The others that it has used.
    gpu_mask: str | None = None  # CUDA_VISIBLE_DEVICES, as it was then.
    training_mode: bool = False
    gradients_on: bool = False
    has_optimizer: bool = False
    idle_steps: int = 0  # Of an optimizer that changed nothing.
    unzeroed_steps: int = 0  # In these, backward() added to the gradients of an earlier step.
    pass_error: Error | None = None  # The first that a forward or backward pass raised.
    empty_loader: bool = False  # A DataLoader ended before its first batch.
    compiled: bool = False  # torch.compile has made a graph.
    cpu_tensor_s: float = 0.0  # Without a model: how long it computed on large tensors on the CPU.
    non_finite_weights: BadWeights | None = None
    # What its optimizers need once they have taken a step, by arithmetic.
    gradients_due_mib: float | None = None
    state_due_mib: float | None = None
    cards: tuple[Card, ...] = ()
    late_mask: Word | None = None
    non_finite_step: int | None = None
    non_finite_losses: int = 0
    finite_since: int = 0  # The losses that came after the last of those.
    skipped_at_step: int | None = None  # A loss was NaN there, and backward() was not called.
    training_forwards: int = 0
    forwards_per_batch: int = 1
    timed_steps: int = 0  # The recent steps over which the means are taken.
    hot_lines: tuple[HotLine, ...] = ()
    gradient_sync_s: float | None = None  # From the last backward() to the optimizer's step.
    located: bool = False  # Whether --locate was at work.
    nan_origin: Operation | None = None
    failed_operator: Operation | None = None
    memory_holders: tuple[MemoryHolder, ...] = ()
    hook_fault: str | None = None


@dataclass(frozen=True)
class Collective:
    number: int = 0  # Counted from 1 in its process group.
    name: Word = "unknown"
    tensors: Annotated[str, re.compile(r"[\w\[\], ]{0,200}", re.ASCII)] = ""  # Sizes and types.


@dataclass(frozen=True)
class ProcessGroup:
    """What torch's flight recorder holds of one group, oldest first."""

    name: str = ""
    calls: tuple[Collective, ...] = ()
    begun_at: tuple[float, ...] = ()  # Reaches further back than `calls`, and ends with its last.


@dataclass(frozen=True)
class Identity:
    """What a process says of itself, and what its launcher says of its end."""

    pid: int = 0
    parent_pid: int = 0
    # What its command line shows it to be. A tool is no Python, or is one of torch's own helpers.
    command: Literal["python", "launcher", "tool"] = "python"
    arguments_crc: int | None = None  # The same for a process that is started again.
    runs_a_script: bool = False  # Not `python -c`.
    attempt: str = ""  # The same for the ranks that torchrun starts together.
    launched_as: int | None = None  # The rank that its variables give.
    spawn_index: int | None = None  # Its number under torch.multiprocessing.spawn.
    joined_as: int | None = None  # Its rank in the process group.
    local_rank: int | None = None
    world_size: int | None = None
    loads_data: bool = False
    started_at: float = 0.0
    left_at: float | None = None  # When it left the process group.
    exiting_at: float | None = None  # When its exit handlers ran.
    status: int | None = None  # As Popen gives it.
    asked_status: int | None = None  # What it last gave to sys.exit(), which it may have caught.
    asked_at: float = 0.0


@dataclass(frozen=True)
class Process:
    """One process. `run` fills it in from its hooks, and `attach` from outside."""

    role: Role = "program"
    rank: int | None = None
    launch: int = 0  # Ranks that were started together share it. Later launches have higher ones.
    node: int = 0  # Which trial it is from, when several are taken together.
    identity: Identity = field(default_factory=Identity)
    program: Program = field(default_factory=Program)
    observed: Observed = field(default_factory=Observed)
    groups: tuple[ProcessGroup, ...] = ()
    groups_are_current: bool = False  # False if it went on after they were read.
    frames: tuple[Frame, ...] = ()  # Its main thread's last known stack, innermost first.
    library: LibraryName | None = None  # The native library in which it crashed or stalled.
    ended_at: float | None = None  # None: it was still running when kernodeck ended or left it.
    python: facts.Python = field(default_factory=facts.Python)
    torch: facts.Torch = field(default_factory=facts.Torch)
    environment: facts.Environment = field(default_factory=facts.Environment)
    requirements: Requirements = field(default_factory=Requirements)  # Only if it has raised.
    activity: Activity = field(default_factory=Activity)

    @property
    def pid(self) -> int:
        return self.identity.pid

    @property
    def ran_a_model(self) -> bool:
        return bool(self.program.phase("forward").begun or self.program.phase("backward").begun)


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

    def as_seen_by(self, process: Process) -> "JobEvidence":
        return replace(
            self,
            subject=process,
            python=process.python,
            torch=process.torch,
            environment=process.environment,
            requirements=process.requirements,
        )

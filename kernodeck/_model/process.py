"""What was seen of one process of the user's own job, in the same terms as `job`."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal

from kernodeck._model import facts
from kernodeck._model.live_job import Activity
from kernodeck._model.requirements import Requirements
from kernodeck._model.run import Error, Frame, LibraryName, Link, Word
from kernodeck._model.training import BadWeights, Card, HotLine, PhaseName, Program, Shape

# A helper works for a rank or a program. A loader is one of a DataLoader's workers.
Role = Literal["rank", "program", "launcher", "loader", "helper"]


@dataclass(frozen=True)
class Raised:
    error: Error = field(default_factory=Error)
    chain: tuple[Link, ...] = ()  # It and the exceptions that led to it, the earliest first.
    trace: tuple[str, ...] = ()  # The lines that Python prints for it.
    phase: PhaseName | None = None
    at: float = 0.0
    public_type: Word = "Exception"  # Its class, or the nearest base that is Python's or torch's.

    @property
    def ended_a_task(self) -> bool:
        """Whether it ended a `multiprocessing.Process`, whose stack starts in `run`."""
        is_asked_for = self.public_type in ("KeyboardInterrupt", "SystemExit")
        return not is_asked_for and [frame.function for frame in self.error.frames[-1:]] == ["run"]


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

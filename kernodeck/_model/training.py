"""How a watched program's training went: its phases, its losses, its time and its memory."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Literal

from kernodeck._model.facts import Holder
from kernodeck._model.run import Frame, Word

# A range's name is the user's own label. One that looks like a path is cut at its first slash.
PhaseName = Annotated[str, re.compile(r"[^\\/\x00-\x1f\x7f-\x9f]{1,70}")]
OUTSIDE_ANY_PHASE = "other"
MemoryPart = Literal["weights", "gradients", "optimizer_state"]


@dataclass(frozen=True)
class LossCurve:
    """The finite losses that one line called backward() on."""

    first: float = 0.0
    last: float = 0.0
    count: int = 0
    points: tuple[float, ...] = ()  # The means of equal stretches of the whole run.
    recent: tuple[float, ...] = ()


@dataclass(frozen=True)
class BadWeights:
    """When weights were found to be NaN or infinite."""

    moment: Literal["save", "end"] = "end"
    step: int = 0
    backwards: int = 0  # The backward passes until then.


@dataclass(frozen=True)
class TimeShare:
    phase: PhaseName = OUTSIDE_ANY_PHASE
    share: float = 0.0  # Of the time from the end of one steady step to the end of the next.


@dataclass(frozen=True)
class HotLine:
    """Where the program's own code was for most of one phase, by samples of its stack."""

    phase: PhaseName = OUTSIDE_ANY_PHASE
    frame: Frame = field(default_factory=Frame)
    # data: in a generator or iterator that the training loop draws from. collective: waiting for
    # other ranks. loop: on a line through which the model is trained, such as trainer.train().
    kind: Literal["code", "data", "collective", "loop"] = "loop"
    share: float = 0.0  # Of the whole step.
    sampled_s: float = 0.0  # The time that those samples stand for.


@dataclass(frozen=True)
class Holding:
    part: MemoryPart = "weights"
    dtype: Word = "unknown"
    on_gpu: bool = False
    mib: float = 0.0


def mib_of(account: Iterable[Holding], part: MemoryPart | None = None) -> float:
    return sum(one.mib for one in account if part in (None, one.part))


@dataclass(frozen=True)
class Card:
    """A GPU that a process uses, as torch describes it."""

    uuid: str = ""
    total_mib: int = 0


@dataclass(frozen=True)
class GpuReading:
    """A GPU as its driver has seen it since the job's first step."""

    uuid: str | None = None
    utilization_percent: float | None = None  # The mean.
    holders: tuple[Holder, ...] | None = None  # When the GPU was fullest.


@dataclass(frozen=True)
class GpuUse:
    """Of the GPUs of one process together."""

    total_mib: int = 0
    others_mib: int | None = None  # What processes outside the job hold.
    utilization_percent: float | None = None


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

"""What a few seconds showed of a job that kernodeck did not start."""

from dataclasses import dataclass
from typing import Literal

from kernodeck._model.run import Frame

# A helper works for a rank or a program. A loader is one of a DataLoader's workers.
Role = Literal["rank", "program", "launcher", "loader", "helper"]
NoStack = Literal["no_py_spy", "no_permission", "unreadable"]


@dataclass(frozen=True)
class Thread:
    name: str = ""
    frames: tuple[Frame, ...] = ()  # Innermost first.


@dataclass(frozen=True)
class HeldGpu:
    index: int = 0  # As nvidia-smi numbers it.
    used_mib: int | None = None


@dataclass(frozen=True)
class LiveProcess:
    pid: int = 0
    parent: int | None = None
    name: str = ""
    role: Role = "program"
    rank: int | None = None
    # What the system showed at every look. "alive" is any other state, or one that changed.
    status: Literal["alive", "stopped", "uninterruptible", "ended"] = "alive"
    cpu_percent: float | None = None  # Of one core.
    did_io: bool = False
    threads: tuple[Thread, ...] = ()  # The main thread first.
    no_stack: NoStack | None = None  # Why a Python process has no threads here.
    main_moved: bool = False  # Whether the main thread's Python stack changed.
    others_moved: bool = False  # Whether that of another thread did.
    kernel_function: str | None = None  # Where the main thread sleeps in the Linux kernel.
    library: str | None = None  # The native library in which it sleeps.
    calls_gpu_device: bool = False  # Whether it sleeps in a system call on a GPU's device file.
    opened_gpu: bool = False  # Whether it has such a file open.
    gpus: tuple[HeldGpu, ...] = ()

    @property
    def frames(self) -> tuple[Frame, ...]:
        return self.threads[0].frames if self.threads else ()


@dataclass(frozen=True)
class LiveJob:
    seconds: float = 0.0
    processes: tuple[LiveProcess, ...] = ()  # The one that was named first, then the nearest.
    world_size: int | None = None
    exited_ranks: tuple[int, ...] = ()  # Those of this machine that have no process any more.
    nvml_hung: bool = False
    not_watched: int = 0  # Processes beyond the limit.
    python: str = "python"  # kernodeck's own, by which sudo can start it.

    @property
    def ranks(self) -> dict[int, LiveProcess]:
        return {process.rank: process for process in self.processes if process.rank is not None}

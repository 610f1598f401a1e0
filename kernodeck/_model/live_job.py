"""What a few seconds show, from outside, of a job that kernodeck did not start."""

from dataclasses import dataclass
from typing import Literal

from kernodeck._model.run import Frame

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
class Activity:
    """What one process was doing meanwhile."""

    name: str = ""
    # What the system showed at every look. "alive" is any other state, or one that changed.
    status: Literal["alive", "stopped", "uninterruptible", "ended"] = "alive"
    cpu_percent: float | None = None  # Of one core.
    did_io: bool = False
    threads: tuple[Thread, ...] = ()  # The main thread first.
    no_stack: NoStack | None = None  # Why a Python process has no threads here.
    main_moved: bool = False  # Whether the main thread's Python stack changed.
    others_moved: bool = False  # Whether that of another thread did.
    kernel_function: str | None = None  # Where the main thread sleeps in the Linux kernel.
    calls_gpu_device: bool = False  # Whether it sleeps in a system call on a GPU's device file.
    opened_gpu: bool = False  # Whether it has such a file open.
    gpus: tuple[HeldGpu, ...] = ()


@dataclass(frozen=True)
class Visit:
    """The facts of one `attach` that belong to no single process."""

    seconds: float = 0.0
    exited_ranks: tuple[int, ...] = ()  # Those of this machine that have no process any more.
    nvml_hung: bool = False
    not_watched: int = 0  # Processes beyond the limit.
    python: str = "python"  # kernodeck's own, by which sudo can start it.

"""What to check, and how."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

STAGES = (
    "interpreter",
    "package",
    "import",
    "build",
    "driver",
    "devices",
    "allocate",
    "matmul",
    "gradient",
    "synchronize",
)
DRIVER_STAGES = STAGES[4:6]
COMPUTE_STAGES = STAGES[6:]
DEVICES = ("gpu", "cuda", "rocm", "mps", "xpu", "cpu")
MIN_TIMEOUT_S, DEFAULT_TIMEOUT_S, MAX_TIMEOUT_S = 5, 30, 120


class UsageError(ValueError):
    """A request that cannot be carried out, found before anything runs."""


@dataclass(frozen=True)
class Target:
    """An interpreter, and the way to start it."""

    python: str = "python"
    via: tuple[str, ...] = ()
    env: Mapping[str, str | None] = field(default_factory=dict)  # None removes a variable.
    cwd: str | None = None
    origin: str = "named by you"

    def __post_init__(self) -> None:
        if not self.python:
            raise UsageError("the interpreter's path is empty")
        for name, value in self.env.items():
            if not isinstance(name, str) or not name or "=" in name:
                raise UsageError(f"{name!r} is not the name of a variable")
            if not isinstance(value, str | None):
                raise UsageError(f"the value of {name} must be text, not {value!r}")
        words = (self.python, *self.via, *self.env, *self.env.values(), self.cwd)
        if any("\0" in word for word in words if word):
            raise UsageError("a path, command or variable cannot hold a NUL character")

    @property
    def reparsed(self) -> bool:
        """Whether the wrapper hands its arguments to a shell on the far side, as ssh does."""
        return any(os.path.basename(word).removesuffix(".exe") == "ssh" for word in self.via)


@dataclass(frozen=True)
class Plan:
    device: str = "gpu"
    device_index: int = 0
    timeout: float = DEFAULT_TIMEOUT_S
    host_check: bool = False

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise UsageError(f"the device must be one of {', '.join(DEVICES)}: {self.device!r}")
        if type(self.device_index) is not int or not 0 <= self.device_index < 2**31:
            raise UsageError(f"the device index must be 0 or more: {self.device_index!r}")
        if self.device == "cpu" and self.device_index:
            raise UsageError("a device index chooses a GPU, so it cannot go with the device cpu")
        number = isinstance(self.timeout, int | float)
        if not (number and MIN_TIMEOUT_S <= self.timeout <= MAX_TIMEOUT_S):
            raise UsageError(
                f"the timeout must be {MIN_TIMEOUT_S} to {MAX_TIMEOUT_S} seconds: {self.timeout!r}"
            )

    @property
    def stages(self) -> tuple[str, ...]:
        """The stages that run. On the CPU the driver is not asked."""
        return tuple(s for s in STAGES if self.device != "cpu" or s not in DRIVER_STAGES)

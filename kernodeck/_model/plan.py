"""What to check, and how."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import get_args

from kernodeck._model import limits
from kernodeck._model.run import LaunchProblem
from kernodeck._support.errors import UsageError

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
IMPORT_STAGES = STAGES[:4]
DRIVER_STAGES = STAGES[4:6]
COMPUTE_STAGES = STAGES[6:]
MAX_TIMEOUT_S = limits.MAX_TIMEOUT_S
KERNEL_ORIGIN = "kernel in "  # The name of its environment follows.
DEVICES = ("gpu", "cuda", "rocm", "mps", "xpu", "cpu")


@dataclass(frozen=True)
class Target:
    """An interpreter, and the way to start it."""

    python: str = "python"
    via: tuple[str, ...] = ()
    env: Mapping[str, str | None] = field(default_factory=dict)  # None removes a variable.
    cwd: str | None = None
    origin: str = "the one that you asked for"
    refusal: tuple[str, ...] = ()  # A LaunchProblem and a detail, if it is not to be started.

    @property
    def is_kernel(self) -> bool:
        """Whether `env` comes from a Jupyter kernel's own file. Saved reports hold only `origin`."""
        return self.origin.startswith(KERNEL_ORIGIN)

    def __post_init__(self) -> None:
        if not self.python:
            raise UsageError("the interpreter's path is empty")
        if self.refusal and self.refusal[0] not in get_args(LaunchProblem):
            raise UsageError(f"{self.refusal[0]!r} is no reason to leave a target unchecked")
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
class Burn:
    """The load that `kernodeck burn` adds to a check of all devices."""

    seconds: float = 60.0
    size: int | None = None  # The side of the matrices. None: as large as suits the device.
    force: bool = False  # Also on a GPU that others are using.

    def __post_init__(self) -> None:
        if not 1 <= self.seconds <= limits.MAX_BURN_S:
            raise UsageError(f"a burn takes 1 to {limits.MAX_BURN_S} seconds: {self.seconds!r}")


@dataclass(frozen=True)
class Plan:
    device: str = "gpu"
    device_index: int = 0
    timeout: float = limits.DEFAULT_TIMEOUT_S
    host_check: bool = False
    all_devices: bool = False
    checks: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    quick: bool = False
    inventory: bool = False  # List the GPUs, and compute on none.
    expect_gpus: int | None = None
    spare_exclusive: bool = False  # Take no context on a GPU that allows only one.
    burn: Burn | None = None
    describe: bool = False  # Also gather what a bug report needs to say of the environment.

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise UsageError(f"the device must be one of {', '.join(DEVICES)}: {self.device!r}")
        if type(self.device_index) is not int or not 0 <= self.device_index < 2**31:
            raise UsageError(f"the device index must be 0 or more: {self.device_index!r}")
        if self.device == "cpu" and self.device_index:
            raise UsageError("a device index chooses a GPU, so it cannot go with the device cpu")
        if self.all_devices and (self.device == "cpu" or self.device_index):
            raise UsageError("checking all devices cannot go with the device cpu or with an index")
        if self.expect_gpus is not None and (
            type(self.expect_gpus) is not int or self.expect_gpus < 1
        ):
            raise UsageError(
                f"the number of GPUs to expect must be 1 or more: {self.expect_gpus!r}"
            )
        if self.expect_gpus and self.device == "cpu":
            raise UsageError("a number of GPUs to expect cannot go with the device cpu")
        for name in self.imports:
            if not (isinstance(name, str) and all(map(str.isidentifier, name.split(".")))):
                raise UsageError(f"{name!r} is not the name of a module")
        least, most = limits.MIN_TIMEOUT_S, limits.MAX_TIMEOUT_S
        if not (isinstance(self.timeout, int | float) and least <= self.timeout <= most):
            raise UsageError(f"the timeout must be {least} to {most} seconds: {self.timeout!r}")

    @property
    def total_s(self) -> float:
        """The limit of the whole. In a burn, `timeout` is for each step before and after the load."""
        return self.burn.seconds + 4 * self.timeout if self.burn else self.timeout

    @property
    def stages(self) -> tuple[str, ...]:
        """The stages that run. On the CPU the driver is not asked."""
        left_out: tuple[str, ...] = DRIVER_STAGES if self.device == "cpu" else ()
        left_out += COMPUTE_STAGES if self.inventory else ()
        left_out += ("import", "matmul", "gradient") if self.quick else ()
        return tuple(stage for stage in STAGES if stage not in left_out)


def default_timeout(has_optional_checks: bool) -> float:
    return limits.MAX_TIMEOUT_S if has_optional_checks else limits.DEFAULT_TIMEOUT_S
